//! Registers of every kind.

use std::{fmt, str::FromStr};

/// A set of registers with one prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RegisterFile {
    /// `R0`…: 32 bits for each thread.
    General,
    /// `P0`…: one bit for each thread.
    Predicate,
    /// `UR0`…: 32 bits for each warp.
    Uniform,
    /// `UP0`…: one bit for each warp.
    UniformPredicate,
}

impl RegisterFile {
    /// Every file.
    pub const ALL: [Self; 4] =
        [Self::General, Self::Predicate, Self::Uniform, Self::UniformPredicate];

    /// What the names of this file's registers start with.
    pub const fn prefix(self) -> &'static str {
        match self {
            Self::General => "R",
            Self::Predicate => "P",
            Self::Uniform => "UR",
            Self::UniformPredicate => "UP",
        }
    }

    /// Whether the registers hold truth values.
    pub const fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate | Self::UniformPredicate)
    }

    /// Whether a warp's threads share the registers.
    pub const fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform | Self::UniformPredicate)
    }

    /// `RZ`, `PT`, `URZ` or `UPT`.
    pub const fn constant(self) -> Register {
        Register { file: self, index: Register::CONSTANT }
    }
}

/// One register.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register {
    /// The file that it belongs to.
    pub file: RegisterFile,
    /// Its number, or [`Register::CONSTANT`].
    pub index: u8,
}

impl Register {
    /// The index of `RZ`, `PT`, `URZ` and `UPT`, whatever number an architecture encodes them as.
    pub const CONSTANT: u8 = u8::MAX;

    /// Register number `index` of `file`.
    pub const fn new(file: RegisterFile, index: u8) -> Self {
        Self { file, index }
    }

    /// Whether the register always reads as zero or true, and drops what is written to it.
    pub const fn is_constant(self) -> bool {
        self.index == Self::CONSTANT
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file.prefix())?;
        match self.is_constant() {
            true => f.write_str(if self.file.is_predicate() { "T" } else { "Z" }),
            false => write!(f, "{}", self.index),
        }
    }
}

impl fmt::Debug for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Register {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let (file, number) = RegisterFile::ALL
            .into_iter()
            .find_map(|file| Some((file, name.strip_prefix(file.prefix())?)))
            .ok_or(())?;
        if number == if file.is_predicate() { "T" } else { "Z" } {
            return Ok(file.constant());
        }
        let index = number.parse().ok().filter(|&index| index != Self::CONSTANT);
        index.filter(|_| !number.starts_with('+')).map(|index| Self { file, index }).ok_or(())
    }
}
