//! The scanner and the passes, as interception sees them.

use std::{collections::BTreeSet, env, fs, os::unix::fs::MetadataExt, path::PathBuf};

use anyhow::Result;
use sass_cubin::{Cubin, FunctionKind};
use sass_intercept::{Counter, Memory, PassReport, Rewritten, Scan};
use sass_isa::Catalog;
use sass_rewrite::{Environment, EventKind, Pipeline};
use sass_scan::Scanner;

use crate::{
    commands::scan::ScannerArgs,
    session::{self, Session},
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
        let pipeline = match &args.config {
            Some(path) => {
                Some(Pipeline::new(&session::read_source(path)?, args.passes.as_deref())?)
            }
            None => None,
        };
        Ok(Self { catalog: session.catalog, scanner: args.scanner.load(session)?, pipeline })
    }
}

impl sass_intercept::Engine for Engine {
    fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.scanner.fingerprint());
        hasher.update(&self.pipeline.as_ref().map_or([0; 32], Pipeline::fingerprint));
        // Builds between two releases share a version number.
        if let Ok(build) = env::current_exe().and_then(fs::metadata) {
            hasher.update(&build.size().to_le_bytes()).update(&build.mtime().to_le_bytes());
        }
        hasher.finalize().into()
    }

    fn scan(&self, cubin: &[u8]) -> Scan {
        let report = self.scanner.scan_cubin(cubin);
        let place = report.detail.map_or_else(String::new, |detail| format!(" ({detail})"));
        let unanalysed = report.unanalysed.map(|reason| reason + &place).into_iter().collect();
        Scan { sm: report.sm, kernels: kernels_of(cubin), findings: report.findings, unanalysed }
    }

    fn neutralize(&self, cubin: &[u8], functions: &BTreeSet<String>) -> Result<Vec<u8>, String> {
        sass_rewrite::neutralize(cubin, self.catalog, |name| functions.contains(name))
            .map_err(|error| error.to_string())
    }

    fn has_passes(&self) -> bool {
        self.pipeline.is_some()
    }

    fn run_passes(&self, cubin: &[u8], memory: Memory) -> Result<Rewritten, String> {
        let Some(pipeline) = &self.pipeline else { return Ok(Rewritten::default()) };
        let environment = Environment {
            catalog: self.catalog,
            rules: self.scanner.rules(),
            memory: Some(memory),
            keep: None,
        };
        let outcome = pipeline.run(cubin, &environment).map_err(|error| error.to_string())?;
        let mut report = PassReport::default();
        for event in outcome.events {
            match event.kind {
                EventKind::Finding => report.findings.push(event.to_string()),
                EventKind::Patched => drop(report.changed.insert(event.function)),
                EventKind::Refused => drop(report.refused.insert(event.function, event.message)),
                _ => {}
            }
        }
        let counters = outcome.counters.into_iter().map(|it| Counter {
            function: it.function,
            offset: it.offset,
            address: it.address,
            opcodes: it.opcodes,
        });
        Ok(Rewritten { cubin: outcome.cubin, report, counters: counters.collect() })
    }
}

fn kernels_of(cubin: &[u8]) -> Vec<String> {
    let Ok(cubin) = Cubin::parse(cubin) else { return Vec::new() };
    let kernels = cubin.functions().filter(|function| function.kind() == FunctionKind::Kernel);
    kernels.map(|kernel| kernel.name().to_owned()).collect()
}
