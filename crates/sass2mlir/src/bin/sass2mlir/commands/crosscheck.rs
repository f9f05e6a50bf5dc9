//! `sass2mlir crosscheck`.

use std::path::PathBuf;

use anyhow::Result;
use sass2mlir::{
    Session, Status,
    crosscheck::{Tally, crosscheck},
};

use crate::{
    arguments::InputArgs,
    terminal::{Stdout, warn},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// .mlir files or folders of them, to compare with their references; or cubins and what holds them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let (Tally { instructions, mismatches, unknown, shown }, status) =
        crosscheck(session, &args.inputs.of(args.paths))?;
    if instructions == 0 && status == Status::Failed {
        return Ok(status);
    }
    shown.iter().try_for_each(|line| Stdout::line(format!("crosscheck: {line}")))?;
    let same = instructions - mismatches;
    Stdout::line(format!(
        "crosscheck: {same}/{instructions} instructions re-encode byte-identical ({mismatches} mismatches)"
    ))?;
    if unknown > 0 {
        warn(format_args!("{unknown} of these are in no table, and only kept their bits"));
    }
    Ok(status)
}
