//! The report for people.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use sass_common::{counted, printable};
use sass_container::Location;

use crate::{Finding, Record, Summary, Unanalysed};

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
    if summary.ir_beside_cubins > 0 {
        let images = counted(summary.ir_beside_cubins, "PTX or IR image");
        writeln!(output, "scan: not read: {images} beside scanned cubins; see --strict, --ptxas")?;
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
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        if let Record::Unanalysed(location, gap) = record {
            groups.entry((gap.kind, &gap.reason)).or_default().push((location, gap));
        }
    }
    let Some(&[(first, _), ..]) = groups.values().next().map(Vec::as_slice) else { return Ok(()) };
    line(output, format!("UNANALYSED {}", first.holder()))?;
    for group in groups.values() {
        line(output, describe(group))?;
    }
    writeln!(output)
}

/// `  12 ptx images (sm_75, sm_90): why; the first at .rodata+0x40!0.sm_75.ptx`
fn describe(group: &[(&Location, &Unanalysed)]) -> String {
    let (location, first) = group[0];
    let targets: BTreeSet<_> = group.iter().filter_map(|(_, gap)| gap.sm).collect();
    let targets: Vec<_> = targets.iter().map(ToString::to_string).collect();
    let mut text = match (first.kind, group.len()) {
        ("file", 1) => "  ".to_owned(),
        ("file", count) => format!("  {count} places: "),
        (kind, count) => {
            let images = counted(count, &format!("{kind} image"));
            let targets = if targets.is_empty() { "no target".into() } else { targets.join(", ") };
            format!("  {images} ({targets}): ")
        }
    };
    text += &first.reason;
    let inner = location.steps().split_off(location.holder().steps().len());
    let places = Some(inner.join("!")).filter(|it| !it.is_empty()).into_iter();
    let places: Vec<_> = places.chain(first.detail.clone()).collect();
    if !places.is_empty() {
        text += if group.len() > 1 { "; the first in " } else { "; in " };
        text += &places.join(", ");
    }
    text
}
