//! What interception offers a tool that keeps state in the watched process.

use std::fmt::Debug;

use crate::engine::Sites;

/// The host's side of a tool whose passes leave records in device memory. Its methods are called
/// from the threads that serve the program.
pub trait Tool: Debug + Send + Sync {
    /// The shim that holds its other side, as a shared library.
    fn shim(&self) -> &'static [u8];

    /// A number that its other side finds in the shim's settings.
    fn argument(&self) -> u32;

    /// How many bytes at the start of each process's lent memory are the tool's own. Passes get
    /// their address from [`Memory::ledger`](sass_rewrite::Memory::ledger).
    fn own_bytes(&self) -> u64;

    /// Process `pid` is being given code that has these `sites`.
    fn placed(&self, _pid: u32, _sites: &[Sites]) {}

    /// Kernels of process `pid` have left `records`, each at one of `sites`.
    fn records(&self, pid: u32, records: &[u8], sites: &[&Sites]);

    /// Its other side has made a `record` of the driver call `call`.
    fn call_record(&self, pid: u32, call: &str, record: &[u8]);

    /// Records of process `pid` may be missing.
    fn gap(&self, pid: u32, reason: &str);

    /// A kernel has run as it came, without the tool's passes.
    fn uncovered(&self, kernel: Option<&str>, reason: &str);

    /// A kernel has run that the passes cover only in part.
    fn partly_covered(&self, kernel: &str, reason: &str);
}
