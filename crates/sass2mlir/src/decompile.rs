//! Prints kernels as CUDA C++ or as upstream MLIR, which compilers build again.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    io::Write,
};

use rayon::prelude::*;
use sass_common::{NameGlobs, Sm};
use sass_cubin::{Function, FunctionKind};
use sass_decompile::{Decompiler, Module, Source};
pub use sass_decompile::{Language, Refusal, Style};

use crate::{
    Inputs, Result, Session, Status,
    inputs::{self, OpenCubin},
};

/// What is printed, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Globs of mangled or demangled names. With none, all functions are taken.
    pub functions: Vec<String>,
    /// The language, and whether offsets are shown.
    pub style: Style,
    /// Prints a refused kernel too, in a form that does not compile.
    pub partial: bool,
}

/// What became of the selected functions.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// How many kernels were printed whole.
    pub kernels: usize,
    /// The functions that were not.
    pub refused: Vec<Refused>,
    /// How many kernels were left out, since their code for another architecture was printed.
    pub other_targets: usize,
}

/// A function that is left out, or printed only for reading.
#[derive(Debug)]
#[non_exhaustive]
pub struct Refused {
    /// Its symbol.
    pub function: String,
    /// The nested path of its cubin.
    pub location: String,
    /// The first thing that stands in the way.
    pub reason: Refusal,
}

struct Decompiled {
    name: String,
    source: Result<Source, Refusal>,
}

/// Writes one text of the selected kernels to `output`, with all that they call and use. It writes
/// nothing if there is none. The status is [`Status::Incomplete`] if any function is refused.
pub fn decompile(
    session: &Session,
    inputs: &Inputs,
    options: &Options,
    output: impl Write,
) -> Result<(Outcome, Status)> {
    let selection = inputs::function_globs(&options.functions)?;
    let module = Module::new(options.style.language);
    let mut writer =
        Writer { output, module, printed: HashMap::new(), outcome: Outcome::default() };
    let work = |open: OpenCubin| {
        let functions = decompile_cubin(open, &selection, &options.style);
        Ok((open.image.location.to_string(), open.cubin.sm(), functions))
    };
    let status = inputs.map_cubins(session, work, |(location, sm, functions)| {
        functions.into_iter().try_for_each(|it| writer.add(it, &location, sm, options.partial))
    })?;
    let Writer { mut output, module, printed, outcome } = writer;
    if !printed.is_empty() {
        output.write_all(module.closing().as_bytes())?;
    } else if outcome.refused.is_empty()
        && !options.functions.is_empty()
        && status != Status::Failed
    {
        return Err(inputs.no_function(&options.functions));
    }
    output.flush()?;
    let status = if outcome.refused.is_empty() { status } else { status.max(Status::Incomplete) };
    Ok((outcome, status))
}

/// A device function that a selected kernel calls is part of that kernel's text, and gets no entry.
fn decompile_cubin(open: OpenCubin, selection: &NameGlobs, style: &Style) -> Vec<Decompiled> {
    let decompiler = Decompiler::new(open.cubin, open.table, style.clone());
    let selected = open.cubin.functions().filter(|it| selection.matches(it.name()));
    let (kernels, others): (Vec<_>, Vec<_>) =
        selected.partition(|it| it.kind() == FunctionKind::Kernel);
    let one =
        |it: Function| Decompiled { name: it.name().into(), source: decompiler.decompile(it) };
    let mut all: Vec<_> = kernels.into_par_iter().with_max_len(1).map(one).collect();
    let called =
        BTreeSet::from_iter(all.iter().flat_map(|it| &it.source).flat_map(|it| it.callees.clone()));
    all.extend(others.into_iter().filter(|it| !called.contains(&it.index())).map(one));
    all
}

struct Writer<W> {
    output: W,
    module: Module,
    /// The target of each kernel so far, and a hash of its text.
    printed: HashMap<String, (Sm, blake3::Hash)>,
    outcome: Outcome,
}

impl<W: Write> Writer<W> {
    fn add(&mut self, function: Decompiled, location: &str, sm: Sm, partial: bool) -> Result<()> {
        let Decompiled { name, source } = function;
        if self.printed.get(&name).is_some_and(|&(first, _)| first != sm) {
            self.outcome.other_targets += 1;
            return Ok(());
        }
        let reason = match source {
            Ok(source) if partial || source.refusals.is_empty() => {
                self.print(&source, sm)?.or_else(|| source.refusals.into_iter().next())
            }
            Ok(source) => source.refusals.into_iter().next(),
            Err(refusal) => Some(refusal),
        };
        let refused =
            reason.map(|reason| Refused { function: name, location: location.into(), reason });
        self.outcome.refused.extend(refused);
        Ok(())
    }

    /// Prints `source`, or returns why its names clash with earlier ones. An exact repeat is skipped,
    /// since many cubins of one library may hold the same instance of a template.
    fn print(&mut self, source: &Source, sm: Sm) -> Result<Option<Refusal>> {
        let (is_first, hash) = (self.printed.is_empty(), blake3::hash(source.text.as_bytes()));
        let text = match (self.printed.entry(source.name.clone()), self.module.add(source)) {
            (Entry::Occupied(known), Err(Refusal::Clash(name)))
                if known.get().1 == hash && name == source.name =>
            {
                return Ok(None);
            }
            (_, Err(clash)) => return Ok(Some(clash)),
            (entry, Ok(text)) => {
                entry.or_insert((sm, hash));
                text
            }
        };
        if is_first {
            self.output.write_all(self.module.opening().as_bytes())?;
        }
        self.output.write_all(text.as_bytes())?;
        self.outcome.kernels += usize::from(source.refusals.is_empty());
        Ok(None)
    }
}
