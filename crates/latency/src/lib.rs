//! How long instructions take, on each architecture: the data that the scheduler and the checker of
//! hazards share. Neither's reasoning is here.
//!
//! There are two tables. `latencies.toml` has the latencies between pipes, and `distances.txt` the
//! shortest distances that NVIDIA's compiler leaves anywhere in a corpus.
#![forbid(unsafe_code)]

mod class;
pub mod distances;
mod table;

use std::sync::OnceLock;

pub use class::{Class, Queue, Trait, Unit};
use sass_common::Sm;
use sass_isa::RegisterFile;

use crate::{
    distances::{Distances, FAMILIES, Key},
    table::{Matrix, TABLE},
};

/// No fixed latency is as long as this.
pub const HORIZON: u8 = 40;
/// A scoreboard can be waited for only this long after the instruction that sets it.
pub const SCOREBOARD_DELAY: u8 = 2;
/// The cycles from an instruction that [arms](Trait::Arms) to one that [needs that](Trait::NeedsArmed).
pub const ARMING_DELAY: u8 = 12;

/// How a later instruction depends on an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tie {
    /// It is guarded by a predicate that the earlier one writes.
    Guard,
    /// It writes a register that the earlier one reads.
    Overwrite,
    /// It reads a register that the earlier one writes.
    Read,
    /// Both write a register.
    Rewrite,
    /// It waits on a scoreboard that the earlier one sets.
    Wait,
}

impl Tie {
    const ALL: [Self; 5] = [Self::Guard, Self::Overwrite, Self::Read, Self::Rewrite, Self::Wait];

    fn name(self) -> &'static str {
        ["guard", "overwrite", "read", "rewrite", "wait"][self as usize]
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }
}

/// The latencies of one family of architectures.
#[derive(Debug, Default)]
pub struct Latencies {
    matrix: Matrix,
    distances: Distances,
}

impl Latencies {
    /// The latencies of `sm`, or of the nearest older architecture that has any.
    pub fn of(sm: Sm) -> &'static Self {
        static PARSED: [OnceLock<Latencies>; FAMILIES.len()] = [const { OnceLock::new() }; _];
        let family = distances::family(sm);
        PARSED[family].get_or_init(|| Self {
            matrix: TABLE.matrix(FAMILIES[family][0]),
            distances: Distances::of(family),
        })
    }

    /// The cycles below which two instructions are known to be too close.
    pub fn least(
        &self,
        tie: Tie,
        file: Option<RegisterFile>,
        earlier: &Class,
        later: &Class,
    ) -> u8 {
        let cell = file.and_then(|file| self.matrix.get(tie, file, earlier.pipe, later.pipe));
        let exact = cell.filter(|it| it.is_exact).map_or(1, |it| it.cycles);
        exact.max(self.distances.shortest(Key::new(tie, file, earlier, later)))
    }

    /// The cycles that are enough between `earlier` and `later`, or any instruction if that is none.
    /// It is never below [`least`](Self::least).
    pub fn enough(
        &self,
        tie: Tie,
        file: RegisterFile,
        earlier: &Class,
        later: Option<&Class>,
    ) -> u8 {
        let cell = self.matrix.get(tie, file, earlier.pipe, later.and_then(|it| it.pipe));
        let least = later.map_or(1, |later| self.least(tie, Some(file), earlier, later));
        least.max(cell.map_or(1, |it| it.cycles))
    }

    /// Whether an instruction of `class` takes a time that only a scoreboard can tell.
    pub fn needs_scoreboard(&self, class: &Class) -> bool {
        class.semantics.variable_latency && !self.distances.is_timed(class.mnemonic)
    }

    /// The cycles after which such an instruction is done even if nothing waits for it, if known.
    pub fn longest(&self, class: &Class) -> Option<u8> {
        self.distances.longest(class.mnemonic)
    }
}

fn file_named(prefix: &str) -> Option<RegisterFile> {
    RegisterFile::ALL.into_iter().find(|it| it.prefix() == prefix)
}
