//! Def-use: the values of a body in SSA form.
//!
//! Copies, spills and reloads leave no trace: a use names the value that was computed, however it
//! travelled. Each other instruction has one value, which is its first result if it has any.

mod builder;
mod computation;
mod operands;
mod phis;
mod translate;

use std::ops::Range;

pub(crate) use computation::{Computation, Traits};
use index_vec::{Idx, IndexVec, index_vec};
use sass_isa::semantics::Semantics;
use translate::results;
pub(crate) use translate::{hash, special_register, stack_offsets};

use crate::{Body, Budget, Node, control::Control, graph::Lists};

/// A value of one body.
// `define_index_type!` would also let it be compared with any `usize`, in every crate above this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueId(u32);

impl Idx for ValueId {
    fn from_usize(index: usize) -> Self {
        Self(index as u32)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// Something about each value.
pub(crate) type ByValue<T> = IndexVec<ValueId, T>;

/// How a value comes about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    /// It was in its register or stack slot when the body began.
    Entry,
    /// It is the stack pointer, before any frame is taken off it.
    StackPointer,
    /// It is the word at this offset of this constant bank.
    Constant { bank: u8, offset: u32 },
    /// It is one of its inputs, by the edge that was taken.
    Phi,
    /// It stands for the edge that was taken into a block. Its inputs are the deciding branches.
    Path,
    /// It is left by a guarded write. Its inputs are the guard, the new value and the old one.
    Choice,
    /// It is this constant plus its [`Role::Data`] inputs, each times its weight, modulo 2³².
    Sum(i32),
    /// It is the product of its two [`Role::Factor`] inputs plus its [`Role::Data`] one, if any.
    Product,
    /// It is its input with all but these bits cleared.
    Mask(u32),
    /// It depends on its inputs alone. Two with the same label compute the same function.
    Pure(u64),
    /// It is a later result, counted from zero, of the instruction whose value is its input.
    Part(u8),
    /// It is the result or the effect of an instruction that does more than compute.
    Effect,
}

/// What an input is to its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// An operand, or its lowest word.
    Data,
    /// A higher word of an operand, or any word that only the later results depend on.
    Upper,
    /// An operand that is multiplied by something unknown, or by a float.
    Factor,
    /// The address of an access.
    Address,
    /// What decides among the other inputs.
    Control,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Input {
    pub value: ValueId,
    pub role: Role,
    /// What the value is multiplied by. It is -1 for a negated operand or predicate.
    pub weight: i32,
    /// The position of the operand that it is a word of, and which word it is.
    pub word: Option<(u8, u8)>,
}

impl Input {
    pub fn new(value: ValueId, role: Role) -> Self {
        Self { value, role, weight: 1, word: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub op: Operator,
    pub is_predicate: bool,
    pub block: usize,
    /// The instruction, if this is its value.
    pub node: Option<Node>,
    inputs: Range<u32>,
}

/// What an instruction that runs has to do with values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DefUse {
    pub semantics: Semantics,
    pub traits: Traits,
    /// Its value, unless it is a copy.
    pub value: Option<ValueId>,
    pub guard: Option<Input>,
    /// Whether it stores to a stack slot that is reloaded, so that def-use follows the value.
    pub is_spill: bool,
}

/// The values of a body. Inputs come before their users, except those of a phi or a path.
#[derive(Debug)]
pub(crate) struct Values {
    values: ByValue<Value>,
    inputs: Vec<Input>,
    users: Lists,
    sites: Vec<Option<DefUse>>,
}

impl Values {
    pub fn new(body: &Body<'_>, control: &Control, budget: &Budget) -> Option<Self> {
        let mut builder = builder::Builder::new(body);
        for block in 0..body.graph().len() {
            builder.translate_block(block);
            builder.check_size()?;
        }
        builder.finish(control, budget)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId::from_usize)
    }

    pub fn get(&self, value: ValueId) -> &Value {
        &self.values[value]
    }

    pub fn inputs(&self, value: ValueId) -> &[Input] {
        let Range { start, end } = self.values[value].inputs;
        &self.inputs[start as usize..end as usize]
    }

    /// Each use of `value`, as the user and the input by which it takes the value.
    pub fn uses(&self, value: ValueId) -> impl Iterator<Item = (ValueId, Input)> {
        self.users.of(value.index()).iter().map(|&at| {
            let user = self.values.raw.partition_point(|user| user.inputs.end as usize <= at);
            (ValueId::from_usize(user), self.inputs[at])
        })
    }

    pub fn site(&self, node: Node) -> Option<&DefUse> {
        self.sites[node.0].as_ref()
    }

    pub fn of(&self, node: Node) -> Option<ValueId> {
        self.site(node)?.value
    }

    /// What the instruction does whose value this is.
    pub fn semantics(&self, value: ValueId) -> Option<&Semantics> {
        Some(&self.site(self.values[value].node?)?.semantics)
    }

    /// The traits of the instruction whose value this is. Any other value has none set.
    pub fn traits(&self, value: ValueId) -> Traits {
        let site = self.values[value].node.and_then(|node| self.site(node));
        site.map_or_else(Traits::default, |site| site.traits)
    }

    /// The address that the instruction with this value accesses.
    pub fn address(&self, value: ValueId) -> Option<ValueId> {
        self.inputs(value)
            .iter()
            .rfind(|input| input.role == Role::Address)
            .map(|input| input.value)
    }

    /// Marks `seeds`, and every value that a marked one reaches by an input that `passes`.
    pub fn forward(
        &self,
        seeds: impl IntoIterator<Item = ValueId>,
        passes: impl Fn(ValueId, Input) -> bool,
    ) -> ByValue<bool> {
        self.closure(seeds, |value, pending| {
            pending.extend(
                self.uses(value).filter(|&(user, it)| passes(user, it)).map(|(user, _)| user),
            );
        })
    }

    /// Marks `seeds`, and every input that `passes` into a marked value.
    pub fn backward(
        &self,
        seeds: impl IntoIterator<Item = ValueId>,
        passes: impl Fn(ValueId, Input) -> bool,
    ) -> ByValue<bool> {
        self.closure(seeds, |user, pending| {
            pending.extend(
                self.inputs(user).iter().filter(|&&it| passes(user, it)).map(|it| it.value),
            );
        })
    }

    fn closure(
        &self,
        seeds: impl IntoIterator<Item = ValueId>,
        expand: impl Fn(ValueId, &mut Vec<ValueId>),
    ) -> ByValue<bool> {
        let (mut marked, mut pending) =
            (index_vec![false; self.values.len()], Vec::from_iter(seeds));
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut marked[value], true) {
                expand(value, &mut pending);
            }
        }
        marked
    }
}
