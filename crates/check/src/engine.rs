//! The `bounds` pass as interception sees it. No rule is applied.

use std::collections::BTreeSet;

use sass_common::Source;
use sass_cubin::Cubin;
use sass_intercept::{Rewritten, Scan, passes};
use sass_isa::Catalog;
use sass_rewrite::{Memory, Pipeline};
use sass_signatures::Rules;

/// Adds the checks to each cubin.
pub struct Engine {
    catalog: &'static Catalog,
    pipeline: Pipeline,
}

impl Engine {
    pub fn new(uninitialized: bool, catalog: &'static Catalog) -> Self {
        let config =
            format!("[[pass]]\nname = 'bounds'\nmode = 'apply'\nuninitialized = {uninitialized}");
        let config = Source { name: "check".into(), text: config };
        Self { catalog, pipeline: Pipeline::new(&config, None).expect("the pass is built in") }
    }
}

impl sass_intercept::Engine for Engine {
    fn fingerprint(&self) -> [u8; 32] {
        blake3::keyed_hash(&self.pipeline.fingerprint(), &self.catalog.fingerprint()).into()
    }

    fn scan(&self, cubin: &[u8]) -> Scan {
        let Ok(cubin) = Cubin::parse(cubin) else { return Scan::default() };
        Scan { variables: variables_of(&cubin), ..Scan::of_kernels(&cubin) }
    }

    fn neutralize(&self, _: &[u8], _: &BTreeSet<String>) -> Result<Vec<u8>, String> {
        Err("`check` neutralizes nothing".into())
    }

    fn has_passes(&self) -> bool {
        true
    }

    fn run_passes(&self, cubin: &[u8], memory: &dyn Memory) -> Result<Rewritten, String> {
        let cubin = Cubin::parse(cubin).map_err(|error| error.to_string())?;
        if cubin.symbols().iter().any(|it| it.name.starts_with("__cuda_syscall_cnp")) {
            return Err("its image holds the device runtime, whose memory we do not see".into());
        }
        let (mut rewritten, findings) =
            passes::run(&self.pipeline, &cubin, self.catalog, &Rules::default(), memory)?;
        let partly_checked = &mut rewritten.report.partly_covered;
        partly_checked.extend(findings.into_iter().map(|it| (it.function, it.message)));
        passes::blame_callers(&cubin, partly_checked);
        Ok(rewritten)
    }
}

/// Those that a kernel can reach by a global address.
fn variables_of(cubin: &Cubin) -> Vec<String> {
    let holds_variables = |name: &str| name.starts_with(".nv.global") || name == ".nv.constant3";
    let homes: Vec<_> = cubin.sections().iter().filter(|it| holds_variables(it.name)).collect();
    let variables = cubin.symbols().iter().filter(|symbol| {
        symbol.size > 0 && homes.iter().any(|section| symbol.section == Some(section.index))
    });
    variables.map(|symbol| symbol.name.to_owned()).collect()
}
