//! Fixed latencies: the cycles that must lie between instructions that depend on each other.

use sass_analysis::RegisterSet;
use sass_isa::{Control, RegisterFile};
use sass_latency::{ARMING_DELAY, HORIZON, SCOREBOARD_DELAY, Tie, Trait};

use super::{
    Scheduler,
    node::{Mask, Node, Standing, sets},
};
use crate::registers::GENERAL;

pub const LONGEST_STALL: u8 = 15;
/// A longer stall can be encoded only together with a yield.
const LONGEST_STALL_WITHOUT_YIELD: u8 = 11;
/// A warp that must wait longer than this for a result yields, as in the compiler's code.
const LONGEST_HOLD: u8 = 2;
/// Where a search of the paths within a latency gives up. Compiled code takes a few dozen steps.
pub const MOST_STEPS: usize = 1 << 14;

/// `control` with this stall, in a form that a word can hold.
pub fn stalling(control: Control, stall: u8) -> Control {
    match stall > LONGEST_STALL_WITHOUT_YIELD && !control.yields {
        true => Control { stall, yields: true, reuse: 0, ..control },
        false => Control { stall, ..control },
    }
}

impl Scheduler<'_> {
    /// Goes through the instructions in order, so that each is delayed no more than it must be.
    pub(super) fn place_stalls(&mut self) {
        let (mut path, mut branches) = (Vec::new(), Vec::new());
        for node in &mut self.code.nodes {
            let is_changed = node.standing == Standing::Inherited && node.old_index.is_none();
            if is_changed && node.class.semantics.transfers_control() {
                node.control.stall = node.control.stall.max(node.class.stall);
            }
        }
        for later in 0..self.ops.len() {
            if self.code.nodes[later].has_code {
                self.delay(later, &mut path, &mut branches);
            }
        }
        for node in self.code.nodes.iter_mut().filter(|it| it.standing == Standing::Open) {
            node.control.yields |= node.control.stall > LONGEST_HOLD.max(node.class.stall);
        }
    }

    /// Follows each path back from `later`, and lengthens it wherever it is too short.
    ///
    /// `path` holds the nodes so far, and `branches` those still to come, each with the length of the
    /// path that leads to it.
    fn delay(&mut self, later: usize, path: &mut Vec<usize>, branches: &mut Vec<(usize, usize)>) {
        path.clear();
        branches.clear();
        branches.extend(self.code.graph.predecessors(later).iter().map(|&it| (it, 0)));
        let mut cycles = 0;
        for step in 0..2 * MOST_STEPS {
            let Some((earlier, length)) = branches.pop() else { break };
            if length < path.len() {
                path.truncate(length);
                cycles = path.iter().map(|&it| self.code.nodes[it].cycles()).sum();
            }
            path.push(earlier);
            cycles += self.code.nodes[earlier].cycles();
            if cycles < HORIZON.into() {
                // Where the paths are too many to look at, each of the rest is made long enough for anything.
                let needed = if step < MOST_STEPS {
                    self.needed(path, later, cycles)
                } else {
                    HORIZON.into()
                };
                cycles += self.lengthen(path, needed.saturating_sub(cycles) as u8);
                let before = self.code.graph.predecessors(earlier).iter();
                branches.extend(before.map(|&it| (it, length + 1)));
            }
        }
    }

    /// The cycles that `path` must take from its earliest node to `later`, if more than its `cycles`.
    fn needed(&self, path: &[usize], later: usize, cycles: u32) -> u32 {
        let nodes = &self.code.nodes;
        let (first, second) = (&nodes[path[path.len() - 1]], &nodes[later]);
        let counted = |node: &Node| node.depbar.map_or(0, |it| 1 << it.scoreboard);
        let awaits = |first: Control, waits: Mask| sets(first) & (waits | counted(second)) != 0;
        let settling = if awaits(first.control, second.waits()) { SCOREBOARD_DELAY } else { 0 };
        let needed = self.latency(first, second).max(settling).into();
        match first.old_index.zip(second.old_index).filter(|_| needed > cycles) {
            Some((old_first, old_second)) => {
                let is_new_wait = !awaits(first.given, second.given.wait_mask);
                let least = if is_new_wait { settling.into() } else { 0 };
                // What the user has taken from a stall is not made up for elsewhere.
                let shortfall = path.iter().map(|&it| u32::from(nodes[it].shortfall)).sum();
                let old = self.precedent.distance(old_first, old_second, needed);
                old.saturating_sub(shortfall).max(least)
            }
            None => needed,
        }
    }

    fn latency(&self, first: &Node, second: &Node) -> u8 {
        let (class, Some(later)) = (&first.class, Some(&second.class).filter(|_| first.has_code))
        else {
            return 0;
        };
        let held = match later.semantics.is_pure() {
            true => 0,
            false if class.has(Trait::Arms) && later.has(Trait::NeedsArmed) => ARMING_DELAY,
            false => class.stall,
        };
        let is_guard_overwritten = first.guard.is_some_and(|it| second.effects.writes.contains(it));
        let is_guard_written = second.guard.is_some_and(|it| first.effects.writes.contains(it));
        let conflicts = !second.effects.conflicts(&first.effects).is_empty();
        match conflicts || is_guard_overwritten || is_guard_written || second.drains {
            true => held.max(self.register_latency(first, second)),
            false => held,
        }
    }

    fn register_latency(&self, first: &Node, second: &Node) -> u8 {
        let is_queued = first.is_variable(self.latencies) || first.is_warpgroup_operation();
        let (mut sources, results) = match is_queued && !first.class.has(Trait::MayBeFixed) {
            true => (first.effects.reads - *GENERAL, RegisterSet::default()),
            false => (first.effects.reads, first.effects.writes),
        };
        sources.extend(first.guard);
        let ties = [
            (Tie::Read, results & second.effects.reads),
            (Tie::Guard, results & second.guard.into_iter().collect()),
            (Tie::Rewrite, results & second.effects.writes),
            (Tie::Overwrite, sources & second.effects.writes),
        ];
        // Anything may follow an instruction that drains.
        let drained = [(Tie::Read, results), (Tie::Overwrite, sources)];
        let longest = |(tie, registers): (Tie, RegisterSet), later| {
            let files = RegisterFile::ALL.into_iter().filter(|&it| registers.count(it) > 0);
            files.map(|file| self.latencies.enough(tie, file, &first.class, later)).max()
        };
        let ties = ties.into_iter().filter(|it| !it.1.is_empty());
        let drained = drained.into_iter().filter(|_| second.drains);
        (ties.filter_map(|it| longest(it, Some(&second.class))))
            .chain(drained.filter_map(|it| longest(it, None)))
            .fold(0, u8::max)
    }

    /// Adds `cycles` to the stalls of `path`, which runs backwards, and returns how many it could.
    ///
    /// The cycles go first to cold code, then to words that change anyway, then to the latest
    /// instruction. `NOP`s are the last resort.
    fn lengthen(&mut self, path: &[usize], cycles: u8) -> u32 {
        if cycles == 0 {
            return 0;
        }
        let nodes = &mut self.code.nodes;
        let mut free = Vec::from_iter(
            path.iter().copied().filter(|&it| nodes[it].standing != Standing::Stated),
        );
        free.sort_by_key(|&it| {
            let node = &nodes[it];
            (!node.is_cold, !node.is_edited && node.control == node.given)
        });
        let mut missing = cycles;
        // A stall of 0 drains the pipeline, so to raise it would shorten it.
        for &at in &free {
            let control = &mut nodes[at].control;
            let added =
                if control.stall == 0 { 0 } else { missing.min(LONGEST_STALL - control.stall) };
            if added > 0 {
                (*control, missing) = (stalling(*control, control.stall + added), missing - added);
            }
        }
        if let Some(&at) = free.iter().find(|&&it| !nodes[it].class.semantics.transfers_control()) {
            nodes[at].padding += std::mem::take(&mut missing);
        }
        (cycles - missing).into()
    }
}
