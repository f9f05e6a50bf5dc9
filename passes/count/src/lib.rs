//! Counts how often threads enter each block, in device memory that `sass2mlir intercept` reports.

use sass_pass_sdk::{Block, Function, Op, Options, Pass, Place, Result};

/// The `count` pass.
#[derive(Debug)]
pub struct Count;

const COUNTER_BYTES: usize = size_of::<u64>();
/// How many copies of a function's counters there are. Additions to one line of the cache take
/// turns, so with a single copy all multiprocessors would wait for each other.
const STRIPES: u32 = 32;
const LINE_BYTES: usize = 128;

impl Pass for Count {
    const NAME: &str = "count";

    fn new(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let starts =
            function.blocks().into_iter().filter_map(|it| Some((it, first_op(function, it)?)));
        let starts: Vec<_> = starts.collect();
        let stride = (starts.len() * COUNTER_BYTES).next_multiple_of(LINE_BYTES);
        let (counters, stride) = (function.reserve(stride * STRIPES as usize)?, stride as u32);
        for (&(block, first), address) in starts.iter().zip((counters..).step_by(COUNTER_BYTES)) {
            function.add_striped_counter(block, address, STRIPES, stride);
            function.add_probe(Place::Before(first), &increment(address, stride))?;
        }
        function.describe_change(format_args!("{} blocks counted", starts.len()));
        Ok(())
    }
}

/// Where a block is counted, unless it is part of the padding after the code, which never runs.
fn first_op(function: &Function, block: Block) -> Option<Op> {
    let ops = function.ops(block);
    let is_padding = match function.successors(block)[..] {
        [] => ops.iter().all(|&op| function.mnemonic(op) == "NOP"),
        [next] => next == block && ops.len() == 1,
        _ => false,
    };
    ops.first().copied().filter(|_| !is_padding)
}

/// The first of a warp's active lanes adds their number, to the stripe of its multiprocessor.
fn increment(address: u64, stride: u32) -> String {
    let (low, high, last) = (address as u32, address >> u32::BITS, STRIPES - 1);
    // This form of `REDG` takes no memory descriptor, which a function need not have. The address
    // is in `T0` and the count in `T4`, so that they are allocated apart: a device function may
    // have two free pairs but no four registers in a row.
    format!(
        "S2R T0, SR_VIRTUALSMID; S2R T1, SR_LTMASK
        VOTE.ANY T5, PT, PT; POPC T4, T5
        LOP3.LUT Q0, RZ, T1, T5, RZ, 0xc0, !PT
        LOP3.LUT T0, T0, {last:#x}, RZ, 0xc0, !PT; MOV T1, {stride:#x}; MOV T5, RZ
        IMAD T0, T0, T1, {low:#x}; MOV T1, {high:#x}
        @!Q0 REDG.E.ADD.64.STRONG.GPU [T0], T4"
    )
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Count);
