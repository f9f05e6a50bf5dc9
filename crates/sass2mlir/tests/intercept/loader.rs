//! However a program finds the driver, it finds the shim, and behind that its own driver.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, chown, symlink},
    process::Command,
};

use sass_testkit::{nvcc, output_of, repository};

use crate::rig::{LOAD_CALLS, Rig, bytes_of, exports_of, part};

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
    for entry in fs::read_dir(rig.path("state/sass2mlir")).unwrap() {
        fs::write(entry.unwrap().path(), "").unwrap();
    }
    assert_eq!(rig.run("--policy refuse", "cuModuleLoad infer.cubin").statuses, "800");
}

#[test]
fn a_driver_that_forwards_to_another_as_on_wsl_is_watched_once() {
    let rig = Rig::new();
    let real = rig.file("store/libcuda.so.1.1", bytes_of("libcuda.so.1"));
    let calls = exports_of(real.as_ref()).into_iter().map(|name| format!("FORWARD({name})"));
    let mut cc = Command::new("cc");
    cc.arg(repository("crates/sass2mlir/tests/intercept/forwarder.c"));
    cc.args([format!("-DREAL={real:?}"), format!("-DCALLS={}", calls.collect::<String>())]);
    cc.args(["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-ldl", "-o"]);
    output_of(cc.arg(rig.path("libcuda.so.1")));

    let steps = "cuModuleLoadDataEx infer.cubin function infer_kernel launch function embed launch \
        graph conditional node instantiate replay";
    for start in [
        "./linked".into(),
        "./client open libcuda.so.1".into(),
        "./client open libcuda.so.1 ask".into(),
        format!("./client open {real} open libcuda.so.1"),
    ] {
        let line = format!("env LD_LIBRARY_PATH={} {start} {steps}", rig.path("").display());
        let run = rig.run_line("--policy block", &line);
        assert_eq!(run.statuses, "0 800 0 0", "{start}: {}", run.stderr);
        assert_eq!(run.events("load").len(), 1, "{start}");
    }
}

/// On aarch64, glibc 2.35 and later takes only the second. Before that there was only the first.
#[test]
fn the_auditor_speaks_the_loaders_version() {
    let rig = Rig::new();
    let auditor = rig.file("auditor.so", sass_intercept::auditor("shim".as_ref()).unwrap());
    let script = "import ctypes, sys; print(*map(ctypes.CDLL(sys.argv[1]).la_version, [1, 2]))";
    assert_eq!(output_of(Command::new("python3").args(["-c", script, &auditor])), "1 2\n");
}

#[test]
fn a_program_that_the_shim_cannot_enter_is_not_started() {
    let rig = Rig::new();
    let executable = |name, bytes: &[u8], mode| {
        let path = rig.file(name, bytes);
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        path
    };
    let script =
        executable("script", format!("#! {} quit", part("static").display()).as_bytes(), 0o755);
    let mut foreign = bytes_of("client");
    foreign[4] = 1;
    // A loader that starts, and knows no LD_AUDIT.
    let deaf = rig.path("deaf").display().to_string();
    let mut cc = Command::new("cc");
    cc.arg(rig.file("main.c", "int main() { return 0; }")).args(["-o", &deaf]);
    output_of(cc.arg(format!("-Wl,--dynamic-linker={}", part("static").display())));
    let mut cases = vec![
        ("./static".to_owned(), "statically linked"),
        (script, "statically linked"),
        (executable("32-bit", &foreign, 0o755), "no 64-bit ELF"),
        (deaf, "did not take the shim"),
    ];
    // Only root can give a file away.
    if chown(rig.file("set-user-id", ""), Some(12345), None).is_ok() {
        cases.push((executable("set-user-id", &bytes_of("client"), 0o4755), "set-user-id"));
    }
    for (program, cause) in cases {
        let run = rig.run_line("--policy refuse", &format!("{program} open ./missing"));
        assert_eq!((run.output.status.code(), run.statuses.as_str()), (Some(2), ""), "{program}");
        assert!(run.stderr.contains("not started") && run.stderr.contains(cause), "{}", run.stderr);
    }
    let script = executable("launcher", b"#!/bin/sh\n./linked cuModuleLoad infer.cubin", 0o755);
    assert_eq!(rig.run_line("--policy refuse", &script).statuses, "800");
}

#[test]
fn the_shims_folder_may_have_any_name_that_the_loader_can_take() {
    for name in ["with space", "with:colon"] {
        let rig = Rig::new();
        let folder = rig.path(name);
        let run = rig
            .with("XDG_STATE_HOME", folder.display())
            .run("--policy refuse", "cuModuleLoad infer.cubin");
        assert_eq!(run.statuses, "800");
        assert_eq!(run.stderr.contains("not using"), name.contains(':'), "{}", run.stderr);
    }
}

#[test]
fn the_cache_can_be_deleted_during_the_run_and_a_deleted_shim_is_an_error() {
    let rig = Rig::new();
    let delete_then_load = |folder| {
        let script =
            format!("rm -r {}; ./linked cuModuleLoad infer.cubin", rig.path(folder).display());
        rig.finish(rig.intercept("--policy refuse").args(["sh", "-c", &script]).output().unwrap())
    };
    let run = delete_then_load("cache");
    assert_eq!((run.statuses.as_str(), run.output.status.code()), ("800", Some(0)));
    let run = delete_then_load("state");
    assert!(run.output.status.code() == Some(2) && run.stderr.contains("the shim was deleted"));
}
