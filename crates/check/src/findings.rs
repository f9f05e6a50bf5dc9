//! What `check` has found: errors, and whatever may have hidden some.

mod origin;
mod text;

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

pub(crate) use self::origin::Origin;
use crate::{
    memory::MemoryError,
    nans::NonFinite,
    races::{DivergentBarrier, Race},
    suppressions::{Suppression, Suppressions},
};

const NOT_INSTRUMENTED: &str = "not-instrumented";
const PARTLY_CHECKED: &str = "partly-checked";

/// Each kind of report that a suppression can name.
pub(crate) const KINDS: &[&str] = &[
    "out-of-bounds",
    "use-after-free",
    "double-free",
    "invalid-free",
    "uninitialized-read",
    "nan",
    "infinity",
    Race::KIND,
    Race::SAME_VALUE,
    DivergentBarrier::KIND,
    NOT_INSTRUMENTED,
    PARTLY_CHECKED,
];

/// The findings of a run. It displays as text for the user.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    errors: Vec<Error>,
    warnings: Vec<Error>,
    not_instrumented: BTreeSet<Unchecked>,
    partly_checked: BTreeSet<Unchecked>,
    gaps: Vec<Gap>,
    suppressed: Vec<Suppressed>,
    unused_suppressions: Vec<Suppression>,
}

/// One report of a checker's.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Error {
    Memory(MemoryError),
    NonFinite(NonFinite),
    Race(Race),
    DivergentBarrier(DivergentBarrier),
}

impl Error {
    /// One of [`KINDS`], as in the JSON.
    fn kind(&self) -> &'static str {
        match self {
            Self::Memory(it) => it.kind.into(),
            Self::NonFinite(it) => it.kind.name(),
            Self::Race(it) => it.kind,
            Self::DivergentBarrier(_) => DivergentBarrier::KIND,
        }
    }

    /// The instructions or calls that it blames.
    pub(crate) fn origins(&self) -> Vec<&Origin> {
        match self {
            Self::Memory(it) => vec![&it.origin],
            Self::NonFinite(it) => vec![&it.origin],
            Self::Race(it) => it.origins().into(),
            Self::DivergentBarrier(it) => it.origins().into(),
        }
    }

    fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Memory(it), Self::Memory(earlier)) => it.repeats(earlier),
            (Self::NonFinite(it), Self::NonFinite(earlier)) => it.repeats(earlier),
            (Self::Race(it), Self::Race(earlier)) => it.repeats(earlier),
            (Self::DivergentBarrier(it), Self::DivergentBarrier(earlier)) => it.repeats(earlier),
            _ => false,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(it) => it.fmt(f),
            Self::NonFinite(it) => it.fmt(f),
            Self::Race(it) => it.fmt(f),
            Self::DivergentBarrier(it) => it.fmt(f),
        }
    }
}

/// Serializes as a hexadecimal string, since many readers of JSON round a 64-bit number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Unchecked {
    kernel: Option<String>,
    reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Gap {
    pid: u32,
    reason: String,
}

/// An entry that has silenced something, with the reports as they would have been.
#[derive(Clone, Debug, Serialize)]
struct Suppressed {
    #[serde(flatten)]
    entry: Suppression,
    errors: Vec<Error>,
    kernels: Vec<Unchecked>,
}

impl Suppressed {
    fn count(&self) -> usize {
        self.errors.len() + self.kernels.len()
    }
}

impl Findings {
    /// How many sites had an error.
    pub fn errors(&self) -> usize {
        self.errors.len()
    }

    /// How many reports are of what is most likely harmless, and so do not count as errors.
    pub fn warnings(&self) -> usize {
        self.warnings.len()
    }

    /// How many of the kernels that were launched ran unchecked.
    pub fn not_instrumented(&self) -> usize {
        self.not_instrumented.len()
    }

    /// How many of them were checked only in part.
    pub fn partly_checked(&self) -> usize {
        self.partly_checked.len()
    }

    /// How many reports were silenced, which the other counts leave out.
    pub fn suppressed(&self) -> usize {
        self.suppressed.iter().map(Suppressed::count).sum()
    }

    /// Whether every access of every kernel was checked, and every fault came back.
    pub fn is_complete(&self) -> bool {
        self.not_instrumented.is_empty() && self.partly_checked.is_empty() && self.gaps.is_empty()
    }

    pub(crate) fn add(&mut self, new: Error) {
        if !self.errors.iter().any(|earlier| new.repeats(earlier)) {
            self.errors.push(new);
            // Masks make infinities on purpose, so those come last.
            self.errors.sort_by_key(|it| it.kind() == "infinity");
        }
    }

    pub(crate) fn add_unchecked(&mut self, kernel: Option<&str>, reason: &str) {
        let (kernel, reason) = (kernel.map(str::to_owned), reason.to_owned());
        self.not_instrumented.insert(Unchecked { kernel, reason });
    }

    pub(crate) fn add_partly_checked(&mut self, kernel: &str, reason: &str) {
        self.partly_checked
            .insert(Unchecked { kernel: Some(kernel.into()), reason: reason.into() });
    }

    /// Notes why faults of process `pid` may have gone unseen.
    pub(crate) fn add_gap(&mut self, pid: u32, reason: &str) {
        let gap = Gap { pid, reason: reason.to_owned() };
        if !self.gaps.contains(&gap) {
            self.gaps.push(gap);
        }
    }

    pub(crate) fn set_warnings_apart(&mut self) {
        self.warnings.extend(self.errors.extract_if(.., |it| it.kind() == Race::SAME_VALUE));
    }

    /// Moves each report under the first entry that fits it.
    pub(crate) fn suppress(&mut self, suppressions: &Suppressions) {
        for entry in suppressions.entries() {
            let fits =
                |it: &mut Error| it.origins().iter().any(|origin| entry.fits(it.kind(), origin));
            let errors = self.errors.extract_if(.., fits).collect();
            let mut kernels = Vec::new();
            for (kind, listed) in [
                (NOT_INSTRUMENTED, &mut self.not_instrumented),
                (PARTLY_CHECKED, &mut self.partly_checked),
            ] {
                let fits = |it: &Unchecked| entry.fits_kernel(kind, it.kernel.as_deref());
                kernels.extend(listed.extract_if(.., fits));
            }
            match (Suppressed { entry: entry.clone(), errors, kernels }) {
                unused if unused.count() == 0 => self.unused_suppressions.push(unused.entry),
                used => self.suppressed.push(used),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use sass_common::{ByteOffset, Source};
    use sass_pass_sdk::ledger::{Fault, attempt};

    use super::*;

    fn overflow_in(file: &str) -> Error {
        let origin = Origin::Device {
            kernel: "kernel".into(),
            demangled: "kernel".into(),
            offset: ByteOffset(0x90),
            file: Some(file.into()),
            line: Some(7),
            thread: [0; 3],
            block: [0; 3],
        };
        let fault = Fault { attempt: attempt::WRITES, ..Fault::default() };
        Error::Memory(MemoryError::new(1, origin, &fault))
    }

    #[test]
    fn a_suppressed_error_does_not_hide_one_in_a_namesake() {
        let mut findings = Findings::default();
        ["vendor.cu", "vendor.cu", "ours.cu"]
            .into_iter()
            .for_each(|it| findings.add(overflow_in(it)));
        let text = "version = 1\n[[suppress]]\nkind = 'out-of-bounds'\nfile = 'vendor.cu'\nreason = 'known'";
        let source = Source { name: "known.toml".into(), text: text.into() };
        findings.suppress(&Suppressions::parse(&[source]).unwrap());
        assert_eq!((findings.errors(), findings.suppressed()), (1, 1));
    }
}
