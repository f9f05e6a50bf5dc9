//! `sass2mlir apply`.

use std::{io, path::PathBuf};

use anyhow::Result;
use sass_container::Removed;
use sass_rewrite::EventKind;
use sass2mlir::{
    Session, Status,
    apply::{Options, Step, apply},
};

use crate::{
    arguments::{LimitArgs, ScannerArgs},
    terminal::{Stdout, is_quiet, warn},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A cubin, or a fatbin, executable, library or wheel
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// The passes to run, and on which functions
    #[arg(long, value_name = "TOML")]
    config: PathBuf,
    /// Load pass plugins from this folder; they take the place of built-in passes of their name
    #[arg(long, value_name = "DIR")]
    passes: Option<PathBuf>,
    /// Write each selected function to this folder, as NAME.before.mlir and NAME.after.mlir
    #[arg(long, value_name = "DIR")]
    keep_mlir: Option<PathBuf>,
    /// Write the patched copy here
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scanner: ScannerArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let Args { input, config, passes, keep_mlir, output, scanner, limits } = args;
    let (criteria, max_unpacked) = (scanner.criteria(), limits.max_unpacked);
    let options = Options {
        input,
        config,
        passes,
        keep_mlir,
        output,
        criteria,
        max_unpacked,
        ..Options::default()
    };
    Ok(apply(session, &options, |step| match step {
        Step::Event(event, place) => {
            let place = place.map(|place| format!(" [{place}]")).unwrap_or_default();
            match event.kind {
                EventKind::Patched if is_quiet() || options.output.is_none() => {}
                EventKind::Refused | EventKind::Incomplete => warn(format_args!("{event}{place}")),
                _ => Stdout::line(format!("{event}{place}"))?,
            }
            Ok(())
        }
        Step::Summary(line) => Stdout::line(line),
        Step::Removed(removed) => tell_removed(removed),
        Step::PlainCopy => tell_plain_copy(),
    })?)
}

pub fn tell_removed(Removed { location, function, .. }: &Removed) -> io::Result<()> {
    Stdout::line(format!("patch: {location} removed, since it would bring {function} back"))
}

pub fn tell_plain_copy() -> io::Result<()> {
    match is_quiet() {
        true => Ok(()),
        false => Stdout::line("patch: no function has changed, and the output is a plain copy"),
    }
}
