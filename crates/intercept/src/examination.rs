//! Scans one cubin, and changes it as the policy and the passes ask.

use std::{collections::BTreeSet, ops::Range};

use sass_cubin::{Cubin, Function, FunctionKind};
use sass_rewrite::Memory;
use sass_signatures::Level;
use serde::{Deserialize, Serialize};

use crate::{Engine, PassReport, Policy, Scan, Sites, Wanted, Watches, options::KernelFilter};

/// Neutralizing is repeated, since a callee that no kernel reaches any more can become a match of its own.
const MOST_ROUNDS: usize = 4;

/// All that is known of one cubin. But for its placement, it depends on no process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Examination {
    /// The scan of the original cubin. Its `unanalysed` also has what rewriting made unanalysable.
    pub scan: Scan,
    pub neutralized: BTreeSet<String>,
    /// Why an enforcing policy must not load it, even under `--on-incomplete allow`.
    pub objection: Option<String>,
    pub passes: PassReport,
    pub timing: Timing,
    /// The addresses in the replacement, for a tool's code.
    pub placement: Option<Placement>,
    /// What the driver gets in its place.
    #[serde(skip)]
    pub replacement: Option<Vec<u8>>,
}

/// When the passes get the kernels of a cubin.
#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Timing {
    #[default]
    AtLoad,
    /// At load, though they were to wait. This says why.
    Forced(String),
    /// Each when it is first used, but for those that cannot run from an excerpt.
    AtLaunch { except: BTreeSet<String> },
}

impl Timing {
    fn of(cubin: &Cubin, engine: &dyn Engine) -> Self {
        let Ok(table) = engine.catalog().table(cubin.sm()) else { return Self::AtLoad };
        match sass_excerpt::survey(cubin, table) {
            Ok(except) => Self::AtLaunch { except },
            Err(cause) => Self::Forced(cause.to_string()),
        }
    }

    pub fn defers(&self, kernel: &str) -> bool {
        matches!(self, Self::AtLaunch { except } if !except.contains(kernel))
    }
}

/// What an examination is to do.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub policy: Policy,
    pub engine: &'a dyn Engine,
    pub kernels: &'a KernelFilter,
    pub may_defer: bool,
}

/// The device addresses that a tool's code holds. It can run in any process where they are free.
#[derive(Debug, Serialize, Deserialize)]
pub struct Placement {
    pub ledger: u64,
    pub parts: Vec<Range<u64>>,
    pub sites: Vec<Sites>,
}

impl Examination {
    /// Of something that could not even be scanned.
    pub fn unanalysed(reason: impl ToString) -> Self {
        Self {
            scan: Scan { unanalysed: vec![reason.to_string()], ..Scan::default() },
            ..Self::default()
        }
    }

    /// Scans, then neutralizes, then runs the passes on what cannot wait.
    pub fn of(cubin: &[u8], task: Task, memory: &dyn Memory) -> (Self, Watches) {
        let Task { policy, engine, kernels, may_defer } = task;
        let mut this = Self { scan: engine.scan(cubin), ..Self::default() };
        let found = matches(&this.scan);
        if policy.neutralizes() && !found.is_empty() {
            this.objection = this.neutralize(cubin, found, engine).err();
        } else if let (Policy::Refuse, Some(function)) = (policy, found.first()) {
            this.objection = Some(format!("{function} is a match"));
        }
        if !engine.has_passes() || this.objection.is_some() {
            return (this, Watches::default());
        }
        let mut wanted = None;
        if let Ok(cubin) = Cubin::parse(this.replacement.as_deref().unwrap_or(cubin)) {
            this.timing = if may_defer { Timing::of(&cubin, engine) } else { Timing::AtLoad };
            if !kernels.takes_all() || matches!(this.timing, Timing::AtLaunch { .. }) {
                wanted =
                    Some(with_callees(&cubin, |it| !this.timing.defers(it) && kernels.takes(it)));
            }
        }
        let watches = match wanted {
            None => this.run_passes(cubin, &|_| true, task, memory),
            Some(wanted) if wanted.is_empty() => Watches::default(),
            Some(wanted) => this.run_passes(cubin, &|it| wanted.contains(it), task, memory),
        };
        (this, watches)
    }

    /// Runs the passes on an excerpt of code that the policy has passed.
    pub fn of_excerpt(cubin: &[u8], task: Task, memory: &dyn Memory) -> (Self, Watches) {
        let variables = task.engine.scan(cubin).variables;
        let mut this = Self { scan: Scan { variables, ..Scan::default() }, ..Self::default() };
        let watches = this.run_passes(cubin, &|_| true, task, memory);
        (this, watches)
    }

    fn neutralize(
        &mut self,
        cubin: &[u8],
        mut found: BTreeSet<String>,
        engine: &dyn Engine,
    ) -> Result<(), String> {
        for _ in 0..MOST_ROUNDS {
            self.neutralized.append(&mut found);
            let patched = engine
                .neutralize(cubin, &self.neutralized)
                .map_err(|cause| format!("a match could not be neutralized: {cause}"))?;
            found = self.adopt_judged(patched, engine);
            if found.is_empty() {
                return Ok(());
            }
        }
        Err("a match remains after neutralizing".into())
    }

    fn run_passes(
        &mut self,
        cubin: &[u8],
        wanted: Wanted,
        Task { policy, engine, .. }: Task,
        memory: &dyn Memory,
    ) -> Watches {
        let rewritten = Cubin::parse(self.replacement.as_deref().unwrap_or(cubin))
            .map_err(|error| error.to_string())
            .and_then(|cubin| engine.run_passes(&cubin, wanted, memory));
        let rewritten = match rewritten {
            Ok(rewritten) => rewritten,
            Err(cause) => {
                // The passes may be the user's own defence, so their failure is no clean verdict.
                self.scan.unanalysed.push(format!("the passes failed: {cause}"));
                self.passes.failure = Some(cause);
                return Watches::default();
            }
        };
        self.passes = rewritten.report;
        match rewritten.cubin {
            Some(cubin) if policy.enforces() => {
                let found = self.adopt_judged(cubin, engine);
                self.objection =
                    found.first().map(|name| format!("the passes made {name} a match"));
            }
            Some(cubin) => self.replacement = Some(cubin),
            None => {}
        }
        rewritten.watches
    }

    /// Makes `cubin` the replacement and returns its matches: our own output is judged too.
    fn adopt_judged(&mut self, cubin: Vec<u8>, engine: &dyn Engine) -> BTreeSet<String> {
        let scan = engine.scan(&cubin);
        self.replacement = Some(cubin);
        if self.scan.unanalysed.is_empty() {
            self.scan
                .unanalysed
                .extend(scan.unanalysed.iter().map(|it| format!("as rewritten, {it}")));
        }
        matches(&scan)
    }

    /// Why the verdict is incomplete, if it is. The passes may be the user's own defence, so that
    /// includes each function that they had to refuse.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let refusal = |(function, why)| format!("a pass had to refuse {function}: {why}");
        self.scan.unanalysed.iter().cloned().chain(self.passes.refused.iter().map(refusal))
    }

    pub fn verdict(&self) -> Verdict {
        match self.scan.findings.iter().map(|finding| finding.level).max() {
            Some(Level::Match) => Verdict::Match,
            _ if self.gaps().next().is_some() => Verdict::Incomplete,
            Some(Level::Suspect) => Verdict::Suspect,
            None => Verdict::Clean,
        }
    }
}

/// The symbols of the kernels that are `chosen`, and of all that those may call.
fn with_callees(cubin: &Cubin, chosen: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let is_chosen = |it: Function| it.kind() == FunctionKind::Kernel && chosen(it.name());
    let run = cubin.functions().filter(|&it| is_chosen(it) || it.calling_kernels().any(is_chosen));
    run.map(|function| function.name().to_owned()).collect()
}

fn matches(scan: &Scan) -> BTreeSet<String> {
    let found = scan.findings.iter().filter(|finding| finding.level == Level::Match);
    found.map(|finding| finding.function.clone()).collect()
}

/// An examination in a word. Of several, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Clean,
    Suspect,
    Incomplete,
    Match,
}
