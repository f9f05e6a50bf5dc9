//! Renders a cubin on all cores and writes it in order, with only a few pieces in memory at once.

use std::{
    fmt::{self, Write as _},
    io::{self, Write},
    ops::Range,
    sync::{Arc, OnceLock},
};

use rayon::prelude::*;
use sass_analysis::Cfg;
use sass_common::ByteOffset;
use sass_cubin::{Function, SourceLocation, Subroutine};
use sass_isa::{Instruction, Word};

use crate::inputs::OpenCubin;

/// The instructions of one job. Their text fits in a core's cache.
const JOB_SIZE: usize = 2048;
const JOBS_PER_THREAD: usize = 16;

/// A way to print functions. A long function is printed in pieces, on several threads.
pub trait Layout: Sync {
    /// Whether it looks at [`Line::instruction`]. The text alone is far quicker to make.
    const NEEDS_STRUCTURE: bool = false;

    fn start_cubin(&self, _open: OpenCubin, _out: &mut String) -> fmt::Result {
        Ok(())
    }
    fn start_function(&self, listing: &Listing, out: &mut String) -> fmt::Result;
    fn line(&self, listing: &Listing, line: &Line, out: &mut String) -> fmt::Result;
    fn end_function(&self, listing: &Listing, out: &mut String) -> fmt::Result;
}

/// A function that is being printed.
pub struct Listing<'a> {
    pub open: OpenCubin<'a>,
    pub function: Function<'a>,
    pub subroutines: Vec<Subroutine<'a>>,
    cfg: OnceLock<Cfg>,
}

impl Listing<'_> {
    pub fn cfg(&self) -> &Cfg {
        self.cfg.get_or_init(|| Cfg::new(&sass_load::function(self.function, self.open.table)))
    }
}

/// One word of a function.
pub struct Line<'a> {
    pub offset: ByteOffset,
    /// Its bits. A word that its section cuts short is filled up with zeros.
    pub word: Word,
    pub text: &'a str,
    /// What it means, if the layout needs that, unless it is unknown or cut short.
    pub instruction: Option<&'a Instruction>,
    /// The subroutines that start with it.
    pub entered: &'a [Subroutine<'a>],
    pub source: Option<SourceLocation<'a>>,
    /// Whether the word before it came from another line of source.
    pub starts_source: bool,
}

/// The first word that no table row explains, and how many there are.
#[derive(Clone, Copy)]
pub struct Unknown<'a> {
    pub function: Function<'a>,
    pub offset: ByteOffset,
    pub count: usize,
}

fn merge<'a>(first: &mut Option<Unknown<'a>>, later: Option<Unknown<'a>>) {
    match (first.as_mut(), later) {
        (Some(first), Some(later)) => first.count += later.count,
        (None, _) => *first = later,
        (_, None) => {}
    }
}

/// Prints `functions` to `output`.
pub fn write<'a>(
    layout: &impl Layout,
    open: OpenCubin<'a>,
    functions: &[Function<'a>],
    output: &mut (impl Write + Send),
) -> io::Result<Option<Unknown<'a>>> {
    let threads = rayon::current_num_threads();
    let batch_size = if threads == 1 { 1 } else { threads * JOBS_PER_THREAD };
    let mut pieces = functions.iter().flat_map(|&function| pieces(open, function));
    let (mut ready, mut next) = (Vec::from([Job::default()]), Vec::new());
    layout.start_cubin(open, &mut ready[0].text).map_err(io::Error::other)?;
    let mut unknown = None;
    while !ready.is_empty() {
        next.resize_with(batch_size, Job::default);
        next.retain_mut(|job| job.take_from(&mut pieces));
        let mut write = || ready.iter().try_for_each(|job| output.write_all(job.text.as_bytes()));
        let (written, rendered) = match &mut next[..] {
            // Waking another thread would take longer than the job.
            [] => (write(), Ok(())),
            [job] => (write(), job.render(layout)),
            jobs => rayon::join(write, || jobs.par_iter_mut().try_for_each(|it| it.render(layout))),
        };
        written?;
        rendered.map_err(io::Error::other)?;
        next.iter_mut().for_each(|job| merge(&mut unknown, job.unknown.take()));
        (ready, next) = (next, ready);
    }
    Ok(unknown)
}

/// Some consecutive words of a function, by index.
struct Piece<'a> {
    listing: Arc<Listing<'a>>,
    words: Range<usize>,
}

fn pieces<'a>(open: OpenCubin<'a>, function: Function<'a>) -> impl Iterator<Item = Piece<'a>> {
    let subroutines = function.subroutines().collect();
    let listing = Arc::new(Listing { open, function, subroutines, cfg: OnceLock::new() });
    let count = function.code().len().div_ceil(Word::BYTES);
    (0..count.max(1)).step_by(JOB_SIZE).map(move |start| Piece {
        listing: Arc::clone(&listing),
        words: start..count.min(start + JOB_SIZE),
    })
}

/// Work for one thread, and its result. The buffers serve job after job.
#[derive(Default)]
struct Job<'a> {
    pieces: Vec<Piece<'a>>,
    instruction: Instruction,
    line: String,
    text: String,
    unknown: Option<Unknown<'a>>,
}

impl<'a> Job<'a> {
    /// Takes the next pieces, and says whether there were any.
    fn take_from(&mut self, pieces: &mut impl Iterator<Item = Piece<'a>>) -> bool {
        let mut size = 0;
        while size < JOB_SIZE
            && let Some(piece) = pieces.next()
        {
            size += piece.words.len().max(1);
            self.pieces.push(piece);
        }
        size > 0
    }

    fn render(&mut self, layout: &impl Layout) -> fmt::Result {
        self.text.clear();
        for Piece { listing, words } in std::mem::take(&mut self.pieces) {
            if words.start == 0 {
                layout.start_function(&listing, &mut self.text)?;
            }
            self.render_words(layout, &listing, words.clone())?;
            if words.end * Word::BYTES >= listing.function.code().len() {
                layout.end_function(&listing, &mut self.text)?;
            }
        }
        Ok(())
    }

    fn render_words<L: Layout>(
        &mut self,
        layout: &L,
        listing: &Listing<'a>,
        words: Range<usize>,
    ) -> fmt::Result {
        let function = listing.function;
        let (code, table) = (function.code(), listing.open.table);
        let source_at = |index| function.source_location(ByteOffset::of_index(index));
        let mut previous = words.start.checked_sub(1).and_then(source_at);
        let start = ByteOffset::of_index(words.start);
        let mut later =
            &listing.subroutines[listing.subroutines.partition_point(|it| it.offset < start)..];
        for index in words {
            let (offset, source) = (ByteOffset::of_index(index), source_at(index));
            let rest = &code[offset.0 as usize..];
            let whole = Word::all(rest).next();
            let word = whole.unwrap_or_else(|| cut_short(rest));
            self.line.clear();
            let is_known = whole.is_some() && table.print(word, offset, &mut self.line);
            if !is_known {
                write!(self.line, "UNKNOWN {word}")?;
                merge(&mut self.unknown, Some(Unknown { function, offset, count: 1 }));
            }
            let is_decoded = L::NEEDS_STRUCTURE
                && is_known
                && table.decode_into(word, offset, &mut self.instruction);
            let entered;
            (entered, later) =
                later.split_at(later.iter().take_while(|it| it.offset < offset.next()).count());
            let line = Line {
                offset,
                word,
                text: &self.line,
                instruction: is_decoded.then_some(&self.instruction),
                entered,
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
