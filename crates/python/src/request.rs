//! The arguments that several calls share, as `_sources.py` gathers them.

use std::{num::NonZeroUsize, path::PathBuf};

use pyo3::{prelude::*, pybacked::PyBackedBytes};
use sass_common::{ParseSmError, Sm};
use sass2mlir::{Inputs, scan};

use crate::errors::ConfigError;

/// What to read, and with how many threads.
#[derive(FromPyObject)]
pub struct Request {
    /// Each path, or each name with its bytes.
    sources: Vec<(PathBuf, Option<PyBackedBytes>)>,
    sm: Vec<String>,
    gpu: Vec<String>,
    max_unpacked: Option<u64>,
    pub jobs: Option<NonZeroUsize>,
}

impl Request {
    /// Bytes are shared with Python, and not copied.
    pub fn into_inputs(self) -> PyResult<Inputs> {
        let Self { sources, sm, gpu, max_unpacked, .. } = self;
        let gpus: Result<Vec<Sm>, ParseSmError> = gpu.iter().map(|name| name.parse()).collect();
        let gpus = gpus.map_err(|error| ConfigError::new_err(error.to_string()))?;
        let mut inputs = Inputs { sm, gpus, max_unpacked, ..Inputs::default() };
        for (path, bytes) in sources {
            match bytes {
                Some(bytes) => inputs.add_bytes(path, bytes),
                None => inputs.paths.push(path),
            }
        }
        Ok(inputs)
    }
}

#[derive(FromPyObject)]
pub struct Criteria {
    rules: Vec<PathBuf>,
    rulesets: Vec<String>,
    allow: Vec<PathBuf>,
}

impl From<Criteria> for scan::Criteria {
    fn from(Criteria { rules, rulesets, allow }: Criteria) -> Self {
        Self { rules, rulesets, allow }
    }
}
