//! The report for people.

use std::io::{self, Write};

use sass_common::{counted, printable};
use sass_container::Location;

use super::unanalysed;
use crate::{Finding, Record, Summary};

/// Prints a finding at once. What is unanalysed waits in `held` until its file is done.
pub(super) fn add(
    output: &mut impl Write,
    held: &mut Vec<Record>,
    record: Record,
) -> io::Result<()> {
    let (Record::Finding(location, _) | Record::Unanalysed(location, _)) = &record;
    if matches!(held.last(), Some(Record::Unanalysed(last, _)) if last.holder() != location.holder())
    {
        write_unanalysed(output, &std::mem::take(held))?;
    }
    match &record {
        Record::Finding(location, finding) => write_finding(output, location, finding)?,
        Record::Unanalysed(..) => held.push(record),
    }
    Ok(())
}

pub(super) fn finish(
    output: &mut impl Write,
    held: &[Record],
    summary: &Summary,
) -> io::Result<()> {
    write_unanalysed(output, held)?;
    let Summary { images, functions, matches, suspects, allowed, unanalysed, .. } = *summary;
    let (images, functions) = (counted(images, "image"), counted(functions, "function"));
    let (matches, suspects) = (counted(matches, "match"), counted(suspects, "suspect"));
    write!(
        output,
        "scan: {functions} in {images}: {matches}, {suspects}, {unanalysed} unanalysed"
    )?;
    if allowed > 0 {
        write!(output, ", {allowed} allowed")?;
    }
    writeln!(output)?;
    if summary.cleared_ptx > 0 {
        let modules = counted(summary.cleared_ptx, "PTX module");
        writeln!(output, "scan: {modules} with nothing that a rule needs")?;
    }
    if summary.ir_beside_cubins > 0 {
        let images = counted(summary.ir_beside_cubins, "IR image");
        writeln!(output, "scan: not read: {images} that no supported GPU needs; see --strict")?;
    }
    Ok(())
}

/// Every line goes through here, since nearly all of them hold names from a file.
fn line(output: &mut impl Write, text: impl AsRef<str>) -> io::Result<()> {
    writeln!(output, "{}", printable(text.as_ref()))
}

fn write_finding(
    output: &mut impl Write,
    location: &Location,
    finding: &Finding,
) -> io::Result<()> {
    let Finding { level, rule, demangled, sm, message, .. } = finding;
    if let Some(reason) = &finding.allowed_because {
        line(output, format!("ALLOWED {rule}: {demangled} ({sm}): {reason}"))?;
        line(output, format!("  in {location}"))?;
        return writeln!(output);
    }
    line(output, format!("{level} {rule}: {demangled} ({sm})"))?;
    line(output, format!("  in {location}"))?;
    line(output, format!("  {message}"))?;
    let width = finding.evidence.iter().map(|it| it.text.len()).max().unwrap_or(0);
    for evidence in &finding.evidence {
        let (offset, text, role) = (evidence.offset.0, &evidence.text, &evidence.role);
        let mut row = format!("    /*{offset:04x}*/ {text:width$}  {role}");
        if evidence.function != finding.function {
            row += &format!(", in {}", sass_common::demangle(&evidence.function));
        }
        row.extend(evidence.source.iter().map(|source| format!(", {source}")));
        line(output, row)?;
    }
    writeln!(output, "  code hash {}\n", finding.code_hash)
}

/// Prints the records of one file, a line for each kind and reason.
fn write_unanalysed(output: &mut impl Write, records: &[Record]) -> io::Result<()> {
    let groups = unanalysed::groups(records);
    let Some(&[(first, _), ..]) = groups.first().map(Vec::as_slice) else { return Ok(()) };
    line(output, format!("UNANALYSED {}", first.holder()))?;
    for group in &groups {
        line(output, format!("  {}", unanalysed::describe(group)))?;
    }
    writeln!(output)
}
