//! `sass2mlir probe`: derives opcode tables, and tests them against NVIDIA's disassembler.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use sass_common::Sm;
use sass2mlir::{
    Session, Status,
    probe::{self, Nvdisasm, Options, Probed, Progress, Served},
};

use crate::terminal::{Stdout, is_quiet, warn};

/// How many of a check's disagreements are printed.
const EXAMPLES: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The architecture; may be repeated. One that is encoded as another joins that one's table
    #[arg(long, required = true)]
    sm: Vec<Sm>,
    /// The folder of tables
    #[arg(short, long, value_name = "DIR", default_value = "opcode-tables")]
    out: PathBuf,
    /// NVIDIA's disassembler
    #[arg(long, value_name = "PATH", default_value = "nvdisasm")]
    nvdisasm: PathBuf,
    /// Keep the disassembler's answers in this folder, also after success [default: in the user's
    /// cache, until the table is written]
    #[arg(long, value_name = "DIR")]
    journal: Option<PathBuf>,
    /// Write nothing; test the table in use on this many random legal words
    #[arg(long, value_name = "WORDS", conflicts_with_all = ["out", "journal"])]
    check: Option<usize>,
    /// The seed of those words
    #[arg(long, default_value_t = 1, requires = "check")]
    seed: u64,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let nvdisasm = Nvdisasm::at(&args.nvdisasm)?;
    let options = Options { folder: args.out, journals: args.journal };
    let mut status = Status::Fine;
    for sm in args.sm.iter().map(|sm| Sm::new(sm.number)) {
        match args.check {
            Some(words) => status = status.max(check(&nvdisasm, sm, words, args.seed, session)?),
            None => update(&nvdisasm, sm, &options)?,
        }
    }
    Ok(status)
}

fn check(
    nvdisasm: &Nvdisasm,
    sm: Sm,
    words: usize,
    seed: u64,
    session: &Session,
) -> Result<Status> {
    let comparison = probe::compare(nvdisasm, sm, session.catalog.table(sm)?, words, seed)?;
    for disagreement in comparison.disagreements.iter().take(EXAMPLES) {
        writeln!(Stdout, "{disagreement}")?;
    }
    let (legal, rejected) = (comparison.legal, comparison.rejected);
    let misread = comparison.disagreements.iter().filter(|it| it.theirs.is_some()).count();
    let invented = comparison.disagreements.len() - misread;
    writeln!(
        Stdout,
        "probe: {sm}: {}/{legal} legal words agree; {invented} of {rejected} rejected words decode",
        legal - misread
    )?;
    Ok(if comparison.disagreements.is_empty() { Status::Fine } else { Status::Found })
}

fn update(nvdisasm: &Nvdisasm, sm: Sm, options: &Options) -> Result<()> {
    let style =
        ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} opcodes, {msg} [{elapsed}]")?;
    let bar = if is_quiet() { ProgressBar::hidden() } else { ProgressBar::new(0) };
    let bar = bar.with_style(style).with_prefix(sm.to_string());
    let report = |Progress { words, learnt, opcodes }| {
        bar.set_length(opcodes as u64);
        bar.set_position(learnt as u64);
        bar.set_message(format!("{words} words asked"));
    };
    let served = probe::probe(nvdisasm, sm, options, &report);
    bar.finish_and_clear();
    let Served { path, probed } = served?;
    let Some(Probed { table, kept, misses }) = probed else {
        return Ok(writeln!(Stdout, "probe: {sm} shares {}", path.display())?);
    };
    if let Some(first) = misses.first() {
        let count = misses.len();
        warn(format!("{sm}: the table is wrong on {count} of the words tried, such as {first}"));
    }
    if !kept.is_empty() {
        let names: Vec<_> = kept.iter().map(ToString::to_string).collect();
        writeln!(
            Stdout,
            "probe: {sm}: kept {}, since new rows would misread stored .mlir files; \
             delete a row from the table to have it replaced",
            names.join(", ")
        )?;
    }
    let (rows, path) = (table.rows(), path.display());
    let forms: usize = rows.iter().map(|row| table.vectors(row).count()).sum();
    Ok(writeln!(Stdout, "probe: {sm}: {} rows with {forms} forms in {path}", rows.len())?)
}
