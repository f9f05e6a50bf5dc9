//! Turns what comes back from the watched processes into findings.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sass_intercept::{Sites, Tool};

use crate::{checker::Checker, findings::Findings};

#[derive(Debug)]
pub struct Collector {
    checker: Arc<dyn Checker>,
    findings: Mutex<Findings>,
}

impl Collector {
    pub fn new(checker: Arc<dyn Checker>) -> Self {
        Self { checker, findings: Mutex::default() }
    }

    pub fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tool for Collector {
    fn shim(&self) -> &'static [u8] {
        self.checker.shim()
    }

    fn argument(&self) -> u32 {
        self.checker.argument()
    }

    fn own_bytes(&self) -> u64 {
        self.checker.own_bytes()
    }

    fn records(&self, pid: u32, records: &[u8], sites: &[&Sites]) {
        self.checker.records(pid, records, sites, &mut self.findings());
    }

    fn placed(&self, pid: u32, sites: &[Sites]) {
        self.checker.placed(pid, sites);
    }

    fn call_record(&self, pid: u32, call: &str, record: &[u8]) {
        self.checker.call_record(pid, call, record, &mut self.findings());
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
