//! Runs a program, and reports the errors of its kernels.
//!
//! A *checker* is passes that add checks, and a shim that serves those in the watched process. This
//! crate has interception run one, and turns what the kernels record into a [`Report`].
#![forbid(unsafe_code)]

mod checker;
mod collector;
mod engine;
mod findings;
mod memory;
mod nans;
mod races;
mod report;
mod suppressions;

use std::{path::PathBuf, process::Command, sync::Arc};

pub use checker::Checks;
pub use findings::Findings;
pub use memory::SHIM;
pub use report::Report;
use sass_intercept::{Error, Rewrite, Say};
use sass_isa::Catalog;
pub use suppressions::Suppressions;

use crate::{collector::Collector, engine::Engine};

/// How a program is checked.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What it looks for.
    pub checks: Checks,
    /// The reports that are set apart, and do not count.
    pub suppressions: Suppressions,
    /// Globs for the kernels to check, or none for all.
    pub kernels: Vec<String>,
    /// When the checks are added, if not at each kernel's first launch.
    pub rewrite: Option<Rewrite>,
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
    let checker = Arc::<dyn checker::Checker>::from(options.checks.checker());
    let collector = Arc::new(Collector::new(checker.clone()));
    let engine = Box::new(Engine::new(checker.clone(), catalog));
    let mut watch = sass_intercept::Options::default();
    (watch.cache, watch.skip_cache) = (options.cache, options.skip_cache);
    (watch.kernels, watch.rewrite) = (options.kernels, options.rewrite);
    watch.tool = Some(collector.clone());
    let environment = checker.environment();
    program.envs(&environment);
    let outcome = sass_intercept::run(program, watch, engine, say)?;
    let mut findings = collector.findings().clone();
    checker.finish(&mut findings);
    findings.suppress(&options.suppressions);
    findings.set_warnings_apart();
    Ok(Report::new(&outcome, findings, environment))
}
