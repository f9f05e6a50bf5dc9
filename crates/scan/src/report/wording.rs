//! The phrases that the reports for people share.

use sass_common::{counted, demangle};

use crate::{Finding, Input, Overview, Summary, Unjudged, Verdict};

/// `6 functions in 1 image: 1 match, 0 suspects, 0 unanalysed`
pub(super) fn counts(summary: &Summary) -> String {
    let (images, functions) =
        (counted(summary.images, "image"), counted(summary.functions, "function"));
    let (matches, suspects) =
        (counted(summary.matches, "match"), counted(summary.suspects, "suspect"));
    let unanalysed = summary.unanalysed;
    let mut text =
        format!("{functions} in {images}: {matches}, {suspects}, {unanalysed} unanalysed");
    if allowed(summary) > 0 {
        text += &format!(", {} allowed", allowed(summary));
    }
    text
}

/// Findings and unanalysed code together.
pub(super) fn allowed(summary: &Summary) -> usize {
    summary.allowed + summary.allowed_unanalysed
}

/// One word for a verdict.
pub(super) fn label(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "Pass",
        Verdict::Incomplete => "Incomplete",
        Verdict::Error => "Error",
        Verdict::Match => "Fail",
    }
}

/// What the verdict means, for a reader who does not know the tool.
pub(super) fn conclusion(summary: &Summary) -> String {
    let mut text = match summary.verdict() {
        Verdict::Match => {
            format!("{} with a known attack signature.", counted(summary.matches, "match"))
        }
        Verdict::Error => "No rule matched, but some files could not be read.".into(),
        Verdict::Incomplete => "No rule matched, but some GPU code could not be analysed.".into(),
        Verdict::Pass if *summary == Summary::default() => "No GPU code was found.".into(),
        Verdict::Pass if allowed(summary) > 0 => {
            "An allow-list accepts all that matched or could not be analysed.".into()
        }
        Verdict::Pass if summary.images + summary.cleared_ptx == 0 => {
            "No SASS or PTX was found.".into()
        }
        Verdict::Pass => {
            "No rule matched, and all SASS and PTX in the selection was analysed.".into()
        }
    };
    if summary.suspects > 0 {
        text += &format!(" {} should be looked at.", counted(summary.suspects, "suspect finding"));
    }
    text
}

/// What the counts leave out.
pub(super) fn remarks(overview: &Overview) -> Vec<String> {
    let Summary { cleared_ptx, ir_beside_cubins, .. } = overview.summary;
    let mut remarks = Vec::new();
    if cleared_ptx > 0 {
        remarks
            .push(format!("{} with nothing that a rule needs", counted(cleared_ptx, "PTX module")));
    }
    if ir_beside_cubins > 0 {
        let images = counted(ir_beside_cubins, "IR image");
        remarks.push(format!("not read: {images} that no supported GPU needs; see --strict"));
    }
    remarks
}

/// `12 Triton sources`
pub(super) fn unjudged(files: &Unjudged) -> String {
    counted(files.paths.len(), files.kind.noun())
}

/// `not judged, since it is no SASS: 12 Triton sources, 1 AMD code object; …`
pub(super) fn unjudged_in_all(overview: &Overview) -> Option<String> {
    overview.unjudged.first()?;
    let kinds = Vec::from_iter(overview.unjudged.iter().map(unjudged)).join(", ");
    let advice = advice(overview).map(|advice| format!("; `sass2mlir intercept` {advice}"));
    Some(format!("not judged, since it is no SASS: {kinds}{}", advice.unwrap_or_default()))
}

/// Where to turn for the unjudged code, if anywhere.
pub(super) fn advice(overview: &Overview) -> Option<&'static str> {
    let is_compiled_later = overview.unjudged.iter().any(|it| it.kind.reaches_intercept());
    is_compiled_later.then_some("judges the kernels that a program compiles as it runs")
}

/// The inputs that people want to see: those that they named, and those with GPU code. A folder may
/// hold any number of others, so the second result only counts those, in a phrase.
pub(super) fn notable_inputs(overview: &Overview) -> (Vec<&Input>, Option<String>) {
    let is_notable = |input: &&Input| input.is_named || input.summary != Summary::default();
    let notable: Vec<_> = overview.inputs.iter().filter(is_notable).collect();
    let others = overview.inputs.len() - notable.len();
    let noun = if notable.is_empty() { "file" } else { "more file" };
    let phrase = format!("{} with no GPU code, which JSON lists", counted(others, noun));
    (notable, (others > 0).then_some(phrase))
}

pub(super) fn digest(input: &Input) -> String {
    input.sha256.map_or("unknown".into(), |digest| digest.to_string())
}

pub(super) fn options(overview: &Overview) -> String {
    let flags = overview.setup.options.to_flags();
    if flags.is_empty() { "none".into() } else { flags.join(" ") }
}

/// A line for each instruction that `finding` rests on, with the roles in a column.
pub(super) fn evidence(finding: &Finding) -> impl Iterator<Item = String> {
    let width = finding.evidence.iter().map(|it| it.text.len()).max().unwrap_or(0);
    finding.evidence.iter().map(move |evidence| {
        let (offset, text, role) = (evidence.offset.0, &evidence.text, &evidence.role);
        let mut row = format!("/*{offset:04x}*/ {text:width$}  {role}");
        if evidence.function != finding.function {
            row += &format!(", in {}", demangle(&evidence.function));
        }
        row.extend(evidence.source.iter().map(|source| format!(", {source}")));
        row
    })
}
