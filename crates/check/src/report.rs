//! The report of a run.

use std::{collections::BTreeMap, fmt, os::unix::process::ExitStatusExt, process::ExitStatus};

use sass_intercept::Outcome;
use serde::Serialize;

use crate::findings::Findings;

/// What a run has found. It displays as text, and serializes as the JSON report.
#[derive(Debug, Serialize)]
pub struct Report {
    version: u32,
    /// The variables that we set for the program.
    environment: BTreeMap<&'static str, &'static str>,
    /// The errors, and what may have hidden some.
    #[serde(flatten)]
    pub findings: Findings,
    /// How the program ended.
    #[serde(skip)]
    pub status: ExitStatus,
    summary: Totals,
}

#[derive(Debug, Serialize)]
struct Totals {
    errors: usize,
    warnings: usize,
    kernels_launched: u64,
    not_instrumented: usize,
    partly_checked: usize,
    suppressed: usize,
    exit_code: Option<i32>,
    signal: Option<i32>,
}

impl Report {
    pub(crate) fn new(
        outcome: &Outcome,
        mut findings: Findings,
        environment: BTreeMap<&'static str, &'static str>,
    ) -> Self {
        let Outcome { pid, status, summary, lapse, .. } = outcome;
        let unwatched = "nothing was checked: neither it nor a child that kept its environment \
            opened the CUDA driver";
        if let Some(reason) = lapse.or((!summary.has_watched_a_process()).then_some(unwatched)) {
            findings.add_gap(*pid, reason);
        }
        if summary.has_missed() {
            findings.add_gap(*pid, "nothing was checked: --fn names no kernel that was launched");
        }
        let summary = Totals {
            errors: findings.errors(),
            warnings: findings.warnings(),
            kernels_launched: summary.kernels_launched(),
            not_instrumented: findings.not_instrumented(),
            partly_checked: findings.partly_checked(),
            suppressed: findings.suppressed(),
            exit_code: status.code(),
            signal: status.signal(),
        };
        Self { version: 1, environment, findings, status: *status, summary }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Totals {
            errors,
            warnings,
            kernels_launched,
            not_instrumented,
            partly_checked,
            suppressed,
            exit_code,
            signal,
        } = self.summary;
        write!(f, "{}errors: {errors}; kernels launched: {kernels_launched}; ", self.findings)?;
        write!(f, "not instrumented: {not_instrumented}")?;
        if partly_checked > 0 {
            write!(f, "; partly checked: {partly_checked}")?;
        }
        if warnings > 0 {
            write!(f, "; warnings: {warnings}")?;
        }
        if suppressed > 0 {
            write!(f, "; suppressed: {suppressed}")?;
        }
        match (exit_code, signal) {
            (Some(code @ 1..), _) => writeln!(f, "; the program exited with {code}"),
            (_, Some(signal)) => writeln!(f, "; the program ended by signal {signal}"),
            _ => writeln!(f),
        }
    }
}
