//! `sass2mlir assemble`.

use std::path::PathBuf;

use anyhow::Result;
use sass_common::{counted, printable};
use sass2mlir::{
    Session, Status,
    assemble::{Growth, Options, Tally, assemble},
};

use super::apply::{tell_plain_copy, tell_removed};
use crate::{
    arguments::LimitArgs,
    terminal::{Stdout, is_quiet},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// .sass files from `disasm --format asm`, .mlir files from `harvest`, or folders of them
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The cubin that has their functions, or a fatbin, executable, library or wheel
    #[arg(long, value_name = "FILE")]
    into: PathBuf,
    /// Write the patched copy here
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write the code even if an edit adds scheduling hazards, and only warn of them
    #[arg(long)]
    allow_hazards: bool,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { sources, into, output, allow_hazards, limits: LimitArgs { max_unpacked } } = args;
    let options = Options { sources, into, output, allow_hazards, max_unpacked };
    let Tally { functions, instructions, changed, repairs, grown, removed, status, .. } =
        assemble(session, &options)?;
    if !is_quiet() {
        let [functions, instructions] =
            [counted(functions, "function"), counted(instructions, "instruction")];
        Stdout::line(format!("assemble: {functions}, {instructions} encoded"))?;
    }
    match changed {
        0 => tell_plain_copy()?,
        _ if is_quiet() => {}
        _ => Stdout::line(format!("patch: {} rewritten, {repairs}", counted(changed, "function")))?,
    }
    for Growth { function, before, after, .. } in grown.iter().filter(|_| !is_quiet()) {
        Stdout::line(format!(
            "patch: {} takes {after} registers, up from {before}",
            printable(function)
        ))?;
    }
    removed.iter().try_for_each(tell_removed)?;
    Ok(status)
}
