//! What the reader says about sound files.

use sass_common::ByteOffset;
use sass_cubin::{Cubin, FunctionKind, Header, image_len};

use crate::support::*;

#[test]
fn the_target_has_its_letter() {
    for sm in ["sm_75", "sm_90", "sm_90a", "sm_100f", "sm_120a"] {
        let image = build(("jump_table.ptx", sm, &[]));
        assert_eq!(Cubin::parse(&image).unwrap().sm().to_string(), sm);
    }
}

#[test]
fn the_older_abi_keeps_the_target_in_the_low_byte() {
    let flags = 0x5a_0d5a;
    let changes = [((7, 1), 0x33), ((8, 1), 7), ((0x14, 4), 0x80), ((0x30, 4), flags)];
    let image = with(&build(JUMP_TABLE), &changes);
    assert_eq!(Header::sniff(&image).unwrap().abi, 7);
    assert_eq!(Cubin::parse(&image).unwrap().sm().to_string(), "sm_90a");
}

#[test]
fn an_image_knows_its_length() {
    let image = build(PLAIN);
    assert_eq!(image_len(&[&image, &b"more"[..]].concat()), Ok(image.len()));
    let short = &image[..image.len() - 1];
    assert_eq!(image_len(short), Ok(short.len()));
    assert_eq!(Cubin::parse(short).unwrap().functions().len(), 10);
}

#[test]
fn kernels_device_functions_and_helpers_are_told_apart() {
    let image = build(RELOCATABLE);
    let cubin = Cubin::parse(&image).unwrap();
    assert!(cubin.header().relocatable);
    assert_eq!(named(&cubin, "divides").kind(), FunctionKind::Kernel);
    assert_eq!(named(&cubin, "_Z5twicei").kind(), FunctionKind::Device);
    assert_eq!(named(&cubin, "__cuda_sm20_rem_s64").kind(), FunctionKind::Helper);

    let image = build(PLAIN);
    let cubin = Cubin::parse(&image).unwrap();
    let inside = |name| named(&cubin, name).subroutines().map(|it| (it.name, it.kind));
    let device = FunctionKind::Device;
    assert!(inside("calls_through_pointer").eq([("_Z5twicei", device), ("_Z6squarei", device)]));
    assert!(inside("divides").any(|it| it == ("__cuda_sm20_rem_s64", FunctionKind::Helper)));
}

#[test]
fn a_jump_table_is_in_the_attributes_and_in_the_bank() {
    let image = build(JUMP_TABLE);
    let cubin = Cubin::parse(&image).unwrap();
    let function = named(&cubin, "jump_table");
    let [branch] = &function.indirect_branches()[..] else { panic!("not one branch") };
    let table: Vec<_> = branch.targets.iter().flat_map(|it| it.0.to_le_bytes()).collect();
    assert_eq!((branch.targets.len(), function.constant_bank(2).unwrap().data), (4, &table[..]));
}

#[test]
fn bounds_and_parameters_are_as_declared() {
    let image = build(BOUNDED);
    let cubin = Cubin::parse(&image).unwrap();
    let full = named(&cubin, "full_block");
    assert_eq!(full.launch_bounds().max_threads, Some([32, 32, 1]));
    let parameters = full.parameters().into_iter().map(|it| (it.offset, it.size));
    assert!(parameters.eq([(0x160, 4), (0x168, 16)]));
    for (name, limits) in [
        ("full_block", (64, 64)),
        ("exact_block", (168, 168)),
        ("few_registers", (40, 40)),
        ("unbounded", (255, 64)),
    ] {
        let kernel = named(&cubin, name);
        assert_eq!((kernel.register_limit(), kernel.safe_register_limit()), limits, "{name}");
    }
}

#[test]
fn source_lines_are_those_of_nvdisasm() {
    for image in [build(DEBUG), build(RELOCATABLE)] {
        let cubin = Cubin::parse(&image).unwrap();
        let (mut function, mut expected, mut compared) = (None, None, 0);
        for line in nvidia("nvdisasm", &["-c", "-g"], &image).lines().map(str::trim) {
            if let Some(name) = line.strip_prefix(".text.") {
                (function, expected) = (Some(named(&cubin, name.trim_end_matches(':'))), None);
            } else if let Some(place) = line.strip_prefix("//## File \"") {
                expected = Some(place.replace("\", line ", ":"));
            } else if let Some((offset, _)) =
                line.strip_prefix("/*").and_then(|it| it.split_once('*'))
                && let Some(expected) = expected.take()
            {
                let offset = ByteOffset(u32::from_str_radix(offset, 16).unwrap());
                let location = function.unwrap().source_location(offset);
                assert_eq!(location.map(|it| it.to_string()), Some(expected));
                compared += 1;
            }
        }
        assert!(compared > 30, "{compared}");
    }
}

#[test]
fn names_may_be_long() {
    let name = "k".repeat(20_000);
    let text = format!(".version 8.0\n.target sm_75\n.visible .entry {name}() {{ ret; }}");
    let path = sass_testkit::nvcc_text("long.ptx", &text, &["-cubin", "-arch", "sm_90"]);
    let image = std::fs::read(path).unwrap();
    assert_eq!(named(&Cubin::parse(&image).unwrap(), &name).kind(), FunctionKind::Kernel);
}

#[test]
fn sections_may_outnumber_the_header_s_count() {
    const COUNT: usize = 70_000;
    let old = build(JUMP_TABLE);
    let (table, count) = (get(&old, (0x28, 8)) as usize, get(&old, (0x3c, 2)) as usize);
    let code = field(&old, ".text.jump_table", NAME).0;
    let (kernel, symbols) = (symbol(&old, "jump_table"), start(&old, ".symtab"));

    // The code moves to the last header, which only a table of wide indices can name.
    let mut wide = vec![0; 4 * Cubin::parse(&old).unwrap().symbols().len()];
    set(&mut wide, ((kernel - symbols) / 24 * 4, 4), COUNT as u64 - 1);
    let mut headers = old[table..][..64 * count].to_vec();
    headers[code - table..][..64].fill(0);
    headers.resize(64 * (COUNT - 2), 0);
    let shape = [(TYPE, 18), (OFFSET, old.len() as u64), (SIZE, wide.len() as u64), ((40, 4), 3)];
    headers.extend(with(&[0; 64], &shape).iter().chain(&old[code..][..64]));
    let headers = with(&headers, &[(SIZE, COUNT as u64), ((40, 4), get(&old, (0x3e, 2)))]);
    let table = (old.len() + wide.len()) as u64;
    let changes = [((0x28, 8), table), ((0x3c, 4), 0xffff_0000), ((kernel + 6, 2), 0xffff)];
    let image = [with(&old, &changes), wide, headers].concat();

    let cubin = Cubin::parse(&image).unwrap();
    let function = named(&cubin, "jump_table");
    assert_eq!((function.section().index.0, function.kind()), (69_999, FunctionKind::Kernel));
}
