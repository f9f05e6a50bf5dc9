//! What interception asks of the scanner and the passes.

use std::collections::{BTreeMap, BTreeSet};

use sass_common::Sm;
use sass_cubin::{Cubin, FunctionKind};
use sass_isa::Catalog;
use sass_rewrite::{Counter, Memory, Site};
use sass_scan::Finding;
use serde::{Deserialize, Serialize};

/// Tells by its symbol whether the passes are to work on a function.
pub type Wanted<'a> = &'a dyn Fn(&str) -> bool;

/// Scans and rewrites single cubins. Errors are sentences for the user.
pub trait Engine: Send + Sync {
    /// Differs whenever the results might: with the tables, the rules or the passes.
    fn fingerprint(&self) -> [u8; 32];

    /// The opcode tables.
    fn catalog(&self) -> &Catalog;

    /// Applies the rules.
    fn scan(&self, cubin: &[u8]) -> Scan;

    /// A copy with EXIT for the body of each of `functions`.
    fn neutralize(&self, cubin: &[u8], functions: &BTreeSet<String>) -> Result<Vec<u8>, String>;

    /// Whether [`run_passes`](Self::run_passes) has anything to run.
    fn has_passes(&self) -> bool;

    /// Whether the passes only add code that watches, so that a kernel which never runs needs none.
    fn only_instruments(&self) -> bool;

    /// Runs the user's pipeline.
    fn run_passes(
        &self,
        cubin: &Cubin,
        wanted: Wanted,
        memory: &dyn Memory,
    ) -> Result<Rewritten, String>;
}

/// What the rules say about a cubin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    /// Its target.
    pub sm: Option<Sm>,
    /// The symbols of its kernels.
    pub kernels: Vec<String>,
    /// The symbols of its variables, where their allocations are to be tracked.
    pub variables: Vec<String>,
    /// The rules that hold.
    pub findings: Vec<Finding>,
    /// Why the verdict is incomplete, if it is.
    pub unanalysed: Vec<String>,
    /// The reasons that would be in `unanalysed`, had an allow-list not accepted the cubin.
    pub accepted: Vec<String>,
}

impl Scan {
    /// One that has the target and the kernels of `cubin`, and says nothing about them.
    pub fn of_kernels(cubin: &Cubin) -> Self {
        let kernels = cubin.functions().filter(|function| function.kind() == FunctionKind::Kernel);
        Self {
            sm: Some(cubin.sm()),
            kernels: kernels.map(|kernel| kernel.name().to_owned()).collect(),
            ..Self::default()
        }
    }
}

/// What a pipeline made of a cubin.
#[derive(Debug, Default)]
pub struct Rewritten {
    /// The new cubin, if anything changed.
    pub cubin: Option<Vec<u8>>,
    /// What became of each function.
    pub report: PassReport,
    /// What the new code leaves in device memory.
    pub watches: Watches,
}

/// What rewritten code leaves in device memory.
#[derive(Debug, Default)]
pub struct Watches {
    /// The counters that it increments.
    pub counters: Vec<Counter>,
    /// The places at which it can record a fault.
    pub sites: Vec<Sites>,
}

/// The instructions of one function at which a fault can be recorded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sites {
    /// The function's symbol.
    pub function: String,
    /// The instructions.
    pub sites: Vec<Site>,
}

/// What a pipeline did, by function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PassReport {
    /// The functions that were changed.
    pub changed: BTreeSet<String>,
    /// The functions that an applying pass had to leave as they were, each with the reason.
    pub refused: BTreeMap<String, String>,
    /// Why the pipeline gave no output at all.
    pub failure: Option<String>,
    /// The passes' own findings, a line each.
    pub findings: Vec<String>,
    /// The functions that a [`Tool`](crate::Tool) covers only in part, each with what it leaves out.
    pub partly_covered: BTreeMap<String, String>,
}

impl PassReport {
    pub(crate) fn failed(cause: String) -> Self {
        Self { failure: Some(cause), ..Self::default() }
    }

    /// Why `kernel` is not as the passes wanted it.
    pub(crate) fn refusal(&self, kernel: &str) -> Option<&String> {
        self.refused.get(kernel).or(self.failure.as_ref())
    }
}
