//! `sass2mlir intercept`.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus},
};

use anyhow::{Result, bail};
use sass_intercept::{Options, Outcome};
use sass2mlir::{Session, Status, intercept::Engine};

use crate::{
    arguments::{RewriteArgs, ScannerArgs},
    terminal::{is_quiet, note},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits as COMMAND does, or 2 if it cannot be watched. Where COMMAND \
succeeds and passes that instrument have missed something, it exits 3.")]
#[command(group = clap::ArgGroup::new("passing").args(["kernels", "rewrite"]).multiple(true).requires("config"))]
pub struct Args {
    /// What to do with an image that has a match
    #[arg(long, value_enum, default_value_t = Policy::Audit)]
    policy: Policy,
    /// What the enforcing policies do with code that cannot be analysed, or was loaded unseen
    #[arg(long, value_enum, value_name = "ACTION", default_value_t = OnIncomplete::Refuse)]
    on_incomplete: OnIncomplete,
    /// Store each image in this folder, with a manifest
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Append loads, verdicts and launches of flagged kernels to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Keep verdicts in this folder [default: ~/.cache/sass2mlir]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Judge each image afresh, and store no verdict
    #[arg(long)]
    no_cache: bool,
    /// Run the passes of this config on each image, after the policy
    #[arg(long, value_name = "TOML")]
    config: Option<PathBuf>,
    /// Load pass plugins from this folder
    #[arg(long, value_name = "DIR", requires = "config")]
    passes: Option<PathBuf>,
    /// Write the sites, records and variables of the `call` pass's tools to this file, as JSON Lines
    #[arg(long, value_name = "FILE", requires = "config")]
    records: Option<PathBuf>,
    #[command(flatten)]
    rewrite: RewriteArgs,
    #[command(flatten)]
    scanner: ScannerArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Policy {
    /// Report it, and load it as it is
    Audit,
    /// Fail the load
    Refuse,
    /// Load it with each matching kernel replaced by EXIT
    Neutralize,
    /// Neutralize, and also fail the launches of those kernels
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum OnIncomplete {
    /// Fail its load, or else its launches
    Refuse,
    /// Report it, and let it run
    Allow,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let mut options = Options::default();
    options.policy = match args.policy {
        Policy::Audit => sass_intercept::Policy::Audit,
        Policy::Refuse => sass_intercept::Policy::Refuse,
        Policy::Neutralize => sass_intercept::Policy::Neutralize,
        Policy::Block => sass_intercept::Policy::Block,
    };
    options.allow_incomplete = args.on_incomplete == OnIncomplete::Allow;
    options.capture = args.out;
    options.log = args.log;
    options.records = args.records;
    options.cache = args.cache;
    options.skip_cache = args.no_cache;
    (options.rewrite, options.kernels) = (args.rewrite.when(), args.rewrite.kernels);
    let engine = Engine::new(
        session,
        &args.scanner.criteria(),
        args.config.as_deref(),
        args.passes.as_deref(),
    )?;
    let mut program = Command::new(&args.command[0]);
    program.args(&args.command[1..]);

    let Outcome { status, summary, lapse, .. } =
        sass_intercept::run(program, options, Box::new(engine), say)?;
    if !is_quiet() || summary.has_blind_spots() || summary.is_incomplete() {
        summary.to_string().lines().for_each(say);
    }
    if let Some(lapse) = lapse {
        bail!(lapse);
    }
    Ok(if status.success() && summary.is_incomplete() {
        Status::Incomplete
    } else {
        status_of(status)
    })
}

/// The program's exit code. If a signal ended the program, this process dies of the same one.
pub(super) fn status_of(status: ExitStatus) -> Status {
    if let Some(signal) = status.signal() {
        sass_intercept::die_of(signal);
    }
    // Where the signal did not end us, the code that a shell would show for it.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.map_or(Status::Failed, |code| Status::Child(code as u8))
}

fn say(line: &str) {
    note(format_args!("intercept: {line}"));
}
