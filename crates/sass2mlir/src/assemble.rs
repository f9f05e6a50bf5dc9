//! `sass2mlir assemble`: `.mlir` files into a copy of a cubin.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use rayon::prelude::*;
use sass_common::{counted, write_atomically};
use sass_cubin::{Cubin, Editor, Function};
use sass_ir::{Context, Module, Patch};
use sass_isa::Table;
use sass_rewrite::{NewHazards, new_hazards};

use crate::session::{self, Session, Status, Stdout};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Functions as `harvest` writes them, or folders of them
    #[arg(required = true, value_name = "FILE.mlir")]
    sources: Vec<PathBuf>,
    /// The cubin that has a section for each of them
    #[arg(long, value_name = "CUBIN")]
    into: PathBuf,
    /// Write the new cubin here
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Write the code even if an edit adds scheduling hazards, and only warn of them
    #[arg(long)]
    allow_hazards: bool,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let (into, output) = (args.into.display().to_string(), args.output.display().to_string());
    let sources = session::expand_folders(&args.sources, "mlir")?;
    let image = session::read_file(&args.into).context(into.clone())?;
    let cubin = Cubin::parse(&image).context(into.clone())?;
    let table = session.catalog.table(cubin.sm()).context(into.clone())?;

    let lower = |path: &PathBuf| lower_file(path, &cubin, table, &into, session);
    let lowered: Vec<_> = sources.par_iter().with_max_len(1).map(lower).collect();
    let (mut patches, mut origins) = (Vec::new(), HashMap::new());
    for (path, lowered) in sources.iter().zip(lowered) {
        for (source, patch) in lowered? {
            if let Some(first) = origins.insert(source.index(), path) {
                bail!("{}: {} is in {} too", path.display(), source.name(), first.display());
            }
            patches.push((source, patch));
        }
    }
    let mut editor = Editor::new(&cubin);
    for &(source, ref patch) in &patches {
        let place = || format!("{}: {}", origins[&source.index()].display(), source.name());
        patch.store(&mut editor, source).with_context(place)?;
    }
    let patched = editor.finish();
    let added = report_hazards(table, &patches, &Cubin::parse(&patched).context(output.clone())?);
    ensure!(
        added == 0 || args.allow_hazards,
        "{output} is not written, since the edit adds {}; restore the stalls and waits, or pass \
         --allow-hazards",
        counted(added, "hazard")
    );
    write_atomically(&args.output, &patched).context(output)?;
    if !session.quiet {
        let instructions: usize = patches.iter().map(|(_, patch)| patch.instructions()).sum();
        let [functions, instructions] =
            [counted(patches.len(), "function"), counted(instructions, "instruction")];
        Stdout::line(format!("assemble: {functions}, {instructions} encoded"))?;
    }
    Ok(Status::Fine)
}

fn lower_file<'a>(
    path: &Path,
    cubin: &'a Cubin,
    table: &Table,
    into: &str,
    session: &Session,
) -> Result<Vec<(Function<'a>, Patch)>> {
    let (text, context) = (session::read_source(path)?, Context::current());
    let module = Module::parse(&context, session.catalog, &text)?;
    let lower = |(index, function): (usize, &sass_ir::Function)| {
        let (file, name, sm) = (&text.name, function.name(), function.sm());
        let source = section_for(function, cubin).map_err(|it| anyhow!("{file}: {into} {it}"))?;
        let target = source.cubin().sm();
        let fits = session.catalog.table(sm).is_ok_and(|own| std::ptr::eq(own, table));
        ensure!(
            fits && sm.number == target.number,
            "{file}: {name} is for {sm}, and {into} for {target}"
        );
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
fn report_hazards(table: &Table, patches: &[(Function, Patch)], patched: &Cubin) -> usize {
    let changed = patches.par_iter().filter(|(source, patch)| source.code() != patch.code());
    let checked: Vec<_> = changed
        .map(|(source, patch)| (source.name(), new_hazards(table, *source, patch, patched)))
        .collect();
    let mut added = 0;
    for (name, NewHazards { hazards, is_original_unreadable, .. }) in checked {
        hazards.iter().for_each(|hazard| session::warn(format_args!("{name}: {hazard}")));
        if is_original_unreadable {
            session::warn(format_args!(
                "{name}: the target holds no readable original, so nothing tells whether an edit \
                 has added hazards"
            ));
        } else {
            added += hazards.len();
        }
    }
    added
}
