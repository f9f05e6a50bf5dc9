//! `sass2mlir disasm`.

mod dot;
mod json;
mod stream;
mod text;

use std::{fs::File, io, os::fd::AsFd, path::PathBuf};

use anyhow::{Context, Result, ensure};
use sass_common::{NameGlobs, printable};

use self::{dot::Dot, json::Json, stream::Unknown, text::Text};
use crate::{
    inputs::{self, InputArgs, OpenCubin},
    session::{self, Session, Status},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Cubins, or anything that holds them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print each function
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// List only these functions, by mangled or demangled name
    #[arg(long = "fn", value_name = "GLOB")]
    functions: Vec<String>,
    #[command(flatten)]
    details: Details,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// The layout of `cuobjdump -sass`
    Text,
    /// One line of JSON, with the registers that each instruction touches and the blocks
    Json,
    /// A control-flow graph for Graphviz
    Dot,
}

/// What a listing shows beside the instructions.
#[derive(Clone, Copy, Debug, clap::Args)]
struct Details {
    /// Show each instruction's stall, yield, barriers and reuse flags
    #[arg(long)]
    control: bool,
    /// Show each instruction's 128 bits
    #[arg(long)]
    encoding: bool,
    /// Show the C++ signature of each function
    #[arg(short = 'C', long)]
    demangle: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let globs = match &args.functions[..] {
        [] => NameGlobs::ALL,
        patterns => NameGlobs::new(patterns).context("--fn")?,
    };
    // Output leaves in large pieces, which `Stdout` would search for line ends and split.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut listed, mut status) = (0, Status::Fine);
    let read = args.inputs.each_cubin(&args.paths, session, |open| {
        let functions: Vec<_> =
            open.cubin.functions().filter(|function| globs.matches(function.name())).collect();
        if functions.is_empty() && !args.functions.is_empty() {
            return Ok(());
        }
        listed += functions.len();
        let unknown = match args.format {
            Format::Text => stream::write(&Text(args.details), open, &functions, &mut output),
            Format::Json => stream::write(&Json(args.details), open, &functions, &mut output),
            Format::Dot => stream::write(&Dot(args.details), open, &functions, &mut output),
        };
        if let Some(unknown) = unknown.context("standard output")? {
            warn_of(unknown, open);
            status = Status::Incomplete;
        }
        Ok(())
    })?;
    ensure!(
        listed > 0 || args.functions.is_empty() || read == Status::Failed,
        "{}: no function matches --fn {}",
        inputs::describe(&args.paths),
        printable(&args.functions.join(" or ")),
    );
    Ok(status.max(read))
}

fn warn_of(Unknown { function, offset, count }: Unknown, open: OpenCubin) {
    let place = format!("{}: {} at {offset}", open.image.location, function.name());
    let more = if count > 1 { format!(", and {} more after it", count - 1) } else { String::new() };
    session::warn(format_args!("{}: an unknown {} word{more}", printable(&place), open.cubin.sm()));
}
