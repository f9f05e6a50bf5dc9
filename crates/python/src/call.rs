//! Makes one call of the library, with the GIL released.

use std::{
    ffi::CString,
    fmt::Display,
    io, mem,
    num::NonZeroUsize,
    panic,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;
use sass2mlir::{Error, Observer, Result, Session};

use crate::errors::{IncompleteWarning, exception};

/// As much as the command's main thread has.
const STACK_SIZE: usize = 8 << 20;
/// How often a waiting caller lets Python run its signal handlers.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// What a call said beside its result.
#[derive(Default)]
struct Remarks {
    warnings: Vec<String>,
    first_error: Option<PyErr>,
}

#[derive(Default)]
struct Listener {
    remarks: Mutex<Remarks>,
    /// What a signal handler has raised, such as `KeyboardInterrupt`.
    interruption: OnceLock<PyErr>,
}

impl Listener {
    fn remarks(&self) -> MutexGuard<'_, Remarks> {
        self.remarks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Listener {
    fn warning(&self, message: &dyn Display) {
        self.remarks().warnings.push(message.to_string());
    }

    fn error(&self, error: &Error) {
        self.remarks().first_error.get_or_insert_with(|| exception(error));
    }

    fn is_cancelled(&self) -> bool {
        self.interruption.get().is_some()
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
    Finished::interruptibly(py, jobs, work)?.deliver(py)
}

impl<T: Send> Finished<T> {
    /// Does `work`, for a thread that is not Python's.
    pub fn of(jobs: Option<NonZeroUsize>, work: impl FnOnce(&Session) -> Result<T> + Send) -> Self {
        Self::in_pool(jobs, Arc::default(), work)
    }

    /// Does `work` with the GIL released. If a signal handler raises, this cancels the work, waits
    /// for it to stop, and raises the same. Only Python's main thread runs handlers, so it must not
    /// be the one that works.
    pub fn interruptibly(
        py: Python,
        jobs: Option<NonZeroUsize>,
        work: impl FnOnce(&Session) -> Result<T> + Send,
    ) -> PyResult<Self> {
        let listener = Arc::new(Listener::default());
        let run_handlers =
            |py: Python| py.check_signals().map_err(|it| listener.interruption.set(it));
        let finished = py.detach(|| {
            thread::scope(|scope| {
                let (alive, ended) = mpsc::channel::<()>();
                let worker = thread::Builder::new().spawn_scoped(scope, || {
                    let _alive = alive;
                    Self::in_pool(jobs, listener.clone(), work)
                })?;
                while ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    Python::try_attach(run_handlers);
                }
                io::Result::Ok(worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
            })
        })?;
        listener.interruption.get().map_or(Ok(finished), |error| Err(error.clone_ref(py)))
    }

    /// Each call has threads of its own. A pool that outlived the call would have no threads in the
    /// child of a `fork`, as `multiprocessing` makes, and calls there would wait for ever.
    fn in_pool(
        jobs: Option<NonZeroUsize>,
        listener: Arc<Listener>,
        work: impl FnOnce(&Session) -> Result<T> + Send,
    ) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let workers = jobs.map_or(cores, |jobs| jobs.get().min(cores));
        // Of several threads, one only waits for the results of the others.
        let pool = ThreadPoolBuilder::new().num_threads(workers + usize::from(workers > 1));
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
