//! The result of a comparison.

use std::{collections::BTreeMap, fmt};

use sass_common::Sm;
use serde::{Serialize, Serializer};

use super::{Cause, Row, Skipped};
use crate::Status;

/// How two builds differ. It serializes as `diff --format json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// The version of this format.
    pub version: u32,
    /// The functions, counted by their change.
    pub summary: Summary,
    /// The same for each target.
    pub targets: Vec<Target>,
    /// The functions of the new build in order, and then those that are gone.
    pub functions: Vec<Function>,
    /// The images that are compared as a whole, such as PTX.
    pub images: Vec<Image>,
    /// What could not be read, on either side.
    pub skipped: Vec<Skipped>,
    /// [`Status::Found`] if anything differs, and otherwise whether all was read.
    #[serde(skip)]
    pub status: Status,
}

/// What has become of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// It may compute something else.
    Changed,
    /// It is new.
    Added,
    /// It is gone.
    Removed,
    /// It computes the same, with other registers, in another order or with other control bits.
    Rescheduled,
    /// Only its name is new.
    Renamed,
    /// Its code, and all that the code refers to, is the same.
    Same,
}

impl Change {
    /// Every change, the gravest first.
    pub const ALL: [Self; 6] =
        [Self::Changed, Self::Added, Self::Removed, Self::Rescheduled, Self::Renamed, Self::Same];

    /// Its name in lower case.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Rescheduled => "rescheduled",
            Self::Renamed => "renamed",
            Self::Same => "same",
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A function of either build, or of both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its symbol in the new build, or in the old one if it is gone.
    pub function: String,
    /// `kernel`, `device` or `helper`.
    pub kind: &'static str,
    /// Its target.
    pub sm: Sm,
    /// What has become of it.
    pub change: Change,
    /// Its symbol in the old build, if that was another.
    pub old_name: Option<String>,
    /// Why it counts as changed.
    pub cause: Option<Cause>,
    /// Its figures in the old build.
    pub old: Option<Figures>,
    /// Its figures in the new build.
    pub new: Option<Figures>,
    /// Both versions, aligned, if it was asked for by name, differs and can be decoded.
    pub listing: Option<Vec<Row>>,
}

/// One version of a function. Each figure is as [`inspect`](crate::inspect) gives it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The nested path of its cubin.
    pub path: String,
    /// The size of its code.
    pub bytes: u64,
    /// Its registers.
    pub registers: Option<u32>,
    /// The bytes of its stack, or of its frame if it is no kernel or is not linked yet.
    pub stack: Option<u32>,
    /// The bytes of its static shared memory.
    pub shared: u64,
    /// The bytes that its spills store and load.
    pub spills: Option<u64>,
    /// Its occupancy, in percent.
    pub occupancy: Option<u32>,
}

/// An image that is no cubin, or a cubin in the 32-bit format. Any byte counts as a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Image {
    /// Its nested path in the new build, or in the old one if it is gone.
    pub path: String,
    /// `ptx`, `lto-ir`, `tile-ir`, `cubin` or `unknown`.
    pub kind: &'static str,
    /// Its target, if it names one.
    pub sm: Option<Sm>,
    /// Same, changed, added or removed.
    pub change: Change,
}

/// How many functions have each [`Change`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "each field counts the change of its name")]
pub struct Summary {
    pub changed: usize,
    pub added: usize,
    pub removed: usize,
    pub rescheduled: usize,
    pub renamed: usize,
    pub same: usize,
}

impl Summary {
    /// The counts, in the order of [`Change::ALL`].
    pub fn counts(self) -> [usize; 6] {
        [self.changed, self.added, self.removed, self.rescheduled, self.renamed, self.same]
    }

    fn add(&mut self, change: Change) {
        *match change {
            Change::Changed => &mut self.changed,
            Change::Added => &mut self.added,
            Change::Removed => &mut self.removed,
            Change::Rescheduled => &mut self.rescheduled,
            Change::Renamed => &mut self.renamed,
            Change::Same => &mut self.same,
        } += 1;
    }
}

/// The functions for one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Target {
    /// The target.
    pub sm: Sm,
    /// Their counts.
    #[serde(flatten)]
    pub summary: Summary,
}

pub(super) fn summarize(functions: &[Function]) -> (Summary, Vec<Target>) {
    let (mut all, mut by_target) = (Summary::default(), BTreeMap::<Sm, Summary>::new());
    for function in functions {
        all.add(function.change);
        by_target.entry(function.sm).or_default().add(function.change);
    }
    (all, by_target.into_iter().map(|(sm, summary)| Target { sm, summary }).collect())
}
