//! `sass2mlir.scan`.

use std::path::PathBuf;

use pyo3::{exceptions::PyValueError, prelude::*};
use sass2mlir::scan::{self, AllowFile, Format, Options, Overview, Record, Report};

use crate::{
    call::{Finished, call},
    request::{Criteria, Request},
};

const FORMATS: [(&str, Format); 6] = [
    ("text", Format::Text),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
    ("sarif", Format::Sarif),
    ("markdown", Format::Markdown),
    ("html", Format::Html),
];

/// A scan that is over.
#[pyclass(frozen, module = "sass2mlir._native")]
pub struct Scan {
    records: Vec<Record>,
    overview: Overview,
}

#[pymethods]
impl Scan {
    #[new]
    fn new(
        py: Python,
        request: Request,
        criteria: Criteria,
        strict: bool,
        ptxas: Option<PathBuf>,
    ) -> PyResult<Self> {
        let (jobs, inputs, options) =
            (request.jobs, request.into_inputs()?, Options { strict, ptxas });
        let work = |session: &_| {
            let (scanner, mut records) =
                (scan::Criteria::from(criteria).load(session)?, Vec::new());
            let overview = scan::scan(session, &inputs, &scanner, &options, |more| {
                records.extend(more);
                Ok(())
            })?;
            Ok(Self { records, overview })
        };
        Finished::interruptibly(py, jobs, work)?.ignoring_unread().deliver(py)
    }

    /// The exit code that the command would have.
    #[getter]
    fn status(&self) -> u8 {
        sass2mlir::Status::from(&self.overview.summary).into()
    }

    fn report(&self, py: Python, format: &str) -> PyResult<String> {
        let Some(&(_, format)) = FORMATS.iter().find(|(name, _)| *name == format) else {
            let names = FORMATS.map(|(name, _)| name).join(", ");
            return Err(PyValueError::new_err(format!("a format is one of {names}")));
        };
        py.detach(|| {
            let mut text = Vec::new();
            let mut report = Report::new(format, &mut text);
            report.add(self.records.clone())?;
            report.finish(&self.overview)?;
            Ok(String::from_utf8_lossy(&text).into())
        })
    }

    fn write_allow(&self, py: Python, path: PathBuf) -> PyResult<usize> {
        call(py, None, |session| {
            let mut file = AllowFile::open(&path)?;
            file.note(&self.records);
            Ok(file.write(session)?.digests)
        })
    }
}
