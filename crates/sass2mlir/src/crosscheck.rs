//! `sass2mlir crosscheck`: does the IR encode to the bytes that it came from?

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use rayon::prelude::*;
use sass_common::ByteOffset;
use sass_ir::{Context, Function, Module};
use sass_isa::{Table, Word};

use crate::{
    inputs::{InputArgs, OpenCubin},
    session::{self, Session, Status, Stdout},
};

/// How many mismatches are shown one by one.
const MOST_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// .mlir files or folders of them, to compare with their references; or cubins and what holds them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(Default)]
struct Tally {
    instructions: usize,
    mismatches: usize,
    unknown: usize,
    shown: Vec<String>,
}

impl Tally {
    fn plus(mut self, other: Self) -> Self {
        self.instructions += other.instructions;
        self.mismatches += other.mismatches;
        self.unknown += other.unknown;
        self.shown.extend(other.shown);
        self.shown.truncate(MOST_SHOWN);
        self
    }

    /// Compares `encoded` with `reference`, for the function that `name` gives a name to.
    fn of(table: &Table, encoded: &[Word], reference: &[u8], name: impl Fn() -> String) -> Self {
        let instructions = encoded.len().max(reference.len().div_ceil(Word::BYTES));
        let unknown = encoded.iter().filter(|&&word| table.recognize(word).is_none()).count();
        let mut tally = Self { instructions, unknown, ..Self::default() };
        let mut expected = Word::all(reference);
        for index in 0..instructions {
            let (old, new) = (expected.next(), encoded.get(index).copied());
            if old == new && old.is_some() {
                continue;
            }
            tally.mismatches += 1;
            if tally.shown.len() < MOST_SHOWN {
                let offset = ByteOffset::of_index(index);
                let [old, new] = [old, new].map(|word| describe(table, word, offset));
                tally.shown.push(format!("{} at {offset}: {old} became {new}", name()));
            }
        }
        tally
    }
}

fn describe(table: &Table, word: Option<Word>, offset: ByteOffset) -> String {
    match word.map(|word| (word, table.decode(word, offset))) {
        Some((word, Some(instruction))) => format!("`{instruction}` ({word})"),
        Some((word, None)) => word.to_string(),
        None => "nothing".into(),
    }
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let (texts, binaries) = sort_out(args.paths)?;
    let tallies: Vec<_> = texts.par_iter().map(|path| check_text(path, session)).collect();
    let mut total =
        tallies.into_iter().try_fold(Tally::default(), |sum, it| it.map(|it| sum.plus(it)))?;
    let mut status = Status::Fine;
    if !binaries.is_empty() {
        status = args.inputs.map_cubins(&binaries, session, check_cubin, |tally| {
            total = std::mem::take(&mut total).plus(tally);
            Ok(())
        })?;
    }
    let Tally { instructions, mismatches, unknown, shown } = total;
    if instructions == 0 && status == Status::Failed {
        return Ok(status);
    }
    shown.iter().try_for_each(|line| Stdout::line(format!("crosscheck: {line}")))?;
    let same = instructions - mismatches;
    Stdout::line(format!(
        "crosscheck: {same}/{instructions} instructions re-encode byte-identical ({mismatches} mismatches)"
    ))?;
    if unknown > 0 {
        session::warn(format_args!("{unknown} of these are in no table, and only kept their bits"));
        status = status.max(Status::Incomplete);
    }
    Ok(if mismatches > 0 { Status::Found } else { status })
}

/// The `.mlir` files, with those of folders, and then all else.
fn sort_out(paths: Vec<PathBuf>) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut texts, mut binaries) = (Vec::new(), Vec::new());
    for path in paths {
        let inside = if path.is_dir() { session::files_in(&path, "mlir")? } else { Vec::new() };
        if !inside.is_empty() {
            texts.extend(inside);
        } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mlir")) {
            texts.push(path);
        } else {
            binaries.push(path);
        }
    }
    Ok((texts, binaries))
}

fn check_text(path: &Path, session: &Session) -> Result<Tally> {
    let (source, context) = (session::read_source(path)?, Context::current());
    let module = Module::parse(&context, session.catalog, &source)?;
    let mut total = Tally::default();
    for (index, function) in module.functions().iter().enumerate() {
        let explain = |error| module.explain(index, &error);
        let (encoded, reference) =
            (function.encode().map_err(explain)?, function.reference().map_err(explain)?);
        let name = || format!("{}: {}", source.name, function.name());
        ensure!(
            !reference.is_empty() || encoded.is_empty(),
            "{} has no reference to compare with",
            name()
        );
        total = total.plus(Tally::of(
            session.catalog.table(function.sm())?,
            &encoded,
            &reference,
            name,
        ));
    }
    Ok(total)
}

fn check_cubin(open: OpenCubin) -> Result<Tally> {
    let check = |source: sass_cubin::Function| {
        let context = Context::current();
        let name = || format!("{}: {}", open.image.location, source.name());
        let function = Function::lift(&context, open.table, source).with_context(name)?;
        Ok(match function.encode() {
            Ok(encoded) => Tally::of(open.table, &encoded, source.code(), name),
            // No instruction of a function that does not verify has been shown to survive.
            Err(cause) => {
                let instructions = source.code().len() / Word::BYTES;
                Tally {
                    instructions,
                    mismatches: instructions,
                    unknown: 0,
                    shown: vec![format!("{}: {cause}", name())],
                }
            }
        })
    };
    let functions: Vec<_> = open.cubin.functions().collect();
    functions
        .into_par_iter()
        .with_max_len(1)
        .map(check)
        .try_reduce(Tally::default, |a, b| Ok(a.plus(b)))
}
