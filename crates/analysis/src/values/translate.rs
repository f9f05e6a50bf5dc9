//! Turns instructions into values.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use sass_isa::{
    Instruction, Register, RegisterFile, memory,
    semantics::{Kind, Semantics, Space},
};
use smallvec::SmallVec;

use super::{
    DefUse, Input, Operator, Role, ValueId,
    builder::{Builder, Variable},
    computation::{Argument, Computation, Copied, Formula, Traits},
    operands::{Inputs, Words},
};
use crate::{
    Node,
    registers::{self, STACK_POINTER},
};

/// The registers in which the calling convention passes arguments, and that a callee may change.
const ARGUMENTS: std::ops::Range<u8> = 4..16;

type Results = SmallVec<[Register; 4]>;

pub(crate) fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Builder<'_> {
    pub fn translate_block(&mut self, block: usize) {
        let (body, mut scratch) = (self.body, Instruction::default());
        self.block = block;
        let before = body.graph().predecessors(block).iter().min();
        self.stack_depths[block] = before.map_or(0, |&before| self.stack_depths[before]);
        for node in body.nodes_of(block) {
            if let Some(instruction) = body.instruction(node, &mut scratch)
                && let Some(semantics) = Semantics::of(instruction)
                && !instruction.guard.is_never()
                && self.check_size().is_some()
            {
                self.translate(node, instruction, semantics);
            }
        }
        self.end_block();
    }

    fn translate(&mut self, node: Node, instruction: &Instruction, semantics: Semantics) {
        let weight = if instruction.guard.negated { -1 } else { 1 };
        let guard = self.read_register(instruction.guard.predicate, None);
        let guard = guard.map(|value| Input { weight, ..Input::new(value, Role::Control) });
        self.link = self.body.link(node).map(|link| self.add(Operator::Pure(hash(link)), &[]));
        let operands = self.operands(instruction, guard);
        let (mut results, mut implicit) = (results(instruction), Inputs::new());
        let unnamed = instruction.implicit.iter().flat_map(|effect| effect.reads());
        for predicate in unnamed.filter(|register| register.file.is_predicate()) {
            implicit
                .extend(self.read_register(predicate, guard).map(|it| Input::new(it, Role::Data)));
        }
        if self.body.call(node).is_some() {
            results.extend(ARGUMENTS.map(|index| Register::new(RegisterFile::General, index)));
            let arguments =
                results.iter().filter_map(|&register| self.read_register(register, guard));
            implicit.extend(arguments.map(|value| Input::new(value, Role::Factor)));
        }
        if semantics.transfers_control() {
            implicit.extend(guard);
        }
        // Reading the special register `SRZ` is a way to clear a pair of registers.
        let computation = (semantics.is_pure() || semantics.is(Kind::Special))
            .then(|| Computation::of(instruction, self.link.is_some()));
        let formula = computation.as_ref().map(|it| &it.formula);
        let traits = computation.as_ref().map_or_else(Traits::default, |it| it.traits);
        let offsets = stack_offsets(instruction, &semantics).into_iter();
        let slots: SmallVec<[Variable; 4]> = offsets.map(|it| self.slot(it)).collect();
        let mut site = DefUse { semantics, traits, value: None, guard, is_spill: false };
        let words = match formula {
            Some(Formula::Copies(copies)) => self.copy(copies, &operands),
            _ if semantics.is(Kind::Load) && !slots.is_empty() => {
                self.reloaded.extend(&slots);
                slots.iter().map(|&slot| self.read(slot)).collect()
            }
            _ => {
                let (op, mut inputs) = match formula {
                    Some(Formula::Exact(op, arguments)) => {
                        (*op, exact_inputs(arguments, &operands))
                    }
                    Some(Formula::Opaque { label, factors }) if semantics.is_pure() => {
                        (Operator::Pure(*label), all_inputs(&operands, factors))
                    }
                    _ => (effect(instruction, &semantics), all_inputs(&operands, &[])),
                };
                inputs.extend(implicit);
                let value = self.add(op, &inputs);
                (self.values[value].node, site.value) = (Some(node), Some(value));
                self.parts(value, &results)
            }
        };
        self.sites[node.0] = Some(site);
        for (&register, &value) in results.iter().zip(&words) {
            let value = if register == STACK_POINTER { self.move_stack(value) } else { value };
            registers::number(register).into_iter().for_each(|it| self.assign(it, value, guard));
        }
        if semantics.is(Kind::Store) {
            self.spill(node, &slots, operands.last().map_or(&[], |it| it), guard);
        }
    }

    /// One value for each result of the instruction whose value is `whole`.
    fn parts(&mut self, whole: ValueId, results: &Results) -> SmallVec<[ValueId; 4]> {
        let part = |(nth, register): (usize, &Register)| {
            let value = match nth {
                0 => whole,
                _ => self.add(Operator::Part(nth as u8), &[Input::new(whole, Role::Data)]),
            };
            self.values[value].is_predicate = register.file.is_predicate();
            value
        };
        results.iter().enumerate().map(part).collect()
    }

    fn assign(&mut self, variable: Variable, new: ValueId, guard: Option<Input>) {
        let value = guard.map_or(new, |guard| {
            let old = self.read(variable);
            let choice = self.add(
                Operator::Choice,
                &[guard, Input::new(new, Role::Data), Input::new(old, Role::Data)],
            );
            self.values[choice].is_predicate = self.values[old].is_predicate;
            choice
        });
        self.write(variable, value);
    }

    /// Notes that the stack pointer becomes `new`, and returns the value that stands for it.
    fn move_stack(&mut self, new: ValueId) -> ValueId {
        let old = self.read_register(STACK_POINTER, None);
        match (self.values[new].op, self.inputs(new)) {
            _ if Some(new) == old => new,
            (Operator::Sum(bytes), [only]) if Some(only.value) == old && only.weight == 1 => {
                self.stack_depths[self.block] += i64::from(bytes);
                new
            }
            _ => {
                // The new stack pointer is unrelated to the old, so it gets a range of slots of its own.
                self.stack_depths[self.block] = (self.values.len() as i64) << 32;
                self.add(Operator::StackPointer, &[])
            }
        }
    }

    fn spill(&mut self, node: Node, slots: &[Variable], data: &[Input], guard: Option<Input>) {
        for (nth, &slot) in slots.iter().enumerate() {
            let value =
                data.get(nth).map_or_else(|| self.add(Operator::Sum(0), &[]), |it| it.value);
            self.assign(slot, value, guard);
            self.spills.push((node, slot));
        }
    }

    fn copy(&mut self, copies: &[Copied], operands: &[Words]) -> SmallVec<[ValueId; 4]> {
        let value = |&copied: &Copied| match copied {
            Copied::Number(number) => self.add(Operator::Sum(number), &[]),
            Copied::Word { operand, nth } => match operands[operand].get(nth) {
                Some(word) => word.value,
                // A pair that starts at the last register ends in `RZ`.
                None => self.add(Operator::Sum(0), &[]),
            },
        };
        copies.iter().map(value).collect()
    }
}

/// The offsets of the words that a load or store at a fixed offset from the stack pointer covers.
pub(crate) fn stack_offsets(
    instruction: &Instruction,
    semantics: &Semantics,
) -> SmallVec<[i64; 4]> {
    let is_local = semantics.spaces().contains(Space::Local);
    let access = is_local.then(|| instruction.memory_accesses()?.pop()).flatten();
    let Some((memory::Location::Memory(_, address), bytes)) =
        access.map(|it| (it.location, it.bytes))
    else {
        return SmallVec::new();
    };
    let [base, uniform] = [address.base, address.uniform].map(|term| term?.register());
    let is_fixed = base == Some(STACK_POINTER)
        && address.scale() == 1
        && uniform.is_none_or(Register::is_constant);
    let words = if is_fixed { bytes.div_ceil(4).into() } else { 0 };
    (0..words).map(|word: i64| address.offset + 4 * word).collect()
}

/// The registers that `instruction` writes, with the predicates last.
pub(super) fn results(instruction: &Instruction) -> Results {
    let mut results: Results = instruction.defs().collect();
    results.sort_by_key(|register| register.file.is_predicate());
    results
}

/// The inputs of an exact formula. Operands that it lacks may still go into later results.
fn exact_inputs(arguments: &[Argument], operands: &[Words]) -> Inputs {
    let mut inputs = Inputs::new();
    for &Argument { operand, role, weight } in arguments {
        push_operand(&mut inputs, operands[operand].iter().map(|&it| Input { weight, ..it }), role);
    }
    for (operand, words) in operands.iter().enumerate() {
        if arguments.iter().all(|it| it.operand != operand) {
            inputs.extend(words.iter().map(|&it| Input { role: Role::Upper, ..it }));
        }
    }
    inputs
}

fn all_inputs(operands: &[Words], factors: &[usize]) -> Inputs {
    let mut inputs = Inputs::new();
    for (operand, words) in operands.iter().enumerate() {
        let role = if factors.contains(&operand) { Role::Factor } else { Role::Data };
        push_operand(&mut inputs, words.iter().copied(), role);
    }
    inputs
}

/// The lowest word stands for a whole factor. The words of any other operand keep their roles.
fn push_operand(inputs: &mut Inputs, mut words: impl Iterator<Item = Input>, role: Role) {
    match role {
        Role::Factor => inputs.extend(words.next().map(|lowest| Input { role, ..lowest })),
        _ => inputs.extend(words),
    }
}

/// The operation of an instruction that does more than compute. A special register other than a
/// clock reads the same each time.
fn effect(instruction: &Instruction, semantics: &Semantics) -> Operator {
    match semantics.is(Kind::Special) && !semantics.is(Kind::Clock) {
        true => Operator::Pure(hash(special_register(instruction))),
        false => Operator::Effect,
    }
}

/// The name of the special register that `instruction` reads.
pub(crate) fn special_register(instruction: &Instruction) -> Option<&'static str> {
    match instruction.terms.last()?.value {
        sass_isa::Value::Name(name) => Some(name.as_str()),
        _ => None,
    }
}
