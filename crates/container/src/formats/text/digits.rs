//! Hex and base64, in one piece or cut into lines, groups or literals.

use std::{
    io::{self, BufRead, Write},
    ops::Range,
};

use super::{Run, SHORTEST, escape};
use crate::{
    blob::{Blob, Spool},
    window::Window,
};

struct Base {
    /// For each byte its value as a digit, or one of the two classes below.
    classes: [u8; 256],
    bits: u32,
    /// After how many digits a byte starts again.
    period: u64,
    /// Only text with this many digits and separators in a row is looked at closely.
    stretch: usize,
}

/// What may stand between two groups of digits.
const SEPARATOR: u8 = 64;
const OTHER: u8 = 65;

const fn classes(alphabets: [&[u8]; 2], mut separators: &[u8]) -> [u8; 256] {
    let (mut classes, mut value) = ([OTHER; 256], 0);
    while value < alphabets[0].len() {
        classes[alphabets[0][value] as usize] = value as u8;
        classes[alphabets[1][value] as usize] = value as u8;
        value += 1;
    }
    while let [separator, others @ ..] = separators {
        classes[*separator as usize] = SEPARATOR;
        separators = others;
    }
    classes
}

static HEX: Base = Base {
    classes: classes([b"0123456789abcdef", b"0123456789ABCDEF"], b"\r\n\t \\:-#/;"),
    bits: 4,
    period: 2,
    stretch: 96,
};

static BASE64: Base = Base {
    classes: classes(
        [
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
        ],
        b"\r\n",
    ),
    bits: 6,
    period: 4,
    stretch: 32,
};

pub(super) fn next_hex(window: &mut Window, text: Range<u64>) -> io::Result<Option<Run>> {
    HEX.next(window, text)
}

pub(super) fn next_base64(window: &mut Window, text: Range<u64>) -> io::Result<Option<Run>> {
    BASE64.next(window, text)
}

impl Base {
    /// How far before such a stretch a run may start, with a short line.
    const LEAD: u64 = 128;

    fn value(&self, byte: u8) -> Option<u8> {
        Some(self.classes[usize::from(byte)]).filter(|&class| class < SEPARATOR)
    }

    fn is_separator(&self, byte: u8) -> bool {
        self.classes[usize::from(byte)] == SEPARATOR
    }

    fn next(&self, window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Run>> {
        let is_in_run = |byte| self.classes[usize::from(byte)] != OTHER;
        let find = |bytes: &[u8]| find_stretch(bytes, self.stretch, is_in_run);
        let mut digits = Spool::default();
        while let Some(stretch) = window.find(text.clone(), self.stretch, find)? {
            // Indentation is no run.
            let first = window.skip(stretch..text.end, |byte| self.is_separator(byte))?;
            if first - stretch >= self.stretch as u64 / 2 {
                text.start = first;
                continue;
            }
            text.start = text.start.max(stretch.saturating_sub(Self::LEAD));
            while text.start <= first {
                let start = window.skip(text.clone(), |byte| self.value(byte).is_none())?;
                digits.clear();
                text.start = self.read(window, start..text.end, &mut digits)?;
                if digits.len() * u64::from(self.bits) >= 8 * SHORTEST as u64 {
                    // The first digits may be the end of a word before the run.
                    let digits = digits.finish()?;
                    let readings =
                        (0..self.period).map(|skipped| self.bytes(&digits.tail(skipped)));
                    let readings = readings.collect::<io::Result<_>>()?;
                    return Ok(Some(Run { range: start..text.start, readings }));
                }
            }
        }
        Ok(None)
    }

    /// Collects the values of the run that `text` starts with, and returns its end.
    fn read(
        &self,
        window: &mut Window,
        mut text: Range<u64>,
        digits: &mut Spool,
    ) -> io::Result<u64> {
        loop {
            let (rest, mut values, mut len) = (window.read(text.clone())?, [0; 128], 0);
            for (slot, value) in values.iter_mut().zip(rest.iter().map_while(|&it| self.value(it)))
            {
                *slot = value;
                len += 1;
            }
            digits.write_all(&values[..len])?;
            text.start += len as u64;
            match self.gap_len(window.read(text.clone())?) {
                Some(len) => text.start += len as u64,
                None => return Ok(text.start),
            }
        }
    }

    /// How far it is to the next digit of the run. Literals are joined before they come here.
    fn gap_len(&self, text: &[u8]) -> Option<usize> {
        let (mut at, mut is_open) = (0, true);
        loop {
            let (byte, len) = match *text.get(at)? {
                byte if self.value(byte).is_some() => return is_open.then_some(at),
                b'\\' if !matches!(text.get(at + 1), Some(b'\r' | b'\n')) => escape(&text[at..]),
                byte => (byte, 1),
            };
            is_open = match byte {
                b'\r' | b'\n' => true,
                _ if self.is_separator(byte) => is_open,
                // Spaces alone part words, unless they indent a new line.
                b' ' | b'\t' | b'\\' => is_open && at > 0,
                _ => return None,
            };
            at += len;
            if byte == b'\n' {
                at += margin_len(&text[at..]);
            }
        }
    }

    fn bytes(&self, digits: &Blob) -> io::Result<Blob> {
        let (mut reader, mut bytes) = (digits.reader(), Spool::default());
        let (mut pending, mut count, mut chunk) = (0_u32, 0, Vec::new());
        while let digits @ [_, ..] = reader.fill_buf()? {
            chunk.clear();
            chunk.reserve(digits.len());
            for &digit in digits {
                pending = pending << self.bits | u32::from(digit);
                count += self.bits;
                if count >= 8 {
                    count -= 8;
                    chunk.push((pending >> count) as u8);
                }
            }
            let len = digits.len();
            reader.consume(len);
            bytes.write_all(&chunk)?;
        }
        bytes.finish()
    }
}

/// The length of the mark that makes `line` a comment or a quotation, with its indentation.
fn margin_len(line: &[u8]) -> usize {
    let indent = line.iter().take_while(|byte| b" \t".contains(byte)).count();
    let mark = line[indent..].iter().take_while(|byte| b"#/;*>%!-".contains(byte)).count();
    match line[indent..].split_at(mark) {
        // These two are digits of base64 too, unless a space follows.
        ([.., b'/' | b'-'], rest) if !rest.starts_with(b" ") => 0,
        _ => indent + mark,
    }
}

/// Where the first `len` bytes in a row that pass `test` start. Testing from the back of each
/// place lets most bytes go unseen.
#[inline]
fn find_stretch(bytes: &[u8], len: usize, test: impl Fn(u8) -> bool) -> Option<usize> {
    let (mut start, mut passed) = (0, 0);
    loop {
        let untested = bytes.get(passed..start + len)?;
        let Some(failed) = untested.iter().rposition(|&byte| !test(byte)) else {
            return Some(start);
        };
        (start, passed) = (passed + failed + 1, start + len);
    }
}
