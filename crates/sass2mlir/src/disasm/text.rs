//! The layout of `cuobjdump -sass`. What it lacks is added in comments.

use std::fmt::{self, Write};

use sass_common::{ByteOffset, demangle, printable};
use sass_cubin::FunctionKind;

use super::{
    Options,
    layout::{Layout, Line, Listing},
    notes::remarks,
};
use crate::inputs::OpenCubin;

const MNEMONIC_COLUMN: usize = 35;
const COMMENT_COLUMN: usize = 90;
const SPACES: &str = match str::from_utf8(&[b' '; COMMENT_COLUMN]) {
    Ok(spaces) => spaces,
    Err(_) => unreachable!(),
};

pub struct Text<'a>(pub &'a Options);

impl Text<'_> {
    fn describe(&self, kind: FunctionKind, name: &str, out: &mut String) -> fmt::Result {
        out.push_str(match kind {
            FunctionKind::Kernel => "\t// kernel",
            FunctionKind::Device => "\t// device function",
            FunctionKind::Helper => "\t// compiler helper",
        });
        match self.0.demangle {
            true => write!(out, " {}", printable(&demangle(name))),
            false if name.is_empty() => Ok(()),
            false => write!(out, " {}", printable(name)),
        }
    }

    fn comments(
        &self,
        listing: &Listing,
        line: &Line,
        start: usize,
        out: &mut String,
    ) -> fmt::Result {
        pad(out, start + COMMENT_COLUMN);
        if self.0.encoding {
            write!(out, "/* {:#018x} */", line.word.0 as u64)?;
        }
        remarks(self.0, listing, line, out)?;
        if self.0.encoding {
            write!(out, "\n{SPACES}/* {:#018x} */", line.word.0 >> 64)?;
        }
        Ok(())
    }
}

impl Layout for Text<'_> {
    fn start_cubin(&self, open: OpenCubin, out: &mut String) -> fmt::Result {
        let path = open.image.location.to_string();
        writeln!(out, "\n\t// {}\n\tcode for {}", printable(&path), open.cubin.sm())
    }

    fn start_function(&self, listing: &Listing, out: &mut String) -> fmt::Result {
        let function = listing.function;
        writeln!(out, "\n\t\tFunction : {}", printable(function.name()))?;
        self.describe(function.kind(), if self.0.demangle { function.name() } else { "" }, out)?;
        if let Some(count) = function.register_count() {
            write!(out, ", {count} registers")?;
        }
        writeln!(out)
    }

    fn line(&self, listing: &Listing, line: &Line, out: &mut String) -> fmt::Result {
        for entered in line.entered {
            self.describe(entered.kind, entered.name, out)?;
            out.push('\n');
        }
        if let Some(source) = line.source.filter(|_| line.starts_source) {
            writeln!(out, "\t//## File \"{}\", line {}", printable(source.file), source.line)?;
        }
        let start = out.len();
        out.push_str("        /*");
        push_offset(line.offset, out);
        // A copy of fixed size and a cut are quicker than a copy of the right size.
        out.push_str("*/                   ");
        out.truncate(start + MNEMONIC_COLUMN - guard_width(line.text));
        out.push_str(line.text);
        out.push_str(" ;");
        if self.0.control || self.0.encoding || self.0.live || !line.notes.is_empty() {
            self.comments(listing, line, start, out)?;
        }
        out.push('\n');
        Ok(())
    }

    fn end_function(&self, _: &Listing, out: &mut String) -> fmt::Result {
        writeln!(out, "\t\t..........")
    }
}

/// Adds spaces, at least one, until `out` is `len` long.
fn pad(out: &mut String, len: usize) {
    out.push_str(&SPACES[..len.saturating_sub(out.len()).max(1)]);
}

/// The columns that `@!P0 ` takes before the mnemonic.
fn guard_width(text: &str) -> usize {
    let guard = text.strip_prefix('@').and_then(|rest| rest.bytes().position(|it| it == b' '));
    guard.map_or(0, |width| width + "@ ".len())
}

/// As `{:04x}`, without the cost of a formatter on every line.
fn push_offset(ByteOffset(offset): ByteOffset, out: &mut String) {
    let mut push = |nth: u32| {
        out.push(char::from(b"0123456789abcdef"[(offset >> (4 * nth)) as usize & 0xf] & 0x7f))
    };
    (4..(offset | 1).ilog2() / 4 + 1).rev().for_each(&mut push);
    for nth in [3, 2, 1, 0] {
        push(nth);
    }
}
