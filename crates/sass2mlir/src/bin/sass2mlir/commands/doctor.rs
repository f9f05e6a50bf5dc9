//! `sass2mlir doctor`.

mod driver;

use std::fmt;

use anyhow::Result;
use sass_common::{Sm, printable};
use sass2mlir::{Session, Status};
use serde::Serialize;

use self::driver::{Attribute, Device, Driver};
use crate::arguments::ReportFormat;

const JSON_VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits 3 if there is no GPU, or one is not supported.")]
pub struct Args {
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

#[derive(Default, Serialize)]
struct Report {
    version: u32,
    driver: Option<DriverReport>,
    gpus: Vec<Gpu>,
    /// Why the driver or the GPUs could not be seen.
    problem: Option<String>,
    /// The targets that there are tables for.
    targets: Vec<Sm>,
}

#[derive(Serialize)]
struct DriverReport {
    path: String,
    /// The newest CUDA release that it serves.
    cuda: String,
}

#[derive(Serialize)]
struct Gpu {
    name: String,
    sm: Sm,
    supported: bool,
    unified_memory: UnifiedMemory,
}

/// CUDA's four models of unified memory.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum UnifiedMemory {
    None,
    Limited,
    ManagedOnly,
    SoftwareCoherent,
    HardwareCoherent,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let mut report =
        Report { version: JSON_VERSION, targets: session.catalog.targets(), ..Report::default() };
    report.problem = report.examine(session).err().map(|error| format!("{error:#}"));
    args.format.print(&report, &report)?;
    let is_fine = report.problem.is_none() && report.gpus.iter().all(|gpu| gpu.supported);
    Ok(if is_fine { Status::Fine } else { Status::Incomplete })
}

impl Report {
    /// Fills in as much as can be learnt.
    fn examine(&mut self, session: &Session) -> Result<()> {
        let driver = Driver::open()?;
        let cuda = driver.version().map_or_else(
            |_| "unknown".into(),
            |version| format!("{}.{}", version / 1000, version % 1000 / 10),
        );
        self.driver = Some(DriverReport { path: driver.path().display().to_string(), cuda });
        for device in driver.devices()? {
            let number =
                device.attribute(Attribute::Major)? * 10 + device.attribute(Attribute::Minor)?;
            let sm = Sm::new(number.try_into()?);
            let supported = session.catalog.table(sm).is_ok();
            let unified_memory = UnifiedMemory::of(&device);
            self.gpus.push(Gpu { name: device.name()?, sm, supported, unified_memory });
        }
        Ok(())
    }
}

impl UnifiedMemory {
    /// A driver that does not know an attribute lacks the feature.
    fn of(device: &Device) -> Self {
        let has = |attribute| device.attribute(attribute).is_ok_and(|value| value != 0);
        if !has(Attribute::ConcurrentManagedAccess) {
            if has(Attribute::ManagedMemory) { Self::Limited } else { Self::None }
        } else if !has(Attribute::PageableMemoryAccess) {
            Self::ManagedOnly
        } else if !has(Attribute::UsesHostPageTables) {
            Self::SoftwareCoherent
        } else {
            Self::HardwareCoherent
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Limited => "limited: the CPU may not touch managed memory while a kernel runs",
            Self::ManagedOnly => "full, for explicit managed allocations only",
            Self::SoftwareCoherent => "full, for all allocations, with software coherence (HMM)",
            Self::HardwareCoherent => "full, for all allocations, with hardware coherence (ATS)",
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(DriverReport { path, cuda }) = &self.driver {
            writeln!(f, "driver: {}, for CUDA {cuda}", printable(path))?;
        }
        for (ordinal, gpu) in self.gpus.iter().enumerate() {
            let support = if gpu.supported { "supported" } else { "not supported" };
            writeln!(f, "GPU {ordinal}: {}, {}, {support}", printable(&gpu.name), gpu.sm)?;
            writeln!(f, "  unified memory: {}", gpu.unified_memory.description())?;
        }
        if let Some(problem) = &self.problem {
            writeln!(f, "{}", printable(problem))?;
            writeln!(f, "Only `intercept` and `check` need a driver and a GPU.")?;
        }
        let targets: Vec<_> = self.targets.iter().map(Sm::to_string).collect();
        writeln!(f, "tables: {}", targets.join(" "))
    }
}
