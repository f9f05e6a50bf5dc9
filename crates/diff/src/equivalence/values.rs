//! Symbolic values, and a machine that runs a block on them.

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::Register;

use super::operation::{Action, SHARED_THINGS, Shared, Source, Step};

/// A [`Node`] by its number. Two places with the same number hold the same bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

/// How a value comes about. Blocks are named by their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    /// What a register holds as a kernel starts.
    Unset(Register),
    /// What stands for any [`Unset`](Self::Unset) on a path that does not write the register.
    AnyUnset,
    /// What a register holds as a caller enters this block.
    Given(usize, Register),
    /// What a register holds after the call that ends this block.
    Returned(usize, Register),
    /// What this slot holds, and each that is equal to it, where paths meet at this block.
    Phi(usize, usize),
    /// All that instructions share, as this block starts.
    Start(usize),
    Copied(Source),
    Operation(u32),
    /// An operation with one more of its inputs.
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

    /// `value`, as an alternative to others. It does not matter which unset register was left as it was.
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
    shared: [Value; SHARED_THINGS],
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
        Self { registers, shared: [values.of(Node::Start(block)); _], slots, values }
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
        let seen = members(sees).map(|it| self.shared[it]);
        let inputs: Vec<_> =
            condition.map(|it| it.0).into_iter().chain(inputs).chain(seen).collect();
        for input in inputs {
            applied = self.values.of(Node::Apply(applied, input));
        }
        members(changes).for_each(|it| self.shared[it] = applied);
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

fn members(shared: Shared) -> impl Iterator<Item = usize> {
    (0..SHARED_THINGS).filter(move |bit| shared >> bit & 1 == 1)
}
