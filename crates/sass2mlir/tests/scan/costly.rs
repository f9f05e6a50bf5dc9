//! Input that is built to cost too much ends with a verdict or an error, under caps on memory and
//! processor time. The caps are far above what is needed.

use sass_common::{ByteOffset, Sm};
use sass_cubin::{Cubin, Destination, Editor, Relayout};
use sass_isa::{Catalog, Control, Word};

use crate::{Desk, Run};

/// The number of instructions in each kernel.
const SIZE: usize = 1_000;

/// Gives the text of the instruction at an index.
type Shape = fn(usize) -> String;

const SHAPES: [(&str, Shape); 8] = [
    ("nested-loops", |at| match at {
        _ if at >= SIZE / 2 => branch(SIZE - 1 - at),
        _ => timed_access(at),
    }),
    (
        "tangled-loops",
        |at| if at % 3 == 0 { branch(at * 7919 % SIZE) } else { timed_access(at / 3) },
    ),
    ("one-crowded-loop", |at| if at == SIZE - 1 { branch(0) } else { timed_access(at) }),
    ("many-loops", |at| if at % 9 == 8 { branch(at - 8) } else { timed_access(at % 9) }),
    ("many-joins", |at| if at % 2 == 0 { branch(at + 2) } else { sum(at / 2) }),
    ("many-joins-in-loops", |at| if at % 2 == 0 { branch(at * 7919 % SIZE) } else { sum(at / 2) }),
    ("shared-subroutines", |at| match at {
        _ if at < SIZE / 2 => call(SIZE / 2 + at),
        _ if at == SIZE - 1 => "RET.REL.NODEC R20 0x0".into(),
        _ if at % 2 == 0 => branch(at + 1),
        _ => timed_access(at / 2),
    }),
    ("doubling-calls", |at| match at % 4 {
        _ if at >= 160 => "RET.REL.NODEC R20 0x0".into(),
        0 => timed_access(at / 4),
        3 => "RET.REL.NODEC R20 0x0".into(),
        _ => call(at.next_multiple_of(4)),
    }),
];

fn branch(to: usize) -> String {
    format!("@P0 BRA {:#x}", to * Word::BYTES)
}

fn call(to: usize) -> String {
    format!("CALL.REL {:#x}", to * Word::BYTES)
}

/// Keeps every register alive.
fn sum(nth: usize) -> String {
    let [to, from] = [nth, nth + 1].map(|it| 2 + it % 240);
    format!("IADD3 R{to}, R{to}, R{from}, RZ")
}

/// One of the instructions that make the rules look closer.
fn timed_access(nth: usize) -> String {
    const STEPS: [&str; 8] = [
        "CS2R R4, SR_CLOCKLO",
        "LDG.E.STRONG.GPU R6, desc[UR4][R2.64]",
        "CS2R R8, SR_CLOCKLO",
        "IADD3 R6, R8, -R4, R6",
        "MEMBAR.SC.GPU",
        "CCTL.E.RML2 [R2]",
        "STG.E desc[UR4][R2.64], R6",
        "ISETP.NE.AND P0, PT, R6, RZ, PT",
    ];
    STEPS[nth % STEPS.len()].into()
}

/// `image` with `size` instructions of `shape` as the code of its kernel.
fn shaped(image: &[u8], shape: Shape, size: usize) -> Vec<u8> {
    let table = Catalog::builtin().table(Sm::new(90)).unwrap();
    let word = |index| {
        let text = if index < size { shape(index) } else { "EXIT".into() };
        let at = ByteOffset::of_index(index);
        table.encode(&table.assemble(&text, Control::default(), at).unwrap(), at).unwrap()
    };
    let code: Vec<_> = (0..=size).map(word).flat_map(Word::to_bytes).collect();
    let cubin = Cubin::parse(image).unwrap();
    let (kernel, mut editor) = (cubin.function(0).unwrap(), Editor::new(&cubin));
    let erased = Destination { entry: ByteOffset(0), instruction: None };
    let places = &vec![erased; kernel.code().len() / Word::BYTES];
    let new = Relayout { code: &code, places, registers: Some(248), ..Relayout::default() };
    editor.relayout(kernel, &new).unwrap();
    editor.finish()
}

fn capped(desk: &Desk, arguments: &str) -> Run {
    let run = desk.run_script(&format!("ulimit -d 1048576 -t 60; sass2mlir -j2 {arguments}"));
    assert!((0..=3).contains(&run.code), "{arguments}: {} {}", run.code, run.stderr);
    run
}

#[test]
fn control_flow_that_is_built_to_be_slow_gets_an_answer() {
    let desk = Desk::new();
    desk.write("pad.toml", "[[pass]]\nname = 'pad'\nmode = 'apply'");
    for (name, shape) in SHAPES {
        desk.write(name, shaped(&desk.read("clean.cubin"), shape, SIZE));
        let scan = capped(&desk, &format!("scan --ruleset memory-model {name}"));
        assert!(scan.stdout.contains("scan: 1 function"), "{name}: {scan:?}");
        assert_eq!(capped(&desk, &format!("disasm --format json {name}")).code, 0, "{name}");
        assert_eq!(capped(&desk, &format!("crosscheck {name}")).code, 0, "{name}");
        capped(&desk, &format!("apply --config pad.toml -o padded {name}"));
    }
}

#[test]
fn a_function_that_would_fill_the_memory_is_not_lifted() {
    let desk = Desk::new();
    let shape = |at| if at < 240 { sum(at) } else { "CALL.ABS.NOINC R2".into() };
    desk.write("calls", shaped(&desk.read("clean.cubin"), shape, 70_000));
    let run = capped(&desk, "harvest calls -o out");
    assert!(run.code == 2 && run.stderr.contains("too many instructions and live"), "{run:?}");
}

#[test]
fn threads_are_bounded() {
    let run = Desk::new().run_script("ulimit -t 10; sass2mlir scan clean.cubin -j 1000000");
    assert_eq!(run.code, 0, "{run:?}");
}

#[test]
fn bombs_and_endless_files_are_refused() {
    let desk = Desk::new();
    desk.prepare(
        "head -c 4M /dev/zero | gzip -1 >part
         for _ in {1..64}; do cat part; done | gzip -1 >bomb
         cp clean.cubin nest; for _ in {1..20}; do gzip -f nest; mv nest.gz nest; done
         head -c 5M /dev/zero | tr '\\0' '[' >long.toml; head -c 1M long.toml >deep.toml",
    );
    for (arguments, code, cause) in [
        ("scan bomb --max-unpacked 100M", 3, "unpacked bytes in one file"),
        ("scan nest", 3, "16 nested containers"),
        ("scan /dev/zero", 2, "not a file, a folder or a pipe"),
        ("scan --files-from - </dev/zero", 2, "over the limit of 512 MiB"),
        ("scan clean.cubin --allow /dev/zero", 2, "over the limit of 512 MiB"),
        ("scan clean.cubin --rules long.toml", 2, "over the limit of 4 MiB of TOML"),
        ("apply clean.cubin --config deep.toml", 2, "deep.toml:1:"),
        ("assemble f.mlir --into /dev/zero -o out", 2, "/dev/zero is no regular file"),
        ("assemble /dev/zero --into clean.cubin -o out", 2, "over the limit of 512 MiB"),
    ] {
        let run = capped(&desk, arguments);
        let said = format!("{}{}", run.stdout, run.stderr);
        assert!(run.code == code && said.contains(cause), "{arguments}: {run:?}");
    }
}
