//! Plain SASS is exact, and edits of it compute what they say.

use std::fs;

use sass_cubin::{Cubin, Editor};
use sass_ir::Assembly;
use sass_isa::Catalog;
use sass_rewrite::new_hazards;
use sass2mlir::{Inputs, Session, disasm};

use crate::{
    cases, fits, listings,
    rig::{KERNELS, Rig, small},
    roundtrip::random_samples,
    samples, source,
};

pub fn print(image: &[u8], function: &str) -> String {
    let (mut inputs, mut text) = (Inputs::default(), Vec::new());
    inputs.add_bytes("cubin", image.to_vec());
    let (format, functions) = (disasm::Format::Asm, vec![function.into()]);
    let options = disasm::Options { format, functions, ..Default::default() };
    disasm::disasm(&Session::default(), &inputs, &options, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// `image` with the functions of `text`. Its code is checked for hazards if `is_checked`.
pub fn assemble(text: &str, image: &[u8], is_checked: bool) -> Result<Vec<u8>, String> {
    let (cubin, source) = (Cubin::parse(image).unwrap(), source(text));
    let table = Catalog::builtin().table(cubin.sm()).unwrap();
    let assembly = Assembly::parse(&source).map_err(|it| it.to_string())?;
    let mut patches = Vec::new();
    for (index, header) in assembly.headers().iter().enumerate() {
        let named = cubin.indices_named(&header.name).get(header.namesake.unwrap_or(0));
        let target = cubin.function(*named.ok_or("test: no such function")?).unwrap();
        let assembled = assembly.lower(index, table, target).map_err(|it| it.to_string())?;
        patches.extend(assembled.patch.map(|patch| (target, patch)));
    }
    let mut editor = Editor::new(&cubin);
    for (target, patch) in &patches {
        patch.store(&mut editor, *target).map_err(|it| format!("test: {it}"))?;
    }
    let patched = editor.finish();
    for (target, patch) in patches.iter().filter(|_| is_checked) {
        let hazards = new_hazards(table, *target, patch, &Cubin::parse(&patched).unwrap()).hazards;
        hazards.first().map_or(Ok(()), |hazard| Err(hazard.to_string()))?;
    }
    Ok(patched)
}

fn zeroed(image: &[u8]) -> Vec<u8> {
    let cubin = Cubin::parse(image).unwrap();
    let mut editor = Editor::new(&cubin);
    cubin.functions().for_each(|it| editor.overwrite(it, &vec![0; it.code().len()]).unwrap());
    editor.finish()
}

fn code(image: &[u8]) -> Vec<Vec<u8>> {
    Cubin::parse(image).unwrap().functions().map(|it| it.code().to_vec()).collect()
}

/// `text` with each line that holds an instruction changed by `change`.
pub fn each_instruction(text: &str, change: impl Fn(&str) -> String) -> String {
    let line = |it: &str| if it.starts_with("  /*") { change(it) } else { it.into() };
    text.lines().map(|it| line(it) + "\n").collect()
}

#[test]
fn the_text_alone_rebuilds_compiled_code() {
    for (name, image) in samples() {
        let text = print(&image, "*");
        assert!(!text.contains(".word"), "{name}");
        let rebuilt = assemble(&text, &zeroed(&image), false).unwrap_or_else(|it| panic!("{it}"));
        assert!(code(&rebuilt) == code(&image), "{name}");
        assert!(assemble(&text, &image, true).unwrap() == image, "{name}");
    }
}

#[test]
fn the_text_alone_rebuilds_random_code() {
    for (name, image) in random_samples() {
        let rebuilt = assemble(&print(&image, "*"), &zeroed(&image), false);
        assert!(code(&rebuilt.unwrap_or_else(|it| panic!("{it}"))) == code(&image), "{name}");
    }
}

#[test]
fn labels_symbols_and_tables_follow_their_lines() {
    for (name, image) in samples() {
        let text = each_instruction(&print(&image, "*"), |it| format!("NOP\n{it}"));
        let edited = assemble(&text, &image, true).unwrap_or_else(|it| panic!("{name}: {it}"));
        assert_eq!(shape(&print(&edited, "*")), shape(&print(&image, "*")), "{name}");
    }
}

/// The labels and instructions of `text` but its NOPs, with each label called by its place among them.
fn shape(text: &str) -> Vec<String> {
    let function = |text: &str| {
        let is_kept =
            |it: &&str| it.starts_with(".L_") || it.starts_with("  /*") && !it.contains(" NOP ");
        let line = |it: &str| match it.split_once("*/").and_then(|it| it.1.split_once(';')) {
            Some((code, rest)) => [
                &*code.trim().replace(".reuse", ""),
                rest.split_once("// to").map_or("", |it| it.1),
            ]
            .concat(),
            None => it.to_owned(),
        };
        let lines: Vec<_> = text.lines().filter(is_kept).map(line).collect();
        let labels = lines.iter().filter_map(|it| it.strip_suffix(':')).enumerate();
        labels.fold(lines.join("\n"), |text, (nth, label)| text.replace(label, &format!("<{nth}>")))
    };
    text.split(".function").map(function).collect()
}

#[test]
fn kernels_compute_the_same_however_their_text_is_worn() {
    let no_offset = |line: &str| line.split_once("*/").unwrap().1.to_owned();
    let no_control = |line: &str| line.split_once(';').unwrap().0.to_owned();
    type Change<'a> = &'a dyn Fn(&str) -> String;
    let wear: [(&str, Change); 4] = [
        ("no control", &no_control),
        ("no offsets, and a new line", &|it| {
            no_offset(it) + if it.contains(" LDG") { "\nNOP" } else { "" }
        }),
        ("neither", &|it| no_offset(&no_control(it))),
        ("comments", &|it| format!("# a\n{it} /* b\n/*0010*/ EXIT */ // c")),
    ];
    for sm in ["sm_80", "sm_90", "sm_120"] {
        let (image, mut rig) = (small(sm), Rig::new());
        for kernel in KERNELS {
            let (text, expected) = (print(&image, kernel), rig.launch(&image, kernel).unwrap());
            for (what, change) in wear {
                let edited = assemble(&each_instruction(&text, change), &image, true);
                let edited = edited.unwrap_or_else(|it| panic!("{sm} {kernel}, {what}: {it}"));
                assert_eq!(rig.launch(&edited, kernel).unwrap(), expected, "{sm} {kernel}, {what}");
            }
        }
    }
}

#[test]
fn a_new_loop_on_named_registers_computes_what_it_says() {
    const ADD_THE_LANES_BELOW: &str = "
        S2R %lane, SR_LANEID
        MOV %sum, VALUE
        again: ISETP.EQ.AND %done, PT, %lane, RZ, PT
        @%done BRA out
        IMAD.WIDE.U32 %square, %lane, %lane, RZ
        IADD3 %sum, PT, PT, %sum, %square, %square#1
        IADD3 %lane, PT, PT, %lane, -1, RZ
        BRA again
        out:
        @%done IADD3 R?, PT, PT, %sum, 1000, RZ
        @%done MOV VALUE, R?
    ";
    for sm in ["sm_75", "sm_90", "sm_100"] {
        let (image, mut rig) = (small(sm), Rig::new());
        let edit = |line: &str| match line.split_once(" ;").filter(|_| line.contains(" STG")) {
            Some((store, _)) => {
                let value = store.rsplit(' ').next().unwrap();
                format!("{}{line}", ADD_THE_LANES_BELOW.replace("VALUE", value))
            }
            None => line.to_owned(),
        };
        let text = each_instruction(&print(&image, "shares"), edit);
        let edited = assemble(&text, &image, true).unwrap_or_else(|it| panic!("{sm}: {it}"));
        let more = |(lane, old): (u32, u32)| {
            old.wrapping_add(1000 + (0..=lane).map(|it| it * it).sum::<u32>())
        };
        let expected: Vec<_> = (0..).zip(rig.launch(&image, "shares").unwrap()).map(more).collect();
        assert_eq!(rig.launch(&edited, "shares").unwrap(), expected, "{sm}");
    }
}

#[test]
fn a_name_finds_a_dead_register_where_none_is_unused() {
    let (image, mut rig) = (small("sm_90"), Rig::new());
    for kernel in ["has_no_register", "has_no_predicate"] {
        let copy = |line: &str| match line.contains(" EXIT") {
            true => format!("MOV %a, 1\nISETP.NE.AND %p, PT, %a, RZ, PT\n@%p NOP\n{line}"),
            false => line.to_owned(),
        };
        let edited = assemble(&each_instruction(&print(&image, kernel), copy), &image, true);
        assert_eq!(rig.launch(&edited.unwrap(), kernel), rig.launch(&image, kernel));
    }
}

#[test]
fn a_new_access_takes_the_descriptor_that_no_text_shows() {
    let image = fs::read(sass_testkit::cubin("infer.cu", "sm_80", &[])).unwrap();
    let moved = |line: &str| match line.replace("UR4", "UR8") {
        it if it.contains(" LDG") => it.replace('}', " b32=8}"),
        it if it.contains(" STG") => format!("STG.E [R2.64], RZ\n{}", it.replace('}', " b64=8}")),
        it => it,
    };
    let edited = assemble(&each_instruction(&print(&image, "scramble"), moved), &image, true);
    let all = listings(&edited.unwrap()).concat();
    let new = all.iter().find(|it| it.to_string() == "STG.E [R2.64], RZ").unwrap();
    assert_eq!(new.implicit[0].first.to_string(), "UR8");
}

/// Each file in `asm/` is cut at `// -----` into texts, which have `// error: MESSAGE` on the line at fault.
fn mistakes() -> Vec<String> {
    let files = cases("asm").into_iter().map(|path| fs::read_to_string(path).unwrap());
    files.flat_map(|text| text.split("// -----\n").map(str::to_owned).collect::<Vec<_>>()).collect()
}

#[test]
fn a_mistake_is_pointed_at_with_the_next_step() {
    let image = fs::read(sass_testkit::cubin("infer.cu", "sm_90", &[])).unwrap();
    let mut failures = Vec::new();
    for case in mistakes() {
        let is_whole = case.starts_with("// whole");
        let text =
            if is_whole { case } else { format!(".target sm_90\n.function scramble\n{case}") };
        let marked = text
            .lines()
            .zip(1..)
            .find_map(|(it, line)| Some((it.split_once("// error: ")?.1, line)));
        let (expected, line) = marked.unwrap();
        let message = assemble(&text, &image, true).err().unwrap_or_default();
        let is_right = fits(expected, message.lines().next().unwrap_or_default());
        if !is_right || !message.contains(&format!("test:{line}:")) {
            failures.push(format!("{text}gives\n{message}\n"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_relocation_can_be_neither_changed_nor_copied() {
    let image = fs::read(sass_testkit::cubin("shapes.cu", "sm_90", &["-rdc=true"])).unwrap();
    let text = print(&image, "calls_printf");
    let line = text.lines().find(|it| it.contains("32@lo($str)")).unwrap();
    let back = text.lines().find(|it| it.starts_with(".L_")).unwrap();
    for (old, new, cause) in [
        ("32@lo($str)", "0x0", "fills in 32@lo($str) here, so the line must say so"),
        ("`(vprintf)", "`(malloc)", "fills in `(vprintf) here"),
        (line, &format!("{line}\n{line}"), "fills in one instruction only"),
        (line, &format!("{line}\nMOV R?, 32@lo($str)"), "has no relocation for this line"),
        (back, "NOP", "so that label must stay"),
    ] {
        let message = assemble(&text.replace(old, new), &image, true).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn damaged_text_gives_an_error_or_code() {
    let image = fs::read(sass_testkit::cubin("infer.cu", "sm_90", &[])).unwrap();
    let (text, spare) = (print(&image, "infer_kernel"), mistakes().concat());
    let cut = |text| str::split_inclusive(text, [' ', '(', ')', '{', '}', ',', '.', '\n']);
    let (pieces, spare): (Vec<_>, Vec<_>) = (cut(&text).collect(), cut(&spare).collect());
    let (mut random, mut errors) = (fastrand::Rng::with_seed(1), 0);
    let visible: Vec<_> = (0..pieces.len()).filter(|&at| pieces[at] != " ").collect();
    for _ in 0..400 {
        let mut pieces = pieces.clone();
        for _ in 0..random.usize(1..3) {
            let other = [random.choice(&spare), random.choice(&pieces), Some(&"")];
            pieces[*random.choice(&visible).unwrap()] = *random.choice(other).flatten().unwrap();
        }
        if let Err(message) = assemble(&pieces.concat(), &image, false) {
            assert!(message.contains("test:"), "{message}");
            errors += 1;
        }
    }
    assert!((100..400).contains(&errors), "{errors}");
}
