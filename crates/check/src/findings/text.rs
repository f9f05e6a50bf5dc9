//! Findings, for people.

use std::fmt;

use sass_common::{demangle, printable};

use super::{Findings, Unchecked};

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.errors.iter().chain(&self.warnings).try_for_each(|it| writeln!(f, "{it}\n"))?;
        let lists = [
            ("not instrumented", &self.not_instrumented),
            ("partly checked", &self.partly_checked),
        ];
        for (title, kernels) in lists {
            for Unchecked { kernel, reason } in kernels {
                let name = kernel.as_deref().map_or("a kernel with no name".into(), demangle);
                writeln!(f, "{title}: {}: {}", printable(&name), printable(reason))?;
            }
        }
        for it in &self.suppressed {
            writeln!(f, "suppressed: {}, by {}", it.count(), it.entry)?;
        }
        for entry in &self.unused_suppressions {
            writeln!(f, "suppressed nothing: {entry}")?;
        }
        let mut gaps = self.gaps.iter();
        gaps.try_for_each(|gap| {
            writeln!(f, "incomplete: process {}: {}", gap.pid, printable(&gap.reason))
        })
    }
}
