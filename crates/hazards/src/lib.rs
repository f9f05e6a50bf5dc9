//! Checks that SASS code waits long enough for every result.
//!
//! The hardware has no interlocks: a result of fixed latency is safe only after enough stall cycles,
//! and any other only after a wait on its scoreboard. [`check`] works that out again from finished
//! code. It shares no logic with whatever scheduled the code, so that a mistake there shows here.
//!
//! NVIDIA publishes no latencies. Ours are the shortest distances that its compiler leaves anywhere
//! in a corpus, as a [`Miner`] finds them. So a hazard is code that the compiler was never seen to
//! emit, and code without one can still be too tight where the corpus has no example.
#![forbid(unsafe_code)]

mod distances;
mod hazard;
mod latencies;
mod mine;
mod op;
mod reuse;
mod scoreboards;

pub use hazard::{Cause, Dependency, Hazard};
pub use latencies::Latencies;
pub use mine::Miner;
use sass_analysis::Function;
use sass_common::{ByteOffset, Sm};

use crate::op::Listing;

/// Every hazard in `function`, by the instruction that runs too early.
pub fn check(function: &Function<'_>, sm: Sm) -> Vec<Hazard> {
    let latencies = Latencies::of(sm);
    let listing = match Listing::new(function) {
        Ok(listing) => listing,
        Err(index) => return vec![Hazard::new(index, index, Cause::NotUnderstood)],
    };
    let mut hazards = scoreboards::check(&listing, latencies);
    distances::each(
        &listing,
        |op| latencies.is_timed(op),
        |found| {
            let needed = latencies.shortest(found.key(&listing));
            if found.cycles < needed {
                let cause =
                    Cause::TooClose { dependency: found.dependency, cycles: found.cycles, needed };
                hazards.push(Hazard::new(found.earlier, found.later, cause));
            }
        },
    );
    hazards.extend(reuse::check(&listing));
    hazards.sort_by_key(|hazard| -> (ByteOffset, ByteOffset) { (hazard.later, hazard.earlier) });
    hazards.dedup_by_key(|hazard| (hazard.later, hazard.earlier));
    hazards
}
