//! Counts how often threads enter each block, in device memory that `sass2mlir intercept` reports.

use sass_pass_sdk::{Block, Function, Op, Options, Pass, Place, Result};

/// The `count` pass.
#[derive(Debug)]
pub struct Count;

const COUNTER_BYTES: usize = size_of::<u64>();

impl Pass for Count {
    const NAME: &str = "count";

    fn new(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let starts =
            function.blocks().into_iter().filter_map(|it| Some((it, first_op(function, it)?)));
        let starts: Vec<_> = starts.collect();
        let counters = function.reserve(starts.len() * COUNTER_BYTES)?;
        for (&(block, first), address) in starts.iter().zip((counters..).step_by(COUNTER_BYTES)) {
            function.add_counter(block, address);
            increment(function, Place::Before(first), address)?;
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

fn increment(function: &mut Function, place: Place, address: u64) -> Result<()> {
    let mut inputs = Vec::new();
    for half in [address as u32, (address >> u32::BITS) as u32, 1, 0] {
        let load = function.insert(place, &format!("MOV R?, {half:#x}"), &[])?;
        inputs.extend(function.results(load));
    }
    // This form takes no descriptor, of which a function may have none.
    function.insert(place, "REDG.E.ADD.64.STRONG.GPU [R?], R?", &inputs).map(drop)
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Count);
