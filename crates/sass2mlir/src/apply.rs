//! `sass2mlir apply`: passes over the cubins of a file, and a patched copy of it.

mod spool;
mod uncompiled;

use std::{
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use sass_common::{AtomicFile, counted, protect_file};
use sass_container::{Found, Image, ImageKind, Problem};
use sass_cubin::Cubin;
use sass_rewrite::{Environment, Event, EventKind, Kept, Outcome, Pipeline};
use sass_scan::Scanner;

use self::{spool::Spool, uncompiled::Uncompiled};
use super::{harvest::files::Files, scan::ScannerArgs};
use crate::{
    inputs::{InputArgs, LimitArgs},
    session::{self, Session, Status, Stdout},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A cubin, or a fatbin, executable, library or wheel
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// The passes to run, and on which functions
    #[arg(long, value_name = "TOML")]
    config: PathBuf,
    /// Load pass plugins from this folder; they take the place of built-in passes of their name
    #[arg(long, value_name = "DIR")]
    passes: Option<PathBuf>,
    /// Write each selected function to this folder, as NAME.before.mlir and NAME.after.mlir
    #[arg(long, value_name = "DIR")]
    keep_mlir: Option<PathBuf>,
    /// Write the patched copy here
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    scanner: ScannerArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

/// What became of one thing in the input.
enum Visit {
    Cubin {
        /// Its nested path, unless it is the input itself.
        place: Option<String>,
        events: Vec<Event>,
        has_functions: bool,
    },
    /// Code that the config is meant for, and that no pass could be run on.
    Gap(anyhow::Error),
    /// PTX or other IR, with its nested path and why a pass might have had to change it.
    Uncompiled(String, Option<String>),
}

/// What became of the whole input.
struct Visits {
    status: Status,
    has_functions: bool,
    uncompiled: Uncompiled,
}

struct Run<'a> {
    args: &'a Args,
    session: &'a Session,
    pipeline: Pipeline,
    scanner: Scanner<'static>,
    spool: Option<Spool>,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let pipeline = load_pipeline(&args.config, args.passes.as_deref())?;
    let scanner = args.scanner.load(session)?;
    let pipeline = pipeline.allowing(scanner.allowed().clone());
    let prepare = |output: &Path| prepare(output, &args).context(output.display().to_string());
    let spool = args.output.as_deref().map(prepare).transpose()?;
    let run = Run { args: &args, session, pipeline, scanner, spool };
    let Visits { mut status, has_functions, uncompiled } = run.visit_all()?;
    let summaries = run.pipeline.summaries()?;
    summaries.iter().try_for_each(Stdout::line)?;
    for pass in run.pipeline.idle_passes() {
        let (config, input) = (args.config.display(), args.input.display());
        session::warn(format_args!(
            "{config}: the `sm` and `fn` of {pass} select no function of {input}"
        ));
    }
    match (&args.output, &run.spool) {
        (Some(output), Some(spool)) => {
            status = status.max(run.write(output, spool, uncompiled)?);
            if has_functions && run.pipeline.has_missed() {
                status = status.max(Status::Incomplete);
            }
        }
        _ if run.pipeline.applies() => session::warn("nothing is written without -o"),
        _ => {}
    }
    Ok(status)
}

pub fn load_pipeline(config: &Path, plugins: Option<&Path>) -> Result<Pipeline> {
    if let Some(folder) = plugins {
        let files = session::files_in(folder, "so")?;
        files.iter().for_each(|file| protect_file(file));
        if files.is_empty() {
            let at = folder.display();
            session::warn(format_args!("{at}: no .so file is here, so only built-in passes run"));
        }
    }
    Ok(Pipeline::new(&session::read_source(config)?, plugins)?)
}

/// Finds out whether `output` can be written, before the passes take their time.
fn prepare(output: &Path, args: &Args) -> Result<Spool> {
    let input = &args.input;
    ensure!(input.is_file() || !input.exists(), "{} is no regular file to copy", input.display());
    AtomicFile::create(output)?;
    Ok(Spool::beside(output)?)
}

impl Run<'_> {
    fn visit_all(&self) -> Result<Visits> {
        let (mut has_functions, mut uncompiled) = (false, Uncompiled::default());
        let (mut status, mut cubins, mut gaps) = (Status::Fine, 0, Vec::new());
        let inputs = InputArgs::for_rewriting(&self.args.limits);
        inputs.run(
            slice::from_ref(&self.args.input),
            self.session,
            |found| self.visit(found),
            |visit, progress| {
                match visit? {
                    Visit::Cubin { place, events, has_functions: has_some } => {
                        has_functions |= has_some;
                        cubins += 1;
                        status = status.max(progress.hidden(|| self.print(place, &events))?);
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
                bail!("{}: not a cubin, and no cubin is inside", self.args.input.display())
            }
            (_, Some(gap)) => {
                let more =
                    if more > 0 { format!(", nor {more} more like it") } else { String::new() };
                session::warn(format_args!("{gap:#}; no pass has seen it{more}"));
                status = Status::Incomplete;
            }
            (_, None) => {}
        }
        Ok(Visits { status, has_functions, uncompiled })
    }

    fn visit(&self, found: Found) -> Result<Visit> {
        let image = match found {
            Ok(image) if image.kind == ImageKind::Cubin => image,
            Ok(image) => {
                let doubt = |_| uncompiled::doubt(&image, &self.pipeline, self.scanner.rules());
                let doubt = self.args.output.as_ref().and_then(doubt);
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
            let bytes = self.args.output.as_ref().and_then(|_| image.load().ok());
            let cubin = bytes.as_deref().and_then(|bytes| Cubin::parse(bytes).ok());
            if cubin.as_ref().is_none_or(|cubin| !self.pipeline.covers(cubin.sm())) {
                let has_functions = cubin.is_none_or(|cubin| cubin.functions().len() > 0);
                return Ok(Visit::Cubin { place: None, events: Vec::new(), has_functions });
            }
        }
        let bytes = match image.load() {
            Err(problem @ Problem::Unsupported(_)) => {
                return Ok(Visit::Gap(anyhow!(problem).context(name)));
            }
            loaded => loaded.context(name.clone())?,
        };
        match self.rewrite(&image, &bytes) {
            Ok(Outcome { events, functions, .. }) => {
                let place = is_nested.then_some(name);
                Ok(Visit::Cubin { place, events, has_functions: functions > 0 })
            }
            Err(
                error @ (sass_rewrite::Error::Table(_)
                | sass_rewrite::Error::Cubin(sass_cubin::Error::Elf32(_))),
            ) => Ok(Visit::Gap(anyhow!(error).context(name))),
            Err(error) => Err(anyhow!(error).context(name)),
        }
    }

    fn rewrite(&self, image: &Image, bytes: &[u8]) -> Result<Outcome, sass_rewrite::Error> {
        let inputs = slice::from_ref(&self.args.input);
        let files = |folder: &PathBuf| {
            Cubin::parse(bytes).map(|cubin| Files::new(folder, inputs, image, &cubin))
        };
        let keep = self.args.keep_mlir.as_ref().map(files).transpose()?.map(|files| {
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
        if let (Some(spool), Some(cubin)) = (&self.spool, &outcome.cubin) {
            spool.insert(bytes, cubin)?;
        }
        Ok(outcome)
    }

    fn print(&self, place: Option<String>, events: &[Event]) -> Result<Status> {
        let place = place.map(|place| format!(" [{place}]")).unwrap_or_default();
        let mut status = Status::Fine;
        for event in events {
            match event.kind {
                EventKind::Patched if self.session.quiet || self.args.output.is_none() => {}
                EventKind::Refused | EventKind::Incomplete => {
                    session::warn(format_args!("{event}{place}"));
                    status = Status::Incomplete;
                }
                _ => Stdout::line(format!("{event}{place}"))?,
            }
        }
        Ok(status)
    }

    fn write(&self, output: &Path, spool: &Spool, uncompiled: Uncompiled) -> Result<Status> {
        let edit = |_: &Image, old: &[u8]| spool.get(old).context(output.display().to_string());
        let patched =
            sass_container::patch(&self.args.input, output, self.args.limits.limits(), edit)?;
        for removed in &patched.removed {
            Stdout::line(format!(
                "patch: {} removed, since it would bring {} back",
                removed.location, removed.function
            ))?;
        }
        if patched.replaced.is_empty() && !self.session.quiet {
            Stdout::line("patch: no function has changed, and the output is a plain copy")?;
        }
        let unread = patched.unread.first().filter(|_| !patched.replaced.is_empty()).map(|first| {
            let parts = counted(patched.unread.len(), "part");
            format!("{parts} copied unread, which may hold a changed function; first {first}")
        });
        let warnings: Vec<_> =
            unread.into_iter().chain(uncompiled.warning(&patched.removed)).collect();
        warnings.iter().for_each(session::warn);
        Ok(if warnings.is_empty() { Status::Fine } else { Status::Incomplete })
    }
}
