//! Sets of physical registers, and what an op does to them.

use std::{ops::Range, sync::LazyLock};

use sass_analysis::RegisterSet;
use sass_isa::{Register, RegisterFile};

pub const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);

pub static GENERAL: LazyLock<RegisterSet> = LazyLock::new(|| general(0..u8::MAX));
pub static PREDICATES: LazyLock<RegisterSet> = LazyLock::new(|| of(RegisterFile::is_predicate));
pub static UNIFORM: LazyLock<RegisterSet> = LazyLock::new(|| of(RegisterFile::is_uniform));

fn of(is_wanted: fn(RegisterFile) -> bool) -> RegisterSet {
    RegisterSet::all().iter().filter(|it| is_wanted(it.file)).collect()
}

pub fn general(numbers: Range<u8>) -> RegisterSet {
    numbers.map(|index| Register::new(RegisterFile::General, index)).collect()
}

pub fn union(sets: impl IntoIterator<Item = RegisterSet>) -> RegisterSet {
    sets.into_iter().fold(RegisterSet::default(), |all, set| all | set)
}

/// The registers that some code reads and writes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Effects {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
}

impl Effects {
    pub fn all(&self) -> RegisterSet {
        self.reads | self.writes
    }

    /// The registers for which this must wait until `earlier` is done.
    pub fn conflicts(&self, earlier: &Self) -> RegisterSet {
        (self.all() & earlier.writes) | (self.writes & earlier.reads)
    }

    pub fn add(&mut self, other: &Self) {
        *self = Self { reads: self.reads | other.reads, writes: self.writes | other.writes };
    }

    /// Drops the accesses that must have finished, since `later` conflicts with them and has issued.
    pub fn retire(&mut self, later: &Self) {
        *self = Self { reads: self.reads - later.writes, writes: self.writes - later.all() };
    }
}
