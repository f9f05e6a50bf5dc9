//! Markdown for a pull request.
//!
//! All text from a file stands in a code span or block, where nothing becomes a link, an image or
//! a mention. Each list is cut off, since GitHub refuses a comment of over 65,536 characters.

use std::{
    fmt::Display,
    io::{self, Write},
};

use sass_common::printable;
use sass_container::Location;

use super::{
    sections::Sections,
    unanalysed::{self, Group},
    wording,
};
use crate::{Finding, Input, Overview, Record};

pub(super) const FIRST_LINE: &str = "<!-- sass2mlir scan -->";
const LONGEST_LIST: usize = 20;
/// C++ signatures run to kilobytes.
const LONGEST_SPAN: usize = 400;

pub(super) fn write(
    out: &mut impl Write,
    records: &[Record],
    overview: &Overview,
) -> io::Result<()> {
    let summary = &overview.summary;
    writeln!(out, "{FIRST_LINE}\n## GPU code scan: {}\n", wording::label(summary.verdict()))?;
    writeln!(out, "{}\n\n- {}", wording::conclusion(summary), wording::counts(summary))?;
    wording::remarks(overview).iter().try_for_each(|remark| writeln!(out, "- {remark}"))?;
    inputs(out, overview)?;

    let sections = Sections::of(records);
    list(out, "Findings", sections.findings.iter().map(|(at, it)| finding(at, it)))?;
    list(out, "Not analysed", sections.unanalysed.iter().map(gaps))?;
    let allowed = sections.allowed_findings.iter().map(|(at, it)| finding(at, it));
    list(out, "Allowed", allowed.chain(sections.allowed_unanalysed.iter().map(gaps)))?;
    list(out, "Unused entries of the allow-list", overview.unused_allow.iter().map(code))?;
    let unjudged = overview.unjudged.iter();
    let unjudged =
        unjudged.map(|it| format!("{}, such as {}", wording::unjudged(it), code(&it.paths[0])));
    list(out, "Not judged, since it is no SASS", unjudged)?;
    if let Some(advice) = wording::advice(overview) {
        writeln!(out, "\n`sass2mlir intercept` {advice}.")?;
    }
    setup(out, overview)
}

/// Every input is listed, so that the report shows what was scanned.
fn inputs(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let (inputs, others) = wording::notable_inputs(overview);
    if !inputs.is_empty() {
        writeln!(
            out,
            "\n| input | verdict | functions | matches | suspects | unanalysed | allowed | SHA-256 |"
        )?;
        writeln!(out, "| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |")?;
    }
    for input @ Input { path, summary, .. } in inputs {
        // Renderers disagree on when a backslash keeps a bar from ending its cell.
        let path = code(path.to_string_lossy().replace('|', "\\u{7c}"));
        write!(out, "| {path} | {} | {} ", wording::label(summary.verdict()), summary.functions)?;
        write!(out, "| {} | {} | {} ", summary.matches, summary.suspects, summary.unanalysed)?;
        writeln!(out, "| {} | `{}` |", wording::allowed(summary), wording::digest(input))?;
    }
    others.map_or(Ok(()), |others| writeln!(out, "\nAlso scanned: {others}."))
}

fn list(out: &mut impl Write, title: &str, items: impl Iterator<Item = String>) -> io::Result<()> {
    let mut items = items.peekable();
    if items.peek().is_some() {
        writeln!(out, "\n### {title}\n")?;
    }
    for item in items.by_ref().take(LONGEST_LIST) {
        writeln!(out, "- {}", item.replace('\n', "\n  "))?;
    }
    match items.count() {
        0 => Ok(()),
        more => writeln!(out, "- and {more} more, which `--format html` shows"),
    }
}

fn finding(location: &Location, finding: &Finding) -> String {
    let Finding { level, rule, demangled, sm, message, code_hash, .. } = finding;
    let head =
        format!("**{level}** {}: {} ({sm}) in {}", code(rule), code(demangled), code(location));
    if let Some(reason) = &finding.allowed_because {
        return format!("{head}, because {}", code(reason));
    }
    // No line can close the block, since each starts with an offset or a word of ours.
    let evidence = String::from_iter(
        wording::evidence(finding).map(|row| printable(&row).into_owned() + "\n"),
    );
    format!("{head}\n```text\n// {}\n{evidence}code hash {code_hash}\n```", printable(message))
}

fn gaps(group: &Group) -> String {
    let (location, first) = group[0];
    let because =
        first.allowed_because.as_ref().map(|reason| format!(", because {}", code(reason)));
    let (holder, what) = (code(location.holder()), code(unanalysed::describe(group)));
    format!("{holder}: {what}{}", because.unwrap_or_default())
}

fn setup(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let setup = &overview.setup;
    let rules = Vec::from_iter(setup.rules.iter().map(|rule| code(&rule.id))).join(", ");
    write!(out, "\n---\n\n{} {} with the rules {rules} ", setup.tool.name, setup.tool.version)?;
    writeln!(
        out,
        "(hash `{}`). Options: {}.",
        setup.rules_hash,
        whole_code(&wording::options(overview))
    )
}

/// A code span of `text`, with the middle of a very long one left out.
fn code(text: impl Display) -> String {
    let mut text = text.to_string();
    if text.len() > LONGEST_SPAN {
        let [start, end] = [LONGEST_SPAN / 2, text.len() - LONGEST_SPAN / 2]
            .map(|at| text.floor_char_boundary(at));
        text.replace_range(start..end, "…");
    }
    whole_code(&text)
}

/// Only as many backticks as opened a span can close it.
fn whole_code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let space = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{}{space}{fence}", printable(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_leaves_its_span() {
        assert_eq!(code("@a <b> [c](d)"), "`@a <b> [c](d)`");
        assert_eq!(code("`a``\n# b"), "``` `a``\\n# b ```");
        assert_eq!(code(""), "`  `");
        assert_eq!(code("é".repeat(1000)).chars().count(), LONGEST_SPAN / 2 + 3);
    }
}
