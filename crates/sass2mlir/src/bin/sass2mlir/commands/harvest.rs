//! `sass2mlir harvest`.

use std::path::PathBuf;

use anyhow::Result;
use sass_common::counted;
use sass2mlir::{
    Session, Status,
    harvest::{Tally, harvest},
};

use crate::{
    arguments::InputArgs,
    terminal::{Stdout, is_quiet, warn},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Cubins, or files and folders that hold some
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write to this folder; each cubin of several gets a folder in it
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Lift only functions whose mangled or demangled name matches
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let (Tally { functions, instructions, unknown }, status) =
        harvest(session, &args.inputs.of(args.paths), &args.functions, &args.output)?;
    if !is_quiet() && (functions > 0 || status != Status::Failed) {
        let [functions, instructions] =
            [counted(functions, "function"), counted(instructions, "instruction")];
        Stdout::line(format!(
            "harvest: {functions}, {instructions}, in {}",
            args.output.display()
        ))?;
    }
    if unknown > 0 {
        warn(format_args!("{} in no table, lifted as sass.unknown", counted(unknown, "word")));
    }
    Ok(status)
}
