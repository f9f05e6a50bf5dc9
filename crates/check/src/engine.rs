//! A checker's passes as interception sees them. No rule is applied.

use std::{collections::BTreeSet, sync::Arc};

use sass_common::Source;
use sass_cubin::Cubin;
use sass_intercept::{Rewritten, Scan, Wanted, passes};
use sass_isa::Catalog;
use sass_rewrite::{Memory, Pipeline};
use sass_signatures::Rules;

use crate::checker::Checker;

/// Adds the checks to each cubin.
pub struct Engine {
    checker: Arc<dyn Checker>,
    catalog: &'static Catalog,
    pipeline: Pipeline,
}

impl Engine {
    pub fn new(checker: Arc<dyn Checker>, catalog: &'static Catalog) -> Self {
        let config = Source { name: "check".into(), text: checker.passes() };
        let pipeline = Pipeline::new(&config, None).expect("the passes are built in");
        Self { checker, catalog, pipeline }
    }
}

impl sass_intercept::Engine for Engine {
    fn fingerprint(&self) -> [u8; 32] {
        blake3::keyed_hash(&self.pipeline.fingerprint(), &self.catalog.fingerprint()).into()
    }

    fn catalog(&self) -> &Catalog {
        self.catalog
    }

    fn scan(&self, cubin: &[u8]) -> Scan {
        let Ok(cubin) = Cubin::parse(cubin) else { return Scan::default() };
        Scan { variables: self.checker.variables(&cubin), ..Scan::of_kernels(&cubin) }
    }

    fn neutralize(&self, _: &[u8], _: &BTreeSet<String>) -> Result<Vec<u8>, String> {
        Err("`check` neutralizes nothing".into())
    }

    fn has_passes(&self) -> bool {
        true
    }

    fn only_instruments(&self) -> bool {
        true
    }

    fn run_passes(
        &self,
        cubin: &Cubin,
        wanted: Wanted,
        memory: &dyn Memory,
    ) -> Result<Rewritten, String> {
        if let Some(objection) = self.checker.objection(cubin) {
            return Err(objection.into());
        }
        let (mut rewritten, findings) =
            passes::run(&self.pipeline, cubin, wanted, self.catalog, &Rules::default(), memory)?;
        let partly_checked = &mut rewritten.report.partly_covered;
        partly_checked.extend(findings.into_iter().map(|it| (it.function, it.message)));
        passes::blame_callers(cubin, partly_checked);
        Ok(rewritten)
    }
}
