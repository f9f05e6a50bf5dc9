//! Positions in code.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A distance in bytes from the start of a function's `.text` section.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct ByteOffset(pub u32);

impl ByteOffset {
    /// The size of one instruction.
    pub const STEP: u32 = 16;

    /// The offset of the instruction at `index`.
    pub const fn of_index(index: usize) -> Self {
        Self(index as u32 * Self::STEP)
    }

    /// The index of the instruction that holds this byte.
    pub const fn index(self) -> usize {
        (self.0 / Self::STEP) as usize
    }

    /// The offset of the following instruction.
    pub const fn next(self) -> Self {
        Self(self.0.saturating_add(Self::STEP))
    }
}

impl fmt::Display for ByteOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#06x}", self.0)
    }
}
