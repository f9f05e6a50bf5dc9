//! Symbolic values, and a machine that runs a block on them.

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::Register;

use super::operation::{Action, RESOURCES, Resources, Source, Step};

/// A [`Node`] by its number. Two places with the same number hold the same bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

/// How a value comes about. Blocks are named by their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    /// What a register holds as a kernel starts.
    Unset(Register),
    /// An [`Unset`](Self::Unset) of any register, as one input of a phi or a select.
    AnyUnset,
    /// What a register holds as a caller enters this block.
    Given(usize, Register),
    /// What a register holds after the call that ends this block.
    Returned(usize, Register),
    /// A phi at this block, shared by all slots that are equal on every path. The first of them names it.
    Phi(usize, usize),
    /// The memories and the warp's state as this block starts.
    Start(usize),
    Copied(Source),
    Operation(u32),
    /// A partial application: an operation, or another such node, applied to its next input.
    Apply(Value, Value),
    /// The result with this index of an operation that has all its inputs.
    Result(Value, usize),
    /// What a guarded write leaves, where its predicate is false and where it is true.
    Select(Value, [Value; 2]),
}

#[derive(Default)]
pub struct Values {
    nodes: Vec<Node>,
    numbers: FxHashMap<Node, Value>,
}

impl Values {
    pub fn of(&mut self, node: Node) -> Value {
        *self.numbers.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Value(self.nodes.len() as u32 - 1)
        })
    }

    /// `value` as an input of a phi or a select. There all unset registers count as equal, so that a
    /// variable which only some paths write may be renamed.
    pub fn or_any(&mut self, value: Value) -> Value {
        match self.nodes[value.0 as usize] {
            Node::Unset(_) => self.of(Node::AnyUnset),
            _ => value,
        }
    }

    /// What `value` is where `predicate` is known to be `truth`.
    fn given(&self, value: Value, (predicate, truth): (Value, bool)) -> Value {
        match self.nodes[value.0 as usize] {
            Node::Select(own, choices) if own == predicate => choices[usize::from(truth)],
            _ => value,
        }
    }
}

/// A small number for each register that either function touches.
pub struct Slots {
    registers: Vec<Register>,
}

impl Slots {
    pub fn new(registers: RegisterSet) -> Self {
        Self { registers: registers.iter().collect() }
    }

    pub fn len(&self) -> usize {
        self.registers.len()
    }

    pub fn registers(&self) -> &[Register] {
        &self.registers
    }

    pub fn of(&self, register: Register) -> Option<usize> {
        self.registers.binary_search(&register).ok()
    }
}

/// Runs one block of one function.
pub struct Machine<'a> {
    registers: &'a mut [Value],
    /// For each resource, the operation that last changed it.
    resources: [Value; RESOURCES],
    slots: &'a Slots,
    values: &'a mut Values,
}

impl<'a> Machine<'a> {
    pub fn new(
        block: usize,
        registers: &'a mut [Value],
        slots: &'a Slots,
        values: &'a mut Values,
    ) -> Self {
        Self { registers, resources: [values.of(Node::Start(block)); _], slots, values }
    }

    /// Gives each operation with its inputs, sorted. Even one whose result is never used counts, since
    /// it may take time or touch a cache.
    pub fn run(mut self, steps: &[Step]) -> Vec<Value> {
        let mut work: Vec<_> = steps.iter().filter_map(|step| self.step(step)).collect();
        work.sort_unstable();
        work
    }

    fn step(&mut self, step: &Step) -> Option<Value> {
        let condition = self.read(step.guard.predicate, None).map(|it| (it, !step.guard.negated));
        let (operation, sees, changes) = match step.action {
            Action::Apply { operation, sees, changes } => (operation, sees, changes),
            Action::Copy(source) => {
                let read = match source {
                    Source::Read(index) => self.read(step.reads[index], condition),
                    _ => None,
                };
                let value = read.unwrap_or_else(|| self.values.of(Node::Copied(source)));
                self.write(step, step.writes[0], value, condition);
                return None;
            }
        };
        let mut applied = self.values.of(Node::Operation(operation));
        let inputs = step.reads.iter().filter_map(|&register| self.read(register, condition));
        let seen = members(sees).map(|it| self.resources[it]);
        let inputs: Vec<_> =
            condition.map(|it| it.0).into_iter().chain(inputs).chain(seen).collect();
        for input in inputs {
            applied = self.values.of(Node::Apply(applied, input));
        }
        members(changes).for_each(|it| self.resources[it] = applied);
        for (index, &register) in step.writes.iter().enumerate() {
            let result = self.values.of(Node::Result(applied, index));
            self.write(step, register, result, condition);
        }
        Some(applied)
    }

    /// The value of a register that is not constant, for the threads that meet `condition`.
    fn read(&self, register: Register, condition: Option<(Value, bool)>) -> Option<Value> {
        let value = self.registers[self.slots.of(register)?];
        Some(condition.map_or(value, |condition| self.values.given(value, condition)))
    }

    fn write(
        &mut self,
        step: &Step,
        register: Register,
        value: Value,
        condition: Option<(Value, bool)>,
    ) {
        let Some(slot) = self.slots.of(register).filter(|_| !step.guard.is_never()) else { return };
        self.registers[slot] = condition.map_or(value, |(predicate, truth)| {
            let kept = self.values.given(self.registers[slot], (predicate, !truth));
            let kept = self.values.or_any(kept);
            self.values
                .of(Node::Select(predicate, if truth { [kept, value] } else { [value, kept] }))
        });
    }
}

fn members(set: Resources) -> impl Iterator<Item = usize> {
    (0..RESOURCES).filter(move |bit| set >> bit & 1 == 1)
}
