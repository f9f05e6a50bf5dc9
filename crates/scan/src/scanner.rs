//! Judges one cubin.

use std::collections::BTreeSet;

use sass_common::Sm;
use sass_cubin::{Cubin, Header};
use sass_isa::Catalog;
use sass_signatures::{Gap, Rules};
use serde::{Deserialize, Serialize};

use crate::{AllowList, Finding, finding::function_name};

/// Tables, rules and an allow-list, ready to judge cubins from any number of threads.
#[derive(Debug)]
pub struct Scanner<'a> {
    catalog: &'a Catalog,
    rules: Rules,
    allowed: AllowList,
}

/// What a [`Scanner`] says about one image. It is clean only with no finding and no `unanalysed`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ImageReport {
    /// The target that the image names.
    pub sm: Option<Sm>,
    /// How many kernels and device functions were scanned.
    pub functions: usize,
    /// The findings that stand.
    pub findings: Vec<Finding>,
    /// Those that the allow-list accepts.
    pub allowed: Vec<Finding>,
    /// Why some or all of it could not be analysed.
    pub unanalysed: Option<String>,
    /// Where, if that is only in some functions.
    pub detail: Option<String>,
    /// Whether it is PTX whose text rules out every finding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cleared_ptx: bool,
}

impl ImageReport {
    pub(crate) fn unanalysed(sm: Option<Sm>, reason: impl ToString) -> Self {
        Self { sm, unanalysed: Some(reason.to_string()), ..Self::default() }
    }

    /// One report for a module that was compiled in two ways. Where both have a finding for one
    /// rule and function at one level and target, the first stands.
    pub(crate) fn merged(mut self, other: Self) -> Self {
        let subject = |it: &Finding| (it.rule.clone(), it.function.clone(), it.level, it.sm);
        let known: BTreeSet<_> = self.findings.iter().chain(&self.allowed).map(subject).collect();
        let is_new = |finding: &Finding| !known.contains(&subject(finding));
        self.findings.extend(other.findings.into_iter().filter(is_new));
        self.allowed.extend(other.allowed.into_iter().filter(is_new));
        self.functions = self.functions.max(other.functions);
        if self.unanalysed.is_none() {
            (self.unanalysed, self.detail) = (other.unanalysed, other.detail);
        }
        self
    }
}

impl<'a> Scanner<'a> {
    /// A scanner that applies `rules` to the architectures of `catalog`.
    pub fn new(catalog: &'a Catalog, rules: Rules, allowed: AllowList) -> Self {
        Self { catalog, rules, allowed }
    }

    /// The rules that it applies.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The findings that it accepts.
    pub fn allowed(&self) -> &AllowList {
        &self.allowed
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        self.catalog
    }

    /// A hash of all that a report depends on beside the cubin, for a cache key.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        hasher.update(env!("CARGO_PKG_VERSION").as_bytes()).update(&self.rules.fingerprint());
        hasher.update(&self.catalog.fingerprint());
        self.allowed.hash_into(&mut hasher);
        hasher.finalize().into()
    }

    /// Judges the cubin in `bytes`, its functions in parallel on rayon's current pool.
    pub fn scan_cubin(&self, bytes: &[u8]) -> ImageReport {
        let cubin = match Cubin::parse(bytes) {
            Ok(cubin) => cubin,
            Err(error) => {
                return ImageReport::unanalysed(Header::sniff(bytes).map(|it| it.sm), error);
            }
        };
        let sm = Some(cubin.sm());
        let table = match self.catalog.table(cubin.sm()) {
            Ok(table) => table,
            Err(error) => return ImageReport::unanalysed(sm, error),
        };
        let verdict = self.rules.scan(&sass_load::program(&cubin, table));
        let findings = verdict.findings.into_iter().map(|found| {
            let reason = self.allowed.reason(&found.rule, found.code_hash).map(str::to_owned);
            Finding { allowed_because: reason, ..Finding::new(found, &cubin) }
        });
        let (allowed, findings) = findings.partition(|it| it.allowed_because.is_some());
        ImageReport {
            sm,
            functions: cubin.functions().len(),
            findings,
            allowed,
            unanalysed: verdict.gaps.first().map(|gap| format!("it holds {}", gap.cause)),
            detail: whereabouts(&verdict.gaps, &cubin),
            is_cleared_ptx: false,
        }
    }
}

fn whereabouts(gaps: &[Gap], cubin: &Cubin) -> Option<String> {
    let (Gap { place, .. }, others) = gaps.split_first()?;
    let first = format!("{} at {}", function_name(cubin, *place), place.offset);
    Some(match others.len() {
        0 => first,
        count => format!("{first}, and {}", sass_common::counted(count, "more function")),
    })
}
