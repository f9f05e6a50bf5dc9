//! Instructions as bits.

use std::fmt;

/// The 128 bits of one instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word(pub u128);

impl Word {
    /// The size of a word in a `.text` section.
    pub const BYTES: usize = 16;

    /// The words of `code`. Bytes after the last whole word are left out.
    pub fn all(code: &[u8]) -> impl ExactSizeIterator<Item = Self> + Clone + '_ {
        code.as_chunks().0.iter().map(|bytes| Self(u128::from_le_bytes(*bytes)))
    }

    /// The word as a `.text` section holds it.
    pub const fn to_bytes(self) -> [u8; Self::BYTES] {
        self.0.to_le_bytes()
    }

    /// The bits that select the operation.
    pub const fn opcode(self) -> Opcode {
        Opcode(self.0 as u16 & 0xfff | ((self.0 >> 91) as u16 & 1) << 12)
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#034x}", self.0)
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Bits 0–11 of a word, with bit 91 above them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode(u16);

impl Opcode {
    /// The size of the opcode space.
    pub const COUNT: usize = 1 << 13;
    /// The bits of a word that hold its opcode.
    pub const MASK: u128 = 0xfff | 1 << 91;

    /// No row has it. An instruction has it until its operands have decided its row.
    pub const ANY: Self = Self(0);

    /// The opcode with this number, if it is in the opcode space.
    pub const fn new(number: u16) -> Option<Self> {
        if (number as usize) < Self::COUNT { Some(Self(number)) } else { None }
    }

    /// The whole opcode space, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The opcode's number, which is below [`COUNT`](Self::COUNT).
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// A word with this opcode and no other bit set.
    pub const fn word(self) -> Word {
        Word((self.0 & 0xfff) as u128 | ((self.0 >> 12) as u128) << 91)
    }
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#05x}", self.0)
    }
}
