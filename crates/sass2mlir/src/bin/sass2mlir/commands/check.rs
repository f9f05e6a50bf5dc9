//! `sass2mlir check`.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use sass_common::{AtomicFile, inert_json, write_atomically};
use sass2mlir::{Session, Status, check};

use super::intercept::status_of;
use crate::{
    arguments::{ReportFormat, RewriteArgs},
    terminal::{note, unless_closed},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits 1 if it found an error, 3 if it found none but could not check \
everything, and otherwise as COMMAND does.")]
pub struct Args {
    /// Also report reads of global memory that nothing wrote
    #[arg(long)]
    uninitialized: bool,
    /// Report the instructions that make NaNs and infinities, in place of memory errors
    #[arg(long, conflicts_with = "uninitialized")]
    nans: bool,
    /// Report data races and divergent barriers, in place of memory errors
    #[arg(long, conflicts_with_all = ["uninitialized", "nans"])]
    races: bool,
    /// Set apart the reports that this file names, so that they do not count
    #[arg(long, value_name = "FILE")]
    suppress: Vec<PathBuf>,
    #[command(flatten)]
    rewrite: RewriteArgs,
    /// How to write the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    /// Write the report to this file, whole or not at all, and not to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep checked code in this folder [default: ~/.cache/sass2mlir]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Add the checks to each image afresh, and store none
    #[arg(long)]
    no_cache: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let name = |path: &PathBuf| path.display().to_string();
    // Fail now, and not after a long run, if the report cannot be written.
    if let Some(path) = &args.output {
        AtomicFile::create(path).with_context(|| name(path))?;
    }
    let checks = match args {
        Args { nans: true, .. } => check::Checks::Nans,
        Args { races: true, .. } => check::Checks::Races,
        Args { uninitialized, .. } => check::Checks::Memory { uninitialized },
    };
    let suppressions = args.suppress.iter().map(|path| session.read_source(path));
    let options = check::Options {
        checks,
        suppressions: check::Suppressions::parse(&suppressions.collect::<Result<Vec<_>, _>>()?)?,
        rewrite: args.rewrite.when(),
        kernels: args.rewrite.kernels,
        cache: args.cache,
        skip_cache: args.no_cache,
    };
    let mut program = Command::new(&args.command[0]);
    program.args(&args.command[1..]);
    // A JSON report on standard error must be our only text there. It lists these variables itself.
    if !matches!((args.format, &args.output), (ReportFormat::Json, None)) {
        checks.describe_environment().iter().for_each(|line| say(line));
    }

    let report = check::run(program, options, session.catalog, say)?;
    let text = match args.format {
        ReportFormat::Text => report.to_string(),
        ReportFormat::Json => inert_json(&serde_json::to_string_pretty(&report)?) + "\n",
    };
    match &args.output {
        Some(path) => unless_closed(write_atomically(path, text.as_bytes()), ())
            .with_context(|| name(path))?,
        // The exit code still tells, if standard error is closed.
        None => drop(io::stderr().write_all(text.as_bytes())),
    }
    Ok(match report.findings {
        findings if findings.errors() > 0 => Status::Found,
        findings if !findings.is_complete() => Status::Incomplete,
        _ => status_of(report.status),
    })
}

fn say(line: &str) {
    note(format_args!("check: {line}"));
}
