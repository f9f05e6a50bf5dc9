//! Runs a program, and reports the memory errors of its kernels.
//!
//! The `bounds` pass adds a check before each access, and `shim/` enters each allocation in the
//! [ledger](sass_pass_sdk::ledger), where kernels also leave their faults. This crate has
//! interception run that pass, and turns those faults into a [`Report`].
#![forbid(unsafe_code)]

mod allocators;
mod collector;
mod engine;
mod findings;
mod report;

use std::{path::PathBuf, process::Command, sync::Arc};

pub use allocators::describe as describe_allocators;
pub use collector::SHIM;
pub use findings::Findings;
pub use report::Report;
use sass_intercept::{Error, Say};
use sass_isa::Catalog;

use crate::{collector::Collector, engine::Engine};

/// How a program is checked.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Also reports reads of global memory that nothing wrote.
    pub uninitialized: bool,
    /// The folder for checked code, in place of the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Whether the checks are added to each image afresh, and none is stored.
    pub skip_cache: bool,
}

/// Runs `program` to its end with checks. Signals sent to this process go to it meanwhile.
pub fn run(
    mut program: Command,
    options: Options,
    catalog: &'static Catalog,
    say: Say,
) -> Result<Report, Error> {
    let collector = Arc::new(Collector::new(options.uninitialized));
    let engine = Box::new(Engine::new(options.uninitialized, catalog));
    let mut watch = sass_intercept::Options::default();
    (watch.cache, watch.skip_cache) = (options.cache, options.skip_cache);
    watch.tool = Some(collector.clone());
    let environment = allocators::variables_to_set();
    program.envs(&environment);
    let outcome = sass_intercept::run(program, watch, engine, say)?;
    Ok(Report::new(&outcome, collector.findings().clone(), environment))
}
