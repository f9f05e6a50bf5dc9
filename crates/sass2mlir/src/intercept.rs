//! The scanner and the passes, for [`sass_intercept::run`] to judge a live process with.

use std::{collections::BTreeSet, path::Path};

use sass_cubin::Cubin;
use sass_intercept::{Rewritten, Scan, Wanted, passes};
use sass_isa::Catalog;
use sass_rewrite::{Memory, Pipeline};
use sass_scan::Scanner;

use crate::{Result, Session, apply, scan::Criteria};

/// The built-in passes that only add instrumentation, and so can wait for a kernel's first launch.
/// Any other may be a defence, and must run before the driver gets the code.
const INSTRUMENTING: &[&str] = &["bounds", "call", "count", "nans"];

/// Applies the rules, and then the passes of a config if there is one.
pub struct Engine {
    catalog: &'static Catalog,
    scanner: Scanner<'static>,
    pipeline: Option<Pipeline>,
}

impl Engine {
    /// `passes` is a folder of plugins for `config`.
    pub fn new(
        session: &Session,
        criteria: &Criteria,
        config: Option<&Path>,
        passes: Option<&Path>,
    ) -> Result<Self> {
        let pipeline = config
            .map(|it| apply::load_pipeline(it, passes, &Default::default(), session))
            .transpose()?;
        let scanner = criteria.load(session)?;
        let pipeline = pipeline.map(|pipeline| pipeline.allowing(scanner.allowed().clone()));
        Ok(Self { catalog: session.catalog, scanner, pipeline })
    }
}

impl sass_intercept::Engine for Engine {
    fn fingerprint(&self) -> [u8; 32] {
        let passes = self.pipeline.as_ref().map_or([0; 32], Pipeline::fingerprint);
        blake3::keyed_hash(&self.scanner.fingerprint(), &passes).into()
    }

    fn catalog(&self) -> &Catalog {
        self.catalog
    }

    fn scan(&self, cubin: &[u8]) -> Scan {
        let report = self.scanner.scan_cubin(cubin);
        let place = report.detail.map_or_else(String::new, |detail| format!(" ({detail})"));
        let (mut unanalysed, mut accepted) = (Vec::new(), Vec::new());
        if let Some(gap) = report.unanalysed.map(|reason| reason + &place) {
            match self.scanner.allowed().reason_for_cubin(report.sm, cubin) {
                Some(reason) => accepted.push(format!("{gap}; allowed: {reason}")),
                None => unanalysed.push(gap),
            }
        }
        let contents = Cubin::parse(cubin).as_ref().map(Scan::of_kernels).unwrap_or_default();
        Scan { findings: report.findings, unanalysed, accepted, ..contents }
    }

    fn neutralize(&self, cubin: &[u8], functions: &BTreeSet<String>) -> Result<Vec<u8>, String> {
        sass_rewrite::neutralize(cubin, self.catalog, |name| functions.contains(name))
            .map_err(|error| error.to_string())
    }

    fn has_passes(&self) -> bool {
        self.pipeline.is_some()
    }

    fn only_instruments(&self) -> bool {
        self.pipeline
            .as_ref()
            .is_some_and(|it| it.names().all(|name| INSTRUMENTING.contains(&name)))
    }

    fn run_passes(
        &self,
        cubin: &Cubin,
        wanted: Wanted,
        memory: &dyn Memory,
    ) -> Result<Rewritten, String> {
        let Some(pipeline) = &self.pipeline else { return Ok(Rewritten::default()) };
        let (mut rewritten, findings) =
            passes::run(pipeline, cubin, wanted, self.catalog, self.scanner.rules(), memory)?;
        rewritten.report.findings = findings.iter().map(ToString::to_string).collect();
        Ok(rewritten)
    }
}
