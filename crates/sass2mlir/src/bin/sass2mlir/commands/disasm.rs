//! `sass2mlir disasm`.

use std::{
    fs::File,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::Result;
use sass2mlir::{
    Session, Status,
    disasm::{self, Options},
};

use crate::{arguments::InputArgs, terminal::Named};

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
    /// Show each instruction's stall, yield, barriers and reuse flags
    #[arg(long)]
    control: bool,
    /// Show each instruction's 128 bits
    #[arg(long)]
    encoding: bool,
    /// Show the registers that are in use at each instruction
    #[arg(long)]
    live: bool,
    /// Show the C++ signature of each function
    #[arg(short = 'C', long)]
    demangle: bool,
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
    /// Exact assembly with labels and control, to edit and give to `assemble`
    Asm,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { paths, format, functions, control, encoding, live, demangle, inputs } = args;
    let format = match format {
        Format::Text => disasm::Format::Text,
        Format::Json => disasm::Format::Json,
        Format::Asm => disasm::Format::Asm,
        Format::Dot => disasm::Format::Dot,
    };
    let options = Options { format, functions, control, encoding, live, demangle };
    // Output leaves in large pieces, which `Stdout` would search for line ends and split.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(disasm::disasm(
        session,
        &inputs.of(paths),
        &options,
        Named(Path::new("standard output"), output),
    )?)
}
