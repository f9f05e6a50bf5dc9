//! The least change of control that removes a hazard.

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_isa::Scoreboard;

use crate::{
    Cause, Dependency, Hazard,
    timed::{Listing, WARPGROUP},
};

/// A change of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// The instruction at this offset stalls so many cycles. That may be more than one word holds.
    Stall(ByteOffset, u8),
    /// The instruction at this offset also waits for this scoreboard.
    Wait(ByteOffset, Scoreboard),
    /// The first instruction sets a write scoreboard, and the second waits for it.
    WriteScoreboard(ByteOffset, ByteOffset),
    /// The first instruction sets a read scoreboard, and the second waits for it.
    ReadScoreboard(ByteOffset, ByteOffset),
    /// The instruction at this offset loses the reuse flag.
    NoReuse(ByteOffset),
}

/// Gives a remedy to each hazard that has none. Where several name one stall, all get the longest.
pub(crate) fn complete(hazards: &mut [Hazard], listing: &Listing) {
    let mut stalls = FxHashMap::<ByteOffset, u8>::default();
    for hazard in &*hazards {
        if let Some(Remedy::Stall(at, cycles)) = hazard.remedy {
            stalls.entry(at).and_modify(|it| *it = cycles.max(*it)).or_insert(cycles);
        }
    }
    for hazard in hazards {
        hazard.remedy = match (hazard.remedy, hazard.cause) {
            (Some(Remedy::Stall(at, _)), _) => Some(Remedy::Stall(at, stalls[&at])),
            (_, Cause::NoWait(dependency)) => wait(hazard, dependency, listing),
            (_, Cause::StaleReuse(_)) => Some(Remedy::NoReuse(hazard.earlier)),
            _ => None,
        };
    }
}

fn wait(hazard: &Hazard, dependency: Dependency, listing: &Listing) -> Option<Remedy> {
    let Hazard { earlier, later, .. } = *hazard;
    let control = listing.ops[earlier.index()].control;
    let is_read = matches!(dependency, Dependency::WriteAfterRead(_));
    match control.read_barrier.filter(|_| is_read).or(control.write_barrier) {
        Some(WARPGROUP) => None,
        Some(scoreboard) => Some(Remedy::Wait(later, scoreboard)),
        None if is_read => Some(Remedy::ReadScoreboard(earlier, later)),
        None => Some(Remedy::WriteScoreboard(earlier, later)),
    }
}

impl Remedy {
    /// The remedy as a noun phrase, with the `name` of each instruction.
    pub(crate) fn describe(self, name: &dyn Fn(ByteOffset) -> String) -> String {
        match self {
            Self::Stall(at, cycles @ 0..12) => format!("stall={cycles} at {}", name(at)),
            Self::Stall(at, cycles @ 12..16) => format!("stall={cycles} yield at {}", name(at)),
            Self::Stall(at, cycles) => {
                format!("{cycles} cycles at {} and in NOPs after it", name(at))
            }
            Self::Wait(at, scoreboard) => format!("adding wait={scoreboard} at {}", name(at)),
            Self::WriteScoreboard(set, wait) => {
                format!("a wr at {} and its wait at {}", name(set), name(wait))
            }
            Self::ReadScoreboard(set, wait) => {
                format!("a rd at {} and its wait at {}", name(set), name(wait))
            }
            Self::NoReuse(at) => format!("clearing that flag at {}", name(at)),
        }
    }
}
