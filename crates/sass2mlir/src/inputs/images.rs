//! Hands a command every image of its inputs, also those that no table can decode.

use std::collections::BTreeSet;

use sass_common::printable;
use sass_container::{Found, Image, ImageKind, Location, Problem};
use sass_cubin::Cubin;
use sass_isa::Table;
use serde::Serialize;

use super::{Inputs, describe};
use crate::{Error, Result, Session, Status};

/// What an image holds, as far as it has been read.
#[derive(Clone, Copy)]
pub enum Contents<'a> {
    /// Functions, and the table for their target if there is one.
    Cubin(&'a Cubin<'a>, Option<&'static Table>),
    /// Code that is not compiled yet, or a cubin in the 32-bit format. It has not been unpacked.
    Other,
}

/// A place that may hold GPU code, and that a result leaves out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its nested path.
    pub path: String,
    /// Why it could not be read.
    pub reason: String,
}

impl Inputs {
    /// Calls `work` with each image of these, several at once, and `consume` with its results in order.
    ///
    /// What cannot be read is reported, returned and shows in the status. It is an error if that leaves
    /// no image at all.
    pub(crate) fn map_images<R: Send>(
        &self,
        session: &Session,
        work: impl Fn(&Image, Contents) -> Result<R> + Sync,
        mut consume: impl FnMut(R),
    ) -> Result<(Status, Vec<Skipped>)> {
        let open = |found: Found| {
            let image = found.map_err(|unread| (unread.location, unread.problem.into()))?;
            with_contents(&image, session, &work).map_err(|error| (image.location, error))
        };
        let (mut has_image, mut unselected, mut failures) = (false, BTreeSet::new(), Vec::new());
        self.run(&self.walk()?, Vec::new(), session, open, |outcome| {
            match outcome {
                Ok(result) => {
                    has_image = true;
                    consume(result);
                }
                Err((location, Error::Image(Problem::Unselected))) => {
                    unselected.insert(location.file().to_owned());
                }
                Err(failure) => failures.push(failure),
            }
            Ok(())
        })?;
        if !has_image {
            let why = if unselected.is_empty() {
                Error::NoCode
            } else {
                Error::NoneSelected(self.selected())
            };
            return Err(failures
                .into_iter()
                .next()
                .map_or_else(|| why.at(describe(&self.paths)), located));
        }
        let status = self.report_unselected(unselected, session);
        let skipped = failures
            .iter()
            .map(|(at, why)| Skipped { path: at.to_string(), reason: why.to_string() });
        let skipped = skipped.collect();
        Ok((status.max(report(failures, session)), skipped))
    }
}

fn with_contents<R>(
    image: &Image,
    session: &Session,
    work: impl Fn(&Image, Contents) -> Result<R>,
) -> Result<R> {
    if image.problem() == Some(&Problem::Unselected) {
        return Err(Problem::Unselected.into());
    }
    if image.kind != ImageKind::Cubin {
        return work(image, Contents::Other);
    }
    match Cubin::parse(&image.load()?) {
        Ok(cubin) => work(image, Contents::Cubin(&cubin, session.catalog.table(cubin.sm()).ok())),
        Err(sass_cubin::Error::Elf32(_)) => work(image, Contents::Other),
        Err(error) => Err(error.into()),
    }
}

fn located((location, error): (Location, Error)) -> Error {
    error.at(printable(&location.to_string()))
}

/// Tells of each damaged place, and of the first whose format we cannot open.
fn report(failures: Vec<(Location, Error)>, session: &Session) -> Status {
    let is_gap = |error: &Error| matches!(error.root(), Error::Image(Problem::Unsupported(_)));
    let (gaps, faults): (Vec<_>, Vec<_>) = failures.into_iter().map(located).partition(is_gap);
    faults.iter().for_each(|error| session.observer.error(error));
    match &gaps[..] {
        [] => {}
        [only] => session.warn(only),
        [first, more @ ..] => {
            session.warn(format!("{first}; `--format json` lists {} more", more.len()))
        }
    }
    match (faults.len(), gaps.len()) {
        (0, 0) => Status::Fine,
        (0, _) => Status::Incomplete,
        _ => Status::Failed,
    }
}
