//! `sass2mlir assemble`: `.mlir` files into a copy of a cubin.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use rayon::prelude::*;
use sass_common::{counted, ensure_apart, write_atomically};
use sass_cubin::{Cubin, Editor, Function};
use sass_ir::{Context, Module, Patch};
use sass_isa::Table;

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
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let (into, output) = (args.into.display().to_string(), args.output.display().to_string());
    let sources = session::expand_folders(&args.sources, "mlir")?;
    ensure_apart(&args.output, sources.iter().chain([&args.into])).context(output.clone())?;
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
    warn_of_hazards(table, &patches, &Cubin::parse(&patched).context(output.clone())?);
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
        Ok((source, function.lower(source).map_err(|error| module.explain(index, &error))?))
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

/// Control that the text spells out is encoded as written, so the checker only warns.
fn warn_of_hazards(table: &Table, patches: &[(Function, Patch)], patched: &Cubin) {
    let changed = patches.par_iter().filter(|(source, patch)| source.code() != patch.code());
    let check = |(source, patch): &(Function, Patch)| {
        let hazard = sass_rewrite::new_hazard(table, *source, patch, patched)?;
        Some(format!("{}: {hazard}", source.name()))
    };
    changed.filter_map(check).collect::<Vec<_>>().into_iter().for_each(session::warn);
}
