//! From an instruction to a word.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;

use super::{
    Row, Table,
    form::Form,
    solver::{Reading, Solver},
};
use crate::{Control, Instruction, Opcode, Register, Symbol, Value, Word, syntax::with_point};

/// An instruction that no word stands for. The message says what would fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EncodeError(pub(super) String);

impl Table {
    /// The word for `instruction` at `offset`. With [`Opcode::ANY`], its operands decide the row.
    ///
    /// Spellings that depend on a value need not follow it: `IMAD` by one need not say `.IADD`, an
    /// address may end in `+0x0`, and a 32-bit integer may be written signed or unsigned. A float is
    /// rounded to the type of its field, and an integer there gives its bits.
    pub fn encode(
        &self,
        instruction: &Instruction,
        offset: ByteOffset,
    ) -> Result<Word, EncodeError> {
        self.try_encode(instruction, offset).ok_or_else(|| self.explain(instruction, offset))
    }

    /// As [`encode`](Self::encode), without the search for what would fit, which is slow.
    pub fn try_encode(&self, instruction: &Instruction, offset: ByteOffset) -> Option<Word> {
        if instruction.row.opcode != Opcode::ANY {
            let rows = self.rows_of(instruction.row.opcode).iter();
            let rows = rows.filter(|row| row.id == instruction.row);
            return self.encode_in(rows, |_| true, instruction, offset);
        }
        // Text with one predicate result means the first of two, unless unprinted bits select the
        // second.
        let admits = |form: &Form| !form.skips_result || !instruction.unprinted.is_empty();
        let rows = self.rows_named(instruction.row.mnemonic);
        let word = self.encode_in(rows, admits, instruction, offset)?;
        let has_address = instruction.addresses().next().is_some();
        Some(Word(word.0 | if has_address { 0 } else { self.borrowed_defaults(word) }))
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
        let word = self.encode(&Instruction { control, ..parsed }, offset)?;
        self.require_float_field(text, word)?;
        self.decode(word, offset).ok_or_else(|| EncodeError(format!("{word} does not decode")))
    }

    /// As [`assemble`](Self::assemble) with the default control, and as quick as
    /// [`try_encode`](Self::try_encode).
    pub fn try_assemble(&self, text: &str, offset: ByteOffset) -> Option<Instruction> {
        let word = self.try_encode(&Instruction::parse(text).ok()?, offset)?;
        self.require_float_field(text, word).ok()?;
        self.decode(word, offset)
    }

    /// Fails if `text`, which was encoded as `word`, has a number such as `1.0` where the word holds
    /// integers alone. Its writer may mean the integer or the bits of the float.
    pub fn require_float_field(&self, text: &str, word: Word) -> Result<(), EncodeError> {
        let Some(number) = with_point(text) else { return Ok(()) };
        let terms = self.decode(word, ByteOffset(0)).map(|it| it.terms).unwrap_or_default();
        if terms.iter().any(|term| matches!(term.value, Value::Float(_))) {
            return Ok(());
        }
        let bits = (number as f32).to_bits();
        Err(EncodeError(format!(
            "`{}` takes an integer; write {number} for that, or {bits:#x} for the bits of the float",
            text.trim()
        )))
    }

    /// The fewest reuse flags with which `word` prints `.reuse` on just the terms that have it in
    /// `instruction`. There are none if a term cannot be kept for reuse, as after a yield.
    pub fn reuse_flags(&self, word: Word, instruction: &Instruction) -> Option<u8> {
        if instruction.terms.iter().all(|term| term.reuse.is_none()) {
            return Some(0);
        }
        let (row, form) = self.find(word)?;
        let slots = &self.forms(row)[form].terms;
        // The word may print without an operand that has its default, such as a `PT`.
        let wanted = instruction.terms.iter().filter(|term| is_reusable(term.value));
        let slots = slots.iter().filter(|it| is_reusable(it.read(word, ByteOffset(0)).value));
        let control = Control::of(word);
        (1..16).find(|&reuse| {
            let bits = Control { reuse, ..control }.bits().unwrap_or(0);
            let word = Word(word.0 & !Control::MASK | bits);
            let printed = slots.clone().map(|slot| slot.suffix.get(word).1.is_some());
            printed.eq(wanted.clone().map(|term| term.reuse.is_some())) && self.find(word).is_some()
        })
    }

    /// `word` with `register` in the field that its text does not show, such as the descriptor of a
    /// global access before sm_90.
    pub fn with_unprinted_register(&self, word: Word, register: Register) -> Option<Word> {
        let (row, form) = self.find(word)?;
        self.forms(row)[form].unprinted_registers.iter().find_map(|(field, _)| {
            let bits = field.write(Value::Register(register), ByteOffset(0))?;
            Some(Word(word.0 & !field.bits.mask() | bits))
        })
    }

    /// The rows of `mnemonic`, in the order in which they are tried.
    ///
    /// Where two print alike, compilers use the one without bit 91, and else the higher opcode: that
    /// of `BAR.SYNC 0x0` with an immediate for its count, and not with an `RZ` that is not printed.
    pub fn rows_named(&self, mnemonic: Symbol) -> impl Iterator<Item = &Row> + Clone {
        let index = self.by_mnemonic.get_or_init(|| {
            let (mut index, mut rows) =
                (FxHashMap::<_, Vec<_>>::default(), Vec::from_iter(&self.rows));
            rows.sort_by_key(|it| (it.id.opcode.index() >> 12, Reverse(it.id.opcode)));
            rows.iter().for_each(|it| index.entry(it.id.mnemonic).or_default().push(it.index));
            index
        });
        index.get(&mnemonic).into_iter().flatten().map(|&row| &self.rows[usize::from(row)])
    }

    /// A GPU refuses a word whose unused operands are not `RZ` and `PT`, and a table has those
    /// defaults only for rows that compilers emit. So a spare field that has none takes that of a
    /// row which differs only in the kinds of its operands.
    fn borrowed_defaults(&self, word: Word) -> u128 {
        const OPERATION: usize = 0x1ff;
        /// The second source, whose layout differs from row to row.
        const SECOND_SOURCE: u128 = 0xffff_ffff << 32;
        let Some((own, form)) = self.find(word) else { return 0 };
        let siblings = (self.rows_named(own.id.mnemonic))
            .filter(|row| (row.id.opcode.index() ^ own.id.opcode.index()) & OPERATION == 0);
        let usual = siblings
            .flat_map(|row| self.forms(row))
            .fold(0, |bits, form| bits | form.spare_defaults);
        let fields = self.forms(own)[form].spare.iter().map(|field| field.bits.mask());
        fields
            .filter(|mask| word.0 & mask == 0)
            .fold(0, |bits, mask| bits | usual & mask & !SECOND_SOURCE)
    }

    fn encode_in<'a>(
        &'a self,
        rows: impl Iterator<Item = &'a Row> + Clone,
        admits: impl Fn(&Form) -> bool,
        instruction: &Instruction,
        offset: ByteOffset,
    ) -> Option<Word> {
        let forms = rows.flat_map(|row| self.forms(row).iter().map(move |form| (row, form)));
        let mut forms = forms.filter(|(_, form)| admits(form));
        let solve = |form, reading| Solver::new(form, instruction, reading).solve(offset).ok();
        forms.clone().find_map(|(_, form)| solve(form, Reading::Exact)).or_else(|| {
            forms.find_map(|(row, form)| {
                let is_of_row = |&word: &Word| self.find(word).is_some_and(|it| it.0.id == row.id);
                solve(form, Reading::Lenient).filter(is_of_row)
            })
        })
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
}

fn is_reusable(value: Value) -> bool {
    matches!(value, Value::Register(it) if !it.file.is_predicate())
}
