//! Applies an allow-list to the records of a scan, and finds the entries that it had no use for.

use std::{collections::HashSet, fmt};

use sass_signatures::CodeHash;
use serde::Serialize;

use super::{AllowList, Entry, EntryIndex, Subject};
use crate::{Record, Sha256};

/// An entry of an allow-list that matched nothing, or that has digests which did not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UnusedEntry {
    /// The allow-list.
    pub file: String,
    /// The line on which the entry starts.
    pub line: usize,
    /// The reason that it gives.
    pub reason: String,
    /// Whether some other digest of it did match.
    pub is_partly_used: bool,
    /// Its digests that matched nothing.
    pub sha256: Vec<Sha256>,
}

impl fmt::Display for UnusedEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, reason, .. } = self;
        write!(f, "{file}:{line}: ")?;
        if self.is_partly_used {
            write!(f, "{} of its digests", self.sha256.len())?;
        } else {
            f.write_str("the entry")?;
        }
        write!(f, " matched nothing ({reason})")
    }
}

/// What one scan has made of an allow-list.
#[derive(Debug)]
pub(crate) struct Usage<'a> {
    list: &'a AllowList,
    findings: HashSet<(CodeHash, String)>,
    entries: HashSet<EntryIndex>,
    digests: HashSet<(EntryIndex, Sha256)>,
}

impl<'a> Usage<'a> {
    pub fn new(list: &'a AllowList) -> Self {
        Self { list, findings: HashSet::new(), entries: HashSet::new(), digests: HashSet::new() }
    }

    /// Gives unanalysed code its reason, if an entry accepts it. A finding has its own already.
    pub fn apply(&mut self, record: &mut Record) {
        match record {
            Record::Finding(_, finding) if finding.allowed_because.is_some() => {
                self.findings.insert((finding.code_hash, finding.rule.clone()));
            }
            Record::Finding(..) => {}
            Record::Unanalysed(_, gap) => {
                let accepting: Vec<_> = self.list.accepting(gap).collect();
                gap.allowed_because = accepting.first().map(|&it| self.list.reason_of(it).into());
                self.digests.extend(accepting.iter().filter_map(|&it| Some((it, gap.sha256?))));
                self.entries.extend(accepting);
            }
        }
    }

    pub fn unused(&self) -> Vec<UnusedEntry> {
        let entries = self.list.entries.iter().enumerate();
        entries.filter_map(|(index, entry)| self.as_unused(EntryIndex(index), entry)).collect()
    }

    fn as_unused(&self, index: EntryIndex, entry: &Entry) -> Option<UnusedEntry> {
        let (is_used, mut sha256) = match &entry.subject {
            Subject::Finding { rule, code_hash } => {
                (self.findings.contains(&(*code_hash, rule.clone())), Vec::new())
            }
            Subject::Unanalysed(filter) => (self.entries.contains(&index), filter.digests.clone()),
        };
        sha256.retain(|&digest| !self.digests.contains(&(index, digest)));
        (!is_used || !sha256.is_empty()).then(|| UnusedEntry {
            file: entry.file.clone(),
            line: entry.line,
            reason: entry.reason.clone(),
            is_partly_used: is_used,
            sha256,
        })
    }
}
