//! How many cycles lie between instructions that depend on each other.

use sass_analysis::RegisterSet;
use sass_isa::Register;
use sass_latency::HORIZON;

use crate::{
    Dependency,
    timed::{Listing, Span, Timed, WARPGROUP, mask},
};

/// The paths that are followed back from one instruction. Compiled code has a handful.
const MOST_PATHS: usize = 64;

/// Two instructions that depend on each other, and the cycles between them on one path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Distance {
    pub earlier: usize,
    pub later: usize,
    pub dependency: Dependency,
    pub cycles: u8,
    /// The earliest instruction on the path whose control was stated, the later one aside.
    pub stated: Option<usize>,
}

/// A path being followed back from an instruction.
#[derive(Clone)]
struct Path {
    block: usize,
    /// The instructions of the block before this index are still to be looked at.
    end: usize,
    cycles: u8,
    /// The registers whose latest write has been passed, so that earlier accesses to them do not
    /// matter.
    settled: RegisterSet,
    /// Whether the predicate of the instruction's guard has kept its value so far.
    keeps_guard: bool,
    stated: Option<usize>,
}

/// Reports each dependency, within the horizon, on an instruction that `is_timed`, and each wait
/// that directly follows the setting of its scoreboard.
pub(crate) fn each(
    listing: &Listing,
    is_timed: impl Fn(&Timed) -> bool,
    is_stated: impl Fn(usize) -> bool,
    mut report: impl FnMut(Distance),
) {
    let is_timed: Vec<_> = listing.ops.iter().map(is_timed).collect();
    let (mut paths, blocks) = (Vec::new(), listing.cfg.blocks());
    for (block, range) in
        blocks.iter().enumerate().filter(|&(block, _)| listing.is_reachable[block])
    {
        for later in range.instructions.clone() {
            paths.push(Path {
                block,
                end: later,
                cycles: 0,
                settled: RegisterSet::default(),
                keeps_guard: true,
                stated: None,
            });
            let mut room = MOST_PATHS;
            while let Some(mut path) = paths.pop() {
                if path.follow(listing, later, &is_timed, &is_stated, &mut report) {
                    let sources = listing.graph.predecessors(path.block).iter().take(room);
                    room -= sources.len();
                    let end = |block: usize| blocks[block].instructions.end;
                    paths.extend(sources.map(|&block| Path {
                        block,
                        end: end(block),
                        ..path.clone()
                    }));
                }
            }
        }
    }
}

impl Path {
    /// Goes back to the start of the block, and returns whether that is still within the horizon.
    fn follow(
        &mut self,
        listing: &Listing,
        later: usize,
        is_timed: &[bool],
        is_stated: impl Fn(usize) -> bool,
        report: &mut impl FnMut(Distance),
    ) -> bool {
        let op = &listing.ops[later];
        let touched = op.touched();
        for earlier in (listing.cfg.blocks()[self.block].instructions.start..self.end).rev() {
            let before = &listing.ops[earlier];
            let awaited = if self.cycles == 0 { before.sets() & op.control.wait_mask } else { 0 };
            self.cycles += before.cycles();
            if self.cycles >= HORIZON {
                return false;
            }
            self.stated = is_stated(earlier).then_some(earlier).or(self.stated);
            let Self { cycles, stated, .. } = *self;
            let mut report =
                |dependency| report(Distance { earlier, later, dependency, cycles, stated });
            if awaited & !mask(Some(WARPGROUP)) != 0 {
                report(Dependency::WaitAfterSet(awaited.trailing_zeros() as u8));
            }
            if before.writes.bloom & touched != 0 || before.reads.bloom & op.writes.bloom != 0 {
                self.keeps_guard &= !before.writes.contains(op.guard.predicate);
                if !(self.keeps_guard && op.excludes(before.guard)) {
                    self.compare(before, op, is_timed[earlier], report);
                }
            }
        }
        true
    }

    fn compare(
        &mut self,
        before: &Timed,
        op: &Timed,
        is_timed: bool,
        mut report: impl FnMut(Dependency),
    ) {
        let open = |register: &Register| !self.settled.contains(*register);
        for &span in &before.reads.list {
            let overwritten =
                op.writes.overlap(span).filter(open).filter(|_| is_timed || !before.queues(span));
            overwritten
                .into_iter()
                .for_each(|register| report(Dependency::WriteAfterRead(register)));
        }
        for &span in before.writes.list.iter().filter(|_| is_timed) {
            let guard = Span::of(op.guard.predicate).and_then(|guard| guard.overlap(span));
            let found = [
                op.reads.overlap(span).filter(open).map(Dependency::ReadAfterWrite),
                guard.filter(open).map(Dependency::GuardAfterWrite),
                op.writes.overlap(span).filter(open).map(Dependency::WriteAfterWrite),
            ];
            found.into_iter().flatten().for_each(&mut report);
        }
        if before.guard.is_always() || (self.keeps_guard && before.guard == op.guard) {
            self.settled.extend(before.writes.list.iter().flat_map(|span| span.registers()));
        }
    }
}
