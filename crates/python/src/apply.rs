//! `sass2mlir.apply`.

use std::{num::NonZeroUsize, path::PathBuf};

use pyo3::prelude::*;
use sass_rewrite::{Event, EventKind};
use sass2mlir::{
    Status,
    apply::{Options, Step},
};
use serde_json::{Value, json};

use crate::{
    call::{call, to_json},
    passes::Raised,
    request::Criteria,
};

#[derive(FromPyObject)]
pub struct Files {
    input: PathBuf,
    config: PathBuf,
    passes: Option<PathBuf>,
    keep_mlir: Option<PathBuf>,
    output: Option<PathBuf>,
}

#[pyfunction]
pub fn apply(
    py: Python,
    files: Files,
    functions: Vec<(String, Py<PyAny>)>,
    criteria: Criteria,
    max_unpacked: Option<u64>,
    jobs: Option<NonZeroUsize>,
) -> PyResult<String> {
    let (Files { input, config, passes, keep_mlir, output }, criteria) = (files, criteria.into());
    let raised = Raised::default();
    let closures = functions.into_iter().map(|(name, run)| (name, raised.pass(run))).collect();
    let options =
        Options { input, config, passes, closures, keep_mlir, output, criteria, max_unpacked };
    let applied = call(py, jobs, |session| {
        let (mut events, mut summaries, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        let status = sass2mlir::apply::apply(session, &options, |step| {
            match step {
                Step::Event(event, path) => events.push(describe(event, path)),
                Step::Summary(line) => summaries.push(line.to_owned()),
                Step::Removed(image) => removed.push(image.location.to_string()),
                Step::PlainCopy => {}
            }
            Ok(())
        })?;
        let complete = status == Status::Fine;
        to_json(
            &json!({ "events": events, "summaries": summaries, "removed": removed, "complete": complete }),
        )
    });
    raised.reraise(py).and(applied)
}

fn describe(event: &Event, path: Option<&str>) -> Value {
    let kind = match event.kind {
        EventKind::Finding => "finding",
        EventKind::Changed => "changed",
        EventKind::Patched => "patched",
        EventKind::Refused => "refused",
        _ => "incomplete",
    };
    let Event { pass, function, message, .. } = event;
    json!({ "pass_name": pass, "function": function, "kind": kind, "message": message, "path": path })
}
