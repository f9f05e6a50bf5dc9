//! The report for people.

use std::io::{self, Write};

use sass_common::printable;
use sass_container::Location;

use super::{unanalysed, wording};
use crate::{Finding, Overview, Record, Setup};

/// Prints a finding at once. What is unanalysed waits in `held` until its file is done.
pub(super) fn add(
    output: &mut impl Write,
    held: &mut Vec<Record>,
    record: Record,
) -> io::Result<()> {
    let location = record.location();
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
    overview: &Overview,
) -> io::Result<()> {
    write_unanalysed(output, held)?;
    for entry in &overview.unused_allow {
        line(output, format!("UNUSED {entry}"))?;
    }
    if !overview.unused_allow.is_empty() {
        writeln!(output)?;
    }
    write_inputs(output, overview)?;
    let Setup { tool, rules, .. } = &overview.setup;
    let rules = Vec::from_iter(rules.iter().map(|rule| rule.id.as_str())).join(", ");
    let options = wording::options(overview);
    line(output, format!("{} {}; rules: {rules}; options: {options}", tool.name, tool.version))?;
    let counts = [wording::counts(&overview.summary)].into_iter();
    let mut ending =
        counts.chain(wording::remarks(overview)).chain(wording::unjudged_in_all(overview));
    ending.try_for_each(|text| writeln!(output, "scan: {text}"))
}

fn write_inputs(output: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let (inputs, others) = wording::notable_inputs(overview);
    for input in inputs {
        line(output, format!("INPUT {}", input.path.display()))?;
        writeln!(output, "  sha256 {}", wording::digest(input))?;
        // The counts of a lone input are those of the scan, which follow.
        if overview.inputs.len() > 1 {
            writeln!(output, "  {}", wording::counts(&input.summary))?;
        }
    }
    others.iter().try_for_each(|others| writeln!(output, "INPUT {others}"))?;
    writeln!(output)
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
    wording::evidence(finding).try_for_each(|row| line(output, format!("    {row}")))?;
    writeln!(output, "  code hash {}\n", finding.code_hash)
}

/// Prints the records of one file, a line for each kind and reason.
fn write_unanalysed(output: &mut impl Write, records: &[Record]) -> io::Result<()> {
    let groups = unanalysed::groups(records);
    for section in groups.chunk_by(|a, b| a[0].1.allowed_because == b[0].1.allowed_because) {
        let (location, first) = section[0][0];
        match &first.allowed_because {
            None => line(output, format!("UNANALYSED {}", location.holder())),
            Some(reason) => line(output, format!("ALLOWED {}: {reason}", location.holder())),
        }?;
        for group in section {
            line(output, format!("  {}", unanalysed::describe(group)))?;
        }
        writeln!(output)?;
    }
    Ok(())
}
