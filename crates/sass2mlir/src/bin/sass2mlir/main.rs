//! The `sass2mlir` command: parses arguments, calls the library, and prints.

mod arguments;
mod commands;
mod guard;
mod progress;
mod terminal;

use std::{
    io::{self, Write},
    num::NonZeroUsize,
    path::PathBuf,
    sync::Arc,
    thread,
};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use sass2mlir::{Session, Status};

use crate::commands::Command;

/// Caps `--jobs`. Each idle thread of rayon's polls all the others, so thousands of them stall.
const MOST_THREADS_PER_CORE: usize = 8;

// With the C library's allocator, page faults and `malloc` take a third of a short scan. It also
// replaces `malloc` itself, which MLIR calls for each op.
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
    options: Options,
}

/// Options that every command takes.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// Use the opcode tables in this folder before the built-in ones
    #[arg(long, global = true, value_name = "DIR")]
    tables: Option<PathBuf>,
    /// Use this many threads [default: one for each core]
    #[arg(short, long, global = true, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print no progress; findings, warnings and errors stay
    #[arg(short, long, global = true)]
    quiet: bool,
}

fn main() -> ! {
    exit(run().unwrap_or_else(|error| {
        terminal::report_error(&error);
        Status::Failed
    }))
}

fn run() -> Result<Status> {
    let mut syntax = Cli::command();
    let arguments = syntax.get_matches_mut();
    let Cli { command, options } = Cli::from_arg_matches(&arguments).unwrap_or_else(|it| it.exit());
    terminal::set_quiet(options.quiet);
    progress::start();
    let mut session = Session::new(Arc::new(terminal::Stderr));
    guard::guard_arguments(&syntax, &arguments, &session)?;
    // The command reuses their memory. Fresh pages, which the kernel must clear, slow a short run.
    drop((syntax, arguments));
    start_threads(options.jobs, command.is_server())?;
    if let Some(folder) = options.tables {
        session.catalog = Box::leak(Box::new(session.read_tables(&folder)?));
    }
    command.run(&session)
}

/// Sizes rayon's pool. With `is_server` this thread only waits for a program, so it cannot be the
/// pool's one worker.
fn start_threads(jobs: Option<NonZeroUsize>, is_server: bool) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let pool = rayon::ThreadPoolBuilder::new();
    match jobs.map_or(cores, |jobs| jobs.get().min(cores * MOST_THREADS_PER_CORE)) {
        // A pool of one other thread would cost two switches for each parallel loop.
        1 if !is_server => pool.num_threads(1).use_current_thread().build_global()?,
        threads if jobs.is_some() => pool.num_threads(threads).build_global()?,
        // It starts by itself, if a command needs it.
        _ => {}
    }
    Ok(())
}

/// Skips the exit handlers. The allocator's gives back its pages one by one, in a tenth of the time
/// of a short scan.
fn exit(status: Status) -> ! {
    progress::hide();
    // Each command has reported a failure to write by now.
    let _ = io::stdout().flush();
    // SAFETY: a null stream stands for all of C's, to which a plugin may have written. `_exit` has
    // no condition.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(u8::from(status).into())
    }
}
