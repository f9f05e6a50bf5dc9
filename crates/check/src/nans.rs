//! The checker of NaNs and infinities, whose `nans` pass leaves its records where `bounds` does.

use std::fmt;

use sass_common::printable;
use sass_intercept::Sites;
use sass_pass_sdk::ledger::{self, Fault, made};
use serde::Serialize;

use crate::{
    checker::Checker,
    findings::{Error, Findings, Origin},
    memory::SHIM,
};

#[derive(Debug)]
pub struct NanChecker;

impl Checker for NanChecker {
    fn passes(&self) -> String {
        "[[pass]]\nname = 'nans'\nmode = 'apply'".into()
    }

    fn shim(&self) -> &'static [u8] {
        SHIM
    }

    fn argument(&self) -> u32 {
        0
    }

    fn own_bytes(&self) -> u64 {
        ledger::BYTES.into()
    }

    fn records(&self, pid: u32, records: &[u8], sites: &[&Sites], findings: &mut Findings) {
        for fault in records.as_chunks().0.iter().filter_map(Fault::read) {
            let Some((origin, site)) = Origin::of_fault(&fault, sites) else {
                findings.add_gap(pid, "something has written over the ledger");
                continue;
            };
            findings.add(Error::NonFinite(NonFinite {
                kind: if fault.attempt & made::NAN != 0 { Kind::Nan } else { Kind::Infinity },
                pid,
                origin,
                instruction: site.description.clone().unwrap_or_default(),
                inputs_seen: fault.attempt & made::BLINDLY == 0,
            }));
        }
    }
}

/// The first NaN or infinity that one instruction has made.
#[derive(Clone, Debug, Serialize)]
pub struct NonFinite {
    pub kind: Kind,
    pid: u32,
    #[serde(flatten)]
    pub origin: Origin,
    instruction: String,
    /// If false, its inputs could not be tested, and it may only have passed the value on.
    inputs_seen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Nan,
    Infinity,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nan => "nan",
            Self::Infinity => "infinity",
        }
    }
}

impl NonFinite {
    /// An instruction whose inputs cannot be seen is blamed only if no earlier one could be.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let may_pass_on = !self.inputs_seen && self.pid == earlier.pid;
        self.kind == earlier.kind && (may_pass_on || self.origin.is_same_place(&earlier.origin))
    }
}

impl fmt::Display for NonFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (title, inputs) = match self.kind {
            Kind::Nan => ("NaN", "inputs that are no NaNs"),
            Kind::Infinity => ("infinity", "finite inputs"),
        };
        let inputs = if self.inputs_seen { inputs } else { "inputs that could not be looked at" };
        writeln!(f, "{title}: {}", printable(&self.instruction))?;
        write!(f, "  made from {inputs}\n  by {}, in process {}", self.origin, self.pid)
    }
}
