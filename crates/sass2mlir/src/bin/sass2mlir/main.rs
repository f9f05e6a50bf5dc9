//! The `sass2mlir` command: files, threads and the terminal around the libraries.

mod commands;
mod inputs;
mod session;

use std::io::{self, Write};

use clap::{CommandFactory, FromArgMatches, Parser};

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

fn main() -> ! {
    exit(match run() {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => Status::Fine,
        Err(error) => {
            session::report_error(&error);
            Status::Failed
        }
    })
}

fn run() -> anyhow::Result<Status> {
    let mut syntax = Cli::command();
    let arguments = syntax.get_matches_mut();
    let Cli { command, options } = Cli::from_arg_matches(&arguments).unwrap_or_else(|it| it.exit());
    session::guard_arguments(&syntax, &arguments)?;
    let session = Session::start(options, command.is_server())?;
    command.run(&session)
}

/// Skips the exit handlers. The allocator's gives back its pages one by one, in a tenth of the time
/// of a short scan.
fn exit(status: Status) -> ! {
    // Each command has reported a failure to write by now.
    let _ = io::stdout().flush();
    // SAFETY: a null stream stands for all of C's, to which a plugin may have written. `_exit` has
    // no condition.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(u8::from(status).into())
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
