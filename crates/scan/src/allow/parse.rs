//! Reads allow-lists.

use sass_common::{Diagnostic, OneOrMany, SmGlobs, Source};
use sass_signatures::CodeHash;
use serde::Deserialize;
use toml::Spanned;

use super::{AllowList, Entry, Filter, Subject, VERSION};
use crate::{Sha256, Unanalysed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    allow: Vec<Spanned<FindingEntry>>,
    #[serde(default)]
    unanalysed: Vec<Spanned<UnanalysedEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FindingEntry {
    rule: String,
    code_hash: CodeHash,
    reason: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UnanalysedEntry {
    kind: Option<Spanned<String>>,
    sm: Option<Spanned<OneOrMany>>,
    sha256: Option<Spanned<OneOrMany>>,
    reason: Spanned<String>,
}

impl AllowList {
    /// The entries of all of `sources`.
    pub fn parse(sources: &[Source]) -> Result<Self, Diagnostic> {
        let mut list = Self::default();
        for source in sources {
            list.files.push(source.name.clone());
            entries(source)?.into_iter().for_each(|entry| list.add(entry));
        }
        Ok(list)
    }
}

fn entries(source: &Source) -> Result<Vec<Entry>, Diagnostic> {
    let File { allow, unanalysed } = source.toml("allow-lists", VERSION)?;
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', source.text.as_bytes()).collect();
    let entry = |start: usize, subject, reason: &Spanned<String>| {
        if reason.get_ref().trim().is_empty() {
            return Err(source.error(reason.span(), "say why this code is allowed"));
        }
        let line = 1 + line_ends.partition_point(|&end| end < start);
        Ok(Entry { file: source.name.clone(), line, subject, reason: reason.get_ref().clone() })
    };
    let findings = allow.iter().map(|spanned| {
        let FindingEntry { rule, code_hash, reason } = spanned.get_ref();
        let subject = Subject::Finding { rule: rule.clone(), code_hash: *code_hash };
        entry(spanned.span().start, subject, reason)
    });
    let gaps = unanalysed.iter().map(|spanned| {
        let subject = Subject::Unanalysed(filter(source, spanned)?);
        entry(spanned.span().start, subject, &spanned.get_ref().reason)
    });
    findings.chain(gaps).collect()
}

fn filter(source: &Source, entry: &Spanned<UnanalysedEntry>) -> Result<Filter, Diagnostic> {
    let UnanalysedEntry { kind, sm, sha256, .. } = entry.get_ref();
    if kind.is_none() && sha256.is_none() {
        return Err(source.error(entry.span(), "say which code is allowed, by `sha256` or `kind`"));
    }
    Ok(Filter {
        kind: kind.as_ref().map(|kind| known_kind(source, kind)).transpose()?,
        targets: sm.as_ref().map(|sm| targets(source, sm)).transpose()?,
        digests: sha256.as_ref().map_or(Ok(Vec::new()), |list| digests(source, list))?,
    })
}

fn known_kind(source: &Source, kind: &Spanned<String>) -> Result<&'static str, Diagnostic> {
    let mut kinds = Unanalysed::KINDS.into_iter();
    kinds.find(|known| known.eq_ignore_ascii_case(kind.get_ref().trim())).ok_or_else(|| {
        source.error(kind.span(), format!("a kind is one of {}", Unanalysed::KINDS.join(", ")))
    })
}

fn targets(source: &Source, list: &Spanned<OneOrMany>) -> Result<SmGlobs, Diagnostic> {
    SmGlobs::new(not_empty(source, list)?).map_err(|error| source.error(list.span(), error))
}

fn digests(source: &Source, list: &Spanned<OneOrMany>) -> Result<Vec<Sha256>, Diagnostic> {
    let digest = |text: &String| {
        text.parse().map_err(|_| {
            let written = source.text[list.span()].find(text.as_str());
            let start = written.map(|offset| list.span().start + offset);
            let span = start.map_or(list.span(), |start| start..start + text.len());
            source.error(span, "a SHA-256 is 64 hexadecimal digits")
        })
    };
    not_empty(source, list)?.iter().map(digest).collect()
}

/// Whoever deletes the last item of a list must not be left with an entry that accepts everything.
fn not_empty<'a>(
    source: &Source,
    list: &'a Spanned<OneOrMany>,
) -> Result<&'a [String], Diagnostic> {
    match &list.get_ref().0[..] {
        [] => Err(source.error(list.span(), "this list is empty; delete the entry")),
        items => Ok(items),
    }
}
