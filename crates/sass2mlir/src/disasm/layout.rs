//! The trait that each output format implements, and the data that it prints from.

use std::{fmt, sync::OnceLock};

use sass_analysis::{Cfg, LiveRanges, RegisterSet};
use sass_common::ByteOffset;
use sass_cubin::{Function, SourceLocation, Subroutine};
use sass_ir::Printer;
use sass_isa::{Instruction, Word};

use super::notes::{Note, Notes};
use crate::inputs::OpenCubin;

/// A way to print functions. A long function is printed in pieces, on several threads.
pub trait Layout {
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
    pub analyses: &'a Analyses,
}

/// The analyses of one function. Each is made on first use, and shared by all its pieces.
#[derive(Default)]
pub struct Analyses {
    cfg: OnceLock<Cfg>,
    live: OnceLock<LiveRanges>,
    notes: OnceLock<Notes>,
    printer: OnceLock<Printer>,
}

impl Listing<'_> {
    pub fn cfg(&self) -> &Cfg {
        self.analyses.cfg.get_or_init(|| Cfg::new(&self.loaded()))
    }

    /// The registers that are in use at the instruction at `offset`.
    pub fn live(&self, offset: ByteOffset) -> RegisterSet {
        self.analyses
            .live
            .get_or_init(|| LiveRanges::new(&self.loaded(), self.cfg()))
            .at(offset.index())
    }

    pub fn notes(&self) -> &Notes {
        self.analyses.notes.get_or_init(|| Notes::new(self.function))
    }

    pub fn printer(&self) -> &Printer {
        self.analyses.printer.get_or_init(|| Printer::new(self.open.table, self.function))
    }

    fn loaded(&self) -> sass_analysis::Function<'_> {
        sass_load::function(self.function, self.open.table)
    }
}

/// One word of a function.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub offset: ByteOffset,
    /// Its bits. A word that its section cuts short is filled up with zeros.
    pub word: Word,
    pub text: &'a str,
    /// Its decoded form, under [`Layout::NEEDS_STRUCTURE`]. None if it is unknown or cut short.
    pub instruction: Option<&'a Instruction>,
    /// The subroutines that start with it.
    pub entered: &'a [Subroutine<'a>],
    pub notes: &'a [Note],
    pub source: Option<SourceLocation<'a>>,
    /// Whether the word before it came from another line of source.
    pub starts_source: bool,
}
