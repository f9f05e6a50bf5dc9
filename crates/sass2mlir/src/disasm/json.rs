//! One line of JSON for each function. It is written as it is decoded, so no serializer fits.

use std::fmt::{self, Write};

use sass_analysis::RegisterSet;
use sass_common::demangle;
use sass_isa::{Control, Instruction, Origin, RegisterFile};

use super::{
    Options,
    layout::{Layout, Line, Listing},
    notes::Note,
};

const VERSION: u32 = 1;

/// The uniform registers that NVIDIA's life ranges follow. sm_87 uses a lower one as a kernel
/// starts, and Blackwell has higher ones.
const FOLLOWED_UNIFORM: std::ops::Range<u8> = 4..63;

pub struct Json<'a>(pub &'a Options);

impl Layout for Json<'_> {
    const NEEDS_STRUCTURE: bool = true;

    fn start_function(&self, listing: &Listing, out: &mut String) -> fmt::Result {
        let (function, path) = (listing.function, listing.open.image.location.to_string());
        write!(out, r#"{{"version":{VERSION},"function":{}"#, Quoted(function.name()))?;
        if self.0.demangle {
            write!(out, r#","demangled":{}"#, Quoted(&demangle(function.name())))?;
        }
        let (kind, sm) = (function.kind().as_str(), listing.open.cubin.sm());
        write!(out, r#","kind":"{kind}","sm":"{sm}","path":{}"#, Quoted(&path))?;
        if let Some(count) = function.register_count() {
            write!(out, r#","registers":{count}"#)?;
        }
        list(out, "subroutines", function.subroutines(), |out, it| {
            let (name, kind) = (Quoted(it.name), it.kind.as_str());
            write!(out, r#"{{"name":{name},"kind":"{kind}","offset":{}}}"#, it.offset.0)
        })?;
        out.write_str(r#","instructions":["#)
    }

    fn line(&self, listing: &Listing, line: &Line, out: &mut String) -> fmt::Result {
        let comma = if line.offset.0 == 0 { "" } else { "," };
        write!(out, r#"{comma}{{"offset":{},"text":""#, line.offset.0)?;
        escape(line.text, out)?;
        out.push('"');
        match line.instruction {
            Some(instruction) => registers(instruction, out)?,
            None => out.push_str(r#","defs":[],"uses":[],"unknown":true"#),
        }
        if let Some(source) = line.source {
            write!(out, r#","file":{},"line":{}"#, Quoted(source.file), source.line)?;
        }
        notes(line.notes, out)?;
        if self.0.live {
            list(out, "live", listing.live(line.offset).iter(), |out, it| write!(out, "\"{it}\""))?;
        }
        if self.0.control {
            control(Control::of(line.word), out)?;
        }
        if self.0.encoding {
            write!(out, r#","encoding":"{}""#, line.word)?;
        }
        out.write_char('}')
    }

    fn end_function(&self, listing: &Listing, out: &mut String) -> fmt::Result {
        let (blocks, graph) = (listing.cfg().blocks(), listing.cfg().graph());
        out.push(']');
        list(out, "blocks", blocks.iter().enumerate(), |out, (number, block)| {
            write!(out, r#"{{"first":{},"last":{}"#, block.start().0, block.last().0)?;
            let successors = graph.successors(number).iter().map(|&next| blocks[next].start().0);
            list(out, "successors", successors, |out, start| write!(out, "{start}"))?;
            out.write_char('}')
        })?;
        out.write_str("}\n")
    }
}

/// NVIDIA's life ranges leave out the predicates behind `PR`, and some uniform registers.
/// Those have keys of their own.
fn registers(instruction: &Instruction, out: &mut String) -> fmt::Result {
    let mut sets = [[RegisterSet::default(); 2]; 2];
    for effect in instruction.effects() {
        let touched = effect.writes().map(|it| (0, it)).chain(effect.reads().map(|it| (1, it)));
        for (direction, register) in touched {
            let is_unfollowed = register.file == RegisterFile::Uniform
                && !FOLLOWED_UNIFORM.contains(&register.index);
            let is_implicit = effect.origin == Origin::Implicit || is_unfollowed;
            sets[usize::from(is_implicit)][direction].insert(register);
        }
    }
    let keys = [(false, ["defs", "uses"]), (true, ["implicit_defs", "implicit_uses"])];
    for ((is_implicit, keys), sets) in keys.into_iter().zip(sets) {
        for (key, registers) in keys.into_iter().zip(sets) {
            if !is_implicit || !registers.is_empty() {
                list(out, key, registers.iter(), |out, register| write!(out, "\"{register}\""))?;
            }
        }
    }
    Ok(())
}

fn notes(notes: &[Note], out: &mut String) -> fmt::Result {
    if notes.contains(&Note::Spill) {
        out.push_str(r#","spill":true"#);
    }
    let mut relocations = notes.iter().filter_map(Note::relocation).peekable();
    match relocations.peek() {
        Some(_) => list(out, "relocations", relocations, |out, it| write!(out, "{}", Quoted(it))),
        None => Ok(()),
    }
}

fn control(control: Control, out: &mut String) -> fmt::Result {
    let Control { stall, yields, wait_mask, reuse, .. } = control;
    write!(out, r#","control":{{"stall":{stall},"yield":{yields},"reuse":{reuse}"#)?;
    for (key, barrier) in [("write", control.write_barrier), ("read", control.read_barrier)] {
        barrier.map_or(Ok(()), |number| write!(out, r#","{key}_barrier":{number}"#))?;
    }
    let awaited = (0..u8::BITS).filter(|number| wait_mask >> number & 1 == 1);
    list(out, "wait", awaited, |out, number| write!(out, "{number}"))?;
    out.write_char('}')
}

/// Appends `,"key":[…]`.
fn list<T>(
    out: &mut String,
    key: &str,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T) -> fmt::Result,
) -> fmt::Result {
    out.extend([",\"", key, "\":["]);
    for (nth, item) in items.into_iter().enumerate() {
        if nth > 0 {
            out.push(',');
        }
        write(out, item)?;
    }
    out.write_char(']')
}

/// Displays as a JSON string in ASCII, so that it cannot steer a terminal.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        escape(self.0, f)?;
        f.write_char('"')
    }
}

fn stands_for_itself(c: char) -> bool {
    matches!(c, ' '..='~') && !matches!(c, '"' | '\\')
}

fn escape(mut text: &str, out: &mut impl Write) -> fmt::Result {
    while let Some((at, c)) = text.char_indices().find(|&(_, c)| !stands_for_itself(c)) {
        out.write_str(&text[..at])?;
        c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        text = &text[at + c.len_utf8()..];
    }
    out.write_str(text)
}
