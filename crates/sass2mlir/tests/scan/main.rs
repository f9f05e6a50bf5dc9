//! `scan` and `extract`, and `apply` on containers, as a user runs them.

mod costly;
mod extract;
mod formats;
mod gate;
mod interrupted;
mod ptx;
mod record;
mod selections;
mod toolkit;
mod verdicts;
mod volta;
mod wheel;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use sass_testkit::output_of;
use serde_json::Value;
use tempfile::TempDir;

const CLEAN: &str = r#"extern "C" __global__ void clean(int *p) { *p = 1; }"#;

fn infer(sm: &str) -> PathBuf {
    sass_testkit::cubin("infer.cu", sm, &[])
}

/// A folder to run commands in. It starts with `infer.cubin`, `clean.cubin` and their PTX.
struct Desk(TempDir);

/// What a run of sass2mlir gave.
#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for kind in ["cubin", "ptx"] {
            let flags = [&format!("-{kind}"), "-arch", "sm_90"];
            desk.copy(&sass_testkit::nvcc("kernels/infer.cu", &flags), &format!("infer.{kind}"));
            desk.compile_clean(&format!("clean.{kind}"), &flags);
        }
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn copy(&self, from: &Path, name: &str) {
        fs::copy(from, self.path(name)).unwrap();
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A shell here, with sass2mlir and NVIDIA's tools on its path.
    fn shell(&self, script: &str) -> Command {
        let programs = [env!("CARGO_BIN_EXE_sass2mlir").into(), sass_testkit::tool("ptxas")];
        let mut shell = Command::new("bash");
        shell.current_dir(&self.0).args(["-ec", &format!("PATH=\"$0:$1:$PATH\"; {script}")]);
        shell.args(programs.iter().map(|program| program.parent().unwrap()));
        shell
    }

    fn prepare(&self, script: &str) -> String {
        output_of(&mut self.shell(script))
    }

    /// Packs `images` into a compressed fatbin. Each is a name that ends in `.cubin` or `.ptx`,
    /// and then `@` and the number of its target unless that is 90.
    fn pack(&self, fatbin: &str, images: &[&str]) {
        let image = |image: &&str| {
            let (name, sm) = image.split_once('@').unwrap_or((image, "90"));
            let kind = if name.ends_with(".ptx") { "ptx" } else { "elf" };
            format!(" --image3 kind={kind},sm={sm},file={name}")
        };
        let images: String = images.iter().map(image).collect();
        self.prepare(&format!("fatbinary -64 --compress-all --create {fatbin}{images}"));
    }

    /// Writes `name` as nvcc compiles [`CLEAN`] with `flags`.
    fn compile_clean(&self, name: &str, flags: &[&str]) {
        self.copy(&sass_testkit::nvcc_text("clean.cu", CLEAN, flags), name);
    }

    fn run(&self, arguments: &str) -> Run {
        self.run_script(&format!("sass2mlir {arguments}"))
    }

    /// The shell outlives the script's last command, and so tells of a signal by its exit code.
    fn run_script(&self, script: &str) -> Run {
        let output = self.shell(&format!("{script}; exit")).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Run { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// The JSON report of a scan that must exit with `code`.
    fn scan(&self, arguments: &str, code: i32) -> Value {
        let run = self.run(&format!("scan --format json {arguments}"));
        assert_eq!(run.code, code, "scan {arguments}: {run:?}");
        serde_json::from_str(&run.stdout).unwrap()
    }
}

/// Each item of `list` as a line of some of its `fields`.
fn rows(list: &Value, fields: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let row =
        |item: &Value| fields.split(' ').map(|it| text(&item[it])).collect::<Vec<_>>().join(" ");
    list.as_array().unwrap().iter().map(row).collect()
}
