//! Weaves probes into code that is otherwise as the compiler left it.
//!
//! A probe's code runs in line, on scratch registers. Its handler and the routines stand after the
//! function's end. A warp goes there as a whole or not at all, so no probe makes threads diverge,
//! and the barriers, shuffles and uniform registers around it work as before.

mod assembler;
mod scratch;
mod writer;

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::{Instruction, Register, RegisterFile, Scoreboard, Table, semantics::Kind};

pub use self::assembler::Step;
use self::{
    assembler::{Assembler, Mark},
    scratch::{Room, Scratch},
    writer::{Timeline, Writer},
};
use super::{
    Lowering,
    allocate::{Allocator, Budget, Tiers},
    emit::Item,
    in_flight::{Flights, SCOREBOARDS, State, Touch, UNCOVERED, WARPGROUP},
    routines::Routines,
    schedule,
    spill::SpillArea,
};
use crate::{
    Error, Function, Result,
    body::Body,
    mlir::{self, Key},
};

/// A routine may use the registers below this, but for the stack pointer and the return address.
const ROUTINE_REGISTERS: u8 = 22;

/// Where probes keep things, in bytes from the start of their [`SpillArea`].
mod below {
    pub const ARGUMENTS: u32 = 0x20;
    pub const LINK: u32 = 0x28;
    pub const BORROWED: u32 = 0x48;
    pub const PREDICATES: u32 = 0x4c;
    pub const VERDICT: u32 = 0x50;
    pub const ROUTINE: u32 = 0xa0;
    /// With room for a probe to push 16 bytes.
    pub const ALL: u32 = 0xb0;
}

/// All that was added to a function in this way.
#[derive(Default)]
pub struct Probes {
    /// By the key of the op that they stand before. One with a handler comes last.
    pub before: FxHashMap<usize, Vec<Probe>>,
    /// Each with its name.
    pub routines: Vec<(String, String)>,
    /// The first of each two registers that are theirs alone.
    pub kept: Vec<u8>,
}

pub struct Probe {
    pub code: String,
    pub handler: Option<String>,
    /// Whether it belongs to the op before.
    pub follows: bool,
}

impl Probe {
    pub fn has_handler(&self) -> bool {
        self.handler.is_some()
    }
}

/// What the items of probes refer to.
#[derive(Default)]
pub struct Woven {
    /// The instructions that name a place.
    pub templates: Vec<Instruction>,
    pub highest_register: Option<u8>,
}

/// Adds the probes of `function` to the items of `lowering`, which stand one for each op.
pub(super) fn weave(
    lowering: &mut Lowering,
    function: &Function,
    source: sass_cubin::Function,
) -> Result<()> {
    let Lowering { table, body, original, .. } = &*lowering;
    let probes = &function.probes;
    let ops = mlir::blocks(function.op()).flat_map(mlir::ops);
    let before = |op: mlir::Op| probes.before.get(&op.key()).map_or(&[][..], Vec::as_slice);
    let by_op: Vec<_> = ops.map(before).collect();

    let kept: RegisterSet = probes.kept.iter().flat_map(|&it| general(it..it + 2).iter()).collect();
    let window = general(0..if probes.routines.is_empty() { 0 } else { ROUTINE_REGISTERS });
    let budget = Budget::of(table, source).holding(table, kept | window);
    let routines = Routines::new(body);
    let flights = Flights::new(body, &routines, original);
    let allocator = Allocator::new(body, &routines, &flights, &budget);
    if !(allocator.used() & kept).is_empty() {
        return Err(Error::new("the code uses more registers than the cubin says"));
    }
    let (tiers, area) = (allocator.tiers(), SpillArea::of(body));
    let counted = schedule::counted_scoreboards(body);
    let spare = schedule::spare_scoreboard(body, counted);
    let mut weaver = Weaver {
        table,
        body,
        lowering,
        flights: &flights,
        allocator: &allocator,
        assembler: Assembler::new(
            table,
            area,
            probes.routines.iter().map(|(name, _)| name.as_str()),
        ),
        tiers: Tiers { present: tiers.present | (tiers.allotted & window), ..tiers },
        kept,
        window,
        counted,
        spare: spare.ok_or_else(|| Error::new("no scoreboard is free"))?,
        start: Timeline::at_start_of_block(body),
        exposed: RegisterSet::default(),
        items: Vec::new(),
        apart: Vec::new(),
    };
    (0..body.blocks.len()).try_for_each(|block| weaver.block(block, &by_op))?;
    probes.routines.iter().try_for_each(|(name, code)| weaver.routine(name, code))?;

    let Weaver { mut items, mut apart, assembler, exposed, spare, .. } = weaver;
    schedule::cover(body, &flights, &mut items, &original.is_intact, exposed, Some(spare));
    items.append(&mut apart);
    let extra_stack = if assembler.uses_stack() { area.extra_stack(below::ALL) } else { 0 };
    (lowering.items, lowering.woven, lowering.extra_stack) =
        (items, assembler.finish()?, extra_stack);
    Ok(())
}

fn general(numbers: std::ops::Range<u8>) -> RegisterSet {
    numbers.map(|index| Register::new(RegisterFile::General, index)).collect()
}

struct Weaver<'a> {
    table: &'a Table,
    body: &'a Body,
    lowering: &'a Lowering<'a>,
    flights: &'a Flights,
    allocator: &'a Allocator<'a>,
    assembler: Assembler<'a>,
    tiers: Tiers,
    kept: RegisterSet,
    /// What routines overwrite, having saved it.
    window: RegisterSet,
    counted: u8,
    spare: Scoreboard,
    start: Timeline,
    /// Registers whose uncovered accesses must now set the spare scoreboard.
    exposed: RegisterSet,
    items: Vec<Item>,
    /// The handlers and routines.
    apart: Vec<Item>,
}

impl<'a> Weaver<'a> {
    fn block(&mut self, block: usize, by_op: &[&[Probe]]) -> Result<()> {
        let (body, ops) = (self.body, self.body.blocks[block].ops.clone());
        if by_op[ops.clone()].iter().all(|probes| probes.is_empty()) {
            self.items.extend(&self.lowering.items[ops]);
            return Ok(());
        }
        let mut line = self.start.clone();
        let mut state = [self.flights.at_start(block)];
        for (index, dead) in ops.zip(self.allocator.dead_before(block)) {
            let (op, mut item) = (&body.ops[index], self.lowering.items[index]);
            let mut back = None;
            if !by_op[index].is_empty() && !op.form.crosses_routines() && !op.form.is(Kind::Tensor)
            {
                // Even under a guard, the op's own access shows that no matrix operation is in the way.
                let (own, Touch { reads, writes }) = (Touch::of(body, op), state[0][WARPGROUP]);
                state[0][WARPGROUP] =
                    Touch { reads: reads - own.writes, writes: writes - own.all() };
            }
            for probe in by_op[index] {
                let room = self.room(block, index, dead, &state[0], &line);
                let woven = self.probe(index, probe, &room, &state[0], &mut line);
                back = woven.map_err(|cause| body.error(index, cause.message))?;
            }
            if op.form.kind.has_code() {
                schedule::forget_reuse(op, &mut item.control);
                line.pass(body, op, item.control);
            }
            self.items.push(item);
            self.items.extend(back.map(|mark| Item::of_step(index, Step::Mark(mark))));
            self.flights.step(body, op, &mut state);
        }
        Ok(())
    }

    fn room(
        &self,
        block: usize,
        index: usize,
        dead: RegisterSet,
        state: &State,
        line: &Timeline,
    ) -> Room {
        let op = &self.body.ops[index];
        let own =
            if op.form.crosses_routines() { Touch::default() } else { Touch::of(self.body, op) };
        let untouchable = state[WARPGROUP].all() | self.allocator.returned(block);
        let in_flight = state.iter().map(|&flight| writer::late(flight).all());
        Room {
            tiers: self.tiers,
            dead,
            forbidden: own.all() | self.kept | untouchable,
            busy: in_flight.fold(line.slow_registers(), |all, it| all | it),
            has_stack: self.allocator.has_stack_at(index),
            can_call: (untouchable & self.window).is_empty(),
        }
    }

    /// Returns the mark that its handler comes back to, which belongs just after the op.
    fn probe(
        &mut self,
        index: usize,
        probe: &Probe,
        room: &Room,
        state: &State,
        line: &mut Timeline,
    ) -> Result<Option<Mark>> {
        let scratch = Scratch::choose(probe, room, self.assembler.area)?;
        let (scoreboard, spare) = (self.idle_scoreboard(state), self.spare);
        let (op, last) = (&self.body.ops[index], self.body.ops.len() - 1);
        let again = probe.has_handler().then(|| self.again(index, &scratch)).transpose()?;
        let assembler = &mut self.assembler;
        let [handler, back] = [(); 2].map(|()| assembler.new_mark());
        let mut writer = Writer::new(assembler, index, scoreboard, spare, line.clone(), *state);
        writer.write(&scratch.saves())?;
        writer.write(&scratch.fill_in(&probe.code))?;
        let mut apart = None;
        if probe.has_handler() {
            writer.write(&scratch.fill_in("VOTE.ANY Q1, Q0"))?;
            writer.jump(&scratch.fill_in("@Q1"), handler)?;
            apart = Some(writer.fork());
        }
        writer.write(&scratch.restores())?;
        let written = writer.finish(&mut self.items)?;
        *line = written.timeline;
        self.exposed = self.exposed | written.exposed;
        let (mut calls, mut uses_stack) = (written.calls, written.uses_stack);

        if let (Some(text), Some((timeline, state)), Some(again)) = (&probe.handler, apart, again) {
            let mut writer = Writer::new(assembler, last, scoreboard, spare, timeline, state);
            writer.mark(handler)?;
            writer.write(&scratch.fill_in(text))?;
            if let Some(guard) =
                self.body.operands(op).first().filter(|_| op.form.has_guard_operand)
            {
                let sign = if op.form.template.guard.negated { "" } else { "!" };
                let guard =
                    self.body.register(*guard).unwrap_or(RegisterFile::Predicate.constant());
                writer.write(
                    &scratch.fill_in(&format!("@{sign}{guard} ISETP.EQ.AND Q0, PT, RZ, RZ, PT")),
                )?;
            }
            writer.write_alone(&again)?;
            writer.write(&scratch.restores())?;
            writer.jump("", back)?;
            let written = writer.finish(&mut self.apart)?;
            self.exposed = self.exposed | written.exposed;
            (calls, uses_stack) = (calls || written.calls, uses_stack || written.uses_stack);
        }
        if uses_stack && !room.has_stack {
            return Err(Error::new("a probe needs the stack, and R1 does not point to one here"));
        }
        if calls && !room.can_call {
            return Err(Error::new("a routine's registers cannot be saved here"));
        }
        Ok(probe.has_handler().then_some(back))
    }

    /// The op once more, for the threads in which its handler leaves `Q0` false.
    fn again(&self, index: usize, scratch: &Scratch) -> Result<Instruction> {
        let (body, op) = (self.body, &self.body.ops[index]);
        if self.lowering.original.linked_offset(index).is_some() || op.form.label.is_some() {
            return Err(Error::new(
                "a relocation or a label fills it in, so it cannot be repeated",
            ));
        }
        let mut instruction = Instruction::default();
        super::emit::fill(body, op, &mut instruction);
        if instruction.guard.is_never() || instruction.guard.predicate.file.is_uniform() {
            return Err(Error::new("it cannot be skipped for some threads only"));
        }
        instruction.guard = scratch.unless_first_predicate();
        let offset = sass_common::ByteOffset(0);
        let word = self.table.encode(&instruction, offset).map_err(Error::new)?;
        self.table.decode(word, offset).ok_or_else(|| Error::new("it cannot take a guard"))
    }

    /// Sharing a scoreboard with a load in flight would make a probe wait for that load.
    fn idle_scoreboard(&self, state: &State) -> Scoreboard {
        let is_idle = |&scoreboard: &Scoreboard| {
            self.counted >> scoreboard & 1 == 0
                && state[usize::from(scoreboard)].all().is_empty()
                && (scoreboard != self.spare || state[UNCOVERED].all().is_empty())
        };
        (0..SCOREBOARDS as u8).rev().find(is_idle).unwrap_or(self.spare)
    }

    fn routine(&mut self, name: &str, code: &str) -> Result<()> {
        let (entry, last) = (self.assembler.routine(name)?, self.body.ops.len() - 1);
        let area = self.assembler.area;
        let pairs = (4..ROUTINE_REGISTERS).step_by(2).zip((0..).step_by(8));
        let pairs = pairs.map(|(number, at)| (number, area.slot(below::ROUTINE - 8 - at)));
        let saves: String = pairs.clone().map(|(it, at)| format!("STL.64 {at}, R{it}\n")).collect();
        let restores: String = pairs.map(|(it, at)| format!("LDL.64 R{it}, {at}\n")).collect();
        let [rest, verdict] = [below::ROUTINE, below::VERDICT].map(|it| area.slot(it));

        let (timeline, state) = (Timeline::default(), State::default());
        let mut writer =
            Writer::new(&mut self.assembler, last, self.spare, self.spare, timeline, state);
        let mut write = || {
            writer.mark(entry)?;
            writer.wait_for_everything();
            writer.write(&saves)?;
            writer.write(&format!("P2R R4, PR, RZ, 0x7f; MOV R5, R0; STL.64 {rest}, R4"))?;
            writer.confine(self.window - general(1..3), &Scratch::none(area).fill_in(code))?;
            writer.write(&format!("STL {verdict}, R3; LDL.64 R4, {rest}"))?;
            writer.write("R2P PR, R4, 0x7f; MOV R0, R5; MOV R3, RZ")?;
            writer.write(&restores)?;
            writer.give_back()
        };
        write().map_err(|cause| Error::new(format_args!("routine `{name}`: {cause}")))?;
        writer.finish(&mut self.apart).map(drop)
    }
}
