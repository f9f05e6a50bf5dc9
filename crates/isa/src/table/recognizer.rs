//! What a scan needs to know of a row: which form a word has, and whether it holds a reserved value.
//!
//! It is read in one pass that skips most lines, since parsing whole forms would double a short scan.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{
    filter::{Filter, Test},
    parse::{FindList, Words, lines},
    reserved::{Fields, Reserved},
    sieve::{Sieve, join},
};
use crate::{Opcode, Word, instruction::is_reserved, semantics::MnemonicId};

#[derive(Debug, Default)]
pub(super) struct Recognizer {
    /// The filter of each form.
    pub filters: Vec<Filter>,
    /// The reserved values of each form.
    pub reserved: Vec<Reserved>,
    joined: OnceLock<Vec<Filter>>,
}

/// A cache of parsed lines, by their text. A table repeats the same few hundred throughout.
#[derive(Debug, Default)]
pub(super) struct ParsedLines {
    tests: FxHashMap<Box<str>, Test>,
    reserved: FxHashMap<Box<str>, Option<Arc<Fields>>>,
}

impl Recognizer {
    /// Reads the `text` of a row.
    pub fn parse(
        text: &str,
        opcode: Opcode,
        list: FindList<'_>,
        known: &mut ParsedLines,
    ) -> Option<Self> {
        let mut row = Self::default();
        for line in lines(text) {
            let words = Words { rest: line, list };
            match line.trim_ascii_start().as_bytes() {
                [b'f', b'o', ..] => {
                    row.filters.push(Filter::open(opcode));
                    row.reserved.push(Reserved::default());
                }
                // `fixed` and `allow`, but not `ambiguous`.
                [b'f', b'i', ..] | [b'a', b'l', ..] => {
                    known.add_tests(words, row.filters.last_mut()?)?;
                }
                // Only modifiers and terms are printed.
                bytes @ [b'm' | b',' | b'_' | b'+' | b'[', ..] if may_be_reserved(bytes) => {
                    row.reserved.last_mut()?.0.extend(known.reserved_fields(words));
                }
                _ => {}
            }
        }
        Some(row)
    }

    /// A sieve for words like `word`, which is of this row and holds no reserved value.
    pub fn sieve(&self, word: Word, mnemonic: Option<MnemonicId>) -> Sieve {
        let sieve = Sieve::around(word, self.joined.get_or_init(|| join(&self.filters)), mnemonic);
        sieve.without_reserved(word, self.filters.iter().zip(&self.reserved)).unwrap_or_default()
    }
}

impl ParsedLines {
    fn add_tests(&mut self, mut words: Words<'_, '_>, filter: &mut Filter) -> Option<()> {
        let key = words.next()?;
        while let Some(word) = words.next() {
            match self.tests.get(word) {
                Some(test) => filter.add(test),
                None => filter.add(self.tests.entry(word.into()).or_insert(words.test(key, word)?)),
            }
        }
        Some(())
    }

    fn reserved_fields(&mut self, words: Words<'_, '_>) -> Option<Arc<Fields>> {
        if let Some(known) = self.reserved.get(words.rest) {
            return known.clone();
        }
        let candidates = words.clone().filter(|word| may_be_reserved(word.as_bytes()));
        let field = |word| words.lookup(word, |entry| Some(is_reserved(entry)));
        let fields = Fields::new(candidates.filter_map(field)).map(Arc::new);
        self.reserved.insert(words.rest.into(), fields.clone());
        fields
    }
}

/// A reserved value is spelt `INVALID…` or `???…`, here or in a list that `@` names.
fn may_be_reserved(text: &[u8]) -> bool {
    memchr::memchr3(b'V', b'?', b'@', text).is_some()
}
