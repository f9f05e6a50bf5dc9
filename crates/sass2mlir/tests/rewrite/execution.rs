//! Kernels before and after a pass, in the emulator.

use sass_common::ByteOffset;
use sass_cubin::Cubin;
use sass_ir::{Editor, Side};
use sass_isa::{Catalog, Value, Word};
use sass_signatures::Rules;
use sass_verify::{Cause, Location};

use crate::{
    listings,
    rig::{KERNELS, Rig, THREADS, edit, find, named, small},
    source,
};

const TARGETS: [&str; 10] =
    ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_103", "sm_107", "sm_110", "sm_120"];

const COUNT: &str = "name = 'count'";
const BOUNDS: &str = "name = 'bounds'";
const DETOUR: &str = "name = 'replace'\npattern = 'IMAD {d}, {a}, R{b}, {c}'\n\
                      with = ['MOV {t}, R{b}', 'IMAD {d}, {a}, {t}, {c}']";

/// Applies `passes` in turn, each of which must change the code and none of the results.
fn keeps_results(rig: &mut Rig, sm: &str, passes: &[&str]) -> Vec<u8> {
    let original = small(sm);
    let mut image = original.clone();
    for pass in passes {
        image = rig.apply(pass, &image).expect(sm).cubin.expect(pass);
    }
    for kernel in KERNELS {
        let expected = rig.launch(&original, kernel).expect(sm);
        assert!(expected.iter().any(|&word| word != 0));
        assert_eq!(rig.launch(&image, kernel), Ok(expected), "{kernel} for {sm}: {passes:?}");
    }
    image
}

#[test]
fn every_table_from_turing_on_is_a_target() {
    let tables = std::fs::read_dir(sass_testkit::repository("opcode-tables")).unwrap();
    let names = tables.map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names = names.filter_map(|it| Some(it.strip_suffix(".table")?.to_owned()));
    // Passes edit no older code.
    let is_old = |name: &str| name.parse::<sass_common::Sm>().unwrap().is_before_turing();
    assert_eq!(names.find(|it| !TARGETS.contains(&it.as_str()) && !is_old(it)), None);
}

#[test]
fn pad_keeps_results() {
    let mut rig = Rig::new();
    TARGETS.into_iter().for_each(|sm| _ = keeps_results(&mut rig, sm, &["name = 'pad'"]));
}

#[test]
fn count_keeps_results_and_counts_each_thread() {
    let mut rig = Rig::new();
    for sm in TARGETS {
        keeps_results(&mut rig, sm, &[COUNT]);
        let outcome = rig.apply(&format!("{COUNT}\nfn = ['has_no_register']"), &small(sm)).unwrap();
        rig.launch(&outcome.cubin.unwrap(), "has_no_register").unwrap();
        // All threads run each block once, but for the loop's two turns.
        let counts = rig.counts(&outcome.counters);
        let times =
            |runs: u32| counts.iter().filter(|&&it| it == u64::from(runs * THREADS)).count();
        assert_eq!((times(1) + 1, times(2)), (counts.len(), 1), "{sm}: {counts:?}");
    }
}

#[test]
fn count_finds_registers_in_the_compiler_s_own_helpers() {
    let image = std::fs::read(sass_testkit::cubin("infer.cu", "sm_90", &["-rdc=true"])).unwrap();
    let outcome = Rig::new().apply(COUNT, &image).unwrap();
    assert!(outcome.counters.iter().any(|it| it.function.contains("slowpath")));
}

#[test]
fn replace_computes_what_it_is_told() {
    let mut rig = Rig::new();
    let skew = "name = 'replace'\npattern = 'STG{m} {a}, {v}'\n\
                with = ['IADD3 {t}, PT, PT, {v}, 0x7, RZ', 'STG{m} {a}, {t}']";
    for sm in TARGETS {
        keeps_results(&mut rig, sm, &[DETOUR]);
        let (original, kernel) = (small(sm), "has_no_register");
        let skewed = rig.apply(skew, &original).expect(sm).cubin.unwrap();
        let expected =
            rig.launch(&original, kernel).unwrap().into_iter().map(|it| it.wrapping_add(7));
        assert_eq!(rig.launch(&skewed, kernel), Ok(expected.collect()), "{sm}");
    }
}

#[test]
fn blacklist_silences_what_matches_and_nothing_else() {
    let rule = "version = 1\n[[rule]]\nid = 'barrier'\ndescription = 'x'\nreference = 'x'\n\
                [[rule.case]]\nlevel = 'match'\nmessage = 'x'\nwhen.kind = 'barrier'";
    let (mut rig, rules) = (Rig::new(), Rules::load(&[source(rule)], &[]).unwrap());
    for sm in TARGETS {
        let original = small(sm);
        let image = rig.apply_with("name = 'blacklist'", &original, &rules).unwrap().cubin.unwrap();
        for kernel in KERNELS {
            let before = rig.launch(&original, kernel).unwrap();
            let expected = if kernel == "shares" { vec![0; before.len()] } else { before };
            assert_eq!(rig.launch(&image, kernel), Ok(expected), "{kernel} for {sm}");
        }
    }
}

#[test]
fn passes_stack_in_any_order() {
    let mut rig = Rig::new();
    for sm in ["sm_80", "sm_90", "sm_120"] {
        for passes in [[COUNT, BOUNDS, DETOUR], [DETOUR, DETOUR, BOUNDS], [BOUNDS, BOUNDS, COUNT]] {
            keeps_results(&mut rig, sm, &passes);
        }
    }
}

#[test]
fn a_kernel_at_its_launch_bounds_lends_registers_through_the_stack() {
    let (original, counted) = (small("sm_90"), keeps_results(&mut Rig::new(), "sm_90", &[COUNT]));
    let [old, new] = [&original, &counted].map(|image| Cubin::parse(image).unwrap());
    let [old, new] = [&old, &new].map(|cubin| named(cubin, "has_no_register"));
    assert_eq!(new.register_count(), old.register_count());
    let code = &listings(&counted)[new.index()];
    let stores = code.iter().filter(|it| it.mnemonic() == "STL").flat_map(|it| it.addresses());
    let depth = stores.map(|address| -address.offset).max().unwrap();
    let room = new.stack_size().unwrap() - old.stack_size().unwrap();
    assert!(0 < depth && depth <= room.into(), "{depth} bytes are used, and {room} given");
}

#[test]
fn one_pass_edits_probes_and_adds_an_exit() {
    let (mut rig, original) = (Rig::new(), small("sm_90"));
    let change = |editor: &mut Editor| {
        let store = find(editor, "STG")[0];
        let inputs = editor.inputs(store).unwrap();
        let (last, line) = (inputs.len() - 1, "IADD3 R?, R?, 0x7, RZ");
        let sum = editor.insert(Side::Before, store, line, &inputs[last..]).unwrap();
        let sum = editor.results(sum).unwrap()[0];
        editor.set_input(store, last, sum).unwrap();
        let is = |relation| format!("S2R T0, SR_TID.X; ISETP.{relation}.AND Q0, PT, T0, 0x14, PT");
        editor.add_probe(Side::Before, store, format!("{}; @Q0 EXIT", is("GT")), None).unwrap();
        editor.add_probe(Side::Before, store, is("EQ"), Some("NOP".into())).unwrap();
    };
    let (_, image) = edit(&original, "has_no_register", change).unwrap();
    let mut expected = rig.launch(&original, "has_no_register").unwrap();
    expected.iter_mut().for_each(|word| *word = word.wrapping_add(7));
    expected[20..].fill(0);
    assert_eq!(rig.launch(&image, "has_no_register"), Ok(expected));
}

#[test]
fn a_probe_branches_to_a_block_of_the_function() {
    let (mut rig, original) = (Rig::new(), small("sm_90"));
    let change = |editor: &mut Editor| {
        let store = find(editor, "STG")[0];
        let block = editor.block_of(store).unwrap();
        let again = find(editor, "@").into_iter().rfind(|&it| editor.names_place(it).unwrap());
        editor
            .add_probe(Side::Before, again.unwrap(), format!("BRA ^bb{}", block.0), None)
            .unwrap();
    };
    let (_, image) = edit(&original, "has_no_register", change).unwrap();
    // The loop now ends after its first turn.
    let (input, results) = (rig.input(), rig.launch(&image, "has_no_register").unwrap());
    for (thread, result) in results.into_iter().enumerate() {
        let mut held = input[thread..][..26].to_vec();
        (0..26).for_each(|i| held[i] = held[i].wrapping_mul(held[(i + 1) % 26]).wrapping_add(3));
        assert_eq!(result, held.into_iter().fold(0, |sum, it| sum ^ it));
    }
}

/// The fault that is put back: a pass starts its stack slots just below the stack pointer, where the
/// pass before it has its own.
#[test]
fn the_checker_catches_a_spill_to_an_earlier_pass_s_slot() {
    let (mut rig, kernel) = (Rig::new(), "has_no_register");
    let borrow = |editor: &mut Editor| {
        for op in find(editor, "IMAD R") {
            for (index, input) in editor.inputs(op).unwrap().into_iter().enumerate().take(2) {
                let copy = editor.insert(Side::Before, op, "MOV R?, R?", &[input]).unwrap();
                let copy = editor.results(copy).unwrap()[0];
                editor.set_input(op, index, copy).unwrap();
            }
        }
    };
    let (_, once) = edit(&small("sm_90"), kernel, borrow).unwrap();
    let (patch, twice) = edit(&once, kernel, borrow).unwrap();

    let cubin = Cubin::parse(&twice).unwrap();
    let (table, function) = (Catalog::builtin().table(cubin.sm()).unwrap(), named(&cubin, kernel));
    let raise = |(index, word)| {
        let offset = ByteOffset::of_index(index);
        let mut instruction = table.decode(word, offset).unwrap();
        let is_spill = ["STL", "LDL"].contains(&instruction.mnemonic());
        for term in instruction.terms.iter_mut().filter(|_| is_spill) {
            if let Value::Integer(slot @ ..-0x10) = &mut term.value {
                *slot += 0x10;
            }
        }
        table.encode(&instruction, offset).unwrap().to_bytes()
    };
    let code: Vec<_> = Word::all(function.code()).enumerate().flat_map(raise).collect();
    let mut writer = sass_cubin::Editor::new(&cubin);
    writer.overwrite(function, &code).unwrap();
    let faulty = writer.finish();
    assert_ne!(rig.launch(&faulty, kernel), rig.launch(&twice, kernel));

    let (before, after) = (Cubin::parse(&once).unwrap(), Cubin::parse(&faulty).unwrap());
    let found = sass_rewrite::new_hazards(table, named(&before, kernel), &patch, &after).hazards;
    let causes: Vec<_> = found.iter().map(|it| it.cause).collect();
    assert_eq!(causes.first(), Some(&Cause::Overwritten(Location::Stack(-4))));
}
