//! Gathers the short pieces of lines on the stack.
//!
//! `core::fmt` would take most of a listing's time, and `String`'s checks half of the rest. Here
//! each piece is one copy of fixed size.

use crate::{Register, RegisterFile, Symbol};

/// Enough for several lines, which are then checked for UTF-8 at once.
const SIZE: usize = 256;

/// Text on its way into a string.
pub(crate) struct Buffer<'a> {
    text: &'a mut String,
    bytes: [u8; SIZE],
    len: usize,
}

impl<'a> Buffer<'a> {
    pub fn new(text: &'a mut String) -> Self {
        Self { text, bytes: [0; _], len: 0 }
    }

    /// The string, with all that has been added so far.
    #[inline]
    pub fn flush(&mut self) -> &mut String {
        let bytes = &self.bytes[..std::mem::take(&mut self.len)];
        self.text.push_str(str::from_utf8(bytes).expect("pieces are added whole"));
        self.text
    }

    /// The length that the string would have after a flush.
    #[inline]
    pub fn position(&self) -> usize {
        self.text.len() + self.len
    }

    /// Takes back a last space, if it was added after `start`.
    #[inline]
    pub fn trim_after(&mut self, start: usize) {
        match self.bytes[..self.len].last() {
            _ if self.position() == start => {}
            Some(b' ') => self.len -= 1,
            None if self.text.ends_with(' ') => _ = self.text.pop(),
            _ => {}
        }
    }

    #[cold]
    fn overflow(&mut self) {
        self.flush();
    }

    /// Adds the first `len` of `bytes`, which must be whole characters.
    #[inline(always)]
    pub fn add_start<const N: usize>(&mut self, bytes: &[u8; N], len: u8) {
        let mut start = self.len;
        if start > SIZE - N {
            self.overflow();
            start = 0;
        }
        self.bytes[start..][..N].copy_from_slice(bytes);
        self.len = start + usize::from(len);
    }

    /// Adds a few ASCII characters.
    #[inline(always)]
    pub fn marks<const N: usize>(&mut self, marks: &[u8; N]) {
        self.add_start(marks, N as u8);
    }

    #[inline(always)]
    pub fn symbol(&mut self, symbol: Symbol) {
        match symbol.padded() {
            Some(bytes) => self.add_start(bytes, symbol.len() as u8),
            None => self.flush().push_str(&symbol),
        }
    }

    #[inline(always)]
    pub fn register(&mut self, register: Register) {
        let name = &REGISTER_NAMES[register.file as usize][usize::from(register.index)];
        self.add_start(name, name[7]);
    }

    #[inline]
    pub fn hex(&mut self, number: u64) {
        let digits = (number | 1).ilog2() / 4 + 1;
        let leading = number << (64 - 4 * digits);
        self.marks(b"0x");
        self.add_start(&hex_digits((leading >> 32) as u32), digits.min(8) as u8);
        if digits > 8 {
            self.add_start(&hex_digits(leading as u32), digits as u8 - 8);
        }
    }
}

/// Spreads the nibbles over eight bytes, and turns them into digits all at once.
fn hex_digits(number: u32) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 0xff;
    let mut nibbles = u64::from(number);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & (0xf * ONES);
    let letters = (nibbles + 6 * ONES) >> 4 & ONES;
    (nibbles + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

/// The name of each register, by file and index, with its length in the last byte.
static REGISTER_NAMES: [[[u8; 8]; 256]; RegisterFile::ALL.len()] = {
    let (mut names, mut nth) = ([[[0; _]; _]; _], 0);
    while nth < 256 * RegisterFile::ALL.len() {
        let file = RegisterFile::ALL[nth / 256];
        names[file as usize][nth % 256] = register_name(Register::new(file, nth as u8));
        nth += 1;
    }
    names
};

const fn register_name(register: Register) -> [u8; 8] {
    let (mut name, prefix) = ([0; 8], register.file.prefix().as_bytes());
    name.split_at_mut(prefix.len()).0.copy_from_slice(prefix);
    let (mut len, mut unit) = (prefix.len(), 100);
    if register.is_constant() {
        name[len] = if register.file.is_predicate() { b'T' } else { b'Z' };
        (len, unit) = (len + 1, 0);
    }
    while unit > 0 {
        if register.index >= unit || unit == 1 {
            name[len] = b'0' + register.index / unit % 10;
            len += 1;
        }
        unit /= 10;
    }
    name[7] = len as u8;
    name
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbol::SHORT;

    #[test]
    fn it_agrees_with_the_formatter_past_its_own_size() {
        let (mut text, mut expected) = (String::new(), String::new());
        let (mut buffer, mut rng) = (Buffer::new(&mut text), fastrand::Rng::with_seed(0));
        for register in (0..1024).map(|it| Register::new(RegisterFile::ALL[it / 256], it as u8)) {
            let number = rng.u64(..).unbounded_shr(rng.u32(..=64));
            let symbol = Symbol::from("é".repeat(if register.index == 0 {
                SHORT
            } else {
                rng.usize(..=SHORT / 2)
            }));
            buffer.register(register);
            buffer.hex(number);
            buffer.symbol(symbol);
            expected += &format!("{register}{number:#x}{symbol}");
        }
        assert_eq!(*buffer.flush(), expected);
    }
}
