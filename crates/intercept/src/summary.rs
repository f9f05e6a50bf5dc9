//! The totals of a run.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use sass_common::{demangle, printable};
use sass_signatures::Level;
use serde::Serialize;

use crate::{
    Engine, Scan,
    counts::{Counts, add},
    options::KernelFilter,
};

/// How many rows of a list are shown. The log has them all.
const ROWS: usize = 10;
const LONGEST_NAME: usize = 100;

/// The totals of a run. It displays as a few lines for the user.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// Those that opened the driver.
    pub(crate) processes: u64,
    pub(crate) loads: u64,
    pub(crate) loads_neutralized: u64,
    pub(crate) loads_refused: u64,
    kernels: u64,
    matches: u64,
    suspects: u64,
    pub(crate) unanalysed: u64,
    pub(crate) kernels_launched: u64,
    /// None without passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kernels_rewritten: Option<u64>,
    pub(crate) flagged_launches: u64,
    pub(crate) blocked_launches: u64,
    pub(crate) blind_spots: u64,
    /// Launched kernels that a pass had to leave alone, with the reasons.
    #[serde(skip)]
    pub(crate) not_rewritten: BTreeSet<(String, String)>,
    #[serde(skip)]
    only_instruments: bool,
    /// Whether a kernel that the passes are for has run without them.
    #[serde(skip)]
    has_uncovered: bool,
    /// Whether the passes are for some kernels only, of which none has been launched.
    #[serde(skip)]
    has_missed: bool,
    /// What the tools of the `call` pass have left, by process.
    #[serde(skip)]
    pub(crate) tools: Vec<(u32, sass_link::Report)>,
    #[serde(skip)]
    by_kernel: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    opcodes: BTreeMap<String, u64>,
}

impl Summary {
    pub(crate) fn new(engine: &dyn Engine, kernels: &KernelFilter) -> Self {
        Self {
            kernels_rewritten: engine.has_passes().then_some(0),
            only_instruments: engine.only_instruments(),
            has_missed: !kernels.takes_all(),
            ..Self::default()
        }
    }

    /// Notes the launch of a kernel that the passes are for.
    pub(crate) fn note_selected(&mut self, is_uncovered: bool) {
        self.has_missed = false;
        self.has_uncovered |= is_uncovered;
    }

    /// Whether passes that instrument have seen less than they were asked to.
    pub fn is_incomplete(&self) -> bool {
        let has_lost = self.tools.iter().any(|(_, report)| report.has_lost);
        has_lost || (self.only_instruments && (self.has_uncovered || self.has_missed))
    }

    /// Whether the passes were for some kernels only, and none of those was launched.
    pub fn has_missed(&self) -> bool {
        self.has_missed
    }

    /// Whether anything was launched that could not be traced to judged code.
    pub fn has_blind_spots(&self) -> bool {
        self.blind_spots > 0
    }

    /// Whether any process opened the driver, and so got the shim.
    pub fn has_watched_a_process(&self) -> bool {
        self.processes > 0
    }

    /// How many different kernels were launched from judged code.
    pub fn kernels_launched(&self) -> u64 {
        self.kernels_launched
    }

    pub(crate) fn add_scan(&mut self, scan: &Scan) {
        self.kernels += scan.kernels.len() as u64;
        for finding in &scan.findings {
            match finding.level {
                Level::Match => self.matches += 1,
                Level::Suspect => self.suspects += 1,
            }
        }
    }

    pub(crate) fn add_counts(&mut self, kernel: &str, counts: &Counts) {
        add(self.by_kernel.entry(kernel.to_owned()).or_default(), counts.instructions);
        for (mnemonic, &executed) in &counts.opcodes {
            add(self.opcodes.entry(mnemonic.clone()).or_default(), executed);
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.loads == 0 && self.blind_spots == 0 {
            return writeln!(f, "no GPU code was loaded");
        }
        let Self { loads, loads_neutralized, loads_refused, .. } = self;
        writeln!(f, "loads: {loads} ({loads_neutralized} neutralized, {loads_refused} refused)")?;
        let Self { kernels, matches, suspects, unanalysed, .. } = self;
        write!(f, "kernels: {kernels} ({matches} match, {suspects} suspect); ")?;
        writeln!(f, "images unanalysed: {unanalysed}")?;
        let Self { kernels_launched, flagged_launches, blocked_launches, blind_spots, .. } = self;
        write!(f, "kernels launched: {kernels_launched}; flagged launches: {flagged_launches} ")?;
        writeln!(f, "({blocked_launches} blocked); blind spots: {blind_spots}")?;
        if let Some(rewritten) = self.kernels_rewritten {
            writeln!(f, "rewritten: {rewritten} of the {kernels_launched} kernels launched")?;
        }
        if self.has_missed {
            writeln!(f, "--fn names no kernel that was launched")?;
        }
        let refusals = self.not_rewritten.iter();
        list(
            f,
            "not rewritten",
            refusals.map(|(it, why)| format!("{}: {}", name(it), printable(why))),
        )?;
        for (pid, report) in self.tools.iter().filter(|(_, report)| !report.lines.is_empty()) {
            writeln!(f, "tools, in process {pid}:")?;
            report.lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        list(f, "instructions executed, by kernel", ranked(&self.by_kernel))?;
        list(f, "instructions executed, by opcode", ranked(&self.opcodes))
    }
}

fn ranked(counts: &BTreeMap<String, u64>) -> impl ExactSizeIterator<Item = String> {
    let mut rows: Vec<_> = counts.iter().collect();
    rows.sort_by_key(|&(_, count)| Reverse(count));
    rows.into_iter().map(|(it, count)| format!("{count:>16}  {}", name(it)))
}

fn list(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    rows: impl ExactSizeIterator<Item = String>,
) -> fmt::Result {
    let count = rows.len();
    if count > 0 {
        writeln!(f, "{title}:")?;
    }
    rows.take(ROWS).try_for_each(|row| writeln!(f, "  {row}"))?;
    if count > ROWS {
        writeln!(f, "  and {} more, which --log records", count - ROWS)?;
    }
    Ok(())
}

fn name(symbol: &str) -> String {
    let name = demangle(symbol);
    let shown = &name[..name.floor_char_boundary(LONGEST_NAME)];
    format!("{}{}", printable(shown), if shown.len() < name.len() { "…" } else { "" })
}
