//! Reports the kernels that match a signature and, in apply mode, replaces their bodies with `EXIT`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sass_pass_sdk::{Finding, Function, Options, Pass, Result};

/// The `blacklist` pass.
#[derive(Debug)]
pub struct Blacklist {
    is_applying: bool,
    /// Whether a SUSPECT counts as a match. By default it does not, since a neutralized kernel
    /// leaves its outputs unwritten.
    takes_suspects: bool,
    judged: AtomicUsize,
    matched: AtomicUsize,
}

impl Pass for Blacklist {
    const NAME: &str = "blacklist";

    fn new(options: &Options) -> Result<Self> {
        options.use_signatures();
        let takes_suspects = match options.get::<String>("level")?.as_deref() {
            None | Some("match") => false,
            Some("suspect") => true,
            Some(_) => return Err(options.reject("level", r#"expected "match" or "suspect""#)),
        };
        let (judged, matched) = Default::default();
        Ok(Self { is_applying: options.is_applying(), takes_suspects, judged, matched })
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        let findings = function.findings();
        let counts = |finding: &Finding| finding.is_match || self.takes_suspects;
        let is_match = findings.iter().any(counts);
        // A device function is judged as part of the kernels that call it, if any does.
        self.judged.fetch_add((function.is_kernel() || !findings.is_empty()).into(), Relaxed);
        self.matched.fetch_add(is_match.into(), Relaxed);
        if is_match && self.is_applying {
            function.replace_body_with_exit()?;
            function.describe_change("body replaced with EXIT");
            return Ok(());
        }
        for Finding { is_match, name, message, .. } in findings {
            let level = if is_match { "MATCH" } else { "SUSPECT" };
            function.report(format_args!("{level} {name} — {message}"));
        }
        Ok(())
    }

    fn summary(&self) -> Option<String> {
        let (matched, judged) = (self.matched.load(Relaxed), self.judged.load(Relaxed));
        (!self.is_applying || matched == 0).then(|| format!("{matched}/{judged} functions matched"))
    }
}

#[cfg(feature = "plugin")]
sass_pass_sdk::export_pass!(Blacklist);
