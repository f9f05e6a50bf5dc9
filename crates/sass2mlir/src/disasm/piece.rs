//! Cuts the listing of a cubin into pieces that any thread can print.

use std::{borrow::Cow, fmt, ops::Range, sync::Arc};

use sass_common::{ByteOffset, Sm, printable};
use sass_cubin::Function;
use sass_isa::{Instruction, Word};

use super::layout::{Analyses, Layout, Line, Listing};
use crate::inputs::OpenCubin;

/// The instructions of one piece. Their text fits in a core's cache.
const PIECE_SIZE: usize = 4096;
/// Room for a line of the plain listing, which is seldom longer.
const USUAL_LINE: usize = 80;

/// Some consecutive words of a cubin's listing.
#[derive(Default)]
pub struct Piece {
    starts_cubin: bool,
    ends_cubin: bool,
    stretches: Vec<Stretch>,
    size: usize,
}

/// Some consecutive words of one function, by index.
struct Stretch {
    function: usize,
    words: Range<usize>,
    analyses: Arc<Analyses>,
}

/// The pieces of a listing of `functions`; there is at least one. With no function, the cubin's
/// heading is printed only if it is `wanted_anyway`.
pub fn split<'a>(functions: impl Iterator<Item = Function<'a>>, wanted_anyway: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut piece = Piece { starts_cubin: wanted_anyway, ..Piece::default() };
    for function in functions {
        piece.starts_cubin |= pieces.is_empty();
        let (count, analyses) = (function.code().len().div_ceil(Word::BYTES), Arc::default());
        for start in (0..count.max(1)).step_by(PIECE_SIZE) {
            let words = start..count.min(start + PIECE_SIZE);
            if piece.size + words.len() > PIECE_SIZE {
                pieces.push(std::mem::take(&mut piece));
            }
            piece.size += words.len().max(1);
            let (function, analyses) = (function.index(), Arc::clone(&analyses));
            piece.stretches.push(Stretch { function, words, analyses });
        }
    }
    pieces.push(Piece { ends_cubin: true, ..piece });
    pieces
}

/// The text of a [`Piece`].
pub struct Printed {
    pub text: String,
    pub unknown: Option<Unknown>,
    pub ends_cubin: bool,
}

impl Piece {
    pub fn print(self, layout: &impl Layout, open: OpenCubin) -> Result<Printed, fmt::Error> {
        let text = String::with_capacity(USUAL_LINE * self.size);
        let mut printed = Printed { text, unknown: None, ends_cubin: self.ends_cubin };
        if self.starts_cubin {
            layout.start_cubin(open, &mut printed.text)?;
        }
        for Stretch { function, words, analyses } in self.stretches {
            let function = open.cubin.function(function).expect("it is this cubin's piece");
            let listing = Listing { open, function, analyses: &analyses };
            if words.start == 0 {
                layout.start_function(&listing, &mut printed.text)?;
            }
            printed.add_words(layout, &listing, words.clone())?;
            if words.end * Word::BYTES >= function.code().len() {
                layout.end_function(&listing, &mut printed.text)?;
            }
        }
        Ok(printed)
    }
}

impl Printed {
    fn add_words<L: Layout>(
        &mut self,
        layout: &L,
        listing: &Listing,
        words: Range<usize>,
    ) -> fmt::Result {
        let function = listing.function;
        let (code, table) = (function.code(), listing.open.table);
        let source_at = |index| function.source_location(ByteOffset::of_index(index));
        let mut previous = words.start.checked_sub(1).and_then(source_at);
        let subroutines = function.subroutines_from(ByteOffset::of_index(words.start));
        let subroutines: Vec<_> =
            subroutines.take_while(|it| it.offset.index() < words.end).collect();
        let (mut later, mut instruction) = (&subroutines[..], Instruction::default());
        let bytes = &code[words.start * Word::BYTES..code.len().min(words.end * Word::BYTES)];
        let texts = table.print_all(bytes, ByteOffset::of_index(words.start));
        let (all_notes, mut notes) =
            (Some(listing.notes()).filter(|it| !it.are_none_for(&texts)), Vec::new());
        for (nth, bytes) in bytes.chunks(Word::BYTES).enumerate() {
            let index = words.start + nth;
            let (offset, source) = (ByteOffset::of_index(index), source_at(index));
            let word = Word::all(bytes).next().unwrap_or_else(|| cut_short(bytes));
            let known = texts.get(nth);
            let text = known.map(Cow::from).unwrap_or_else(|| {
                self.unknown.get_or_insert_with(|| Unknown::at(listing, offset)).count += 1;
                format!("UNKNOWN {word}").into()
            });
            let is_decoded = L::NEEDS_STRUCTURE
                && known.is_some()
                && table.decode_into(word, offset, &mut instruction);
            let entered;
            (entered, later) =
                later.split_at(later.iter().take_while(|it| it.offset < offset.next()).count());
            all_notes.inspect(|it| it.find(function, offset, &text, &mut notes));
            let line = Line {
                offset,
                word,
                text: &text,
                instruction: is_decoded.then_some(&instruction),
                entered,
                notes: &notes,
                source,
                starts_source: source != previous,
            };
            layout.line(listing, &line, &mut self.text)?;
            previous = source;
        }
        Ok(())
    }
}

fn cut_short(bytes: &[u8]) -> Word {
    Word(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte)))
}

/// The first word that no table row explains, and how many there are.
pub struct Unknown {
    place: String,
    sm: Sm,
    count: usize,
}

impl Unknown {
    fn at(Listing { open, function, .. }: &Listing, offset: ByteOffset) -> Self {
        let place = format!("{}: {} at {offset}", open.image.location, function.name());
        Self { place, sm: open.cubin.sm(), count: 0 }
    }

    pub fn merge(first: Option<Self>, later: Option<Self>) -> Option<Self> {
        let both = first.into_iter().chain(later);
        both.reduce(|first, later| Self { count: first.count + later.count, ..first })
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: an unknown {} word", printable(&self.place), self.sm)?;
        match self.count - 1 {
            0 => Ok(()),
            more => write!(f, ", and {more} more after it"),
        }
    }
}
