//! The `call` pass offline: `apply`, and then `run`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, atomic::AtomicU32},
};

use sass_cubin::Cubin;
use sass_emulator::{Device, Launch, Module};
use sass_isa::Catalog;
use sass_link::{Manifest, Results, ring};
use sass_testkit::{repository, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Rig, THREADS, named, small};

/// Where the emulator puts the first buffer.
const INPUT: u64 = 0x1000_0000_0000;

/// A folder with `small.cubin`, and with the words that [`Rig`] gives its kernels.
struct Folder(TempDir);

/// The exit code and the standard error of a command.
type Ending = (i32, String);

impl Folder {
    fn new(sm: &str) -> Self {
        let this = Self(TempDir::new().unwrap());
        fs::write(this.path("small.cubin"), small(sm)).unwrap();
        let input = Vec::from_iter(Rig::new().input().into_iter().flat_map(u32::to_le_bytes));
        fs::write(this.path("in"), input).unwrap();
        this
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str, last: &Path) -> Ending {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sass2mlir"));
        command.current_dir(&self.0).env("NVCC", tool("nvcc"));
        let output = command.args(line.split(' ')).arg(last).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8_lossy(&output.stderr).into())
    }

    fn apply_file(&self, config: &Path) -> Ending {
        self.command("apply small.cubin -o new.cubin --config", config)
    }

    /// Applies one `call` for each of `passes`, with the functions of `tools.cu` for `sm`.
    fn apply(&self, sm: &str, passes: &[&str]) -> Ending {
        let include = format!("-I{}", repository("crates/link/include").display());
        // The header is part of what the compiled kernel is kept by.
        let hash =
            blake3::hash(&fs::read(repository("crates/link/include/sass2mlir.cuh")).unwrap());
        let plain = "-Xptxas=--disable-optimizer-constants";
        let flags = ["-rdc=true", "-maxrregcount=24", plain, &include, &format!("-DHEADER={hash}")];
        fs::copy(sass_testkit::cubin("tools.cu", sm, &flags), self.path("tools.cubin")).unwrap();
        let pass =
            |it| format!("[[pass]]\nname = 'call'\nmode = 'apply'\nfile = 'tools.cubin'\n{it}\n");
        fs::write(self.path("call.toml"), String::from_iter(passes.iter().map(pass))).unwrap();
        self.apply_file(&self.path("call.toml"))
    }

    fn launch(&self, kernel: &str, records: &Path) -> Ending {
        let arguments = "--block 32 --arg in:in --arg out:128:out --arg i32:5 --records";
        self.command(&format!("run new.cubin --fn {kernel} {arguments}"), records)
    }

    /// The events of a run, whose results must be those of the original.
    fn run(&self, kernel: &str) -> Events {
        let (code, said) = self.launch(kernel, &self.path("records"));
        assert_eq!(code, 0, "{kernel}: {said}");
        let expected =
            Rig::new().launch(&fs::read(self.path("small.cubin")).unwrap(), kernel).unwrap();
        let expected = Vec::from_iter(expected.into_iter().flat_map(u32::to_le_bytes));
        assert_eq!(fs::read(self.path("out")).unwrap(), expected, "{kernel}");
        let text = fs::read_to_string(self.path("records")).unwrap();
        Events(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }
}

struct Events(Vec<Value>);

impl Events {
    fn records(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|it| it["event"] == "record").map(|it| &it["values"])
    }

    fn variable(&self, name: &str) -> &Value {
        &self.0.iter().find(|it| it["name"] == name).expect(name)["values"]
    }
}

fn succeeds((code, said): Ending) {
    assert_eq!(code, 0, "{said}");
}

#[test]
fn the_tracer_gives_exactly_the_addresses_that_are_read() {
    let (folder, example) = (Folder::new("sm_90"), repository("examples/memory-tracer"));
    assert!(fs::read_to_string(example.join("trace.cu")).unwrap().lines().count() < 50);
    succeeds(folder.apply_file(&example.join("trace.toml")));
    let events = folder.run("has_frame");
    let mut reads =
        Vec::from_iter(events.records().map(|it| format!("{} {} {}", it[2], it[3], it[4])));
    let read = |thread: u64, nth: u64| format!("{thread} \"{:#x}\" 4", INPUT + 4 * (thread + nth));
    let mut expected =
        Vec::from_iter((0..THREADS.into()).flat_map(|it| (0..4).map(move |nth| read(it, nth))));
    reads.sort();
    expected.sort();
    assert_eq!(reads, expected);
    assert_eq!(events.variable("bytes_read"), &json!([4 * 4 * THREADS]));
    for record in events.records() {
        let site = events.0.iter().find(|it| it["site"] == record[0]).unwrap();
        assert!(site["function"] == "has_frame" && site["instruction"].to_string().contains("LDG"));
    }
    for kernel in ["calls", "has_no_predicate"] {
        assert!(folder.run(kernel).records().count() > THREADS as usize);
    }
}

#[test]
fn a_call_at_every_instruction_changes_no_result() {
    let tally = "function = 'tally'\narguments = ['guard', 'site']\nvariables = ['residues:u32']";
    for (sm, place, kernels) in [
        ("sm_90", "before", &["diverges", "calls"][..]),
        ("sm_80", "after", &["has_frame", "has_no_predicate"]),
        ("sm_120", "before", &["shares"]),
    ] {
        let folder = Folder::new(sm);
        succeeds(folder.apply(sm, &[&format!("{tally}\nplace = '{place}'\nfn = {kernels:?}")]));
        for kernel in kernels {
            let events = folder.run(kernel);
            let [calls, skipped] =
                ["calls", "skipped"].map(|it| events.variable(it)[0].as_u64().unwrap());
            let residues = events.variable("residues");
            assert!(
                calls > 1000 && residues[0] == 0 && residues[1] != 0 && residues[2] == 0,
                "{residues}"
            );

            // `count` knows by other means how many instructions the threads reach.
            let mut rig = Rig::new();
            let counted =
                rig.apply(&format!("name = 'count'\nfn = '{kernel}'"), &small(sm)).unwrap();
            rig.launch(&counted.cubin.unwrap(), kernel).unwrap();
            let lengths = counted
                .counters
                .iter()
                .map(|it| it.opcodes.iter().map(|it| u64::from(it.1)).sum::<u64>());
            let reached: u64 =
                rig.counts(&counted.counters).into_iter().zip(lengths).map(|(a, b)| a * b).sum();
            assert!(
                place == "after" || calls - 1000 + skipped == reached,
                "{sm} {kernel}: {calls} {skipped} {reached}"
            );
        }
    }
}

#[test]
fn a_call_after_a_load_gets_its_result_and_two_passes_share_variables() {
    let (folder, when) = (Folder::new("sm_90"), "fn = 'has_no_predicate'\nwhen.mnemonic = 'LDG'");
    let loaded = "function = 'loaded'\nplace = 'after'\narguments = ['operand0', 'address']";
    let tally = "function = 'tally'\narguments = ['guard', 'site']\nwhen.kind = 'exit'";
    succeeds(folder.apply(
        "sm_90",
        &[
            &format!("{loaded}\n{when}\nvariables = ['halves:f32']"),
            &format!("{tally}\nfn = 'has_no_predicate'"),
        ],
    ));
    let events = folder.run("has_no_predicate");
    for record in events.records() {
        assert_eq!([&record[1], &record[3], &record[4]], [&record[2], &json!(-1), &json!(0.25)]);
    }
    let count = events.records().count();
    assert!(count > THREADS as usize);
    assert_eq!(events.variable("halves"), &json!([count as f64 / 2.0]));
    assert_eq!(events.variable("calls"), &json!([1000 + THREADS]));
}

#[test]
fn a_branch_on_divergence_keeps_the_code_for_a_converged_warp() {
    let folder = Folder::new("sm_75");
    let pass = "function = 'shuffles'\nfn = 'has_frame'\nwhen.kind = 'exit'";
    succeeds(folder.apply("sm_75", &[pass]));
    let expected: u32 = (0..THREADS).map(|lane| lane * (lane ^ 1)).sum();
    assert_eq!(folder.run("has_frame").variable("products"), &json!([expected]));
}

const FLOOD: &str = "function = 'flood'\nfn = 'shares'\nwhen.kind = 'exit'";

#[test]
fn more_records_than_the_ring_holds_all_come_unless_their_file_is_full() {
    let folder = Folder::new("sm_90");
    succeeds(folder.apply("sm_90", &[FLOOD]));
    let (code, said) = folder.launch("shares", Path::new("/dev/full"));
    assert!(code == 3 && said.contains("98304 records\n") && !said.contains("lost"), "{said}");
    assert!(said.contains("the file of records is incomplete"), "{said}");
}

#[test]
fn a_ring_that_overflows_lets_the_kernel_end_and_is_reported() {
    let folder = Folder::new("sm_90");
    succeeds(folder.apply("sm_90", &[FLOOD]));
    let image = fs::read(folder.path("new.cubin")).unwrap();
    let (cubin, mut device) = (Cubin::parse(&image).unwrap(), Device::default());
    let (manifest, mut results) =
        (Manifest::of(&cubin).unwrap(), Results::new(Arc::default(), None));
    let zeros = |words| Arc::<[_]>::from_iter((0..words).map(|_| AtomicU32::new(0)));
    for (variable, address) in manifest.variables() {
        device.share("a variable", address, zeros(variable.size as usize));
        results.place(variable, || Ok(address)).unwrap();
    }
    let words = zeros(ring::WORDS);
    device.share("the ring", manifest.ring_address().unwrap(), words.clone());
    let buffer = device.allocate_zeroed("cells", 128).to_le_bytes().to_vec();
    let launch = Launch::new([1; 3], [THREADS, 1, 1], vec![buffer.clone(), buffer, vec![0; 4]]);
    let module = Module::load(&cubin, Catalog::builtin().table(cubin.sm()).unwrap(), &mut device);
    module.unwrap().launch(named(&cubin, "shares"), &launch, &mut device, &()).unwrap();

    // The host starts to read only now.
    results.listen(words, 0).unwrap();
    let report = results.finish(|address, _| device.contents(address));
    assert!(
        report.has_lost && report.lines.concat().contains("32768 more were lost"),
        "{report:?}"
    );
}

#[test]
fn mistakes_are_named_with_their_place_in_the_config() {
    let folder = Folder::new("sm_90");
    for (pass, complaint) in [
        ("function = 'absent'", "it has: "),
        ("function = 'prints'", "a tool cannot"),
        ("function = 'tally'\narguments = ['address', 'site']", "arguments, of (64, 32) bits"),
        ("function = 'tally'\narguments = ['adress']", "there is no argument `adress`"),
        ("function = 'flood'\nwhen = { mnemonic = 'LGD' }", "no mnemonic `LGD`"),
        ("function = 'flood'\nplace = { a = 1 }", "expected a value or a list"),
        ("function = 'flood'\nvariables = ['absent:u8']", "no __device__ variable absent"),
    ] {
        let (code, said) = folder.apply("sm_90", &[pass]);
        assert!(code == 2 && said.contains(complaint) && said.contains("call.toml:"), "{said}");
    }
    let (code, said) = folder.apply("sm_80", &[FLOOD]);
    assert!(code == 3 && said.contains("built for sm_80 and the kernel for sm_90"), "{said}");
}
