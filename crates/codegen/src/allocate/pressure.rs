//! Which physical registers are live, in flight or out of bounds at each op.

use std::ops::Range;

use sass_analysis::{Liveness, RegisterSet, Transfer};
use sass_isa::{Register, Value, abi::RESERVED_REGISTERS, semantics};
use sass_latency::{HORIZON, Trait};

use super::budget::Budget;
use crate::{
    calls::CallGraph,
    error::{Cause, Result},
    function::{BlockKind, Function},
    in_flight::{InFlight, WARPGROUP},
    op::{BlockId, Kind, Op},
    registers::{Effects, GENERAL, UNIFORM, general, union},
};

/// A guess at the stall of a new op, which is scheduled only after it has its registers.
const NEW_STALL: i32 = 4;
/// The registers of this many ops before a live range are likely to cost it a stall.
const RECENT_OPS: usize = 6;

/// A given block, and the new blocks that follow it.
pub struct Region<'f> {
    pub blocks: &'f [BlockId],
    /// Its ops, as indices among all ops.
    pub ops: Range<usize>,
    /// One for each op, once it has been [surveyed](Pressure::survey).
    points: Vec<Point>,
}

#[derive(Clone, Copy, Default)]
struct Point {
    /// The registers that cannot even be borrowed here, such as the op's own.
    taken: RegisterSet,
    live_after: RegisterSet,
    /// The registers of accesses in flight, which can be taken only after a wait.
    busy: RegisterSet,
}

impl<'f> Region<'f> {
    pub fn all(function: &'f Function) -> Vec<Self> {
        let mut end = 0;
        let region = |blocks: &'f [BlockId]| {
            let start = end;
            end += blocks.iter().map(|&it| function.blocks[it].ops.len()).sum::<usize>();
            Self { blocks, ops: start..end, points: Vec::new() }
        };
        let is_new = |_: &BlockId, next: &BlockId| function.blocks[*next].kind != BlockKind::Given;
        function.order.chunk_by(is_new).map(region).collect()
    }

    fn points(&mut self, ops: Range<usize>) -> &mut [Point] {
        &mut self.points[ops.start - self.ops.start..ops.end - self.ops.start]
    }

    pub fn occupy(&mut self, ops: Range<usize>, registers: RegisterSet) {
        self.points(ops).iter_mut().for_each(|point| point.taken = point.taken | registers);
    }
}

/// The registers for a live range, from the cheapest to the dearest.
pub struct Choices {
    pub free: [RegisterSet; 5],
    /// The last resort. A register of these that is not `dead` must be spilled.
    pub borrowed: [RegisterSet; 2],
    pub dead: RegisterSet,
}

pub struct Pressure<'a> {
    function: &'a Function<'a>,
    in_flight: &'a InFlight,
    budget: &'a Budget,
    liveness: Liveness,
    /// Whether all code that runs in the thread is in this section.
    is_alone: bool,
    /// The registers that the compiler or a pass has named.
    used: RegisterSet,
    /// The registers that are allocated for the whole function.
    reserved: RegisterSet,
    /// The registers that a caller or a diverged thread may hold a value in, though liveness calls
    /// them dead.
    shared: RegisterSet,
    /// The registers of the function's slow ops, any of which may just have issued where a block starts.
    slow: RegisterSet,
    /// For each block, the registers that `USETMAXREG` may have given back by its end.
    deallocated: Vec<RegisterSet>,
}

impl<'a> Pressure<'a> {
    pub fn new(
        function: &'a Function,
        calls: &CallGraph,
        in_flight: &'a InFlight,
        budget: &'a Budget,
    ) -> Self {
        let (mut used, mut slow) = (RegisterSet::default(), RegisterSet::default());
        let mut transfers = vec![Transfer::default(); calls.returning.len()];
        for (block, whole) in function.blocks.iter().zip(&mut transfers) {
            for op in &block.ops {
                let effects = op.named_effects();
                (used, *whole) = (used | effects.all(), whole.then(transfer(op, effects)));
                if is_slow(op) {
                    slow = slow | effects.all();
                }
            }
        }
        // Threads that have diverged share the uniform registers, so one path cannot tell what is dead.
        let is_alone = budget.is_kernel && !calls.calls_out;
        let mut shared = if is_alone { used & *UNIFORM } else { *UNIFORM };
        if !budget.is_kernel {
            transfers[calls.any_return()].reads = RegisterSet::all();
            shared = shared | (RegisterSet::all() - used);
        }
        let liveness = Liveness::solve(&calls.returning, &transfers);
        let (reserved, deallocated) = (budget.reserved, deallocated(function, calls));
        Self {
            function,
            in_flight,
            budget,
            liveness,
            is_alone,
            used,
            reserved,
            shared,
            slow,
            deallocated,
        }
    }

    /// Hands out for the whole function what `fit` finds among the registers that nothing uses.
    pub fn take_unused<R: Iterator<Item = Register>>(
        &mut self,
        fit: impl FnOnce(RegisterSet) -> Option<Register>,
        registers: impl FnOnce(Register) -> R,
    ) -> Option<Register> {
        let unusable = self.used | self.reserved | union(self.deallocated.iter().copied());
        let first = fit(self.budget.reachable - unusable).filter(|_| self.is_alone)?;
        self.reserved.extend(registers(first));
        Some(first)
    }

    /// Fills in the points of `region`. It fails where a probe calls a routine and cannot.
    pub fn survey(&self, region: &mut Region) -> Result<()> {
        let slow_cycles = i32::from(HORIZON);
        // The registers of slow ops, each with the cycle from which they are free.
        let (mut slow, mut now) = (vec![(self.slow, slow_cycles)], 0);
        region.points.reserve_exact(region.ops.len());
        for &id in region.blocks {
            let (block, start) = (&self.function.blocks[id], region.points.len());
            let deallocated = self.deallocated.get(id.index()).copied().unwrap_or_default();
            let (mut pending, mut busy) = (self.in_flight.at_start(id), None);
            for op in &block.ops {
                let (effects, forbidden) =
                    (op.named_effects(), pending[WARPGROUP].all() | deallocated);
                let is_routine_call = op.is(semantics::Kind::Call) && !op.is_call_or_return();
                if is_routine_call && !(forbidden & self.budget.window).is_empty() {
                    return Err(op.error(Cause::NoCall));
                }
                slow.retain(|&(_, free_from)| free_from > now);
                let waiting = *busy.get_or_insert_with(|| union(pending.iter().map(Effects::all)));
                region.points.push(Point {
                    taken: effects.all() | forbidden,
                    busy: waiting | union(slow.iter().map(|it| it.0)),
                    ..Point::default()
                });
                if InFlight::matters(op) {
                    self.in_flight.step(op, &mut pending);
                    busy = None;
                }
                if is_slow(op) {
                    slow.push((effects.all(), now + slow_cycles));
                }
                if op.has_code() && block.kind != BlockKind::Cold {
                    now += op.control.map_or(NEW_STALL, |it| it.stall.into());
                }
            }
            let mut live = self.liveness.live_out(id.index());
            for (op, point) in block.ops.iter().zip(&mut region.points[start..]).rev() {
                point.live_after = live;
                live = transfer(op, op.named_effects()).live_before(live);
            }
        }
        Ok(())
    }

    pub fn choices(&self, region: &mut Region, ops: Range<usize>) -> Choices {
        let before = ops.start.saturating_sub(RECENT_OPS).max(region.ops.start)..ops.start;
        let recent = union(region.points(before).iter().map(|it| it.taken));
        let points = region.points(ops);
        let taken = union(points.iter().map(|it| it.taken)) | self.reserved;
        let dead = RegisterSet::all() - union(points.iter().map(|it| it.live_after)) - self.shared;
        let (allotted, reachable) = (self.budget.allotted - taken, self.budget.reachable - taken);
        let (idle, busy) = (dead - points[0].busy, points[0].busy);
        let present = allotted & (self.used | self.budget.guaranteed);
        let borrowable = (present | (reachable & dead)) - *UNIFORM;
        Choices {
            free: [
                (allotted & idle) - self.used,
                (allotted & idle) - recent,
                allotted & idle,
                reachable & idle,
                reachable & dead,
            ],
            borrowed: [borrowable - busy, borrowable],
            dead,
        }
    }
}

/// Whether `op` may keep its registers in use for many cycles with no scoreboard to tell.
fn is_slow(op: &Op) -> bool {
    op.has_trait(Trait::MayBeFixed) && !op.is(semantics::Kind::Constant)
}

/// A guard that is false leaves a register as it was, whether or not the op says so.
fn transfer(op: &Op, effects: Effects) -> Transfer {
    match op.kind {
        Kind::Anchor => Transfer::default(),
        _ if op.is_guarded() => Transfer { reads: effects.reads, ..Transfer::default() },
        _ => Transfer { reads: effects.reads, kills: effects.writes },
    }
}

/// `USETMAXREG` lets a warp give registers back to its block, after which it must not touch them.
/// The list is empty for a function that never does.
fn deallocated(function: &Function, calls: &CallGraph) -> Vec<RegisterSet> {
    let beyond = |op: &Op| {
        let count = op.as_a("USETMAXREG")?.terms.iter().find_map(|term| match term.value {
            Value::Integer(count) => u32::try_from(count).ok(),
            _ => None,
        });
        let kept = count.unwrap_or(0).saturating_sub(RESERVED_REGISTERS).min(u8::MAX.into());
        Some(*GENERAL - general(0..kept as u8))
    };
    let within =
        function.blocks.iter().map(|it| it.ops.iter().filter_map(beyond).reduce(|a, b| a | b));
    if within.clone().all(|it| it.is_none()) {
        return Vec::new();
    }
    // Liveness in the reversed graph is a forward analysis, in which `reads` are what a block adds.
    let transfer = |reads| Transfer { reads, kills: RegisterSet::all() };
    let mut transfers: Vec<_> = within.map(|it| it.map(transfer).unwrap_or_default()).collect();
    transfers.resize(calls.complete.len(), Transfer::default());
    let solution = Liveness::solve(&calls.complete.reversed(), &transfers);
    (0..function.blocks.len()).map(|it| solution.live_out(it) | transfers[it].reads).collect()
}
