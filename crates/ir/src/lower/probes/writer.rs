//! Schedules the code of a probe as it is written out.
//!
//! All of its instructions of variable latency share one scoreboard. Nothing of its own is in
//! flight at a branch, at a label or at its end, so no other code needs to know of it.

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::{Control, Instruction, RegisterFile, Scoreboard};

use super::{
    assembler::{Assembler, Line, Mark, SECTION_START, Step},
    below, general,
};
use crate::{
    Error, Result,
    body::{Body, Op},
    lower::{
        emit::Item,
        in_flight::{SCOREBOARDS, State, Touch, UNCOVERED, WARPGROUP},
        schedule::{self, LATENCY, SCOREBOARD_DELAY, SLOW_LATENCY, STEERING_STALL},
        spill::STACK_POINTER,
    },
};

/// The latency of plain integer work, on any architecture.
const QUICK_LATENCY: u32 = 6;
const EVERY_SCOREBOARD: u8 = (1 << SCOREBOARDS) - 1;

/// How long an instruction holds on to its registers, scoreboards aside.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Quick,
    Usual,
    Slow,
}

impl Pace {
    pub fn of(instruction: &Instruction, touch: Touch) -> Self {
        let is_plain = |name: &&_| !instruction.has_modifier(name);
        let is_quick = match instruction.mnemonic() {
            "IADD3" | "ISETP" | "LEA" | "LOP3" | "MOV" | "SEL" | "SHF" | "VIADD" => true,
            "IMAD" => ["WIDE", "HI"].iter().all(is_plain) && !has_predicate(touch.writes),
            _ => false,
        };
        if is_quick && is_plain(&"64") { Self::Quick } else { Self::Usual }
    }
}

fn has_predicate(registers: RegisterSet) -> bool {
    registers.iter().any(|it| it.file.is_predicate())
}

/// What of `flight` a scoreboard is needed for: predicates are read at issue.
pub fn late(flight: Touch) -> Touch {
    static GENERAL: std::sync::LazyLock<RegisterSet> =
        std::sync::LazyLock::new(|| general(0..u8::MAX));
    Touch { reads: flight.reads & *GENERAL, ..flight }
}

#[derive(Clone, Copy)]
struct Issued {
    at: u32,
    touch: Touch,
    pace: Pace,
    is_ours: bool,
}

impl Issued {
    /// The cycle from which `line` may issue.
    fn clears(&self, line: &Line) -> u32 {
        let results = line.touch.all() & self.touch.writes;
        let overwrites = !(line.touch.writes & self.touch.reads).is_empty();
        // Only the unit that makes a predicate can take it early, and not as a guard.
        let is_near = line.pace == Pace::Quick && !results.contains(line.guard);
        match self.pace {
            _ if results.is_empty() && !overwrites => 0,
            Pace::Slow => self.at + SLOW_LATENCY,
            Pace::Quick if results.is_empty() => self.at + 2,
            Pace::Quick if is_near || !has_predicate(results) => self.at + QUICK_LATENCY,
            Pace::Usual if results.is_empty() => self.at + QUICK_LATENCY,
            _ => self.at + LATENCY,
        }
    }

    fn done_at(&self) -> u32 {
        match self.pace {
            Pace::Slow => self.at + SLOW_LATENCY,
            Pace::Quick if !has_predicate(self.touch.writes) => self.at + QUICK_LATENCY,
            _ if self.touch.writes.is_empty() => self.at + QUICK_LATENCY,
            _ => self.at + LATENCY,
        }
    }
}

/// The instructions that have issued within a block, and may not be done.
#[derive(Clone, Default)]
pub struct Timeline {
    now: u32,
    issued: Vec<Issued>,
    /// The cycle from which each scoreboard that was set can be waited for.
    settled_at: u32,
}

impl Timeline {
    /// Any op of the function may have come just before.
    pub fn at_start_of_block(body: &Body) -> Self {
        let [(_, usual), (_, slow)] = schedule::unseen(body, &vec![true; body.ops.len()]);
        let issued = [(usual, Pace::Usual), (slow, Pace::Slow)];
        let issued = issued.map(|(touch, pace)| Issued { at: 0, touch, pace, is_ours: false });
        Self { now: 0, issued: issued.into(), settled_at: SCOREBOARD_DELAY.into() }
    }

    /// Moves past an op of the compiler's.
    pub fn pass(&mut self, body: &Body, op: &Op, control: Control) {
        let touch = Touch::of(body, op);
        let is_slow = schedule::latency(op) == SLOW_LATENCY;
        let pace = if is_slow { Pace::Slow } else { Pace::of(&op.form.template, touch) };
        self.add(Issued { at: self.now, touch, pace, is_ours: false }, control.stall);
        // It may be given a scoreboard later.
        self.settled_at = self.now - u32::from(control.stall) + u32::from(SCOREBOARD_DELAY);
    }

    fn add(&mut self, issued: Issued, stall: u8) {
        self.issued.push(issued);
        self.now += u32::from(stall);
        let now = self.now;
        self.issued.retain(|it| it.done_at() > now);
    }

    pub fn slow_registers(&self) -> RegisterSet {
        let slow = self.issued.iter().filter(|it| it.pace == Pace::Slow);
        slow.fold(RegisterSet::default(), |all, it| all | it.touch.all())
    }
}

/// What a [`Writer`] leaves.
#[derive(Default)]
pub struct Written {
    pub timeline: Timeline,
    /// The registers of uncovered accesses that it has waited for.
    pub exposed: RegisterSet,
    pub calls: bool,
    pub uses_stack: bool,
}

pub struct Writer<'w, 'a> {
    assembler: &'w mut Assembler<'a>,
    /// The op that the items go with.
    op: usize,
    scoreboard: Scoreboard,
    /// The scoreboard that uncovered accesses will be given.
    spare: Scoreboard,
    theirs: State,
    theirs_at_start: State,
    ours: Option<Touch>,
    /// Waits that the next instruction must make.
    owed: u8,
    /// The general registers that may be written, where that is not all.
    confined_to: Option<RegisterSet>,
    labels: FxHashMap<String, Mark>,
    items: Vec<Item>,
    written: Written,
}

impl<'w, 'a> Writer<'w, 'a> {
    pub fn new(
        assembler: &'w mut Assembler<'a>,
        op: usize,
        scoreboard: Scoreboard,
        spare: Scoreboard,
        timeline: Timeline,
        theirs: State,
    ) -> Self {
        let written = Written { timeline, ..Written::default() };
        let (ours, owed, confined_to, labels, items) = Default::default();
        Self {
            assembler,
            op,
            scoreboard,
            spare,
            theirs,
            theirs_at_start: theirs,
            ours,
            owed,
            confined_to,
            labels,
            items,
            written,
        }
    }

    /// Writes the lines of `text`, whose placeholders are filled in.
    pub fn write(&mut self, text: &str) -> Result<()> {
        let lines = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
        let lines = lines.flat_map(|line| line.split(';')).map(str::trim);
        lines.filter(|line| !line.is_empty()).try_for_each(|line| self.write_line(line))
    }

    /// As [`write`](Self::write), for a routine, which may change only `registers` and predicates.
    pub fn confine(&mut self, registers: RegisterSet, text: &str) -> Result<()> {
        self.confined_to = Some(registers);
        self.write(text).map(|()| self.confined_to = None)
    }

    fn write_line(&mut self, text: &str) -> Result<()> {
        if let Some(name) = text.strip_suffix(':') {
            let label = self.label(name);
            if !self.assembler.place(label) {
                return Err(Error::new(format_args!("the label `{name}` stands twice")));
            }
            // A branch may have gone past any wait.
            self.theirs = self.theirs_at_start;
            return self.mark(label);
        }
        if let Some((guard, name)) = text.split_once("BRA ") {
            let label = self.label(name);
            return self.jump(guard, label);
        }
        if let Some(operands) = text.strip_prefix("CALL ").filter(|_| self.confined_to.is_none()) {
            return self.call(operands);
        }
        let line = self.assembler.line(text)?;
        let strays = |allowed| {
            (line.touch.writes - allowed).iter().any(|it| it.file != RegisterFile::Predicate)
        };
        if self.confined_to.is_some_and(strays) {
            return Err(Error::new(format_args!("`{text}` writes a register that is not saved")));
        }
        self.issue(&line, line.step)
    }

    fn label(&mut self, name: &str) -> Mark {
        *self.labels.entry(name.into()).or_insert_with(|| self.assembler.new_label())
    }

    pub fn mark(&mut self, mark: Mark) -> Result<()> {
        self.settle()?;
        self.items.push(Item::of_step(self.op, Step::Mark(mark)));
        Ok(())
    }

    pub fn jump(&mut self, guard: &str, mark: Mark) -> Result<()> {
        self.write_placed(format!("{} BRA 0x0", guard.trim()).trim(), mark)
    }

    pub fn give_back(&mut self) -> Result<()> {
        self.write_placed("RET.REL.NODEC R2 0x0", SECTION_START)
    }

    fn write_placed(&mut self, text: &str, mark: Mark) -> Result<()> {
        let line = self.assembler.placed(text)?;
        let Step::Placed { template, .. } = line.step else { unreachable!("it is read as placed") };
        self.issue(&line, Step::Placed { template, mark })
    }

    /// `CALL verdict, routine, word, taking part`. The return address and the word go in R2 and R3.
    fn call(&mut self, operands: &str) -> Result<()> {
        let operands: Vec<_> = operands.split(',').map(str::trim).collect();
        let &[verdict, name, word, takes_part] = &operands[..] else {
            return Err(Error::new("CALL takes a predicate, a routine, a number and a predicate"));
        };
        let (routine, back) = (self.assembler.routine(name)?, self.assembler.new_mark());
        let [link, answer] = [below::LINK, below::VERDICT].map(|it| self.assembler.area.slot(it));
        let stays_out = takes_part.strip_prefix('!').map_or(format!("!{takes_part}"), Into::into);
        self.write(&format!("STL.64 {link}, R2; SEL R3, RZ, {word}, {stays_out}"))?;
        self.write_placed("MOV R2, 0x0", back)?;
        self.write_placed("CALL.REL.NOINC 0x0", routine)?;
        // The routine waits for everything.
        self.expose(late(self.theirs[UNCOVERED]).all());
        self.written.calls = true;
        self.mark(back)?;
        self.write(&format!("LDL R3, {answer}; ISETP.NE.AND {verdict}, PT, R3, RZ, PT"))?;
        self.write(&format!("LDL.64 R2, {link}"))
    }

    /// Writes `instruction` with nothing else in flight, whatever used to wait for it or vouch for it.
    pub fn write_alone(&mut self, instruction: &Instruction) -> Result<()> {
        let line = self.assembler.describe(instruction)?;
        self.owed = EVERY_SCOREBOARD;
        self.expose(late(self.theirs[UNCOVERED]).all());
        self.issue(&line, line.step)
    }

    /// Starts a routine, which cannot know what its callers have in flight.
    pub fn wait_for_everything(&mut self) {
        let touch = Touch { reads: RegisterSet::all(), writes: RegisterSet::all() };
        let timeline = &mut self.written.timeline;
        timeline.issued.push(Issued { at: timeline.now, touch, pace: Pace::Slow, is_ours: true });
        self.owed = EVERY_SCOREBOARD;
    }

    fn expose(&mut self, registers: RegisterSet) {
        self.written.exposed = self.written.exposed | registers;
    }

    /// How things stand for code that the latest branch leads to.
    pub fn fork(&self) -> (Timeline, State) {
        (self.written.timeline.clone(), self.theirs)
    }

    fn issue(&mut self, line: &Line, step: Step) -> Result<()> {
        let mut control = Control { wait_mask: self.waits(line)?, ..Control::default() };
        let Timeline { issued, settled_at, .. } = &self.written.timeline;
        let ready =
            |it: &Issued| if line.steers && it.is_ours { it.done_at() } else { it.clears(line) };
        let settled = (control.wait_mask != 0).then_some(*settled_at);
        self.delay_until(issued.iter().map(ready).chain(settled).max().unwrap_or(0))?;

        if line.steers {
            control.stall = STEERING_STALL;
        } else if line.is_variable && !line.touch.all().is_empty() {
            let barrier = match line.has_results {
                true => &mut control.write_barrier,
                false => &mut control.read_barrier,
            };
            (*barrier, control.stall) = (Some(self.scoreboard), SCOREBOARD_DELAY);
            self.ours.get_or_insert_default().add(late(line.touch));
        }
        self.items.push(Item { control, ..Item::of_step(self.op, step) });
        let (touch, pace, timeline) = (line.touch, line.pace, &mut self.written.timeline);
        timeline.add(Issued { at: timeline.now, touch, pace, is_ours: true }, control.stall);
        self.written.uses_stack |= touch.all().contains(STACK_POINTER);
        Ok(())
    }

    /// The scoreboards that `line` must wait for, which are then taken to be clear.
    fn waits(&mut self, line: &Line) -> Result<u8> {
        let mut mask = std::mem::take(&mut self.owed);
        let conflicts = |flight| line.touch.conflicts(late(flight));
        if self.ours.is_some_and(|ours| line.steers || !conflicts(ours).is_empty()) {
            mask |= 1 << self.scoreboard;
        }
        if !conflicts(self.theirs[WARPGROUP]).is_empty() {
            return Err(Error::new("a warpgroup's matrix operation cannot be waited for here"));
        }
        let uncovered = conflicts(self.theirs[UNCOVERED]);
        if !uncovered.is_empty() {
            self.expose(uncovered);
            mask |= 1 << self.spare;
            let Touch { reads, writes } = self.theirs[UNCOVERED];
            self.theirs[UNCOVERED] = Touch { reads: reads - uncovered, writes: writes - uncovered };
        }
        for (scoreboard, flight) in self.theirs[..SCOREBOARDS].iter_mut().enumerate() {
            if mask >> scoreboard & 1 == 1 || !conflicts(*flight).is_empty() {
                (mask, *flight) = (mask | 1 << scoreboard, Touch::default());
            }
        }
        self.ours.take_if(|_| mask >> self.scoreboard & 1 == 1);
        Ok(mask)
    }

    /// Lengthens the stall of the instruction before, and then adds NOPs.
    fn delay_until(&mut self, cycle: u32) -> Result<()> {
        let mut cycles = cycle.saturating_sub(self.written.timeline.now);
        self.written.timeline.now += cycles;
        let previous = self.items.last_mut().filter(|it| !matches!(it.step, Some(Step::Mark(_))));
        if let Some(previous) = previous {
            cycles = schedule::lengthen(&mut previous.control, cycles);
        }
        while cycles > 0 {
            let mut control = Control { stall: 0, ..Control::default() };
            cycles = schedule::lengthen(&mut control, cycles);
            let step = self.assembler.line("NOP")?.step;
            self.items.push(Item { control, ..Item::of_step(self.op, step) });
        }
        Ok(())
    }

    /// Lets all of our own instructions finish.
    fn settle(&mut self) -> Result<()> {
        if self.ours.is_some() {
            self.owed |= 1 << self.scoreboard;
            self.write("NOP")?;
        }
        let ours = self.written.timeline.issued.iter().filter(|it| it.is_ours);
        self.delay_until(ours.map(Issued::done_at).max().unwrap_or(0))
    }

    pub fn finish(mut self, items: &mut Vec<Item>) -> Result<Written> {
        self.settle()?;
        items.append(&mut self.items);
        Ok(self.written)
    }
}
