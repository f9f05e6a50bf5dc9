//! Shows findings as decompiled source, with their evidence marked.

use std::{collections::BTreeSet, io::Write};

use sass_analysis::Place;
use sass_common::printable;
use sass_container::{Image, Location};
use sass_cubin::Cubin;
use sass_decompile::{Decompiler, Source, Style};
use sass_scan::Finding;

use crate::{Inputs, Result, Session, inputs::Contents};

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
    let work = |image: &Image, contents: Contents| {
        let own = findings.iter().filter(|(location, _)| *location == image.location);
        let own = Vec::from_iter(own.map(|(_, finding)| finding));
        Ok(match contents {
            Contents::Cubin(cubin, Some(table)) if !own.is_empty() => {
                let decompiler = Decompiler::new(cubin, table, Style::default());
                let explain = |&it| section(image, it, &source_lines(cubin, &decompiler, it));
                own.iter().map(explain).collect()
            }
            _ => {
                let why = ["  none: it was found by compiling this PTX".into()];
                own.iter().map(|finding| section(image, finding, &why)).collect::<String>()
            }
        })
    };
    // The scan has reported all that cannot be read.
    let quiet = Session { catalog: session.catalog, ..Session::default() };
    let mut text = String::new();
    inputs.map_images(&quiet, work, |sections| text += &sections)?;
    output.write_all(text.as_bytes())?;
    Ok(output.flush()?)
}

/// `lines`, under a heading for `finding`.
fn section(image: &Image, finding: &Finding, lines: &[String]) -> String {
    let title = format!("SOURCE {}: {} ({})", finding.rule, finding.demangled, finding.sm);
    let heading = [String::new(), title, format!("  in {}", image.location)];
    heading.iter().chain(lines).map(|it| format!("{}\n", printable(it))).collect()
}

fn source_lines<'a>(
    cubin: &'a Cubin<'a>,
    decompiler: &Decompiler<'a>,
    finding: &Finding,
) -> Vec<String> {
    let function = cubin.indices_named(&finding.function).iter().find_map(|&it| cubin.function(it));
    match function.map(|it| decompiler.decompile(it)) {
        Some(Ok(source)) => marked(cubin, &source, finding),
        Some(Err(refusal)) => vec![format!("  none: {refusal}")],
        None => vec!["  none: a subroutine is only decompiled with a kernel that calls it".into()],
    }
}

fn marked(cubin: &Cubin, source: &Source, finding: &Finding) -> Vec<String> {
    let is_at = |evidence: &sass_scan::Evidence, place: &Place| {
        place.offset == evidence.offset
            && cubin.function(place.function).is_some_and(|it| it.name() == evidence.function)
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
