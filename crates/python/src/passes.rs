//! Passes that are Python functions.

#[allow(unsafe_code)]
mod loan;
mod subject;

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use sass_pass_sdk::Error;
use sass_rewrite::Closure;

use self::loan::Loan;
pub use self::subject::{BlockHandle, OpHandle, Subject, ValueHandle};
use crate::errors::Refusal;

/// The first exception that any pass of a call has raised, other than a refusal.
#[derive(Clone, Default)]
pub struct Raised(Arc<OnceLock<PyErr>>);

impl Raised {
    /// The pass that calls `run` with a [`Subject`] for each function.
    pub fn pass(&self, run: Py<PyAny>) -> Closure {
        let raised = self.clone();
        Closure::new(move |function| {
            let failed = || Error::Failed("it raised an exception".into());
            // After one exception the whole call fails, so the other functions are skipped.
            if raised.0.get().is_some() {
                return Err(failed());
            }
            let call = |loan| {
                Python::attach(|py| match run.call1(py, (Subject::new(loan),)) {
                    Ok(_) => Ok(()),
                    Err(error) if error.is_instance_of::<Refusal>(py) => {
                        Err(Error::Refused(error.value(py).to_string()))
                    }
                    Err(error) => {
                        _ = raised.0.set(error);
                        Err(failed())
                    }
                })
            };
            Loan::during(function, call)
        })
    }

    /// Raises that exception again, with its traceback.
    pub fn reraise(&self, py: Python) -> PyResult<()> {
        self.0.get().map_or(Ok(()), |error| Err(error.clone_ref(py)))
    }
}
