//! One warp: its registers, and the loop that runs its instructions.

mod arithmetic;
mod convergence;
mod memory;
mod operations;

use sass_isa::Register;
use sass_meaning::LANES;

pub(crate) use self::convergence::Arrival;
use self::convergence::{Group, Wait};
use crate::{
    Cause, Device, Host, Lanes, Mask, Thread, Traced,
    error::Stop,
    first, lanes_where,
    launch::coordinates,
    members,
    module::{Destination, Position},
    program::Program,
    step::{self, Control, FIRST_REGISTER, Slot, Source, Step, Turns, UNIFORMS, Value},
};

/// A slot's words, aligned for vector instructions.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Aligned(Lanes);

pub(crate) struct Warp {
    /// Its position in its block.
    number: u32,
    slots: Vec<Aligned>,
    uniforms: [u32; UNIFORMS],
    /// Room for the halves of three inputs that are not in slots.
    spare: [[Aligned; 2]; 3],
    /// Its lanes' stacks, word by word from the top down, as far as they have been written.
    stack: Vec<Lanes>,
    /// The lanes that have not exited, in sets that run together. The last that can run does.
    groups: Vec<Group>,
    live: Mask,
    /// The mask that each lane named when it last gathered.
    gathering: Lanes,
    /// How often its threads have yielded, and how many strong accesses they have made.
    yields: u32,
    polls: u32,
    /// The instruction that ran last, and a lane that ran it.
    pub latest: (Position, usize),
    traced: Mask,
}

/// What a warp sees of its block and its launch.
pub(crate) struct Context<'c, 'a> {
    pub program: &'c Program<'a>,
    pub device: &'c Device,
    pub host: &'c dyn Host,
    pub shared: &'c mut [u32],
    pub block: [u32; 3],
    pub block_number: u64,
    /// How many instructions the block has run. It is also the clock.
    pub steps: u64,
    /// Whether no other block runs now, so that this one may do what they could see.
    pub has_turn: bool,
}

/// Why a warp gave up the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// It can go on, after the others have had a chance.
    Preempted,
    /// All its threads have exited or wait.
    Idle,
    /// Its next instruction needs the block's turn.
    WantsTurn,
    /// These lanes call the function of the runtime at this address. They need the turn too.
    Calls(Mask, u64),
}

impl Warp {
    pub fn new(program: &Program<'_>, block: [u32; 3], number: u32) -> Self {
        let (launch, start) = (program.launch, Position::start_of(program.kernel));
        let live = lanes_where(|lane| number * LANES as u32 + (lane as u32) < launch.threads());
        let mut warp = Self {
            number,
            slots: vec![Aligned::default(); usize::from(FIRST_REGISTER) + program.setup.registers],
            uniforms: [0; _],
            spare: Default::default(),
            stack: Vec::new(),
            groups: vec![Group::new(live, start)],
            live,
            gathering: [0; _],
            yields: 0,
            polls: 0,
            latest: (start, 0),
            traced: 0,
        };
        if let Some(traced) = launch.traced.filter(|traced| traced.block == block) {
            warp.traced = live & lanes_where(|lane| warp.thread(program, block, lane) == traced);
        }
        warp
    }

    pub fn thread(&self, program: &Program<'_>, block: [u32; 3], lane: usize) -> Thread {
        let nth = u64::from(self.number) * LANES as u64 + lane as u64;
        Thread { block, index: coordinates(nth, program.launch.block) }
    }

    pub fn has_exited(&self) -> bool {
        self.live == 0
    }

    /// Runs until the block has taken `until` steps, or it cannot go on.
    pub fn run(&mut self, context: &mut Context<'_, '_>, until: u64) -> Result<Pause, Stop> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has both features.
            return unsafe { self.run_with_avx2(context, until) };
        }
        self.run_groups(context, until)
    }

    /// All that is hot is inlined into this, and so is compiled for eight lanes at a time.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    fn run_with_avx2(&mut self, context: &mut Context<'_, '_>, until: u64) -> Result<Pause, Stop> {
        self.run_groups(context, until)
    }

    #[inline(always)]
    fn run_groups(&mut self, context: &mut Context<'_, '_>, until: u64) -> Result<Pause, Stop> {
        while let Some(mut group) = self.take_runnable() {
            let pause = self.run_group(&mut group, context, until);
            self.put_back(group);
            if let Some(pause) = pause? {
                return Ok(pause);
            }
        }
        Ok(Pause::Idle)
    }

    /// Runs `group` until it splits, waits or exits, or the whole warp must pause.
    #[inline(always)]
    fn run_group(
        &mut self,
        group: &mut Group,
        context: &mut Context<'_, '_>,
        until: u64,
    ) -> Result<Option<Pause>, Stop> {
        if let Some(import) = group.calls {
            self.latest = (group.at, first(group.lanes));
            return Ok(Some(Pause::Calls(group.lanes, import)));
        }
        let (program, lowest) = (context.program, first(group.lanes));
        let steps = program.steps(group.at);
        while context.steps < until {
            let at = group.at;
            let Some(step) = steps.get(at.index as usize) else {
                return Err((Cause::Jump(at.address()), lowest).into());
            };
            self.latest = (at, lowest);
            let step = step.get_or_init(|| program.translate(at).into());
            let step = step.as_ref().as_ref().map_err(|cause| (cause.clone(), lowest))?;
            let lanes = match step.guard {
                None => group.lanes,
                Some((predicate, true)) => group.lanes & self.truths(predicate),
                Some((predicate, false)) => group.lanes & !self.truths(predicate),
            };
            if step.is_seen_by_grid && !context.has_turn && lanes != 0 {
                return Ok(Some(Pause::WantsTurn));
            }
            context.steps += 1;
            group.at.index += 1;
            if group.lanes & self.traced != 0 {
                self.run_traced(step, lanes, context)?;
            } else if lanes != 0 {
                self.run_step(step, lanes, context)?;
            }
            match step.control {
                _ if lanes == 0 => {}
                Some(control) => {
                    let (before, pause) =
                        (group.lanes, self.control(control, group, lanes, program)?);
                    let goes_on = group.lanes == before
                        && group.at.function == at.function
                        && group.can_step();
                    if pause.is_some() || !goes_on {
                        return Ok(pause);
                    }
                }
                None if step.is_strong => return Ok(Some(self.poll(group))),
                None => {}
            }
        }
        Ok(Some(Pause::Preempted))
    }

    #[inline(always)]
    fn run_step(
        &mut self,
        step: &Step<'_>,
        lanes: Mask,
        context: &mut Context<'_, '_>,
    ) -> Result<(), Stop> {
        if self.slots.len() < step.slots {
            self.slots.resize(step.slots, Aligned::default());
        }
        let mut waiting = if step.turns == Turns::FirstOnly { 1 << first(lanes) } else { lanes };
        while waiting != 0 {
            let now = if step.turns == Turns::AllAtOnce { waiting } else { 1 << first(waiting) };
            for operation in &step.operations {
                self.operate(operation, now, context)?;
            }
            waiting &= !now;
        }
        Ok(())
    }

    #[cold]
    fn run_traced(
        &mut self,
        step: &Step<'_>,
        lanes: Mask,
        context: &mut Context<'_, '_>,
    ) -> Result<(), Stop> {
        let (at, lane) = (self.latest.0, first(self.traced));
        let instruction = context.program.instruction(at).map_err(|cause| (cause, lane))?;
        let ran = lanes & self.traced != 0;
        let values = |warp: &Self, registers: &mut dyn Iterator<Item = Register>| {
            let mut values = Vec::new();
            for register in registers.filter(|&it| ran || it == instruction.guard.predicate) {
                let value = (register, warp.register(register, lane));
                values.extend((!values.contains(&value)).then_some(value));
            }
            values
        };
        let reads = values(self, &mut instruction.uses());
        let outcome = self.run_step(step, lanes, context);
        let writes =
            if ran && outcome.is_ok() { values(self, &mut instruction.defs()) } else { Vec::new() };
        context.host.trace(&Traced { site: context.program.site(at), ran, reads, writes });
        outcome
    }

    /// `group` is past the instruction already, and `lanes` are those of it whose guard held.
    #[inline(always)]
    fn control(
        &mut self,
        control: Control,
        group: &mut Group,
        lanes: Mask,
        program: &Program<'_>,
    ) -> Result<Option<Pause>, Stop> {
        let lowest = first(lanes);
        match control {
            Control::Jump { to, when } => {
                self.jump(group, lanes & self.truths(when), to, program)?
            }
            Control::Exit { when } => {
                let leaving = lanes & self.truths(when);
                group.lanes &= !leaving;
                self.live &= !leaving;
            }
            Control::Trap => return Err((Cause::Trap, lowest).into()),
            Control::Leave { barrier, when } => self.leave(barrier, lanes & self.truths(when)),
            Control::Reconverge { barrier } => self.wait(group, lanes, Wait::Convergence(barrier)),
            Control::Gather { lanes: named, how } => {
                let named = self.read(named);
                members(lanes).for_each(|lane| self.gathering[lane] = named[lane]);
                self.wait(group, lanes, Wait::Gather(how));
            }
            Control::Arrive { barrier, threads, vote, waits } => {
                let [barrier, threads] = [barrier, threads].map(|source| self.read(source)[lowest]);
                let votes = (lanes & self.truths(vote)).count_ones();
                self.wait(group, lanes, Wait::Barrier(Arrival { barrier, threads, votes, waits }));
            }
            Control::Yield => return Ok(Some(self.give_way(group))),
        }
        Ok(None)
    }

    /// Sends each of the `taken` lanes to its own address.
    #[inline(always)]
    fn jump(
        &mut self,
        group: &mut Group,
        mut taken: Mask,
        to: Value,
        program: &Program<'_>,
    ) -> Result<(), Stop> {
        while taken != 0 {
            let (address, lanes) =
                step::as_number(to).map(|address| (address, taken)).unwrap_or_else(|| {
                    let addresses = self.read_long(to);
                    let address = addresses[first(taken)];
                    (address, taken & lanes_where(|lane| addresses[lane] == address))
                });
            let moved = match program.module.destination(address) {
                Some(Destination::Instruction(at)) => Group::new(lanes, at),
                Some(Destination::Import(_)) => {
                    Group { calls: Some(address), ..Group::new(lanes, self.latest.0) }
                }
                None => return Err((Cause::Jump(address), first(lanes)).into()),
            };
            self.split(group, moved);
            taken &= !lanes;
        }
        Ok(())
    }

    /// Sends the lanes that paused for a call of the runtime to their return addresses.
    pub fn return_to(&mut self, address: Value, program: &Program<'_>) -> Result<(), Stop> {
        let Some(mut group) = self.take_runnable() else { return Ok(()) };
        let lanes = group.lanes;
        let outcome = self.jump(&mut group, lanes, address, program);
        self.put_back(group);
        outcome
    }

    /// What `register` holds in one lane. One that the kernel does not have is zero.
    pub fn register(&self, register: Register, lane: usize) -> u32 {
        match step::source_of(register) {
            Source::Slot(slot) => {
                self.slots.get(usize::from(slot)).map_or(0, |words| words.0[lane])
            }
            other => self.read(other)[lane],
        }
    }

    pub fn set_register(&mut self, register: Register, lane: usize, value: u32) {
        if let Source::Slot(slot) = step::source_of(register) {
            self.slot(slot)[lane] = value;
        }
    }

    #[inline(always)]
    fn read(&self, source: Source) -> Lanes {
        match source {
            Source::Slot(slot) => self.slots[usize::from(slot)].0,
            Source::Uniform(index) => [self.uniforms[usize::from(index)]; _],
            Source::Number(number) => [number; _],
        }
    }

    #[inline(always)]
    fn read_long(&self, [low, high]: Value) -> [u64; LANES] {
        let (low, high, mut longs) = (self.read(low), self.read(high), [0; _]);
        for lane in 0..LANES {
            longs[lane] = u64::from(low[lane]) | u64::from(high[lane]) << 32;
        }
        longs
    }

    /// The lanes in which a truth value holds.
    #[inline(always)]
    fn truths(&self, source: Source) -> Mask {
        if let Source::Number(truth) = source {
            return truth.wrapping_neg();
        }
        let truths = self.read(source);
        lanes_where(|lane| truths[lane] != 0)
    }

    #[inline(always)]
    fn slot(&mut self, slot: Slot) -> &mut Lanes {
        &mut self.slots[usize::from(slot)].0
    }
}

/// As [`Warp::read`], with no copy of a slot. Any other source is spread over `spare`.
#[inline(always)]
fn view<'w>(
    slots: &'w [Aligned],
    uniforms: &[u32],
    source: Source,
    spare: &'w mut Aligned,
) -> &'w Lanes {
    spare.0 = match source {
        Source::Slot(slot) => return &slots[usize::from(slot)].0,
        Source::Uniform(index) => [uniforms[usize::from(index)]; _],
        Source::Number(number) => [number; _],
    };
    &spare.0
}
