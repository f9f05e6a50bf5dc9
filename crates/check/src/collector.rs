//! Turns what comes back from the watched processes into findings.

use std::sync::{Mutex, MutexGuard, PoisonError};

use sass_intercept::{Sites, Tool};
use sass_pass_sdk::ledger::{self, Fault};
use sass_protocol::{Notice, names::Mode};

use crate::findings::Findings;

#[derive(Debug)]
pub struct Collector {
    mode: Mode,
    findings: Mutex<Findings>,
}

impl Collector {
    pub fn new(uninitialized: bool) -> Self {
        let mode = if uninitialized { Mode::CheckUninitialized } else { Mode::Check };
        Self { mode, findings: Mutex::default() }
    }

    pub fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tool for Collector {
    fn mode(&self) -> Mode {
        self.mode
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

    fn notice(&self, notice: Notice) {
        match notice {
            Notice::BadFree { pid, call, address, start, end, state } => {
                let fault = Fault { address, start, end, state, ..Fault::default() };
                self.findings().add_bad_free(pid, call, &fault);
            }
            Notice::Gap { pid, reason } => self.gap(pid, &reason),
            _ => {}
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
