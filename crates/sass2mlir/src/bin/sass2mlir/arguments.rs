//! The options that several commands share.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use sass_common::Sm;
use sass_intercept::Rewrite;
use sass2mlir::{Inputs, inspect::Launch, scan::Criteria};

use crate::terminal::{Stdout, write_json};

// Which images of the inputs a command takes.
#[derive(Debug, Default, clap::Args)]
pub struct InputArgs {
    /// Take only code for these architectures, such as sm_90 or 'sm_1*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    sm: Vec<String>,
    /// Take only the code that these GPUs would load, such as sm_90 or sm_80,sm_90
    #[arg(long, value_name = "SM", value_delimiter = ',', conflicts_with = "sm")]
    gpu: Vec<Sm>,
    #[command(flatten)]
    limits: LimitArgs,
}

// How much one file may cost.
#[derive(Debug, Default, clap::Args)]
pub struct LimitArgs {
    /// Let a file unpack to this much, such as 200G [default: 1 GiB plus 64 times its size]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_unpacked: Option<u64>,
}

impl InputArgs {
    pub fn of(&self, paths: Vec<PathBuf>) -> Inputs {
        let (sm, gpus, max_unpacked) =
            (self.sm.clone(), self.gpu.clone(), self.limits.max_unpacked);
        Inputs { sm, gpus, max_unpacked, ..Inputs::new(paths) }
    }
}

// What counts as a finding.
#[derive(Clone, Debug, clap::Args)]
pub struct ScannerArgs {
    /// Add the rules in this file, or in the .toml files of this folder
    #[arg(long, value_name = "PATH")]
    rules: Vec<PathBuf>,
    /// Also apply this set of rules, such as memory-model
    #[arg(long = "ruleset", value_name = "NAME")]
    rulesets: Vec<String>,
    /// Accept what this allow-list names
    #[arg(long, value_name = "FILE")]
    allow: Vec<PathBuf>,
}

impl ScannerArgs {
    pub fn criteria(&self) -> Criteria {
        let Self { rules, rulesets, allow } = self.clone();
        Criteria { rules, rulesets, allow }
    }
}

// Which kernels of a running program are rewritten, and when.
#[derive(Clone, Debug, clap::Args)]
pub struct RewriteArgs {
    /// Rewrite only the kernels with such a name, mangled or not, and what they call
    #[arg(long = "fn", value_name = "GLOB")]
    pub kernels: Vec<String>,
    /// When to rewrite [default: at-launch for checks, `count` and `call`, and otherwise at-load]
    #[arg(long, value_enum, value_name = "WHEN")]
    rewrite: Option<When>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum When {
    /// Each kernel when it is first used
    AtLaunch,
    /// All kernels of an image when it is loaded
    AtLoad,
}

impl RewriteArgs {
    pub fn when(&self) -> Option<Rewrite> {
        self.rewrite.map(|when| match when {
            When::AtLaunch => Rewrite::AtLaunch,
            When::AtLoad => Rewrite::AtLoad,
        })
    }
}

// The launch for which occupancy is given.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct LaunchArgs {
    /// Give occupancy for blocks of this many threads [default: a kernel's launch bounds, or 256]
    #[arg(long, value_name = "THREADS", value_parser = clap::value_parser!(u32).range(1..=1024))]
    block: Option<u32>,
    /// Give occupancy for this much dynamic shared memory in each block, such as 48K
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "0")]
    shared: u64,
}

impl From<LaunchArgs> for Launch {
    fn from(LaunchArgs { block, shared }: LaunchArgs) -> Self {
        Self { block, dynamic_shared: shared }
    }
}

/// The formats of a result that is printed only once it is complete.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    Text,
    Json,
}

impl ReportFormat {
    pub fn print(self, result: &impl serde::Serialize, text: impl Display) -> io::Result<()> {
        let mut output = BufWriter::new(Stdout);
        match self {
            Self::Text => write!(output, "{text}")?,
            Self::Json => write_json(&mut output, result)?,
        }
        output.flush()
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    let upper = text.to_ascii_uppercase();
    let digits = upper.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = upper[digits.len()..].trim().trim_end_matches("IB").trim_end_matches('B');
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit);
    let size = digits.parse::<u64>().ok().zip(power);
    size.and_then(|(count, power)| count.checked_mul(1 << (10 * power)))
        .ok_or_else(|| "write a size such as 4096, 512M or 200G".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        for (text, size) in [("4096", 4096), ("2k", 2048), ("3 MiB", 3 << 20), ("200GB", 200 << 30)]
        {
            assert_eq!(parse_size(text), Ok(size));
        }
        assert!(["", "G", "1.5G", "9X", "99999999999T"].iter().all(|it| parse_size(it).is_err()));
    }
}
