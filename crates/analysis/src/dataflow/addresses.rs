//! Where accesses go: their memory, and how their addresses compare.

use std::hash::{DefaultHasher, Hash, Hasher};

use sass_isa::semantics::{Kind, Space};

use crate::{
    Dataflow, Node,
    values::{ByValue, Input, Operator, Role, ValueId, hash},
};

/// The size of a line of L2.
const LINE: i64 = 128;
/// Before Hopper, the driver puts the generic address of shared memory at these words of bank 0.
pub(crate) const SHARED_WINDOW: [u32; 2] = [0x18, 0x1c];
/// From Hopper on, this special register holds the upper half of that address.
pub(crate) const SHARED_WINDOW_REGISTER: &str = "SR_SWINHI";

/// What each value, taken as a generic address, is made from.
#[derive(Debug)]
pub(super) struct Origins {
    /// From the stack pointer, on every path.
    stack: ByValue<bool>,
    /// From the base of shared memory, on every path.
    shared: ByValue<bool>,
    /// From the rank of another block of the cluster, on some path.
    remote: ByValue<bool>,
}

/// A value as something unknown plus a constant.
///
/// Each unknown gets a random number, and a sum of unknowns gets the same sum of their numbers. So
/// two values that are equal as linear forms get the same number, however they were computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct LinearForm {
    unknown: u64,
    /// As `unknown`, without the terms that a mask keeps small.
    base: u64,
    offset: i32,
    /// The most that those terms add.
    spread: u32,
}

impl Dataflow<'_> {
    /// The memory that a generic address at `node` lies in. It is global unless def-use proves more.
    pub fn generic_space(&self, node: Node) -> Space {
        let origins = self.origins.get_or_init(|| self.find_origins());
        match self.address(node) {
            Some(address) if origins.stack[address] => Space::Local,
            Some(address) if origins.shared[address] && origins.remote[address] => Space::Cluster,
            Some(address) if origins.shared[address] => Space::Shared,
            _ => Space::Global,
        }
    }

    /// Whether the two instructions surely access the same address.
    pub(super) fn is_same_address(&self, one: Node, other: Node) -> bool {
        let both = self.address_form(one).zip(self.address_form(other));
        both.is_some_and(|(a, b)| (a.unknown, a.offset) == (b.unknown, b.offset))
    }

    /// Whether `other` accesses the line of L2 that starts at the address of `one`.
    pub fn is_in_line_of(&self, one: Node, other: Node) -> bool {
        self.address_form(one).zip(self.address_form(other)).is_some_and(|(line, it)| {
            let first = i64::from(it.offset.wrapping_sub(line.offset));
            let spread =
                if it.unknown == line.unknown { 0 } else { it.spread.saturating_add(line.spread) };
            it.base == line.base && first >= 0 && first + i64::from(spread) < LINE
        })
    }

    pub(super) fn address(&self, node: Node) -> Option<ValueId> {
        self.values.address(self.values.of(node)?)
    }

    pub(super) fn is_plain_load(&self, value: ValueId) -> bool {
        self.values.semantics(value).is_some_and(|it| it.is(Kind::Load) && !it.strong)
    }

    fn address_form(&self, node: Node) -> Option<LinearForm> {
        self.address(node).map(|address| self.forms()[address])
    }

    /// The compiler often computes one address twice, before a loop and again inside it. So after a
    /// first round, a phi whose inputs agree takes their form.
    fn forms(&self) -> &ByValue<LinearForm> {
        let round = |last: &ByValue<LinearForm>| {
            let mut forms = ByValue::with_capacity(self.values.all().len());
            for value in self.values.all() {
                let agreed = self.agreed_form(value, last);
                forms.push(agreed.unwrap_or_else(|| self.form_of(value, &forms)));
            }
            forms
        };
        self.forms.get_or_init(|| round(&round(&ByValue::new())))
    }

    /// Whether `value` is a phi whose inputs are all the same place.
    pub(super) fn has_one_form(&self, value: ValueId) -> bool {
        self.agreed_form(value, self.forms()).is_some()
    }

    /// The form of a phi's inputs, if they all have the same.
    fn agreed_form(&self, value: ValueId, forms: &ByValue<LinearForm>) -> Option<LinearForm> {
        let inputs = self.values.inputs(value).iter().filter(|input| input.role == Role::Data);
        let mut all = inputs.map(|input| forms.get(input.value));
        let first = all.next().filter(|_| self.values.get(value).op == Operator::Phi)??;
        all.all(|other| other == Some(first)).then_some(*first)
    }

    /// The form of `value`, given those of the values before it.
    fn form_of(&self, value: ValueId, earlier: &ByValue<LinearForm>) -> LinearForm {
        let inputs = self.values.inputs(value);
        let of = |input: &Input| earlier.get(input.value).copied().unwrap_or_default();
        let function_of_inputs = |label: u64| {
            let known =
                inputs.iter().map(|input| (of(input).unknown, of(input).offset, input.weight));
            known.fold(random(label), |so_far, input| random((so_far, input)))
        };
        let unknown = match self.values.get(value).op {
            Operator::Sum(constant) => {
                let terms = inputs.iter().filter(|input| input.role == Role::Data);
                let start = LinearForm { offset: constant, ..LinearForm::default() };
                return terms.fold(start, |sum, input| sum.plus(of(input), input.weight));
            }
            Operator::Product => {
                let with_role = |role| inputs.iter().filter(move |input| input.role == role);
                let mut factors =
                    with_role(Role::Factor).map(|it| LinearForm::default().plus(of(it), it.weight));
                let product = factors.next().zip(factors.next()).map(|(a, b)| a.times(b));
                let terms = with_role(Role::Data);
                return terms
                    .fold(product.unwrap_or_default(), |sum, it| sum.plus(of(it), it.weight));
            }
            Operator::Mask(bits) if i64::from(bits) < LINE => {
                return LinearForm {
                    unknown: function_of_inputs(bits.into()),
                    spread: bits,
                    ..LinearForm::default()
                };
            }
            Operator::Mask(bits) => function_of_inputs(bits.into()),
            Operator::Pure(label) => function_of_inputs(label),
            Operator::Part(nth) => function_of_inputs(random(nth)),
            Operator::Effect if self.is_plain_load(value) => {
                function_of_inputs(random(self.values.semantics(value)))
            }
            _ => random(value),
        };
        LinearForm { unknown, base: unknown, ..LinearForm::default() }
    }

    fn find_origins(&self) -> Origins {
        let (mut stack, mut shared, mut remote) = (Vec::new(), Vec::new(), Vec::new());
        for value in self.values.all() {
            match self.values.get(value).op {
                Operator::StackPointer => stack.push(value),
                Operator::Constant { bank: 0, offset } if SHARED_WINDOW.contains(&offset) => {
                    shared.push(value)
                }
                Operator::Pure(label) if label == hash(Some(SHARED_WINDOW_REGISTER)) => {
                    shared.push(value)
                }
                _ if self.values.traits(value).replaces_top_byte => remote.push(value),
                _ => {}
            }
        }
        let remote = self.values.forward(remote, |user, input| self.carries_pointer(user, input));
        Origins {
            stack: self.surely_made_from(stack),
            shared: self.surely_made_from(shared),
            remote,
        }
    }

    fn carries_pointer(&self, user: ValueId, input: Input) -> bool {
        let user = self.values.get(user);
        matches!(input.role, Role::Data | Role::Upper)
            && user.op != Operator::Effect
            && !user.is_predicate
    }

    /// The values that are made from one of `roots` on every path.
    fn surely_made_from(&self, roots: Vec<ValueId>) -> ByValue<bool> {
        let carries = |user, input| self.carries_pointer(user, input);
        let perhaps = self.values.forward(roots, carries);
        let mixes = |&value: &ValueId| {
            let mut choices =
                self.values.inputs(value).iter().filter(|input| input.role == Role::Data);
            perhaps[value]
                && (matches!(self.values.get(value).op, Operator::Phi | Operator::Choice)
                    || self.values.traits(value).selects)
                && choices.any(|it| !perhaps[it.value] && !self.is_undefined_or_predicate(it.value))
        };
        let mixed = self.values.forward(self.values.all().filter(mixes), carries);
        perhaps.iter().zip(mixed).map(|(&perhaps, mixed)| perhaps && !mixed).collect()
    }

    fn is_undefined_or_predicate(&self, value: ValueId) -> bool {
        let value = self.values.get(value);
        value.is_predicate || (value.op == Operator::Entry && self.body.is_kernel())
    }
}

impl LinearForm {
    fn times(self, other: Self) -> Self {
        match (self.unknown, other.unknown) {
            (_, 0) => Self::default().plus(self, other.offset),
            (0, _) => Self::default().plus(other, self.offset),
            _ => {
                let unknown = random([self, other].map(|it| (it.unknown, it.offset)));
                Self { unknown, base: unknown, ..Self::default() }
            }
        }
    }

    fn plus(self, term: Self, weight: i32) -> Self {
        let times = |number: u64| number.wrapping_mul(i64::from(weight) as u64);
        let spread = match u32::try_from(weight) {
            _ if term.spread == 0 => 0,
            Ok(weight) => term.spread.saturating_mul(weight),
            Err(_) => u32::MAX,
        };
        Self {
            unknown: self.unknown.wrapping_add(times(term.unknown)),
            base: self.base.wrapping_add(times(term.base)),
            offset: self.offset.wrapping_add(term.offset.wrapping_mul(weight)),
            spread: self.spread.saturating_add(spread),
        }
    }
}

/// A number that looks random and is the same in every run.
fn random(seed: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish()
}
