//! One block: its warps in turn, its shared memory and its barriers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sass_meaning::LANES;

use crate::{
    Cause, Device, Fault, Host, Mask,
    error::Stop,
    launch::coordinates,
    members,
    program::Program,
    runtime,
    warp::{Arrival, Context, Pause, Warp},
};

/// The most instructions that a warp runs before the next one gets a chance.
const SLICE: u64 = 4096;
const BARRIERS: usize = 16;

/// What all blocks of a launch share.
pub(crate) struct Grid<'g, 'a> {
    pub program: &'g Program<'a>,
    pub host: &'g dyn Host,
    pub steps: AtomicU64,
}

pub(crate) struct Block {
    number: u64,
    index: [u32; 3],
    warps: Vec<Warp>,
    shared: Vec<u32>,
    barriers: [Barrier; BARRIERS],
    steps: u64,
    /// The warp that runs next, in the round that is under way.
    next: usize,
    /// The count of steps when that round began.
    round_start: u64,
}

/// One of the block's named barriers. Its masks have a bit for each warp.
#[derive(Clone, Copy, Default)]
struct Barrier {
    arrived: Mask,
    waiting: Mask,
    arrivals: u32,
    threads: u32,
    votes: u32,
}

/// How a round ended.
pub(crate) enum Round {
    Finished,
    /// It has more to do.
    Unfinished,
    /// It can go on only while no other block runs.
    WantsTurn,
    /// It has its turn, and these lanes of the next warp call the runtime's function at this address.
    Calls(Mask, u64),
}

impl Block {
    pub fn new(program: &Program<'_>, number: u64) -> Self {
        let index = coordinates(number, program.launch.grid);
        let warps = program.launch.threads().div_ceil(LANES as u32);
        Self {
            number,
            index,
            warps: (0..warps).map(|warp| Warp::new(program, index, warp)).collect(),
            shared: vec![0; program.setup.shared.end.div_ceil(4) as usize],
            barriers: Default::default(),
            steps: 0,
            next: 0,
            round_start: 0,
        }
    }

    /// Gives each warp one slice, or goes on with the round that was cut short.
    pub fn run_round(
        &mut self,
        grid: &Grid<'_, '_>,
        device: &Device,
        has_turn: bool,
    ) -> Result<Round, Box<Fault>> {
        let (before, most) = (self.steps, grid.program.launch.max_steps);
        let last_step = before.saturating_add(most.saturating_sub(grid.steps.load(Relaxed)));
        let round = self.run_warps(grid, device, has_turn, last_step);
        // Blocks that run side by side may each stay within what is left, and exceed it together.
        let total = grid.steps.fetch_add(self.steps - before, Relaxed) + (self.steps - before);
        match round {
            Ok(_) if total > most => {
                Err(self.fault(grid, (Cause::Steps(most), self.warps[self.next].latest.1)))
            }
            Ok(round) => Ok(round),
            Err(stop) => Err(self.fault(grid, *stop)),
        }
    }

    fn run_warps(
        &mut self,
        grid: &Grid<'_, '_>,
        device: &Device,
        has_turn: bool,
        last_step: u64,
    ) -> Result<Round, Stop> {
        loop {
            let (warp, mut context) = self.parts(grid, device, has_turn);
            let until = (context.steps + SLICE).min(last_step.saturating_add(1));
            let pause = warp.run(&mut context, until);
            self.steps = context.steps;
            match pause? {
                _ if self.steps > last_step => return Ok(Round::Unfinished),
                Pause::Calls(lanes, address) if has_turn => {
                    return Ok(Round::Calls(lanes, address));
                }
                Pause::WantsTurn | Pause::Calls(..) => return Ok(Round::WantsTurn),
                Pause::Idle => self.arrive(),
                Pause::Preempted => {}
            }
            self.next = (self.next + 1) % self.warps.len();
            if self.next == 0 {
                return self.end_round();
            }
        }
    }

    fn end_round(&mut self) -> Result<Round, Stop> {
        let has_moved = std::mem::replace(&mut self.round_start, self.steps) != self.steps;
        let mut waiting =
            self.warps.iter().enumerate().filter_map(|(nth, warp)| Some((nth, warp.waiting_at()?)));
        match waiting.next() {
            None => Ok(Round::Finished),
            Some(_) if has_moved => Ok(Round::Unfinished),
            Some((nth, (at, lane))) => {
                (self.next, self.warps[nth].latest) = (nth, (at, lane));
                Err((Cause::Deadlock, lane).into())
            }
        }
    }

    /// Notes where the current warp has stopped, and opens each barrier that lacks nobody now.
    fn arrive(&mut self) {
        let own = 1 << self.next;
        if let Some(Arrival { barrier, threads, votes, waits }) =
            self.warps[self.next].take_arrival()
        {
            let barrier = &mut self.barriers[barrier as usize % BARRIERS];
            barrier.arrived |= own;
            barrier.arrivals += LANES as u32;
            barrier.threads = threads;
            barrier.votes += votes;
            match waits {
                true => barrier.waiting |= own,
                false => self.warps[self.next].pass_barrier(None),
            }
        }
        let warps = self.warps.iter().enumerate();
        let live = warps.fold(0, |live, (nth, warp)| live | Mask::from(!warp.has_exited()) << nth);
        for barrier in self.barriers.iter_mut().filter(|barrier| barrier.arrived != 0) {
            // No barrier waits for a warp that has exited.
            if (1..=barrier.arrivals).contains(&barrier.threads) || live & !barrier.arrived == 0 {
                let Barrier { waiting, votes, .. } = std::mem::take(barrier);
                members(waiting).for_each(|nth| self.warps[nth].pass_barrier(Some(votes)));
            }
        }
    }

    /// Does what [`Round::Calls`] asked for.
    pub fn call_runtime(
        &mut self,
        grid: &Grid<'_, '_>,
        device: &mut Device,
        lanes: Mask,
        address: u64,
    ) -> Result<(), Box<Fault>> {
        let mut call = || -> Result<(), Stop> {
            for lane in members(lanes) {
                let (warp, context) = self.parts(grid, device, true);
                let request = runtime::request(address, warp, lane, &context)
                    .map_err(|cause| (cause, lane))?;
                let cost = request.steps();
                let result = request.serve(device, grid.host).map_err(|cause| (cause, lane))?;
                runtime::answer(&mut self.warps[self.next], lane, result);
                self.steps += cost;
                grid.steps.fetch_add(cost, Relaxed);
            }
            self.warps[self.next].return_to(runtime::return_address(), grid.program)
        };
        call().map_err(|stop| self.fault(grid, *stop))
    }

    fn parts<'c, 'a>(
        &'c mut self,
        grid: &'c Grid<'_, 'a>,
        device: &'c Device,
        has_turn: bool,
    ) -> (&'c mut Warp, Context<'c, 'a>) {
        let context = Context {
            program: grid.program,
            device,
            host: grid.host,
            shared: &mut self.shared,
            block: self.index,
            block_number: self.number,
            steps: self.steps,
            has_turn,
        };
        (&mut self.warps[self.next], context)
    }

    /// Names the current warp's latest instruction.
    fn fault(&self, grid: &Grid<'_, '_>, (cause, lane): (Cause, usize)) -> Box<Fault> {
        let warp = &self.warps[self.next];
        let (at, _) = warp.latest;
        Box::new(Fault {
            cause,
            site: grid.program.site(at),
            thread: warp.thread(grid.program, self.index, lane),
        })
    }
}
