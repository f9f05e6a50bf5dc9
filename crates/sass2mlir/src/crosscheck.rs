//! Checks that the IR encodes to the bytes that it came from.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sass_common::ByteOffset;
use sass_ir::{Context, Function, Module};
use sass_isa::{Table, Word};

use crate::{Error, Inputs, Result, Session, Status, inputs::OpenCubin, session};

/// How many mismatches are shown one by one.
const MOST_SHOWN: usize = 20;

/// What was compared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The instructions.
    pub instructions: usize,
    /// Those that encode to other bytes.
    pub mismatches: usize,
    /// Those that are in no table, and only kept their bits.
    pub unknown: usize,
    /// A line for each of the first mismatches.
    pub shown: Vec<String>,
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
        let unknown = table.count_opaque(encoded.iter().copied());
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

/// Compares `.mlir` files with their references, and all other inputs with what they lift to.
pub fn crosscheck(session: &Session, inputs: &Inputs) -> Result<(Tally, Status)> {
    let (texts, binaries) = sort_out(inputs.paths.clone())?;
    let tallies: Vec<_> = texts.par_iter().map(|path| check_text(path, session)).collect();
    let mut total =
        tallies.into_iter().try_fold(Tally::default(), |sum, it| it.map(|it| sum.plus(it)))?;
    let mut status = Status::Fine;
    if !binaries.is_empty() {
        let binaries = Inputs { paths: binaries, ..inputs.clone() };
        status = binaries.map_cubins(session, check_cubin, |tally| {
            total = std::mem::take(&mut total).plus(tally);
            Ok(())
        })?;
    }
    if total.unknown > 0 {
        status = status.max(Status::Incomplete);
    }
    if total.mismatches > 0 {
        status = Status::Found;
    }
    Ok((total, status))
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
    let (source, context) = (session.read_source(path)?, Context::current());
    let module = Module::parse(&context, session.catalog, &source)?;
    let mut total = Tally::default();
    for (index, function) in module.functions().iter().enumerate() {
        let explain = |error| module.explain(index, &error);
        let (encoded, reference) =
            (function.encode().map_err(explain)?, function.reference().map_err(explain)?);
        let name = || format!("{}: {}", source.name, function.name());
        if reference.is_empty() && !encoded.is_empty() {
            return Err(Error::NoReference(name()));
        }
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
        let function = Function::lift(&context, open.table, source)
            .map_err(|it| Error::from(it).at(name()))?;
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
