//! Runs `cases.sass`.

use sass_common::Sm;
use sass_diff::{Cause, Mark, Version, align, compare};
use sass_listing::{Listing, cases};

/// Gives each line that states no control so much time that nothing can be early.
fn listing(code: &str) -> Listing {
    let line = |line: &str| {
        let is_plain =
            line.contains([';', '#']) || line.starts_with("sub ") || matches!(line, "" | "unknown");
        let (text, link) = line.split_at(line.find(" -> ").unwrap_or(line.len()));
        let scoreboards = match () {
            () if line.contains("ST") && !line.contains("LD") => " rd=1",
            () if ["LD", "S2R", "SHFL"].iter().any(|it| line.contains(it)) => " wr=0",
            () => "",
        };
        if is_plain {
            line.into()
        } else {
            format!("{text} ; stall=15 wait=0 wait=1{scoreboards}{link}")
        }
    };
    Listing::new(90, &format!("kernel k\n{}", Vec::from_iter(code.lines().map(line)).join("\n")))
}

fn version(listing: &Listing) -> Version<'_> {
    Version {
        function: listing.program().functions.remove(0),
        registers: Some(32),
        references: Vec::new(),
    }
}

#[test]
fn each_case_gets_its_verdict_both_ways() {
    let mut wrong = Vec::new();
    for (title, expected, code) in cases(include_str!("cases.sass")) {
        let mut listings = code.split("\n--\n").map(listing);
        let old = listings.next().unwrap();
        assert_eq!(code.matches("\n--\n").count(), expected.len(), "{title}");
        for (nth, (new, expected)) in listings.zip(expected).enumerate() {
            for (from, to) in [(&old, &new), (&new, &old)] {
                let verdict = compare(&version(from), &version(to), Sm::new(90));
                let verdict =
                    verdict.map_or_else(|cause| format!("{cause:?}"), |()| "rescheduled".into());
                wrong.extend(
                    (verdict != expected).then(|| format!("{title}, {}: {verdict}", nth + 1)),
                );
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_kernel_may_lose_registers_unless_a_callee_may_need_them() {
    let calls = "LEPC R20, `back\nCALL.ABS.NOINC 0x0 -> callee\nback: EXIT";
    for (code, registers, expected) in
        [("EXIT", 24, Ok(())), (calls, 40, Ok(())), (calls, 24, Err(Cause::Code))]
    {
        let listing = listing(code);
        let new = Version { registers: Some(registers), ..version(&listing) };
        assert_eq!(compare(&version(&listing), &new, Sm::new(90)), expected, "{code}");
    }
}

#[test]
fn a_listing_tells_other_registers_from_other_inputs() {
    let old = listing(
        "S2R R0, SR_TID.X\nS2R R1, SR_TID.Y\nFADD R2, R0, -R1\nFMUL R2, R2, 2\nSTS [R0], R2\nEXIT",
    );
    let new = listing(
        "S2R R4, SR_TID.X\nS2R R1, SR_TID.Y\nFADD R2, R1, -R4\nFMUL R2, R2, 3\nSTS [R4], R2\nNOP\nEXIT",
    );
    let marks =
        Vec::from_iter(align(&version(&old), &version(&new), true).into_iter().map(|row| row.mark));
    use Mark::*;
    assert_eq!(marks, [Rescheduled, Same, Inputs, Changed, Rescheduled, Added, Same]);
}
