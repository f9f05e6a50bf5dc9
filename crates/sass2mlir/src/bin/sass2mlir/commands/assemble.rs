//! `sass2mlir assemble`.

use std::path::PathBuf;

use anyhow::Result;
use sass_common::counted;
use sass2mlir::{
    Session, Status,
    assemble::{Options, assemble},
};

use crate::terminal::{Stdout, is_quiet};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Functions as `harvest` writes them, or folders of them
    #[arg(required = true, value_name = "FILE.mlir")]
    sources: Vec<PathBuf>,
    /// The cubin that has a section for each of them
    #[arg(long, value_name = "CUBIN")]
    into: PathBuf,
    /// Write the new cubin here
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write the code even if an edit adds scheduling hazards, and only warn of them
    #[arg(long)]
    allow_hazards: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { sources, into, output, allow_hazards } = args;
    let tally = assemble(session, &Options { sources, into, output, allow_hazards })?;
    if !is_quiet() {
        let [functions, instructions] =
            [counted(tally.functions, "function"), counted(tally.instructions, "instruction")];
        Stdout::line(format!("assemble: {functions}, {instructions} encoded"))?;
    }
    Ok(Status::Fine)
}
