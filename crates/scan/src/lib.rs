//! Scans files and images for attack signatures and reports on them.
//!
//! A [`Scanner`] judges one cubin or PTX module. A [`Survey`] applies it to all that a walk finds, a [`Recorder`]
//! turns the results into [`Record`]s, and a [`Report`] prints them. Every image and every unread
//! place ends up in a record or in a count of the [`Summary`]: nothing is passed over in silence.
#![forbid(unsafe_code)]

mod allow;
mod digest;
mod finding;
mod overview;
mod ptx;
mod recorder;
mod report;
mod scanner;
mod survey;
mod unjudged;

pub use allow::{Additions, AllowList, UnusedEntry};
pub use digest::Sha256;
pub use finding::{Evidence, Finding, SourceLine};
pub use overview::{
    AppliedRule, Input, Options, Overview, Setup, Summary, Tool, Unjudged, Verdict,
};
pub use ptx::{Linkage, PtxCompiler};
pub use recorder::{Record, Recorder, Unanalysed};
pub use report::{Format, Report, is_report};
pub use scanner::{ImageReport, Scanner};
pub use survey::{Examined, Survey};
pub use unjudged::UnjudgedKind;
