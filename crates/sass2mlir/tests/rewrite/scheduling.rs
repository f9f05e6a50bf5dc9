//! What edits do to control, on compiled code. `edit` and `apply` fail if the checker objects.

use std::fs;

use sass_ir::{Editor, OpId, Side};
use sass_isa::{Control, Instruction, semantics::Semantics};

use crate::{
    listings, lowering,
    rig::{edit, find},
    samples,
};

const TARGETS: [&str; 5] = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];
const PRODUCT: &str = "blocked_product";

fn product(sm: &str) -> Vec<u8> {
    fs::read(sass_testkit::cubin("blocked_product.cu", sm, &[])).unwrap()
}

fn apply(pass: &str, image: &[u8]) -> Vec<u8> {
    lowering::apply(pass, pass, image).cubin.unwrap_or_else(|| image.to_vec())
}

fn replace(pattern: &str, with: &str, image: &[u8]) -> Vec<u8> {
    apply(&format!("name = 'replace'\npattern = '{pattern}'\nwith = '{with}'"), image)
}

/// The indices of the instructions that differ. Both must have as many.
fn changed(old: &[Instruction], new: &[Instruction]) -> Vec<usize> {
    assert_eq!(old.len(), new.len());
    (0..old.len()).filter(|&at| old[at] != new[at]).collect()
}

fn reuse_flags(code: &[Instruction]) -> u32 {
    code.iter().map(|it| it.control.reuse.count_ones()).sum()
}

fn stalls(code: &[Instruction]) -> u32 {
    // The padding after the last `EXIT` never runs.
    let end = code.iter().rposition(|it| it.mnemonic() != "NOP").unwrap();
    code[..end].iter().map(|it| u32::from(it.control.stall)).sum()
}

fn depends(later: &Instruction, earlier: &Instruction) -> bool {
    later.uses().chain(later.defs()).any(|it| earlier.defs().any(|def| def == it))
        || later.defs().any(|it| earlier.uses().any(|used| used == it))
}

/// Whether the instruction at `at` could issue a little earlier, for all that the ones before it do.
fn has_slack(code: &[Instruction], at: usize) -> bool {
    const LONGEST_ARITHMETIC: u8 = 5;
    let mut cycles = 0;
    let mut near = code[..at - 1].iter().rev().take_while(|it| {
        cycles += it.control.stall;
        cycles < LONGEST_ARITHMETIC
    });
    !near.any(|it| depends(&code[at], it))
}

fn swap(editor: &mut Editor, at: usize) {
    let ops = find(editor, "");
    editor.move_op(ops[at + 1], Side::Before, ops[at]).unwrap();
}

#[test]
fn swapping_independent_neighbours_changes_their_words_and_a_reuse_flag_at_most() {
    for sm in TARGETS {
        let image = product(sm);
        let old = listings(&image).remove(0);
        let is_free = |&at: &usize| {
            let names = [&old[at], &old[at + 1]].map(Instruction::mnemonic);
            names.contains(&"FFMA")
                && names.iter().all(|it| ["FFMA", "LDS"].contains(it))
                && !depends(&old[at + 1], &old[at])
                && has_slack(&old, at + 1)
        };
        let pairs: Vec<_> = (1..old.len() - 1).filter(is_free).step_by(23).collect();
        assert!(pairs.len() > 5, "{sm}");
        for at in pairs {
            let (patch, image) = edit(&image, PRODUCT, |editor| swap(editor, at)).unwrap();
            let mut new = listings(&image).remove(0);
            assert_eq!(reuse_flags(&old) - reuse_flags(&new), patch.repairs().reuse_flags as u32);
            assert!(patch.repairs().reuse_flags <= 4, "{sm} at {at}");
            let flags = old[at - 1].control.reuse;
            assert_eq!(Control { reuse: flags, ..new[at - 1].control }, old[at - 1].control);
            new[at - 1] = old[at - 1].clone();
            assert_eq!(changed(&old, &new), [at, at + 1], "{sm}");
        }
    }
}

#[test]
fn replacing_instructions_with_themselves_gives_the_same_bytes() {
    let products = TARGETS.map(|sm| (sm.to_owned(), product(sm)));
    let ffma = "FFMA {a}, {b}, {c}, {d}";
    for (sm, image) in &products {
        let config = format!("name = 'replace'\npattern = '{ffma}'\nwith = '{ffma}'");
        let outcome = lowering::apply(sm, &config, image);
        let count = listings(image)[0].iter().filter(|it| it.mnemonic() == "FFMA").count();
        assert!(outcome.events[0].message.starts_with(&format!("{count} instructions")), "{sm}");
        assert!(outcome.events[1].message.ends_with("0 stalls, 0 waits and 0 reuse flags changed"));
        assert!(outcome.cubin.is_none_or(|it| it == *image), "{sm}");
    }
    for (name, image) in samples() {
        for line in [
            "IADD3 {a}, {b}, {c}, {d}",
            "LDG.E {a}, {b}",
            "STL {a}, {b}",
            "DFMA {a}, {b}, {c}, {d}",
        ] {
            assert!(replace(line, line, &image) == image, "{name}: {line}");
        }
    }
}

#[test]
fn changing_how_a_load_is_cached_changes_one_word() {
    for sm in TARGETS {
        let image = product(sm);
        let (patch, edited) = edit(&image, PRODUCT, |editor| {
            let old = *find(editor, "")
                .iter()
                .rfind(|&&it| editor.text(it).unwrap().contains("LDG.E.128"))
                .unwrap();
            let text = editor.text(old).unwrap().replace("LDG.E.128", "LDG.E.EF.128");
            let new = editor.insert(Side::Before, old, &text, &[]).unwrap();
            let results = [old, new].map(|it| editor.results(it).unwrap());
            results[0]
                .iter()
                .zip(&results[1])
                .for_each(|(&old, &new)| editor.replace_uses(old, new).unwrap());
            editor.erase(old).unwrap();
        })
        .unwrap();
        let (old, new) = (listings(&image).remove(0), listings(&edited).remove(0));
        let [at] = changed(&old, &new)[..] else { panic!("{sm}: {:?}", changed(&old, &new)) };
        assert!(new[at].has_modifier("EF") && new[at].control == old[at].control, "{sm}");
        assert!(patch.repairs().is_empty(), "{sm}");
    }
}

#[test]
fn an_inserted_nop_invalidates_nothing() {
    for sm in TARGETS {
        let image = product(sm);
        let padded = listings(&apply("name = 'pad'\nevery = 7", &image)).remove(0);
        let controls = |code: &[Instruction]| {
            Vec::from_iter(code.iter().filter(|it| it.mnemonic() != "NOP").map(|it| it.control))
        };
        assert_eq!(controls(&padded), controls(&listings(&image)[0]), "{sm}");
    }
}

#[test]
fn code_that_is_scheduled_anew_has_no_hazard_and_stalls_about_as_long() {
    let everyday =
        TARGETS.map(|sm| (sm, sass_testkit::program("everyday", &[&format!("-arch={sm}")])));
    let idioms = ("idioms", sass_testkit::cubin("idioms.cu", "sm_90", &[]));
    for (name, path) in everyday.into_iter().chain([idioms]) {
        let image = fs::read(path).unwrap();
        let [old, new] =
            [image.clone(), apply("name = 'reschedule'", &image)].map(|it| listings(&it));
        let [before, after] = [old, new].map(|all| all.iter().map(|it| stalls(it)).sum::<u32>());
        assert!(before != after && after * 10 < before * 11, "{name}: {before} to {after}");
    }
    for sm in TARGETS {
        let image = product(sm);
        let [old, new] =
            [image.clone(), apply("name = 'reschedule'", &image)].map(|it| listings(&it).remove(0));
        assert!(stalls(&new) <= stalls(&old), "{sm}: {} to {}", stalls(&old), stalls(&new));
        assert!(
            reuse_flags(&new) * 4 >= reuse_flags(&old) * 3,
            "{sm}: {} to {}",
            reuse_flags(&old),
            reuse_flags(&new)
        );
    }
}

fn state(editor: &mut Editor, op: OpId, change: impl FnOnce(Control) -> Control) {
    let control = change(editor.control(op).unwrap().unwrap());
    editor.set_control(op, Some(control)).unwrap();
}

/// The smallest stall that a refusal names must be accepted, and one less must not.
#[test]
fn a_stated_stall_is_kept_or_refused_with_the_least_that_would_do() {
    let image = fs::read(sass_testkit::cubin("tiled_product.cu", "sm_90", &[])).unwrap();
    let old = listings(&image).remove(0);
    let is_chain = |pair: &[Instruction]| {
        pair.iter().all(|it| it.mnemonic() == "FFMA") && depends(&pair[1], &pair[0])
    };
    let at = old.windows(2).position(is_chain).unwrap();
    // With another edit elsewhere, the scheduler has its say too.
    for has_other_edit in [false, true] {
        let with_stall = |stall| {
            edit(&image, "tiled_product", |editor| {
                let ops = find(editor, "");
                state(editor, ops[at], |it| Control { stall, ..it });
                if has_other_edit {
                    editor.insert(Side::Before, ops[ops.len() - 1], "NOP", &[]).unwrap();
                }
            })
        };
        for stall in [1, 3] {
            let refusal = with_stall(stall).unwrap_err();
            assert!(
                refusal.ends_with(&format!("; stall=4 at {:#06x} would do", 16 * at)),
                "{refusal}"
            );
        }
        for stall in [4, 9] {
            let (patch, image) = with_stall(stall).unwrap();
            assert_eq!(listings(&image)[0][at].control, Control { stall, ..old[at].control });
            assert!(patch.repairs().is_empty());
        }
    }
}

#[test]
fn the_compilers_own_control_can_be_stated() {
    for sm in TARGETS {
        let image = product(sm);
        let (_, stated) = edit(&image, PRODUCT, |editor| {
            find(editor, "").into_iter().for_each(|op| state(editor, op, |it| it));
        })
        .unwrap_or_else(|refusal| panic!("{sm}: {refusal}"));
        assert!(stated == image, "{sm}");
    }
}

#[test]
fn a_stated_stall_before_a_wide_product_must_do_for_its_factors() {
    let with_stall = |stall| {
        edit(&product("sm_90"), PRODUCT, |editor| {
            let exit = find(editor, "EXIT")[0];
            let factor = editor.insert(Side::Before, exit, "IMAD R?, R1, R1, RZ", &[]).unwrap();
            let inputs = editor.results(factor).unwrap();
            editor.insert(Side::Before, exit, "IMAD.WIDE R?, R?, 0x4, RZ", &inputs).unwrap();
            editor.set_control(factor, Some(Control { stall, ..Control::default() })).unwrap();
        })
    };
    let refusal = with_stall(3).unwrap_err();
    assert!(refusal.contains("after 3 of the 4 cycles that it may need; stall=4 at"), "{refusal}");
    with_stall(4).unwrap();
}

#[test]
fn stated_control_of_a_new_op_is_kept_or_refused() {
    let image = fs::read(sass_testkit::cubin("tiled_product.cu", "sm_90", &[])).unwrap();
    let old = listings(&image).remove(0);
    let at = old.iter().position(|it| it.mnemonic() == "LDG").unwrap();
    let scoreboard = old[at].control.write_barrier.unwrap();
    let with_reader = |control| {
        edit(&image, "tiled_product", |editor| {
            let load = find(editor, "")[at];
            let loaded = editor.results(load).unwrap();
            let copy = editor.insert(Side::After, load, "MOV R?, R?", &loaded).unwrap();
            editor.set_control(copy, Some(control)).unwrap();
        })
    };
    let refusal = with_reader(Control::default()).unwrap_err();
    assert!(refusal.contains(&format!("; adding wait={scoreboard} at ")), "{refusal}");
    let control =
        Control { stall: 7, yields: true, wait_mask: 1 << scoreboard, ..Control::default() };
    assert_eq!(listings(&with_reader(control).unwrap().1)[0][at + 1].control, control);
}

#[test]
fn control_that_no_word_can_hold_is_turned_down_at_once() {
    edit(&product("sm_90"), PRODUCT, |editor| {
        let (op, plain) = (find(editor, "FFMA")[0], Control::default());
        for (control, why) in [
            (Control { stall: 16, ..plain }, "at most 15"),
            (Control { write_barrier: Some(6), ..plain }, "0 to 5"),
            (Control { stall: 12, ..plain }, "needs a yield"),
            (Control { reuse: 1, yields: true, ..plain }, "rules out reuse"),
            (Control { reuse: 8, ..plain }, "no source in the slot"),
        ] {
            let error = editor.set_control(op, Some(control)).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
        let bits = (0..5).map(|operand| editor.reuse_bit(op, operand).unwrap());
        assert_eq!(Vec::from_iter(bits), [None, Some(1), Some(2), Some(4), None]);
    })
    .unwrap();
}

#[test]
fn the_waits_of_an_erased_instruction_go_to_those_that_need_them() {
    let image = product("sm_90");
    let old = listings(&image).remove(0);
    let is_pure = |it: &Instruction| Semantics::of(it).unwrap().is_pure();
    let waits = |it: &Instruction| it.mnemonic() == "FFMA" && it.control.wait_mask != 0;
    let at =
        old.windows(2).rposition(|it| waits(&it[0]) && is_pure(&it[1]) && !waits(&it[1])).unwrap();
    let (patch, _) = edit(&image, PRODUCT, |editor| {
        let op = find(editor, "")[at];
        let (result, addend) = (editor.results(op).unwrap()[0], editor.inputs(op).unwrap()[2]);
        let text = format!("MOV {}, R?", editor.register(result).unwrap());
        let copy = editor.insert(Side::Before, op, &text, &[addend]).unwrap();
        let copied = editor.results(copy).unwrap()[0];
        editor.replace_uses(result, copied).unwrap();
        editor.erase(op).unwrap();
    })
    .unwrap();
    assert!((1..=2).contains(&patch.repairs().waits), "{}", patch.repairs());
}
