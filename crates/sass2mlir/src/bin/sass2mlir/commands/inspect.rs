//! `sass2mlir inspect`.

use std::path::PathBuf;

use anyhow::Result;
use sass_common::Sm;
use sass2mlir::{
    Inputs, Session, Status,
    inspect::{Options, Text, inspect},
};

use crate::arguments::{LaunchArgs, LimitArgs, ReportFormat};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders: wheels, archives, libraries, executables, fatbins, cubins
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Show these functions in full, by mangled or demangled name
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    /// Tell how these GPUs run the code, such as sm_80,sm_90, and list only what they load
    #[arg(long = "gpu", value_name = "SM", value_delimiter = ',', conflicts_with = "sm")]
    gpus: Vec<Sm>,
    /// Take only code for these architectures, such as sm_90 or 'sm_1*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    sm: Vec<String>,
    #[command(flatten)]
    launch: LaunchArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { paths, format, functions, gpus, sm, launch, limits } = args;
    let inputs = Inputs { sm, max_unpacked: limits.max_unpacked, ..Inputs::new(paths) };
    let options = Options { functions, gpus, launch: launch.into() };
    let inspection = inspect(session, &inputs, &options)?;
    format.print(&inspection, Text(&inspection, &options))?;
    Ok(inspection.status)
}
