//! A second opinion on finished SASS code: that it waits for every result, and loses no value.
//!
//! The hardware has no interlocks: a result of fixed latency is safe only after enough stall cycles,
//! and any other only after a wait on its scoreboard. [`check`] works that out again from the words.
//! [`check_rewritten`] also follows each value through the registers and spills of new code. Neither
//! shares logic with the back end, so that a mistake there shows here.
//!
//! NVIDIA publishes no latencies. Those of [`sass_latency`] come from compiled code, in part as a
//! [`Miner`] finds them. A mined distance is the shortest over all operands, so it can be too short for
//! one of them. A stall that the user states is therefore held to the distance that is enough for all.
#![forbid(unsafe_code)]

mod distances;
mod hazard;
mod mine;
mod remedy;
mod reuse;
mod scoreboards;
mod timed;
mod values;

use std::mem::discriminant;

pub use hazard::{Cause, Dependency, Hazard, Location};
pub use mine::Miner;
pub use remedy::Remedy;
use sass_analysis::{Block, Ending, Function};
use sass_common::{ByteOffset, Sm};
use sass_isa::Origin;
use sass_latency::Latencies;

use crate::{distances::Distance, timed::Listing, values::Step};

/// Every hazard of timing in `function`, by the instruction that runs too early.
pub fn check(function: &Function<'_>, sm: Sm) -> Vec<Hazard> {
    Listing::new(function, |_, _, _| ())
        .map_or_else(not_understood, |it| check_timing(&it, sm, |_| false))
}

/// As [`check`], with all control taken as stated. In compiled code, this also lists the pairs of
/// instructions that the compiler knew to need less than the distance that is always enough.
pub fn check_as_stated(function: &Function<'_>, sm: Sm) -> Vec<Hazard> {
    Listing::new(function, |_, _, _| ())
        .map_or_else(not_understood, |it| check_timing(&it, sm, |_| true))
}

/// Each use in `function` whose value has been overwritten, and then all that [`check`] finds.
///
/// `is_scratch` tells the operands whose registers or stack slots the back end chose, by the offset of
/// their instruction. For [`Origin::Implicit`] it tells whether the back end wrote the whole instruction.
/// `is_stated` tells the instructions whose control the user stated. A path through one must take
/// [enough](Latencies::enough) cycles for any operand, and a [`Remedy`] names that instruction.
pub fn check_rewritten(
    function: &Function<'_>,
    sm: Sm,
    is_scratch: impl Fn(ByteOffset, Origin) -> bool,
    is_stated: impl Fn(ByteOffset) -> bool,
) -> Vec<Hazard> {
    let mut steps = Vec::with_capacity(function.code.count());
    let listing = Listing::new(function, |index, instruction, class| {
        let offset = ByteOffset::of_index(index);
        steps.push(Step::new(instruction, class, |origin| is_scratch(offset, origin)));
    });
    listing.map_or_else(not_understood, |listing| {
        [
            values::check(&steps, &listing.cfg, function.is_kernel),
            check_timing(&listing, sm, is_stated),
        ]
        .concat()
    })
}

fn not_understood(index: usize) -> Vec<Hazard> {
    vec![Hazard::new(index, index, Cause::NotUnderstood)]
}

fn check_timing(listing: &Listing, sm: Sm, is_stated: impl Fn(ByteOffset) -> bool) -> Vec<Hazard> {
    if sm.is_before_turing() {
        // A lone `EXIT`, as in a neutralized kernel, waits for nothing on any target.
        let is_lone = |it: &Block| {
            it.instructions.len() == 1 && it.ending == Ending::Exit && !it.is_conditional
        };
        let needs_timing = !listing.cfg.blocks().first().is_none_or(is_lone);
        return Vec::from_iter(needs_timing.then(|| Hazard::new(0, 0, Cause::NoLatencies(sm))));
    }
    let latencies = Latencies::of(sm);
    let mut hazards = scoreboards::check(listing, latencies);
    let is_stated = |index| is_stated(ByteOffset::of_index(index));
    let measure = |found| hazards.extend(too_close(found, listing, latencies));
    distances::each(listing, |op| op.is_timed(latencies), is_stated, measure);
    hazards.extend(reuse::check(listing));
    remedy::complete(&mut hazards, listing);
    // Two instructions keep one hazard of each cause: of those that are too close, the shortest path's.
    hazards.sort_by_key(|it| match it.cause {
        Cause::TooClose { cycles, .. } => (it.later, it.earlier, cycles),
        Cause::StaleReuse(_) => (it.later, it.earlier, u8::MAX),
        _ => (it.later, it.earlier, 0),
    });
    hazards.dedup_by_key(|it| (it.later, it.earlier, discriminant(&it.cause)));
    hazards
}

fn too_close(distance: Distance, listing: &Listing, latencies: &Latencies) -> Option<Hazard> {
    let Distance { earlier, later, dependency, cycles, stated } = distance;
    let ((tie, file), ops) = (dependency.tie(), &listing.ops);
    let (first, second) = (&ops[earlier].class, &ops[later].class);
    let least = latencies.least(tie, file, first, second);
    let needed =
        stated.and(file).map_or(least, |it| latencies.enough(tie, it, first, Some(second)));
    (cycles < needed).then(|| {
        let at = stated.unwrap_or(earlier);
        let remedy = Remedy::Stall(ByteOffset::of_index(at), ops[at].cycles() + needed - cycles);
        let cause = Cause::TooClose { dependency, cycles, needed, is_certain: cycles < least };
        Hazard { remedy: Some(remedy), ..Hazard::new(earlier, later, cause) }
    })
}
