//! The values that an instruction's operands stand for.

use sass_isa::{Address, Constant, Instruction, Operand, OperandKind, Register, Term, Value};
use smallvec::{SmallVec, smallvec};

use super::{Input, Operator, Role, ValueId, builder::Builder, computation::is_immediate, hash};
use crate::registers;

pub(super) type Inputs = SmallVec<[Input; 6]>;

/// The values of the words of an operand that are read, from the lowest up. A number, a name and a
/// result have none.
pub(super) type Words = SmallVec<[Input; 2]>;

impl Builder<'_> {
    /// What `register` holds for an instruction under `guard`.
    pub fn read_register(&mut self, register: Register, guard: Option<Input>) -> Option<ValueId> {
        let value = self.read(registers::number(register)?);
        Some(match (self.values[value].op, self.inputs(value), guard) {
            (Operator::Choice, [chosen, new, _], Some(guard))
                if (chosen.value, chosen.weight) == (guard.value, guard.weight) =>
            {
                new.value
            }
            _ => value,
        })
    }

    pub fn operands(
        &mut self,
        instruction: &Instruction,
        guard: Option<Input>,
    ) -> SmallVec<[Words; 8]> {
        let read = |operand: Operand<'_>| {
            let weight = if operand.is_negated() { -1 } else { 1 };
            match operand.kind() {
                OperandKind::Register(_) => self.words(&operand.terms[0], weight, guard),
                OperandKind::Constant(constant) => {
                    let written = instruction.defs().filter(|it| !it.file.is_predicate());
                    self.constant_words(constant, written.count().clamp(1, 8), weight, guard)
                }
                OperandKind::Address(address) => {
                    smallvec![Input::new(self.address(address, guard), Role::Address)]
                }
                kind if is_immediate(kind) => as_words(self.link.into_iter(), 1),
                _ => Words::new(),
            }
        };
        let mut operands: SmallVec<[Words; 8]> = instruction.operands().map(read).collect();
        for (position, words) in (0..).zip(&mut operands) {
            (0..).zip(words).for_each(|(nth, it)| it.word = Some((position, nth)));
        }
        operands
    }

    fn words(&mut self, term: &Term, weight: i32, guard: Option<Input>) -> Words {
        let Some(Register { file, index }) = term.register() else { return Words::new() };
        let registers =
            (index..index.saturating_add(term.access.reads)).map(|it| Register::new(file, it));
        as_words(registers.filter_map(|register| self.read_register(register, guard)), weight)
    }

    fn constant_words(
        &mut self,
        constant: Constant,
        width: usize,
        weight: i32,
        guard: Option<Input>,
    ) -> Words {
        let index = constant.index.and_then(|register| self.read_register(register, guard));
        let offset = constant.offset as u32;
        match (constant.bank, index.map_or(Some(0), |index| self.as_number(index))) {
            (Value::Integer(bank), Some(index)) if self.link.is_none() => {
                let first = offset.wrapping_add_signed(index);
                as_words(
                    (0..width as u32)
                        .map(|it| self.constant(bank as u8, first.wrapping_add(4 * it))),
                    weight,
                )
            }
            (bank, _) => {
                let handle = match bank {
                    Value::Register(handle) => self.read_register(handle, guard),
                    _ => None,
                };
                let parts = index.into_iter().chain(handle).chain(self.link);
                let inputs: Inputs = parts.map(|it| Input::new(it, Role::Factor)).collect();
                let label = |word| Operator::Pure(hash((bank, offset, word)));
                as_words((0..width).map(|word| self.add(label(word), &inputs)), weight)
            }
        }
    }

    fn address(&mut self, address: Address<'_>, guard: Option<Input>) -> ValueId {
        let mut inputs = Inputs::new();
        for (term, scale) in [(address.base, address.scale()), (address.uniform, 1)] {
            inputs.extend(term.into_iter().flat_map(|it| self.words(it, scale as i32, guard)));
        }
        inputs.extend(as_words(self.link.into_iter(), 1));
        self.add(Operator::Sum(address.offset as i32), &inputs)
    }

    /// The number that `value` always is, where the block so far shows that.
    pub fn as_number(&self, value: ValueId) -> Option<i32> {
        match self.values[value].op {
            Operator::Sum(number) if self.inputs(value).is_empty() => Some(number),
            _ => None,
        }
    }
}

fn as_words(values: impl Iterator<Item = ValueId>, weight: i32) -> Words {
    let role = |nth| if nth == 0 { Role::Data } else { Role::Upper };
    values
        .enumerate()
        .map(|(nth, value)| Input { weight, ..Input::new(value, role(nth)) })
        .collect()
}
