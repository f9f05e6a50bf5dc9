//! The passes of a config, one after another.

use std::{collections::BTreeMap, fmt, io, path::Path};

use rayon::prelude::*;
use sass_common::{NameGlobs, Sm, SmGlobs, Source, printable};
use sass_cubin::{Cubin, Editor};
use sass_ir::{Context, Function};
use sass_isa::{Catalog, Table, Word};
use sass_scan::AllowList;

use crate::{
    Closure, Environment, Error, Keep, Kept, Outcome, config, plugins::Plugins, stage::Stage,
};

/// The code that one pass of a config is meant for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Selector<'a> {
    /// The pass's name.
    pub name: &'a str,
    /// Its `sm`.
    pub targets: &'a SmGlobs,
    /// Its `fn`.
    pub functions: &'a NameGlobs,
    /// Whether it acts on what the signatures find.
    pub uses_signatures: bool,
}

/// Passes that are loaded and configured, ready for any number of cubins on any threads.
#[derive(Debug)]
pub struct Pipeline {
    stages: Vec<Stage>,
    allowed: AllowList,
    fingerprint: [u8; 32],
}

impl Pipeline {
    /// The passes of `config`, from the `.so` files in `plugins` or else from those linked in.
    pub fn new(config: &Source, plugins: Option<&Path>) -> Result<Self, Error> {
        Self::with_closures(config, plugins, &BTreeMap::new())
    }

    /// As [`new`](Self::new), with `closures` before any other passes of their names. The
    /// [fingerprint](Self::fingerprint) cannot tell what those do.
    pub fn with_closures(
        config: &Source,
        plugins: Option<&Path>,
        closures: &BTreeMap<String, Closure>,
    ) -> Result<Self, Error> {
        let entries = config::parse(config)?;
        let Plugins { passes, mut hasher } = Plugins::load(plugins)?;
        let stage = |entry: config::Entry| {
            let name = entry.name.get_ref();
            let linked = || Some((*passes.get(name)?, std::ptr::null_mut()));
            let Some((pass, state)) = closures.get(name).map(Closure::instantiate).or_else(linked)
            else {
                let hint =
                    config::suggest(name, &passes.keys().map(String::as_str).collect::<Vec<_>>());
                return Err(config
                    .error(entry.name.span(), format_args!("no pass is named `{name}`; {hint}")));
            };
            Stage::new(pass, state, entry, config)
        };
        let stages = entries.into_iter().map(stage).collect::<Result<_, _>>()?;
        let fingerprint = hasher.update(config.text.as_bytes()).finalize().into();
        Ok(Self { stages, allowed: AllowList::default(), fingerprint })
    }

    /// Hides from the passes the findings that `allowed` accepts.
    pub fn allowing(self, allowed: AllowList) -> Self {
        Self { allowed, ..self }
    }

    /// A hash of the config and the plugins, for a cache key.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    /// Whether any pass is in apply mode.
    pub fn applies(&self) -> bool {
        self.stages.iter().any(|stage| stage.entry.is_applying)
    }

    /// The passes that are in apply mode.
    pub fn applied(&self) -> impl Iterator<Item = Selector<'_>> {
        self.stages.iter().filter(|stage| stage.entry.is_applying).map(|stage| Selector {
            name: stage.name(),
            targets: &stage.entry.targets,
            functions: &stage.entry.functions,
            uses_signatures: stage.uses_signatures,
        })
    }

    /// The names of its passes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stages.iter().map(Stage::name)
    }

    /// Whether any pass is meant for `sm`.
    pub fn covers(&self, sm: Sm) -> bool {
        self.stages.iter().any(|stage| stage.entry.targets.matches(sm))
    }

    /// Runs the passes over `image`, its functions in parallel on rayon's current pool.
    pub fn run(&self, image: &[u8], environment: &Environment) -> Result<Outcome, Error> {
        self.run_on(image, environment, &|_| true)
    }

    /// As [`run`](Self::run), and leaves alone each function whose symbol `wanted` does not take.
    pub fn run_on(
        &self,
        image: &[u8],
        environment: &Environment,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Outcome, Error> {
        let input = Cubin::parse(image)?;
        let mut outcome = Outcome { functions: input.functions().len(), ..Outcome::default() };
        if !self.covers(input.sm()) {
            return Ok(outcome);
        }
        let table = environment.catalog.table(input.sm())?;
        // For each selected function, the number of instructions that were last emitted for it.
        let mut emitted = BTreeMap::new();
        for stage in self.stages.iter().filter(|stage| stage.entry.targets.matches(input.sm())) {
            let latest = outcome.cubin.take();
            let changed = latest.as_deref().map(Cubin::parse).transpose()?;
            let cubin = changed.as_ref().unwrap_or(&input);
            let selected = stage.select(cubin, wanted);
            let patched = stage.run(
                selected,
                table,
                environment,
                &self.allowed,
                &mut outcome,
                &mut emitted,
            )?;
            drop(changed);
            outcome.cubin = patched.or(latest);
        }
        if let Some(keep) = environment.keep {
            let output = outcome.cubin.as_deref().map(Cubin::parse).transpose()?;
            emitted.par_iter().try_for_each(|(&index, &length)| {
                keep_text(keep, table, &input, index, None, false)?;
                keep_text(keep, table, output.as_ref().unwrap_or(&input), index, length, true)
            })?;
        }
        Ok(outcome)
    }

    /// What the passes say after the last cubin, one line each.
    pub fn summaries(&self) -> Result<Vec<String>, Error> {
        let lines = self.stages.iter().map(Stage::finish).collect::<Result<Vec<_>, _>>()?;
        Ok(lines.concat().iter().map(|line| printable(line).into_owned()).collect())
    }

    /// The names of the passes that have not been given any function.
    pub fn idle_passes(&self) -> impl Iterator<Item = &str> {
        self.stages.iter().filter(|stage| stage.is_idle()).map(Stage::name)
    }

    /// Whether the config has missed what it was written for: it selected no function at all, or
    /// none for a pass that it applies. A pass may be listed once for each architecture, so one
    /// busy entry of its name is enough.
    pub fn has_missed(&self) -> bool {
        let applying = || self.stages.iter().filter(|stage| stage.entry.is_applying);
        let is_never_run = |name| applying().filter(|it| it.name() == name).all(Stage::is_idle);
        self.stages.iter().all(Stage::is_idle) || applying().map(Stage::name).any(is_never_run)
    }
}

fn keep_text(
    keep: &Keep,
    table: &Table,
    cubin: &Cubin,
    index: usize,
    instructions: Option<usize>,
    is_after: bool,
) -> io::Result<()> {
    let context = Context::current();
    let Some(source) = cubin.function(index) else { return Ok(()) };
    let code = source.code();
    let code = instructions.and_then(|count| code.get(..count * Word::BYTES)).unwrap_or(code);
    let mut function =
        Function::lift_first(&context, table, source, code.len()).map_err(io::Error::other)?;
    function.set_reference(code);
    keep(Kept { index, is_after, text: &function.to_text() })
}

/// A copy of `image` in which each function whose symbol `select` takes is one `EXIT`.
pub fn neutralize(
    image: &[u8],
    catalog: &Catalog,
    select: impl Fn(&str) -> bool,
) -> Result<Vec<u8>, Error> {
    let cubin = Cubin::parse(image)?;
    let (table, context) = (catalog.table(cubin.sm())?, Context::current());
    let failure = |source: sass_cubin::Function, cause: &dyn fmt::Display| Error::Pass {
        pass: "blacklist".into(),
        function: printable(source.name()).into_owned(),
        cause: cause.to_string(),
    };
    let mut patches = Vec::new();
    for source in cubin.functions().filter(|function| select(function.name())) {
        let patch = Function::exit(&context, table, source.name(), cubin.sm()).lower(source);
        patches.push((source, patch.map_err(|cause| failure(source, &cause))?));
    }
    let mut editor = Editor::new(&cubin);
    for &(source, ref patch) in &patches {
        patch.store(&mut editor, source).map_err(|cause| failure(source, &cause))?;
    }
    Ok(editor.finish())
}
