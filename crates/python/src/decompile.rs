//! `sass2mlir.decompile`.

use pyo3::{exceptions::PyValueError, prelude::*};
use sass_common::printable;
use sass2mlir::decompile::{self as library, Language, Options, Refused, Style};

use crate::{call::call, request::Request};

/// Returns the text, a message for each refused function, and how many kernels were left out because
/// an earlier target had them too.
#[pyfunction]
pub fn decompile(
    py: Python,
    request: Request,
    functions: Vec<String>,
    format: &str,
    partial: bool,
    offsets: bool,
) -> PyResult<(String, Vec<String>, usize)> {
    let language = match format {
        "cuda" => Language::Cuda,
        "mlir" => Language::Mlir,
        _ => return Err(PyValueError::new_err("a format is one of cuda, mlir")),
    };
    let (jobs, inputs) = (request.jobs, request.into_inputs()?);
    let options = Options { functions, style: Style { language, offsets }, partial };
    call(py, jobs, |session| {
        let mut text = Vec::new();
        let (outcome, _) = library::decompile(session, &inputs, &options, &mut text)?;
        let refusals =
            outcome.refused.iter().map(|Refused { location, function, reason, .. }| {
                printable(&format!("{location}: {function} is refused: {reason}")).into()
            });
        Ok((String::from_utf8_lossy(&text).into(), refusals.collect(), outcome.other_targets))
    })
}
