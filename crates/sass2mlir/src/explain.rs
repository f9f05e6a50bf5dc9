//! Shows findings as decompiled source, with their evidence marked.

use std::{collections::BTreeSet, io::Write};

use sass_analysis::Place;
use sass_common::printable;
use sass_container::Location;
use sass_decompile::{Decompiler, Source, Style};
use sass_scan::Finding;

use crate::{Inputs, Result, Session, inputs::OpenCubin};

/// So many lines are shown before and after each marked one.
const CONTEXT: usize = 6;

/// Writes the source around each of `findings`, which a scan of `inputs` gave. It reads their files again.
pub fn explain(
    session: &Session,
    inputs: &Inputs,
    findings: &[(Location, Finding)],
    mut output: impl Write,
) -> Result<()> {
    let files =
        BTreeSet::from_iter(findings.iter().map(|(location, _)| location.file().to_owned()));
    if files.is_empty() {
        return Ok(());
    }
    let inputs = Inputs { paths: Vec::from_iter(files), ..inputs.clone() };
    let work = |open: OpenCubin| {
        let own = findings.iter().filter(|(location, _)| *location == open.image.location);
        let mut own = own.map(|(_, finding)| finding).peekable();
        let decompiler =
            own.peek().map(|_| Decompiler::new(open.cubin, open.table, Style::default()));
        Ok(decompiler.map_or(String::new(), |it| {
            own.map(|finding| explanation(open, &it, finding)).collect()
        }))
    };
    // The scan has reported all that cannot be read.
    let quiet = Session { catalog: session.catalog, ..Session::default() };
    inputs.map_cubins(&quiet, work, |text| Ok(output.write_all(text.as_bytes())?))?;
    Ok(output.flush()?)
}

fn explanation<'a>(open: OpenCubin<'a>, decompiler: &Decompiler<'a>, finding: &Finding) -> String {
    let title = format!("SOURCE {}: {} ({})", finding.rule, finding.demangled, finding.sm);
    let place = format!("  in {}", open.image.location);
    let named = open
        .cubin
        .indices_named(&finding.function)
        .iter()
        .filter_map(|&it| open.cubin.function(it));
    let lines = match named.map(|it| decompiler.decompile(it)).next() {
        Some(Ok(source)) => marked(open, &source, finding),
        Some(Err(refusal)) => vec![format!("  none: {refusal}")],
        None => vec!["  none: a subroutine is only decompiled with a kernel that calls it".into()],
    };
    [String::new(), title, place]
        .into_iter()
        .chain(lines)
        .map(|it| format!("{}\n", printable(&it)))
        .collect()
}

fn marked(open: OpenCubin, source: &Source, finding: &Finding) -> Vec<String> {
    let is_at = |evidence: &sass_scan::Evidence, place: &Place| {
        place.offset == evidence.offset
            && open.cubin.function(place.function).is_some_and(|it| it.name() == evidence.function)
    };
    let roles = Vec::from_iter(source.origins.iter().map(|places| {
        let here = finding.evidence.iter().filter(|it| places.iter().any(|place| is_at(it, place)));
        Vec::from_iter(here.map(|it| format!("{:04x}: {}", it.offset.0, it.role)))
    }));
    let mut lines =
        Vec::from_iter(source.refusals.first().map(|it| format!("  only in part: {it}")));
    for (index, line) in source.text.lines().enumerate() {
        let near = &roles[index.saturating_sub(CONTEXT)..roles.len().min(index + CONTEXT + 1)];
        match &roles[index][..] {
            [] if near.iter().any(|it| !it.is_empty()) => lines.push(format!("    {line}")),
            [] if lines.last().is_some_and(|it| it == "    …") => {}
            [] => lines.push("    …".into()),
            here => lines.push(format!("  > {line}  // {}", here.join("; "))),
        }
    }
    let unmarked = finding
        .evidence
        .iter()
        .filter(|it| !source.origins.iter().flatten().any(|place| is_at(it, place)));
    lines.extend(unmarked.map(|it| {
        format!("  on no line of its own: {:04x} {}: {}", it.offset.0, it.text, it.role)
    }));
    lines
}
