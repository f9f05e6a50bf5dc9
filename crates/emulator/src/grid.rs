//! Runs the blocks of a launch on all cores, with a result that does not depend on how many there are.
//!
//! Blocks without races can affect each other only through strong accesses to global memory, and
//! through the runtime. So a batch of blocks runs side by side until each has ended or has come to
//! one of those. The blocks that are left then take turns, in order and on one core. A block gives up
//! its turn after a while, and more batches join where none ends, since it may be waiting for another.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rayon::prelude::*;
use sass_cubin::Function;
use sass_meaning::LANES;

use crate::{
    Device, Error, Fault, Host, Launch, Module, Statistics,
    block::{Block, Grid, Round},
    driver::Setup,
    program::Program,
};

/// The warps that an H100 holds at once, which is the most that a barrier of the grid can wait for.
const MOST_RESIDENT_WARPS: u64 = 8448;
/// The most host memory that the blocks which wait for their turn may take, if all fill their stacks.
const MOST_RESIDENT_BYTES: u64 = 3 << 30;
/// The most that one warp's registers and temporaries take.
const BYTES_OF_WARP: u64 = 96 << 10;
const BATCHES_RESIDENT: u64 = 4;
const ROUNDS_IN_TURN: usize = 256;

impl Module<'_> {
    /// Runs `kernel`, which must be of this module's cubin, on the threads of rayon's pool.
    pub fn launch(
        &self,
        kernel: Function<'_>,
        launch: &Launch,
        device: &mut Device,
        host: &dyn Host,
    ) -> Result<Statistics, Error> {
        launch.check(kernel)?;
        let setup = Setup::new(self, kernel, launch, device)?;
        let outcome = {
            let program = Program::new(self, kernel, launch, &setup);
            let grid = Grid { program: &program, host, steps: AtomicU64::new(0) };
            grid.run(device).map(|()| Statistics { steps: grid.steps.into_inner() })
        };
        setup.release(device);
        outcome.map_err(Error::Fault)
    }
}

impl Grid<'_, '_> {
    fn run(&self, device: &mut Device) -> Result<(), Box<Fault>> {
        let (count, resident) = (self.program.launch.blocks(), self.resident_blocks());
        let (mut started, mut waiting) = (0, VecDeque::new());
        let mut has_finished_any = false;
        while started < count || !waiting.is_empty() {
            if waiting.is_empty() || !has_finished_any {
                let room = resident.div_ceil(BATCHES_RESIDENT).min(resident - waiting.len() as u64);
                let end = count.min(started + room);
                waiting.extend(self.run_side_by_side(started..end, device)?);
                started = end;
            }
            let before = waiting.len();
            for _ in 0..before {
                let Some(block) = waiting.pop_front() else { break };
                waiting.extend(self.take_turn(block, device)?);
            }
            has_finished_any = waiting.len() < before;
        }
        Ok(())
    }

    fn resident_blocks(&self) -> u64 {
        let setup = self.program.setup;
        let warps = u64::from(self.program.launch.threads()).div_ceil(LANES as u64);
        let bytes = warps * (BYTES_OF_WARP + u64::from(setup.stack_bytes) * LANES as u64)
            + u64::from(setup.shared.end);
        (MOST_RESIDENT_WARPS / warps).min(MOST_RESIDENT_BYTES / bytes).max(1)
    }

    /// Returns the blocks that want their turn, in order, or the fault of the lowest block that has one.
    fn run_side_by_side(
        &self,
        numbers: std::ops::Range<u64>,
        device: &Device,
    ) -> Result<Vec<Block>, Box<Fault>> {
        let lowest_faulty = AtomicU64::new(u64::MAX);
        let run = |number: u64| {
            let mut block = Block::new(self.program, number);
            while lowest_faulty.load(Relaxed) > number {
                match block.run_round(self, device, false) {
                    Ok(Round::Unfinished) => {}
                    Ok(Round::Finished) => break,
                    Ok(Round::WantsTurn | Round::Calls(..)) => return Some(Ok(block)),
                    Err(fault) => {
                        lowest_faulty.fetch_min(number, Relaxed);
                        return Some(Err(fault));
                    }
                }
            }
            None
        };
        let outcomes: Vec<_> =
            Vec::from_iter(numbers).into_par_iter().with_max_len(1).filter_map(run).collect();
        outcomes.into_iter().collect()
    }

    /// Returns the block unless it has finished.
    fn take_turn(
        &self,
        mut block: Block,
        device: &mut Device,
    ) -> Result<Option<Block>, Box<Fault>> {
        for _ in 0..ROUNDS_IN_TURN {
            match block.run_round(self, device, true)? {
                Round::Finished => return Ok(None),
                Round::Calls(lanes, address) => block.call_runtime(self, device, lanes, address)?,
                Round::Unfinished | Round::WantsTurn => {}
            }
        }
        Ok(Some(block))
    }
}
