//! One page that needs no other file and runs no script. The verdict comes first, and each
//! finding opens down to its instructions.

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use sass_common::printable;
use sass_container::Location;

use super::{
    sections::Sections,
    unanalysed::{self, Group},
    wording,
};
use crate::{Finding, Input, Overview, Record, Setup, Summary};

pub(super) const FIRST_LINE: &str = "<!DOCTYPE html><!-- sass2mlir scan -->";
const STYLE: &str = include_str!("html.css");

/// Displays text from a file as text.
struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable(&self.0.to_string()).chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            _ => c.fmt(f),
        })
    }
}

pub(super) fn write(
    out: &mut impl Write,
    records: &[Record],
    overview: &Overview,
) -> io::Result<()> {
    header(out, overview)?;
    inputs(out, overview)?;
    let Sections { findings, unanalysed, allowed_findings, allowed_unanalysed } =
        Sections::of(records);
    let setup = &overview.setup;
    if !findings.is_empty() {
        heading(
            out,
            "Findings",
            "A match is the signature itself. A suspect is like it, and does not fail the scan.",
        )?;
        findings.iter().try_for_each(|(at, it)| finding(out, at, it, setup))?;
    }
    if !unanalysed.is_empty() {
        heading(
            out,
            "Not analysed",
            "This code cannot be called clean. <code>scan --write-allow</code> writes an allow-list that accepts it.",
        )?;
        unanalysed.iter().try_for_each(|group| gaps(out, group))?;
    }
    if wording::allowed(&overview.summary) > 0 {
        heading(out, "Allowed", "An allow-list accepts these, so they do not change the verdict.")?;
        allowed_findings.iter().try_for_each(|(at, it)| finding(out, at, it, setup))?;
        allowed_unanalysed.iter().try_for_each(|group| gaps(out, group))?;
    }
    if !overview.unused_allow.is_empty() {
        heading(
            out,
            "Unused entries of the allow-list",
            "They can go, unless another scan needs them.",
        )?;
        list(out, &overview.unused_allow)?;
    }
    unjudged(out, overview)?;
    method(out, overview)?;
    writeln!(out, "</main></body></html>")
}

fn header(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let summary = &overview.summary;
    let (label, conclusion) = (wording::label(summary.verdict()), wording::conclusion(summary));
    writeln!(
        out,
        r#"{FIRST_LINE}
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>GPU code scan: {label}</title>
<style>{STYLE}</style></head><body><main>
<header class="{label}"><h1>GPU code scan: {label}</h1><p>{conclusion}</p></header>
<dl class="counts">"#
    )?;
    for (name, count) in counts(summary) {
        writeln!(out, "<div><dt>{name}</dt><dd>{count}</dd></div>")?;
    }
    writeln!(out, "</dl>")?;
    wording::remarks(overview)
        .iter()
        .try_for_each(|it| writeln!(out, r#"<p class="note">{it}</p>"#))
}

fn counts(summary: &Summary) -> [(&'static str, usize); 6] {
    [
        ("functions", summary.functions),
        ("matches", summary.matches),
        ("suspects", summary.suspects),
        ("unanalysed", summary.unanalysed),
        ("allowed", wording::allowed(summary)),
        ("not judged", summary.unjudged),
    ]
}

fn heading(out: &mut impl Write, title: &str, note: &str) -> io::Result<()> {
    writeln!(out, r#"<h2>{title}</h2><p class="note">{note}</p>"#)
}

fn badge(label: impl Display) -> String {
    format!(r#"<span class="badge {label}">{label}</span>"#)
}

fn list(out: &mut impl Write, items: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    writeln!(out, "<ul>")?;
    items.into_iter().try_for_each(|item| writeln!(out, "<li><code>{}</code></li>", Text(item)))?;
    writeln!(out, "</ul>")
}

fn inputs(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let (inputs, others) = wording::notable_inputs(overview);
    write!(out, r#"<h2>Inputs</h2><div class="wide"><table><tr><th>file</th><th>verdict</th>"#)?;
    for (name, _) in counts(&overview.summary) {
        write!(out, r#"<th class="number">{name}</th>"#)?;
    }
    for input @ Input { path, summary, .. } in inputs {
        let (path, digest) = (Text(path.display()), wording::digest(input));
        write!(out, "</tr>\n<tr><td><code>{path}</code><small>SHA-256 {digest}</small></td>")?;
        write!(out, "<td>{}</td>", badge(wording::label(summary.verdict())))?;
        for (_, count) in counts(summary) {
            write!(out, r#"<td class="number">{count}</td>"#)?;
        }
    }
    writeln!(out, "</tr></table></div>")?;
    others.map_or(Ok(()), |others| writeln!(out, r#"<p class="note">Also scanned: {others}.</p>"#))
}

fn finding(
    out: &mut impl Write,
    at: &Location,
    finding: &Finding,
    setup: &Setup,
) -> io::Result<()> {
    let Finding { level, rule, demangled, sm, message, code_hash, .. } = finding;
    let applied = setup.rules.iter().find(|applied| applied.id == *rule);
    let description = Text(applied.map_or("", |rule| &rule.description));
    let (level, rule, name) = (badge(level), Text(rule), Text(demangled));
    writeln!(out, "<details><summary>{level} <b>{rule}</b> in <code>{name}</code> ({sm})")?;
    writeln!(out, "<small>{description}</small>{}</summary>", because(&finding.allowed_because))?;
    write!(out, "<p>{}</p><pre>", Text(message))?;
    wording::evidence(finding).try_for_each(|row| writeln!(out, "{}", Text(row)))?;
    let facts =
        [("in", at as &dyn Display), ("symbol", &finding.function), ("code hash", code_hash)];
    writeln!(out, "</pre>{}</details>", definitions(&facts))
}

fn gaps(out: &mut impl Write, group: &Group) -> io::Result<()> {
    let (location, first) = group[0];
    let (holder, what) = (Text(location.holder()), Text(unanalysed::describe(group)));
    writeln!(out, "<details><summary><code>{holder}</code><small>{what}</small>")?;
    writeln!(out, "{}</summary><ul>", because(&first.allowed_because))?;
    for (location, gap) in group {
        let facts = [gap.detail.clone(), gap.sha256.map(|digest| format!("SHA-256 {digest}"))];
        let facts = Text(Vec::from_iter(facts.into_iter().flatten()).join("; "));
        writeln!(out, "<li><code>{}</code><small>{facts}</small></li>", Text(location))?;
    }
    writeln!(out, "</ul></details>")
}

fn because(reason: &Option<String>) -> String {
    reason.iter().map(|reason| format!("<small>Reason: {}</small>", Text(reason))).collect()
}

fn definitions(facts: &[(&str, &dyn Display)]) -> String {
    let pairs =
        facts.iter().map(|(name, it)| format!("<dt>{name}</dt><dd><code>{}</code></dd>", Text(it)));
    format!(r#"<dl class="facts">{}</dl>"#, String::from_iter(pairs))
}

fn unjudged(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    if !overview.unjudged.is_empty() {
        let advice =
            wording::advice(overview).map(|it| format!(" <code>sass2mlir intercept</code> {it}."));
        let note = "These files hold GPU code that is not NVIDIA's machine code, so the verdict does not cover them.";
        heading(out, "Not judged", &format!("{note}{}", advice.unwrap_or_default()))?;
    }
    overview.unjudged.iter().try_for_each(|files| {
        writeln!(out, "<details><summary>{}</summary>", wording::unjudged(files))?;
        list(out, &files.paths)?;
        writeln!(out, "</details>")
    })
}

fn method(out: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let Setup { tool, rules, rules_hash, .. } = &overview.setup;
    heading(
        out,
        "How it was scanned",
        "A pass says that none of these rules matched. It is no proof of harmless code.",
    )?;
    writeln!(out, "<ul>")?;
    for rule in rules {
        writeln!(out, "<li><b>{}</b>: {}</li>", Text(&rule.id), Text(&rule.description))?;
    }
    let (tool, options) = (format!("{} {}", tool.name, tool.version), wording::options(overview));
    let facts =
        [("tool", &tool as &dyn Display), ("options", &options), ("hash of the rules", rules_hash)];
    writeln!(out, "</ul>{}", definitions(&facts))
}
