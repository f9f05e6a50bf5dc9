//! `sass2mlir diff`.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::Result;
use clap::ColorChoice;
use sass2mlir::{
    Session, Status,
    diff::{Options, Text, diff},
};

use crate::arguments::{InputArgs, LaunchArgs, ReportFormat};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The earlier build: a cubin, a library, a wheel, a folder or anything else that holds GPU code
    old: PathBuf,
    /// The later build
    new: PathBuf,
    /// How to print the result
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Compare only these functions, and list both versions side by side
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    /// When to use colours
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: ColorChoice,
    #[command(flatten)]
    launch: LaunchArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { old, new, format, functions, color, launch, inputs } = args;
    let options = Options { functions, launch: launch.into() };
    let diff = diff(session, &inputs.of(vec![old]), &inputs.of(vec![new]), &options)?;
    let suits_colours =
        io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let colours = color == ColorChoice::Always || color == ColorChoice::Auto && suits_colours;
    format.print(&diff, Text { diff: &diff, colours })?;
    Ok(diff.status)
}
