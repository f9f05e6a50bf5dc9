//! How much inherited control an edit has invalidated.

use std::{fmt, iter::Sum, ops::Add};

use sass_common::counted;
use sass_isa::Control;
use serde::Serialize;

/// The changes that the back end made to control that nobody asked it to make anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Repairs {
    /// The instructions whose stall was raised, or prolonged by a `NOP`.
    pub stalls: usize,
    /// Those that wait for other scoreboards than before.
    pub waits: usize,
    /// Those that set other scoreboards than before.
    pub scoreboards: usize,
    /// The reuse flags that were cleared.
    pub reuse_flags: usize,
}

impl Repairs {
    /// Those of one instruction.
    pub(crate) fn between(old: Control, new: Control) -> Self {
        let scoreboards = |it: Control| (it.write_barrier, it.read_barrier);
        Self {
            stalls: (old.stall != new.stall).into(),
            waits: (old.wait_mask != new.wait_mask).into(),
            scoreboards: (scoreboards(old) != scoreboards(new)).into(),
            reuse_flags: (old.reuse ^ new.reuse).count_ones() as usize,
        }
    }

    /// Whether nothing was changed.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Add for Repairs {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            stalls: self.stalls + other.stalls,
            waits: self.waits + other.waits,
            scoreboards: self.scoreboards + other.scoreboards,
            reuse_flags: self.reuse_flags + other.reuse_flags,
        }
    }
}

impl Sum for Repairs {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

impl fmt::Display for Repairs {
    /// Prints as `2 stalls, 1 wait and 0 reuse flags changed`. Scoreboards are named if any were.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", counted(self.stalls, "stall"), counted(self.waits, "wait"))?;
        if self.scoreboards > 0 {
            write!(f, ", {}", counted(self.scoreboards, "scoreboard"))?;
        }
        write!(f, " and {} changed", counted(self.reuse_flags, "reuse flag"))
    }
}
