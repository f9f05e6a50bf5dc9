//! One Graphviz graph for each function, with a box for each block.

use std::fmt::{self, Write};

use sass_analysis::{Callee, Ending};
use sass_common::{demangle, printable};

use super::{
    Options,
    layout::{Layout, Line, Listing},
    notes::remarks,
};

pub struct Dot<'a>(pub &'a Options);

impl Layout for Dot<'_> {
    fn start_function(&self, listing: &Listing, out: &mut String) -> fmt::Result {
        let function = listing.function;
        let name = if self.0.demangle { demangle(function.name()) } else { function.name().into() };
        let (name, kind) = (escaped(&name), function.kind().as_str());
        writeln!(out, "digraph \"{name}\" {{")?;
        writeln!(out, "  label=\"{name} ({kind}, {})\"; labelloc=t;", listing.open.cubin.sm())?;
        writeln!(out, "  node [shape=box, fontname=monospace];")
    }

    fn line(&self, listing: &Listing, line: &Line, out: &mut String) -> fmt::Result {
        let Some(number) = listing.cfg().block_of(line.offset) else { return Ok(()) };
        let block = &listing.cfg().blocks()[number];
        let is_first = line.offset == block.start();
        if is_first {
            write!(out, "  bb{number} [label=\"bb{number}")?;
            if let Some(entered) = line.entered.first() {
                write!(out, ": {}", escaped(entered.name))?;
            }
            out.push_str("\\l");
        }
        if let Some(source) = line.source.filter(|_| is_first || line.starts_source) {
            write!(out, "// {}:{}\\l", escaped(source.file), source.line)?;
        }
        let mut text = format!("{:04x}  {}", line.offset.0, line.text);
        if self.0.control || self.0.live || !line.notes.is_empty() {
            text.push_str("  ");
            remarks(self.0, listing, line, &mut text)?;
        }
        if self.0.encoding {
            write!(text, "  // {}", line.word)?;
        }
        write!(out, "{}\\l", escaped(&text))?;
        if line.offset == block.last() { out.write_str("\"];\n") } else { Ok(()) }
    }

    fn end_function(&self, listing: &Listing, out: &mut String) -> fmt::Result {
        for (number, block) in listing.cfg().blocks().iter().enumerate() {
            for next in listing.cfg().graph().successors(number) {
                writeln!(out, "  bb{number} -> bb{next};")?;
            }
            if let Ending::Call(Callee::Block(callee)) = block.ending {
                writeln!(out, "  bb{number} -> bb{callee} [style=dashed];")?;
            }
        }
        out.write_str("}\n")
    }
}

/// `text` as it must stand between quotes to show as itself.
fn escaped(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
