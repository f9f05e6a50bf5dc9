//! `sass2mlir check`.

mod engine;

use std::{
    ffi::OsString,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result};
use sass_common::{AtomicFile, write_atomically};
use sass_intercept::{Checks, Findings, Options, Summary};
use serde::Serialize;

use self::engine::Engine;
use super::intercept::status_of;
use crate::session::{Session, Status};

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits 1 if it found an error, 3 if it found none but could not check \
everything, and otherwise as COMMAND does.")]
pub struct Args {
    /// Also report reads of global memory that nothing wrote
    #[arg(long)]
    uninitialized: bool,
    /// How to write the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Write the report to this file, whole or not at all, and not to standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep checked code and the shim in this folder [default: ~/.cache/sass2mlir]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Add the checks to each image afresh, and store none
    #[arg(long)]
    no_cache: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    #[serde(flatten)]
    findings: &'a Findings,
    summary: Totals,
}

#[derive(Serialize)]
struct Totals {
    errors: usize,
    kernels_launched: u64,
    not_instrumented: usize,
    exit_code: Option<i32>,
    signal: Option<i32>,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let name = |path: &PathBuf| path.display().to_string();
    // A long run must not end in a report that has nowhere to go.
    if let Some(path) = &args.output {
        AtomicFile::create(path).with_context(|| name(path))?;
    }
    let checks = if args.uninitialized { Checks::AlsoUninitialized } else { Checks::Bounds };
    let engine = Engine::new(checks, session.catalog)?;
    let mut options = Options::default();
    (options.checks, options.cache, options.skip_cache) = (Some(checks), args.cache, args.no_cache);
    let mut program = Command::new(&args.command[0]);
    program.args(&args.command[1..]);

    let (status, summary) = sass_intercept::run(program, options, Box::new(engine), say)?;
    let report = Report::new(status, &summary);
    let text = match args.format {
        Format::Text => report.to_string(),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    match &args.output {
        Some(path) => write_atomically(path, text.as_bytes()).with_context(|| name(path))?,
        // The exit code still tells, if standard error is closed.
        None => drop(io::stderr().write_all(text.as_bytes())),
    }
    Ok(match report.findings {
        findings if findings.errors() > 0 => Status::Found,
        findings if !findings.is_complete() => Status::Incomplete,
        _ => status_of(status),
    })
}

impl<'a> Report<'a> {
    fn new(status: ExitStatus, summary: &'a Summary) -> Self {
        let findings = summary.findings();
        let summary = Totals {
            errors: findings.errors(),
            kernels_launched: summary.kernels_launched(),
            not_instrumented: findings.not_instrumented(),
            exit_code: status.code(),
            signal: status.signal(),
        };
        Self { version: 1, findings, summary }
    }
}

impl std::fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Totals { errors, kernels_launched, not_instrumented, exit_code, signal } = self.summary;
        write!(f, "{}errors: {errors}; kernels launched: {kernels_launched}; ", self.findings)?;
        write!(f, "not instrumented: {not_instrumented}")?;
        match (exit_code, signal) {
            (Some(code @ 1..), _) => writeln!(f, "; the program exited with {code}"),
            (_, Some(signal)) => writeln!(f, "; the program ended by signal {signal}"),
            _ => writeln!(f),
        }
    }
}

/// In one write, since the program shares the stream.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("check: {line}\n").as_bytes());
}
