//! Stalls, scoreboards and waits for new and disturbed ops.
//!
//! Inserting code only widens the distances between the compiler's instructions, so their control
//! stays right. What is left to do is threefold. A new op waits for whatever it conflicts with.
//! Whatever conflicts with a new op waits for it, at the latest where control reaches code that knows
//! nothing of it. And an instruction that is gone leaves its stall and its waits behind, since others
//! relied on them.

mod scoreboards;
mod timeline;

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_isa::{Control, semantics};

use self::{
    scoreboards::{Scoreboards, sets},
    timeline::{Issue, Timeline},
};
use crate::{
    error::{Cause, Error, Result},
    function::{BlockKind, Function},
    in_flight::{InFlight, is_warpgroup_operation},
    machine::{LatencyClass, MACHINE},
    op::{BlockId, Claim, Kind, Op},
    original::Original,
    registers::Effects,
    repairs::Repairs,
};

const LONGEST_STALL: u8 = 15;
/// A longer stall can be encoded only together with a yield.
const LONGEST_STALL_WITHOUT_YIELD: u8 = 11;

pub fn schedule(
    function: &mut Function,
    original: &Original,
    in_flight: &InFlight,
    nop: Op,
) -> Result<()> {
    let inherited = |op: &Op| op.replaces.zip(op.control).filter(|_| op.claim != Claim::Stated);
    let before: FxHashMap<_, _> = function.ops().filter_map(inherited).collect();
    let unknown = Timeline::unknown(function);
    let mut scheduler = Scheduler {
        original,
        in_flight,
        nop,
        scoreboards: Scoreboards::new(function),
        is_passed_on: vec![false; original.instructions.len()],
        timeline: Timeline::default(),
        ops: Vec::new(),
    };
    // What the edges so far bring to each new block that is still to come.
    let mut timelines = FxHashMap::<BlockId, Timeline>::default();
    let mut is_done = vec![false; function.blocks.len()];
    for &id in &function.order {
        is_done[id.index()] = true;
        let block = &function.blocks[id];
        let is_changed = |op: &Op| !op.is_intact || scheduler.removed_before(op).next().is_some();
        if block.kind == BlockKind::Given && !block.ops.iter().any(is_changed) {
            continue;
        }
        let is_new = |to: &&BlockId| function.blocks[**to].kind != BlockKind::Given;
        let new: Vec<_> = block.successors.iter().filter(is_new).copied().collect();
        let is_hot = |to: &BlockId| function.blocks[*to].kind == BlockKind::Hot;
        let exit = match new.len() {
            _ if new.iter().any(|to| is_done[to.index()]) => Exit::Clean,
            _ if block.kind == BlockKind::Cold && new.iter().any(is_hot) => Exit::Clean,
            count if count > 0 && count == block.successors.len() => Exit::Onward,
            _ => Exit::Elsewhere,
        };
        scheduler.timeline = timelines.remove(&id).unwrap_or_else(|| unknown.clone());
        scheduler.scoreboards.enter(in_flight.at_start(id));
        let ops = &mut function.blocks[id].ops;
        scheduler.block(std::mem::take(ops), exit)?;
        *ops = scheduler.ops.drain(..).collect();
        for to in new.into_iter().filter(|to| !is_done[to.index()]) {
            timelines.entry(to).or_default().merge(&scheduler.timeline);
        }
    }
    scheduler.scoreboards.cover(function, in_flight);
    let repairs = |(index, new)| Some(Repairs::between(*before.get(&index)?, new));
    function.repairs = function.ops().filter_map(inherited).filter_map(repairs).sum();
    Ok(())
}

/// Where a block leads, which decides what must be done by its end.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    /// Only to new blocks that are yet to be scheduled, and take over its timeline.
    Onward,
    /// To code that reckons with the compiler's ops, and with no new one.
    Elsewhere,
    /// To a new block that is to reckon with nothing: one that is scheduled already, or a hot one that
    /// should not wait on account of a cold one.
    Clean,
}

struct Scheduler<'a> {
    original: &'a Original<'a>,
    in_flight: &'a InFlight,
    nop: Op,
    scoreboards: Scoreboards,
    /// For each old instruction, whether it is gone and has left its stall and its waits.
    is_passed_on: Vec<bool>,
    timeline: Timeline,
    /// The current block so far.
    ops: Vec<Op>,
}

impl Scheduler<'_> {
    fn block(&mut self, ops: Vec<Op>, exit: Exit) -> Result<()> {
        let last = ops.len() - 1;
        for (index, op) in ops.into_iter().enumerate() {
            let exit = match op.kind {
                _ if index == last => Some(exit),
                Kind::Drain => Some(Exit::Onward),
                _ => op.is(semantics::Kind::Call).then_some(Exit::Elsewhere),
            };
            self.pass_on_removed(&op)?;
            if matches!(op.kind, Kind::Flush) {
                self.scoreboards.owe_all().map_err(|cause| op.error(cause))?;
                self.delay(&op, self.timeline.all_done());
            }
            if let Some(exit) = exit {
                self.scoreboards.owe_new();
                match exit {
                    Exit::Onward => {}
                    Exit::Elsewhere => self.delay(&op, self.timeline.new_done()),
                    Exit::Clean => self.delay(&op, self.timeline.all_done()),
                }
            }
            if op.has_code() {
                self.issue(op)?;
                continue;
            }
            // The next block will not know what is owed, and a pseudo-op cannot wait, so a NOP does.
            if index == last && self.scoreboards.owes() {
                self.issue(self.nop(&op))?;
            }
            if InFlight::matters(&op) {
                self.scoreboards.step(self.in_flight, &op);
            }
            self.ops.push(op);
        }
        Ok(())
    }

    /// The old instructions that stood just before `op`, and are erased, moved or disturbed.
    fn removed_before(&self, op: &Op) -> impl Iterator<Item = usize> {
        let steers = op.semantics().is_some_and(|it| it.transfers_control());
        let end = match op.kind {
            Kind::End if op.is_intact => op.origin.map(|it| it.index() + 1),
            _ => op.replaces.filter(|_| op.is_intact || steers).map(|it| it as usize),
        };
        let old = &self.original.instructions;
        let before = (0..end.unwrap_or(0).min(old.len())).rev();
        before.take_while(move |&index| !old[index].is_intact && !self.is_passed_on[index])
    }

    fn pass_on_removed(&mut self, op: &Op) -> Result<()> {
        for index in self.removed_before(op).collect::<Vec<_>>() {
            self.is_passed_on[index] = true;
            let (old, offset) = (self.original.instructions[index], ByteOffset::of_index(index));
            let error = |cause| Error { offset: Some(offset), ..op.error(cause) };
            self.scoreboards.owe_for_removed(old.control).map_err(error)?;
            self.delay(op, old.control.stall.into());
        }
        Ok(())
    }

    fn issue(&mut self, mut op: Op) -> Result<()> {
        let hands_over = op.is_call_or_return() && op.is_intact;
        let effects = if hands_over { Effects::default() } else { op.effects() };
        let mut control = match op.is_intact {
            true => op.control.unwrap_or_default(),
            false => self.control_anew(&op, &effects).map_err(|cause| op.error(cause))?,
        };
        control.wait_mask |= self.scoreboards.waits_for_new(&effects, control.wait_mask);
        // The operand cache does not see what is inserted. With a yield, these bits mean something else.
        if !control.yields && !op.semantics().is_some_and(|it| it.transfers_control()) {
            control.reuse = 0;
        }
        let issue = Issue::of(&op, effects);
        let has_new_wait =
            op.control.filter(|_| op.is_intact).map_or(0, |it| it.wait_mask) != control.wait_mask;
        self.delay(&op, self.timeline.cycles_until(&issue, has_new_wait));

        self.timeline.issue(issue, control.stall);
        match op.is_intact {
            true => self.scoreboards.step(self.in_flight, &op),
            false => self.scoreboards.add_new(control, &effects),
        }
        op.control = Some(control);
        self.ops.push(op);
        Ok(())
    }

    /// The control of a new or disturbed op, with its waits for the compiler's ops.
    fn control_anew(&mut self, op: &Op, effects: &Effects) -> Result<Control, Cause> {
        if is_warpgroup_operation(op) {
            return Err(Cause::WarpgroupInFlight);
        }
        let old = self.original.of(op).map(|old| old.control);
        let holds_warp = op.semantics().is_some_and(|it| {
            !it.is_pure() && !it.accesses_memory() && !it.is(semantics::Kind::Special)
        });
        let stall = if holds_warp { MACHINE.steering_stall } else { 1 };
        let mut control = op.control.or(old).unwrap_or(Control { stall, ..Control::default() });
        control.wait_mask |= self.scoreboards.waits_for_compiler(effects)?;

        // Where the architecture decides and no old instruction tells, a scoreboard is harmless.
        let may_vary = op.timing().class == LatencyClass::Slow && old.is_none();
        if self.in_flight.is_variable(op) || may_vary {
            let has_results = !effects.writes.is_empty() && !op.timing().has_no_results;
            if has_results && control.write_barrier.is_none() {
                control.write_barrier = Some(self.scoreboards.idle()?);
            } else if !effects.is_empty() && sets(control) == 0 {
                control.read_barrier = Some(self.scoreboards.idle()?);
            }
        }
        if sets(control) != 0 {
            control.stall = control.stall.max(MACHINE.scoreboard_delay);
        }
        Ok(control)
    }

    fn nop(&self, beside: &Op) -> Op {
        Op { position: beside.position, origin: beside.origin, ..self.nop.clone() }
    }

    /// Makes `op` issue `cycles` later: by the stall of the instruction before it, then by NOPs.
    fn delay(&mut self, op: &Op, mut cycles: u32) {
        self.timeline.wait(cycles);
        // A jump to a label skips what stands before it.
        let earlier = self.ops.iter_mut().rev().take_while(|it| !matches!(it.kind, Kind::Label(_)));
        let previous =
            earlier.into_iter().find(|it| it.has_code()).and_then(|it| it.control.as_mut());
        // A stall of 0 means something else than no stall.
        if let Some(control) = previous.filter(|it| cycles > 0 && it.stall > 0 && it.reuse == 0) {
            cycles = lengthen(control, cycles);
        }
        while cycles > 0 {
            let mut control = Control { stall: 0, ..Control::default() };
            cycles = lengthen(&mut control, cycles);
            self.ops.push(Op { control: Some(control), ..self.nop(op) });
        }
    }
}

/// Adds as many of `cycles` to the stall as fit, and returns the rest.
fn lengthen(control: &mut Control, cycles: u32) -> u32 {
    let added = cycles.min((LONGEST_STALL - control.stall).into());
    control.stall += added as u8;
    control.yields |= control.stall > LONGEST_STALL_WITHOUT_YIELD;
    cycles - added
}
