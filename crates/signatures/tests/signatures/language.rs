//! Rule files: what they can say, and what is said of their mistakes.

use std::{fmt::Write, fs};

use sass_listing::Listing;
use sass_signatures::Rules;

use crate::source;

const HEAD: &str = "[[rule]]\nid = 'r'\ndescription = ''\nreference = ''\n";
const CASE: &str = "[[rule.case]]\nlevel = 'match'\nmessage = 'm'\n";

fn with_condition(when: &str) -> String {
    format!("{HEAD}{CASE}when = {when}\n")
}

#[test]
fn each_clause_picks_its_instruction() {
    let listing = Listing::new(
        90,
        "kernel k
              S2R R0, SR_TID.X
              LDS R2, [R0]
              LDG.E.STRONG.SYS R3, desc[UR4][R4.64]
              ISETP.NE.AND P0, PT, R3, RZ, PT
              @P0 EXIT
        top:  LDG.E R6, desc[UR4][R4.64]
              STS [R0], R6
              BRA `top",
    );
    for (when, expected) in [
        ("{ mnemonic = ['isetp', 'FSETP'] }", Some(3)),
        ("{ modifier = '.SYS' }", Some(2)),
        ("{ modifier = 'strong' }", Some(2)),
        ("{ operand = 'sr_tid.x' }", Some(0)),
        ("{ operand = ['SR_VIRTUALSMID', 'SR_CgaCtaId'] }", None),
        ("{ operand = 'r6' }", Some(5)),
        ("{ kind = 'load', used = false }", Some(1)),
        ("{ kind = 'load', used = true }", Some(2)),
        ("{ address = 'confined' }", Some(5)),
        ("{ address = 'chased' }", None),
        ("{ stores = 'same-in-grid' }", Some(6)),
        ("{ kind = 'load', space = 'global', strong = false }", Some(5)),
        ("{ writes = 'shared' }", Some(6)),
        ("{ reads = 'local' }", None),
        ("{ kind = 'load', in-loop = true }", Some(5)),
        ("{ kind = 'store', in-loop = false }", None),
        ("{ kind = 'branch', loop-has.kind = 'store' }", Some(7)),
        ("{ kind = 'exit', function-has.mnemonic = 'STS' }", Some(4)),
        ("{ kind = 'exit', function-has.mnemonic = 'STG' }", None),
        ("{ kind = 'load', decides = 'branch' }", Some(2)),
        ("{ kind = 'load', decides = 'loop-exit' }", None),
        ("{ kind = 'load', address = 'same-in-grid' }", Some(2)),
        ("{ all = [{ kind = 'load' }, { not.space = 'shared' }] }", Some(2)),
        ("{ followed-by = { among.kind = ['load', 'exit'], is.kind = 'exit' } }", Some(2)),
        ("{ kind = 'load', may-follow = { among.kind = 'store', is.space = 'shared' } }", Some(5)),
        ("{ run = { of.kind = 'load', count = 3, broken-by.kind = 'store' } }", Some(1)),
        ("{ run = { of.kind = 'load', count = 3, broken-by.kind = 'exit' } }", None),
    ] {
        let verdict =
            Rules::parse([&source(&with_condition(when))]).unwrap().scan(&listing.program());
        assert_eq!(verdict.findings.first().map(|it| it.place.offset.index()), expected, "{when}");
    }
}

#[test]
fn rules_are_chosen_by_set_and_architecture() {
    let ids = |rules: &Rules| {
        rules.rules().iter().map(|rule| rule.id.clone()).collect::<Vec<_>>().join(" ")
    };
    let (plain, more) =
        (Rules::load(&[], &[]).unwrap(), Rules::load(&[], &["memory-model".into()]).unwrap());
    assert_eq!(ids(&plain), "membar-loop timed-load discard-reload");
    assert_eq!(ids(&more), "membar-loop timed-load discard-reload lost-update narrow-scope");
    assert_ne!(plain.fingerprint(), more.fingerprint());
    let error = Rules::load(&[], &["memory".into()]).unwrap_err().to_string();
    assert_eq!(error, "there is no ruleset \"memory\"; there are: default, memory-model");

    let listing = Listing::new(90, "kernel k\nEXIT");
    for (sm, count) in [("90", 1), ("'sm_8*'", 0)] {
        let text = format!("{HEAD}sm = {sm}\n{CASE}when.kind = 'exit'");
        assert_eq!(
            Rules::parse([&source(&text)]).unwrap().scan(&listing.program()).findings.len(),
            count
        );
    }
}

/// Run with `BLESS=1` to rewrite the golden file, then review its diff.
#[test]
fn mistakes_are_underlined_and_explained() {
    let chain: String =
        (0..40).map(|nth| format!("c{nth} = {{ not = 'c{}' }}\n", nth + 1)).collect();
    let mistakes = [
        String::new(),
        "version = 2\nnew-key = true".into(),
        format!("{HEAD}case = []"),
        format!("{HEAD}{CASE}"),
        with_condition("{ knid = 'load' }"),
        with_condition("{ kind = ['load', 'fense'] }"),
        with_condition("{ space = [] }"),
        with_condition("{ mnemonic = 'MEMBARR' }"),
        with_condition("{ mnemonic = 'MEMBAR.SC' }"),
        with_condition("{ modifier = 'GUP' }"),
        with_condition("{ modifier = 'SC.GPU' }"),
        with_condition("{ operand = 'SR_VIRTUALSMD' }"),
        with_condition("{ not = true }"),
        with_condition("{}"),
        format!("define.wide.kind = 'fence'\n{}", with_condition("'wdie'")),
        format!("define.a.not = 'b'\ndefine.b.is = 'a'\n{}", with_condition("'a'")),
        format!("[define]\n{chain}{}", with_condition("'c0'")),
        format!("{HEAD}sm = 'hopper'\n{CASE}when.kind = 'exit'"),
        format!("{HEAD}{CASE}code-hash = 'abc'"),
        with_condition("{ kind = 'exit' }").replace("'m'", "'at {ofset}'"),
        with_condition("{ kind = 'exit' }").replace("'r'", "'membar-loop'"),
        with_condition("{ kind = 'exit' }").replace("'r'", "'my rule'"),
    ];
    let mut messages = String::new();
    for text in mistakes {
        writeln!(messages, "{}\n", Rules::load(&[source(&text)], &[]).expect_err(&text)).unwrap();
    }
    let golden = sass_testkit::repository("crates/signatures/tests/signatures/mistakes.txt");
    if std::env::var_os("BLESS").is_some() {
        fs::write(&golden, &messages).unwrap();
    }
    assert_eq!(messages, fs::read_to_string(golden).unwrap());
}
