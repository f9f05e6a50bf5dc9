//! Compiles the two libraries that enter a watched process, for `src/lib.rs` to embed.
//!
//! Cargo cannot yet depend on a shared library as an artifact, so `rustc` is called directly.
//! That is also why the libraries use only crates of ours that have no dependency.

use std::{env, fs, path::Path, process::Command};

use sass_protocol::names;

fn main() {
    let out = env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    let out = Path::new(&out);
    for folder in ["audit", "driver", "../protocol/src", "../pass-sdk/src"] {
        println!("cargo::rerun-if-changed={folder}");
    }

    // The shim is linked to an empty library only to get that name among its dependencies. That
    // library has a dependency itself, or `ld.so --list` would call it static and list nothing.
    let real = names::REAL_DRIVER.to_str().expect("the name is ASCII");
    let (empty, placeholder) = (out.join("empty.rs"), out.join("empty.so"));
    let text = "#![no_std] #[panic_handler] fn halt(_: &core::panic::PanicInfo) -> ! { loop {} }";
    fs::write(&empty, text).expect("OUT_DIR is writable");
    compile(&empty, &placeholder, &[], &[&format!("-Wl,-soname,{real},--no-as-needed"), "-lc"]);

    // With no libc, an undefined symbol would stop every watched program: `-z defs` finds it now.
    compile(
        Path::new("audit/lib.rs"),
        &out.join("audit.so"),
        &[dependency("protocol", "names_only", out)],
        &["-nostdlib", "-Wl,-z,defs"],
    );
    compile(
        Path::new("driver/lib.rs"),
        &out.join("driver.so"),
        &[dependency("protocol", "all", out), dependency("pass-sdk", "all", out)],
        &[
            "-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete,-z,separate-code,--no-as-needed",
            placeholder.to_str().expect("OUT_DIR is UTF-8"),
        ],
    );
}

/// Compiles the crate in `../folder` with `--cfg config`, and returns the option that links to it.
fn dependency(folder: &str, config: &str, out: &Path) -> String {
    let name = format!("sass_{}", folder.replace('-', "_"));
    let output = out.join(format!("lib{name}_{config}.rlib"));
    let options =
        ["--crate-type=rlib".into(), format!("--crate-name={name}"), format!("--cfg={config}")];
    rustc(Path::new(&format!("../{folder}/src/lib.rs")), &output, &options);
    format!("--extern={name}={}", output.display())
}

fn compile(source: &Path, output: &Path, dependencies: &[String], link_arguments: &[&str]) {
    let options = ["--crate-type=cdylib", "--crate-name=sass_shim", "-Clto", "-Cstrip=symbols"];
    let link = link_arguments.iter().map(|argument| format!("-Clink-arg={argument}"));
    let options: Vec<_> = options.map(String::from).into_iter().chain(link).collect();
    rustc(source, output, &[&options, dependencies].concat());
}

fn rustc(source: &Path, output: &Path, options: &[String]) {
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc.args(["--edition=2024", "-Copt-level=2", "-Cpanic=abort"]).args(options);
    rustc.arg("--target").arg(env::var("TARGET").expect("cargo sets TARGET"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.arg(source).arg("-o").arg(output).status().expect("rustc runs");
    assert!(status.success(), "{} did not compile", source.display());
}
