//! A full disk, a kill or a closed pipe leaves no half-written output.
//!
//! A limit on the size of files stands for the first two: a write past it kills the process, or fails where
//! that signal is ignored.

use std::io;

use crate::Desk;

const SIGXFSZ: i32 = 25;
/// Each writes more than a kilobyte to its first file in `out`.
const WRITERS: [&str; 7] = [
    "apply infer.cubin --config stop.toml -o out/old",
    "apply infer.cubin --config stop.toml --keep-mlir out",
    "assemble lifted/infer_kernel.mlir --into infer.cubin -o out/old",
    "harvest infer.cubin -o out",
    "extract infer.cubin -o out",
    "scan infer.cubin --format sarif -o out/old",
    "generate out",
];

#[test]
fn output_is_whole_or_absent() {
    let desk = Desk::new();
    desk.write("stop.toml", "[[pass]]\nname = 'blacklist'\nmode = 'apply'\nfn = 'infer*'");
    desk.prepare("sass2mlir harvest infer.cubin -o lifted; mkdir out; echo kept >out/old");
    for writer in WRITERS {
        for (trap, code) in [("trap '' XFSZ", 2), (":", 128 + SIGXFSZ)] {
            let run = desk.run_script(&format!("{trap}; ulimit -c 0 -f 1; sass2mlir {writer}"));
            assert_eq!(run.code, code, "{writer}: {run:?}");
            let is_explained = [": out", "File too large"].iter().all(|it| run.stderr.contains(it));
            assert!(code != 2 || is_explained, "{writer}: {run:?}");
            assert_eq!(desk.prepare("find out -type f"), "out/old\n", "{writer}");
            assert_eq!(desk.read("out/old"), b"kept\n", "{writer}");
        }
    }
}

#[test]
fn a_listing_that_cannot_be_written_is_an_error() {
    let desk = Desk::new();
    for command in ["disasm", "scan", "scan --format json", "crosscheck", "extract --list"] {
        let run = desk.run(&format!("{command} clean.cubin >/dev/full"));
        assert!(run.code == 2 && run.stderr.contains("No space left"), "{command}: {run:?}");
    }
}

#[test]
fn a_reader_that_has_left_changes_no_exit_code_and_no_file() {
    let desk = Desk::new();
    desk.write("pad.toml", "[[pass]]\nname = 'pad'\nmode = 'apply'");
    desk.prepare("sass2mlir harvest infer.cubin -o ir; sed -i s/0x1234abcd/0x1/ ir/scramble.mlir");
    for (command, code) in [
        ("scan infer.cubin", 1),
        ("scan infer.cubin -o /dev/stdout", 1),
        ("check --nans --no-cache -o /dev/stdout -- true", 3),
        ("run clean.cubin --arg zeros:4 2>&1", 0),
        ("run clean.cubin --arg null 2>&1", 1),
        ("apply infer.cubin --config pad.toml -o /dev/stdout 2>&1", 2),
        ("crosscheck ir/scramble.mlir", 1),
        ("extract infer.cubin clean.cubin -o out", 0),
        ("disasm infer.cubin", 0),
    ] {
        let (_, unread) = io::pipe().unwrap();
        let script = format!("XDG_STATE_HOME=$PWD/state sass2mlir {command}");
        let run = desk.shell(&script).stdout(unread).output().unwrap();
        assert!(run.status.code() == Some(code) && run.stderr.is_empty(), "{command}: {run:?}");
    }
    assert_eq!(desk.prepare("ls out | wc -l"), "2\n");
}
