//! Hands a command the cubins of its inputs, and accounts for all else.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use sass_common::printable;
use sass_container::{Bytes, Found, Image, ImageKind, Problem, Unread};
use sass_cubin::Cubin;
use sass_isa::Table;
use self_cell::self_cell;

use super::{Inputs, Omissions, Origin, describe, pass_on};
use crate::{Error, Result, Session, Status};

/// A cubin of the inputs, read and checked, for an architecture that has a table.
#[derive(Clone, Copy)]
pub struct OpenCubin<'a> {
    /// Where it is: `image.location` displays as its nested path.
    pub image: &'a Image,
    pub cubin: &'a Cubin<'a>,
    pub table: &'static Table,
}

self_cell!(
    /// A cubin with its bytes.
    pub struct Parsed {
        owner: Bytes,
        #[covariant]
        dependent: Cubin,
    }
);

/// Owns what an [`OpenCubin`] borrows.
struct Loaded {
    image: Image,
    cubin: Parsed,
    table: &'static Table,
}

impl Loaded {
    fn new(found: Found, session: &Session) -> Result<Self, Skip> {
        let image = found.map_err(Skip::of)?;
        match image.kind {
            _ if image.problem() == Some(&Problem::Unselected) => {
                return Err(Skip::Unselected(image.location.file().to_owned()));
            }
            ImageKind::Cubin => {}
            ImageKind::Unknown(_) => {
                return Err(Skip::of(Unread {
                    problem: image.why_unread(),
                    location: image.location,
                }));
            }
            kind => return Err(Skip::NotCubin(kind)),
        }
        let bytes = match image.load() {
            Ok(bytes) => bytes,
            Err(problem) => return Err(Skip::of(Unread { location: image.location, problem })),
        };
        let name = || printable(&image.location.to_string()).into_owned();
        let cubin =
            Parsed::try_new(bytes, |bytes| Cubin::parse(bytes)).map_err(|error| match error {
                sass_cubin::Error::Elf32(_) => Skip::Gap(Error::from(error).at(name())),
                _ => Skip::Fault(Error::from(error).at(name())),
            })?;
        let sm = cubin.borrow_dependent().sm();
        let table =
            session.catalog.table(sm).map_err(|it| Skip::Gap(Error::from(it).at(name())))?;
        Ok(Self { image, cubin, table })
    }

    fn open(&self) -> OpenCubin<'_> {
        OpenCubin { image: &self.image, cubin: self.cubin.borrow_dependent(), table: self.table }
    }
}

/// Why a command went past something in its inputs.
enum Skip {
    /// Its format or its target is not supported, and it may hold code.
    Gap(Error),
    /// It is damaged, or could not be read.
    Fault(Error),
    NotCubin(ImageKind),
    /// Nothing of the GPU code in this file is selected.
    Unselected(PathBuf),
}

impl Skip {
    fn of(unread: Unread) -> Self {
        match unread.problem {
            Problem::Unsupported(_) => Self::Gap(unread.into()),
            _ => Self::Fault(unread.into()),
        }
    }
}

impl Inputs {
    /// Calls `work` with each cubin of these, several at once, and `consume` with its results in
    /// order. The first error of either ends the command.
    ///
    /// What cannot be read is reported and passed over, and shows in the status. It is an error
    /// if that leaves no cubin at all, unless the selection is why.
    pub(crate) fn map_cubins<R: Send>(
        &self,
        session: &Session,
        work: impl Fn(OpenCubin) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<Status> {
        let mut tally = Tally::default();
        let work = |found| Loaded::new(found, session).map(|cubin| work(cubin.open()));
        self.run(&self.walk()?, Vec::new(), session, work, |it| {
            tally.add(it, session, &mut consume)
        })?;
        tally.finish(self, session)
    }

    /// As [`map_cubins`](Self::map_cubins), for output that is far larger than its cubin. `split`
    /// cuts the work on one into pieces, of which there must be at least one.
    pub(crate) fn map_pieces<P: Send, R: Send>(
        &self,
        session: &Session,
        split: impl Fn(OpenCubin) -> Vec<P> + Sync,
        work: impl Fn(OpenCubin, P) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<Status> {
        let split = |found| {
            let origin = Origin::of(&found);
            match Loaded::new(found, session).map(Arc::new) {
                Ok(cubin) => {
                    let pieces = split(cubin.open()).into_iter();
                    pieces.map(|piece| (origin.clone(), Ok((cubin.clone(), piece)))).collect()
                }
                Err(skip) => vec![(origin, Err(skip))],
            }
        };
        let work = |(origin, piece): (_, Result<(Arc<Loaded>, P), Skip>)| {
            (origin, piece.map(|(cubin, piece)| work(cubin.open(), piece)))
        };
        let (mut tally, mut omissions) = (Tally::default(), Omissions::new(Vec::new()));
        let mut add = |outcome| tally.add(outcome, session, &mut consume);
        self.walk()?.run_in_pieces(
            self.open(session),
            split,
            work,
            |(origin, outcome), done| {
                pass_on(omissions.add(origin, outcome), done, session, &mut add)
            },
        )?;
        pass_on(omissions.finish(), 1.0, session, add)?;
        tally.finish(self, session)
    }
}

/// What a command has taken and passed over.
#[derive(Default)]
struct Tally {
    has_cubin: bool,
    gaps: usize,
    /// It is reported last: as a warning, or as the error if there was no cubin at all.
    first_gap: Option<Error>,
    faults: usize,
    other_kind: Option<ImageKind>,
    unselected: BTreeSet<PathBuf>,
}

impl Tally {
    /// Counts what was skipped, and hands all else to `consume`.
    fn add<R>(
        &mut self,
        outcome: Result<Result<R>, Skip>,
        session: &Session,
        consume: impl FnOnce(R) -> Result<()>,
    ) -> Result<()> {
        match outcome {
            Ok(result) => {
                self.has_cubin = true;
                return consume(result?);
            }
            Err(Skip::Gap(error)) => {
                self.gaps += 1;
                self.first_gap.get_or_insert(error);
            }
            Err(Skip::Fault(error)) => {
                self.faults += 1;
                session.observer.error(&error);
            }
            Err(Skip::NotCubin(kind)) => self.other_kind = Some(kind),
            Err(Skip::Unselected(file)) => _ = self.unselected.insert(file),
        }
        Ok(())
    }

    fn finish(self, inputs: &Inputs, session: &Session) -> Result<Status> {
        let is_all_unselected = !self.unselected.is_empty() && self.other_kind.is_none();
        let mut status = inputs.report_unselected(self.unselected, session);
        if let Some(error) = self.first_gap {
            let error = match self.gaps - 1 {
                0 => error,
                more => Error::Skipped { first: error.into(), more },
            };
            if !self.has_cubin {
                return Err(error);
            }
            session.warn(error);
            status = Status::Incomplete;
        }
        if !self.has_cubin && self.faults == 0 && !is_all_unselected {
            let why = self.other_kind.map_or(Error::NoCubin, Error::Uncompiled);
            return Err(why.at(describe(&inputs.paths)));
        }
        Ok(if self.faults > 0 { Status::Failed } else { status })
    }
}
