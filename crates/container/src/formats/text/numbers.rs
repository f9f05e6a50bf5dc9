//! Arrays of integers of any width and base, as C and most other languages write them.

use std::{
    io::{self, Read, Write},
    mem,
    ops::Range,
};

use super::{
    MOST_COMMENTS, Run, SHORTEST, comment_len, is_in_word, leading_number, position, word_len,
};
use crate::{
    blob::{Blob, Spool},
    window::Window,
};

/// The first numbers may belong to a declaration, such as its length, so those after them tell the width.
const SAMPLE: Range<usize> = 8..72;

pub(super) fn next(window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Run>> {
    let mut sample = Vec::new();
    while let Some(start) = window.find(text.clone(), 1, find_number)? {
        let mut list = List { end: start, next: Some(start), limit: text.end };
        sample.clear();
        while sample.len() < SAMPLE.end
            && let Some(value) = list.next(window, 8)?
        {
            sample.push(value);
        }
        let width = sample.iter().skip(SAMPLE.start).copied().map(width).max().unwrap_or(0);
        if sample.len() >= 2 * SAMPLE.start && sample.len() * width >= SHORTEST {
            let mut bytes = Spool::default();
            for value in &sample {
                bytes.write_all(&value.to_le_bytes()[..width])?;
            }
            while let Some(value) = list.next(window, width)? {
                bytes.write_all(&value.to_le_bytes()[..width])?;
            }
            let little = bytes.finish()?;
            let big = (width > 1).then(|| swapped(&little, width)).transpose()?;
            let readings = [little].into_iter().chain(big).collect();
            return Ok(Some(Run { range: start..list.end, readings }));
        }
        text.start = window.skip(list.end.max(start + 1)..text.end, is_in_word)?;
    }
    Ok(None)
}

/// The first digit of `text` that is not inside a word, or the minus before it.
fn find_number(text: &[u8]) -> Option<usize> {
    let next_digit = |text| position(text, |byte| byte.is_ascii_digit());
    let mut at = next_digit(text)?;
    while at > 0 && is_in_word(text[at - 1]) {
        at += text[at..].iter().position(|&byte| !is_in_word(byte))?;
        at += next_digit(&text[at..])?;
    }
    Some(at - usize::from(text[..at].ends_with(b"-")))
}

/// How many bytes `value` needs, signed or not.
fn width(value: i128) -> usize {
    // `printf("%x")` widens a negative `char`.
    let value = if value >> 7 == 0x1ff_ffff { value & 0xff } else { value };
    let fits = |width: &usize| (-1 << (8 * width - 1)..1 << (8 * width)).contains(&value);
    [1, 2, 4].into_iter().find(fits).unwrap_or(8)
}

/// `words` with the bytes of each in the other order.
fn swapped(words: &Blob, width: usize) -> io::Result<Blob> {
    let (mut reader, mut bytes, word) = (words.reader(), Spool::default(), &mut [0; 8][..width]);
    for _ in 0..words.len() / width as u64 {
        reader.read_exact(word)?;
        word.reverse();
        bytes.write_all(word)?;
    }
    bytes.finish()
}

/// Numbers that follow each other.
struct List {
    /// The end of the last number.
    end: u64,
    next: Option<u64>,
    limit: u64,
}

impl List {
    /// The next number, unless it needs more than `most` bytes and so starts another array.
    fn next(&mut self, window: &mut Window, most: usize) -> io::Result<Option<i128>> {
        let Some(start) = self.next.take() else { return Ok(None) };
        let text = window.read(start..self.limit)?;
        let Some((value, len)) = number(text).filter(|(value, _)| width(*value) <= most) else {
            return Ok(None);
        };
        self.end = start + len as u64;
        self.next =
            separator_len(window.read(self.end..self.limit)?).map(|len| self.end + len as u64);
        Ok(Some(value))
    }
}

/// The integer that `text` starts with, and its length with any suffix.
fn number(text: &[u8]) -> Option<(i128, usize)> {
    let text = &text[..text.len().min(128)];
    let sign_len = usize::from(text.starts_with(b"-"));
    let (radix, prefix_len) = match text[sign_len..] {
        [b'0', b'x' | b'X', ..] => (16, 2),
        [b'0', b'o' | b'O', ..] => (8, 2),
        [b'0', b'b' | b'B', ..] => (2, 2),
        [b'0', b'0'..=b'7', ..] => (8, 1),
        _ => (10, 0),
    };
    let most = if radix == 2 { 64 } else { 24 };
    let (mut value, mut at) = (0_u128, sign_len + prefix_len);
    loop {
        let (digits, len) = leading_number(&text[at..], radix, most);
        value = value.checked_mul(u128::from(radix).pow(len as u32))?.checked_add(digits)?;
        at += len;
        match text[at..] {
            [b'_' | b'\'', next, ..] if char::from(next).is_digit(radix) => at += 1,
            _ => break,
        }
    }
    let suffix = &text[at..][..word_len(&text[at..])];
    let is_suffix = matches!(suffix, [] | [b'u' | b'U' | b'l' | b'L' | b'i' | b'n' | b'_', ..]);
    let value = i128::from(u64::try_from(value).ok().filter(|_| is_suffix)?);
    Some((if sign_len == 1 { -value } else { value }, at + suffix.len()))
}

/// How far it is to the next number, if `text` starts with no more than commas, brackets, quotes, comments,
/// the dash of a YAML list, an index, and the few words of a cast or of an assembler's directive.
fn separator_len(text: &[u8]) -> Option<usize> {
    let (mut at, mut words, mut comments) = (0, 0, 0);
    let mut has_index = false;
    loop {
        at += match &text[at..] {
            rest @ ([b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) => match index_len(rest) {
                Some(len) if !mem::replace(&mut has_index, true) => len,
                _ => return Some(at).filter(|_| at > 0),
            },
            [b'-', b' ', ..] => 2,
            [b',' | b';' | b' ' | b'\t' | b'\r' | b'\n' | b'\\', ..] => 1,
            [b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b'"' | b'\'', ..] => 1,
            [b':', b':', ..] => 2,
            [b'.', b'a'..=b'z' | b'1'..=b'8', b'a'..=b'z', ..]
            | [b'a'..=b'z' | b'A'..=b'Z', ..]
                if words < 4 =>
            {
                words += 1;
                1 + word_len(&text[at + 1..])
            }
            rest => {
                comments += 1;
                comment_len(rest).filter(|_| comments <= MOST_COMMENTS)?
            }
        };
    }
}

/// The length of the index that `text` starts with, as in `"7": 0`, `7: 0`, `7 => 0` and `[7] = 0`.
fn index_len(text: &[u8]) -> Option<usize> {
    let digits = word_len(text);
    let closing = usize::from(matches!(text.get(digits), Some(b'"' | b'\'' | b']')));
    match text[digits + closing..].trim_ascii_start() {
        [b'=', b'>', rest @ ..] | [b':' | b'=', rest @ ..] => Some(text.len() - rest.len()),
        _ => None,
    }
}
