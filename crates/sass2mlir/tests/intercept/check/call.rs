//! The `call` pass under `intercept`, with the same stand-in and emulator as `check`.

use std::fs;

use super::Session;

const TOOL: &str = "__device__ unsigned long long total = 100;
    __device__ void add(unsigned width) { atomicAdd(&total, width); }";

/// Stores a word from each of two kernels, and then makes the call `last`.
fn stores(last: &str) -> crate::rig::Run {
    let flags = ["-cubin", "-rdc=true", "-arch=sm_90"];
    let tool = sass_testkit::nvcc_text("add.cu", TOOL, &flags);
    let config = tempfile::NamedTempFile::new().unwrap();
    let pass = "[[pass]]\nname = 'call'\nmode = 'apply'\nwhen.writes = 'global'\nfunction = 'add'";
    fs::write(&config, format!("{pass}\narguments = ['width']\nfile = {tool:?}")).unwrap();
    let mut it = Session::under(&format!("intercept --config {}", config.path().display()));
    let cell = it.call("device", 4);
    it.launch("store", cell, 0);
    it.launch("load", cell, 0);
    assert_eq!(it.gpu.read(it.out), 7);
    it.call(last, 0);
    it.end()
}

#[test]
fn all_kernels_share_a_variable_that_is_read_at_exit() {
    let run = stores("exit");
    assert!(run.output.status.success() && run.stderr.contains("total = 108"), "{}", run.stderr);
}

#[test]
fn a_variable_that_is_lost_is_said_and_gives_exit_3() {
    let run = stores("quit");
    assert_eq!(run.output.status.code(), Some(3), "{}", run.stderr);
    assert!(run.stderr.contains("total could not be read"), "{}", run.stderr);
}
