//! `sass2mlir probe`: derives opcode tables, and tests them against NVIDIA's disassembler.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use sass_common::{Sm, write_atomically};
use sass_isa::Table;
use sass_probe::{Nvdisasm, Progress, Request};
use sass2mlir::{Session, Status, table_files};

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
    let mut status = Status::Fine;
    for sm in args.sm.iter().map(|sm| Sm::new(sm.number)) {
        match args.check {
            Some(words) => status = status.max(check(&nvdisasm, sm, words, args.seed, session)?),
            None => update_folder(&nvdisasm, sm, &args)?,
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
    let comparison = sass_probe::compare(nvdisasm, sm, session.catalog.table(sm)?, words, seed)?;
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

/// Gives `sm` a table in the folder: one that is there and fits, or else a new one of its own.
fn update_folder(nvdisasm: &Nvdisasm, sm: Sm, args: &Args) -> Result<()> {
    fs::create_dir_all(&args.out).with_context(|| args.out.display().to_string())?;
    let mut tables = Vec::new();
    for (name, text) in table_files(&args.out)? {
        tables.push((Table::parse(&name, text)?, PathBuf::from(name)));
    }
    let own = tables.extract_if(.., |(table, _)| table.targets()[0] == sm).next();
    if own.is_none() {
        tables.sort_by_key(|(table, _)| table.targets()[0].number.abs_diff(sm.number));
        for (table, path) in &tables {
            if sass_probe::shares_encoding(nvdisasm, sm, table)? {
                write_table(path, table, table.targets().iter().copied().chain([sm]))?;
                return Ok(writeln!(Stdout, "probe: {sm} shares {}", path.display())?);
            }
        }
    }

    let table = learn(nvdisasm, sm, args)?;
    let (sharers, path) = own.map_or_else(
        || (vec![sm], args.out.join(format!("{sm}.table"))),
        |(old, path)| (old.targets().to_vec(), path),
    );
    write_table(&path, &table, sharers)?;
    for (other, path) in tables.iter().filter(|(table, _)| table.targets().contains(&sm)) {
        write_table(path, other, other.targets().iter().copied().filter(|&target| target != sm))?;
    }
    if args.journal.is_none() {
        // A journal that stays only costs space.
        let _ = fs::remove_file(journal_path(nvdisasm, sm, args));
    }
    let forms: usize = table.rows().iter().map(|row| table.vectors(row).count()).sum();
    Ok(writeln!(
        Stdout,
        "probe: {sm}: {} rows with {forms} forms in {}",
        table.rows().len(),
        path.display()
    )?)
}

fn learn(nvdisasm: &Nvdisasm, sm: Sm, args: &Args) -> Result<Table> {
    let style =
        ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} opcodes, {msg} [{elapsed}]")?;
    let bar = if is_quiet() { ProgressBar::hidden() } else { ProgressBar::new(0) };
    let bar = bar.with_style(style).with_prefix(sm.to_string());
    let report = |Progress { words, learnt, opcodes }| {
        bar.set_length(opcodes as u64);
        bar.set_position(learnt as u64);
        bar.set_message(format!("{words} words asked"));
    };
    let journal = journal_path(nvdisasm, sm, args);
    let probed =
        sass_probe::probe(nvdisasm, Request { sm, journal: Some(&journal), only: &[] }, &report);
    bar.finish_and_clear();
    let probed = probed?;
    if let Some(first) = probed.misses.first() {
        warn(format!(
            "{sm}: the table is wrong on {} of the words tried, such as {first}",
            probed.misses.len()
        ));
    }
    Ok(Table::parse(&sm.to_string(), probed.text)?)
}

fn journal_path(nvdisasm: &Nvdisasm, sm: Sm, args: &Args) -> PathBuf {
    let in_cache = || {
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        cache.map_or_else(|| args.out.clone(), |cache| cache.join("sass2mlir/probe"))
    };
    args.journal
        .clone()
        .unwrap_or_else(in_cache)
        .join(format!("{sm}-{}.journal", nvdisasm.version()))
}

/// Writes `table` for `targets`, of which the first is the one that was probed.
fn write_table(path: &Path, table: &Table, targets: impl IntoIterator<Item = Sm>) -> Result<()> {
    let line = |targets: &[Sm]| {
        targets.iter().fold("\ntargets".to_owned(), |line, sm| format!("{line} {sm}"))
    };
    let mut targets: Vec<_> = targets.into_iter().collect();
    targets[1..].sort();
    targets.dedup();
    let text = table.text().replacen(&line(table.targets()), &line(&targets), 1);
    write_atomically(path, text.as_bytes()).with_context(|| path.display().to_string())
}
