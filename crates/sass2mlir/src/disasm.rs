//! `sass2mlir disasm`.

mod dot;
mod json;
mod layout;
mod piece;
mod text;

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use sass_common::{NameGlobs, printable};

use self::{
    dot::Dot,
    json::Json,
    piece::{Piece, Printed, Unknown},
    text::Text,
};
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
    let split = |open: OpenCubin| {
        let selected = open.cubin.functions().filter(|function| globs.matches(function.name()));
        piece::split(selected, args.functions.is_empty())
    };
    let print = |open: OpenCubin, piece: Piece| match args.format {
        Format::Text => Ok(piece.print(&Text(args.details), open)?),
        Format::Json => Ok(piece.print(&Json(args.details), open)?),
        Format::Dot => Ok(piece.print(&Dot(args.details), open)?),
    };
    // Output leaves in large pieces, which `Stdout` would search for line ends and split.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut has_listed, mut status, mut unknown) = (false, Status::Fine, None);
    let read = args.inputs.map_pieces(&args.paths, session, split, print, |printed: Printed| {
        output.write_all(printed.text.as_bytes()).context("standard output")?;
        has_listed |= !printed.text.is_empty();
        unknown = Unknown::merge(unknown.take(), printed.unknown);
        if let Some(unknown) = unknown.take_if(|_| printed.ends_cubin) {
            session::warn(unknown);
            status = Status::Incomplete;
        }
        Ok(())
    })?;
    ensure!(
        has_listed || args.functions.is_empty() || read == Status::Failed,
        "{}: no function matches --fn {}",
        inputs::describe(&args.paths),
        printable(&args.functions.join(" or ")),
    );
    Ok(status.max(read))
}
