//! Runs a program, and judges each piece of GPU code before the driver sees it.
//!
//! [`run`] starts the program with the shim of `sass-shim` in place of its CUDA driver, and serves
//! that shim until the program ends. This crate holds the policies, the cache, the capture folder
//! and the log. Which rules and passes apply is up to an [`Engine`], and what their records mean is
//! up to a [`Tool`].
#![deny(unsafe_code)]

mod arenas;
mod cache;
mod capture;
mod conversation;
mod counts;
mod deferral;
mod engine;
mod error;
mod examination;
mod executable;
mod folder;
mod journal;
mod judge;
mod lines;
mod load;
mod lock;
mod options;
pub mod passes;
mod selection;
mod server;
mod shim;
mod summary;
#[allow(unsafe_code)]
mod system;
mod tool;

use std::{
    env,
    ffi::OsString,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::Arc,
};

pub use engine::{Engine, PassReport, Rewritten, Scan, Sites, Wanted, Watches};
pub use error::Error;
pub use options::{Options, Policy, Rewrite, Say};
use sass_link::Records;
use sass_protocol::names::{Mode, SESSION_VARIABLE};
pub use shim::{PLAIN_SHIM, auditor};
pub use summary::Summary;
pub use system::die_of;
pub use tool::Tool;

use crate::{
    cache::Cache, capture::Capture, journal::Journal, judge::Judge, options::KernelFilter,
    server::Server, shim::Shim,
};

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
    if env::var_os(SESSION_VARIABLE).is_some() {
        return Err(Error::Nested);
    }
    let kernels = KernelFilter::new(&options.kernels).map_err(Error::Pattern)?;
    let library = options.tool.as_ref().map_or(PLAIN_SHIM, |tool| tool.shim());
    let shim = Shim::install(library, &folder::for_shim(say)?)?;
    shim.prove_it_attaches(program.get_program())?;
    let home = (!options.skip_cache).then(|| folder::for_cache(options.cache.as_deref(), say));
    let cache = Cache::open(home.transpose()?.as_deref())?;
    let capture = options.capture.as_deref().map(|it| Capture::open(it, say)).transpose()?;
    let journal = Journal::open(&options, &program, &*engine, kernels.clone(), say)?;
    let create = |path: &PathBuf| Records::create(path).map_err(Error::at(path));
    let records = options.records.as_ref().map(create).transpose()?.unwrap_or_default();
    let mode = match options.policy.enforces() {
        true if options.allow_incomplete => Mode::EnforceAllowingIncomplete,
        true => Mode::Enforce,
        false => Mode::Audit,
    };
    let argument = options.tool.as_ref().map_or(0, |tool| tool.argument());
    let server = Arc::new(Server::new(Judge::new(
        options, kernels, engine, cache, capture, journal, records,
    )));
    let listening = server.listen()?;

    program.env("LD_AUDIT", shim.auditors());
    let mut session = OsString::from(format!("{}:{argument}:", mode.name()));
    session.push(&listening.socket);
    program.env(SESSION_VARIABLE, session);
    let (pid, status) =
        system::supervise(&mut program).map_err(Error::at(program.get_program()))?;
    drop(listening);
    let lapse = "the shim was deleted during the run, so later processes were not watched";
    let lapse = (!shim.is_installed()).then_some(lapse);
    Ok(Outcome { pid, status, summary: server.finish(), lapse })
}
