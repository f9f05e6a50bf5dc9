//! Encodes `.mlir` files into a copy of a cubin.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use sass_common::{Sm, counted, write_atomically};
use sass_cubin::{Cubin, Editor, Function};
use sass_ir::{Context, Module, Patch};
use sass_isa::Table;
use sass_rewrite::{NewHazards, new_hazards};

use crate::{Result, Session, error::At, session};

/// What is encoded, and where to.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Functions as `harvest` writes them, or folders of them.
    pub sources: Vec<PathBuf>,
    /// The cubin that has a section for each of them.
    pub into: PathBuf,
    /// The new cubin.
    pub output: PathBuf,
    /// Writes the code even if an edit adds scheduling hazards.
    pub allow_hazards: bool,
}

/// What was encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    /// The functions.
    pub functions: usize,
    /// Their instructions.
    pub instructions: usize,
}

/// Why the functions cannot go into the cubin.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message says what it is")]
pub enum Error {
    #[error("{function} is in {} too", first.display())]
    Repeated { function: String, first: PathBuf },
    /// No one section of the cubin is the function's.
    #[error("{cubin} {has}")]
    NoSection { cubin: String, has: String },
    #[error("{function} is for {sm}, and {cubin} for {target}")]
    OtherTarget { function: String, sm: Sm, cubin: String, target: Sm },
    #[error(transparent)]
    Refused(sass_cubin::Refusal),
    #[error("{output} is not written, since the edit adds {}; restore the stalls and waits, or pass --allow-hazards", counted(*added, "hazard"))]
    Hazards { output: String, added: usize },
}

/// Writes the new cubin, whole or not at all. Each new hazard is a warning.
pub fn assemble(session: &Session, options: &Options) -> Result<Tally> {
    session.protect(&options.into);
    let (into, output) = (options.into.display().to_string(), options.output.display().to_string());
    let sources = session::expand_folders(&options.sources, "mlir")?;
    let image = session::read_file(&options.into).at(&into)?;
    let cubin = Cubin::parse(&image).at(&into)?;
    let table = session.catalog.table(cubin.sm()).at(&into)?;

    let lower = |path: &PathBuf| lower_file(path, &cubin, table, &into, session);
    let lowered: Vec<_> = sources.par_iter().with_max_len(1).map(lower).collect();
    let (mut patches, mut origins) = (Vec::new(), HashMap::new());
    for (path, lowered) in sources.iter().zip(lowered) {
        for (source, patch) in lowered? {
            if let Some(first) = origins.insert(source.index(), path) {
                let (function, first) = (source.name().into(), first.clone());
                return Err(Error::Repeated { function, first }).at(path.display());
            }
            patches.push((source, patch));
        }
    }
    let mut editor = Editor::new(&cubin);
    for &(source, ref patch) in &patches {
        let place = format!("{}: {}", origins[&source.index()].display(), source.name());
        patch.store(&mut editor, source).map_err(Error::Refused).at(place)?;
    }
    let patched = editor.finish();
    let added = report_hazards(session, table, &patches, &Cubin::parse(&patched).at(&output)?);
    if added > 0 && !options.allow_hazards {
        return Err(Error::Hazards { output, added }.into());
    }
    write_atomically(&options.output, &patched).at(output)?;
    let instructions = patches.iter().map(|(_, patch)| patch.instructions()).sum();
    Ok(Tally { functions: patches.len(), instructions })
}

fn lower_file<'a>(
    path: &Path,
    cubin: &'a Cubin,
    table: &Table,
    into: &str,
    session: &Session,
) -> Result<Vec<(Function<'a>, Patch)>> {
    let (text, context) = (session.read_source(path)?, Context::current());
    let module = Module::parse(&context, session.catalog, &text)?;
    let lower = |(index, function): (usize, &sass_ir::Function)| {
        let (file, name, sm) = (&text.name, function.name(), function.sm());
        let source = section_for(function, cubin)
            .map_err(|has| Error::NoSection { cubin: into.into(), has })
            .at(file)?;
        let target = source.cubin().sm();
        let fits = session.catalog.table(sm).is_ok_and(|own| std::ptr::eq(own, table));
        if !fits || sm.number != target.number {
            let (function, cubin) = (name.into(), into.into());
            return Err(Error::OtherTarget { function, sm, cubin, target }).at(file);
        }
        let explain = |error| module.explain(index, &error);
        let patch = function.lower(source).map_err(explain)?;
        function.ensure_fits(&patch, source).map_err(explain)?;
        Ok((source, patch))
    };
    module.functions().iter().enumerate().map(lower).collect()
}

/// The section that `function` belongs in, or else what the cubin has.
fn section_for<'a>(function: &sass_ir::Function, cubin: &'a Cubin) -> Result<Function<'a>, String> {
    let name = function.name();
    let named = cubin.indices_named(name);
    let has = || format!("has {} named {name}", counted(named.len(), "function"));
    let nth = match (function.namesake(), named.len()) {
        (_, 0) => return Err(format!("has no function named {name}")),
        (None, 2..) => return Err(format!("{}; say which with `namesake = N`, from 0", has())),
        (nth, _) => nth.unwrap_or(0),
    };
    let section = named.get(nth).and_then(|&index| cubin.function(index));
    section.ok_or_else(|| format!("{}, so no namesake {nth}", has()))
}

/// Warns of each hazard that the originals are not known to have had, and counts those that the
/// edits are known to have added.
fn report_hazards(
    session: &Session,
    table: &Table,
    patches: &[(Function, Patch)],
    patched: &Cubin,
) -> usize {
    let changed = patches.par_iter().filter(|(source, patch)| source.code() != patch.code());
    let checked: Vec<_> = changed
        .map(|(source, patch)| (source.name(), new_hazards(table, *source, patch, patched)))
        .collect();
    let mut added = 0;
    for (name, NewHazards { hazards, is_original_unreadable, .. }) in checked {
        hazards.iter().for_each(|hazard| session.warn(format_args!("{name}: {hazard}")));
        if is_original_unreadable {
            session.warn(format_args!(
                "{name}: the target holds no readable original, so nothing tells whether an edit \
                 has added hazards"
            ));
        } else {
            added += hazards.len();
        }
    }
    added
}
