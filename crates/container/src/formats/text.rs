//! Finds bytes that are kept as text, in source files or inside any other.
//!
//! Each notation is decoded wherever enough of it stands together, and what comes out is searched as
//! any bytes are. So no notation needs to know a magic number, and each can hold any container.

mod digits;
mod dump;
mod literal;
mod llvm;
mod numbers;

use std::{io, ops::Range};

pub(super) use self::literal::{character, escape};
use super::Parts;
use crate::{blob::Blob, coding::Coding, problem::Result, window::Window};

/// Fewer bytes hold no function, not even as PTX.
pub(super) const SHORTEST: usize = 64;

/// A stretch of text in one notation.
struct Run {
    range: Range<u64>,
    /// The bytes that it may stand for, where the text does not tell their order or alignment.
    readings: Vec<Blob>,
}

/// Finds the first run in a range.
type Reader = fn(&mut Window, Range<u64>) -> io::Result<Option<Run>>;

/// A literal may hold any of the others, and hex digits are base64 digits too.
const NOTATIONS: [(&str, Reader); 6] = [
    ("LLVM string", llvm::next),
    ("string literal", literal::next),
    ("hex dump", dump::next),
    ("array of numbers", numbers::next),
    ("hex text", digits::next_hex),
    ("base64 text", digits::next_base64),
];

/// Adds all that the text in `range` of the file holds.
pub(super) fn search(parts: &mut Parts, window: &mut Window, mut range: Range<u64>) -> Result<()> {
    loop {
        let Some(start) = window.find(range.clone(), SHORTEST, find_text)? else { return Ok(()) };
        range.start = window
            .find(start..range.end, 1, |it| position(it, |byte| !is_text(byte)))?
            .unwrap_or(range.end);
        let head = window.read(start..range.start)?;
        // Most text in a library is the mangled names of C++ symbols and types, which pass for base64.
        let is_symbol = matches!(head, [b'_' | b'Z' | b'*', b'Z' | b'N', ..])
            && memchr::memchr3(b' ', b'\n', b'"', head).is_none();
        if head.len() >= SHORTEST && !is_symbol {
            search_for(&NOTATIONS, parts, window, start..range.start)?;
        }
    }
}

/// Every byte of a file is tested, so a block at a time, in a form that compilers vectorize.
type Block = [u8; SHORTEST / 2];

#[inline]
fn is_text(byte: u8) -> bool {
    (byte >= b' ') | (b'\t'..=b'\r').contains(&byte)
}

#[inline]
fn any(block: &Block, test: impl Fn(u8) -> bool) -> bool {
    let mut is_found = false;
    for &byte in block {
        is_found |= test(byte);
    }
    is_found
}

/// The place of the first byte that passes `test`.
#[inline]
fn position(bytes: &[u8], test: impl Fn(u8) -> bool + Copy) -> Option<usize> {
    let blocks = bytes.as_chunks().0;
    let block = blocks.iter().position(|it| any(it, test)).unwrap_or(blocks.len());
    let start = block * size_of::<Block>();
    Some(start + bytes[start..].iter().position(|&byte| test(byte))?)
}

/// The start of the first text that fills a block, as any that is long enough does.
fn find_text(bytes: &[u8]) -> Option<usize> {
    let block = bytes.as_chunks().0.iter().position(|it| !any(it, |byte| !is_text(byte)))?;
    let before = &bytes[..block * size_of::<Block>()];
    Some(before.iter().rposition(|&byte| !is_text(byte)).map_or(0, |at| at + 1))
}

/// Each notation gets the text in which those before it have found nothing.
fn search_for(
    notations: &[(&'static str, Reader)],
    parts: &mut Parts,
    window: &mut Window,
    mut text: Range<u64>,
) -> Result<()> {
    let [(name, next), others @ ..] = notations else { return Ok(()) };
    let mut from = text.start;
    while let Some(Run { range, readings }) = next(window, from..text.end)? {
        from = range.end;
        for contents in readings {
            if parts.is_worth_opening(&contents)? {
                parts.add_unpacked(None, range.clone(), Coding::Other(name), &contents, None)?;
                search_for(others, parts, window, text.start.min(range.start)..range.start)?;
                text.start = range.end;
            }
        }
    }
    search_for(others, parts, window, text)
}

/// How many comments may stand between two pieces of a run. It bounds the look ahead.
const MOST_COMMENTS: usize = 16;

/// The length of the comment that `text` starts with, in the manner of C or of a script.
fn comment_len(text: &[u8]) -> Option<usize> {
    let text = &text[..text.len().min(Window::AHEAD)];
    match text {
        [b'#', ..] | [b'/', b'/', ..] => memchr::memchr(b'\n', text),
        [b'/', b'*', rest @ ..] => memchr::memmem::find(rest, b"*/").map(|at| at + 4),
        _ => None,
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn word_len(text: &[u8]) -> usize {
    text.iter().position(|&byte| !is_in_word(byte)).unwrap_or(text.len())
}

/// The number that the first digits of `text`, `most` at most, spell, and how many they are.
fn leading_number(text: &[u8], radix: u32, most: usize) -> (u128, usize) {
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, len), digit| {
        (value * u128::from(radix) + u128::from(digit), len + 1)
    })
}
