//! Whether every instruction of variable latency is waited for.
//!
//! The state at each place is the set of reads and writes that may still be in flight. The compiler
//! often sets a scoreboard only on the last of several instructions that finish in order, so each of
//! them inherits the scoreboards of those that follow it in its queue.

use std::collections::BTreeSet;

use sass_analysis::Budget;
use sass_isa::Guard;
use sass_latency::{Latencies, Queue, Unit};

use crate::{
    Cause, Dependency, Hazard,
    timed::{Listing, Span, Timed, mask, reads_before},
};

/// [`Flight::followers`] stops counting here, which is more than any `DEPBAR` can name.
const MANY: u8 = 64;

/// A read or a write that may not have happened yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Flight {
    span: Span,
    is_write: bool,
    queue: Queue,
    /// The scoreboards that are released only after it.
    covers: u8,
    /// How many later instructions have set one of those, at least.
    followers: u8,
    /// How many more cycles it can take, where that has a bound.
    cycles_left: Option<u8>,
    guard: Guard,
    /// Whether the guard's predicate still has the value that it had.
    keeps_guard: bool,
    /// The bits of `span` and of the guard's predicate, as [`Span::bloom`] gives them.
    bloom: u64,
    /// One instruction that it may come from.
    index: usize,
}

/// The flights, with one at most for each span, direction, queue and set of scoreboards.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct State(Vec<Flight>);

pub(crate) fn check(listing: &Listing, latencies: &Latencies) -> Vec<Hazard> {
    let blocks = listing.cfg.blocks();
    let budget = Budget::new(listing.ops.len());
    let mut states = vec![State::default(); blocks.len()];
    let mut found = vec![Vec::new(); blocks.len()];
    let mut pending: BTreeSet<_> =
        (0..blocks.len()).filter(|&it| listing.is_reachable[it]).collect();
    let mut next = 0;
    while let Some(&block) = pending.range(next..).next().or(pending.first()) {
        pending.remove(&block);
        next = block + 1;
        let (mut state, range) = (states[block].clone(), blocks[block].instructions.clone());
        if budget.spend(range.len() + listing.graph.successors(block).len()).is_none() {
            return vec![Hazard::new(range.start, range.start, Cause::NotUnderstood)];
        }
        found[block].clear();
        range.for_each(|at| state.step(at, &listing.ops[at], latencies, &mut found[block]));
        for &to in listing.graph.successors(block) {
            if states[to].merge(&state, listing.ruled_out(block, to)) {
                pending.insert(to);
            }
        }
    }
    found.concat()
}

impl State {
    fn step(&mut self, index: usize, op: &Timed, latencies: &Latencies, hazards: &mut Vec<Hazard>) {
        let drained = |it: &Flight| {
            op.depbar
                .is_some_and(|(board, left)| it.covers >> board & 1 == 1 && it.followers >= left)
        };
        let touched = op.touched();
        self.0.retain_mut(|flight| {
            let is_read =
                op.empties_queues && !flight.is_write && reads_before(flight.queue, Queue::Shared);
            let is_awaited = flight.covers & op.control.wait_mask != 0 || drained(flight);
            if is_awaited || is_read || flight.cycles_left == Some(0) {
                return false;
            }
            let conflict = (flight.bloom & touched != 0).then(|| flight.conflict(op)).flatten();
            hazards.extend(conflict.map(|it| Hazard::new(flight.index, index, Cause::NoWait(it))));
            flight.pass(op);
            conflict.is_none()
        });
        if op.is_timed(latencies) {
            return;
        }
        let flight = |span: Span, is_write, covers| Flight {
            span,
            is_write,
            queue: op.class.queue,
            covers,
            followers: 0,
            cycles_left: latencies.longest(&op.class),
            guard: op.guard,
            keeps_guard: true,
            bloom: span.bloom() | op.guard_bloom(),
            index,
        };
        // A barrier has read its number and its count before the warp goes on.
        for &span in op.reads.list.iter().filter(|&&span| op.queues(span) && !op.is_barrier) {
            self.add(flight(span, false, op.sets()));
        }
        for &span in &op.writes.list {
            self.add(flight(span, true, mask(op.control.write_barrier)));
        }
    }

    /// Adds `new`, and returns whether that changed anything.
    fn add(&mut self, new: Flight) -> bool {
        let is_alike = |it: &&mut Flight| {
            (it.span, it.is_write, it.queue, it.covers)
                == (new.span, new.is_write, new.queue, new.covers)
        };
        let Some(old) = self.0.iter_mut().find(is_alike) else {
            self.0.push(new);
            return true;
        };
        let guard = if old.guard == new.guard { old.guard } else { Guard::ALWAYS };
        let keeps_guard = old.keeps_guard && new.keeps_guard;
        let followers = old.followers.min(new.followers);
        let cycles_left = old.cycles_left.max(new.cycles_left);
        let merged = Flight { followers, cycles_left, guard, keeps_guard, ..*old };
        std::mem::replace(old, merged) != merged
    }

    /// Adds the flights of `other`, but for those whose guard was false for the threads that come.
    fn merge(&mut self, other: &Self, ruled_out: Option<Guard>) -> bool {
        let has_run = |it: &&Flight| !it.keeps_guard || Some(it.guard) != ruled_out;
        other.0.iter().filter(has_run).fold(false, |changed, &flight| self.add(flight) | changed)
    }
}

impl Flight {
    fn conflict(&self, op: &Timed) -> Option<Dependency> {
        if self.keeps_guard && op.excludes(self.guard) {
            return None;
        }
        let is_in_order = self.precedes(op);
        let overwritten = op.writes.overlap(self.span).filter(|_| !is_in_order);
        if !self.is_write {
            return overwritten.map(Dependency::WriteAfterRead);
        }
        let guard = Span::of(op.guard.predicate).and_then(|guard| guard.overlap(self.span));
        // cuBLAS has `@P LDG R; @!P MOV R, RZ` twice with no wait, on a path that other predicates
        // rule out. We do not follow their values, so we let that pair pass.
        let fills_in = op.excludes(self.guard);
        let accumulates = is_in_order && op.class.unit == Unit::Tensor;
        (op.reads.overlap(self.span).filter(|_| !accumulates).map(Dependency::ReadAfterWrite))
            .or(guard.map(Dependency::GuardAfterWrite))
            .or(overwritten.filter(|_| !fills_in).map(Dependency::WriteAfterWrite))
    }

    /// Whether it happens before the same step of `op`, with no wait between the two.
    fn precedes(&self, op: &Timed) -> bool {
        op.has_variable_latency()
            && if self.is_write {
                self.queue == op.class.queue
            } else {
                reads_before(self.queue, op.class.queue)
            }
    }

    /// Updates the flight for `op`, which has issued after it.
    fn pass(&mut self, op: &Timed) {
        self.cycles_left = self.cycles_left.map(|left| left.saturating_sub(op.cycles()));
        if op.sets() & self.covers != 0 {
            self.followers = MANY.min(self.followers + 1);
        }
        if self.precedes(op) {
            self.covers |= if self.is_write { mask(op.control.write_barrier) } else { op.sets() };
        }
        self.keeps_guard &=
            op.writes.bloom & self.bloom == 0 || !op.writes.contains(self.guard.predicate);
    }
}
