//! A comparison for people to read.

use std::{collections::BTreeMap, fmt};

use sass_common::{demangle, printable};

use super::{Cause, Change, Diff, Figures, Function, Line, Mark, Row, Target};
use crate::columns::{self, joined, or_unknown, short_name};

/// The rows that are shown on either side of a difference.
const CONTEXT: usize = 3;
/// The widest that the old side of a listing is padded.
const WIDEST: usize = 64;

const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";
const DIM: &str = "2";

/// Displays a line for each function that differs, any listings, and the totals.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// The comparison.
    pub diff: &'a Diff,
    /// Whether to use a terminal's colours.
    pub colours: bool,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diff { functions, targets, summary, .. } = self.diff;
        // A target that only one side has takes one line of the totals, and not one for each function.
        let is_one_sided = |it: &&Target| {
            it.summary.counts().iter().sum::<usize>() == it.summary.added.max(it.summary.removed)
        };
        let one_sided: Vec<_> = targets
            .iter()
            .filter(is_one_sided)
            .filter(|_| targets.len() > 1)
            .map(|it| it.sm)
            .collect();
        let mut differing: Vec<_> = functions
            .iter()
            .filter(|it| it.change != Change::Same && !one_sided.contains(&it.sm))
            .collect();
        differing.sort_by_key(|it| (it.change, it.sm));
        for function in differing {
            self.function(f, function)?;
        }
        self.images(f)?;
        if targets.len() > 1 {
            writeln!(f)?;
            let row = |first: String, rest: [String; 6]| -> [String; 7] {
                std::array::from_fn(|at| at.checked_sub(1).map_or(&first, |at| &rest[at]).clone())
            };
            let headings = row("target".into(), Change::ALL.map(|it| it.to_string()));
            let rows = targets
                .iter()
                .map(|it| row(it.sm.to_string(), it.summary.counts().map(|it| it.to_string())));
            columns::write(f, "<>>>>>>", [headings].into_iter().chain(rows))?;
        }
        let counts = tally(Change::ALL.into_iter().zip(summary.counts()));
        writeln!(
            f,
            "diff: {}",
            if functions.is_empty() {
                "no functions in cubins".into()
            } else {
                format!("functions: {counts}")
            }
        )
    }
}

impl Text<'_> {
    fn paint(&self, colour: &str, text: impl fmt::Display) -> String {
        if self.colours && !colour.is_empty() {
            format!("\x1b[{colour}m{text}\x1b[0m")
        } else {
            text.to_string()
        }
    }

    fn label(&self, change: Change) -> String {
        let colour = match change {
            Change::Changed => YELLOW,
            Change::Added => GREEN,
            Change::Removed => RED,
            _ => CYAN,
        };
        self.paint(colour, format_args!("{change:11}"))
    }

    fn function(&self, f: &mut fmt::Formatter<'_>, function: &Function) -> fmt::Result {
        let Function { function: symbol, sm, change, old_name, cause, old, new, listing, .. } =
            function;
        let name = if listing.is_some() { demangle(symbol).into() } else { short_name(symbol) };
        let mut notes = Vec::from_iter(old_name.iter().map(|it| format!("was {}", short_name(it))));
        notes.extend(cause.filter(|&it| it != Cause::Code).map(|it| it.to_string()));
        notes.extend(
            old.as_ref().zip(new.as_ref()).into_iter().flat_map(|(old, new)| changes(old, new)),
        );
        let notes =
            if notes.is_empty() { String::new() } else { format!(": {}", notes.join("; ")) };
        writeln!(f, "{} {sm:7} {}", self.label(*change), printable(&(name + &notes)))?;
        listing.as_ref().map_or(Ok(()), |rows| self.listing(f, rows, *change))
    }

    /// Shows the rows around each difference. Where instructions have changed, a row that differs only
    /// in registers or order counts as context.
    fn listing(&self, f: &mut fmt::Formatter<'_>, rows: &[Row], change: Change) -> fmt::Result {
        let is_code_change = |row: &Row| !matches!(row.mark, Mark::Same | Mark::Rescheduled);
        let hides_registers = change == Change::Changed && rows.iter().any(is_code_change);
        let differs =
            |row: &Row| if hides_registers { is_code_change(row) } else { row.mark != Mark::Same };
        let is_shown = |&at: &usize| {
            rows[at.saturating_sub(CONTEXT)..]
                .iter()
                .take(at.min(CONTEXT) + 1 + CONTEXT)
                .any(differs)
        };
        let shown: Vec<_> = (0..rows.len()).filter(is_shown).collect();
        let cell = |line: &Option<Line>| {
            line.as_ref().map_or(String::new(), |it| format!("{:04x}  {}", it.offset.0, it.text))
        };
        let width =
            shown.iter().map(|&at| cell(&rows[at].old).len()).max().unwrap_or(0).min(WIDEST);
        for (nth, hunk) in shown.chunk_by(|at, next| at + 1 == *next).enumerate() {
            if nth > 0 {
                writeln!(f, "    {}", self.paint(DIM, "..."))?;
            }
            for Row { mark, old, new } in hunk.iter().map(|&at| &rows[at]) {
                let (sign, [left, right]) = match mark {
                    Mark::Same => (' ', [DIM; 2]),
                    Mark::Rescheduled => ('~', [if hides_registers { DIM } else { CYAN }; 2]),
                    Mark::Inputs => ('!', [YELLOW; 2]),
                    Mark::Changed => ('|', [RED, GREEN]),
                    Mark::Added => ('+', ["", GREEN]),
                    Mark::Removed => ('-', [RED, ""]),
                };
                let (old, new) = (
                    self.paint(left, format_args!("{:width$}", cell(old))),
                    self.paint(right, cell(new)),
                );
                writeln!(f, "{}", format!("    {old} {sign} {new}").trim_end())?;
            }
        }
        writeln!(f)
    }

    fn images(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::<_, BTreeMap<Change, usize>>::new();
        for image in &self.diff.images {
            *groups.entry((image.kind, image.sm)).or_default().entry(image.change).or_default() +=
                1;
        }
        for ((kind, sm), counts) in groups {
            if let Some(&gravest) = counts.keys().next().filter(|&&it| it != Change::Same) {
                let (label, sm) = (self.label(gravest), or_unknown(sm));
                writeln!(
                    f,
                    "{label} {sm:7} {kind} images, compared byte by byte: {}",
                    tally(counts)
                )?;
            }
        }
        Ok(())
    }
}

fn tally(counts: impl IntoIterator<Item = (Change, usize)>) -> String {
    joined(
        counts
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .map(|(change, count)| format!("{count} {change}")),
    )
}

/// Each figure that differs, as `registers 32 → 40`.
fn changes(old: &Figures, new: &Figures) -> impl Iterator<Item = String> {
    let [old, new] = [old, new].map(|it| {
        let [registers, stack, occupancy] =
            [it.registers, it.stack, it.occupancy].map(|it| it.map(u64::from));
        [Some(it.bytes), registers, it.spills, stack, Some(it.shared), occupancy]
    });
    let names = [
        ("code", " B"),
        ("registers", ""),
        ("spills", " B"),
        ("stack", " B"),
        ("shared", " B"),
        ("occupancy", "%"),
    ];
    let figures =
        names.into_iter().zip(old.into_iter().zip(new)).filter(|(_, (old, new))| old != new);
    figures.map(|((name, unit), (old, new))| {
        format!("{name} {} → {}{unit}", or_unknown(old), or_unknown(new))
    })
}
