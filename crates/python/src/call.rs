//! Makes one call of the library, with the GIL released.

use std::{
    ffi::CString,
    fmt::Display,
    io, mem,
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;
use sass2mlir::{Error, Observer, Result, Session};

use crate::errors::{IncompleteWarning, exception};

/// As much as the command's main thread has.
const STACK_SIZE: usize = 8 << 20;

/// What a call said beside its result.
#[derive(Default)]
struct Remarks {
    warnings: Vec<String>,
    first_error: Option<PyErr>,
}

#[derive(Default)]
struct Listener(Mutex<Remarks>);

impl Listener {
    fn remarks(&self) -> MutexGuard<'_, Remarks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Listener {
    fn warning(&self, message: &dyn Display) {
        self.remarks().warnings.push(message.to_string());
    }

    fn error(&self, error: &Error) {
        self.remarks().first_error.get_or_insert_with(|| exception(error));
    }
}

/// A call that is over, and that Python has not heard of yet.
pub struct Finished<T> {
    result: Result<T>,
    remarks: Remarks,
}

/// Does `work`, and raises or warns of all that it could not read.
pub fn call<T: Send>(
    py: Python,
    jobs: Option<NonZeroUsize>,
    work: impl FnOnce(&Session) -> Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| Finished::of(jobs, work)).deliver(py)
}

impl<T: Send> Finished<T> {
    /// Does `work` on threads of its own. A pool that outlived the call would have no threads in the
    /// child of a `fork`, as `multiprocessing` makes, and calls there would wait for ever.
    pub fn of(jobs: Option<NonZeroUsize>, work: impl FnOnce(&Session) -> Result<T> + Send) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let workers = jobs.map_or(cores, |jobs| jobs.get().min(cores));
        // Of several threads, one only waits for the results of the others.
        let pool = ThreadPoolBuilder::new().num_threads(workers + usize::from(workers > 1));
        let listener = Arc::new(Listener::default());
        let result = match pool.stack_size(STACK_SIZE).build() {
            Ok(pool) => pool.install(|| work(&Session::new(listener.clone()))),
            Err(error) => Err(io::Error::other(error).into()),
        };
        Self { result, remarks: mem::take(&mut listener.remarks()) }
    }

    /// For a result that lists what could not be read.
    pub fn ignoring_unread(mut self) -> Self {
        self.remarks.first_error = None;
        self
    }

    pub fn deliver(self, py: Python) -> PyResult<T> {
        let value = self.result.map_err(|error| exception(&error))?;
        self.remarks.first_error.map_or(Ok(()), Err)?;
        for warning in self.remarks.warnings {
            let message = CString::new(&*sass_common::printable(&warning))?;
            // One level up from the package's wrapper is the user's line.
            PyErr::warn(py, &py.get_type::<IncompleteWarning>(), &message, 2)?;
        }
        Ok(value)
    }
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value).map_err(io::Error::from)?)
}
