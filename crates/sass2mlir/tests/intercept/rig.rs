//! Builds the stand-in driver and its client, and runs them under `intercept`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::{Arc, LazyLock},
};

use sass_container::{Entry, Fatbin, ImageKind};
use sass_cubin::Cubin;
use sass_testkit::{cubin, nvcc, nvcc_text, output_of, repository};
use serde_json::Value;
use tempfile::TempDir;

pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_sass2mlir");
pub const LOAD_CALLS: [&str; 6] = [
    "cuModuleLoad",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary",
    "cuLibraryLoadData",
    "cuLibraryLoadFromFile",
];

/// The folder of the programs, drivers and images that all tests share.
static PARTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let parts = Path::new(env!("CARGO_TARGET_TMPDIR")).join("intercept");
    // Other test processes may be using an earlier copy, so each file is replaced whole.
    fs::create_dir_all(&parts).unwrap();
    let draft = tempfile::tempdir_in(&parts).unwrap();
    build_programs(draft.path());
    build_images(draft.path());
    for entry in fs::read_dir(draft.path()).unwrap().map(Result::unwrap) {
        fs::rename(entry.path(), parts.join(entry.file_name())).unwrap();
    }
    parts
});

fn build_programs(folder: &Path) {
    let build = |source: &str, product: &str, flags: &[&str]| {
        let mut cc = Command::new("cc");
        cc.arg("-I").arg(repository(".tools/cuda/nvidia/cu13/include"));
        cc.arg("-I").arg(repository(".tools/nvtx/nvidia/cu13/include"));
        cc.arg(repository("crates/sass2mlir/tests/intercept").join(source));
        output_of(cc.args(flags).args(["-pthread", "-ldl", "-o", product]).current_dir(folder));
    };
    let library = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"];
    build("driver.c", "libcuda.so.1", &library);
    build("driver.c", "old-driver", &[&library[..], &["-DOLD"]].concat());
    build("client.c", "client", &[]);
    build("client.c", "static", &["-static"]);
    build("check/allocator.c", "allocator", &["libcuda.so.1", "-Wl,-rpath,$ORIGIN"]);
    build("client.c", "linked", &["-DLINKED", "-fno-plt", "libcuda.so.1", "-Wl,-rpath,$ORIGIN"]);
}

fn build_images(folder: &Path) {
    let harmless = r#"extern "C" __global__ void scramble(unsigned *x) { *x ^= 7; }"#;
    let both = "-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]";
    for (name, path) in [
        ("infer.cubin", cubin("infer.cu", "sm_90", &[])),
        ("infer.fatbin", nvcc("kernels/infer.cu", &["-fatbin", both, "-Xfatbin=-compress-all"])),
        ("clean.cubin", nvcc_text("clean.cu", harmless, &["-cubin", "-arch=sm_90"])),
    ] {
        fs::copy(path, folder.join(name)).unwrap();
    }
    let read = |name| fs::read(folder.join(name)).unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let mut fatbin = Fatbin::parse(read("infer.fatbin")).unwrap();
    fatbin.entries.retain(|entry| entry.kind() == ImageKind::Ptx);
    write("ptx.fatbin", &fatbin.to_bytes().unwrap());
    let clean = Entry::of_cubin("sm_90".parse().unwrap(), read("clean.cubin"));
    write("clean.fatbin", &Fatbin { entries: vec![clean] }.to_bytes().unwrap());
    write("infer.ptx", &fatbin.entries[0].load().unwrap());
    write("unknown.cubin", &with_unknown_word(read("clean.cubin")));
    write("unknown-infer.cubin", &with_unknown_word(read("infer.cubin")));
}

/// Spoils the first instruction of `scramble`.
fn with_unknown_word(mut cubin: Vec<u8>) -> Vec<u8> {
    let code = code_of(&cubin, "scramble");
    let start = cubin.windows(code.len()).position(|window| window == code).unwrap();
    cubin[start..start + 16].fill(0xff);
    cubin
}

/// A fatbin of shared cubins, each under the target that is given with it.
pub fn fatbin_of(cubins: &[(&str, &str)]) -> Vec<u8> {
    let entry = |&(sm, name): &(&str, _)| Entry::of_cubin(sm.parse().unwrap(), bytes_of(name));
    Fatbin { entries: cubins.iter().map(entry).collect() }.to_bytes().unwrap()
}

/// Fatbins whose first entry is the whole `cubin`, and that are then damaged in each way.
pub fn damaged_fatbins(cubin: &str) -> [Vec<u8>; 4] {
    let second = fatbin_of(&[("sm_90", cubin)]).len();
    let edited = |at: usize, value: u64| {
        let mut bytes = fatbin_of(&[("sm_90", cubin), ("sm_90", "clean.cubin")]);
        bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        bytes
    };
    // The second entry's header and its size; the fatbin's size, past its memory and past any.
    [edited(second, 0), edited(second + 8, 1 << 30), edited(8, 1 << 19), edited(8, u64::MAX)]
}

pub fn part(name: &str) -> PathBuf {
    PARTS.join(name)
}

/// The names of the functions that a shared library exports.
pub fn exports_of(library: &Path) -> Vec<String> {
    let listing = output_of(Command::new("nm").args(["-D", "--defined-only"]).arg(library));
    listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect()
}

pub fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(part(name)).unwrap()
}

pub fn code_of(cubin: &[u8], function: &str) -> Vec<u8> {
    let cubin = Cubin::parse(cubin).unwrap();
    cubin.functions().find(|it| it.name() == function).unwrap().code().to_vec()
}

/// The cubins of an image that holds nothing else.
pub fn cubins_in(image: &[u8]) -> Vec<Vec<u8>> {
    let Ok(fatbin) = Fatbin::parse(image.to_vec()) else { return vec![image.to_vec()] };
    assert!(fatbin.entries.iter().all(|entry| entry.kind() == ImageKind::Cubin), "PTX is left");
    fatbin.entries.iter().map(|entry| entry.load().unwrap()).collect()
}

/// Whether `infer_kernel` starts with EXIT in each cubin of `image`.
pub fn is_neutralized(image: &[u8]) -> bool {
    cubins_in(image).iter().all(|cubin| code_of(cubin, "infer_kernel").starts_with(&[0x4d, 0x79]))
}

/// A scratch folder with a cache, and the environment of the runs in it.
pub struct Rig {
    folder: Arc<TempDir>,
    variables: Vec<(&'static str, String)>,
}

/// What a run printed and logged, and what the driver saw.
pub struct Run {
    pub output: Output,
    /// The status of each of the client's loads and launches.
    pub statuses: String,
    pub stderr: String,
    log: Vec<Value>,
    trace: String,
    folder: Arc<TempDir>,
}

impl Rig {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap().into(), variables: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    /// `program`, set to run among the shared parts with a fresh record.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let _ = fs::remove_dir_all(self.path("record"));
        fs::create_dir(self.path("record")).unwrap();
        let mut command = Command::new(program);
        let inherited = env::var("LD_LIBRARY_PATH").unwrap_or_default();
        command.env("LD_LIBRARY_PATH", format!("{}:{inherited}", PARTS.display()));
        command.env("XDG_CACHE_HOME", self.path("cache")).env("TMPDIR", self.folder.path());
        command.env("XDG_STATE_HOME", self.path("state"));
        command.env("STAND_IN_RECORD", self.path("record")).current_dir(&*PARTS);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// `intercept` with `options`, up to and with the `--`.
    pub fn intercept(&self, options: &str) -> Command {
        let mut command = self.program(EXECUTABLE);
        command.arg("intercept").arg("--log").arg(self.path("record/log"));
        command.args(options.split_whitespace()).arg("--");
        command
    }

    /// Runs the words of `line` under `check`, and returns its JSON report too.
    pub fn check(&self, line: &str) -> (Run, Value) {
        let mut command = self.program(EXECUTABLE);
        command.args(["check", "--format", "json", "-o"]).arg(self.path("record/report"));
        let run = self.finish(command.args(line.split_whitespace()).output().unwrap());
        let report = fs::read(self.path("record/report")).expect(&run.stderr);
        (run, serde_json::from_slice(&report).unwrap())
    }

    /// Runs the words of `line` under `intercept`.
    pub fn run_line(&self, options: &str, line: &str) -> Run {
        self.finish(self.intercept(options).args(line.split_whitespace()).output().unwrap())
    }

    /// Runs the linked client's `steps`, which must not crash.
    pub fn run(&self, options: &str, steps: &str) -> Run {
        let run = self.run_line(options, &format!("./linked {steps}"));
        assert!(run.output.status.success(), "{steps}: {}: {}", run.output.status, run.stderr);
        run
    }

    pub fn finish(&self, output: Output) -> Run {
        let read = |name| fs::read_to_string(self.path(name)).unwrap_or_default();
        Run {
            statuses: String::from_utf8_lossy(&output.stdout).trim().to_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            output,
            log: json_lines(&read("record/log")),
            trace: read("record/trace"),
            folder: self.folder.clone(),
        }
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Run {
    pub fn events(&self, event: &str) -> Vec<&Value> {
        self.log.iter().filter(|line| line["event"] == event).collect()
    }

    /// One field of each such event, as text.
    pub fn logged(&self, event: &str, field: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.events(event).iter().map(|line| text(&line[field])).collect()
    }

    /// The details of the driver's records of `what`.
    pub fn traced(&self, what: &str) -> Vec<&str> {
        self.trace.lines().filter_map(|line| line.strip_prefix(what)?.strip_prefix(' ')).collect()
    }

    /// The images that the driver was given to `load` or to `link`.
    pub fn images(&self, what: &str) -> Vec<Vec<u8>> {
        let record = self.folder.path().join("record");
        self.traced(what).iter().map(|name| fs::read(record.join(name)).unwrap()).collect()
    }
}
