//! `sass2mlir.run`.

use std::sync::{Mutex, PoisonError};

use pyo3::{
    prelude::*,
    pybacked::PyBackedBytes,
    types::{PyBytes, PyFloat, PyInt, PyList},
};
use sass_emulator::{Fault, Host, Launch};
use sass2mlir::run::{self as library, Argument, Ending, Number, Options};

use crate::{
    call::call,
    errors::{KernelFault, UnsupportedError},
    request::Request,
};

/// A copy of an array, for a kernel to work on.
#[pyclass(frozen, module = "sass2mlir._native")]
pub struct Memory(library::Memory);

#[pymethods]
impl Memory {
    #[new]
    fn new(bytes: &[u8]) -> Self {
        Self(library::Memory::new(bytes.into()))
    }

    fn read<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.bytes())
    }
}

#[derive(FromPyObject)]
pub struct Sizes {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    max_steps: Option<u64>,
}

/// Collects what a kernel prints.
#[derive(Default)]
struct Printer(Mutex<Vec<u8>>);

impl Host for Printer {
    fn print(&self, text: &[u8]) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(text);
    }
}

/// Gives the kernel's signature, the number of steps, and what it printed.
#[pyfunction]
pub fn run(
    py: Python,
    request: Request,
    function: Option<String>,
    sizes: Sizes,
    arguments: Vec<Bound<PyAny>>,
) -> PyResult<(String, u64, String)> {
    let (jobs, inputs, printer) = (request.jobs, request.into_inputs()?, Printer::default());
    let mut launch = Launch::new(sizes.grid, sizes.block, Vec::new());
    launch.shared_memory = sizes.shared;
    launch.max_steps = sizes.max_steps.unwrap_or(Launch::MAX_STEPS);
    let arguments = arguments.iter().map(argument).collect::<PyResult<_>>()?;
    let options = Options { function, launch, arguments, records: None };
    let (kernel, ending) = call(py, jobs, |session| {
        let outcome = library::run(session, &inputs, &options, &printer)?;
        outcome.save()?;
        Ok((outcome.kernel, outcome.ending))
    })?;
    let printed = printer.0.into_inner().unwrap_or_else(PoisonError::into_inner);
    let printed = String::from_utf8_lossy(&printed).into_owned();
    match ending {
        Ending::Completed(statistics) => Ok((kernel, statistics.steps, printed)),
        Ending::Fault(fault) => Err(exception(&kernel, *fault, printed)),
        Ending::Unsupported(why) => Err(UnsupportedError::new_err(format!("{kernel}: {why}"))),
    }
}

/// A list is a structure, and a pair is the bytes of a value with its alignment.
fn argument(given: &Bound<PyAny>) -> PyResult<Argument> {
    Ok(if let Ok(memory) = given.cast::<Memory>() {
        Argument::Memory(memory.get().0.clone())
    } else if given.is_instance_of::<PyInt>() {
        Argument::Number(Number::Integer(given.extract()?))
    } else if given.is_instance_of::<PyFloat>() {
        Argument::Number(Number::Float(given.extract()?))
    } else if let Ok(fields) = given.cast::<PyList>() {
        Argument::Structure(fields.iter().map(|it| argument(&it)).collect::<PyResult<_>>()?)
    } else {
        let (bytes, alignment): (PyBackedBytes, usize) = given.extract()?;
        Argument::Bytes { bytes: bytes.to_vec(), alignment }
    })
}

fn exception(kernel: &str, fault: Fault, printed: String) -> PyErr {
    let message = format!("{kernel}: {fault}");
    if fault.cause.is_unknown() {
        return UnsupportedError::new_err(message);
    }
    let Fault { site, thread, .. } = fault;
    let [block, thread] = [thread.block, thread.index].map(<(u32, u32, u32)>::from);
    KernelFault::new_err((message, site.function, site.offset.0, site.text, block, thread, printed))
}
