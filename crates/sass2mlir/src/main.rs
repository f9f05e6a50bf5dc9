//! The `sass2mlir` command: files, threads and the terminal around the libraries.

mod commands;
mod inputs;
mod session;

use std::{io, process::ExitCode};

use clap::Parser;

use crate::{
    commands::Command,
    session::{Session, Status},
};

// With the C library's allocator, page faults and `malloc` take a third of a short scan.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Reads, scans, rewrites and intercepts NVIDIA GPU machine code (SASS).
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 fine, 1 a match or mismatch, 2 an error, \
3 no match, but something could not be analysed."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: session::Options,
}

fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    match Session::start(options).and_then(|session| command.run(&session)) {
        Ok(status) => status.into(),
        Err(error) if is_closed_pipe(&error) => Status::Fine.into(),
        Err(error) => {
            session::report_error(&error);
            Status::Failed.into()
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
