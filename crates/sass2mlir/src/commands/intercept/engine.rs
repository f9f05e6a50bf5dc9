//! The scanner and the passes, as interception sees them.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use anyhow::Result;
use sass_common::Source;
use sass_cubin::{Cubin, FunctionKind};
use sass_intercept::{Counter, Memory, PassReport, Rewritten, Scan, Site, Sites, Watches};
use sass_isa::Catalog;
use sass_rewrite::{Environment, EventKind, Pipeline};
use sass_scan::{AllowList, Scanner};
use sass_signatures::Rules;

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
    /// `check` applies no rule, and wants to know of variables.
    is_checking: bool,
}

impl Engine {
    pub fn new(args: &EngineArgs, session: &Session) -> Result<Self> {
        let pipeline = match &args.config {
            Some(path) => {
                Some(Pipeline::new(&session::read_source(path)?, args.passes.as_deref())?)
            }
            None => None,
        };
        let (catalog, scanner) = (session.catalog, args.scanner.load(session)?);
        Ok(Self { catalog, scanner, pipeline, is_checking: false })
    }

    /// One that only runs the `bounds` pass.
    pub fn checking(uninitialized: bool, session: &Session) -> Result<Self> {
        let config =
            format!("[[pass]]\nname = 'bounds'\nmode = 'apply'\nuninitialized = {uninitialized}");
        let pipeline = Pipeline::new(&Source::decode("check", config.as_bytes())?, None)?;
        let catalog = session.catalog;
        let scanner = Scanner::new(catalog, Rules::load(&[], &[])?, AllowList::parse(&[])?);
        Ok(Self { catalog, scanner, pipeline: Some(pipeline), is_checking: true })
    }
}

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

impl sass_intercept::Engine for Engine {
    fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.scanner.fingerprint());
        hasher.update(&self.pipeline.as_ref().map_or([0; 32], Pipeline::fingerprint));
        hasher.update(&[self.is_checking.into()]);
        // Builds between two releases share a version number.
        if let Ok(build) = env::current_exe().and_then(fs::metadata) {
            hasher.update(&build.size().to_le_bytes()).update(&build.mtime().to_le_bytes());
        }
        hasher.finalize().into()
    }

    fn scan(&self, cubin: &[u8]) -> Scan {
        let kernels = kernels_of(cubin);
        if self.is_checking {
            return Scan { kernels, variables: variables_of(cubin), ..Scan::default() };
        }
        let report = self.scanner.scan_cubin(cubin);
        let place = report.detail.map_or_else(String::new, |detail| format!(" ({detail})"));
        let unanalysed = report.unanalysed.map(|reason| reason + &place).into_iter().collect();
        Scan { sm: report.sm, kernels, findings: report.findings, unanalysed, ..Scan::default() }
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
        let environment = Environment {
            catalog: self.catalog,
            rules: self.scanner.rules(),
            memory: Some(&Lent(memory)),
            keep: None,
        };
        let parsed = Cubin::parse(cubin).map_err(|error| error.to_string())?;
        if self.is_checking
            && parsed.symbols().iter().any(|it| it.name.starts_with("__cuda_syscall_cnp"))
        {
            return Err("its image holds the device runtime, whose memory we do not see".into());
        }
        let outcome = pipeline.run(cubin, &environment).map_err(|error| error.to_string())?;
        let mut report = PassReport::default();
        for event in outcome.events {
            match event.kind {
                EventKind::Finding if self.is_checking => {
                    report.partly_checked.insert(event.function, event.message);
                }
                EventKind::Finding => report.findings.push(event.to_string()),
                EventKind::Patched => drop(report.changed.insert(event.function)),
                EventKind::Refused => drop(report.refused.insert(event.function, event.message)),
                _ => {}
            }
        }
        blame_callers(&parsed, &mut report.refused);
        blame_callers(&parsed, &mut report.partly_checked);
        let sites = sites_of(&parsed, &outcome.sites);
        let counters = outcome.counters.into_iter().map(|it| Counter {
            function: it.function,
            offset: it.offset,
            address: it.address,
            opcodes: it.opcodes,
        });
        let watches = Watches { counters: counters.collect(), sites };
        Ok(Rewritten { cubin: outcome.cubin, report, watches })
    }
}

/// What keeps a function from being wholly rewritten also holds for the kernels that may call it.
fn blame_callers(cubin: &Cubin, reasons: &mut BTreeMap<String, String>) {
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

/// Those that a kernel can reach by a global address.
fn variables_of(cubin: &[u8]) -> Vec<String> {
    let Ok(cubin) = Cubin::parse(cubin) else { return Vec::new() };
    let holds_variables = |name: &str| name.starts_with(".nv.global") || name == ".nv.constant3";
    let homes: Vec<_> = cubin.sections().iter().filter(|it| holds_variables(it.name)).collect();
    let variables = cubin.symbols().iter().filter(|symbol| {
        symbol.size > 0 && homes.iter().any(|section| symbol.section == Some(section.index))
    });
    variables.map(|symbol| symbol.name.to_owned()).collect()
}

fn kernels_of(cubin: &[u8]) -> Vec<String> {
    let Ok(cubin) = Cubin::parse(cubin) else { return Vec::new() };
    let kernels = cubin.functions().filter(|function| function.kind() == FunctionKind::Kernel);
    kernels.map(|kernel| kernel.name().to_owned()).collect()
}
