//! Drops the control of every instruction, so that the host schedules all anew.
//!
//! The instructions keep their order and their registers, which makes it the test of the scheduler.

use sass_pass_sdk::{Function, Options, Pass, Result};

/// The `reschedule` pass.
#[derive(Debug)]
pub struct Reschedule;

impl Pass for Reschedule {
    const NAME: &str = "reschedule";

    fn new(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        function.describe_change("scheduled anew");
        function.all_ops().into_iter().try_for_each(|op| function.clear_control(op))
    }
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Reschedule);
