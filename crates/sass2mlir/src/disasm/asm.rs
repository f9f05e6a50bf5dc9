//! Exact assembly, which `assemble` reads. All that only informs is in comments.

use std::fmt::{self, Write};

use sass_common::{demangle, printable};
use sass_ir::Printer;

use super::{
    Options,
    layout::{Layout, Line, Listing},
    notes::remarks,
};
use crate::inputs::OpenCubin;

pub struct Asm<'a>(pub &'a Options);

impl Layout for Asm<'_> {
    const NEEDS_STRUCTURE: bool = true;

    fn start_cubin(&self, open: OpenCubin, out: &mut String) -> fmt::Result {
        writeln!(out, "// {}", printable(&open.image.location.to_string()))?;
        Printer::start_cubin(open.cubin.sm(), out)?;
        writeln!(out)
    }

    fn start_function(&self, listing: &Listing, out: &mut String) -> fmt::Result {
        let function = listing.function;
        write!(out, "// {}", function.kind().as_str())?;
        if self.0.demangle {
            write!(out, " {}", printable(&demangle(function.name())))?;
        }
        function.register_count().map_or(Ok(()), |count| write!(out, ", {count} registers"))?;
        writeln!(out)?;
        Printer::start_function(function, out)
    }

    fn line(&self, listing: &Listing, line: &Line, out: &mut String) -> fmt::Result {
        let printer = listing.printer();
        for entered in line.entered {
            writeln!(out, "// {} {}", entered.kind.as_str(), printable(entered.name))?;
        }
        printer.label(line.offset).map_or(Ok(()), |label| writeln!(out, "{label}:"))?;
        if let Some(source) = line.source.filter(|_| line.starts_source) {
            writeln!(out, "  // {}:{}", printable(source.file), source.line)?;
        }
        let known = line.instruction.map(|instruction| (instruction, line.text));
        printer.line(listing.open.table, line.offset, line.word, known, out)?;
        if self.0.live || !line.notes.is_empty() {
            let notes = if printer.shows_symbol(line.offset) { &[] } else { line.notes };
            let options = Options { live: self.0.live, ..Options::default() };
            remarks(&options, listing, &Line { notes, ..*line }, out)?;
        }
        if self.0.encoding {
            write!(out, " // {}", line.word)?;
        }
        writeln!(out)
    }

    fn end_function(&self, _: &Listing, out: &mut String) -> fmt::Result {
        writeln!(out)
    }
}
