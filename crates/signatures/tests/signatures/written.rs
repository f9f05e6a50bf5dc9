//! The rules on code that no compiler would emit.

use std::fmt::Write;

use sass_listing::{Listing, cases};
use sass_signatures::{Level, Rules, Verdict};

use crate::{all_builtin_rules, source};

fn scan(rules: &Rules, code: &str) -> Verdict {
    rules.scan(&Listing::new(90, code).program())
}

fn describe(verdict: &Verdict) -> Vec<String> {
    let findings =
        verdict.findings.iter().map(|it| format!("{} {} {}", it.level, it.rule, it.name));
    findings
        .chain(verdict.gaps.iter().map(|gap| format!("gap at {}: {}", gap.place.offset, gap.cause)))
        .collect()
}

#[test]
fn vectors_get_their_verdicts() {
    let rules = all_builtin_rules();
    for (title, expected, code) in cases(include_str!("vectors.sass")) {
        assert_eq!(describe(&scan(&rules, &code)), expected, "{title}");
    }
}

#[test]
fn a_fence_below_a_very_long_chain_of_calls_is_still_found() {
    let mut code = "kernel k\ntop: CALL.ABS.NOINC 0x0 -> f0\nBRA `top\n".to_owned();
    for depth in 0..500 {
        writeln!(
            code,
            "device f{depth}\nCALL.ABS.NOINC 0x0 -> f{}\nRET.ABS.NODEC R20 0x0",
            depth + 1
        )
        .unwrap();
    }
    code += "device f500\nMEMBAR.SC.GPU\nRET.ABS.NODEC R20 0x0";
    assert_eq!(describe(&scan(&all_builtin_rules(), &code)), ["MATCH membar-loop k"]);
}

#[test]
fn a_code_hash_follows_the_code_and_not_the_names() {
    let code = |kernel: &str, callee: &str, scope: &str| {
        format!(
            "kernel {kernel}\ntop: CALL.ABS.NOINC 0x0 -> {callee}\nBRA `top
             device {callee}\nMEMBAR.SC.{scope}\nRET.ABS.NODEC R20 0x0"
        )
    };
    let hash = |code: String| scan(&all_builtin_rules(), &code).findings[0].code_hash;
    let original = hash(code("a", "b", "GPU"));
    assert_ne!(hash(code("a", "b", "SYS")), original);

    let row = format!(
        "[[rule]]\nid = 'known'\ndescription = ''\nreference = ''
         [[rule.case]]\nlevel = 'match'\nmessage = 'seen before'\ncode-hash = '{original}'"
    );
    let rules = Rules::parse([&source(&row)]).unwrap();
    assert_eq!(describe(&scan(&rules, &code("x", "y", "GPU"))), ["MATCH known x"]);
    assert_eq!(describe(&scan(&rules, &code("a", "b", "SYS"))), [""; 0]);
}

/// Users' allow-lists hold such values, so this one must never change.
#[test]
fn the_code_hash_is_stable() {
    let code = "kernel k\ntop: CALL.ABS.NOINC 0x0 -> f\nBRA `top\ndevice f\nMEMBAR.SC.GPU\nRET.ABS.NODEC R20 0x0";
    let listing = Listing::new(90, code);
    let mut program = listing.program();
    (program.functions[0].bytes, program.functions[1].bytes) = (b"caller", b"callee");
    assert_eq!(
        all_builtin_rules().scan(&program).findings[0].code_hash.to_string(),
        "74c1adc69e9d4eb3b2ba0468addf31c68a5a019bc00f180f1d975285f7b0e7fb"
    );
}

/// Random control flow must not panic, nor make a finding out of a fence that never runs.
#[test]
fn random_programs_are_judged_without_a_fault() {
    let straight = [
        "MEMBAR.SC.GPU",
        "CS2R R4, SR_CLOCKLO",
        "IADD3 R6, R4, -R6, RZ",
        "MOV R4, R6",
        "S2R R2, SR_TID.X",
        "ISETP.NE.AND P0, PT, R4, R2, PT",
        "STL [R1], R6",
        "LDL R4, [R1]",
        "IADD3 R1, R1, -0x8, RZ",
        "EXIT",
        "RET.REL.NODEC R20 0x0",
        "CCTL.E.RML2 [R2]",
        "CALL.ABS.NOINC R2",
        "LD.E.STRONG.GPU R2, desc[UR4][R2.64]",
        "STG.E desc[UR4][R2.64], R6",
    ];
    let (rules, mut random, mut matches) = (all_builtin_rules(), fastrand::Rng::with_seed(2), 0);
    for _ in 0..400 {
        let len = random.usize(1..40);
        let mut code = "kernel k\n".to_owned();
        for _ in 0..len {
            let guard = ["", "", "@P0 ", "@!P0 ", "@!PT "][random.usize(..5)];
            let target = 16 * random.usize(..=len);
            match random.usize(..straight.len() + 5).checked_sub(5) {
                Some(nth) => writeln!(code, "{guard}{}", straight[nth]),
                None => writeln!(
                    code,
                    "{guard}{} {target:#x}",
                    ["BRA", "BRA", "CALL.REL"][random.usize(..3)]
                ),
            }
            .unwrap();
        }
        for finding in scan(&rules, &code).findings.iter().filter(|it| it.rule == "membar-loop") {
            assert!(
                code.lines().any(|line| line.contains("MEMBAR") && !line.contains("!PT")),
                "{code}"
            );
            matches += usize::from(finding.level == Level::Match);
        }
    }
    assert!(matches > 0);
}

#[test]
fn leaving_functions_out_hides_no_finding() {
    // A rule that lists a code hash must see every function.
    let hash = "0".repeat(64);
    let row = format!(
        "[[rule]]\nid = 'none'\ndescription = ''\nreference = ''
         [[rule.case]]\nlevel = 'match'\nmessage = ''\ncode-hash = '{hash}'"
    );
    let [quick, thorough] = [vec![], vec![source(&row)]].map(|it| Rules::load(&it, &[]).unwrap());
    let (mut rng, mut with_findings) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..1000 {
        let mut code = "kernel k\n".to_owned();
        for (part, ending) in [("k", "EXIT\nsub s"), ("s", "RET.REL.NODEC R4 0x0")] {
            for line in 0..6 {
                let guard = ["", "@P0 "][rng.usize(..2)];
                let instruction = match rng.usize(..12) {
                    0 => "MEMBAR.SC.GPU".into(),
                    1 => format!("NOP\n{} * MEMBAR.SC.GPU", rng.usize(1..6)),
                    2..5 => format!("{guard}BRA `{part}{}", rng.usize(..6)),
                    5 if rng.bool() => format!("{guard}CALL.REL.NOINC `s"),
                    5 => "CALL.ABS.NOINC R2".into(),
                    6 => format!("{guard}EXIT"),
                    _ => "NOP".into(),
                };
                writeln!(code, "{part}{line}: {instruction}").unwrap();
            }
            writeln!(code, "{ending}").unwrap();
        }
        let expected = describe(&scan(&thorough, &code));
        with_findings += usize::from(!expected.is_empty());
        assert_eq!(describe(&scan(&quick, &code)), expected, "{code}");
    }
    assert!((100..900).contains(&with_findings), "{with_findings} programs have findings");
}
