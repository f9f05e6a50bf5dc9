//! What can be wrong with finished code.

use std::fmt;

use sass_common::{ByteOffset, Sm};
use sass_isa::{Register, RegisterFile, Scoreboard};
use sass_latency::Tie;

use crate::Remedy;

/// Two instructions of which the second may run before the first has done its part, or may read
/// what the first has destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hazard {
    /// The instruction that runs first. Around a loop, its offset is the greater.
    pub earlier: ByteOffset,
    /// The instruction that runs too early.
    pub later: ByteOffset,
    /// What is missing between them.
    pub cause: Cause,
    /// The least change of control that would remove it, if one would.
    pub remedy: Option<Remedy>,
}

/// Why a [`Hazard`] is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// Too few stall cycles lie between the two.
    TooClose {
        /// What ties them.
        dependency: Dependency,
        /// The cycles on the shortest path.
        cycles: u8,
        /// The cycles that would do.
        needed: u8,
        /// Whether the compiler never goes so close. Otherwise it does for some operands, and the
        /// tables do not tell for which.
        is_certain: bool,
    },
    /// The first has a variable latency, and on some path nothing waits for it.
    NoWait(Dependency),
    /// The second would take an old value of this register from the operand cache.
    StaleReuse(Register),
    /// The second needs the value of this location, which the first has used as scratch.
    Overwritten(Location),
    /// The instruction is unknown, or the control flow too intricate, so nothing was checked.
    NotUnderstood,
    /// No latencies are known for this target, so nothing was checked.
    NoLatencies(Sm),
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// A register.
    Register(Register),
    /// The word at this offset from the stack pointer.
    Stack(i32),
}

/// What the later instruction does that depends on the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dependency {
    /// It reads a register that the earlier one writes.
    ReadAfterWrite(Register),
    /// It is guarded by a predicate that the earlier one writes.
    GuardAfterWrite(Register),
    /// It writes a register that the earlier one writes.
    WriteAfterWrite(Register),
    /// It writes a register that the earlier one reads.
    WriteAfterRead(Register),
    /// It waits on a scoreboard that the earlier one sets.
    WaitAfterSet(Scoreboard),
}

impl Dependency {
    /// How the tables of latencies name it.
    pub(crate) fn tie(self) -> (Tie, Option<RegisterFile>) {
        match self {
            Self::ReadAfterWrite(it) => (Tie::Read, Some(it.file)),
            Self::GuardAfterWrite(it) => (Tie::Guard, Some(it.file)),
            Self::WriteAfterWrite(it) => (Tie::Rewrite, Some(it.file)),
            Self::WriteAfterRead(it) => (Tie::Overwrite, Some(it.file)),
            Self::WaitAfterSet(_) => (Tie::Wait, None),
        }
    }
}

impl Hazard {
    pub(crate) fn new(earlier: usize, later: usize, cause: Cause) -> Self {
        let [earlier, later] = [earlier, later].map(ByteOffset::of_index);
        Self { earlier, later, cause, remedy: None }
    }

    /// What it displays as, with the `name` of each instruction in place of its offset.
    pub fn describe(&self, name: &dyn Fn(ByteOffset) -> String) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            self.write(f, name)?;
            self.remedy.map_or(Ok(()), |it| write!(f, "; {} would do", it.describe(name)))
        })
    }

    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        name: &dyn Fn(ByteOffset) -> String,
    ) -> fmt::Result {
        let (earlier, later, cause) = (name(self.earlier), name(self.later), self.cause);
        let tie = |dependency| match dependency {
            Dependency::ReadAfterWrite(it) => format!("{later} reads {it}, which {earlier} writes"),
            Dependency::GuardAfterWrite(it) => {
                format!("{later} is guarded by {it}, which {earlier} writes")
            }
            Dependency::WriteAfterWrite(it) => {
                format!("{later} writes {it}, which {earlier} writes")
            }
            Dependency::WriteAfterRead(it) => format!("{later} writes {it}, which {earlier} reads"),
            Dependency::WaitAfterSet(it) => {
                format!("{later} waits on scoreboard {it}, which {earlier} sets")
            }
        };
        match cause {
            Cause::TooClose { dependency, cycles, needed, is_certain } => {
                let (tie, needs) = (tie(dependency), if is_certain { "needs" } else { "may need" });
                write!(f, "{tie}, after {cycles} of the {needed} cycles that it {needs}")
            }
            Cause::NoWait(dependency) => {
                write!(f, "{}, with no wait on a scoreboard", tie(dependency))
            }
            Cause::StaleReuse(it) => {
                write!(f, "{later} may read a stale {it}, which {earlier} keeps for reuse")
            }
            Cause::Overwritten(location) => {
                let name = match location {
                    Location::Register(register) => register.to_string(),
                    Location::Stack(offset) => format!("the stack word at R1{offset:+}"),
                };
                write!(f, "{later} needs {name}, which {earlier} has overwritten")
            }
            Cause::NotUnderstood => write!(f, "the code at {later} is not understood"),
            Cause::NoLatencies(sm) => {
                write!(f, "no latencies are known for {sm}, so no edit of its code can be checked")
            }
        }
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(&|offset| offset.to_string()).fmt(f)
    }
}
