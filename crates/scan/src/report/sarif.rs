//! SARIF 2.1.0, for code-scanning services.
//!
//! GitHub shows only results, ignores their `suppressions`, and takes two with the same
//! `primaryLocationLineHash` for one. So what is allowed is left out, unanalysed code is a
//! result, and each result has such a hash of its own.

use std::{
    collections::HashMap,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use sass_common::printable;
use sass_container::Location;
use sass_signatures::Level;
use serde_json::{Value, json};

use super::{json::write_inert, sections::Sections, unanalysed, wording};
use crate::{Finding, Input, Overview, Record, Unanalysed};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const UNANALYSED_RULE: &str = "sass2mlir/unanalysed";

pub(super) fn write(
    output: &mut impl Write,
    records: &[Record],
    overview: &Overview,
) -> io::Result<()> {
    let Overview { setup, summary, .. } = overview;
    let (mut results, mut notifications) = (Vec::new(), Vec::new());
    let mut fingerprints = Fingerprints::default();
    for record in records {
        match record {
            Record::Finding(_, finding) if finding.allowed_because.is_some() => {}
            Record::Finding(location, finding) => {
                results.push(result(location, finding, &mut fingerprints));
            }
            Record::Unanalysed(_, gap) if gap.allowed_because.is_some() => {}
            Record::Unanalysed(location, gap) => notifications.push(notification(location, gap)),
        }
    }
    let groups = Sections::of(records).unanalysed;
    results.extend(groups.iter().map(|group| unanalysed_result(group, &mut fingerprints)));
    let rules = setup.rules.iter().map(|it| descriptor(&it.id, &it.description, &it.reference));
    let unanalysed_rule = descriptor(
        UNANALYSED_RULE,
        "GPU code, or a place that may hold some, was not analysed.",
        "docs/scanning.md#what-is-unanalysed",
    );
    let driver = json!({
        "name": setup.tool.name,
        "semanticVersion": setup.tool.version,
        "rules": rules.chain([unanalysed_rule]).collect::<Vec<_>>(),
    });
    let invocation = json!({
        "executionSuccessful": summary.errors == 0,
        "toolExecutionNotifications": notifications,
        "toolConfigurationNotifications": remarks(overview),
    });
    let run = json!({
        "tool": { "driver": driver },
        "invocations": [invocation],
        "artifacts": Vec::from_iter(overview.inputs.iter().map(input)),
        "results": results,
        "properties": {
            "summary": summary,
            "options": setup.options,
            "rulesHash": setup.rules_hash,
            "unjudged": overview.unjudged,
            "unusedAllow": overview.unused_allow,
        },
    });
    let log = json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] });
    write_inert(output, &serde_json::to_string_pretty(&log)?)
}

fn input(input: &Input) -> Value {
    let mut artifact = json!({
        "location": { "uri": uri(&input.path) },
        "roles": ["analysisTarget"],
        "properties": { "summary": input.summary },
    });
    if let Some((size, digest)) = input.size.zip(input.sha256) {
        artifact["length"] = size.into();
        artifact["hashes"] = json!({ "sha-256": digest });
    }
    artifact
}

/// What viewers should show, though it is no result.
fn remarks(overview: &Overview) -> Vec<Value> {
    let unused = overview.unused_allow.iter().map(ToString::to_string);
    let remarks = unused.chain(wording::unjudged_in_all(overview));
    remarks.map(|text| json!({ "level": "note", "message": message(&text) })).collect()
}

fn descriptor(id: &str, description: &str, reference: &str) -> Value {
    json!({
        "id": id,
        "shortDescription": message(description),
        "fullDescription": message(description),
        "help": message(reference),
        "properties": { "tags": ["security"] },
    })
}

/// How often each fingerprint has been given out.
#[derive(Default)]
struct Fingerprints(HashMap<blake3::Hash, usize>);

impl Fingerprints {
    /// Offsets and code are left out, so that an alert survives a rebuild of its file.
    fn next(&mut self, location: &Location, subject: &[&str]) -> Value {
        let hash =
            blake3::hash(json!([location.holder().to_string(), subject]).to_string().as_bytes());
        let count = self.0.entry(hash).or_default();
        *count += 1;
        json!({ "primaryLocationLineHash": format!("{}:{count}", &hash.to_hex()[..16]) })
    }
}

fn result(location: &Location, finding: &Finding, fingerprints: &mut Fingerprints) -> Value {
    let Finding { demangled, sm, offset, code_hash, .. } = finding;
    let mut place = artifact(location);
    place["logicalLocations"] = json!([{
        "kind": "function",
        "fullyQualifiedName": demangled,
        "decoratedName": finding.function,
    }]);
    let line = finding.source.as_ref().map_or(String::new(), |line| format!(" ({line})"));
    let text = format!("{demangled} ({sm}) at {offset}{line}: {}, in {location}", finding.message);
    let subject = [finding.rule.as_str(), &finding.function, &sm.to_string()];
    json!({
        "ruleId": finding.rule,
        "level": if finding.level == Level::Match { "error" } else { "warning" },
        "message": message(&text),
        "locations": [place],
        "partialFingerprints": fingerprints.next(location, &subject),
        "properties": {
            "path": location.to_string(),
            "sm": sm,
            "offset": offset,
            "codeHash": code_hash,
            "source": finding.source,
            "evidence": finding.evidence,
        },
    })
}

fn unanalysed_result(group: &[(&Location, &Unanalysed)], fingerprints: &mut Fingerprints) -> Value {
    let (location, gap) = group[0];
    let text = format!("Not analysed in {}: {}", location.holder(), unanalysed::describe(group));
    json!({
        "ruleId": UNANALYSED_RULE,
        "level": if gap.is_error { "error" } else { "warning" },
        "message": message(&text),
        "locations": [artifact(location)],
        "partialFingerprints": fingerprints.next(location, &[UNANALYSED_RULE, gap.kind, &gap.reason]),
        "properties": { "path": location.holder().to_string(), "kind": gap.kind, "count": group.len() },
    })
}

fn notification(location: &Location, gap: &Unanalysed) -> Value {
    json!({
        "level": if gap.is_error { "error" } else { "warning" },
        "message": message(&format!("{location} was not analysed: {}", gap.reason)),
        "locations": [artifact(location)],
        "properties": { "path": location.to_string(), "kind": gap.kind, "sm": gap.sm, "sha256": gap.sha256 },
    })
}

/// The file on disk. A binary has no lines, but some services show nothing without one.
fn artifact(location: &Location) -> Value {
    let file = json!({ "uri": uri(location.file()) });
    json!({ "physicalLocation": { "artifactLocation": file, "region": { "startLine": 1 } } })
}

/// Viewers make links of brackets and placeholders of braces, and a name must be neither.
fn message(text: &str) -> Value {
    let text = printable(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({ "text": text.replace('{', "{{").replace('}', "}}") })
}

fn uri(path: &Path) -> String {
    let mut uri = String::from(if path.is_absolute() { "file://" } else { "" });
    for &byte in path.strip_prefix(".").unwrap_or(path).as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            uri += &format!("%{byte:02X}");
        }
    }
    uri
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(uri(Path::new("./a b:é/c#.whl")), "a%20b%3A%C3%A9/c%23.whl");
        assert_eq!(uri(Path::new("/x")), "file:///x");
        assert_eq!(message("[a](b) {0}")["text"], r"\[a\](b) {{0}}");
    }
}
