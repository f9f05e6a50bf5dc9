//! Variable latencies: which scoreboards an instruction sets, and which it waits for.
//!
//! There are only six, and a wait lasts until all users of a scoreboard are done. So sharing one is
//! always right, and the choice is by an estimate of the cycles that it would waste.

use std::{cell::LazyCell, cmp::Reverse};

use sass_isa::{Scoreboard, semantics::Kind};
use sass_latency::Queue;

use super::{
    Scheduler,
    flight::{Access, Flight, Trace},
    node::{Mask, Node, Standing, members},
};
use crate::in_flight::SCOREBOARDS;

/// Guesses at the cycles of an access that may go to DRAM, of any other that has a result, and of the
/// reading of sources.
const LONG: u16 = 800;
const SHORT: u16 = 48;
const SOURCES: u16 = 20;
/// Long flights keep off these scoreboards, so that short ones never have to share with them.
const FOR_SHORT_FLIGHTS: Mask = 0b11;
/// What it costs, in the same unit, to change the word of an instruction that was not edited.
const DISTURBANCE: u32 = 64;

/// For each node, how long each scoreboard is expected to stay busy when control arrives.
struct BusyTimes(Vec<[u16; SCOREBOARDS]>);

impl BusyTimes {
    fn add(&mut self, scoreboard: Option<Scoreboard>, latency: u16, trace: &Trace) {
        let Some(scoreboard) = scoreboard.map(usize::from).filter(|&it| it < SCOREBOARDS) else {
            return;
        };
        for &(at, age) in &trace.trail {
            let load = &mut self.0[at][scoreboard];
            *load = remaining(latency, age).max(*load);
        }
    }
}

impl Scheduler<'_> {
    pub(super) fn place_scoreboards(&mut self) {
        let count = self.ops.len();
        (0..count).for_each(|at| self.drop_unfit_scoreboards(at));
        let mut busy = BusyTimes(vec![[0; _]; self.code.nodes.len()]);
        let accesses = (0..count).flat_map(|at| [(at, Access::Write), (at, Access::Read)]);
        let flights =
            accesses.filter_map(|(at, it)| Flight::of(&self.code, at, it, self.latencies));
        let (mut open, mut given): (Vec<_>, Vec<_>) =
            flights.partition(|it| self.code.nodes[it.from].standing == Standing::Open);

        // Instructions with no control yet choose their scoreboards around the given ones. They are
        // handled before the given ones that an edit has left without a wait, since a new
        // scoreboard may cover those too.
        given.retain(|flight| {
            let (trace, node) = (self.follow(flight), &self.code.nodes[flight.from]);
            busy.add(flight.access.own(node.control), latency(node, flight.access), &trace);
            !trace.conflicts.is_empty()
        });
        open.sort_by_key(|it| Reverse(latency(&self.code.nodes[it.from], it.access)));
        open.iter().chain(&given).for_each(|flight| self.secure(flight, &mut busy));
    }

    /// An instruction that was changed into another may have inherited a scoreboard that it cannot set.
    fn drop_unfit_scoreboards(&mut self, at: usize) {
        let node = &mut self.code.nodes[at];
        if node.standing == Standing::Inherited && node.old_index.is_none() {
            let (form, varies) =
                (self.forms.of(self.ops[at]), node.class.semantics.variable_latency);
            node.control.write_barrier.take_if(|_| !(varies && form.takes_write_barrier));
            node.control.read_barrier.take_if(|_| !(varies && form.takes_read_barrier));
        }
    }

    fn follow(&self, flight: &Flight) -> Trace {
        let nodes = &self.code.nodes;
        let old = LazyCell::new(|| {
            nodes[flight.from].old_index.map(|index| self.precedent.unawaited(index, flight.access))
        });
        let is_excused = |index| old.as_ref().is_some_and(|it| it.contains(index));
        flight.follow(&self.code, |at| nodes[at].old_index.is_some_and(is_excused))
    }

    /// Sees to it that each instruction which conflicts with `flight` waits for it.
    fn secure(&mut self, flight: &Flight, busy: &mut BusyTimes) {
        let (mut trace, Flight { from, access, .. }) = (self.follow(flight), *flight);
        let latency = latency(&self.code.nodes[from], access);
        if let Some(barrier) = self.missing_barrier(flight, &trace) {
            let cost = |&it: &usize| self.cost(it, flight, &trace, busy);
            let best = (0..SCOREBOARDS).min_by_key(cost).map(|it| it as Scoreboard);
            *barrier.barrier(&mut self.code.nodes[from].control) = best;
            trace = self.follow(flight);
        }
        for conflict in &trace.conflicts {
            let node = &mut self.code.nodes[conflict.at];
            if node.standing != Standing::Stated && node.waits() & conflict.covers == 0 {
                let soonest = members(conflict.covers).min_by_key(|&it| busy.0[conflict.at][it]);
                node.control.wait_mask |= soonest.map_or(0, |it| 1 << it);
            }
        }
        busy.add(access.own(self.code.nodes[from].control), latency, &trace);
    }

    /// Which scoreboard the instruction of `flight` should set, and does not.
    fn missing_barrier(&mut self, flight: &Flight, trace: &Trace) -> Option<Access> {
        let node = &self.code.nodes[flight.from];
        let is_uncovered = trace.conflicts.iter().any(|it| it.covers == 0);
        let is_wanted = match node.standing {
            Standing::Open => flight.access == Access::Write || !trace.conflicts.is_empty(),
            Standing::Inherited => is_uncovered,
            Standing::Stated => false,
        };
        if !is_wanted || flight.access.own(node.control).is_some() {
            return None;
        }
        let form = self.forms.of(self.ops[flight.from]);
        match flight.access {
            Access::Read if form.takes_read_barrier => Some(Access::Read),
            Access::Read if !is_uncovered => None,
            _ => form.takes_write_barrier.then_some(Access::Write),
        }
    }

    /// An estimate of the cycles that would be wasted if `flight` took this scoreboard.
    fn cost(&self, scoreboard: usize, flight: &Flight, trace: &Trace, busy: &BusyTimes) -> u32 {
        let (nodes, bit) = (&self.code.nodes, 1 << scoreboard);
        let latency = latency(&nodes[flight.from], flight.access);
        let load = |at: usize| busy.0[at][scoreboard];
        // The waits for others on its way would last until it is done as well.
        let waits = trace.trail.iter().filter(|&&(at, _)| nodes[at].waits() & bit != 0);
        let prolonged = waits.map(|&(at, age)| remaining(latency, age).saturating_sub(load(at)));
        // Its own waits would last until the others are done.
        let added = trace.conflicts.iter().filter(|it| it.awaited & bit == 0).map(|it| {
            let is_disturbed = !nodes[it.at].is_edited;
            u32::from(load(it.at).saturating_sub(remaining(latency, it.age)))
                + if is_disturbed { DISTURBANCE } else { 0 }
        });
        let penalties = [
            // An idle scoreboard is worth keeping for a flight that can share with no other.
            (load(flight.from) == 0, latency / 16),
            (latency == LONG && FOR_SHORT_FLIGHTS & bit != 0, LONG / 2),
            (self.code.counted & bit != 0, LONG),
        ];
        let penalties = penalties.into_iter().filter(|it| it.0).map(|it| u32::from(it.1));
        u32::from(prolonged.max().unwrap_or(0)) + added.max().unwrap_or(0) + penalties.sum::<u32>()
    }
}

fn latency(node: &Node, access: Access) -> u16 {
    let is_far = node.class.queue == Queue::Memory || node.class.semantics.is(Kind::Texture);
    match access {
        Access::Write if is_far => LONG,
        Access::Write => SHORT,
        Access::Read => SOURCES,
    }
}

/// The cycles that a flight still takes. They never reach 0, since only a wait proves it done.
fn remaining(latency: u16, age: u16) -> u16 {
    latency.saturating_sub(age).max(1)
}
