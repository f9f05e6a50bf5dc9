//! From words to their text, with no instruction built for a known spelling.

use std::ops::Range;

use sass_common::ByteOffset;

use super::{Table, stencil::Stencils};
use crate::{Instruction, Word, print::Buffer};

/// The text of each of some words.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    all: String,
    spans: Vec<Option<Range<usize>>>,
}

impl Texts {
    /// The text of the word at `index`, if there is one and a row explains it.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&str> {
        Some(&self.all[self.spans.get(index)?.clone()?])
    }

    /// Whether any text may contain `part`.
    pub fn may_contain(&self, part: &str) -> bool {
        memchr::memmem::find(self.all.as_bytes(), part.as_bytes()).is_some()
    }
}

impl Table {
    /// Appends the text of `word` at `offset`, and returns whether a row explains it. It gives
    /// what decoding and printing would.
    #[must_use]
    pub fn print(&self, word: Word, offset: ByteOffset, text: &mut String) -> bool {
        let mut buffer = Buffer::new(text);
        let span = self.add_text(word, offset, &mut buffer);
        buffer.flush();
        span.is_some()
    }

    /// As [`print`](Self::print) for each whole word of `code`, which starts at `start`, and quicker.
    pub fn print_all(&self, code: &[u8], start: ByteOffset) -> Texts {
        let mut all = String::with_capacity(2 * code.len());
        let mut buffer = Buffer::new(&mut all);
        let words = Word::all(code).enumerate();
        let spans = words.map(|(nth, word)| {
            self.add_text(word, ByteOffset::of_index(start.index() + nth), &mut buffer)
        });
        let spans = spans.collect();
        buffer.flush();
        Texts { all, spans }
    }

    /// Where the text stands, once `buffer` is flushed.
    fn add_text(
        &self,
        word: Word,
        offset: ByteOffset,
        buffer: &mut Buffer<'_>,
    ) -> Option<Range<usize>> {
        let (row, form) = self.find(word)?;
        let (form, start) = (&self.forms(row)[form], buffer.position());
        let decode = || {
            let mut instruction = Instruction { row: row.id, ..Instruction::default() };
            form.read_text(word, offset, &mut instruction);
            instruction
        };
        match form.stencils.get_or_init(|| Stencils::new(form).into()).get(form, word, decode) {
            Some(stencil) => {
                buffer.guard(form.read_guard(word));
                stencil.print(word, offset, buffer);
                buffer.trim_after(start);
            }
            None => buffer.instruction(&decode()),
        }
        Some(start..buffer.position())
    }
}
