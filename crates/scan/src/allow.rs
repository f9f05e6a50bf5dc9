//! Findings and unanalysed code that someone has looked at and accepted.

mod parse;
mod usage;
mod write;

use std::collections::{BTreeMap, HashMap};

use sass_common::{Sm, SmGlobs};
use sass_signatures::CodeHash;

pub(crate) use self::usage::Usage;
pub use self::{usage::UnusedEntry, write::Additions};
use crate::{Sha256, Unanalysed};

const VERSION: u32 = 1;

/// What is accepted, and why. Names and paths play no part, since whoever makes a file chooses them.
#[derive(Clone, Debug, Default)]
pub struct AllowList {
    /// The names of the files that it was read from.
    files: Vec<String>,
    entries: Vec<Entry>,
    by_finding: BTreeMap<(CodeHash, String), EntryIndex>,
    by_digest: HashMap<Sha256, Vec<EntryIndex>>,
    /// The entries for unanalysed code that state no digest.
    by_kind: Vec<EntryIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct EntryIndex(usize);

#[derive(Clone, Debug)]
struct Entry {
    file: String,
    line: usize,
    subject: Subject,
    reason: String,
}

#[derive(Clone, Debug)]
enum Subject {
    Finding { rule: String, code_hash: CodeHash },
    Unanalysed(Filter),
}

/// Which unanalysed code an entry accepts. The code must match every field that is stated.
#[derive(Clone, Debug)]
struct Filter {
    kind: Option<&'static str>,
    targets: Option<SmGlobs>,
    digests: Vec<Sha256>,
}

impl AllowList {
    /// Why `rule` may hold for this code, if it may.
    pub fn reason(&self, rule: &str, code: CodeHash) -> Option<&str> {
        self.by_finding.get(&(code, rule.to_owned())).map(|&index| self.reason_of(index))
    }

    /// Why the cubin in `bytes` may go unanalysed, if it may.
    pub fn reason_for_cubin(&self, sm: Option<Sm>, bytes: &[u8]) -> Option<&str> {
        let gap = Unanalysed {
            kind: "cubin",
            sm,
            reason: String::new(),
            detail: None,
            sha256: Some(Sha256::of(bytes)),
            allowed_because: None,
            is_error: false,
        };
        self.accepting(&gap).next().map(|index| self.reason_of(index))
    }

    pub(crate) fn files(&self) -> &[String] {
        &self.files
    }

    /// The entries that accept `gap`, those that name its digest first. None accepts an error of
    /// the system, since nothing is known of what could not be read.
    fn accepting<'a>(&'a self, gap: &'a Unanalysed) -> impl Iterator<Item = EntryIndex> + 'a {
        let by_digest = gap.sha256.and_then(|digest| self.by_digest.get(&digest));
        by_digest.into_iter().flatten().chain(&self.by_kind).copied().filter(|index| {
            let Subject::Unanalysed(Filter { kind, targets, .. }) = &self.entries[index.0].subject
            else {
                return false;
            };
            !gap.is_error
                && kind.is_none_or(|kind| kind == gap.kind)
                && targets.as_ref().is_none_or(|globs| gap.sm.is_some_and(|sm| globs.matches(sm)))
        })
    }

    fn reason_of(&self, index: EntryIndex) -> &str {
        &self.entries[index.0].reason
    }

    fn add(&mut self, entry: Entry) {
        let index = EntryIndex(self.entries.len());
        match &entry.subject {
            Subject::Finding { rule, code_hash } => {
                self.by_finding.insert((*code_hash, rule.clone()), index);
            }
            Subject::Unanalysed(filter) if filter.digests.is_empty() => self.by_kind.push(index),
            Subject::Unanalysed(filter) => {
                for &digest in &filter.digests {
                    self.by_digest.entry(digest).or_default().push(index);
                }
            }
        }
        self.entries.push(entry);
    }

    /// Only the entries for findings change what a scanner says of an image.
    pub(crate) fn hash_into(&self, hasher: &mut blake3::Hasher) {
        for ((code, rule), &index) in &self.by_finding {
            hasher.update(format!("{code}{rule:?}{:?}", self.reason_of(index)).as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use sass_common::{Diagnostic, Source};

    use super::*;

    fn parse(text: &str) -> Result<AllowList, Diagnostic> {
        let text = text.replace("HASH", &"ab".repeat(32));
        AllowList::parse(&[Source::decode("allow.toml", text.as_bytes())?])
    }

    #[test]
    fn an_entry_needs_both_its_rule_and_its_hash() {
        let list = parse("[[allow]]\nrule = 'r'\ncode_hash = 'HASH'\nreason = 'a probe'").unwrap();
        let hash = |pair: &str| pair.repeat(32).parse().unwrap();
        assert_eq!(list.reason("r", hash("ab")), Some("a probe"));
        assert_eq!(list.reason("s", hash("ab")), None);
        assert_eq!(list.reason("r", hash("cd")), None);
    }

    #[test]
    fn mistakes_are_named_with_their_place() {
        for (text, line, cause) in [
            ("version = 2\n[[permit]]", 1, "version 1 only"),
            ("[[allow]]\nrule = 'r'\ncode_hash = 'HASH'\nreason = ' '", 4, "say why"),
            ("[[allow]]\nrule = 'r'\ncode_hash = 'ab'\nreason = 'x'", 3, "64 hexadecimal"),
            ("[[allow]]\nrule = 'r'\nhash = 'HASH'", 3, "`code_hash`"),
            ("[[unanalysed]]\nsm = 'sm_50'\nreason = 'x'", 1, "by `sha256` or `kind`"),
            ("[[unanalysed]]\nkind = 'sass'\nreason = 'x'", 2, "one of cubin, ptx"),
            ("[[unanalysed]]\nkind = 'ptx'\nsha256 = []\nreason = 'x'", 3, "is empty"),
            ("[[unanalysed]]\nkind = 'ptx'\nsm = 'hopper'\nreason = 'x'", 3, "hopper"),
            ("[[unanalysed]]\nsha256 = ['HASH',\n'cd']\nreason = 'x'", 3, "64 hexadecimal"),
            ("[[unanalysed]]\nkind = 'ptx'\nreason = ''", 3, "say why"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            let place = format!("allow.toml:{line}:");
            assert!(message.contains(&place) && message.contains(cause), "{message}");
        }
    }
}
