//! Puts values into SSA form.
//!
//! Blocks are translated once, in order. A read of something that the block has not written makes a
//! phi with no inputs yet. Each of those then gets its inputs, or gives way to the one value that
//! reaches it.

use std::mem::take;

use index_vec::{Idx, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{ByValue, DefUse, Input, Operator, Role, Value, ValueId, Values, phis};
use crate::{
    Body, Budget, Node,
    control::Control,
    graph::{Lists, UnionFind},
    registers::{self, REGISTERS},
};

/// The most values and inputs that one body may have together, which bounds the memory.
const MOST_ITEMS: usize = 1 << 22;
/// Each round removes the needless phis of one more level of loops. Those left over do no harm.
const MOST_ROUNDS: usize = 16;

/// What SSA form is made for: a register by its number, or a word of the stack from [`REGISTERS`] up.
pub(super) type Variable = usize;

/// What a variable holds at the start or the end of a block.
#[derive(Clone, Copy)]
pub(super) struct Held {
    pub block: usize,
    pub variable: Variable,
    pub value: ValueId,
}

/// What a variable holds at the point that the translation of `block` has reached.
#[derive(Clone, Copy)]
struct Current {
    block: usize,
    value: ValueId,
    /// Whether that block wrote it.
    is_written: bool,
}

pub(super) struct Builder<'a> {
    pub body: &'a Body<'a>,
    pub block: usize,
    /// The address that the linker adds to the number in the instruction being translated.
    pub link: Option<ValueId>,
    pub values: ByValue<Value>,
    inputs: Vec<Input>,
    pub sites: Vec<Option<DefUse>>,
    /// What each variable held when it was last read or written.
    current: Vec<Option<Current>>,
    written: Vec<Variable>,
    first_reads: Vec<Held>,
    last_writes: Vec<Held>,
    constants: FxHashMap<(u8, u32), ValueId>,
    /// The stack pointer at the end of each block, in bytes from where it began.
    pub stack_depths: Vec<i64>,
    slots: FxHashMap<i64, Variable>,
    pub reloaded: FxHashSet<Variable>,
    pub spills: Vec<(Node, Variable)>,
}

impl<'a> Builder<'a> {
    pub fn new(body: &'a Body<'a>) -> Self {
        Self {
            body,
            block: 0,
            link: None,
            values: ByValue::with_capacity((2 * body.nodes().len()).min(MOST_ITEMS)),
            inputs: Vec::with_capacity((4 * body.nodes().len()).min(MOST_ITEMS)),
            sites: vec![None; body.nodes().len()],
            current: vec![None; REGISTERS],
            written: Vec::new(),
            first_reads: Vec::new(),
            last_writes: Vec::new(),
            constants: FxHashMap::default(),
            stack_depths: vec![0; body.graph().len()],
            slots: FxHashMap::default(),
            reloaded: FxHashSet::default(),
            spills: Vec::new(),
        }
    }

    pub fn check_size(&self) -> Option<()> {
        (self.values.len() + self.inputs.len() <= MOST_ITEMS).then_some(())
    }

    pub fn add(&mut self, op: Operator, inputs: &[Input]) -> ValueId {
        let start = self.inputs.len() as u32;
        self.inputs.extend(inputs);
        let inputs = start..self.inputs.len() as u32;
        self.values.push(Value { op, is_predicate: false, block: self.block, node: None, inputs })
    }

    pub fn set_inputs(&mut self, value: ValueId, inputs: &[Input]) {
        let start = self.inputs.len() as u32;
        self.inputs.extend(inputs);
        self.values[value].inputs = start..self.inputs.len() as u32;
    }

    pub fn inputs(&self, value: ValueId) -> &[Input] {
        let range = &self.values[value].inputs;
        &self.inputs[range.start as usize..range.end as usize]
    }

    pub fn constant(&mut self, bank: u8, offset: u32) -> ValueId {
        if let Some(&known) = self.constants.get(&(bank, offset)) {
            return known;
        }
        let value = self.add(Operator::Constant { bank, offset }, &[]);
        self.values[value].block = 0;
        self.constants.insert((bank, offset), value);
        value
    }

    /// The word of the stack at `offset` from the stack pointer as it is now.
    pub fn slot(&mut self, offset: i64) -> Variable {
        let address = self.stack_depths[self.block].wrapping_add(offset);
        let slot = *self.slots.entry(address).or_insert(self.current.len());
        self.current.resize(self.current.len().max(slot + 1), None);
        slot
    }

    /// How many variables there are so far.
    pub fn variables(&self) -> usize {
        self.current.len()
    }

    pub fn read(&mut self, variable: Variable) -> ValueId {
        let block = self.block;
        if let Some(known) = self.current[variable].filter(|it| it.block == block) {
            return known.value;
        }
        let value = self.phi(block, variable);
        self.first_reads.push(Held { block, variable, value });
        self.current[variable] = Some(Current { block, value, is_written: false });
        value
    }

    pub fn write(&mut self, variable: Variable, value: ValueId) {
        let block = self.block;
        let old = self.current[variable].replace(Current { block, value, is_written: true });
        if !old.is_some_and(|old| old.block == block && old.is_written) {
            self.written.push(variable);
        }
    }

    pub fn end_block(&mut self) {
        let held = |variable: Variable| {
            self.current[variable].map(|Current { block, value, .. }| Held {
                block,
                variable,
                value,
            })
        };
        self.last_writes.extend(self.written.drain(..).filter_map(held));
    }

    /// A value for what `variable` holds at the start of `block`.
    pub fn phi(&mut self, block: usize, variable: Variable) -> ValueId {
        let register = (variable < REGISTERS).then(|| registers::register(variable));
        let op = match block {
            0 if register == Some(crate::registers::STACK_POINTER) => Operator::StackPointer,
            0 => Operator::Entry,
            _ => Operator::Phi,
        };
        let value = self.add(op, &[]);
        self.values[value].block = block;
        self.values[value].is_predicate = register.is_some_and(|it| it.file.is_predicate());
        value
    }

    pub fn finish(mut self, control: &Control, budget: &Budget) -> Option<Values> {
        let (reads, writes) = (take(&mut self.first_reads), take(&mut self.last_writes));
        let mut placed = phis::place(&mut self, (&reads, &writes), &control.dominators, budget)?;
        let mut same = UnionFind::new(self.values.len());
        placed.reads.into_iter().for_each(|(read, value)| same.merge(read.index(), value.index()));
        self.merge_needless_phis(&mut placed.phis, &mut same);
        let paths = self.add_paths(&placed.phis, &mut same, control, budget)?;
        for &(node, slot) in &self.spills {
            self.sites[node.0]
                .iter_mut()
                .for_each(|site| site.is_spill |= self.reloaded.contains(&slot));
        }
        Some(self.compact(&mut same, &paths))
    }

    /// Merges each phi that has only one distinct input into that input. Looking through copies leaves
    /// many such. The others stay in `phis`, sorted by block.
    fn merge_needless_phis(&self, phis: &mut Vec<ValueId>, same: &mut UnionFind) {
        phis.sort_by_cached_key(|&phi| self.values[phi].block);
        for _ in 0..MOST_ROUNDS {
            let before = phis.len();
            phis.retain(|&phi| {
                let mut others =
                    self.inputs(phi).iter().map(|it| find(same, it.value)).filter(|&it| it != phi);
                let only = others.next().filter(|&first| others.all(|other| other == first));
                only.inspect(|&only| same.merge(phi.index(), only.index())).is_none()
            });
            if phis.len() == before {
                break;
            }
        }
    }

    /// Adds an [`Operator::Path`] for each block that has a phi.
    fn add_paths(
        &mut self,
        phis: &[ValueId],
        same: &mut UnionFind,
        control: &Control,
        budget: &Budget,
    ) -> Option<FxHashMap<usize, ValueId>> {
        let mut joins: Vec<_> = phis.iter().map(|&phi| self.values[phi].block).collect();
        joins.dedup();
        let mut paths = FxHashMap::default();
        for join in joins {
            let deciders = control.deciders(self.body.graph(), join, budget)?;
            let ending = |block| self.sites[self.body.nodes_of(block).next_back()?.0]?.value;
            let branches = deciders.into_iter().filter_map(ending);
            let inputs: Vec<_> = branches.map(|branch| Input::new(branch, Role::Control)).collect();
            self.block = join;
            paths.insert(join, self.add(Operator::Path, &inputs));
            same.grow();
            self.check_size()?;
        }
        Some(paths)
    }

    /// Drops the merged phis, and numbers the rest so that phis and other sources come first.
    fn compact(mut self, same: &mut UnionFind, paths: &FxHashMap<usize, ValueId>) -> Values {
        let is_source = |&it: &ValueId| {
            matches!(self.values[it].op, Operator::Phi | Operator::Entry | Operator::StackPointer)
        };
        let (mut kept, others): (Vec<_>, Vec<_>) =
            self.values.indices().filter(|&it| find(same, it) == it).partition(is_source);
        kept.extend(others);
        let mut numbers: ByValue<_> = index_vec![ValueId::from_usize(0); self.values.len()];
        kept.iter()
            .enumerate()
            .for_each(|(number, &old)| numbers[old] = ValueId::from_usize(number));
        let mut renumber = |old| numbers[find(same, old)];
        let (mut values, mut inputs) =
            (ByValue::with_capacity(kept.len()), Vec::with_capacity(self.inputs.len()));
        for old in kept {
            let (value, start) = (&self.values[old], inputs.len() as u32);
            let path = (value.op == Operator::Phi).then(|| paths.get(&value.block)).flatten();
            let all = self
                .inputs(old)
                .iter()
                .copied()
                .chain(path.map(|&it| Input::new(it, Role::Control)));
            inputs.extend(all.map(|input| Input { value: renumber(input.value), ..input }));
            values.push(Value { inputs: start..inputs.len() as u32, ..*value });
        }
        for site in self.sites.iter_mut().flatten() {
            site.value = site.value.map(&mut renumber);
            site.guard.iter_mut().for_each(|guard| guard.value = renumber(guard.value));
        }
        let users = Lists::new(
            values.len(),
            inputs.iter().enumerate().map(|(at, it)| (it.value.index(), at)),
        );
        Values { values, inputs, users, sites: self.sites }
    }
}

/// The value that `value` has been merged into, or itself.
fn find(same: &mut UnionFind, value: ValueId) -> ValueId {
    ValueId::from_usize(same.find(value.index()))
}
