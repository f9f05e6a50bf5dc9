//! Python's pickles, which are stepped through and never run.
//!
//! From protocol 3 on, bytes lie in a pickle as they are, and the search finds them by itself. The
//! older protocols, one of which `torch.save` uses, store a string with a character for each byte.

use std::{io::Write, ops::Range};

use memchr::{memchr, memmem};

use super::{Parts, carve, carve::Candidate, text};
use crate::{
    blob::{Blob, Spool, number},
    coding::Coding,
    problem::Result,
    window::Window,
};

/// The function that turns such a string into bytes. A pickle names it before the first one.
pub(super) const MAGIC: &[u8] = b"c_codecs\nencode\n";

/// A string in Latin-1 with `\u` escapes, up to the end of the line.
const UNICODE: u8 = b'V';
/// A string in UTF-8, after its length.
const BINUNICODE: u8 = b'X';
const STOP: u8 = b'.';

pub(super) fn recognize(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let (mut window, end) = (Window::new(&at.bytes), at.bytes.len());
    let (mut next, mut done) = (0, 0);
    while let Some((opcode, argument)) = instruction(&mut window, next..end)? {
        next = argument.end;
        let is_string = matches!(opcode, UNICODE | BINUNICODE);
        if !is_string || argument.end - argument.start < text::SHORTEST as u64 {
            continue;
        }
        let contents = decode(&mut window, argument.clone(), opcode)?;
        if parts.is_worth_opening(&contents)? {
            carve::search(parts, at.start + done.max(1)..at.start + argument.start)?;
            add(parts, at, argument, &contents)?;
            done = next;
        }
    }
    parts.budget.take_bytes(next)?;
    Ok(Some(done))
}

/// PTX that protocol 0 has put on one line. Nothing announces a string that is no bytes.
pub(super) fn ptx_line(parts: &mut Parts, at: &Candidate, head: &[u8]) -> Result<Option<u64>> {
    if memmem::find(&head[..head.len().min(32)], b"\\u000a").is_none() {
        return Ok(None);
    }
    let mut window = Window::new(&at.bytes);
    let line = 0..line_end(&mut window, 0..at.bytes.len())?;
    let contents = decode(&mut window, line.clone(), UNICODE)?;
    if !parts.is_worth_opening(&contents)? {
        return Ok(None);
    }
    add(parts, at, line.clone(), &contents)?;
    Ok(Some(line.end))
}

fn add(parts: &mut Parts, at: &Candidate, string: Range<u64>, contents: &Blob) -> Result<()> {
    let range = at.start + string.start..at.start + string.end;
    parts.add_unpacked(None, range, Coding::Other("pickle"), contents, None)
}

/// The opcode that `range` starts with and the place of its argument, unless the pickle ends there.
fn instruction(window: &mut Window, range: Range<u64>) -> Result<Option<(u8, Range<u64>)>> {
    let (head, start) = (window.read(range.clone())?, range.start + 1);
    let Some(&opcode) = head.first().filter(|&&opcode| opcode != STOP) else { return Ok(None) };
    let counted = |width| start + width as u64..start + width as u64 + number(head, 1, width);
    let argument = match opcode {
        b'K' | b'h' | b'q' | 0x80 | 0x82 => start..start + 1,
        b'M' | 0x83 => start..start + 2,
        b'J' | b'j' | b'r' | 0x84 => start..start + 4,
        b'G' => start..start + 8,
        b'U' | 0x8a => counted(1),
        b'T' | BINUNICODE | 0x8b => counted(4),
        b'F' | b'I' | b'L' | b'P' | b'S' | UNICODE | b'g' | b'p' => {
            start..line_end(window, start..range.end)?
        }
        b'c' | b'i' => {
            let module_end = line_end(window, start..range.end)?;
            start..line_end(window, module_end..range.end)?
        }
        _ if b"()012NQR]abdelostu}\x81\x85\x86\x87\x88\x89".contains(&opcode) => start..start,
        _ => return Ok(None),
    };
    Ok(Some((opcode, argument.start.min(range.end)..argument.end.min(range.end))))
}

/// The place after the line that `range` starts in.
fn line_end(window: &mut Window, range: Range<u64>) -> Result<u64> {
    let newline = window.find(range.clone(), 1, |bytes| memchr(b'\n', bytes))?;
    Ok(newline.map_or(range.end, |at| at + 1))
}

fn decode(window: &mut Window, mut string: Range<u64>, opcode: u8) -> Result<Blob> {
    let mut bytes = Spool::default();
    loop {
        let (byte, len) = match window.read(string.clone())? {
            [] => break,
            [b'\n'] if opcode == UNICODE => break,
            rest @ [b'\\', b'u', ..] if opcode == UNICODE => text::escape(rest),
            rest if opcode == BINUNICODE => text::character(rest),
            [byte, ..] => (*byte, 1),
        };
        bytes.write_all(&[byte])?;
        string.start += len as u64;
    }
    Ok(bytes.finish()?)
}
