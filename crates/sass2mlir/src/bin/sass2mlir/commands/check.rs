//! `sass2mlir check`.

mod allocators;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use sass_common::{AtomicFile, inert_json, write_atomically};
use sass_intercept::{Checks, Findings, Options, Outcome};
use sass2mlir::{Session, Status, check::Engine};
use serde::Serialize;

use super::intercept::status_of;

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

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Report<'a> {
    version: u32,
    /// The variables that we set for the program.
    environment: &'a BTreeMap<&'static str, &'static str>,
    #[serde(flatten)]
    findings: Findings,
    summary: Totals,
}

#[derive(Serialize)]
struct Totals {
    errors: usize,
    kernels_launched: u64,
    not_instrumented: usize,
    partly_checked: usize,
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
    let environment = allocators::variables_to_set();
    program.args(&args.command[1..]).envs(&environment);
    // A JSON report has them as a field, and must not follow other text of ours.
    if !matches!((args.format, &args.output), (Format::Json, None)) {
        allocators::describe().iter().for_each(|line| say(line));
    }

    let outcome = sass_intercept::run(program, options, Box::new(engine), say)?;
    let report = Report::new(&outcome, &environment);
    let text = match args.format {
        Format::Text => report.to_string(),
        Format::Json => inert_json(&serde_json::to_string_pretty(&report)?) + "\n",
    };
    match &args.output {
        Some(path) => write_atomically(path, text.as_bytes()).with_context(|| name(path))?,
        // The exit code still tells, if standard error is closed.
        None => drop(io::stderr().write_all(text.as_bytes())),
    }
    Ok(match report.findings {
        findings if findings.errors() > 0 => Status::Found,
        findings if !findings.is_complete() => Status::Incomplete,
        _ => status_of(outcome.status),
    })
}

impl<'a> Report<'a> {
    fn new(outcome: &Outcome, environment: &'a BTreeMap<&'static str, &'static str>) -> Self {
        let Outcome { pid, status, summary, lapse, .. } = outcome;
        let mut findings = summary.findings().clone();
        let unwatched = "nothing was checked: neither it nor a child that kept its environment \
            opened the CUDA driver";
        if let Some(reason) = lapse.or((!summary.has_watched_a_process()).then_some(unwatched)) {
            findings.add_gap(*pid, reason);
        }
        let summary = Totals {
            errors: findings.errors(),
            kernels_launched: summary.kernels_launched(),
            not_instrumented: findings.not_instrumented(),
            partly_checked: findings.partly_checked(),
            exit_code: status.code(),
            signal: status.signal(),
        };
        Self { version: 1, environment, findings, summary }
    }
}

impl std::fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Totals {
            errors,
            kernels_launched,
            not_instrumented,
            partly_checked,
            exit_code,
            signal,
        } = self.summary;
        write!(f, "{}errors: {errors}; kernels launched: {kernels_launched}; ", self.findings)?;
        write!(f, "not instrumented: {not_instrumented}")?;
        if partly_checked > 0 {
            write!(f, "; partly checked: {partly_checked}")?;
        }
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
