//! Stalls, scoreboards and waits for new and disturbed ops.
//!
//! Inserting code only widens the distances between the compiler's instructions, so their control
//! stays right. What is left to do is threefold. A new op waits for whatever it conflicts with.
//! Whatever conflicts with a new op waits for it, at the latest at the end of its block. And an
//! instruction that is gone leaves its stall and its waits behind, since others relied on them.
//! Latencies are upper bounds for all architectures: safe, and not tuned.

use std::collections::VecDeque;

use sass_analysis::RegisterSet;
use sass_isa::{Control, Scoreboard, Value, semantics::Kind};

use super::{
    emit::Item,
    in_flight::{Flights, SCOREBOARDS, State, Touch, UNCOVERED, WARPGROUP, is_slow_or_variable},
    original::Original,
};
use crate::{
    Result,
    body::{Body, Op},
    form,
};

const LONGEST_STALL: u8 = 15;
/// A longer stall can be encoded only together with a yield.
const LONGEST_STALL_WITHOUT_YIELD: u8 = 11;
/// The cycles after which any register of a fixed-latency op may be touched again.
pub const LATENCY: u32 = 15;
/// The same for matrix and double-precision ops.
pub const SLOW_LATENCY: u32 = 75;
/// A scoreboard can be waited for only this long after the op that sets it.
pub const SCOREBOARD_DELAY: u8 = 2;
/// Enough for the ops that hold up their warp, such as branches and barriers.
pub const STEERING_STALL: u8 = 6;

pub fn schedule(body: &Body, original: &Original, flights: &Flights) -> Result<Vec<Item>> {
    let is_intact = &original.is_intact;
    let counted = counted_scoreboards(body);
    let mut scheduler = Scheduler {
        body,
        original,
        is_intact,
        flights,
        counted,
        spare: spare_scoreboard(body, counted),
        unseen: unseen(body, is_intact),
        is_buried: vec![false; original.instructions.len()],
        exposed: RegisterSet::default(),
        items: Vec::with_capacity(body.ops.len()),
    };
    (0..body.blocks.len()).try_for_each(|block| scheduler.block(block))?;
    let Scheduler { mut items, exposed, spare, .. } = scheduler;
    cover(body, flights, &mut items, is_intact, exposed, spare);
    Ok(items)
}

/// An op that has issued, and may not be done.
struct Issued {
    done_at: u32,
    touch: Touch,
    is_intact: bool,
}

/// The state within one block.
#[derive(Default)]
struct Timeline {
    /// The index of the block's first item.
    first: usize,
    now: u32,
    issued: VecDeque<Issued>,
    /// What the compiler's ops have in flight.
    theirs: [State; 1],
    /// What new ops have in flight, under the scoreboards in `pending`.
    ours: [Touch; SCOREBOARDS],
    pending: u8,
    /// Waits that the next op must make.
    owed: u8,
}

struct Scheduler<'a> {
    body: &'a Body,
    original: &'a Original<'a>,
    is_intact: &'a [bool],
    flights: &'a Flights,
    /// The scoreboards whose count a `DEPBAR` compares with a number, so that it must not change.
    counted: u8,
    spare: Option<Scoreboard>,
    /// For each latency, what an op of another block may just have touched.
    unseen: [(u32, Touch); 2],
    /// The old instructions whose stalls and waits have been passed on.
    is_buried: Vec<bool>,
    /// Registers whose uncovered accesses must now set the spare scoreboard.
    exposed: RegisterSet,
    items: Vec<Item>,
}

impl Scheduler<'_> {
    fn block(&mut self, block: usize) -> Result<()> {
        let (body, ops) = (self.body, self.body.blocks[block].ops.clone());
        let is_changed =
            ops.clone().any(|op| !self.is_intact[op] || self.ghosts_before(op).next().is_some());
        if !is_changed {
            let item = |op: usize| Item::of_op(op, body.ops[op].control.unwrap_or_default());
            self.items.extend(ops.map(item));
            return Ok(());
        }
        let unseen = self.unseen.map(|(done_at, touch)| Issued { done_at, touch, is_intact: true });
        let mut line = Timeline {
            first: self.items.len(),
            issued: unseen.into(),
            theirs: [self.flights.at_start(block)],
            ..Timeline::default()
        };
        for op in ops.clone() {
            self.bury_ghosts(&mut line, op)?;
            let leaves = op + 1 == ops.end || body.ops[op].form.is(Kind::Call);
            if leaves {
                self.drain(&mut line, op);
            }
            match body.ops[op].form.kind.has_code() {
                true => self.issue(&mut line, op)?,
                false => self.pass(&mut line, op, leaves),
            }
        }
        Ok(())
    }

    /// The old instructions that stood just before `op`, and are erased, moved or disturbed.
    fn ghosts_before(&self, op: usize) -> impl Iterator<Item = usize> {
        let it = &self.body.ops[op];
        let end = match it.form.kind {
            form::Kind::FallThrough | form::Kind::Unreachable => it.origin.map(|it| it.index() + 1),
            kind if kind.has_code() && (self.is_intact[op] || kind.is_terminator()) => {
                self.original.claim(op)
            }
            _ => None,
        };
        let old = &self.original.instructions;
        let before = (0..end.unwrap_or(0).min(old.len())).rev();
        before.take_while(move |&index| !old[index].is_intact && !self.is_buried[index])
    }

    fn bury_ghosts(&mut self, line: &mut Timeline, op: usize) -> Result<()> {
        for index in self.ghosts_before(op).collect::<Vec<_>>() {
            self.is_buried[index] = true;
            let old = self.original.instructions[index];
            let barriers = mask(old.control.write_barrier) | mask(old.control.read_barrier);
            if barriers & self.counted != 0 {
                let offset = Some(sass_common::ByteOffset::of_index(index));
                let error =
                    self.body.error(op, "a DEPBAR counts on this instruction, so it must stay");
                return Err(crate::Error { offset, ..error });
            }
            if barriers != 0 {
                let vouched_for = line.theirs[0][UNCOVERED].all();
                line.owed |= self.expose(op, vouched_for)?;
            }
            line.owed |= old.control.wait_mask;
            self.delay(line, op, old.control.stall.into());
        }
        Ok(())
    }

    /// Lets everything new finish, since no other block knows of it.
    fn drain(&mut self, line: &mut Timeline, op: usize) {
        line.owed |= line.pending;
        let ours = line.issued.iter().filter(|it| !it.is_intact).map(|it| it.done_at).max();
        self.delay(line, op, ours.unwrap_or(0).saturating_sub(line.now));
    }

    /// An op with no code cannot wait, so a NOP does.
    fn pass(&mut self, line: &mut Timeline, op: usize, leaves: bool) {
        if leaves && line.owed != 0 {
            let control =
                Control { wait_mask: std::mem::take(&mut line.owed), ..Control::default() };
            self.let_scoreboards_settle(line, op, control.wait_mask);
            self.items.push(Item::nop(op, control));
        }
        self.items.push(Item::of_op(op, Control::default()));
    }

    fn issue(&mut self, line: &mut Timeline, index: usize) -> Result<()> {
        let (op, is_intact) = (&self.body.ops[index], self.is_intact[index]);
        let touch = if op.form.crosses_routines() && is_intact {
            Touch::default()
        } else {
            Touch::of(self.body, op)
        };
        let conflicts = |earlier: Touch| !touch.conflicts(earlier).is_empty();
        let mut control = match is_intact {
            true => op.control.unwrap_or_default(),
            false => self.control_anew(line, index, touch)?,
        };
        control.wait_mask |= std::mem::take(&mut line.owed);
        for (scoreboard, ours) in line.ours.iter_mut().enumerate() {
            if conflicts(*ours) || control.wait_mask >> scoreboard & 1 == 1 {
                *ours = Touch::default();
                control.wait_mask |= line.pending & 1 << scoreboard;
            }
        }
        line.pending &= !control.wait_mask;
        forget_reuse(op, &mut control);

        let earlier =
            line.issued.iter().filter(|it| !(is_intact && it.is_intact) && conflicts(it.touch));
        let ready = earlier.map(|it| it.done_at).max().unwrap_or(0);
        self.delay(line, index, ready.saturating_sub(line.now));
        self.let_scoreboards_settle(line, index, control.wait_mask);
        self.items.push(Item::of_op(index, control));
        self.record(line, index, touch, control);
        Ok(())
    }

    fn record(&self, line: &mut Timeline, index: usize, touch: Touch, control: Control) {
        let (op, is_intact) = (&self.body.ops[index], self.is_intact[index]);
        let barriers = mask(control.write_barrier) | mask(control.read_barrier);
        if !is_intact {
            line.pending |= barriers;
            let scoreboards = (0..SCOREBOARDS).filter(|it| barriers >> it & 1 == 1);
            scoreboards.for_each(|scoreboard| line.ours[scoreboard].add(touch));
        }
        if !touch.all().is_empty() {
            line.issued.push_back(Issued { done_at: line.now + latency(op), touch, is_intact });
        }
        if is_intact {
            self.flights.step(self.body, op, &mut line.theirs);
        }
        line.now += u32::from(control.stall.max(1));
        let now = line.now;
        line.issued.retain(|it| it.done_at > now);
    }

    /// The control of a new or disturbed op, with its waits for the compiler's ops.
    fn control_anew(&mut self, line: &Timeline, index: usize, touch: Touch) -> Result<Control> {
        let op = &self.body.ops[index];
        let old = self.original.claim(index).map(|it| self.original.instructions[it].control);
        let steers = op.form.semantics.is_some_and(|it| !it.is_pure() && !it.accesses_memory());
        let least = if steers { STEERING_STALL } else { 1 };
        let mut control =
            op.control.or(old).unwrap_or(Control { stall: least, ..Control::default() });

        let theirs = line.theirs[0].map(|flight| touch.conflicts(flight));
        let is_warpgroup = op.form.is(Kind::Tensor) && op.form.is(Kind::Async);
        if is_warpgroup || !theirs[WARPGROUP].is_empty() {
            return Err(self
                .body
                .error(index, "a warpgroup's matrix operation cannot be waited for here"));
        }
        control.wait_mask |= self.expose(index, theirs[UNCOVERED])?;
        for scoreboard in (0..SCOREBOARDS).filter(|&it| !theirs[it].is_empty()) {
            control.wait_mask |= 1 << scoreboard;
        }

        // Where the architecture decides, a scoreboard is harmless; but ULDC never takes one.
        let may_vary = is_slow_or_variable(op) && !op.form.is(Kind::Constant) && old.is_none();
        if self.flights.is_variable(op) || may_vary {
            if !touch.writes.is_empty() && control.write_barrier.is_none() {
                control.write_barrier = Some(self.spare(index)?);
            } else if !touch.reads.is_empty()
                && control.write_barrier.or(control.read_barrier).is_none()
            {
                control.read_barrier = Some(self.spare(index)?);
            }
        }
        if control.write_barrier.or(control.read_barrier).is_some() {
            control.stall = control.stall.max(SCOREBOARD_DELAY);
        }
        Ok(control)
    }

    /// The compiler leaves a short stall after setting a scoreboard that nothing waits on at once,
    /// which a new wait must make up for.
    fn let_scoreboards_settle(&mut self, line: &mut Timeline, op: usize, wait_mask: u8) {
        let previous = self.items.iter().rev().find(|it| it.has_code(self.body));
        let Some(&Item { control, .. }) = previous else { return };
        let sets = mask(control.write_barrier) | mask(control.read_barrier);
        if sets & wait_mask != 0 && control.stall > 0 {
            self.delay(line, op, SCOREBOARD_DELAY.saturating_sub(control.stall).into());
        }
    }

    fn spare(&self, op: usize) -> Result<Scoreboard> {
        self.spare.ok_or_else(|| self.body.error(op, "no scoreboard is free"))
    }

    /// The wait that makes sure that uncovered accesses of `registers` are done.
    fn expose(&mut self, op: usize, registers: RegisterSet) -> Result<u8> {
        if registers.is_empty() {
            return Ok(0);
        }
        self.exposed = self.exposed | registers;
        Ok(1 << self.spare(op)?)
    }

    /// Makes `op` issue `cycles` later: by the stall of the op before it, then by NOPs.
    fn delay(&mut self, line: &mut Timeline, op: usize, mut cycles: u32) {
        line.now += cycles;
        let (body, in_block) = (self.body, &mut self.items[line.first..]);
        let previous = in_block.last_mut().filter(|it| it.has_code(body) && it.control.reuse == 0);
        // A stall of 0 means something else than no stall.
        if let Some(previous) = previous.filter(|it| cycles > 0 && it.control.stall > 0) {
            cycles = lengthen(&mut previous.control, cycles);
        }
        while cycles > 0 {
            let mut control = Control { stall: 0, ..Control::default() };
            cycles = lengthen(&mut control, cycles);
            self.items.push(Item::nop(op, control));
        }
    }
}

/// Gives the `spare` scoreboard to each uncovered access of the `exposed` registers.
pub fn cover(
    body: &Body,
    flights: &Flights,
    items: &mut [Item],
    is_intact: &[bool],
    exposed: RegisterSet,
    spare: Option<Scoreboard>,
) {
    let items = items.iter_mut().filter(|item| !item.is_filler && is_intact[item.op]);
    for item in items.filter(|_| !exposed.is_empty()) {
        let op = &body.ops[item.op];
        let Some((read, written)) = flights.slots(op) else { continue };
        let touch = Touch::of(body, op);
        let is_exposed =
            |slot, registers: RegisterSet| slot == UNCOVERED && !(registers & exposed).is_empty();
        if is_exposed(written, touch.writes) {
            item.control.write_barrier = spare;
        }
        // Predicates are read at issue.
        if is_exposed(read, touch.reads.iter().filter(|it| !it.file.is_predicate()).collect()) {
            item.control.read_barrier = spare;
        }
        if Some(item.control) != op.control {
            item.control.stall = item.control.stall.max(SCOREBOARD_DELAY);
        }
    }
}

/// The operand cache does not see what is inserted. With a yield, these bits mean something else.
pub fn forget_reuse(op: &Op, control: &mut Control) {
    if !op.form.crosses_routines() && !op.form.kind.is_terminator() && !control.yields {
        control.reuse = 0;
    }
}

/// Adds as many of `cycles` to the stall as fit, and returns the rest.
pub fn lengthen(control: &mut Control, cycles: u32) -> u32 {
    let added = cycles.min((LONGEST_STALL - control.stall).into());
    control.stall += added as u8;
    control.yields |= control.stall > LONGEST_STALL_WITHOUT_YIELD;
    cycles - added
}

fn mask(scoreboard: Option<Scoreboard>) -> u8 {
    scoreboard.filter(|&it| usize::from(it) < SCOREBOARDS).map_or(0, |it| 1 << it)
}

pub fn latency(op: &Op) -> u32 {
    if is_slow_or_variable(op) && !op.form.is(Kind::Constant) { SLOW_LATENCY } else { LATENCY }
}

pub fn unseen(body: &Body, is_intact: &[bool]) -> [(u32, Touch); 2] {
    let mut unseen = [LATENCY, SLOW_LATENCY].map(|latency| (latency, Touch::default()));
    for (op, _) in body.ops.iter().zip(is_intact).filter(|(_, is_intact)| **is_intact) {
        unseen[usize::from(latency(op) == SLOW_LATENCY)].1.add(Touch::of(body, op));
    }
    unseen
}

pub fn counted_scoreboards(body: &Body) -> u8 {
    let waits =
        body.ops.iter().filter(|op| op.form.kind.mnemonic().is_some_and(|it| it == "DEPBAR"));
    let terms = waits.flat_map(|op| &op.form.template.terms);
    let named = terms.map(|term| match term.value {
        Value::Name(name) => name.strip_prefix("SB").and_then(|number| number.parse().ok()),
        _ => None,
    });
    named.fold(0, |all, scoreboard| all | mask(scoreboard))
}

/// The scoreboard that the compiler set least often. Sharing one only makes waits longer.
pub fn spare_scoreboard(body: &Body, counted: u8) -> Option<Scoreboard> {
    let controls = body.ops.iter().filter_map(|op| op.control);
    let sets = controls.flat_map(|control| [control.write_barrier, control.read_barrier]);
    let free = (0..SCOREBOARDS as u8).rev().filter(|it| counted >> it & 1 == 0);
    free.min_by_key(|&scoreboard| sets.clone().filter(|&it| it == Some(scoreboard)).count())
}
