//! What a checker consists of, and which ones there are.

use std::{collections::BTreeMap, fmt::Debug};

use sass_cubin::Cubin;
use sass_intercept::Sites;

use crate::{findings::Findings, memory::MemoryChecker, nans::NanChecker, races::RaceChecker};

/// What a run looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checks {
    /// Accesses outside their allocation, and bad frees.
    Memory {
        /// Also reads of global memory that nothing wrote.
        uninitialized: bool,
    },
    /// Instructions that make a NaN or an infinity.
    Nans,
    /// Data races, and barriers that only some threads reach.
    Races,
}

impl Default for Checks {
    fn default() -> Self {
        Self::Memory { uninitialized: false }
    }
}

impl Checks {
    pub(crate) fn checker(self) -> Box<dyn Checker> {
        match self {
            Self::Memory { uninitialized } => Box::new(MemoryChecker { uninitialized }),
            Self::Nans => Box::new(NanChecker),
            Self::Races => Box::new(RaceChecker::default()),
        }
    }

    /// Lines that tell the user how the program's environment is changed.
    pub fn describe_environment(self) -> Vec<String> {
        self.checker().describe_environment()
    }
}

/// Passes that add checks, a shim that serves them, and the reading of what they record.
pub(crate) trait Checker: Debug + Send + Sync {
    /// The config of its passes. What they report of a function makes that one partly checked.
    fn passes(&self) -> String;

    /// As for a [`Tool`](sass_intercept::Tool::shim).
    fn shim(&self) -> &'static [u8];

    /// As for a [`Tool`](sass_intercept::Tool::argument).
    fn argument(&self) -> u32;

    /// As for a [`Tool`](sass_intercept::Tool::own_bytes).
    fn own_bytes(&self) -> u64;

    /// Kernels of process `pid` have left `records`, each at one of `sites`.
    fn records(&self, _pid: u32, _records: &[u8], _sites: &[&Sites], _findings: &mut Findings) {}

    /// As for a [`Tool`](sass_intercept::Tool::placed).
    fn placed(&self, _pid: u32, _sites: &[Sites]) {}

    /// The program has ended.
    fn finish(&self, _findings: &mut Findings) {}

    /// Its shim has made a `record` of the driver call `call`.
    fn call_record(&self, _pid: u32, _call: &str, _record: &[u8], _findings: &mut Findings) {}

    /// The variables to set for the program.
    fn environment(&self) -> BTreeMap<&'static str, &'static str> {
        BTreeMap::new()
    }

    /// Lines that tell the user of those variables.
    fn describe_environment(&self) -> Vec<String> {
        Vec::new()
    }

    /// The variables of `cubin` that its shim is to hear of.
    fn variables(&self, _cubin: &Cubin) -> Vec<String> {
        Vec::new()
    }

    /// Why no kernel of `cubin` can be checked, if none can.
    fn objection(&self, _cubin: &Cubin) -> Option<&'static str> {
        None
    }
}
