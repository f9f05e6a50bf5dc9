//! Scans one cubin, and changes it as the policy and the passes ask.

use std::{collections::BTreeSet, ops::Range};

use sass_rewrite::Memory;
use sass_signatures::Level;
use serde::{Deserialize, Serialize};

use crate::{Engine, PassReport, Policy, Scan, Sites, Watches};

/// Neutralizing a kernel can leave its callee unreached, and so a match of its own.
const MOST_ROUNDS: usize = 4;

/// All that is known of one cubin. But for its placement, it depends on no process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Examination {
    /// Of the cubin as it came, with any gap that rewriting opened.
    pub scan: Scan,
    pub neutralized: BTreeSet<String>,
    /// Why an enforcing policy must not load it, whatever is allowed.
    pub objection: Option<String>,
    pub passes: PassReport,
    /// The addresses in the replacement, for a tool's code.
    pub placement: Option<Placement>,
    /// What the driver gets in its place.
    #[serde(skip)]
    pub replacement: Option<Vec<u8>>,
}

/// The device addresses that a tool's code holds. It can run in any process that has them to give.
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

    /// Scans, then neutralizes, then runs the passes.
    pub fn of(
        cubin: &[u8],
        policy: Policy,
        engine: &dyn Engine,
        memory: &dyn Memory,
    ) -> (Self, Watches) {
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
        let watches = this.run_passes(cubin, policy, engine, memory);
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
        policy: Policy,
        engine: &dyn Engine,
        memory: &dyn Memory,
    ) -> Watches {
        let rewritten =
            match engine.run_passes(self.replacement.as_deref().unwrap_or(cubin), memory) {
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
