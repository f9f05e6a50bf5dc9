//! Lifts each function to a `.mlir` file.

pub(crate) mod files;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sass_common::NameGlobs;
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
    let status = inputs.map_cubins(session, work, |tally| {
        total = total.plus(tally);
        Ok(())
    })?;
    if total.functions == 0 && !functions.is_empty() && status != Status::Failed {
        return Err(inputs.no_function(functions));
    }
    Ok((total, if total.unknown > 0 { status.max(Status::Incomplete) } else { status }))
}

fn harvest_cubin(
    open: OpenCubin,
    selection: &NameGlobs,
    inputs: &[PathBuf],
    output: &Path,
) -> Result<Tally> {
    let files = Files::new(output, inputs, open.image, open.cubin);
    let selected: Vec<_> =
        open.cubin.functions().filter(|it| selection.matches(it.name())).collect();
    let write = |source: sass_cubin::Function| {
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
    selected
        .into_par_iter()
        .with_max_len(1)
        .map(write)
        .try_reduce(Tally::default, |a, b| Ok(a.plus(b)))
}
