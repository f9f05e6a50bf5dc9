//! An instruction, reduced to what its schedule depends on.

use sass_analysis::RegisterSet;
use sass_isa::{Control, Instruction, Origin, Register, Scoreboard, Value, semantics::Kind};
use sass_latency::{Class, Latencies, Trait, Unit};

use crate::{
    in_flight::SCOREBOARDS,
    op::{Claim, Op, Role},
    registers::{Effects, GENERAL, PREDICATES, UNIFORM},
};

/// A bit for each scoreboard.
pub type Mask = u8;

pub fn mask(scoreboard: Option<Scoreboard>) -> Mask {
    scoreboard.filter(|&it| usize::from(it) < SCOREBOARDS).map_or(0, |it| 1 << it)
}

pub fn members(mask: Mask) -> impl Iterator<Item = usize> {
    (0..SCOREBOARDS).filter(move |it| mask >> it & 1 == 1)
}

/// The scoreboards that an instruction sets.
pub fn sets(control: Control) -> Mask {
    mask(control.write_barrier) | mask(control.read_barrier)
}

/// How free the scheduler is with a node's control.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// The node has none yet, and the scheduler makes it.
    Open,
    /// The scheduler changes it only where an edit has invalidated it.
    Inherited,
    /// The scheduler never changes it.
    Stated,
}

#[derive(Clone)]
pub struct Node {
    /// A node with no code, which only joins edges, has the class of a `NOP`.
    pub class: Class,
    pub has_code: bool,
    /// What it does to registers, its guard aside.
    pub effects: Effects,
    pub guard: Option<Register>,
    pub is_guarded: bool,
    /// Whether all that is in flight must be done before it.
    pub drains: bool,
    pub depbar: Option<Depbar>,

    pub standing: Standing,
    /// The control that it came with.
    pub given: Control,
    pub control: Control,
    /// The cycles of the `NOP`s that are to follow it.
    pub padding: u8,
    /// The cycles by which the user has shortened its stall.
    pub shortfall: u8,

    /// The index of the old instruction that it is unchanged from, unless its control is made anew.
    pub old_index: Option<usize>,
    /// Whether its word is new or in a new place, so that changing its control costs nothing.
    pub is_edited: bool,
    pub is_cold: bool,
    /// Whether it branches from a cold block to one that is not.
    pub leaves_cold: bool,
}

/// What `DEPBAR.LE SB0, 0x2, {4,3}` waits for.
#[derive(Clone, Copy)]
pub struct Depbar {
    pub scoreboard: usize,
    /// How many of that scoreboard's latest users may still be in flight.
    pub left: u8,
    /// The scoreboards in braces, which it waits for in full.
    others: Mask,
}

impl Depbar {
    fn of(instruction: &Instruction) -> Option<Self> {
        let [first, second, ..] = &instruction.terms[..] else { return None };
        let (Value::Name(name), Value::Integer(left)) = (first.value, second.value) else {
            return None;
        };
        let scoreboard = name.strip_prefix("SB")?.parse().ok().filter(|&it| it < SCOREBOARDS)?;
        let text = instruction.to_string();
        let listed = text.split_once('{').map_or("", |(_, list)| list).chars();
        let others = listed.fold(0, |all, it| all | mask(it.to_digit(10).map(|it| it as u8)));
        Some(Self { scoreboard, left: left.try_into().ok()?, others })
    }
}

impl Node {
    /// A node with no code.
    pub fn blank(nop: &Op) -> Self {
        Self {
            class: *nop.class().expect("a NOP is understood"),
            has_code: false,
            effects: Effects::default(),
            guard: None,
            is_guarded: false,
            drains: false,
            depbar: None,
            standing: Standing::Stated,
            given: Control::default(),
            control: Control::default(),
            padding: 0,
            shortfall: 0,
            old_index: None,
            is_edited: false,
            is_cold: false,
            leaves_cold: false,
        }
    }

    pub fn of_op(op: &Op, blank: &Self) -> Self {
        let Some((template, &class)) = op.template().zip(op.class()) else { return blank.clone() };
        let mut effects = Effects::default();
        // The operands of a call stand for the callee's registers, and it drains anyway.
        let is_own = |origin| origin != Origin::Implicit || !op.is_call_or_return();
        for operand in
            op.operands.iter().filter(|it| it.origin != Origin::Guard && is_own(it.origin))
        {
            match operand.role {
                Role::Read => effects.reads.extend(operand.registers()),
                Role::Write => effects.writes.extend(operand.registers()),
                Role::Keep => {}
            }
        }
        let standing = match (op.control, op.claim) {
            (None, _) => Standing::Open,
            (_, Claim::Stated) => Standing::Stated,
            _ => Standing::Inherited,
        };
        let least = Control { stall: class.stall, yields: class.stall == 0, ..Control::default() };
        let (control, guard) =
            (op.control.unwrap_or(least), op.guard().and_then(|it| it.physical()));
        let node = Self { guard, standing, given: control, control, ..blank.clone() };
        node.with(&template.instruction, class, effects)
    }

    /// The node for instruction number `index` of the old code.
    pub fn of_instruction(instruction: &Instruction, index: usize, blank: &Self) -> Option<Self> {
        let mut effects = Effects::default();
        for effect in instruction.effects().filter(|it| it.origin != Origin::Guard) {
            effects.reads.extend(effect.reads());
            effects.writes.extend(effect.writes());
        }
        let guard = Some(instruction.guard.predicate).filter(|it| !it.is_constant());
        let control = instruction.control;
        let node = Self { guard, given: control, control, old_index: Some(index), ..blank.clone() };
        Some(node.with(instruction, Class::of(instruction)?, effects))
    }

    fn with(self, instruction: &Instruction, class: Class, mut effects: Effects) -> Self {
        if class.has(Trait::Merges) {
            let is_uniform = class.unit == Unit::Uniform;
            let merged = if is_uniform { *PREDICATES & *UNIFORM } else { *PREDICATES - *UNIFORM };
            effects.add(&Effects { reads: merged, writes: merged });
        } else if class.has(Trait::Accumulates) {
            effects.reads = effects.reads | (effects.writes & *PREDICATES);
        } else if class.has(Trait::HasNoResults) {
            effects.writes = RegisterSet::default();
        }
        Self {
            class,
            has_code: true,
            effects,
            is_guarded: !instruction.guard.is_always(),
            drains: class.has(Trait::Drains),
            depbar: class.semantics.is(Kind::Wait).then(|| Depbar::of(instruction)).flatten(),
            ..self
        }
    }

    /// The cycles from its issue to that of the next instruction, at least.
    pub fn cycles(&self) -> u32 {
        if self.has_code {
            u32::from(self.control.stall.max(1)) + u32::from(self.padding)
        } else {
            0
        }
    }

    /// The scoreboards that it waits for in full.
    pub fn waits(&self) -> Mask {
        let own = |it: Depbar| it.others | Mask::from(it.left == 0) << it.scoreboard;
        self.control.wait_mask | self.depbar.map_or(0, own)
    }

    /// Whether only a scoreboard tells when it is done. A warpgroup's operation has none.
    pub fn is_variable(&self, latencies: &Latencies) -> bool {
        let is_scoreboarded = self.class.semantics.variable_latency && sets(self.given) != 0;
        (is_scoreboarded || latencies.needs_scoreboard(&self.class))
            && !self.is_warpgroup_operation()
    }

    pub fn is_warpgroup_operation(&self) -> bool {
        let semantics = &self.class.semantics;
        semantics.is(Kind::Tensor) && semantics.is(Kind::Async) && !self.effects.writes.is_empty()
    }

    /// The sources that an instruction of variable latency reads only when it leaves its queue.
    /// Predicates are read at issue. So are uniform registers, except by uniform instructions and
    /// by unusual ones that read no general register.
    pub fn queued_sources(&self) -> RegisterSet {
        let (semantics, reads) = (&self.class.semantics, self.effects.reads);
        let is_everyday = self.class.has(Trait::InOrder) || semantics.is_pure();
        let has_general = !(reads & *GENERAL).is_empty();
        let is_queued = self.class.mnemonic.starts_with('U') || !(is_everyday || has_general);
        if is_queued { reads - *PREDICATES } else { reads & *GENERAL }
    }
}
