//! What all commands share: global options, tables, messages and exit codes.

mod guard;
mod reading;
mod terminal;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Result, ensure};
use sass_common::{Source, protect_file};
use sass_isa::Catalog;

pub use self::{
    guard::{guard_arguments, protect_searched},
    reading::{expand_folders, files_in, read_all, read_file, read_source},
    terminal::{Named, Stdout, about, report_error, warn},
};

/// Idle threads look for work in each other, so thousands of them get nothing done.
const MOST_THREADS_PER_CORE: usize = 8;

/// Options that every command takes.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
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

/// The state of one run.
#[derive(Debug)]
pub struct Session {
    /// The opcode tables.
    pub catalog: &'static Catalog,
    /// Whether progress is left out.
    pub quiet: bool,
}

impl Session {
    /// `is_server` says that other threads will bring work, while this one waits.
    pub fn start(options: Options, is_server: bool) -> Result<Self> {
        start_threads(options.jobs, is_server)?;
        let catalog = match options.tables {
            Some(folder) => Box::leak(Box::new(read_tables(&folder)?)),
            None => Catalog::builtin(),
        };
        Ok(Self { catalog, quiet: options.quiet })
    }
}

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

fn read_tables(folder: &Path) -> Result<Catalog> {
    files_in(folder, "table")?.iter().for_each(|path| protect_file(path));
    let files = table_files(folder)?;
    ensure!(!files.is_empty(), "{}: no .table file is in this folder", folder.display());
    Ok(Catalog::with_tables(files)?)
}

/// The path and the text of each table in `folder`. `probe` may still replace them.
pub fn table_files(folder: &Path) -> Result<Vec<(String, String)>> {
    let read =
        |path: &PathBuf| reading::read_replaceable(path).map(|Source { name, text }| (name, text));
    files_in(folder, "table")?.iter().map(read).collect()
}

/// How a command ended. Of several outcomes, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// All is well.
    Fine,
    /// No match, but something could not be analysed.
    Incomplete,
    /// An error.
    Failed,
    /// A match or a mismatch.
    Found,
    /// The exit code of a program that we ran.
    Child(u8),
}

impl From<Status> for u8 {
    fn from(status: Status) -> Self {
        match status {
            Status::Fine => 0,
            Status::Found => 1,
            Status::Failed => 2,
            Status::Incomplete => 3,
            Status::Child(code) => code,
        }
    }
}
