//! From an instruction to a word.

use sass_common::{ByteOffset, closest};

use super::{
    Row, Table,
    form::Form,
    solver::{Failure, Reading, Solver},
};
use crate::{Control, Instruction, Word};

/// An instruction that no word stands for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EncodeError(String);

impl Table {
    /// The word for `instruction` at `offset`.
    ///
    /// Spellings that depend on a value need not follow it: `IMAD` by one need not say `.IADD`, an
    /// address may end in `+0x0`, and a 32-bit integer may be written signed or unsigned.
    pub fn encode(
        &self,
        instruction: &Instruction,
        offset: ByteOffset,
    ) -> Result<Word, EncodeError> {
        let row = self.rows_of(instruction.row.opcode).iter().find(|row| row.id == instruction.row);
        let row = row
            .ok_or_else(|| EncodeError(format!("{} has no row {}", self.name, instruction.row)))?;
        self.encode_in(&[row], |_| true, instruction, offset)
    }

    /// Finds the row for a line such as `@P0 IADD3 R1, R2, 0x1, RZ`, and returns the instruction
    /// as the decoder would give it at `offset`.
    pub fn assemble(
        &self,
        text: &str,
        control: Control,
        offset: ByteOffset,
    ) -> Result<Instruction, EncodeError> {
        let parsed = Instruction::parse(text).map_err(|error| EncodeError(error.to_string()))?;
        let mnemonic = parsed.row.mnemonic;
        let rows: Vec<_> = self.rows.iter().filter(|row| row.id.mnemonic == mnemonic).collect();
        if rows.is_empty() {
            let known = self.rows.iter().map(|row| row.id.mnemonic.as_str());
            let hint = closest(&mnemonic, known).map(|name| format!("; did you mean {name}?"));
            let hint = hint.unwrap_or_default();
            return Err(EncodeError(format!("{} has no instruction {mnemonic}{hint}", self.name)));
        }
        let instruction = Instruction { control, ..parsed };
        // Whoever writes one predicate as a result means the first.
        let mut word = self.encode_in(&rows, |form| !form.skips_result, &instruction, offset)?;
        if instruction.addresses().next().is_none() {
            word.0 |= self.borrowed_defaults(&rows, word);
        }
        self.decode(word, offset).ok_or_else(|| EncodeError(format!("{word} does not decode")))
    }

    /// A GPU refuses a word whose unused operands are not `RZ` and `PT`, and a table has those
    /// defaults only for rows that compilers emit. So a spare field that has none takes that of a
    /// row which differs only in the kinds of its operands.
    fn borrowed_defaults(&self, rows: &[&Row], word: Word) -> u128 {
        const OPERATION: usize = 0x1ff;
        /// The second source, whose layout differs from row to row.
        const SECOND_SOURCE: u128 = 0xffff_ffff << 32;
        let Some((own, form)) = self.find(word) else { return 0 };
        let siblings = rows
            .iter()
            .filter(|row| (row.id.opcode.index() ^ own.id.opcode.index()) & OPERATION == 0);
        let usual = siblings
            .flat_map(|row| self.forms(row))
            .fold(0, |bits, form| bits | form.spare_defaults);
        let fields = self.forms(own)[form].spare.iter().map(|field| field.bits.mask());
        fields
            .filter(|mask| word.0 & mask == 0)
            .fold(0, |bits, mask| bits | usual & mask & !SECOND_SOURCE)
    }

    fn encode_in(
        &self,
        rows: &[&Row],
        admits: fn(&Form) -> bool,
        instruction: &Instruction,
        offset: ByteOffset,
    ) -> Result<Word, EncodeError> {
        let forms = |row| self.forms(row).iter().filter(|form| admits(form));
        let exactly = |form| Solver::new(form, instruction, Reading::Exact).solve(offset).ok();
        if let Some(word) = rows.iter().copied().flat_map(forms).find_map(exactly) {
            return Ok(word);
        }
        let mut furthest = Failure::Operands;
        for row in rows {
            let same_row = |word| self.recognize(word).is_some_and(|at| self.rows[at].id == row.id);
            for form in forms(row) {
                match Solver::new(form, instruction, Reading::Lenient).solve(offset) {
                    Ok(word) if same_row(word) => return Ok(word),
                    Ok(_) => furthest = furthest.max(Failure::Combination),
                    Err(failure) => furthest = furthest.max(failure),
                }
            }
        }
        let why = self.explain(furthest, rows, instruction, offset);
        Err(EncodeError(format!("`{instruction}` cannot be encoded: {why}")))
    }

    /// The first word of `row` that prints exactly as `instruction` does.
    pub(super) fn solve(
        &self,
        row: &Row,
        instruction: &Instruction,
        offset: ByteOffset,
    ) -> Option<Word> {
        let solve = |form| Solver::new(form, instruction, Reading::Exact).solve(offset).ok();
        self.forms(row).iter().find_map(solve)
    }

    fn explain(
        &self,
        failure: Failure,
        rows: &[&Row],
        instruction: &Instruction,
        offset: ByteOffset,
    ) -> String {
        let calm = Instruction { control: Control::default(), ..instruction.clone() };
        match failure {
            Failure::Operands => format!("{} takes other operands", instruction.row.mnemonic),
            Failure::Value(term) => {
                format!("{:#} does not fit its field", instruction.terms[term].value)
            }
            Failure::Guard => "it cannot take this guard".to_owned(),
            Failure::Unprinted(bit) => format!("it has no field b{bit}, or the value does not fit"),
            _ if calm != *instruction && self.encode_in(rows, |_| true, &calm, offset).is_ok() => {
                format!("it cannot be scheduled with `{}`", instruction.control)
            }
            Failure::Control | Failure::Combination => {
                "no word has these modifiers, marks and names together".to_owned()
            }
        }
    }
}
