//! Files that are broken, or bent to hide code.

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Error, FunctionKind};

use crate::{relayout::spread_all, support::*};

const CODE: &str = ".text.rotates";

#[test]
fn code_is_found_whatever_its_section_is_called() {
    let image = build(PLAIN);
    let code = Cubin::parse(&image).unwrap().section_named(CODE).unwrap().data;
    let name_of = |section| (field(&image, CODE, NAME), get(&image, field(&image, section, NAME)));
    let no_flags = (field(&image, CODE, FLAGS), 0);
    let as_second_copy = (field(&image, CODE, FLAGS), 0x1000_0000);
    let [no_type, no_symbol] = [1, 2].map(|width| ((symbol(&image, "rotates") + 4, width), 0));
    for (changes, name, kind) in [
        (vec![name_of(".text.divides")], "rotates", FunctionKind::Kernel),
        (vec![name_of(".nv.global.init"), no_flags], "rotates", FunctionKind::Kernel),
        (vec![name_of(".debug_frame"), as_second_copy], "rotates", FunctionKind::Kernel),
        (vec![name_of(".debug_frame"), no_symbol], ".debug_frame", FunctionKind::Device),
        (vec![name_of(".debug_frame"), no_flags, no_type], "rotates", FunctionKind::Kernel),
        (vec![no_flags, no_symbol], "rotates", FunctionKind::Device),
    ] {
        let bent = with(&image, &changes);
        let cubin = Cubin::parse(&bent).unwrap();
        let function = named(&cubin, name);
        assert_eq!((cubin.functions().len(), function.code(), function.kind()), (10, code, kind));
    }
}

#[test]
fn each_fault_is_named_with_its_place() {
    let image = build(PLAIN);
    let code = |which| field(&image, CODE, which);
    let (kernel, info) = (symbol(&image, "rotates"), start(&image, ".nv.info.rotates"));
    let relocation = start(&image, ".rela.nv.constant4");
    let filled = field(&image, ".rela.nv.constant4", (44, 4));
    let index = Cubin::parse(&image).unwrap().section_named(CODE).unwrap().index;
    for (change, message) in [
        (((0x12, 2), 62), "not a cubin"),
        (((0x28, 8), 0), "header: there is no section table"),
        (((0x3a, 2), 40), "section table: its entries have 40 bytes"),
        (((0x3c, 2), 0xfff0), "truncated cubin: the section table ends at"),
        (((0x3e, 2), 999), "header: section 999 is no table of names"),
        ((field(&image, ".shstrtab", TYPE), 1), "header: section 1 is no table of names"),
        ((field(&image, ".nv.global.init", FLAGS), 0x1000_0003), "but the first refers to it"),
        ((field(&image, ".strtab", TYPE), 1), "(.symtab): it has no names"),
        ((code(NAME), 1 << 30), "its name is outside the table"),
        ((code(SIZE), u64::MAX), "truncated cubin: section"),
        ((code(SIZE), 0x200), "it overlaps section"),
        ((code(OFFSET), 0x10), "(.text.rotates): it overlaps the header"),
        ((code(SIZE), 0x20), "they are executable, but in no section"),
        ((code(TYPE), 8), "(.text.rotates): it is code, but the file does not hold its bytes"),
        ((code(TYPE), 4), "(.text.rotates): it is both code and a table"),
        (((kernel + 8, 8), 0x10), "(.text.rotates): function rotates starts at 0x10"),
        (((kernel + 6, 2), 999), "its section does not exist"),
        ((field(&image, ".nv.callgraph", TYPE), 2), "it is a second symbol table"),
        (((info + 2, 2), 0xffff), "(.nv.info.rotates): the attribute at 0x0 is malformed"),
        (((relocation + 12, 4), 999), "its symbol 999 does not exist"),
        (((relocation, 8), 0x999), "(.rela.nv.constant4): relocation at 0x999: it lies outside"),
        ((filled, 3), "it changes a table that describes the file"),
        ((filled, index.0.into()), "its type 2 may put any instruction in the code"),
    ] {
        let error = Cubin::parse(&with(&image, &[change])).unwrap_err().to_string();
        assert!(error.contains(message), "{error} should say: {message}");
    }
}

#[test]
fn a_relocation_may_turn_a_yield_into_a_nop_and_into_nothing_else() {
    let image = build(("called_jump_table.ptx", "sm_80", &["-rdc=true"]));
    let cubin = Cubin::parse(&image).unwrap();
    let table = cubin.section_named(".rela.text.first").unwrap().file_range();
    let entry = table.step_by(24).find(|entry| get(&image, (entry + 8, 4)) == 68).unwrap();
    for change in [((entry + 12, 4), 1), ((entry + 16, 8), 0x192)] {
        let error = Cubin::parse(&with(&image, &[change])).unwrap_err().to_string();
        assert!(error.contains("its type 68 may put any instruction"), "{error}");
    }
}

#[test]
fn names_that_share_their_bytes_cannot_make_the_work_quadratic() {
    let names = [vec![b'a'; 1 << 20], vec![0]].concat();
    let symbols = (1..100_000).flat_map(|name| with(&[0; 24], &[((0, 4), name)])).collect();
    let image = with_contents(&build(JUMP_TABLE), [(".strtab", names), (".symtab", symbols)]);
    let error = Cubin::parse(&image).unwrap_err().to_string();
    assert!(error.contains("far longer than the table that holds them"), "{error}");
}

#[test]
fn a_line_table_is_read_up_to_its_limit() {
    let image = build(RELOCATABLE);
    let old = Cubin::parse(&image).unwrap();
    let first_line =
        |cubin: &Cubin| Some(named(cubin, "rotates").source_location(ByteOffset(0))?.line);
    // Each of these bytes is a row of its own, after those of the real table.
    let mut lines = old.section_named(".debug_line").unwrap().data.to_vec();
    lines.resize(20 << 20, 0x0f);
    let lines = with(&lines, &[((0, 4), lines.len() as u64 - 4)]);
    let long = with_contents(&image, [(".debug_line", lines.clone())]);
    assert_eq!(first_line(&Cubin::parse(&long).unwrap()), Some(8));
    let long_header = with_contents(&image, [(".debug_line", with(&lines, &[((6, 4), 5 << 20)]))]);
    assert_eq!(first_line(&Cubin::parse(&long_header).unwrap()), None);
}

#[test]
fn a_cut_file_is_an_error() {
    let image = build(JUMP_TABLE);
    for len in 0..image.len() - 1 {
        let error = Cubin::parse(&image[..len]).unwrap_err();
        assert!(matches!(error, Error::NotACubin | Error::Truncated { .. }), "{len}: {error}");
    }
}

#[test]
fn what_is_read_despite_random_damage_is_written_with_the_same_functions() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut written = 0;
    for image in BUILDS.map(build) {
        let tables = get(&image, (0x28, 8)) as usize;
        for _ in 0..200 {
            let mut bent = image.clone();
            for from in [0, 0, tables] {
                bent[random.usize(from..image.len())] = random.u8(..);
            }
            let Ok(cubin) = Cubin::parse(&bent) else { continue };
            let (moved, _) = spread_all(&cubin);
            let moved = Cubin::parse(&moved).unwrap();
            assert!(
                moved.functions().map(|it| it.name()).eq(cubin.functions().map(|it| it.name()))
            );
            written += 1;
        }
    }
    assert!(written > 300, "{written}");
}
