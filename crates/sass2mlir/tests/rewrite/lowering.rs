//! The shipped passes on compiled code. The hazard checker runs in the pipeline, and its objection
//! would show as a refusal.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sass_cubin::Cubin;
use sass_ir::Side;
use sass_isa::{Catalog, Instruction, Value};
use sass_rewrite::{Environment, EventKind, Memory, Outcome, Pipeline};
use sass_signatures::Rules;

use crate::{
    listings,
    rig::{edit, find},
    samples, source,
};

const LEDGER: u64 = 0x7f00_0000_0000;

/// Holds the next address to give out.
struct Arena(AtomicU64);

impl Memory for Arena {
    fn reserve(&self, bytes: usize) -> Option<u64> {
        Some(self.0.fetch_add(bytes.next_multiple_of(8) as u64, Relaxed))
    }

    fn ledger(&self) -> Option<u64> {
        Some(LEDGER)
    }
}

fn run(config: &str, image: &[u8]) -> Outcome {
    let pipeline = Pipeline::new(&source(format!("[[pass]]\n{config}")), None).unwrap();
    let memory = Arena(AtomicU64::new(LEDGER + (64 << 20)));
    let (catalog, rules) = (Catalog::builtin(), &Rules::load(&[], &[]).unwrap());
    pipeline.run(image, &Environment { catalog, rules, memory: Some(&memory), keep: None }).unwrap()
}

pub fn apply(name: &str, config: &str, image: &[u8]) -> Outcome {
    let outcome = run(&format!("mode = 'apply'\n{config}"), image);
    let refusal = outcome.events.iter().find(|event| event.kind == EventKind::Refused);
    assert_eq!(refusal.map(ToString::to_string), None, "{name}");
    outcome
}

fn constant(instruction: &Instruction) -> Option<i64> {
    match instruction.terms.last()?.value {
        Value::Integer(value) | Value::Target(value) => Some(value),
        _ => None,
    }
}

#[test]
fn padding_moves_all_that_names_a_place() {
    for (name, image) in samples() {
        let padded = apply(&name, "name = 'pad'\nevery = 1", &image).cubin.unwrap();
        for (old, new) in listings(&image).iter().zip(listings(&padded)) {
            // Control that came to an instruction now comes to the NOP before it.
            let entry = |offset: i64| (2 * offset - 16).max(0);
            for (index, (old_one, new_one)) in old.iter().zip(new.iter().step_by(2)).enumerate() {
                let offset = 16 * index as i64;
                let before = |place: i64| old.get(usize::try_from(place / 16 - 1).ok()?);
                let is_at = |place, mnemonic| {
                    place > offset - 256
                        && before(place).is_some_and(|it| it.mnemonic() == mnemonic)
                };
                let expected = constant(old_one).map(|value| match old_one.mnemonic() {
                    _ if old_one.target().is_some() => entry(value),
                    "BRX" => -(2 * offset + 16),
                    "MOV" if value > offset && is_at(value, "CALL") => entry(value),
                    "MOV" if value < offset && is_at(value + 16, "LEPC") => 2 * value,
                    _ => value,
                });
                assert_eq!(
                    (new_one.row, constant(new_one)),
                    (old_one.row, expected),
                    "{name}: {old_one}"
                );
            }
        }
    }
}

#[test]
fn counting_keeps_the_code_and_adds_one_update_for_each_counter() {
    for (name, image) in samples() {
        let outcome = apply(&name, "name = 'count'", &image);
        let counted = listings(&outcome.cubin.unwrap());
        let updates = |all: &[Vec<Instruction>]| {
            all.iter().flatten().filter(|it| it.mnemonic().starts_with("RED")).count()
        };
        assert_eq!(
            updates(&counted) - updates(&listings(&image)),
            outcome.counters.len(),
            "{name}"
        );
        for (old, new) in listings(&image).iter().zip(&counted) {
            let registers = |it: &Instruction| {
                (it.row, it.uses().collect::<Vec<_>>(), it.defs().collect::<Vec<_>>())
            };
            let mut new = new.iter().map(registers);
            assert!(old.iter().map(registers).all(|old| new.any(|new| new == old)), "{name}");
        }
    }
}

#[test]
fn bounds_keeps_the_code_and_gives_each_global_access_a_site() {
    let build = |(file, sm): (&str, &str)| {
        (format!("{file} {sm}"), std::fs::read(sass_testkit::cubin(file, sm, &[])).unwrap())
    };
    let more = [("accesses.cu", "sm_75"), ("accesses.cu", "sm_120"), ("crowded.cu", "sm_90")];
    for (name, image) in samples().into_iter().chain(more.map(build)) {
        let outcome = apply(&name, "name = 'bounds'\nuninitialized = true", &image);
        let checked = listings(&outcome.cubin.unwrap());
        for (function, (old, new)) in listings(&image).iter().zip(&checked).enumerate() {
            let mut new = new.iter().map(|it| (it.row, it.defs().collect::<Vec<_>>()));
            for (index, it) in old.iter().enumerate() {
                assert!(new.any(|new| new == (it.row, it.defs().collect())), "{name}: {it}");
                let mut sites = outcome.sites.iter().filter(|site| site.function == function);
                let is_global = ["LDG", "STG", "ATOMG"].contains(&it.mnemonic());
                assert!(
                    !is_global || sites.any(|site| site.offset.index() == index),
                    "{name}: {it}"
                );
            }
        }
    }
}

/// The bytes below the stack pointer that are stored to, each with the number of such stores.
fn spilled_bytes(image: &[u8]) -> BTreeMap<i64, usize> {
    let mut bytes = BTreeMap::new();
    for store in listings(image).concat().iter().filter(|it| it.mnemonic() == "STL") {
        let start = store.addresses().next().unwrap().offset;
        let end = start + if store.has_modifier("64") { 8 } else { 4 };
        (start..end.min(0)).for_each(|byte| *bytes.entry(byte).or_default() += 1);
    }
    bytes
}

#[test]
fn no_pass_spills_where_an_earlier_one_has() {
    let replace = "name = 'replace'\npattern = 'IMAD {d}, {a}, {b}, {c}'\n\
                   with = ['MOV {t}, {c}', 'IMAD {d}, {a}, {b}, {t}']";
    let (count, bounds) = ("name = 'count'", "name = 'bounds'");
    let original = std::fs::read(sass_testkit::cubin("crowded.cu", "sm_90", &[])).unwrap();
    let stack = |image: &[u8]| Cubin::parse(image).unwrap().function(0).unwrap().stack_size();
    for passes in [[replace, replace, bounds], [bounds, count, replace], [bounds, bounds, count]] {
        let mut image = original.clone();
        for pass in passes {
            let earlier = spilled_bytes(&image);
            image = apply("crowded", pass, &image).cubin.unwrap();
            let now = spilled_bytes(&image);
            assert!(now.len() > earlier.len(), "{pass} spills nothing new in {passes:?}");
            assert!(earlier.iter().all(|(byte, stores)| now[byte] == *stores), "{passes:?}");
            let room = stack(&image).unwrap() - stack(&original).unwrap();
            assert!(now.keys().all(|byte| -byte <= room.into()), "{passes:?}");
        }
    }
}

#[test]
fn a_relocated_instruction_cannot_give_way_to_one_that_looks_alike() {
    let image = std::fs::read(sass_testkit::cubin("shapes.cu", "sm_90", &["-rdc=true"])).unwrap();
    let (cubin, code) = (Cubin::parse(&image).unwrap(), listings(&image));
    let load = |function: sass_cubin::Function| {
        let mut indices = function.relocations().map(|it| it.offset as usize / 16);
        let index = indices.find(|&it| code[function.index()][it].mnemonic() == "UMOV")?;
        Some((function.name().to_owned(), index))
    };
    let (name, index) = cubin.functions().find_map(load).unwrap();
    let refusal = edit(&image, &name, |editor| {
        let ops = find(editor, "");
        let text = editor.text(ops[index]).unwrap();
        let twin = editor.insert(Side::After, ops[index - 1], &text, &[]).unwrap();
        let [old, new] = [ops[index], twin].map(|it| editor.results(it).unwrap()[0]);
        editor.replace_uses(old, new).unwrap();
        editor.erase(ops[index]).unwrap();
    });
    assert!(refusal.unwrap_err().contains("a relocation fills in this instruction"));
}

#[test]
fn mistakes_in_a_probe_are_named() {
    let image = crate::rig::small("sm_90");
    for (code, routine, cause) in [
        ("MOV T8, RZ", "", "T0 to T7"),
        ("BRA nowhere", "", "`nowhere`, which it does not have"),
        ("BRA ^bb99", "", "`^bb99`, which it does not have"),
        ("twice:; twice:", "", "`twice` stands twice"),
        ("RET.REL.NODEC R2 0x0", "", "steers control only with"),
        ("CALL Q0, other, 0x1, PT", "", "no routine is `other`"),
        ("CALL Q0, helper", "", "CALL takes a predicate"),
        (
            "NOP",
            "MOV R22, RZ",
            "routine `helper`: `MOV R22, RZ` writes a register that is not saved",
        ),
        ("NOP", "MOV T0, RZ", "a routine has neither"),
    ] {
        let refusal = edit(&image, "shares", |editor| {
            let store = find(editor, "STG")[0];
            editor.add_probe(Side::Before, store, code.into(), None).unwrap();
            editor.add_routine("helper".into(), routine.into()).unwrap();
        });
        let refusal = refusal.map(drop).unwrap_err();
        assert!(refusal.contains(cause), "{code}: {refusal}");
    }
}

#[test]
fn blacklist_reports_what_scan_does() {
    let image = std::fs::read(sass_testkit::cubin("signatures.cu", "sm_90", &[])).unwrap();
    let rules = Rules::load(&[], &[]).unwrap();
    let scanner = sass_scan::Scanner::new(Catalog::builtin(), rules, Default::default());
    let findings = scanner.scan_cubin(&image).findings;
    let scanned =
        findings.iter().map(|it| format!("{} {} — {}", it.level, it.function, it.message));
    let reported = run("name = 'blacklist'", &image).events.into_iter().map(|event| event.message);
    assert_eq!(reported.collect::<Vec<_>>(), scanned.collect::<Vec<_>>());
    assert!(findings.len() > 10);
}
