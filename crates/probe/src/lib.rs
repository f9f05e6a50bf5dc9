//! Derives opcode tables by probing NVIDIA's disassembler as a black box.
//!
//! A survey of the whole opcode space finds legal words. Each opcode's words are then covered with
//! forms (`learn`), and the forms written as text (`emit`). All that is known beforehand is what
//! every architecture with 128-bit words shares: where the opcode, the guard and the control lie.
//! docs/tables.md explains the method.
#![forbid(unsafe_code)]

mod differential;
mod emit;
mod journal;
mod learn;
mod nvdisasm;
mod oracle;
mod random;
mod stable;
mod survey;
mod usual;

use std::{
    cell::Cell,
    io,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use sass_common::Sm;
use sass_isa::{CatalogError, Opcode, RowId, Table};

pub use self::{
    differential::{Comparison, Disagreement, compare, shares_encoding},
    nvdisasm::{Line, Nvdisasm},
};
use self::{
    emit::{Heading, Rows},
    journal::Journal,
    learn::samples::Samples,
    oracle::Oracle,
    survey::Survey,
    usual::UsualBits,
};

/// Why probing stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The disassembler could not be run, or cannot do what is needed.
    #[error("{}: {why}", program.display())]
    Nvdisasm {
        /// Its path.
        program: PathBuf,
        /// What went wrong.
        why: String,
    },
    /// Its input could not be written.
    #[error("cannot write a temporary file: {0}")]
    Scratch(io::Error),
    /// The journal could not be read or written.
    #[error("cannot keep the journal: {0}")]
    Journal(io::Error),
    /// What was learnt cannot be written as a table.
    #[error(transparent)]
    Table(#[from] CatalogError),
}

/// What to probe.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The architecture.
    pub sm: Sm,
    /// Where to keep the disassembler's answers, and to find those of an earlier run.
    pub journal: Option<&'a Path>,
    /// The opcodes to learn, or none for all.
    pub only: &'a [Opcode],
    /// The table that the new one replaces. IR that was stored with it stays readable.
    pub old: Option<&'a Table>,
}

/// How far probing has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The words that the disassembler has been asked about in this run.
    pub words: usize,
    /// The opcodes that have been learnt.
    pub learnt: usize,
    /// The opcodes that have legal words, or 0 until the survey is done.
    pub opcodes: usize,
}

/// A new table.
#[derive(Debug)]
pub struct Probed {
    /// The table, whose text is the same in every run.
    pub table: Table,
    /// The rows that stay as the old table has them, since the new ones would misread stored IR.
    pub kept: Vec<RowId>,
    /// The words met on the way that it still gets wrong, one line each.
    pub misses: Vec<String>,
}

/// Learns the table for an architecture.
pub fn probe(
    nvdisasm: &Nvdisasm,
    request: Request<'_>,
    report: &dyn Fn(Progress),
) -> Result<Probed, Error> {
    let sm = Sm::new(request.sm.number);
    nvdisasm.require_life_ranges(sm)?;
    let journal = request.journal.map(Journal::open).transpose().map_err(Error::Journal)?;
    let oracle = Oracle::new(nvdisasm, sm, journal.unwrap_or_default());
    let progress = Cell::new(Progress::default());
    let answered = |words| {
        progress.update(|so_far| Progress { words: so_far.words + words, ..so_far });
        report(progress.get());
    };

    let wanted = |opcode| request.only.is_empty() || request.only.contains(&opcode);
    let Survey { legal, uniform_registers } =
        oracle.run(Survey::take(&oracle, wanted), &answered)?;
    progress.update(|so_far| Progress { opcodes: legal.len(), ..so_far });

    let samples: Vec<_> = legal.keys().map(|_| Samples::new(&oracle, uniform_registers)).collect();
    let learning = samples.iter().zip(legal.values()).map(async |(samples, words)| {
        let forms = learn::learn_forms(samples, words).await;
        progress.update(|so_far| Progress { learnt: so_far.learnt + 1, ..so_far });
        forms
    });
    let forms = oracle.run(join_all(learning), &answered)?;

    // Life ranges come from runs of their own, so all opcodes wait to ask for them together.
    let heading = Heading { sm, nvdisasm_version: nvdisasm.version(), uniform_registers };
    let usual = UsualBits::builtin();
    let writing = samples
        .iter()
        .zip(forms)
        .map(|(samples, forms)| Rows::write(samples, forms, &heading, &usual));
    let rows =
        oracle.run(join_all(writing), &answered)?.into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut table = Table::parse(&sm.to_string(), emit::table_text(&heading, &rows))?;
    let mut kept = Vec::new();
    if let Some(old) = request.old {
        let text;
        (text, kept) = stable::merge(old, &table);
        table = Table::parse(&sm.to_string(), text)?;
    }
    let misses = samples.iter().flat_map(Samples::all).filter_map(|(word, sample)| {
        differential::disagreement(&table, word, sample.as_ref().map(|it| &*it.line))
    });
    let misses = misses.map(|miss| miss.to_string()).collect();
    Ok(Probed { table, kept, misses })
}
