//! From a word to an instruction.

use sass_common::ByteOffset;

use super::{
    Row, Table,
    form::{Form, Source, TermForm},
    splitter::Splitter,
};
use crate::{
    Access, Control, Effect, Guard, Instruction, Origin, Register, RegisterFile, Term, Unprinted,
    Value, Word, encoding::Bits, semantics::MnemonicId,
};

impl Table {
    /// The index in [`rows`](Self::rows) of the row that explains `word`. It builds nothing, so
    /// it is many times faster than [`decode`](Self::decode), and fails for the same words.
    pub fn recognize(&self, word: Word) -> Option<usize> {
        self.find(word).map(|(row, _)| row.index.into())
    }

    /// Whether no row explains `word`, or it has a reserved value. Such a word can only be kept as it is.
    pub fn is_opaque(&self, word: Word) -> bool {
        self.find(word).is_none_or(|(row, form)| self.recognizer(row).reserved[form].is_in(word))
    }

    /// How many words of `code` are [opaque](Self::is_opaque).
    pub fn count_opaque(&self, code: impl Iterator<Item = Word>) -> usize {
        code.filter(|&word| self.mnemonic(word).is_none() && self.is_opaque(word)).count()
    }

    /// The mnemonic of each word of `code`, where it is known, understood and has no reserved value.
    /// It is the quickest way to look at every word.
    pub fn mnemonics(&self, code: &[u8]) -> Vec<Option<MnemonicId>> {
        Word::all(code).map(|word| self.mnemonic(word)).collect()
    }

    #[inline(always)]
    fn mnemonic(&self, word: Word) -> Option<MnemonicId> {
        match self.sieves[word.opcode().index()][0].get() {
            Some(sieve) if sieve.passes(word) => sieve.mnemonic,
            _ => self.rare_mnemonic(word),
        }
    }

    /// The slow path, for a word that fails the first sieve. It also makes a sieve around `word`,
    /// while its row has room for one.
    #[cold]
    #[inline(never)]
    fn rare_mnemonic(&self, word: Word) -> Option<MnemonicId> {
        let [first, second] = &self.sieves[word.opcode().index()];
        if let Some(sieve) = second.get().filter(|sieve| sieve.passes(word)) {
            return sieve.mnemonic;
        }
        let (row, form) = self.find(word)?;
        let recognizer = self.recognizer(row);
        if recognizer.reserved[form].is_in(word) {
            return None;
        }
        // A later row gets no sieve, since an earlier row may also admit its words, and would win.
        if row.index == self.by_opcode[word.opcode().index()][0] {
            let free = if first.get().is_none() { first } else { second };
            free.get_or_init(|| recognizer.sieve(word, row.mnemonic).into());
        }
        row.mnemonic
    }

    /// The instruction that `word` stands for at `offset`, or `None` where no row explains it.
    pub fn decode(&self, word: Word, offset: ByteOffset) -> Option<Instruction> {
        let mut instruction = Instruction::default();
        self.decode_into(word, offset, &mut instruction).then_some(instruction)
    }

    /// As [`decode`](Self::decode), reusing the storage of `instruction`.
    #[must_use]
    pub fn decode_into(
        &self,
        word: Word,
        offset: ByteOffset,
        instruction: &mut Instruction,
    ) -> bool {
        let Some((row, form)) = self.find(word) else { return false };
        let form = &self.forms(row)[form];
        instruction.row = row.id;
        instruction.skips_result = form.skips_result;
        form.read_text(word, offset, instruction);
        form.read_unprinted(word, offset, instruction);
        if form.ambiguous.iter().any(|it| *it.get(word)) {
            self.disambiguate(row, form, word, offset, instruction);
        }
        true
    }

    /// A word with those bits set that make no difference to the text of `word`, control aside.
    pub fn spare_bits(&self, word: Word) -> Option<Word> {
        self.find(word).map(|(row, form)| Word(self.forms(row)[form].spare_mask))
    }

    /// `word` with the fields of its target and of its data registers cleared, and how much further
    /// on its target lies than that word's.
    ///
    /// A field stays unless all words with the opcode have it, and its bits decide neither the form
    /// nor any other text.
    #[inline(always)]
    pub fn split_target(&self, word: Word) -> (Word, i64) {
        let [row] = self.rows_of(word.opcode()) else { return (word, 0) };
        row.splitter.get_or_init(|| Splitter::new(self.forms(row)).into()).split(word)
    }

    /// The row of `word`, and the index of its form.
    #[inline(always)]
    pub(super) fn find(&self, word: Word) -> Option<(&Row, usize)> {
        for row in self.rows_of(word.opcode()) {
            for (form, filter) in self.recognizer(row).filters.iter().enumerate() {
                if filter.admits(word) {
                    return Some((row, form));
                }
            }
        }
        None
    }

    /// Where several words print alike, adds bits of `word` to `instruction.unprinted` until the
    /// encoder gives `word` back.
    fn disambiguate(
        &self,
        row: &Row,
        form: &Form,
        word: Word,
        offset: ByteOffset,
        instruction: &mut Instruction,
    ) {
        let mut unnamed = form.choice_mask;
        while let Some(other) = self.solve(row, instruction, offset).filter(|&other| other != word)
        {
            let telling = Bits::positions_in(unnamed & (other.0 ^ word.0)).next();
            let Some(first_bit) = telling.or_else(|| Bits::positions_in(unnamed).next()) else {
                return;
            };
            unnamed &= !(1 << first_bit);
            // A spare field's lowest bit names the whole field.
            let spare = form.spare.iter().find(|spare| spare.first_bit == first_bit);
            let value = spare.map_or((word.0 >> first_bit) as u64 & 1, |it| it.bits.gather(word));
            if !instruction.unprinted.contains(&Unprinted { first_bit, value }) {
                instruction.unprinted.push(Unprinted { first_bit, value });
            }
        }
    }
}

impl TermForm {
    #[inline(always)]
    pub(super) fn read(&self, word: Word, offset: ByteOffset) -> Term {
        let (prefix, (suffix, reuse)) = (*self.prefix.get(word), *self.suffix.get(word));
        let value = match &self.value {
            Source::Field(field) => field.read(word, offset),
            Source::List(values) => *values.get(word),
        };
        Term { joint: self.joint, prefix, value, suffix, reuse, access: *self.access.get(word) }
    }
}

impl Form {
    #[inline]
    pub(super) fn read_guard(&self, word: Word) -> Guard {
        self.guard.map_or(Guard::ALWAYS, |file| Guard::of(word, file))
    }

    #[inline]
    pub(super) fn read_text(&self, word: Word, offset: ByteOffset, instruction: &mut Instruction) {
        instruction.guard = self.read_guard(word);
        instruction.control = Control::of(word);
        instruction.modifiers.clear();
        for lookup in &self.modifiers {
            lookup.get(word).iter().for_each(|&modifier| instruction.modifiers.push(modifier));
        }
        instruction.terms.clear();
        instruction.terms.reserve_exact(self.terms.len());
        instruction.terms.extend(self.terms.iter().map(|term| term.read(word, offset)));
    }

    #[inline]
    fn read_unprinted(&self, word: Word, offset: ByteOffset, instruction: &mut Instruction) {
        instruction.unprinted.clear();
        let unusual = Word((word.0 ^ self.spare_defaults) & self.spare_mask);
        if unusual.0 != 0 {
            for spare in self.spare.iter().filter(|spare| spare.bits.gather(unusual) != 0) {
                let value = spare.bits.gather(word);
                instruction.unprinted.push(Unprinted { first_bit: spare.first_bit, value });
            }
        }
        instruction.implicit.clear();
        for (field, access) in &self.unprinted_registers {
            let access = *access.get(word);
            if let Value::Register(first) = field.read(word, offset)
                && !first.is_constant()
                && access != Access::default()
            {
                instruction.implicit.push(Effect { first, access, origin: Origin::Unprinted });
            }
        }
        if let Some((term, file)) = self.predicate_set {
            add_predicate_set(term, file, instruction);
        }
    }
}

/// Lists the predicates behind a `PR`, which are written where it comes first and else read.
///
/// A third operand after it or beside it masks them. Where that is no constant, any may be written
/// or keep its value.
fn add_predicate_set(term: usize, file: RegisterFile, instruction: &mut Instruction) {
    let mask = match instruction.terms.get(term + 2..).unwrap_or_default() {
        [] => Some(-1),
        [Term { value: Value::Integer(mask), prefix, .. }] if prefix.is_empty() => Some(*mask),
        _ => None,
    };
    let writes = term == 0;
    let access = Access { reads: (!writes || mask.is_none()).into(), writes: writes.into() };
    for index in (0..7).filter(|index| mask.is_none_or(|mask| mask >> index & 1 == 1)) {
        let first = Register::new(file, index);
        instruction.implicit.push(Effect { first, access, origin: Origin::Implicit });
    }
}
