//! Turns what comes back from the watched processes into findings.

use std::sync::{Mutex, MutexGuard, PoisonError};

use sass_intercept::{Sites, Tool};
use sass_pass_sdk::ledger::{self, Fault};

use crate::findings::Findings;

/// The shim of `check`, as a shared library. Its source is in `shim/`.
pub const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

#[derive(Debug)]
pub struct Collector {
    uninitialized: bool,
    findings: Mutex<Findings>,
}

impl Collector {
    pub fn new(uninitialized: bool) -> Self {
        Self { uninitialized, findings: Mutex::default() }
    }

    pub fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tool for Collector {
    fn shim(&self) -> &'static [u8] {
        SHIM
    }

    /// The word with which new memory is filled, or zero to leave it as it is.
    fn argument(&self) -> u32 {
        if self.uninitialized { ledger::POISON } else { 0 }
    }

    fn own_bytes(&self) -> u64 {
        ledger::BYTES.into()
    }

    /// A fault names its site by the lower half of the site's address.
    fn records(&self, pid: u32, records: &[u8], sites: &[&Sites]) {
        for fault in records.as_chunks().0.iter().filter_map(Fault::read) {
            let found = sites.iter().find_map(|Sites { function, sites }| {
                Some((function, sites.iter().find(|site| site.address as u32 == fault.site)?))
            });
            match found {
                Some((function, site)) => self.findings().add_fault(pid, function, site, &fault),
                None => self.gap(pid, "something has written over the ledger"),
            }
        }
    }

    /// The only calls that are recorded are frees of what may not be freed.
    fn call_record(&self, pid: u32, call: &str, record: &[u8]) {
        if let Some(fault) = record.first_chunk().and_then(Fault::read) {
            self.findings().add_bad_free(pid, call.into(), &fault);
        }
    }

    fn gap(&self, pid: u32, reason: &str) {
        self.findings().add_gap(pid, reason);
    }

    fn uncovered(&self, kernel: Option<&str>, reason: &str) {
        self.findings().add_unchecked(kernel, reason);
    }

    fn partly_covered(&self, kernel: &str, reason: &str) {
        self.findings().add_partly_checked(kernel, reason);
    }
}
