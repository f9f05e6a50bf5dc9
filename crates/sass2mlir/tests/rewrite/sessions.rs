//! Markdown files whose commands are run: those in `sessions/`, and some pages of the docs.
//!
//! A block marked `file=NAME` is written. In a `console` block each `$` line is run, and what follows
//! it is what it must print, with `...` for anything and `[N]` for an exit code other than 0.

use std::{env, fs, path::Path, process::Command};

use sass_testkit::{cubin, repository, tool};

use crate::{cases, fits};

/// Only Debian's `mlir-opt` has its version in its name.
const PRELUDE: &str = r#"exec 2>&1
if ! hash mlir-opt-22 2> /dev/null; then
  mlir-opt-22() { PATH=$MLIR_SYS_220_PREFIX/bin:$REPOSITORY/.tools/mlir/bin:$PATH mlir-opt "$@"; }
  export -f mlir-opt-22
fi"#;

fn follow(page: &Path) {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(cubin("infer.cu", "sm_90", &[]), folder.path().join("infer.cubin")).unwrap();
    for file in
        ["blacklist.toml", "neutralize.toml", "examples/c-pass/nap.c", "kernels/blocked_product.cu"]
            .map(repository)
    {
        fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let mut commands = 0;
    for block in fs::read_to_string(page).unwrap().split("```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        if let Some((_, name)) = kind.split_once("file=") {
            fs::write(folder.path().join(name), body).unwrap();
        }
        for step in format!("\n{body}").split("\n$ ").skip(1).filter(|_| kind == "console") {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let printed = run(folder.path(), command);
            assert!(
                fits(expected.trim_end(), printed.trim_end()),
                "{page:?}\n$ {command}\n{printed}"
            );
            commands += 1;
        }
    }
    assert!(commands > 0, "{page:?}");
}

fn run(folder: &Path, command: &str) -> String {
    let programs = [env!("CARGO_BIN_EXE_sass2mlir").into(), tool("cuobjdump")];
    let ours = programs.iter().map(|program| program.parent().unwrap().to_owned());
    let path =
        env::join_paths(ours.chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("{PRELUDE}\n{command}")]).current_dir(folder).env("PATH", path);
    shell
        .env("REPOSITORY", repository(""))
        .env("RUST_BACKTRACE", "0")
        .env_remove("CARGO_TARGET_DIR");
    let plugin = env::current_exe().unwrap().with_file_name("libsass_dialect_plugin.so");
    shell.env("DIALECT_PLUGIN", plugin);
    let output = shell.output().unwrap();
    let code = output.status.code().filter(|&code| code != 0).map(|code| format!("[{code}]"));
    format!("{}{}", String::from_utf8_lossy(&output.stdout), code.unwrap_or_default())
}

#[test]
fn commands_print_what_the_sessions_show() {
    cases("sessions").iter().for_each(|page| follow(page));
}

#[test]
fn the_guide_to_writing_a_pass_works_as_written() {
    follow(&repository("docs/writing-a-pass.md"));
}

#[test]
fn the_pattern_in_the_dialects_page_works_as_written() {
    follow(&repository("docs/dialect.md"));
}

#[test]
fn the_guide_to_editing_a_kernel_works_as_written() {
    follow(&repository("docs/editing.md"));
}

#[test]
fn the_guide_to_running_a_kernel_works_as_written() {
    follow(&repository("docs/running.md"));
}

#[test]
fn the_guide_to_tuning_works_as_written() {
    follow(&repository("docs/tuning.md"));
}
