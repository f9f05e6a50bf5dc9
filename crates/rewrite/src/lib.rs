//! Runs a config's passes over a cubin: bytes in, and a report and bytes out.
//!
//! Each pass works on the cubin that the one before it left, and on all its functions at once. A
//! function is lifted only if the pass looks into it, and keeps its bytes unless the pass changes
//! it. Nothing here prints, and the only files that it reads are plugins and the tools of `call`.
#![deny(unsafe_code)]

mod calling;
mod closure;
mod config;
mod environment;
mod hazards;
#[expect(unsafe_code, reason = "passes call it through the C ABI")]
mod host;
mod outcome;
mod pipeline;
#[expect(unsafe_code, reason = "it loads shared libraries")]
mod plugins;
#[expect(unsafe_code, reason = "it calls passes through the C ABI")]
mod stage;

pub use closure::Closure;
pub use environment::{Environment, Keep, Kept, Memory};
pub use hazards::{NewHazards, new_hazards};
pub use outcome::{Counter, Event, EventKind, Outcome, Site};
pub use pipeline::{Pipeline, Selector, neutralize};
use sass_common::Diagnostic;

/// Why a run gave no output.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config has a mistake.
    #[error(transparent)]
    Config(#[from] Diagnostic),
    /// A plugin cannot be used.
    #[error("{path}: {cause}")]
    Plugin {
        /// Its file, or the folder of plugins.
        path: String,
        /// What is wrong.
        cause: String,
    },
    /// The input is no cubin, or is damaged.
    #[error(transparent)]
    Cubin(#[from] sass_cubin::Error),
    /// The input's architecture has no table.
    #[error(transparent)]
    Table(#[from] sass_isa::CatalogError),
    /// A pass failed or panicked.
    #[error("pass {pass} failed on {function}: {cause}")]
    Pass {
        /// The pass's name.
        pass: String,
        /// The function that it was working on.
        function: String,
        /// What it said.
        cause: String,
    },
    /// [`Environment::keep`] failed.
    #[error(transparent)]
    Keep(#[from] std::io::Error),
}
