//! Turns instructions into values.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;
use sass_isa::{
    Instruction, Register, RegisterFile,
    semantics::{Kind, Semantics, Space},
};
use smallvec::SmallVec;

use super::{
    Input, Op, Role, Site, ValueId,
    builder::{Builder, Location},
    operands::{Inputs, Source},
};
use crate::{Node, registers};

pub(super) const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);

/// The registers in which the calling convention passes arguments, and that a callee may change.
const ARGUMENTS: std::ops::Range<u8> = 4..16;
/// The truth table of `a & b` in a `LOP3`.
const AND: i64 = 0xc0;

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
        let guard = guard.map(|value| Input { value, role: Role::Control, weight });
        self.link = self.body.link(node).map(|link| self.add(Op::Pure(hash(link)), &[]));
        let (sources, mut predicates) = self.sources(instruction, guard);
        let mut results: Results = instruction.defs().collect();
        results.sort_by_key(|register| register.file.is_predicate());
        if self.body.call(node).is_some() {
            results.extend(ARGUMENTS.map(|index| Register::new(RegisterFile::General, index)));
            let arguments =
                results.iter().filter_map(|&register| self.read_register(register, guard));
            predicates.extend(arguments.map(|value| Input::new(value, Role::Factor)));
        }
        if semantics.transfers_control() {
            predicates.extend(guard);
        }
        let slots = self.stack_slots(instruction, &semantics);
        let copied = self.copied(instruction, &semantics, &sources, &slots, results.len());
        let mut site = Site { semantics, value: None, guard, is_spill: false };
        let words = copied.unwrap_or_else(|| {
            let (op, mut inputs) = self.operation(instruction, &semantics, &sources);
            inputs.extend(predicates);
            if let (Op::Sum(0), [only], 1) = (op, &inputs[..], results.len())
                && only.weight == 1
            {
                return [only.value].into_iter().collect();
            }
            let value = self.add(op, &inputs);
            (self.values[value].node, site.value) = (Some(node), Some(value));
            self.parts(value, &results)
        });
        self.sites[node.0] = Some(site);
        for (&register, &value) in results.iter().zip(&words) {
            let value = if register == STACK_POINTER { self.move_stack(value) } else { value };
            registers::number(register).into_iter().for_each(|it| self.assign(it, value, guard));
        }
        if semantics.is(Kind::Store) {
            self.spill(node, &slots, sources.last(), guard);
        }
    }

    /// One value for each result of the instruction whose value is `whole`.
    fn parts(&mut self, whole: ValueId, results: &Results) -> SmallVec<[ValueId; 4]> {
        let part = |(nth, register): (usize, &Register)| {
            let value = match nth {
                0 => whole,
                _ => self.add(Op::Part(nth as u8), &[Input::new(whole, Role::Data)]),
            };
            self.values[value].is_predicate = register.file.is_predicate();
            value
        };
        results.iter().enumerate().map(part).collect()
    }

    fn assign(&mut self, location: Location, new: ValueId, guard: Option<Input>) {
        let value = guard.map_or(new, |guard| {
            let old = self.read(location);
            let choice = self.add(
                Op::Choice,
                &[guard, Input::new(new, Role::Data), Input::new(old, Role::Data)],
            );
            self.values[choice].is_predicate = self.values[old].is_predicate;
            choice
        });
        self.write(location, value);
    }

    /// Notes that the stack pointer becomes `new`, and returns the value that stands for it.
    fn move_stack(&mut self, new: ValueId) -> ValueId {
        let old = self.read_register(STACK_POINTER, None);
        match (self.values[new].op, self.inputs(new)) {
            _ if Some(new) == old => new,
            (Op::Sum(bytes), [only]) if Some(only.value) == old && only.weight == 1 => {
                self.stack_depths[self.block] += i64::from(bytes);
                new
            }
            _ => {
                // Nothing relates the new stack to the old one, so their slots must not meet.
                self.stack_depths[self.block] = (self.values.len() as i64) << 32;
                self.add(Op::StackPointer, &[])
            }
        }
    }

    /// The words of the stack that a load or store at a fixed offset from the stack pointer covers.
    fn stack_slots(
        &mut self,
        instruction: &Instruction,
        semantics: &Semantics,
    ) -> SmallVec<[Location; 4]> {
        let address =
            semantics.spaces().contains(Space::Local).then(|| instruction.addresses().next());
        let Some(address) = address.flatten().filter(|address| {
            address.base.and_then(|base| base.register()) == Some(STACK_POINTER)
                && address
                    .uniform
                    .and_then(|term| term.register())
                    .is_none_or(|it| it.is_constant())
        }) else {
            return SmallVec::new();
        };
        let bits = instruction.modifiers.iter().find_map(|name| name.parse::<i64>().ok());
        (0..bits.unwrap_or(32).min(256) / 32)
            .map(|word| self.slot(address.offset + 4 * word))
            .collect()
    }

    fn spill(
        &mut self,
        node: Node,
        slots: &[Location],
        data: Option<&Source>,
        guard: Option<Input>,
    ) {
        for (nth, &slot) in slots.iter().enumerate() {
            let value = match data {
                Some(Source::Words(words)) if nth < words.len() => words[nth].value,
                _ => self.add(Op::Sum(0), &[]),
            };
            self.assign(slot, value, guard);
            self.spills.push((node, slot));
        }
    }

    /// The values of the `count` results, where the instruction only copies them from somewhere.
    fn copied(
        &mut self,
        instruction: &Instruction,
        semantics: &Semantics,
        sources: &[Source],
        slots: &[Location],
        count: usize,
    ) -> Option<SmallVec<[ValueId; 4]>> {
        if semantics.is(Kind::Load) && !slots.is_empty() {
            self.reloaded.extend(slots);
            return Some(slots.iter().map(|&slot| self.read(slot)).collect());
        }
        let number = |builder: &mut Self, number: i64| {
            let word = |nth: usize| builder.add(Op::Sum((number >> (32 * nth.min(1))) as i32), &[]);
            Some((0..count).map(word).collect())
        };
        let is_copy = semantics.is(Kind::Move) || semantics.is(Kind::Constant);
        match sources.first()? {
            Source::Other if special_register(instruction) == Some("SRZ") => number(self, 0),
            &Source::Number(value) if is_copy => number(self, value),
            Source::Words(words) if is_copy && words.len() == count && words[0].weight == 1 => {
                Some(words.iter().map(|word| word.value).collect())
            }
            _ => None,
        }
    }

    fn operation(
        &self,
        instruction: &Instruction,
        semantics: &Semantics,
        sources: &[Source],
    ) -> (Op, Inputs) {
        if let Some(sum) = weights(instruction, sources).and_then(|it| sum(sources, &it)) {
            return sum;
        }
        let mut inputs = Inputs::new();
        for (nth, source) in sources.iter().enumerate() {
            let Source::Words(words) = source else { continue };
            // `IMAD.X R0, R1, 0x1, ~R2` is how the upper half of a subtraction is written.
            let other = sources.get(1 - nth.min(1));
            let is_factor = semantics.is(Kind::Multiply)
                && nth < 2
                && !matches!(other, Some(Source::Number(1)));
            match words.first().filter(|_| is_factor) {
                // The lowest word stands for a whole factor.
                Some(&lowest) => inputs.push(Input { role: Role::Factor, ..lowest }),
                None => inputs.extend_from_slice(words),
            }
        }
        let op = match (instruction.mnemonic(), sources) {
            (
                "LOP3" | "ULOP3",
                [Source::Words(_), Source::Number(mask), _, Source::Number(AND)],
            ) => Op::Mask(*mask as u32),
            (_, [Source::Words(_), Source::Words(_), Source::Words(_) | Source::Number(0)])
                if is_integer_multiply_add(instruction) =>
            {
                Op::Product
            }
            _ if semantics.is_pure() => Op::Pure(shape(instruction)),
            _ if semantics.is(Kind::Special) && !semantics.is(Kind::Clock) => {
                Op::Pure(hash(special_register(instruction)))
            }
            _ => Op::Effect,
        };
        (op, inputs)
    }
}

/// The name of the special register that `instruction` reads.
pub(crate) fn special_register(instruction: &Instruction) -> Option<&'static str> {
    match instruction.terms.last()?.value {
        sass_isa::Value::Name(name) => Some(name.as_str()),
        _ => None,
    }
}

/// A hash of all that tells what an instruction computes, but not of which registers it names.
fn shape(instruction: &Instruction) -> u64 {
    instruction.terms.iter().fold(
        hash((instruction.row.mnemonic, &instruction.modifiers)),
        |so_far, term| {
            let is_variable = term.register().is_some_and(|register| !register.is_constant());
            hash((so_far, term.prefix, term.suffix, Some(term.value).filter(|_| !is_variable)))
        },
    )
}

fn has_only(instruction: &Instruction, modifiers: &[&str]) -> bool {
    instruction.modifiers.iter().all(|it| modifiers.contains(&it.as_str()))
}

/// Whether the lowest word of the result is `a * b + c`.
fn is_integer_multiply_add(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), "IMAD" | "UIMAD")
        && has_only(instruction, &["MOV", "U32", "SHL", "IADD", "WIDE"])
}

/// What each source is multiplied by, where the lowest word of the result is their weighted sum.
fn weights(instruction: &Instruction, sources: &[Source]) -> Option<[i32; 3]> {
    let only = |allowed: &[&str]| has_only(instruction, allowed);
    let shifted = |by: i64| 1i32.checked_shl(by.try_into().ok()?);
    match (instruction.mnemonic(), sources) {
        ("IADD3" | "UIADD3" | "IADD" | "VIADD" | "UVIADD", _) if only(&["64", "U32", "S32"]) => {
            Some([1; 3])
        }
        (_, [a, b, _]) if is_integer_multiply_add(instruction) => match (a, b) {
            (_, &Source::Number(factor)) => Some([factor as i32, 0, 1]),
            (&Source::Number(factor), _) => Some([0, factor as i32, 1]),
            _ => None,
        },
        ("LEA" | "ULEA", &[_, _, Source::Number(by)]) if only(&[]) => Some([shifted(by)?, 1, 0]),
        ("SHF" | "USHF", &[_, Source::Number(by), _]) if only(&["L", "U32"]) => {
            Some([shifted(by)?, 0, 0])
        }
        _ => None,
    }
}

fn sum(sources: &[Source], weights: &[i32]) -> Option<(Op, Inputs)> {
    let (mut constant, mut inputs) = (0i32, Inputs::new());
    for (source, &weight) in sources.iter().zip(weights).filter(|(_, weight)| **weight != 0) {
        match source {
            &Source::Number(number) => {
                constant = constant.wrapping_add((number as i32).wrapping_mul(weight))
            }
            Source::Words(words) => {
                inputs.extend(
                    words.iter().map(|&it| Input { weight: it.weight.wrapping_mul(weight), ..it }),
                );
            }
            Source::Other => return None,
        }
    }
    Some((Op::Sum(constant), inputs))
}
