//! Inserts a NOP after each `every` instructions.
//!
//! It changes nothing but offsets, which makes it the test of everything that must follow them.

use std::num::NonZeroUsize;

use sass_pass_sdk::{Function, Options, Pass, Place, Result};

/// The `pad` pass.
#[derive(Debug)]
pub struct Pad {
    every: usize,
}

impl Pass for Pad {
    const NAME: &str = "pad";

    fn new(options: &Options) -> Result<Self> {
        Ok(Self { every: options.get("every")?.map_or(1, NonZeroUsize::get) })
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        // Nothing can follow a branch in its block, so each NOP goes before the next instruction.
        let followers = function.all_ops().into_iter().step_by(self.every).skip(1);
        let count = followers.len();
        for op in followers {
            function.insert(Place::Before(op), "NOP", &[])?;
        }
        function.describe_change(format_args!(
            "{count} NOP{} inserted",
            if count == 1 { "" } else { "s" }
        ));
        Ok(())
    }
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Pad);
