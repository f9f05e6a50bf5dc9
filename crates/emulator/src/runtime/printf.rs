//! The device's `printf`. As with CUDA, the C library formats each value.

use std::ffi::{CString, c_double, c_int, c_longlong};

use super::{Caller, LONGEST_STRING};
use crate::Cause;

/// CUDA takes no more arguments than this, and prints the rest of the format as it stands.
const MOST_ARGUMENTS: u64 = 32;
/// The most that a width or a precision counts as.
const WIDEST: c_int = 4096;

/// The text for `format`, and how many arguments it took from the block at `arguments`.
pub(super) fn format(
    format: &[u8],
    arguments: u64,
    caller: &Caller<'_>,
) -> Result<(Vec<u8>, u64), Cause> {
    let mut formatter = Formatter { rest: format, next: arguments, taken: 0, caller };
    let mut text = Vec::new();
    loop {
        text.extend(formatter.span(|byte| byte != b'%'));
        let start = formatter.rest;
        if start.is_empty() || formatter.taken >= MOST_ARGUMENTS {
            text.extend(start);
            return Ok((text, formatter.taken));
        }
        let converted = formatter.conversion()?;
        text.extend(
            converted.unwrap_or_else(|| start[..start.len() - formatter.rest.len()].into()),
        );
    }
}

struct Formatter<'f> {
    rest: &'f [u8],
    /// The address after the latest argument.
    next: u64,
    taken: u64,
    caller: &'f Caller<'f>,
}

enum Argument {
    Integer(c_longlong),
    Float(c_double),
    String(CString),
}

impl<'f> Formatter<'f> {
    /// The text for the conversion that comes next, or `None` where it is none that C defines.
    fn conversion(&mut self) -> Result<Option<Vec<u8>>, Cause> {
        self.rest = &self.rest[1..];
        let mut flags = self.span(|byte| b"#0- +".contains(&byte)).to_vec();
        let width = self.count()?;
        let precision = if self.skip(b'.') { self.count()? } else { -1 };
        let bytes = match self.span(|byte| b"hlzjt".contains(&byte)) {
            b"" => 4,
            b"h" => 2,
            b"hh" => 1,
            _ => 8,
        };
        let Some((&letter, rest)) = self.rest.split_first() else { return Ok(None) };
        self.rest = rest;
        let string = |bytes: Vec<u8>| Argument::String(CString::new(bytes).unwrap_or_default());
        let (ending, precision, argument) = match letter {
            b'%' => return Ok(Some(vec![b'%'])),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                let (unused, is_signed) = (64 - 8 * bytes, b"di".contains(&letter));
                let top = self.argument(bytes.max(4))? << unused;
                let value = if is_signed {
                    top.cast_signed() >> unused
                } else {
                    (top >> unused).cast_signed()
                };
                (vec![b'l', b'l', letter], precision, Argument::Integer(value))
            }
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                (vec![letter], precision, Argument::Float(f64::from_bits(self.argument(8)?)))
            }
            b'c' => (vec![b's'], -1, string(vec![self.argument(4)? as u8])),
            b'p' => match self.argument(8)? {
                0 => (vec![b's'], -1, string(b"(nil)".into())),
                address => (vec![b's'], -1, string(format!("{address:#x}").into())),
            },
            b's' => {
                let (address, most) =
                    (self.argument(8)?, precision.try_into().unwrap_or(LONGEST_STRING));
                (vec![b's'], precision, string(self.caller.string_up_to(address, most)?))
            }
            _ => return Ok(None),
        };
        flags.retain(|&flag| flag == b'-' || !matches!(argument, Argument::String(_)));
        Ok(Some(print(
            &[b"%", &flags[..], b"*.*", &ending, b"\0"].concat(),
            width,
            precision,
            &argument,
        )))
    }

    /// A width or a precision.
    fn count(&mut self) -> Result<c_int, Cause> {
        if self.skip(b'*') {
            return Ok((self.argument(4)? as c_int).clamp(-WIDEST, WIDEST));
        }
        let digits = self.span(|byte| byte.is_ascii_digit()).iter();
        Ok(digits.fold(0, |count, digit| WIDEST.min(10 * count + c_int::from(digit - b'0'))))
    }

    /// Each argument is aligned to its size.
    fn argument(&mut self, bytes: u32) -> Result<u64, Cause> {
        let address = self.next.checked_next_multiple_of(bytes.into()).unwrap_or(self.next);
        (self.next, self.taken) = (address.wrapping_add(bytes.into()), self.taken + 1);
        (self.caller.peek)(address, bytes)
    }

    fn span(&mut self, belongs: impl Fn(u8) -> bool) -> &'f [u8] {
        let (span, rest) =
            self.rest.split_at(self.rest.iter().take_while(|&&byte| belongs(byte)).count());
        self.rest = rest;
        span
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.rest
            .split_first()
            .filter(|(first, _)| **first == byte)
            .map(|(_, rest)| self.rest = rest)
            .is_some()
    }
}

/// `format` ends in a zero, and is one conversion that takes a width, a precision and `argument`.
fn print(format: &[u8], width: c_int, precision: c_int, argument: &Argument) -> Vec<u8> {
    let own_length = if let Argument::String(string) = argument { string.count_bytes() } else { 0 };
    // The whole part of a double has up to 309 digits.
    let mut text =
        vec![0_u8; own_length + width.unsigned_abs() as usize + precision.max(0) as usize + 512];
    let (to, room, format) = (text.as_mut_ptr().cast(), text.len(), format.as_ptr().cast());
    // SAFETY: `to` has `room` bytes, and the caller built `format` for exactly these three values.
    let length = unsafe {
        match argument {
            Argument::Integer(value) => libc::snprintf(to, room, format, width, precision, *value),
            Argument::Float(value) => libc::snprintf(to, room, format, width, precision, *value),
            Argument::String(value) => {
                libc::snprintf(to, room, format, width, precision, value.as_ptr())
            }
        }
    };
    text.truncate(length.try_into().unwrap_or(0));
    text
}
