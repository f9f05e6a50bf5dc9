//! `sass2mlir apply`: passes over the cubins of a file, and a patched copy of it.

mod spool;

use std::{
    path::{Path, PathBuf},
    slice,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use sass_common::{AtomicFile, counted, protect_file};
use sass_container::{Found, Image, ImageKind, Problem};
use sass_cubin::Cubin;
use sass_rewrite::{Environment, Event, EventKind, Kept, Pipeline};
use sass_signatures::Rules;

use self::spool::Spool;
use super::{harvest::files::Files, rules::RuleArgs};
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
    rules: RuleArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

/// What became of one thing in the input.
enum Visit {
    /// A cubin, with its nested path unless it is the input itself.
    Done(Option<String>, Vec<Event>),
    /// Code that the config is meant for, and that no pass could be run on.
    Gap(anyhow::Error),
    NoCubin,
}

struct Run<'a> {
    args: &'a Args,
    session: &'a Session,
    pipeline: Pipeline,
    rules: Rules,
    spool: Option<Spool>,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let pipeline = load_pipeline(&args.config, args.passes.as_deref())?;
    let rules = args.rules.load()?;
    let prepare = |output: &Path| prepare(output, &args).context(output.display().to_string());
    let spool = args.output.as_deref().map(prepare).transpose()?;
    let run = Run { args: &args, session, pipeline, rules, spool };
    let mut status = run.visit_all()?;
    let summaries = run.pipeline.summaries()?;
    summaries.iter().try_for_each(Stdout::line)?;
    for pass in run.pipeline.idle_passes() {
        let (config, input) = (args.config.display(), args.input.display());
        session::warn(format_args!(
            "{config}: the `sm` and `fn` of {pass} select no function of {input}"
        ));
    }
    match (&args.output, &run.spool) {
        (Some(output), Some(spool)) => status = status.max(run.write(output, spool)?),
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
    fn visit_all(&self) -> Result<Status> {
        let (mut status, mut cubins, mut gaps) = (Status::Fine, 0, Vec::new());
        let inputs = InputArgs::for_rewriting(&self.args.limits);
        inputs.run(
            slice::from_ref(&self.args.input),
            self.session,
            |found| self.visit(found),
            |visit, progress| {
                match visit? {
                    Visit::Done(place, events) => {
                        cubins += 1;
                        status = status.max(progress.hidden(|| self.print(place, &events))?);
                    }
                    Visit::Gap(gap) => gaps.push(gap),
                    Visit::NoCubin => {}
                }
                Ok(())
            },
        )?;
        let more = gaps.len().saturating_sub(1);
        match (cubins, gaps.into_iter().next()) {
            (0, Some(gap)) => Err(gap),
            (0, None) => {
                bail!("{}: not a cubin, and no cubin is inside", self.args.input.display())
            }
            (_, Some(gap)) => {
                let more =
                    if more > 0 { format!(", nor {more} more like it") } else { String::new() };
                session::warn(format_args!("{gap:#}; no pass has seen it{more}"));
                Ok(Status::Incomplete)
            }
            (_, None) => Ok(status),
        }
    }

    fn visit(&self, found: Found) -> Result<Visit> {
        let image = match found {
            Ok(image) if image.kind == ImageKind::Cubin => image,
            Ok(_) => return Ok(Visit::NoCubin),
            Err(unread) if matches!(unread.problem, Problem::Unsupported(_)) => {
                return Ok(Visit::Gap(unread.into()));
            }
            Err(unread) => return Err(unread.into()),
        };
        let (name, is_nested) = (image.location.to_string(), !image.location.steps().is_empty());
        if is_nested && image.sm.is_some_and(|sm| !self.pipeline.covers(sm)) {
            return Ok(Visit::Done(None, Vec::new()));
        }
        let bytes = match image.load() {
            Err(problem @ Problem::Unsupported(_)) => {
                return Ok(Visit::Gap(anyhow!(problem).context(name)));
            }
            loaded => loaded.context(name.clone())?,
        };
        match self.rewrite(&image, &bytes) {
            Ok(events) => Ok(Visit::Done(is_nested.then_some(name), events)),
            Err(
                error @ (sass_rewrite::Error::Table(_)
                | sass_rewrite::Error::Cubin(sass_cubin::Error::Elf32(_))),
            ) => Ok(Visit::Gap(anyhow!(error).context(name))),
            Err(error) => Err(anyhow!(error).context(name)),
        }
    }

    fn rewrite(&self, image: &Image, bytes: &[u8]) -> Result<Vec<Event>, sass_rewrite::Error> {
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
        let environment =
            Environment { catalog: self.session.catalog, rules: &self.rules, memory: None, keep };
        let outcome = self.pipeline.run(bytes, &environment)?;
        if let (Some(spool), Some(cubin)) = (&self.spool, outcome.cubin) {
            spool.insert(bytes, &cubin)?;
        }
        Ok(outcome.events)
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

    fn write(&self, output: &Path, spool: &Spool) -> Result<Status> {
        let edit = |_: &Image, old: &[u8]| spool.get(old).context(output.display().to_string());
        let patched =
            sass_container::patch(&self.args.input, output, self.args.limits.limits(), edit)?;
        for removed in patched.removed {
            Stdout::line(format!(
                "patch: {} removed, since it would bring {} back",
                removed.location, removed.function
            ))?;
        }
        if patched.replaced.is_empty() && !self.session.quiet {
            Stdout::line("patch: no function has changed, and the output is a plain copy")?;
        }
        let Some(first) = patched.unread.first().filter(|_| !patched.replaced.is_empty()) else {
            return Ok(Status::Fine);
        };
        let parts = counted(patched.unread.len(), "part");
        session::warn(format_args!(
            "{parts} copied unread, which may hold a changed function; first {first}"
        ));
        Ok(Status::Incomplete)
    }
}
