//! `check`, from the program's calls to the report. The stand-in driver holds the memory, and the
//! emulator runs the kernels as the driver was given them.

mod call;
mod gpu;
mod nans;
mod races;

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::fs::DirEntryExt,
    path::PathBuf,
    process::{Child, ChildStdout, Stdio},
};

use sass_cubin::Cubin;
use sass_pass_sdk::ledger;
use serde_json::Value;

use self::gpu::{Gpu, MEMORY, address_of};
use crate::rig::{EXECUTABLE, Rig, Run};

const INVALID_VALUE: u64 = 1;
const ALLOCATORS: [&str; 4] = ["device", "managed", "pinned", "stream-ordered"];

/// A program under `check`, which has loaded `accesses.cu`.
struct Session {
    rig: Rig,
    child: Child,
    answers: BufReader<ChildStdout>,
    gpu: Gpu,
    out: u64,
}

impl Session {
    fn start(options: &str) -> Self {
        Self::under(&format!("check {options}"))
    }

    fn under(words: &str) -> Self {
        let rig = Rig::new();
        let memory = rig.file("memory", "");
        let mut command = rig.program(EXECUTABLE);
        command.env("STAND_IN_DEVICE", &memory).args(words.split_whitespace());
        command.args(["--", "./allocator"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let gpu = Gpu::new(&File::options().read(true).write(true).open(memory).unwrap());
        let mut this = Self { rig, child, answers, gpu, out: 0 };
        assert_eq!(this.call("load", accesses().display()), 0);
        this.out = this.call("device", 4);
        this
    }

    fn call(&mut self, call: &str, argument: impl std::fmt::Display) -> u64 {
        writeln!(self.child.stdin.as_ref().unwrap(), "{call} {argument}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim().parse().unwrap_or(u64::MAX)
    }

    /// Returns how many instructions it took.
    fn launch(&mut self, kernel: &str, object: u64, index: i64) -> u64 {
        self.launch_block(kernel, 1, [object, index.cast_unsigned(), self.out])
    }

    fn launch_block(&mut self, kernel: &str, threads: u32, arguments: [u64; 3]) -> u64 {
        assert_eq!(self.call("launch", kernel), 0);
        let trace = fs::read_to_string(self.rig.path("record/trace")).unwrap();
        let record = trace.lines().rev().find_map(|line| line.strip_prefix("run ")).unwrap();
        let image = fs::read(self.rig.path("record").join(record)).unwrap();
        let cubin = Cubin::parse(&image).unwrap();
        let kernel = cubin.functions().find(|it| it.name() == kernel).unwrap();
        self.gpu.run(kernel, threads, arguments)
    }

    fn heap_object(&mut self, bytes: i64) -> u64 {
        let cell = self.call("device", 8);
        self.launch("reserve", cell, bytes);
        u64::from(self.gpu.read(cell)) | u64::from(self.gpu.read(cell + 4)) << 32
    }

    fn end(self) -> Run {
        self.rig.finish(self.child.wait_with_output().unwrap())
    }

    /// Each error as its kind, its kernel or call, and what it was held to.
    fn errors(self) -> Vec<String> {
        let run = self.end();
        let report: Value = serde_json::from_str(&run.stderr).expect(&run.stderr);
        assert!(report["not_instrumented"][0].is_null() && report["gaps"][0].is_null(), "{report}");
        let errors = report["errors"].as_array().unwrap();
        assert_eq!(run.output.status.code(), Some((!errors.is_empty()).into()));
        let describe = |it: &Value| {
            let parts = [&it["kind"], &it["kernel"], &it["call"], &it["allocation"]["kind"]];
            parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(", ")
        };
        errors.iter().map(describe).collect()
    }
}

fn accesses() -> PathBuf {
    sass_testkit::cubin("accesses.cu", "sm_90", &["-lineinfo"])
}

fn json() -> Session {
    Session::start("--format json")
}

fn reach(object: u64, victim: u64) -> i64 {
    victim.wrapping_sub(object).cast_signed() / 4
}

#[test]
fn correct_accesses_run_and_soon_take_the_short_way() {
    let mut it = json();
    for allocator in ALLOCATORS {
        let object = it.call(allocator, 400);
        it.launch("fill", object, 100);
        it.launch("load", object, 99);
        assert_eq!(it.gpu.read(it.out), 7);
        it.launch("store_at_distance", object, 1);
        // A pointer may lie just past its object, or in no allocation.
        it.launch("store", object + 400, -1);
        it.launch("store", object + 408, -3);
        let [cold, warm] = [0, 1].map(|index| it.launch("store", object, index));
        assert!(warm < 50 && warm <= cold, "{warm}");
    }
    // Each level of the table finds what lies at either end of an allocation.
    for size in [4, 256, 260, 8192, 8196, 300_000, 9_000_000] {
        let object = it.call("device", size);
        it.launch("store", object + size - 4, 0);
        it.launch("store", object, 0);
    }
    it.launch("load_argument", 0, 0);
    for kernel in ["store_in_variable", "load_constant", "store_in_shared", "store_on_stack"] {
        it.launch(kernel, 15, 15);
    }
    assert_eq!(it.errors(), [""; 0]);
}

#[test]
fn an_access_is_held_to_the_allocation_of_its_root_and_is_skipped() {
    for allocator in ALLOCATORS {
        let mut it = json();
        let [object, victim, cell] = [512, 512, 8].map(|size| it.call(allocator, size));
        it.gpu.write(cell, object as u32);
        it.gpu.write(cell + 4, (object >> 32) as u32);
        // The victim's own bounds are in the cache by then.
        it.launch("store", victim, 1);
        it.launch("store", object, reach(object, victim));
        it.launch("store_at_byte", object, 4 * reach(object, victim));
        it.launch("store_through_pointer", cell, reach(object, victim));
        it.launch("fill", object, 130);
        it.launch("load", victim, -1);
        assert_eq!([victim, object + 512].map(|at| it.gpu.read(at)), [0, 0]);
        let kernels = ["store", "store_at_byte", "store_through_pointer", "fill", "load"];
        assert_eq!(
            it.errors(),
            kernels.map(|it| format!("out-of-bounds, {it}, {allocator} allocation"))
        );
    }
}

#[test]
fn each_space_has_its_bounds() {
    let mut it = json();
    let odd = it.call("device", 12);
    it.launch("load_pair", odd, 1);
    it.launch("store_in_either", odd, 3);
    it.launch("store", 0, 0);
    it.launch("store_in_variable", 0, reach(address_of("table"), odd));
    for kernel in ["load_constant", "store_in_shared", "store_on_stack"] {
        it.launch(kernel, 0, 16);
    }
    let expected = [
        "load_pair, device allocation",
        "store_in_either",
        "store",
        "store_in_variable, variable",
        "load_constant, constant memory",
        "store_in_shared, shared memory",
        "store_on_stack, stack",
    ];
    assert_eq!(it.errors(), expected.map(|it| format!("out-of-bounds, {it}")));
}

#[test]
fn a_variable_is_known_before_any_kernel_of_its_own_image_runs() {
    let mut it = json();
    it.launch("store", address_of("table"), 15);
    assert_eq!(it.call("load-library", accesses().display()), 0);
    it.launch("store", address_of("table") - (1 << 20), 15);
    it.launch("load", address_of("table") - (1 << 20), 16);
    assert_eq!(it.errors(), ["out-of-bounds, load, variable"]);
}

#[test]
fn freed_memory_is_held_back_and_its_misuse_reported() {
    let calls = ["cuMemFree_v2", "cuMemFree_v2", "cuMemFreeHost", "cuMemFreeAsync"];
    for (allocator, call) in ALLOCATORS.into_iter().zip(calls) {
        let (mut it, free) = (json(), format!("free-{allocator}"));
        let object = it.call(allocator, 400);
        it.launch("store", object, 0);
        assert_eq!(it.call(&free, object + 8), INVALID_VALUE);
        assert_eq!([0, object].map(|address| it.call(&free, address)), [0, 0]);
        assert_ne!(it.call(allocator, 400), object);
        assert_eq!(it.call(&free, object), INVALID_VALUE);
        it.launch("store", object, 0);
        let expected = [("invalid-free", call), ("double-free", call), ("use-after-free", "store")];
        assert_eq!(
            it.errors(),
            expected.map(|(kind, by)| format!("{kind}, {by}, {allocator} allocation"))
        );
    }
}

#[test]
fn a_tensor_map_is_held_to_its_allocation() {
    let mut it = json();
    // Rows of 16 bytes lie 64 bytes apart, so that seven of them span 400.
    let [object, small, gone] = [400, 384, 400].map(|size| it.call("device", size));
    it.call("free-device", gone);
    for (start, rows) in [(object, 8), (gone, 7), (0, 99), (object + 64, 6), (object, 7)] {
        assert_eq!(it.call("map-rows", format_args!("{start}:{rows}")), 0);
    }
    it.call("move-map", small);
    let expected = [
        "out-of-bounds, cuTensorMapEncodeTiled",
        "use-after-free, cuTensorMapEncodeTiled",
        "out-of-bounds, cuTensorMapReplaceAddress",
    ];
    assert_eq!(it.errors(), expected.map(|it| format!("{it}, device allocation")));
}

#[test]
fn only_the_slices_of_an_announced_pool_may_be_accessed() {
    let mut it = json();
    let block = it.call("device", 4096);
    let (pool, next) = (block + 1024, block + 1088);
    for (call, start, size) in [("pool", pool, 2048), ("slice", pool, 64), ("slice", next, 64)] {
        it.call(call, format_args!("{start}:{size}"));
    }
    // The rest of the block is as it was, and a pointer may lie just past its slice.
    for (object, index) in [(block, 255), (block + 3072, 255), (next, -1), (next, 15)] {
        it.launch("store", object, index);
    }
    it.launch("store_at_byte", pool, 68);
    it.launch("load", pool + 512, 0);
    it.call("resize", format_args!("{next}:128"));
    it.launch("store", next, 31);
    it.call("free-slice", pool);
    it.launch("fill", pool, 1);
    it.call("reset-pool", 0);
    it.launch("load_pair", next, 0);
    it.call("close-pool", 0);
    it.launch("store", block, 1023);
    // A block may be freed with its pool still open.
    it.call("pool", format_args!("{block}:4096"));
    assert_eq!(it.call("free-device", block), 0);
    it.launch("store_in_either", block, 1023);
    let expected = [
        "out-of-bounds, store_at_byte, slice of a pool",
        "out-of-bounds, load",
        "use-after-free, fill, slice of a pool",
        "use-after-free, load_pair, slice of a pool",
        "use-after-free, store_in_either, device allocation",
    ];
    assert_eq!(it.errors(), expected);
}

#[test]
fn the_quarantine_is_bounded_and_gives_way_when_memory_runs_out() {
    let mut it = json();
    let objects = [(); 3].map(|()| it.call("device", 100 << 20));
    objects.iter().for_each(|&object| _ = it.call("free-device", object));
    assert_eq!(it.call("device", 100 << 20), objects[0]);
    it.launch("store", objects[0], 0);
    assert_ne!(it.call("device", 550 << 20), 0);
    assert_eq!(it.call("device", 100 << 20), objects[1]);
    assert_eq!(it.errors(), [""; 0]);
}

#[test]
fn a_reset_empties_the_quarantine_and_loses_no_fault() {
    let mut it = json();
    let object = it.call("device", 400);
    it.call("free-device", object);
    it.launch("store", object, 0);
    it.call("reset", 0);
    assert!(
        fs::read_to_string(it.rig.path("record/trace"))
            .unwrap()
            .contains(&format!("free {object}"))
    );
    assert_eq!(it.errors(), ["use-after-free, store, device allocation"]);
}

#[test]
fn the_heap_of_kernels_is_followed() {
    let mut it = json();
    let [small, large] = [64, 5000].map(|bytes| it.heap_object(bytes));
    it.launch("fill", small, 16);
    it.launch("store", large, 1249);
    it.launch("overflow_own_object", 0, 0x800);
    [0, small + 4, large, small]
        .into_iter()
        .for_each(|address| _ = it.launch("release", address, 0));
    it.launch("load", small, 0);
    assert_eq!(it.gpu.freed(), [large]);
    // A site records one fault, and the later ones are still skipped.
    it.launch("release", small, 0);
    it.gpu.write(MEMORY + u64::from(ledger::HEAP_FREES), ledger::QUARANTINED_OBJECTS);
    let next = it.heap_object(0);
    it.launch("release", next, 0);
    assert_eq!(it.gpu.freed(), [large, small]);
    let expected =
        ["out-of-bounds, overflow_own_object", "invalid-free, release", "use-after-free, load"];
    assert_eq!(it.errors(), expected.map(|it| format!("{it}, in-kernel allocation")));
}

#[test]
fn reads_of_what_nothing_wrote_are_reported_on_request() {
    for (option, errors) in [("", 0), ("--uninitialized", 1)] {
        let mut it = Session::start(&format!("--format json {option}"));
        for allocator in ALLOCATORS {
            let object = it.call(allocator, 16);
            it.launch("fill", object, 3);
            it.launch("load", object, 2);
            it.launch("load_pair", object, 0);
            it.launch("load_pair", object, 1);
        }
        assert_eq!(it.errors(), vec!["uninitialized-read, load_pair, device allocation"; errors]);
    }
}

#[test]
fn checked_code_comes_from_the_cache_with_its_sites() {
    let keeper = Rig::new();
    let cache = keeper.path("cache");
    let [first, second] = [(); 2].map(|()| {
        let mut it = Session::start(&format!("--format json --cache {}", cache.display()));
        // A second load shares the first one's sites.
        assert_eq!(it.call("load", accesses().display()), 0);
        it.launch("store", 0, 0);
        assert_eq!(it.errors(), ["out-of-bounds, store"]);
        let entries = fs::read_dir(cache.join("verdicts")).unwrap();
        entries.map(|entry| entry.unwrap().ino()).collect::<Vec<_>>()
    });
    // An entry that was made again would be a new file.
    assert!(first.len() == 2 && first == second, "{first:?} {second:?}");
}

#[test]
fn a_suppression_silences_only_what_has_all_that_it_states() {
    let keeper = Rig::new();
    let entry = |keys: &str| format!("[[suppress]]\n{keys}\nreason = 'known'\n");
    let entries = [
        "kind = 'use-after-free'\nfn = 'store'",
        "kind = 'out-of-bounds'\nfile = 'ccesses.cu'",
        "kind = 'out-of-bounds'\nfile = 'accesses.cu'\nline = 9",
        "kind = ['invalid-free', 'partly-checked']\nfn = ['cuMemFree*', 'fetch']",
    ];
    let file = keeper.file("known.toml", entries.map(entry).concat());
    for (kernel, code) in [("store", 0), ("load", 1)] {
        let mut it = Session::start(&format!("--suppress {file}"));
        let object = it.call("device", 400);
        it.launch("store", object, 100);
        it.launch(kernel, object, 100);
        it.call("launch", "fetch");
        it.call("free-device", object + 4);
        let Run { output, stderr, .. } = it.end();
        for part in [
            format!("suppressed: 1, by {file}:9 (known)\nsuppressed: 2, by {file}:14 (known)\n"),
            format!("suppressed nothing: {file}:1 (known)\nsuppressed nothing: {file}:5 (known)\n"),
        ] {
            assert!(stderr.contains(&part), "{part}: {stderr}");
        }
        assert_eq!(output.status.code(), Some(code), "{stderr}");
    }

    for (text, cause) in [
        ("version = 2".into(), "version 1 only"),
        (entry("kind = 'overflow'\nfn = 'f'"), "a kind is one of out-of-bounds"),
        (entry("kind = 'out-of-bounds'\nline = 3"), "by `fn` or `file`"),
        (entry("kind = 'out-of-bounds'\nfn = 'f'").replace("known", " "), "say why"),
    ] {
        let arguments = ["check", "--suppress", &keeper.file("wrong.toml", text), "true"];
        let run = keeper.finish(keeper.program(EXECUTABLE).args(arguments).output().unwrap());
        assert!(
            run.output.status.code() == Some(2) && run.stderr.contains(cause),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn the_text_says_what_and_where_even_if_the_program_dies() {
    let mut it = Session::start("");
    let object = it.call("device", 400);
    it.launch("store", object, 102);
    it.launch("store_in_shared", 0, 17);
    it.call("synchronize", 0);
    it.call("quit", 9);
    let Run { output, stderr, .. } = it.end();
    for part in [
        &format!("out of bounds: 4-byte write at {:#x}\n", object + 408),
        &format!("  8 bytes past the 400-byte device allocation at {object:#x}\n  by store at 0x"),
        "accesses.cu:9)\n  in thread (0, 0, 0) of block (0, 0, 0)",
        "  4 bytes past the 1088-byte shared memory\n",
        "faults may be missing, since it did not end by calling `exit`",
        "errors: 2; kernels launched: 2; not instrumented: 0; the program exited with 9\n",
    ] {
        assert!(stderr.contains(part), "{part}: {stderr}");
    }
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn with_no_error_it_exits_as_the_program_does_unless_something_went_unchecked() {
    let mut it = json();
    it.call("launch", "store");
    it.call("exit", 9);
    assert_eq!(it.end().output.status.code(), Some(9));

    let mut it = json();
    it.call("launch", "arrive");
    it.call("launch", "fetch");
    it.call("exit", 9);
    let run = it.end();
    assert_eq!(run.output.status.code(), Some(3));
    let report: Value = serde_json::from_str(&run.stderr).unwrap();
    let expected = serde_json::json!([{"kernel": "fetch", "reason": "its TLD went unchecked"}]);
    assert_eq!(report["partly_checked"], expected);

    let rig = Rig::new();
    let steps = "cuModuleLoad unknown.cubin function scramble launch privately infer.cubin function embed launch";
    let mut command = rig.program(EXECUTABLE);
    command.args(["check", "--format", "json", "-o"]).arg(rig.path("report")).arg("./linked");
    assert_eq!(command.args(steps.split(' ')).output().unwrap().status.code(), Some(3));
    let report: Value = serde_json::from_slice(&fs::read(rig.path("report")).unwrap()).unwrap();
    let unchecked = report["not_instrumented"].as_array().unwrap();
    assert_eq!(unchecked.iter().map(|it| &it["kernel"]).collect::<Vec<_>>(), ["embed", "scramble"]);
}
