//! Runs passes on a cubin that a watched process is loading.

use std::collections::BTreeMap;

use sass_cubin::{Cubin, FunctionKind};
use sass_intercept::{Counter, Memory, PassReport, Rewritten, Site, Sites, Watches};
use sass_isa::Catalog;
use sass_rewrite::{Environment, Event, EventKind, Pipeline};
use sass_signatures::Rules;

/// The loading process's memory, as passes see it.
struct Lent<'a>(&'a dyn Memory);

impl sass_rewrite::Memory for Lent<'_> {
    fn reserve(&self, bytes: usize) -> Option<u64> {
        self.0.reserve(bytes)
    }

    fn ledger(&self) -> Option<u64> {
        self.0.ledger()
    }
}

/// What `pipeline` makes of `cubin`, and the passes' own findings, which the report does not hold.
pub fn run(
    pipeline: &Pipeline,
    cubin: &Cubin,
    catalog: &Catalog,
    rules: &Rules,
    memory: &dyn Memory,
) -> Result<(Rewritten, Vec<Event>), String> {
    let environment = Environment { catalog, rules, memory: Some(&Lent(memory)), keep: None };
    let outcome = pipeline.run(cubin.bytes(), &environment).map_err(|error| error.to_string())?;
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
    let sites = sites_of(cubin, &outcome.sites);
    let counters = outcome.counters.into_iter().map(|it| Counter {
        function: it.function,
        offset: it.offset,
        address: it.address,
        opcodes: it.opcodes,
    });
    let watches = Watches { counters: counters.collect(), sites };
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

fn sites_of(cubin: &Cubin, sites: &[sass_rewrite::Site]) -> Vec<Sites> {
    let of_function = |sites: &[sass_rewrite::Site]| {
        let function = cubin.function(sites.first()?.function)?;
        let site = |&sass_rewrite::Site { address, offset, .. }| {
            let source = function.source_location(offset).map(|it| (it.file.to_owned(), it.line));
            Site { address: address as u32, offset, source }
        };
        Some(Sites {
            function: function.name().to_owned(),
            sites: sites.iter().map(site).collect(),
        })
    };
    sites.chunk_by(|a, b| a.function == b.function).filter_map(of_function).collect()
}
