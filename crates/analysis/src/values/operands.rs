//! The values that an instruction's operands stand for.

use sass_isa::{Address, Constant, Instruction, Operand, OperandKind, Register, Term, Value};
use smallvec::SmallVec;

use super::{Input, Op, Role, ValueId, builder::Builder, hash};
use crate::registers;

pub(super) type Inputs = SmallVec<[Input; 6]>;

/// An operand that is read.
#[derive(Clone, Debug)]
pub(super) enum Source {
    /// An integer in the instruction, or `RZ`.
    Number(i64),
    /// The words of a register, a constant or an address, from the lowest up.
    Words(Inputs),
    /// A float, a name or a place in the code.
    Other,
}

impl Builder<'_> {
    /// What `register` holds for an instruction under `guard`.
    pub fn read_register(&mut self, register: Register, guard: Option<Input>) -> Option<ValueId> {
        let value = self.read(registers::number(register)?);
        Some(match (self.values[value].op, self.inputs(value), guard) {
            (Op::Choice, [chosen, new, _], Some(guard))
                if (chosen.value, chosen.weight) == (guard.value, guard.weight) =>
            {
                new.value
            }
            _ => value,
        })
    }

    /// The operands that are read, predicates aside, and then the predicates.
    pub fn sources(
        &mut self,
        instruction: &Instruction,
        guard: Option<Input>,
    ) -> (SmallVec<[Source; 4]>, Inputs) {
        let (mut sources, mut predicates) = (SmallVec::new(), Inputs::new());
        let width = instruction.defs().filter(|it| !it.file.is_predicate()).count().clamp(1, 8);
        for (nth, operand) in instruction.operands().enumerate() {
            let term = &operand.terms[0];
            let weight = if operand.is_negated() { -1 } else { 1 };
            match operand.kind() {
                OperandKind::Register(register) if register.file.is_predicate() => {
                    predicates.extend(self.words(term, weight, guard));
                }
                OperandKind::Register(zero) if zero.is_constant() => {
                    sources.extend(
                        (!is_result(instruction, nth, operand)).then_some(Source::Number(0)),
                    );
                }
                OperandKind::Register(_) if term.access.reads == 0 => {}
                OperandKind::Register(_) => {
                    sources.push(Source::Words(self.words(term, weight, guard)))
                }
                OperandKind::Integer(_) if self.link.is_some() => {
                    sources.push(Source::Words(as_words(self.link.into_iter(), 1)));
                }
                OperandKind::Integer(number) => sources.push(Source::Number(number)),
                OperandKind::Constant(constant) => {
                    sources
                        .push(Source::Words(self.constant_words(constant, width, weight, guard)));
                }
                OperandKind::Address(address) => {
                    let input = Input::new(self.address(address, guard), Role::Address);
                    sources.push(Source::Words([input].into_iter().collect()));
                }
                _ => sources.push(Source::Other),
            }
        }
        let implicit = instruction.implicit.iter().flat_map(|effect| effect.reads());
        for register in implicit.filter(|register| register.file.is_predicate()) {
            predicates
                .extend(self.read_register(register, guard).map(|it| Input::new(it, Role::Data)));
        }
        (sources, predicates)
    }

    fn words(&mut self, term: &Term, weight: i32, guard: Option<Input>) -> Inputs {
        let Some(Register { file, index }) = term.register() else { return Inputs::new() };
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
    ) -> Inputs {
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
                let label = |word| Op::Pure(hash((bank, offset, word)));
                as_words((0..width).map(|word| self.add(label(word), &inputs)), weight)
            }
        }
    }

    fn address(&mut self, address: Address<'_>, guard: Option<Input>) -> ValueId {
        let mut inputs = Inputs::new();
        for term in [address.base, address.uniform].into_iter().flatten() {
            let scale = term
                .suffix
                .split_once(".X")
                .and_then(|(_, it)| it.trim_end_matches(']').parse().ok());
            inputs.extend(self.words(term, scale.unwrap_or(1), guard));
        }
        inputs.extend(as_words(self.link.into_iter(), 1));
        self.add(Op::Sum(address.offset as i32), &inputs)
    }

    /// The number that `value` always is, where the block so far shows that.
    pub fn as_number(&self, value: ValueId) -> Option<i32> {
        match self.values[value].op {
            Op::Sum(number) if self.inputs(value).is_empty() => Some(number),
            _ => None,
        }
    }
}

fn as_words(values: impl Iterator<Item = ValueId>, weight: i32) -> Inputs {
    let role = |nth| if nth == 0 { Role::Data } else { Role::Upper };
    values.enumerate().map(|(nth, value)| Input { value, role: role(nth), weight }).collect()
}

/// Whether an `RZ` stands where a result would, which its access does not show.
fn is_result(instruction: &Instruction, nth: usize, operand: Operand<'_>) -> bool {
    let is_predicate = |term: &Term| term.register().is_some_and(|it| it.file.is_predicate());
    let before = &instruction.terms[..operand.start];
    let is_compare = before.len() == 2;
    nth == 0 || (before.iter().all(is_predicate) && !is_compare)
}
