//! Which bytes of a cubin's constant banks each function may read.

use std::ops::Range;

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Function, Section, SectionIndex};
use sass_isa::{
    Constant, Instruction, Opcode, OperandKind, Table, Value, Word,
    abi::{Abi, DriverValue},
    semantics::{Kind, Semantics},
};

/// The bank of `__constant__` variables, whose generic address the driver puts into bank 0.
const USER_BANK: u8 = 3;
/// An instruction has five bits for a bank's number.
const BANKS: Range<u8> = 1..32;

/// Some bytes of a bank.
pub struct Read {
    /// The instruction that reads them, if that is known.
    pub at: Option<ByteOffset>,
    pub bank: SectionIndex,
    pub range: Range<u64>,
}

/// Finds the reads of all banks but the first, which the launch fills in.
pub struct ConstantReads<'a, 't> {
    cubin: &'a Cubin<'a>,
    table: Option<&'t Table>,
    /// The numbers of the banks that the cubin has.
    numbers: Vec<u8>,
    /// For each opcode that has been met, whether its words may name a constant. Few do, and only
    /// those are decoded.
    names_constant: Vec<Option<bool>>,
}

impl<'a, 't> ConstantReads<'a, 't> {
    pub fn new(cubin: &'a Cubin<'a>, table: Option<&'t Table>) -> Self {
        let present: Vec<_> = cubin.sections().iter().filter_map(Section::constant_bank).collect();
        let numbers = BANKS.filter(|number| present.contains(number)).collect();
        Self { cubin, table, numbers, names_constant: vec![None; Opcode::COUNT] }
    }

    /// All that `function` may read.
    pub fn of(&mut self, function: Function<'a>) -> Vec<Read> {
        let banks: Vec<_> = self.numbers.iter().flat_map(|&it| banks(function, it)).collect();
        let exact = self
            .table
            .filter(|_| !banks.is_empty())
            .and_then(|it| self.exact(function, it, &banks));
        exact.unwrap_or_else(|| banks.iter().map(|(_, bank)| whole(None, bank)).collect())
    }

    /// The reads of each instruction, or `None` if one of them may read any bank.
    fn exact(
        &mut self,
        function: Function<'a>,
        table: &Table,
        banks: &[(u8, &Section<'_>)],
    ) -> Option<Vec<Read>> {
        let user_bank_address =
            Abi::of(self.cubin.sm()).bank.get(&DriverValue::Bank3Address).copied();
        let (mut reads, mut instruction) = (Vec::new(), Instruction::default());
        for (index, word) in Word::all(function.code()).enumerate() {
            let (opcode, at) = (word.opcode(), ByteOffset::of_index(index));
            if !*self.names_constant[opcode.index()]
                .get_or_insert_with(|| may_name_constant(table, opcode))
            {
                continue;
            }
            table.decode_into(word, at, &mut instruction).then_some(())?;
            for operand in instruction.operands() {
                let OperandKind::Constant(constant) = operand.kind() else { continue };
                // A bank that is named by a handle lies in memory that the host passed.
                let Value::Integer(number) = constant.bank else { continue };
                // In these modes, a register gives the number of the bank.
                (!["IL", "IS", "ISL"].iter().any(|it| instruction.has_modifier(it)))
                    .then_some(())?;
                let (number, range) = match user_bank_address {
                    Some(offset) if (number, constant.offset) == (0, offset.into()) => {
                        (USER_BANK.into(), None)
                    }
                    _ if number == 0 => continue,
                    _ => (number, range(&instruction, constant)),
                };
                for (_, bank) in banks.iter().filter(|(own, _)| i64::from(*own) == number) {
                    let whole = whole(Some(at), bank);
                    let part = range.clone().filter(|it| it.start < whole.range.end);
                    let part = part.map(|it| it.start..it.end.min(whole.range.end));
                    reads.push(part.map_or(whole, |range| Read {
                        at: Some(at),
                        bank: bank.index,
                        range,
                    }));
                }
            }
        }
        Some(reads)
    }
}

/// The sections that `c[number]` may stand for. A linker gives a callee the banks of its kernels.
fn banks(function: Function<'_>, number: u8) -> Vec<(u8, &Section<'_>)> {
    let of_callers =
        || function.table_banks().into_iter().filter(|it| it.constant_bank() == Some(number));
    let banks =
        function.constant_bank(number).map_or_else(|| of_callers().collect(), |it| vec![it]);
    banks.into_iter().map(|bank| (number, bank)).collect()
}

fn whole(at: Option<ByteOffset>, bank: &Section<'_>) -> Read {
    Read { at, bank: bank.index, range: 0..bank.size() }
}

/// A range that covers what `instruction` reads at `constant`, unless a register decides that.
fn range(instruction: &Instruction, constant: Constant) -> Option<Range<u64>> {
    let start = u64::try_from(constant.offset).ok().filter(|_| constant.index.is_none())?;
    let bytes = match Semantics::of(instruction)?.is(Kind::Constant) {
        true => instruction.memory_accesses()?.first()?.bytes.into(),
        // The tables give no width for a constant operand. The widest has eight bytes, and is aligned.
        false => 8 - start % 8,
    };
    Some(start..start + bytes)
}

/// Whether any form of `opcode` has a `c[…]` operand, going by the table's sample instructions.
fn may_name_constant(table: &Table, opcode: Opcode) -> bool {
    let rows = table.rows();
    let rows = rows[rows.partition_point(|row| row.id.opcode < opcode)..].iter();
    let mut vectors = rows
        .take_while(|row| row.id.opcode == opcode)
        .flat_map(|row| table.vectors(row))
        .peekable();
    let names_one = |text: &str| {
        text.match_indices("c[").any(|(at, _)| !text[..at].ends_with(char::is_alphabetic))
    };
    vectors.peek().is_none() || vectors.any(|vector| names_one(vector.text))
}
