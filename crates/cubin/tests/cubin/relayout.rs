//! Edits that move code. Most put a NOP after each instruction, so that every offset must double.

use std::{fs, process::Command};

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Destination, Editor, Function, Refusal, Relayout};
use sass_testkit::{output_of, tool};

use crate::support::*;

/// The code and places of `function` with a NOP after each instruction. Branches are not fixed.
fn spread(function: Function) -> (Vec<u8>, Vec<Destination>) {
    let words = function.code().chunks(16);
    let offsets = (0..words.len()).map(|index| ByteOffset::of_index(2 * index));
    let places = offsets.map(|entry| Destination { entry, instruction: Some(entry) }).collect();
    (words.flat_map(|word| [word, &NOP].concat()).collect(), places)
}

/// `cubin` with only `name` spread, and with the other wishes of `more`.
fn spread_one(cubin: &Cubin, name: &str, more: Relayout) -> Result<Vec<u8>, Refusal> {
    let (mut editor, function) = (Editor::new(cubin), named(cubin, name));
    let (code, places) = spread(function);
    let outcome = editor.relayout(function, &Relayout { code: &code, places: &places, ..more });
    assert_eq!(editor.is_changed(), outcome.is_ok());
    outcome.map(|()| editor.finish())
}

pub fn spread_all(cubin: &Cubin) -> (Vec<u8>, Vec<Refusal>) {
    let spreads: Vec<_> = cubin.functions().map(spread).collect();
    let mut editor = Editor::new(cubin);
    let refusals = cubin.functions().zip(&spreads).filter_map(|(function, (code, places))| {
        let new = Relayout { code, places, ..Relayout::default() };
        editor.relayout(function, &new).err()
    });
    let refusals = refusals.collect();
    (editor.finish(), refusals)
}

fn doubled(image: &[u8]) -> Vec<u8> {
    let (moved, refusals) = spread_all(&Cubin::parse(image).unwrap());
    assert_eq!(refusals, []);
    moved
}

/// `sources`, compiled with `flags` and linked into one cubin.
fn linked(sources: &[&str], flags: &[&str]) -> Vec<u8> {
    let flags = [&["-rdc=true"], flags].concat();
    let objects = sources.iter().map(|source| sass_testkit::cubin(source, "sm_90", &flags));
    let product = tempfile::NamedTempFile::new().unwrap();
    let mut nvlink = Command::new(tool("nvlink"));
    output_of(nvlink.args(["-arch", "sm_90", "-g", "-o"]).arg(product.path()).args(objects));
    fs::read(product).unwrap()
}

/// The numbers on each line of `dump` that has `marker`, after it.
fn numbers_after(dump: &str, marker: &str) -> Vec<u64> {
    let tails = dump.lines().filter_map(|line| Some(line.split_once(marker)?.1));
    let words = tails.flat_map(|tail| tail.split([' ', ',', '\t']));
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    };
    words.filter_map(number).collect()
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

fn attribute(function: Function, name: &str) -> Vec<u32> {
    let named = function.attributes().filter(|attribute| attribute.kind.name() == Some(name));
    named.flat_map(|attribute| attribute.words()).collect()
}

#[test]
fn symbols_relocations_and_source_lines_follow() {
    let two_units = linked(&["shapes.cu", "infer.cu"], &["-G"]);
    for image in BUILDS.map(build).into_iter().chain([two_units]) {
        let moved = doubled(&image);
        let (old, new) = (Cubin::parse(&image).unwrap(), Cubin::parse(&moved).unwrap());
        for (before, after) in old.symbols().iter().zip(new.symbols()) {
            let scale = 1 + u64::from(before.section.and_then(|it| old.function_in(it)).is_some());
            assert_eq!((before.value * scale, before.size * scale), (after.value, after.size));
        }
        for section in new.sections().iter().map(|section| section.index) {
            let targets = |cubin: &Cubin, scale: u32| -> Vec<_> {
                let targets = cubin.relocations(section).map(|it| cubin.code_target(section, &it));
                targets.flatten().map(|(to, offset)| (to.index(), offset.0 * scale)).collect()
            };
            assert_eq!(targets(&old, 2), targets(&new, 1));
        }
        for (before, after) in old.functions().zip(new.functions()) {
            assert!(after.code() == spread(before).0);
            assert!(
                before
                    .relocations()
                    .map(|it| it.offset * 2)
                    .eq(after.relocations().map(|it| it.offset))
            );
            for index in 0..before.code().len() / 16 {
                let moved = after.source_location(ByteOffset::of_index(2 * index));
                assert_eq!(before.source_location(ByteOffset::of_index(index)), moved);
            }
        }
    }
}

#[test]
fn cuobjdump_sees_every_offset_doubled() {
    let markers = ["address_range:", "initial_location:", "advance_loc4 delta", "Targets:"];
    for image in BUILDS.map(build) {
        let [before, after] = [&image, &doubled(&image)].map(|it| {
            let dump = nvidia("cuobjdump", &["-elf"], it);
            let dump = dump.replace("_OFFSETS\n\tFormat:\tEIFMT_SVAL\n\tValue:", "_OFFSETS");
            let live_ranges = numbers_after(&dump, "(reg: ");
            let bounds = live_ranges.chunks(3).flat_map(|range| range[1..].to_vec());
            let others =
                markers.iter().chain(&["_OFFSETS"]).flat_map(|it| numbers_after(&dump, it));
            others.chain(bounds).collect::<Vec<_>>()
        });
        assert!(before.len() > 8);
        assert_eq!(before.iter().map(|offset| offset * 2).collect::<Vec<_>>(), after);
    }
}

#[test]
fn the_register_map_of_an_asynchronous_barrier_follows() {
    let source = r#"extern "C" __global__ void waits(unsigned long long *barrier, int *done) {
      asm volatile("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 1;" : "=l"(barrier[1]) : "r"(*done));
      for (int i = 0; i < 2; i++)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done[i]) : "l"(barrier), "l"(barrier[1]));
    }"#;
    for sm in ["sm_80", "sm_120"] {
        let path = sass_testkit::nvcc_text("waits.cu", source, &["-cubin", "-arch", sm]);
        let image = fs::read(path).unwrap();
        let [mut before, after] = [&image, &doubled(&image)]
            .map(|it| attribute(named(&Cubin::parse(it).unwrap(), "waits"), "INSTR_REG_MAP"));
        assert!(!before.is_empty(), "{sm}");
        before.iter_mut().step_by(3).for_each(|offset| *offset *= 2);
        assert_eq!(before, after, "{sm}");
    }
}

#[test]
fn each_unit_keeps_its_line_program() {
    let moved = doubled(&linked(&["shapes.cu", "infer.cu"], &["-G"]));
    let cubin = Cubin::parse(&moved).unwrap();
    let data = |id: gimli::SectionId| cubin.section_named(id.name()).map_or(&[][..], |it| it.data);
    let load = |id| Ok::<_, ()>(gimli::EndianSlice::new(data(id), gimli::LittleEndian));
    let dwarf = gimli::Dwarf::load(load).unwrap();
    let (mut units, mut starts) = (dwarf.units(), Vec::new());
    while let Some(header) = units.next().unwrap() {
        let program = dwarf.unit(header).unwrap().line_program.unwrap();
        starts.push((program.header().offset().0, 4 + program.header().unit_length()));
    }
    let [(0, first_len), (second, _)] = starts[..] else { panic!("{starts:?}") };
    assert_eq!(second, first_len);
}

#[test]
fn segments_cover_the_same_sections() {
    for image in [PLAIN, DEBUG].map(build) {
        let covered = |image: &[u8]| -> Vec<Vec<u32>> {
            let cubin = Cubin::parse(image).unwrap();
            let headers = (0..get(image, (0x38, 2))).map(|nth| get(image, (0x20, 8)) + 56 * nth);
            let covered = headers.map(|header| {
                let [start, size] =
                    [8, 32].map(|at| get(image, (header as usize + at, 8)) as usize);
                let inside = cubin.sections().iter().filter(|it| {
                    it.file_range().start >= start && it.file_range().end <= start + size
                });
                inside.map(|section| section.index.0).collect()
            });
            covered.collect()
        };
        assert_eq!(covered(&image), covered(&doubled(&image)));
    }
}

#[test]
fn jump_tables_and_call_tables_follow() {
    for (source, name, kept) in [(JUMP_TABLE, "jump_table", 0), (PLAIN, "calls_through_pointer", 2)]
    {
        let bank = |image: &[u8]| {
            words(named(&Cubin::parse(image).unwrap(), name).constant_bank(2).unwrap().data)
        };
        let image = build(source);
        let mut expected = bank(&image);
        expected[kept..].iter_mut().for_each(|entry| *entry *= 2);
        assert_eq!(bank(&doubled(&image)), expected);
    }
}

#[test]
fn of_two_equal_tables_in_a_caller_s_bank_only_the_one_that_is_read_follows() {
    let image = linked(&["called_jump_table.ptx"], &[]);
    let cubin = Cubin::parse(&image).unwrap();
    let bank = |cubin: &Cubin| words(named(cubin, "calls_both").constant_bank(2).unwrap().data);
    let refusal = spread_one(&cubin, "first", Relayout::default()).unwrap_err();
    assert!(refusal.to_string().contains("jump table"), "{refusal}");

    let more = Relayout { table_reads: &[-0x7ff0], ..Relayout::default() };
    let moved = spread_one(&cubin, "first", more).unwrap();
    let mut expected = bank(&cubin);
    assert_eq!(expected[..4], expected[4..]);
    expected[4..].iter_mut().for_each(|entry| *entry *= 2);
    assert_eq!(bank(&Cubin::parse(&moved).unwrap()), expected);
}

#[test]
fn erased_instructions_take_their_records_along() {
    let image = build(RELOCATABLE);
    let cubin = Cubin::parse(&image).unwrap();
    let function = named(&cubin, "calls_printf");
    let erased = Destination { entry: ByteOffset(0), instruction: None };
    let (code, places) = ([NOP, EXIT].concat(), vec![erased; function.code().len() / 16]);
    let new_exits = &[ByteOffset(0x10)];
    let mut editor = Editor::new(&cubin);
    let new = Relayout { code: &code, places: &places, new_exits, ..Relayout::default() };
    editor.relayout(function, &new).unwrap();
    let moved = editor.finish();
    nvidia("nvdisasm", &[], &moved);

    let moved = Cubin::parse(&moved).unwrap();
    let after = named(&moved, "calls_printf");
    assert!(function.relocations().count() > 0 && after.relocations().count() == 0);
    assert_eq!(attribute(after, "EXIT_INSTR_OFFSETS"), [0x10]);
}

#[test]
fn registers_and_stack_grow_for_the_kernels_that_call() {
    let image = build(DEBUG);
    let old = Cubin::parse(&image).unwrap();
    let more = Relayout { registers: Some(100), extra_stack: 32, ..Relayout::default() };
    let moved = spread_one(&old, "_Z5twicei", more).unwrap();
    let new = Cubin::parse(&moved).unwrap();
    let needs = |cubin: &Cubin, name| {
        let function = named(cubin, name);
        (function.register_count().unwrap(), function.stack_size().unwrap())
    };
    let (_, stack) = needs(&old, "calls_through_pointer");
    assert_eq!(needs(&new, "calls_through_pointer"), (100, stack + 32));
    assert_eq!(needs(&new, "rotates"), needs(&old, "rotates"));
    assert_eq!(named(&new, "_Z5twicei").frame_size(), Some(32));
    assert_eq!(get(&moved, field(&moved, ".text.calls_through_pointer", (47, 1))), 100);
}

#[test]
fn a_cubin_with_no_calling_convention_is_given_no_stack() {
    let abi_version = (8, 1);
    let image = with(&build(BOUNDED), &[(abi_version, 2)]);
    let cubin = Cubin::parse(&image).unwrap();
    let spread = |extra_stack| {
        spread_one(&cubin, "full_block", Relayout { extra_stack, ..Relayout::default() })
    };
    assert!(spread(0).is_ok());
    assert!(spread(16).unwrap_err().to_string().contains("keeps none in R1"));
}

#[test]
fn what_cannot_follow_refuses_the_move_by_name() {
    let image = build(BOUNDED);
    let first_attribute = |section| (start(&image, section) + 1, 1);
    let section_name = get(&image, field(&image, ".nv.callgraph", NAME));
    for (changes, registers, message) in [
        (vec![], 65, "65 registers pass the 64 that launch bounds allow"),
        (vec![(first_attribute(".nv.info.full_block"), 0xee)], 0, "attribute 0xee is unknown"),
        (vec![(first_attribute(".nv.info"), 0x1c)], 0, "(EIATTR_EXIT_INSTR_OFFSETS) is unknown"),
        (vec![(field(&image, ".nv.callgraph", NAME), section_name + 3)], 0, "(.callgraph) may"),
        (vec![((start(&image, ".debug_frame") + 4, 8), 1 << 40)], 0, "(.debug_frame) may hold"),
    ] {
        let bent = with(&image, &changes);
        let more = Relayout { registers: Some(registers), ..Relayout::default() };
        let refusal = spread_one(&Cubin::parse(&bent).unwrap(), "full_block", more).unwrap_err();
        assert!(refusal.to_string().contains(message), "{refusal} should say: {message}");
    }
}
