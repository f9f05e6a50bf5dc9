//! Hands a command the cubins of its inputs, and accounts for all else.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use sass_common::printable;
use sass_container::{Bytes, Found, Image, ImageKind, Problem, Unread};
use sass_cubin::Cubin;
use sass_isa::Table;

use super::{InputArgs, Progress, describe};
use crate::session::{self, Session, Status};

/// A cubin of the inputs, read and checked, for an architecture that has a table.
#[derive(Clone, Copy)]
pub struct OpenCubin<'a> {
    /// Where it is: `image.location` displays as its nested path.
    pub image: &'a Image,
    pub cubin: &'a Cubin<'a>,
    pub table: &'static Table,
}

/// Why a command went past something in its inputs.
enum Skip {
    /// It may hold code that the command would have covered.
    Gap(anyhow::Error),
    Fault(anyhow::Error),
    NotCubin(ImageKind),
}

impl Skip {
    fn of(unread: Unread) -> Self {
        match unread.problem {
            Problem::Unsupported(_) => Self::Gap(unread.into()),
            _ => Self::Fault(unread.into()),
        }
    }
}

impl InputArgs {
    /// Calls `visit` with each cubin in `paths`, in order and on this thread, while other threads
    /// unpack the next ones. It suits output that is far larger than its cubin.
    ///
    /// What cannot be read is reported and passed over, and shows in the status. It is an error
    /// if that leaves no cubin at all.
    pub fn each_cubin(
        &self,
        paths: &[PathBuf],
        session: &Session,
        mut visit: impl FnMut(OpenCubin) -> Result<()>,
    ) -> Result<Status> {
        let mut tally = Tally::default();
        self.run(paths, session, load, |loaded, progress| {
            let visit = |cubin: OpenCubin| progress.hidden(|| visit(cubin));
            let outcome = loaded.and_then(|(image, bytes)| open(&image, &bytes, session, visit));
            tally.count(outcome, progress).unwrap_or(Ok(()))
        })?;
        tally.finish(paths, self)
    }

    /// As [`each_cubin`](Self::each_cubin), with `work` on several cubins at once. Its results
    /// reach `consume` in order. The first error of either ends the command.
    pub fn map_cubins<R: Send>(
        &self,
        paths: &[PathBuf],
        session: &Session,
        work: impl Fn(OpenCubin) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<Status> {
        let mut tally = Tally::default();
        let work =
            |found| load(found).and_then(|(image, bytes)| open(&image, &bytes, session, &work));
        self.run(paths, session, work, |outcome, progress| {
            tally
                .count(outcome, progress)
                .map_or(Ok(()), |result| progress.hidden(|| consume(result?)))
        })?;
        tally.finish(paths, self)
    }
}

fn load(found: Found) -> Result<(Image, Bytes), Skip> {
    let image = found.map_err(Skip::of)?;
    if image.kind != ImageKind::Cubin {
        return Err(Skip::NotCubin(image.kind));
    }
    match image.load() {
        Ok(bytes) => Ok((image, bytes)),
        Err(problem) => Err(Skip::of(Unread { location: image.location, problem })),
    }
}

fn open<R>(
    image: &Image,
    bytes: &[u8],
    session: &Session,
    visit: impl FnOnce(OpenCubin) -> R,
) -> Result<R, Skip> {
    let name = || printable(&image.location.to_string()).into_owned();
    let cubin = match Cubin::parse(bytes) {
        Err(error @ sass_cubin::Error::Elf32(_)) => {
            Err(error).with_context(name).map_err(Skip::Gap)
        }
        parsed => parsed.with_context(name).map_err(Skip::Fault),
    }?;
    let table = session.catalog.table(cubin.sm()).with_context(name).map_err(Skip::Gap)?;
    Ok(visit(OpenCubin { image, cubin: &cubin, table }))
}

/// What a command has taken and passed over.
#[derive(Default)]
struct Tally {
    cubins: usize,
    gaps: usize,
    /// Kept back, since with no cubin at all it is the error.
    first_gap: Option<anyhow::Error>,
    faults: usize,
    other_kind: Option<ImageKind>,
}

impl Tally {
    fn count<R>(&mut self, outcome: Result<R, Skip>, progress: &Progress) -> Option<R> {
        match outcome {
            Ok(result) => {
                self.cubins += 1;
                return Some(result);
            }
            Err(Skip::Gap(error)) => {
                self.gaps += 1;
                self.first_gap.get_or_insert(error);
            }
            Err(Skip::Fault(error)) => {
                self.faults += 1;
                progress.hidden(|| session::report_error(&error));
            }
            Err(Skip::NotCubin(kind)) => self.other_kind = Some(kind),
        }
        None
    }

    fn finish(self, paths: &[PathBuf], args: &InputArgs) -> Result<Status> {
        let mut status = Status::Fine;
        if let Some(error) = self.first_gap {
            let message = match self.gaps - 1 {
                0 => format!("{error:#}"),
                more => format!("{error:#}; `sass2mlir scan` lists {more} more that were skipped"),
            };
            if self.cubins == 0 {
                bail!(message);
            }
            session::warn(message);
            status = Status::Incomplete;
        }
        if self.cubins == 0 && self.faults == 0 {
            let why = match self.other_kind {
                Some(kind) => format!("no cubin, only {kind}, which is not machine code yet"),
                None if args.narrows() => format!("no cubin for {}", args.selected()),
                None => "not a cubin, and no cubin is inside".into(),
            };
            bail!("{}: {why}", describe(paths));
        }
        Ok(if self.faults > 0 { Status::Failed } else { status })
    }
}
