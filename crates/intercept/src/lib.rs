//! Runs a program, and judges each piece of GPU code before the driver sees it.
//!
//! [`run`] starts the program with the shim of `sass-shim` in place of its CUDA driver, and serves
//! that shim until the program ends. This crate holds the policies, the cache, the capture folder
//! and the log. What needs tables, rules or passes is behind [`Engine`], so it knows no instruction
//! and no MLIR.
#![deny(unsafe_code)]

mod arenas;
mod cache;
mod capture;
mod check;
mod conversation;
mod counts;
mod engine;
mod examination;
mod executable;
mod folder;
mod journal;
mod lines;
mod load;
mod selection;
mod server;
mod shim;
mod summary;
#[allow(unsafe_code)]
mod system;

use std::{
    env, io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::Arc,
};

pub use check::Findings;
pub use engine::{Counter, Engine, Memory, PassReport, Rewritten, Scan, Site, Sites, Watches};
use sass_shim::Mode;
use serde::Serialize;
pub use summary::Summary;
pub use system::die_of;

use crate::{cache::Cache, capture::Capture, journal::Journal, server::Server, shim::Shim};

/// What happens to an image with a match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// It is reported, and loaded as it is.
    #[default]
    Audit,
    /// Its load fails.
    Refuse,
    /// It is loaded with each matching kernel replaced by EXIT.
    Neutralize,
    /// As `Neutralize`, and launches of those kernels fail.
    Block,
}

impl Policy {
    fn enforces(self) -> bool {
        self != Self::Audit
    }

    fn neutralizes(self) -> bool {
        matches!(self, Self::Neutralize | Self::Block)
    }
}

/// What `check` looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Accesses outside live allocations, and bad frees.
    Bounds,
    /// Those, and reads of what nothing wrote.
    AlsoUninitialized,
}

/// How a program is watched.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What happens to an image with a match.
    pub policy: Policy,
    /// Whether an enforcing policy lets through what could not be analysed, or was not seen.
    pub allow_incomplete: bool,
    /// The folder that gets a copy of each image.
    pub capture: Option<PathBuf>,
    /// The file that events are appended to.
    pub log: Option<PathBuf>,
    /// The folder for verdicts, in place of the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Whether each image is judged afresh, and no verdict stored.
    pub skip_cache: bool,
    /// Has allocations tracked, for an engine that runs the `bounds` pass. The policy must be `Audit`.
    pub checks: Option<Checks>,
}

/// Why a program could not be watched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, a folder or the program itself is not usable.
    #[error("{}: {cause}", path.display())]
    Path {
        /// Which.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// The program would run without the shim.
    #[error("{} cannot be watched, and was not started: {cause}", program.display())]
    Unwatchable {
        /// Its file, or its interpreter's.
        program: PathBuf,
        /// Why.
        cause: String,
    },
    /// The loader would take only one of the two shims.
    #[error("this process is already being watched by `sass2mlir intercept` or `check`")]
    Nested,
}

impl Error {
    fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Path { path: path.as_ref().to_owned(), cause }
    }
}

/// Shows the user one line at once. Text from the program is already made printable.
pub type Say = fn(&str);

/// How a watched program ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Its process id.
    pub pid: u32,
    /// Its exit status.
    pub status: ExitStatus,
    /// The totals of all its processes.
    pub summary: Summary,
    /// Why some of its processes may have run unwatched.
    pub lapse: Option<&'static str>,
}

/// Runs `program` to its end under watch. Signals sent to this process go to it meanwhile.
pub fn run(
    mut program: Command,
    options: Options,
    engine: Box<dyn Engine>,
    say: Say,
) -> Result<Outcome, Error> {
    if env::var_os(sass_shim::SESSION_VARIABLE).is_some() {
        return Err(Error::Nested);
    }
    let shim = Shim::install(&folder::for_shim(say)?)?;
    shim.prove_it_attaches(program.get_program())?;
    let home = (!options.skip_cache).then(|| folder::for_cache(options.cache.as_deref(), say));
    let cache = Cache::open(home.transpose()?.as_deref())?;
    let capture = options.capture.as_deref().map(|it| Capture::open(it, say)).transpose()?;
    let journal = Journal::open(&options, &program, engine.has_passes(), say)?;
    let mode = match options.checks {
        _ if options.policy.enforces() && options.allow_incomplete => {
            Mode::EnforceAllowingIncomplete
        }
        _ if options.policy.enforces() => Mode::Enforce,
        None => Mode::Audit,
        Some(Checks::Bounds) => Mode::Check,
        Some(Checks::AlsoUninitialized) => Mode::CheckUninitialized,
    };
    let server = Arc::new(Server::new(options, engine, cache, capture, journal));
    let listening = server.listen()?;

    program.env("LD_AUDIT", shim.auditors());
    program.env(sass_shim::SESSION_VARIABLE, sass_shim::session(&listening.socket, mode));
    let (pid, status) =
        system::supervise(&mut program).map_err(Error::at(program.get_program()))?;
    drop(listening);
    let lapse = "the shim was deleted during the run, so later processes were not watched";
    let lapse = (!shim.is_installed()).then_some(lapse);
    Ok(Outcome { pid, status, summary: server.finish(), lapse })
}

/// Locks `mutex`. A panic in one conversation must not end all the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
