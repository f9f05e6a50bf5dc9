//! The checker of memory errors.
//!
//! The `bounds` pass adds a check before each access, and `shim/` enters each allocation in the
//! [ledger](sass_pass_sdk::ledger), where kernels also leave their faults.

mod allocators;
mod error;

use std::{collections::BTreeMap, env};

use sass_cubin::Cubin;
use sass_intercept::Sites;
use sass_pass_sdk::ledger::{self, Fault};

pub use self::error::MemoryError;
use crate::{
    checker::Checker,
    findings::{Error, Findings, Origin},
};

/// The shim of `check`, as a shared library. Its source is in `shim/`.
pub const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

/// The variable that names the library to which NVTX passes its calls.
const NVTX_TOOL: &str = "NVTX_INJECTION64_PATH";

#[derive(Debug)]
pub struct MemoryChecker {
    pub uninitialized: bool,
}

impl Checker for MemoryChecker {
    fn passes(&self) -> String {
        format!("[[pass]]\nname = 'bounds'\nmode = 'apply'\nuninitialized = {}", self.uninitialized)
    }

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

    fn records(&self, pid: u32, records: &[u8], sites: &[&Sites], findings: &mut Findings) {
        for fault in records.as_chunks().0.iter().filter_map(Fault::read) {
            match Origin::of_fault(&fault, sites) {
                Some((origin, _)) => {
                    findings.add(Error::Memory(MemoryError::new(pid, origin, &fault)))
                }
                None => findings.add_gap(pid, "something has written over the ledger"),
            }
        }
    }

    /// A record is the fault of a free, or that of a tensor map and then how many bytes it spans.
    fn call_record(&self, pid: u32, call: &str, record: &[u8], findings: &mut Findings) {
        if let Some((fault, span)) = record.split_first_chunk()
            && let Some(fault) = Fault::read(fault)
        {
            let error = MemoryError::new(pid, Origin::Host { call: call.into() }, &fault);
            findings.add(Error::Memory(match span.first_chunk() {
                Some(&span) => error.of_tensor_map(u64::from_le_bytes(span)),
                None => error,
            }));
        }
    }

    fn environment(&self) -> BTreeMap<&'static str, &'static str> {
        let mut variables = allocators::variables_to_set();
        // The loader opens the shim for the driver, wherever that is.
        variables.extend(env::var_os(NVTX_TOOL).is_none().then_some((NVTX_TOOL, "libcuda.so.1")));
        variables
    }

    fn describe_environment(&self) -> Vec<String> {
        let kept = format!("keeping your {NVTX_TOOL}, so pools that use NVTX are not seen");
        allocators::describe().into_iter().chain(env::var_os(NVTX_TOOL).map(|_| kept)).collect()
    }

    /// The variables that a kernel can reach by a global address.
    fn variables(&self, cubin: &Cubin) -> Vec<String> {
        let holds_variables =
            |name: &str| name.starts_with(".nv.global") || name == ".nv.constant3";
        let homes: Vec<_> = cubin.sections().iter().filter(|it| holds_variables(it.name)).collect();
        let variables = cubin.symbols().iter().filter(|symbol| {
            symbol.size > 0 && homes.iter().any(|section| symbol.section == Some(section.index))
        });
        variables.map(|symbol| symbol.name.to_owned()).collect()
    }

    fn objection(&self, cubin: &Cubin) -> Option<&'static str> {
        let mut names = cubin.symbols().iter().map(|it| it.name);
        let has_runtime = names.any(|name| name.starts_with("__cuda_syscall_cnp"));
        has_runtime.then_some("its image holds the device runtime, whose memory we do not see")
    }
}
