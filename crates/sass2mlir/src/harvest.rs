//! Lifts each function to a `.mlir` file.

pub(crate) mod files;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use sass_common::{NameGlobs, counted};
use sass_ir::{Context, Function};
use sass_isa::Word;

use self::files::Files;
use crate::{
    Inputs, Result, Session, Status,
    error::At,
    inputs::{self, OpenCubin},
};

/// What was lifted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The functions, each of which has a file.
    pub functions: usize,
    /// Their instructions.
    pub instructions: usize,
    /// Those of the instructions that are in no table.
    pub unknown: usize,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        Self {
            functions: self.functions + other.functions,
            instructions: self.instructions + other.instructions,
            unknown: self.unknown + other.unknown,
        }
    }
}

/// Lifts the functions that match one of the globs `functions`, or all if there is none. Each cubin
/// of several gets a folder in `output`.
pub fn harvest(
    session: &Session,
    inputs: &Inputs,
    functions: &[String],
    output: &Path,
) -> Result<(Tally, Status)> {
    let (selection, mut total) = (inputs::function_globs(functions)?, Tally::default());
    let work = |open: OpenCubin| harvest_cubin(open, &selection, &inputs.paths, output);
    let (mut written, mut overwritten) = (HashSet::new(), Vec::new());
    let mut status = inputs.map_cubins(session, work, |(tally, paths)| {
        total = total.plus(tally);
        overwritten.extend(paths.into_iter().filter_map(|path| written.replace(path)));
        Ok(())
    })?;
    if let Some(first) = overwritten.first() {
        session.warn(format_args!(
            "{} overwritten, since several cubins have one nested path; first {}. \
             `sass2mlir extract` takes them apart",
            counted(overwritten.len(), "function"),
            first.display()
        ));
        status = status.max(Status::Incomplete);
    }
    if total.functions == 0 && !functions.is_empty() && status != Status::Failed {
        return Err(inputs.no_function(functions));
    }
    Ok((total, if total.unknown > 0 { status.max(Status::Incomplete) } else { status }))
}

/// Also returns the files that it has written.
fn harvest_cubin(
    open: OpenCubin,
    selection: &NameGlobs,
    inputs: &[PathBuf],
    output: &Path,
) -> Result<(Tally, Vec<PathBuf>)> {
    let files = Files::new(output, inputs, open.image, open.cubin);
    let selected: Vec<_> =
        open.cubin.functions().filter(|it| selection.matches(it.name())).collect();
    let write = |source: sass_cubin::Function| -> Result<Tally> {
        let context = Context::current();
        let mut function = Function::lift(&context, open.table, source).at(format_args!(
            "{}: {}",
            open.image.location,
            source.name()
        ))?;
        function.set_reference(source.code());
        files.write(source.index(), "mlir", &function.to_text())?;
        let words = Word::all(source.code());
        let unknown = open.table.count_opaque(words.clone());
        Ok(Tally { functions: 1, instructions: words.len(), unknown })
    };
    let paths = selected.iter().map(|it| files.path(it.index(), "mlir")).collect();
    let tallies = selected.into_par_iter().with_max_len(1).map(write);
    Ok((tallies.try_reduce(Tally::default, |a, b| Ok(a.plus(b)))?, paths))
}
