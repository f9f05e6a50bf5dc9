//! Turns rule rows and a program into findings.
//!
//! Rules are data: TOML rows whose conditions speak of instruction kinds, scopes, memory spaces,
//! loops and def-use. One matcher evaluates them all, over the view in [`sass_analysis::Program`].
//! A condition answers yes, no or unknown, and a rule that hangs on an unknown gives
//! [`Level::Suspect`]. The same rows tell which rules cannot hold for a PTX module. Nothing here
//! knows files or MLIR.
#![forbid(unsafe_code)]

mod condition;
mod finding;
mod hash;
mod matcher;
mod message;
mod ptx;
mod rules;
mod scan;
mod selector;
mod truth;

pub use finding::{Evidence, Finding, Gap, Level, Verdict};
pub use hash::{CodeHash, ParseHashError};
pub use ptx::{Doubt, Excerpt, ptx_exports_functions};
pub use rules::{Example, Expectation, Rule, Rules, RulesError};
pub use sass_analysis::Place;
pub use selector::Selector;
