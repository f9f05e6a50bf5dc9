//! SARIF 2.1.0, for code-scanning services.

use std::{
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use sass_common::printable;
use sass_container::Location;
use sass_signatures::{Level, Rule, Rules};
use serde_json::{Value, json};

use super::json::write_inert;
use crate::{Finding, Record, Summary, Unanalysed};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub(super) fn write(
    output: &mut impl Write,
    rules: &Rules,
    records: &[Record],
    summary: &Summary,
) -> io::Result<()> {
    let (mut results, mut notifications) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            Record::Finding(location, finding) => results.push(result(location, finding)),
            Record::Unanalysed(location, gap) => notifications.push(notification(location, gap)),
        }
    }
    let driver = json!({
        "name": "sass2mlir",
        "semanticVersion": env!("CARGO_PKG_VERSION"),
        "rules": rules.rules().iter().map(descriptor).collect::<Vec<_>>(),
    });
    let invocation = json!({
        "executionSuccessful": summary.errors == 0,
        "toolExecutionNotifications": notifications,
    });
    let run = json!({
        "tool": { "driver": driver },
        "invocations": [invocation],
        "results": results,
        "properties": { "summary": summary },
    });
    let log = json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] });
    write_inert(output, &serde_json::to_string_pretty(&log)?)
}

fn descriptor(rule: &Rule) -> Value {
    json!({
        "id": rule.id,
        "shortDescription": message(&rule.description),
        "fullDescription": message(&rule.description),
        "help": message(&rule.reference),
        "properties": { "tags": ["security"] },
    })
}

fn result(location: &Location, finding: &Finding) -> Value {
    let Finding { demangled, sm, offset, code_hash, .. } = finding;
    let mut place = artifact(location);
    place["logicalLocations"] = json!([{
        "kind": "function",
        "fullyQualifiedName": demangled,
        "decoratedName": finding.function,
    }]);
    let line = finding.source.as_ref().map_or(String::new(), |line| format!(" ({line})"));
    let text = format!("{demangled} ({sm}) at {offset}{line}: {}, in {location}", finding.message);
    let accepted = |reason| json!({ "kind": "external", "justification": reason });
    json!({
        "ruleId": finding.rule,
        "level": if finding.level == Level::Match { "error" } else { "warning" },
        "message": message(&text),
        "locations": [place],
        "partialFingerprints": { "codeHash/v1": code_hash },
        "suppressions": finding.allowed_because.iter().map(accepted).collect::<Vec<_>>(),
        "properties": {
            "path": location.to_string(),
            "sm": sm,
            "offset": offset,
            "source": finding.source,
            "evidence": finding.evidence,
        },
    })
}

fn notification(location: &Location, gap: &Unanalysed) -> Value {
    json!({
        "level": if gap.is_error { "error" } else { "warning" },
        "message": message(&format!("{location} was not analysed: {}", gap.reason)),
        "locations": [artifact(location)],
        "properties": { "path": location.to_string(), "kind": gap.kind, "sm": gap.sm },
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
