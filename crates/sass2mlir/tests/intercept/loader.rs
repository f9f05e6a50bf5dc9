//! However a program finds the driver, it finds the shim, and behind that its own driver.

use std::{fs, os::unix::fs::symlink};

use sass_testkit::nvcc;

use crate::rig::{LOAD_CALLS, Rig, bytes_of, part};

#[test]
fn each_way_to_the_driver_leads_through_the_shim() {
    let rig = Rig::new();
    symlink(part("libcuda.so.1"), rig.path("libcuda.so")).unwrap();
    let (full, link) = (part("libcuda.so.1"), rig.path("libcuda.so"));
    let loads = LOAD_CALLS.map(|call| format!("{call} infer.cubin")).join(" ");
    for start in [
        "env -u LD_LIBRARY_PATH ./linked".into(),
        "./client open libcuda.so.1".into(),
        "./client open ./libcuda.so.1".into(),
        format!("./client open {}", link.display()),
        format!("./client open libcuda.so.1 open {}", full.display()),
        format!("./client open {0} open {0} open libcuda.so.1", full.display()),
        format!("env LD_PRELOAD={} ./client", full.display()),
        "./client open libcuda.so.1 ask".into(),
        "env STAND_IN_PRIVATE=1 ./client open libcuda.so.1 ask".into(),
        "./client forget SASS2MLIR_INTERCEPT open libcuda.so.1".to_owned(),
    ] {
        let run = rig
            .run_line("--policy refuse", &format!("{start} {loads} cuModuleLoadData clean.cubin"));
        assert_eq!(run.statuses, "800 800 800 800 800 800 0", "{start}: {}", run.stderr);
    }
}

#[test]
fn per_thread_streams_keep_their_own_calls() {
    let line = "./client open libcuda.so.1 ask-per-thread cuModuleLoad infer.cubin function infer_kernel launch";
    assert_eq!(Rig::new().run_line("", line).logged("launch", "call"), ["cuLaunchKernel_ptsz"]);
}

#[test]
fn the_driver_is_the_one_that_the_process_would_have_found() {
    let rig = Rig::new();
    let mut foreign = bytes_of("libcuda.so.1");
    foreign[4] = 1;
    rig.file("32-bit/libcuda.so.1", foreign);
    rig.file("old/libcuda.so.1", bytes_of("old-driver"));
    let search =
        ["missing", "32-bit", "old"].map(|it| rig.path(it).display().to_string()).join(":");
    let steps = "open libcuda.so.1 has cuLibraryLoadData has cuModuleLoad has cuInit cuModuleLoad infer.cubin";
    let line = format!("./client {steps}");
    assert_eq!(rig.run_line("--policy refuse", &line).statuses, "1 1 1 800");
    let run = rig.run_line("--policy refuse", &format!("env LD_LIBRARY_PATH={search} {line}"));
    assert_eq!(run.statuses, "0 1 1 800");
}

#[test]
fn a_missing_driver_stays_missing() {
    let run = Rig::new().run_line("", "./client open ./missing/libcuda.so.1");
    assert_eq!((run.statuses.as_str(), run.output.status.code()), ("no driver", Some(1)));
}

/// NVIDIA's runtime runs only on NVIDIA's driver, so this is as far as it gets without a GPU.
#[test]
fn the_cuda_runtime_gets_the_same_answers() {
    let program = nvcc("crates/sass2mlir/tests/intercept/runtime.cu", &[]);
    let rig = Rig::new();
    let plain = rig.program(&program).output().unwrap();
    let watched = rig.finish(rig.intercept("").arg(program).output().unwrap());
    assert!(watched.statuses.starts_with("13000 "), "{}", watched.statuses);
    assert_eq!(watched.output.stdout, plain.stdout);
}

#[test]
fn a_damaged_shim_is_replaced() {
    let rig = Rig::new();
    rig.run("", "");
    for entry in fs::read_dir(rig.path("cache/sass2mlir/shim")).unwrap() {
        fs::write(entry.unwrap().path(), "").unwrap();
    }
    assert_eq!(rig.run("--policy refuse", "cuModuleLoad infer.cubin").statuses, "800");
}
