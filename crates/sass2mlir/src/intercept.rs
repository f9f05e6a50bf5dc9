//! The scanner and the passes, as interception sees them.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use sass_cubin::Cubin;
use sass_intercept::{Memory, Rewritten, Scan};
use sass_isa::Catalog;
use sass_rewrite::Pipeline;
use sass_scan::Scanner;

use super::passes;
use crate::{
    commands::{apply, scan::ScannerArgs},
    session::Session,
};

#[derive(Debug, clap::Args)]
pub struct EngineArgs {
    /// Run the passes of this config on each image, after the policy
    #[arg(long, value_name = "TOML")]
    config: Option<PathBuf>,
    /// Load pass plugins from this folder
    #[arg(long, value_name = "DIR", requires = "config")]
    passes: Option<PathBuf>,
    #[command(flatten)]
    scanner: ScannerArgs,
}

pub struct Engine {
    catalog: &'static Catalog,
    scanner: Scanner<'static>,
    pipeline: Option<Pipeline>,
}

impl Engine {
    pub fn new(args: &EngineArgs, session: &Session) -> Result<Self> {
        let load = |config| apply::load_pipeline(config, args.passes.as_deref());
        let pipeline = args.config.as_deref().map(load).transpose()?;
        let scanner = args.scanner.load(session)?;
        let pipeline = pipeline.map(|pipeline| pipeline.allowing(scanner.allowed().clone()));
        Ok(Self { catalog: session.catalog, scanner, pipeline })
    }
}

impl sass_intercept::Engine for Engine {
    fn fingerprint(&self) -> [u8; 32] {
        let passes = self.pipeline.as_ref().map_or([0; 32], Pipeline::fingerprint);
        blake3::keyed_hash(&self.scanner.fingerprint(), &passes).into()
    }

    fn scan(&self, cubin: &[u8]) -> Scan {
        let report = self.scanner.scan_cubin(cubin);
        let place = report.detail.map_or_else(String::new, |detail| format!(" ({detail})"));
        let unanalysed = report.unanalysed.map(|reason| reason + &place).into_iter().collect();
        let contents = Cubin::parse(cubin).as_ref().map(Scan::of_kernels).unwrap_or_default();
        Scan { findings: report.findings, unanalysed, ..contents }
    }

    fn neutralize(&self, cubin: &[u8], functions: &BTreeSet<String>) -> Result<Vec<u8>, String> {
        sass_rewrite::neutralize(cubin, self.catalog, |name| functions.contains(name))
            .map_err(|error| error.to_string())
    }

    fn has_passes(&self) -> bool {
        self.pipeline.is_some()
    }

    fn run_passes(&self, cubin: &[u8], memory: &dyn Memory) -> Result<Rewritten, String> {
        let Some(pipeline) = &self.pipeline else { return Ok(Rewritten::default()) };
        let cubin = Cubin::parse(cubin).map_err(|error| error.to_string())?;
        let (mut rewritten, findings) =
            passes::run(pipeline, &cubin, self.catalog, self.scanner.rules(), memory)?;
        rewritten.report.findings = findings.iter().map(ToString::to_string).collect();
        Ok(rewritten)
    }
}
