//! Compiles the libraries that enter a watched process, for a build script to embed.
//!
//! Cargo cannot yet depend on a shared library as an artifact, so `rustc` is called directly.
//! That is also why the libraries use only crates of ours that have no other dependency. Each
//! library is written to `OUT_DIR`.
#![forbid(unsafe_code)]

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use sass_protocol::names;

/// Builds `shim.so` from the crate at `root`, which may use `sass-shim`, `sass-protocol` and the
/// crates in the folders `others`. Also builds `empty.so`, a shared library with nothing in it.
pub fn shim(root: &str, others: &[&str]) {
    // The shim is linked to an empty library only to get that name among its dependencies. That
    // library has a dependency itself, or `ld.so --list` would call it static and list nothing.
    let real = names::REAL_DRIVER.to_str().expect("the name is ASCII");
    let text = "#![no_std] #[panic_handler] fn halt(_: &core::panic::PanicInfo) -> ! { loop {} }";
    fs::write(out("empty.rs"), text).expect("OUT_DIR is writable");
    link(
        &out("empty.rs"),
        "empty.so",
        &[],
        &[&format!("-Wl,-soname,{real},--no-as-needed"), "-lc"],
    );

    let mut dependencies = Vec::new();
    for folder in ["protocol", "shim"].iter().chain(others) {
        dependencies.push(dependency(folder, "all", &dependencies));
    }
    let options = "-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete,-z,separate-code,--no-as-needed";
    let empty = out("empty.so");
    let empty = empty.to_str().expect("OUT_DIR is UTF-8");
    link(watched(root), "shim.so", &dependencies, &[options, empty]);
}

/// Builds `auditor.so`, the `LD_AUDIT` library that opens a shim in place of the driver.
pub fn auditor() {
    let protocol = dependency("protocol", "names_only", &[]);
    // With no libc, an undefined symbol would stop every watched program: `-z defs` finds it now.
    link(watched("../shim/audit/lib.rs"), "auditor.so", &[protocol], &["-nostdlib", "-Wl,-z,defs"]);
}

fn out(name: &str) -> PathBuf {
    Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join(name)
}

/// Has the build script run again when anything in the folder of `root` changes.
fn watched(root: &str) -> &Path {
    let folder = Path::new(root).parent().expect("a crate's root is in a folder");
    println!("cargo::rerun-if-changed={}", folder.display());
    Path::new(root)
}

/// Compiles the crate in `../folder` with `--cfg config`, and returns the option that links to it.
fn dependency(folder: &str, config: &str, dependencies: &[String]) -> String {
    let name = format!("sass_{}", folder.replace('-', "_"));
    let output = out(&format!("lib{name}_{config}.rlib"));
    let options =
        ["--crate-type=rlib".into(), format!("--crate-name={name}"), format!("--cfg={config}")];
    let root = format!("../{folder}/src/lib.rs");
    rustc(watched(&root), &output, &[&options, dependencies].concat());
    format!("--extern={name}={}", output.display())
}

fn link(root: &Path, output: &str, dependencies: &[String], link_arguments: &[&str]) {
    let options = ["--crate-type=cdylib", "--crate-name=library", "-Clto", "-Cstrip=symbols"];
    let link = link_arguments.iter().map(|argument| format!("-Clink-arg={argument}"));
    let options: Vec<_> = options.map(String::from).into_iter().chain(link).collect();
    rustc(root, &out(output), &[&options, dependencies].concat());
}

fn rustc(root: &Path, output: &Path, options: &[String]) {
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc.args(["--edition=2024", "-Copt-level=2", "-Cpanic=abort"]).args(options);
    rustc.arg("-L").arg(out(""));
    rustc.arg("--target").arg(env::var("TARGET").expect("cargo sets TARGET"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg(root).arg("-o").arg(output).status().expect("rustc runs");
    assert!(status.success(), "{} did not compile", root.display());
}
