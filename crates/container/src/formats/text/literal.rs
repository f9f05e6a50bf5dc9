//! String, bytes and character literals, with the escapes that C, Python, Rust and JSON share.

use std::{
    io::{self, Write},
    ops::Range,
};

use memchr::{memchr, memchr3, memmem};

use super::{MOST_COMMENTS, Run, SHORTEST, comment_len, leading_number, word_len};
use crate::{blob::Spool, formats::ptx, window::Window};

/// How much code may stand between two pieces of a PTX module.
const LONGEST_STATEMENT: usize = 256;

/// The first run of literals that follow each other, and whose bytes differ from their text.
pub(super) fn next(window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Run>> {
    let mut bytes = Spool::default();
    while let Some(start) = window.find(text.clone(), 1, |it| memchr3(b'"', b'\'', b'\\', it))? {
        bytes.clear();
        let end = match window.read(start..text.end)? {
            // Escapes outside quotes are read to the end of their line.
            [b'\\', b'x' | b'u' | b'0'..=b'3', ..] => {
                read(window, start..text.end, None, &mut bytes)?.0
            }
            [b'\\', ..] => text.end.min(start + 2),
            _ => read_joined(window, start..text.end, &mut bytes)?,
        };
        if (SHORTEST as u64..(end - start).saturating_sub(2)).contains(&bytes.len()) {
            return Ok(Some(Run { range: start..end, readings: vec![bytes.finish()?] }));
        }
        text.start = end;
    }
    Ok(None)
}

/// Decodes the literals that `text` starts with, and returns their end.
fn read_joined(window: &mut Window, text: Range<u64>, bytes: &mut Spool) -> io::Result<u64> {
    let (mut start, mut is_list_of_lines, mut is_ptx_in_pieces) = (text.start, false, false);
    loop {
        let head = window.read(start..text.end)?;
        // PTX may be kept as lines without their ends, for the program to join.
        is_list_of_lines |=
            ptx::after_version(&head[1..]).is_some_and(|it| it.first() == head.first());
        let quote = head[0];
        is_ptx_in_pieces |= is_ptx_header(quote, &head[1..]);
        let (end, is_closed) = read(window, start + 1..text.end, Some(quote), bytes)?;
        // A quote that a short line does not close is an apostrophe.
        if !is_closed
            && end < text.end
            && end - text.start < Window::AHEAD as u64
            && start == text.start
        {
            bytes.clear();
            return Ok(start + 1);
        } else if is_list_of_lines {
            bytes.write_all(b"\n")?;
        }
        let rest = window.read(end..text.end)?;
        // A program may print or append the rest of a module in any way, a statement at a time.
        let next_quote = || memchr(quote, rest).filter(|&len| len <= LONGEST_STATEMENT);
        let joint = || joint_len(rest).or_else(|| is_ptx_in_pieces.then(next_quote)?);
        match is_closed.then(joint).flatten() {
            Some(len) => start = end + len as u64,
            None => return Ok(end),
        }
    }
}

/// Whether the literal whose inside `text` starts with has PTX's first directive, and no function.
fn is_ptx_header(quote: u8, text: &[u8]) -> bool {
    let inside = &text[..memchr::memchr2(quote, b'\n', text).unwrap_or(text.len())];
    memmem::find(inside, ptx::MAGIC).is_some_and(|at| ptx::after_version(&inside[at..]).is_some())
        && !inside.contains(&b'{')
}

/// Decodes `text` up to a `quote` or the end of the line. Returns where that ends, and whether
/// it is the quote.
fn read(
    window: &mut Window,
    text: Range<u64>,
    quote: Option<u8>,
    bytes: &mut Spool,
) -> io::Result<(u64, bool)> {
    let mut at = text.start;
    loop {
        let rest = window.read(at..text.end)?;
        let is_special = |&byte: &u8| Some(byte) == quote || matches!(byte, b'\\' | b'\n' | 0x80..);
        let (decoded, len) = match rest {
            [] | [b'\n', ..] => return Ok((at, false)),
            [byte, ..] if Some(*byte) == quote => return Ok((at + 1, true)),
            [b'\\', b'\n', line @ ..] | [b'\\', b'\r', b'\n', line @ ..] => {
                // Rust drops the next line's indentation. C and Python keep it, so their literals have none.
                let blanks = line.iter().take_while(|byte| b" \t".contains(byte)).count();
                (&[][..], rest.len() - line.len() + if blanks > 1 { blanks } else { 0 })
            }
            [first @ (b'\\' | 0x80..), ..] => {
                let (byte, len) = if *first == b'\\' { escape(rest) } else { character(rest) };
                (&[byte][..], len)
            }
            _ => {
                let len = rest.iter().position(is_special).unwrap_or(rest.len());
                (&rest[..len], len)
            }
        };
        bytes.write_all(decoded)?;
        at += len as u64;
    }
}

/// How far it is to the next literal, if `text` starts with no more than what joins or lists two.
fn joint_len(text: &[u8]) -> Option<usize> {
    let (mut at, mut comments) = (0, 0);
    loop {
        at += match &text[at..] {
            [b'"' | b'\'', ..] => return Some(at),
            [b'b' | b'B' | b'r' | b'u', b'"' | b'\'', ..] => 1,
            [b' ' | b'\t' | b'\r' | b'\n' | b'\\' | b'+' | b',' | b'.' | b';', ..] => 1,
            rest if rest[word_len(rest)..].starts_with(b" +=") => word_len(rest) + 3,
            rest => {
                comments += 1;
                comment_len(rest).filter(|_| comments <= MOST_COMMENTS)?
            }
        };
    }
}

/// The byte that the escape at the start of `text` stands for, and the escape's length.
pub(in crate::formats) fn escape(text: &[u8]) -> (u8, usize) {
    let number = |start: usize, radix, most| match leading_number(&text[start..], radix, most) {
        (_, 0) => (b'\\', 1),
        (value, len) => (value.try_into().unwrap_or(b'?'), start + len),
    };
    match text.get(1) {
        Some(b'0'..=b'7') => number(1, 8, 3),
        Some(b'x') => number(2, 16, 2),
        Some(b'u') => number(2, 16, 4),
        Some(b'a') => (7, 2),
        Some(b'b') => (8, 2),
        Some(b't') => (b'\t', 2),
        Some(b'n') => (b'\n', 2),
        Some(b'v') => (11, 2),
        Some(b'f') => (12, 2),
        Some(b'r') => (b'\r', 2),
        Some(b'e') => (27, 2),
        Some(byte @ (b'\\' | b'"' | b'\'' | b'/' | b'?')) => (*byte, 2),
        _ => (b'\\', 1),
    }
}

/// The byte that the start of UTF-8 `text` stands for if bytes were taken for Latin-1 characters,
/// and its length.
pub(in crate::formats) fn character(text: &[u8]) -> (u8, usize) {
    match text {
        [lead @ (0xc2 | 0xc3), next @ 0x80..0xc0, ..] => (lead << 6 | next & 0x3f, 2),
        _ => (text[0], 1),
    }
}
