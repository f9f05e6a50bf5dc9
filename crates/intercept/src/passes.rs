//! Runs passes on a cubin that a watched process is loading.

use std::collections::BTreeMap;

use sass_cubin::{Cubin, FunctionKind};
use sass_isa::Catalog;
use sass_rewrite::{Environment, Event, EventKind, Memory, Pipeline, Site};
use sass_signatures::Rules;

use crate::engine::{PassReport, Rewritten, Sites, Wanted, Watches};

/// What `pipeline` makes of `cubin`, and the passes' own findings, which the report does not hold.
pub fn run(
    pipeline: &Pipeline,
    cubin: &Cubin,
    wanted: Wanted,
    catalog: &Catalog,
    rules: &Rules,
    memory: &dyn Memory,
) -> Result<(Rewritten, Vec<Event>), String> {
    let environment = Environment { catalog, rules, memory: Some(memory), keep: None };
    let outcome =
        pipeline.run_on(cubin.bytes(), &environment, wanted).map_err(|error| error.to_string())?;
    let (mut report, mut findings) = (PassReport::default(), Vec::new());
    for event in outcome.events {
        match event.kind {
            EventKind::Finding => findings.push(event),
            EventKind::Patched => drop(report.changed.insert(event.function)),
            EventKind::Refused if event.is_applying => {
                report.refused.insert(event.function, event.message);
            }
            _ => {}
        }
    }
    blame_callers(cubin, &mut report.refused);
    let watches = Watches { counters: outcome.counters, sites: sites_of(cubin, &outcome.sites) };
    Ok((Rewritten { cubin: outcome.cubin, report, watches }, findings))
}

/// What keeps a function from being wholly rewritten also holds for the kernels that may call it.
pub fn blame_callers(cubin: &Cubin, reasons: &mut BTreeMap<String, String>) {
    for callee in cubin.functions().filter(|function| function.kind() != FunctionKind::Kernel) {
        let Some(reason) = reasons.get(callee.name()) else { continue };
        let reason = format!("it may call {}: {reason}", callee.name());
        for kernel in callee.calling_kernels() {
            reasons.entry(kernel.name().to_owned()).or_insert_with(|| reason.clone());
        }
    }
}

fn sites_of(cubin: &Cubin, sites: &[Site]) -> Vec<Sites> {
    let of_function = |sites: &[Site]| {
        let function = cubin.function(sites.first()?.function)?;
        Some(Sites { function: function.name().to_owned(), sites: sites.to_vec() })
    };
    sites.chunk_by(|a, b| a.function == b.function).filter_map(of_function).collect()
}
