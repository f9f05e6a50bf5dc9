//! `sass2mlir.inspect` and `sass2mlir.diff`. Each gives its JSON and its text.

use std::mem;

use pyo3::prelude::*;
use sass2mlir::{Status, diff as diffs, inspect as inspections, inspect::Launch};

use crate::{
    call::{call, to_json},
    request::Request,
};

#[pyfunction]
pub fn inspect(
    py: Python,
    request: Request,
    functions: Vec<String>,
    block: Option<u32>,
    dynamic_shared: u64,
) -> PyResult<(String, String)> {
    let (jobs, mut inputs) = (request.jobs, request.into_inputs()?);
    // The figures of a package cover all its code, whichever GPUs are asked about.
    let (gpus, launch) = (mem::take(&mut inputs.gpus), Launch { block, dynamic_shared });
    let options = inspections::Options { functions, gpus, launch };
    call(py, jobs, |session| {
        let inspection = inspections::inspect(session, &inputs, &options)?;
        Ok((to_json(&inspection)?, inspections::Text(&inspection, &options).to_string()))
    })
}

/// The last of its results is whether all was read and nothing differs.
#[pyfunction]
pub fn diff(
    py: Python,
    old: Request,
    new: Request,
    functions: Vec<String>,
    block: Option<u32>,
    dynamic_shared: u64,
) -> PyResult<(String, String, bool)> {
    let (jobs, old, new) = (new.jobs, old.into_inputs()?, new.into_inputs()?);
    let options = diffs::Options { functions, launch: Launch { block, dynamic_shared } };
    call(py, jobs, |session| {
        let diff = diffs::diff(session, &old, &new, &options)?;
        let text = diffs::Text { diff: &diff, colours: false }.to_string();
        Ok((to_json(&diff)?, text, diff.status == Status::Fine))
    })
}
