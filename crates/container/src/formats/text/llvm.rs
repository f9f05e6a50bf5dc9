//! The strings of LLVM IR and MLIR, where `\10` is a byte in hex and not, as in C, in octal.

use std::{
    io::{self, Write},
    ops::Range,
};

use memchr::{memchr, memchr2};

use super::{Run, SHORTEST, leading_number};
use crate::{blob::Spool, window::Window};

/// The first string that has such escapes, and no others.
pub(super) fn next(window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Run>> {
    while let Some(start) = window.find(text.clone(), 1, |it| memchr(b'"', it))? {
        let end = window.find(start + 1..text.end, 1, |it| memchr2(b'"', b'\n', it))?;
        text.start = end.unwrap_or(text.end);
        if text.start - start > SHORTEST as u64
            && let Some(bytes) = read(window, start + 1..text.start)?
        {
            return Ok(Some(Run { range: start..text.start, readings: vec![bytes.finish()?] }));
        }
    }
    Ok(None)
}

fn read(window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Spool>> {
    let (mut bytes, mut has_hex) = (Spool::default(), false);
    loop {
        let rest = window.read(text.clone())?;
        let (decoded, len) = match rest {
            [] => return Ok(has_hex.then_some(bytes)),
            [b'\\', b'\\', ..] => (&rest[..1], 2),
            [b'\\', digits @ ..] => {
                let (value, 2) = leading_number(digits, 16, 2) else { return Ok(None) };
                has_hex = true;
                (&[value as u8][..], 3)
            }
            _ => {
                let len = memchr(b'\\', rest).unwrap_or(rest.len());
                (&rest[..len], len)
            }
        };
        bytes.write_all(decoded)?;
        text.start += len as u64;
    }
}
