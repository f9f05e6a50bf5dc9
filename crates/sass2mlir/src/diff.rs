//! Tells which functions have changed between two builds, and how.
//!
//! Two libraries do not fit in memory. So each is read once for its fingerprints, and once more only
//! for the cubins of those pairs that the fingerprints leave open.

mod pairing;
mod report;
mod side;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use sass_common::Sm;
use sass_cubin::Cubin;
pub use sass_diff::{Cause, Line, Mark, Row};
use sass_diff::{Module, Verdict};

use self::side::{Entry, Side};
pub use self::{
    report::{Change, Diff, Figures, Function, Image, Summary, Target},
    text::Text,
};
pub use crate::inputs::Skipped;
use crate::{Error, Inputs, Result, Session, Status, columns::joined, inspect::Launch};

const VERSION: u32 = 1;

/// What is compared.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Globs of the functions to compare, each with a listing if it differs. With none, all are
    /// compared, and so are the images that are not machine code.
    pub functions: Vec<String>,
    /// The launch for which occupancy is given.
    pub launch: Launch,
}

/// A function on either side or on both, and what is known of it so far.
struct Pair<'a> {
    old: Option<&'a Entry>,
    new: Option<&'a Entry>,
    verdict: Verdict,
    is_rescheduled: bool,
    listing: Option<Vec<Row>>,
}

/// Compares all the GPU code of `old` with that of `new`.
pub fn diff(session: &Session, old: &Inputs, new: &Inputs, options: &Options) -> Result<Diff> {
    let sides = [Side::read(session, old, options)?, Side::read(session, new, options)?];
    require_common_target(&sides)?;
    let wants_listings = !options.functions.is_empty();
    let mut pairs: Vec<_> = pairing::functions(&sides[0].functions, &sides[1].functions)
        .into_iter()
        .map(Pair::new)
        .collect();
    pairs.retain(|pair| pair.entries().any(|it| it.is_selected));
    if pairs.is_empty() && wants_listings {
        return Err(new.no_function(&options.functions));
    }
    compare_code(session, &sides, &mut pairs, wants_listings)?;

    let functions: Vec<_> = pairs.into_iter().map(|pair| pair.report(&sides)).collect();
    let images = if wants_listings {
        Vec::new()
    } else {
        pairing::images(&sides[0].others, &sides[1].others)
    };
    let (summary, targets) = report::summarize(&functions);
    let differs =
        summary.same < functions.len() || images.iter().any(|it| it.change != Change::Same);
    let [old, new] = sides;
    let status = old.status.max(new.status).max(if differs { Status::Found } else { Status::Fine });
    let skipped = [old.skipped, new.skipped].concat();
    Ok(Diff { version: VERSION, summary, targets, functions, images, skipped, status })
}

fn require_common_target([old, new]: &[Side; 2]) -> Result<()> {
    if !old.targets.is_disjoint(&new.targets) {
        return Ok(());
    }
    let name = |targets: &BTreeSet<Option<Sm>>| {
        joined(
            targets
                .iter()
                .map(|it| it.map_or("code for no named target".into(), |sm| sm.to_string())),
        )
    };
    Err(Error::NoCommonTarget { old: name(&old.targets), new: name(&new.targets) })
}

/// Compares the code of the pairs whose fingerprints leave the verdict open, or that need a listing.
/// Pairs are grouped by their two cubins, so that those are loaded once.
fn compare_code(
    session: &Session,
    sides: &[Side; 2],
    pairs: &mut [Pair],
    wants_listings: bool,
) -> Result<()> {
    let mut groups = BTreeMap::<[usize; 2], Vec<&mut Pair>>::new();
    for pair in pairs {
        let needs_code =
            pair.verdict == Verdict::Open || wants_listings && pair.verdict != Verdict::Same;
        if let Some((old, new)) = pair.old.zip(pair.new).filter(|_| needs_code) {
            groups.entry([old.cubin, new.cubin]).or_default().push(pair);
        }
    }
    for (nth, side) in sides.iter().enumerate() {
        side.fetch(session, groups.keys().map(|cubins| cubins[nth]))?;
    }
    groups.into_par_iter().try_for_each(|([old, new], pairs)| {
        let (old, new) = (sides[0].cubin(old)?, sides[1].cubin(new)?);
        let cubins = [Cubin::parse(&old)?, Cubin::parse(&new)?];
        let modules =
            cubins.each_ref().map(|it| Module::new(it, session.catalog.table(it.sm()).ok()));
        pairs.into_par_iter().for_each(|pair| _ = pair.examine(&modules, wants_listings));
        Ok(())
    })
}

impl<'a> Pair<'a> {
    fn new((old, new): (Option<&'a Entry>, Option<&'a Entry>)) -> Self {
        let verdict = old
            .zip(new)
            .map_or(Verdict::Open, |(old, new)| old.fingerprint.compare(&new.fingerprint));
        Self { old, new, verdict, is_rescheduled: false, listing: None }
    }

    /// The new one, and then the old.
    fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.new.into_iter().chain(self.old)
    }

    /// Gives `None` if the code is not at hand, which leaves the verdict as it is.
    fn examine(&mut self, modules: &[Module; 2], wants_listing: bool) -> Option<()> {
        let (old, new) = (self.old?.version(&modules[0])?, self.new?.version(&modules[1])?);
        if self.verdict == Verdict::Open {
            match sass_diff::compare(&old, &new, self.new?.sm) {
                Ok(()) => self.is_rescheduled = true,
                Err(cause) => self.verdict = Verdict::Changed(cause),
            }
        }
        self.listing = wants_listing.then(|| sass_diff::align(&old, &new, !self.is_rescheduled));
        Some(())
    }

    fn report(self, sides: &[Side; 2]) -> Function {
        let entry = self.entries().next().expect("a pair has at least one function");
        let old_name = self.old.map(|it| &it.name).filter(|&name| *name != entry.name);
        let (change, cause) = match (self.old, self.new, self.verdict) {
            (None, ..) => (Change::Added, None),
            (_, None, _) => (Change::Removed, None),
            (.., Verdict::Same) if old_name.is_some() => (Change::Renamed, None),
            (.., Verdict::Same) => (Change::Same, None),
            _ if self.is_rescheduled => (Change::Rescheduled, None),
            (.., Verdict::Changed(cause)) => (Change::Changed, Some(cause)),
            (.., Verdict::Open) => (Change::Changed, Some(Cause::NotUnderstood)),
        };
        Function {
            function: entry.name.to_string(),
            kind: entry.kind.as_str(),
            sm: entry.sm,
            change,
            old_name: old_name.map(|name| name.to_string()),
            cause,
            old: self.old.map(|it| sides[0].figures(it)),
            new: self.new.map(|it| sides[1].figures(it)),
            listing: self.listing,
        }
    }
}
