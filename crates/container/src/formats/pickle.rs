//! Python's pickles, which are stepped through and never run.
//!
//! From protocol 3 on, bytes lie in a pickle as they are, and the search finds them by itself. The
//! older protocols, one of which `torch.save` uses, store a string with a character for each byte,
//! and an `array` as a list of integers.

use std::{io::Write, mem, ops::Range};

use memchr::memchr;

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
/// An integer in decimal, up to the end of the line.
const INT: u8 = b'I';
/// An integer of one byte.
const BININT1: u8 = b'K';
const FRAME: u8 = 0x95;
/// What stands between the items of a list.
const LIST_OPCODES: [u8; 4] = [b'(', b'a', b'e', FRAME];
const STOP: u8 = b'.';

/// Whether `file`, which starts with `head`, starts with a whole pickle.
pub(super) fn is_whole(file: &Blob, head: &[u8]) -> Result<bool> {
    if !matches!(head, [0x80 | b'(' | b']' | b'}' | b'c' | UNICODE | BINUNICODE, ..]) {
        return Ok(false);
    }
    let (mut window, mut next) = (Window::new(file), 0);
    while let Some((_, argument)) = instruction(&mut window, next..file.len())? {
        next = argument.end;
    }
    Ok(window.read(next..file.len())?.starts_with(&[STOP]))
}

/// Adds what the strings and lists from a candidate on hold, and all that lies between them.
pub(super) fn recognize(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let mut done = 0;
    let mut offer = |parts: &mut Parts, range: Range<u64>, contents: Blob| -> Result<()> {
        if parts.is_worth_opening(&contents)? {
            carve::search(parts, at.start + done.max(1)..at.start + range.start)?;
            done = range.end;
            let range = at.start + range.start..at.start + range.end;
            parts.add_unpacked(None, range, Coding::Other("pickle"), &contents, None)?;
        }
        Ok(())
    };
    let (mut window, mut next) = (Window::new(&at.bytes), 0);
    let (mut list, mut list_start) = (Spool::default(), 0);
    while let Some((opcode, argument)) = instruction(&mut window, next..at.bytes.len())? {
        if let Some(byte) = byte(opcode, window.read(argument.clone())?) {
            list.write_all(&[byte])?;
        } else if !LIST_OPCODES.contains(&opcode) {
            if list.len() > 0 {
                offer(parts, list_start..next, mem::take(&mut list).finish()?)?;
            }
            list_start = argument.end;
        }
        next = argument.end;
        if matches!(opcode, UNICODE | BINUNICODE) && next - argument.start >= text::SHORTEST as u64
        {
            offer(parts, argument.clone(), decode(&mut window, argument, opcode)?)?;
        }
    }
    offer(parts, list_start..next, list.finish()?)?;
    parts.budget.take_bytes(window.total)?;
    Ok(Some(done))
}

/// The integer that an instruction makes, if it fits a byte.
fn byte(opcode: u8, argument: &[u8]) -> Option<u8> {
    match opcode {
        BININT1 => argument.first().copied(),
        INT => str::from_utf8(argument).ok()?.trim_end().parse().ok(),
        _ => None,
    }
}

/// The opcode that `range` starts with and the place of its argument, unless the pickle ends there.
fn instruction(window: &mut Window, range: Range<u64>) -> Result<Option<(u8, Range<u64>)>> {
    let (head, start) = (window.read(range.clone())?, range.start + 1);
    let Some(&opcode) = head.first() else { return Ok(None) };
    let counted = |width: usize| {
        let start = start + width as u64;
        start..start.saturating_add(number(head, 1, width))
    };
    // Python's `pickletools` lists the opcodes. Only the length of most matters here.
    let argument = match opcode {
        BININT1 | b'h' | b'q' | 0x80 | 0x82 => start..start + 1,
        b'M' | 0x83 => start..start + 2,
        b'J' | b'j' | b'r' | 0x84 => start..start + 4,
        b'G' | FRAME => start..start + 8,
        b'C' | b'U' | 0x8a | 0x8c => counted(1),
        b'B' | b'T' | BINUNICODE | 0x8b => counted(4),
        0x8d | 0x8e | 0x96 => counted(8),
        b'F' | INT | b'L' | b'P' | b'S' | UNICODE | b'g' | b'p' => {
            start..line_end(window, start..range.end)?
        }
        b'c' | b'i' => {
            let module_end = line_end(window, start..range.end)?;
            start..line_end(window, module_end..range.end)?
        }
        0x81 | 0x85..=0x89 | 0x8f..=0x94 | 0x97 | 0x98 => start..start,
        _ if b"()012NQR]abdelostu}".contains(&opcode) => start..start,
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
