//! Runs passes over the cubins of a file, and writes a patched copy of it.

mod older;
mod uncompiled;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    slice,
};

use sass_container::{Found, Image, ImageKind, Problem, Removed, Walk};
use sass_cubin::Cubin;
use sass_rewrite::{Closure, Environment, Event, EventKind, Kept, Outcome, Pipeline};
use sass_scan::Scanner;

use self::{older::Candidate, uncompiled::Uncompiled};
use crate::{
    Error, Inputs, Result, Session, Status,
    copy::{self, PatchedCopy},
    error::At,
    harvest::files::Files,
    scan::Criteria,
    session,
};

/// Passes hold a cubin, its new code and the new cubin at once, so the walk's window of bytes is
/// divided by this.
const REWRITING_GROWTH: u64 = 4;

/// Which passes run on what.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A cubin, or a fatbin, executable, library or wheel.
    pub input: PathBuf,
    /// The TOML file that names the passes.
    pub config: PathBuf,
    /// A folder of pass plugins.
    pub passes: Option<PathBuf>,
    /// Further passes that the config can name. Each hides any other pass of its name.
    pub closures: BTreeMap<String, Closure>,
    /// The folder that gets each selected function as it was before and after.
    pub keep_mlir: Option<PathBuf>,
    /// The patched copy. Without it, passes only report.
    pub output: Option<PathBuf>,
    /// The rules and allow-lists whose findings the passes get.
    pub criteria: Criteria,
    /// How many bytes the input may unpack to, in place of the default.
    pub max_unpacked: Option<u64>,
}

/// One thing that [`apply`] has done.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// What a pass did, and the nested path of its cubin, unless that is the input itself.
    Event(&'a Event, Option<&'a str>),
    /// A line that a pass ends with.
    Summary(&'a str),
    /// An image is left out of the copy, since it would bring a changed function back.
    Removed(&'a Removed),
    /// No function has changed, and the output is a plain copy.
    PlainCopy,
}

type Each<'a> = dyn FnMut(Step) -> io::Result<()> + 'a;

/// What became of one thing in the input.
enum Visit {
    Cubin {
        /// Its nested path, unless it is the input itself.
        place: Option<String>,
        events: Vec<Event>,
        has_functions: bool,
    },
    /// Code that the config is meant for, and that no pass could be run on.
    Gap(Error),
    /// PTX or other IR, with its nested path and why a pass might have had to change it.
    Uncompiled(String, Option<String>),
}

/// What became of the whole input.
struct Visits {
    status: Status,
    has_functions: bool,
    uncompiled: Uncompiled,
    /// Its cubins, if a copy is to be written.
    candidates: Vec<Candidate>,
}

struct Run<'a> {
    options: &'a Options,
    session: &'a Session,
    pipeline: Pipeline,
    scanner: Scanner<'static>,
    copy: Option<PatchedCopy<'a>>,
    walk: Walk,
}

/// Runs the passes, tells `each` of every step in order, and writes the copy whole or not at all.
pub fn apply(
    session: &Session,
    options: &Options,
    mut each: impl FnMut(Step) -> io::Result<()>,
) -> Result<Status> {
    let pipeline =
        load_pipeline(&options.config, options.passes.as_deref(), &options.closures, session)?;
    let scanner = options.criteria.load(session)?;
    let pipeline = pipeline.allowing(scanner.allowed().clone());
    let prepare = |output| PatchedCopy::prepare(session, &options.input, output);
    let copy = options.output.as_deref().map(prepare).transpose()?;
    let mut walk = Walk::default();
    (walk.window, walk.limits.unpacked) = (walk.window / REWRITING_GROWTH, options.max_unpacked);
    let run = Run { options, session, pipeline, scanner, copy, walk };
    let Visits { mut status, has_functions, uncompiled, candidates } = run.visit_all(&mut each)?;
    let summaries = run.pipeline.summaries()?;
    summaries.iter().try_for_each(|line| each(Step::Summary(line)))?;
    for pass in run.pipeline.idle_passes() {
        let (config, input) = (options.config.display(), options.input.display());
        session.warn(format_args!(
            "{config}: the `sm` and `fn` of {pass} select no function of {input}"
        ));
    }
    match &run.copy {
        Some(copy) => {
            status = status.max(run.write(copy, uncompiled, &candidates, &mut each)?);
            if has_functions && run.pipeline.has_missed() {
                status = status.max(Status::Incomplete);
            }
        }
        _ if run.pipeline.applies() => session.warn("nothing is written without -o"),
        _ => {}
    }
    Ok(status)
}

pub(crate) fn load_pipeline(
    config: &Path,
    plugins: Option<&Path>,
    closures: &BTreeMap<String, Closure>,
    session: &Session,
) -> Result<Pipeline> {
    if let Some(folder) = plugins {
        let files = session::files_in(folder, "so")?;
        files.iter().for_each(|file| session.protect(file));
        if files.is_empty() {
            let at = folder.display();
            session.warn(format_args!("{at}: no .so file is here, so only built-in passes run"));
        }
    }
    Ok(Pipeline::with_closures(&session.read_source(config)?, plugins, closures)?)
}

impl Run<'_> {
    fn visit_all(&self, each: &mut Each) -> Result<Visits> {
        let (mut has_functions, mut uncompiled) = (false, Uncompiled::default());
        let (mut status, mut cubins, mut gaps) = (Status::Fine, 0, Vec::new());
        let mut candidates = Vec::new();
        Inputs::new([&self.options.input]).run(
            &self.walk,
            Vec::new(),
            self.session,
            |found| (self.copy.as_ref().and_then(|_| Candidate::of(&found)), self.visit(found)),
            |(candidate, visit)| {
                candidates.extend(candidate);
                match visit? {
                    Visit::Cubin { place, events, has_functions: has_some } => {
                        has_functions |= has_some;
                        cubins += 1;
                        for event in &events {
                            if matches!(event.kind, EventKind::Refused | EventKind::Incomplete) {
                                status = Status::Incomplete;
                            }
                            each(Step::Event(event, place.as_deref()))?;
                        }
                    }
                    Visit::Gap(gap) => gaps.push(gap),
                    Visit::Uncompiled(path, doubt) => uncompiled.add(path, doubt),
                }
                Ok(())
            },
        )?;
        let more = gaps.len().saturating_sub(1);
        match (cubins, gaps.into_iter().next()) {
            (0, Some(gap)) => return Err(gap),
            (0, None) => {
                return Err(Error::NoCubin.at(self.options.input.display()));
            }
            (_, Some(gap)) => {
                let more =
                    if more > 0 { format!(", nor {more} more like it") } else { String::new() };
                self.session.warn(format_args!("{gap}; no pass has seen it{more}"));
                status = Status::Incomplete;
            }
            (_, None) => {}
        }
        Ok(Visits { status, has_functions, uncompiled, candidates })
    }

    fn visit(&self, found: Found) -> Result<Visit> {
        let image = match found {
            Ok(image) if image.kind == ImageKind::Cubin => image,
            Ok(image) => {
                let doubt = |_| uncompiled::doubt(&image, &self.pipeline, self.scanner.rules());
                let doubt = self.options.output.as_ref().and_then(doubt);
                return Ok(Visit::Uncompiled(image.location.to_string(), doubt));
            }
            Err(unread) if matches!(unread.problem, Problem::Unsupported(_)) => {
                return Ok(Visit::Gap(unread.into()));
            }
            Err(unread) => return Err(unread.into()),
        };
        let (name, is_nested) = (image.location.to_string(), !image.location.steps().is_empty());
        if is_nested && image.sm.is_some_and(|sm| !self.pipeline.covers(sm)) {
            // A fatbin's label may be wrong, so the cubin itself decides wherever a copy is written.
            let bytes = self.options.output.as_ref().and_then(|_| image.load().ok());
            let cubin = bytes.as_deref().and_then(|bytes| Cubin::parse(bytes).ok());
            if cubin.as_ref().is_none_or(|cubin| !self.pipeline.covers(cubin.sm())) {
                let has_functions = cubin.is_none_or(|cubin| cubin.functions().len() > 0);
                return Ok(Visit::Cubin { place: None, events: Vec::new(), has_functions });
            }
        }
        let bytes = match image.load() {
            Err(problem @ Problem::Unsupported(_)) => {
                return Ok(Visit::Gap(Error::from(problem).at(name)));
            }
            loaded => loaded.at(&name)?,
        };
        match self.rewrite(&image, &bytes) {
            Ok(Outcome { events, functions, .. }) => {
                let place = is_nested.then_some(name);
                Ok(Visit::Cubin { place, events, has_functions: functions > 0 })
            }
            Err(
                error @ (sass_rewrite::Error::Table(_)
                | sass_rewrite::Error::Cubin(sass_cubin::Error::Elf32(_))),
            ) => Ok(Visit::Gap(Error::from(error).at(name))),
            Err(error) => Err(Error::from(error).at(name)),
        }
    }

    fn rewrite(&self, image: &Image, bytes: &[u8]) -> Result<Outcome, sass_rewrite::Error> {
        let inputs = slice::from_ref(&self.options.input);
        let files = |folder: &PathBuf| {
            Cubin::parse(bytes).map(|cubin| Files::new(folder, inputs, image, &cubin))
        };
        let keep = self.options.keep_mlir.as_ref().map(files).transpose()?.map(|files| {
            move |kept: Kept| {
                files.write(
                    kept.index,
                    if kept.is_after { "after.mlir" } else { "before.mlir" },
                    kept.text,
                )
            }
        });
        let keep = keep.as_ref().map(|keep| keep as _);
        let environment = Environment {
            catalog: self.session.catalog,
            rules: self.scanner.rules(),
            memory: None,
            keep,
        };
        let outcome = self.pipeline.run(bytes, &environment)?;
        if let (Some(copy), Some(cubin)) = (&self.copy, &outcome.cubin) {
            copy.replace(bytes, cubin)?;
        }
        Ok(outcome)
    }

    fn write(
        &self,
        copy: &PatchedCopy,
        uncompiled: Uncompiled,
        candidates: &[Candidate],
        each: &mut Each,
    ) -> Result<Status> {
        let patched = copy.write(self.walk.limits)?;
        patched.removed.iter().try_for_each(|removed| each(Step::Removed(removed)))?;
        if patched.replaced.is_empty() {
            each(Step::PlainCopy)?;
        }
        let unread = copy::unread_warning(&patched);
        let mut warnings = older::warnings(candidates, &self.pipeline);
        warnings.extend(unread.into_iter().chain(uncompiled.warning(&patched.removed)));
        warnings.iter().for_each(|warning| self.session.warn(warning));
        Ok(if warnings.is_empty() { Status::Fine } else { Status::Incomplete })
    }
}
