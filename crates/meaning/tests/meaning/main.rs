//! The table of meaning, beside the opcode tables. Only a GPU can say that it is right: see `crates/judge`.

use std::collections::BTreeSet;

use sass_common::{ByteOffset, Sm};
use sass_isa::{
    Catalog, Control, Instruction, Origin, Register, Table, Word,
    semantics::{Kind, Semantics},
};
use sass_meaning::{Action, Meaning, Node, Place, Unknown};

const HERE: ByteOffset = ByteOffset(0);

fn table(sm: &str) -> &'static Table {
    Catalog::builtin().table(sm.parse::<Sm>().unwrap()).unwrap()
}

#[test]
fn entries_expand_as_the_cases_show() {
    let cases = include_str!("cases.txt").lines().filter(|line| line.starts_with("sm_"));
    let differs = |case: &str| {
        let (sm, rest) = case.split_once(' ').unwrap();
        let (text, expected) = rest.split_once(" => ").unwrap();
        let instruction = table(sm).assemble(text, Control::default(), HERE).unwrap();
        let actual =
            Meaning::of(&instruction).map_or_else(|it| it.to_string(), |it| it.to_string());
        (actual != expected).then(|| format!("{sm} {text} => {actual}"))
    };
    let wrong = Vec::from_iter(cases.filter_map(differs));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_lone_carry_may_be_the_second() {
    let meaning =
        |word| Meaning::of(&table("sm_90").decode(Word(word), HERE).unwrap()).unwrap().to_string();
    // Both words print as `IADD3 R2, P0, R2, R3, RZ`.
    assert!(meaning(0x000fe20007f1e0ff_0000000302027210).contains("P0 = xor(equal(high("));
    assert!(meaning(0x000fe200078fe0ff_0000000302027210).contains("P0 = less(0x1, high("));
}

/// Probing found which registers a word reads and writes, and knew nothing of the table.
#[test]
fn every_meaning_touches_the_registers_that_probing_found() {
    let (mut random, mut understood) = (fastrand::Rng::with_seed(13), 0);
    for sm in ["sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_107", "sm_120"] {
        let table = table(sm);
        for vector in table.rows().iter().flat_map(|row| table.vectors(row)) {
            for flips in 0..4 {
                let word = (0..flips).fold(vector.word.0, |word, _| word ^ 1 << random.u32(60..92));
                let Some(instruction) = table.decode(Word(word), HERE) else { continue };
                match Meaning::of(&instruction) {
                    Ok(meaning) => check_registers(&instruction, &meaning),
                    Err(Unknown::Mistake(mistake)) => panic!("{sm} {instruction}: {mistake}"),
                    Err(_) => continue,
                }
                if let Err(Unknown::Mistake(mistake)) = Meaning::with_idioms(&instruction) {
                    panic!("{sm} {instruction}, with idioms: {mistake}");
                }
                understood += 1;
            }
        }
    }
    assert!(understood > 10_000, "{understood}");
}

fn check_registers(instruction: &Instruction, meaning: &Meaning) {
    let (uses, mut defs) =
        (BTreeSet::from_iter(instruction.uses()), BTreeSet::from_iter(instruction.defs()));
    // NVIDIA's life ranges show some loads as writing the last predicate, which they only read.
    let last = instruction.terms.iter().rfind(|it| it.register().is_some());
    let last = last.filter(|it| it.access.reads > 0).and_then(|it| it.register());
    if Semantics::of(instruction).is_some_and(|it| it.accesses_memory()) {
        defs.retain(|&it| Some(it) != last || !it.file.is_predicate());
    }
    let written: BTreeSet<Register> = (meaning.actions().iter())
        .filter_map(|action| match action {
            Action::Write { place: Place::Register(register), .. } => Some(*register),
            _ => None,
        })
        .collect();
    // Which predicates `PR` covers may hang on a register, and then probing takes it to be all.
    let has_set = instruction.effects().any(|effect| effect.origin == Origin::Implicit);
    // Probing cannot see what a call writes.
    let calls = Semantics::of(instruction).is_some_and(|it| it.is(Kind::Call));
    assert!(
        written == defs || calls || has_set && written.is_subset(&defs),
        "{instruction}: {meaning}"
    );
    // The life ranges also miss that `R2UR.OR` reads its predicate. The back end is told so.
    let may_read_results = has_set || instruction.mnemonic() == "R2UR";
    for (_, node, _) in meaning.nodes() {
        if let Node::Read(Place::Register(register)) = node {
            assert!(
                uses.contains(register) || may_read_results && defs.contains(register),
                "{instruction}: {meaning}"
            );
        }
    }
}
