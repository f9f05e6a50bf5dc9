//! Variable latencies: which scoreboards an instruction sets, and which it waits for.

use sass_analysis::RegisterSet;
use sass_isa::{Control, Scoreboard, Value};

use crate::{
    error::Cause,
    function::Function,
    in_flight::{InFlight, Pending, SCOREBOARDS, UNCOVERED, WARPGROUP},
    machine::MACHINE,
    op::Op,
    registers::{Effects, GENERAL, PREDICATES},
};

/// A bit for each scoreboard.
type Mask = u8;

const ALL: Mask = (1 << SCOREBOARDS) - 1;

fn mask(scoreboard: Option<Scoreboard>) -> Mask {
    scoreboard.filter(|&it| usize::from(it) < SCOREBOARDS).map_or(0, |it| 1 << it)
}

fn members(mask: Mask) -> impl DoubleEndedIterator<Item = usize> {
    (0..SCOREBOARDS).filter(move |it| mask >> it & 1 == 1)
}

/// The scoreboards that an instruction sets.
pub fn sets(control: Control) -> Mask {
    mask(control.write_barrier) | mask(control.read_barrier)
}

#[derive(Default)]
pub struct Scoreboards {
    /// Those whose count a `DEPBAR` compares with a number, so that it must not change.
    counted: Mask,
    /// The one that the compiler set least often. Sharing one only makes waits longer.
    spare: Option<Scoreboard>,
    /// The registers whose uncovered accesses must set the spare one, since new code waits for them.
    to_cover: RegisterSet,
    /// What the compiler's ops have in flight.
    compiler: Pending,
    /// What new ops have in flight, under the scoreboards in `in_use`. None outlasts its block.
    new: [Effects; SCOREBOARDS],
    in_use: Mask,
    /// What the next instruction must wait for.
    owed: Mask,
}

impl Scoreboards {
    pub fn new(function: &Function) -> Self {
        let terms = function.ops().filter_map(|op| op.as_a("DEPBAR")).flat_map(|it| &it.terms);
        let named = terms.map(|term| match term.value {
            Value::Name(name) => name.strip_prefix("SB").and_then(|number| number.parse().ok()),
            _ => None,
        });
        let counted = named.fold(0, |all, scoreboard| all | mask(scoreboard));
        let mut uses = [0usize; SCOREBOARDS];
        let controls = function.ops().filter_map(|op| op.control);
        controls.flat_map(|it| members(sets(it))).for_each(|it| uses[it] += 1);
        let spare = members(!counted).rev().min_by_key(|&it| uses[it]).map(|it| it as Scoreboard);
        Self { counted, spare, ..Self::default() }
    }

    /// Starts a block.
    pub fn enter(&mut self, pending: Pending) {
        self.compiler = pending;
    }

    pub fn step(&mut self, in_flight: &InFlight, op: &Op) {
        in_flight.step(op, &mut self.compiler);
    }

    /// One for a new op. Sharing it with a load in flight would mean waiting for that load.
    pub fn idle(&self) -> Result<Scoreboard, Cause> {
        let is_idle = |&it: &usize| {
            self.compiler[it].is_empty()
                && (Some(it as Scoreboard) != self.spare || self.compiler[UNCOVERED].is_empty())
        };
        let idle = members(!self.counted).rfind(is_idle).map(|it| it as Scoreboard);
        idle.or(self.spare).ok_or(Cause::NoScoreboard)
    }

    /// The waits of a new op for the compiler's ops.
    pub fn waits_for_compiler(&mut self, effects: &Effects) -> Result<Mask, Cause> {
        if !effects.conflicts(&self.compiler[WARPGROUP]).is_empty() {
            return Err(Cause::WarpgroupInFlight);
        }
        let uncovered = effects.conflicts(&self.compiler[UNCOVERED]);
        let mut waits = self.wait_for_uncovered(uncovered)?;
        for it in members(ALL).filter(|&it| !effects.conflicts(&self.compiler[it]).is_empty()) {
            waits |= 1 << it;
        }
        Ok(waits)
    }

    /// The waits of any op for new ops, and those that are owed. All of these and of `others` are then
    /// taken to be made.
    pub fn waits_for_new(&mut self, effects: &Effects, others: Mask) -> Mask {
        let mut waits = std::mem::take(&mut self.owed);
        for it in members(self.in_use).filter(|&it| !effects.conflicts(&self.new[it]).is_empty()) {
            waits |= 1 << it;
        }
        for it in members(waits | others) {
            (self.new[it], self.compiler[it]) = Default::default();
        }
        self.in_use &= !(waits | others);
        waits
    }

    pub fn add_new(&mut self, control: Control, effects: &Effects) {
        // Predicates are read at issue.
        let effects = Effects { reads: effects.reads - *PREDICATES, ..*effects };
        members(sets(control)).for_each(|it| self.new[it].add(&effects));
        self.in_use |= sets(control);
    }

    pub fn owes(&self) -> bool {
        self.owed != 0
    }

    /// Has the next instruction wait for all new ops.
    pub fn owe_new(&mut self) {
        self.owed |= self.in_use;
    }

    /// Has the next instruction wait for all that may still touch a thread's registers.
    pub fn owe_all(&mut self) -> Result<(), Cause> {
        let Effects { reads, writes } = self.compiler[UNCOVERED];
        self.owed = ALL;
        self.wait_for_uncovered((reads & *GENERAL) | writes).map(drop)
    }

    /// Has the next instruction make the waits of one that is gone.
    pub fn owe_for_removed(&mut self, control: Control) -> Result<(), Cause> {
        if sets(control) & self.counted != 0 {
            return Err(Cause::CountedInstruction);
        }
        // Its scoreboard may have stood for the uncovered accesses before it in its queue.
        if sets(control) != 0 {
            self.owed |= self.wait_for_uncovered(self.compiler[UNCOVERED].all())?;
        }
        self.owed |= control.wait_mask;
        Ok(())
    }

    /// The wait after which the uncovered accesses of `registers` are done.
    fn wait_for_uncovered(&mut self, registers: RegisterSet) -> Result<Mask, Cause> {
        if registers.is_empty() {
            return Ok(0);
        }
        self.to_cover = self.to_cover | registers;
        self.compiler[UNCOVERED].retire(&Effects { writes: registers, ..Effects::default() });
        self.spare.map(|it| 1 << it).ok_or(Cause::NoScoreboard)
    }

    /// Gives the spare scoreboard to each uncovered access that new code waits for.
    pub fn cover(&self, function: &mut Function, in_flight: &InFlight) {
        for op in function.ops_mut().filter(|op| op.is_intact && !self.to_cover.is_empty()) {
            let Some((read, written)) = in_flight.slots(op) else { continue };
            let (Effects { reads, writes }, control) =
                (op.effects(), op.control.get_or_insert_default());
            let accesses = [
                (written, writes, &mut control.write_barrier),
                (read, reads - *PREDICATES, &mut control.read_barrier),
            ];
            for (slot, registers, barrier) in accesses {
                if slot == UNCOVERED && !(registers & self.to_cover).is_empty() {
                    *barrier = self.spare;
                    control.stall = control.stall.max(MACHINE.scoreboard_delay);
                }
            }
        }
    }
}
