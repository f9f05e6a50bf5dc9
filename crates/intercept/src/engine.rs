//! What interception asks of the scanner and the passes.

use std::collections::{BTreeMap, BTreeSet};

use sass_common::{ByteOffset, Sm};
use sass_scan::Finding;
use serde::{Deserialize, Serialize};

/// Reserves that many zeroed bytes of device memory, and gives their address.
pub type Memory<'a> = &'a (dyn Fn(usize) -> Option<u64> + Sync);

/// Scans and rewrites single cubins. Errors are sentences for the user.
pub trait Engine: Send + Sync {
    /// Differs whenever the results might: with the version, the tables, the rules or the passes.
    fn fingerprint(&self) -> [u8; 32];

    /// Applies the rules.
    fn scan(&self, cubin: &[u8]) -> Scan;

    /// A copy with EXIT for the body of each of `functions`.
    fn neutralize(&self, cubin: &[u8], functions: &BTreeSet<String>) -> Result<Vec<u8>, String>;

    /// Whether [`run_passes`](Self::run_passes) has anything to run.
    fn has_passes(&self) -> bool;

    /// Runs the user's pipeline.
    fn run_passes(&self, cubin: &[u8], memory: Memory) -> Result<Rewritten, String>;
}

/// What the rules say about a cubin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    /// Its target.
    pub sm: Option<Sm>,
    /// The symbols of its kernels.
    pub kernels: Vec<String>,
    /// The rules that hold.
    pub findings: Vec<Finding>,
    /// Why the verdict is incomplete, if it is.
    pub unanalysed: Vec<String>,
}

/// What a pipeline made of a cubin.
#[derive(Debug, Default)]
pub struct Rewritten {
    /// The new cubin, if anything changed.
    pub cubin: Option<Vec<u8>>,
    /// What became of each function.
    pub report: PassReport,
    /// The counters that the new code increments.
    pub counters: Vec<Counter>,
}

/// What a pipeline did, by function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassReport {
    /// The functions that were changed.
    pub changed: BTreeSet<String>,
    /// The functions that were to be changed and could not be, each with the reason.
    pub refused: BTreeMap<String, String>,
    /// Why the pipeline gave no output at all.
    pub failure: Option<String>,
    /// The passes' own findings, a line each.
    pub findings: Vec<String>,
}

/// A 64-bit count of the threads that entered a block.
#[derive(Clone, Debug)]
pub struct Counter {
    /// The function that holds the block.
    pub function: String,
    /// Where the block was before the rewrite.
    pub offset: ByteOffset,
    /// The device address of the count.
    pub address: u64,
    /// How often each mnemonic stands in the block.
    pub opcodes: Vec<(String, u32)>,
}
