//! What users stored or built with the first release, commit ddb59c6, still works.
//!
//! The files in `samples/` were written by that release, or are copies of its own. Never change or
//! regenerate one: add a sample when a format gains a version. The table is that release's, cut
//! down to six rows, and `generic.mlir` is what `mlir-opt` printed with its dialect plugin.

use std::{fs, process::Command};

use sass_testkit::{cubin, output_of, repository};
use tempfile::TempDir;

/// A folder with a copy of the samples, and the cubins that they speak of.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        for (source, sm, name) in
            [("infer.cu", "sm_90", "infer.cubin"), ("shapes.cu", "sm_80", "shapes.cubin")]
        {
            fs::copy(cubin(source, sm, &[]), desk.0.path().join(name)).unwrap();
        }
        desk.run("cp -r $SAMPLES/. .");
        desk
    }

    /// Runs lines of shell, each of which must succeed, and returns all that they print.
    fn run(&self, lines: &str) -> String {
        let prelude = r#"exec 2>&1; set -e; sass2mlir() { "$EXECUTABLE" "$@"; }"#;
        let mut shell = Command::new("bash");
        shell.args([
            "-c",
            &format!("({prelude}\n{lines}) > printed || {{ cat printed >&2; false; }}"),
        ]);
        shell.current_dir(&self.0).env_remove("CARGO_TARGET_DIR");
        shell.env("EXECUTABLE", env!("CARGO_BIN_EXE_sass2mlir")).env("REPOSITORY", repository(""));
        shell.env("SAMPLES", repository("crates/sass2mlir/tests/released/samples"));
        output_of(shell.env("XDG_CACHE_HOME", self.0.path()).env("XDG_STATE_HOME", self.0.path()));
        self.read("printed")
    }

    #[track_caller]
    fn expect(&self, lines: &str, expected: &[&str]) {
        let printed = self.run(lines);
        assert!(expected.iter().all(|it| printed.contains(it)), "{lines}\n{printed}");
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn a_config_is_applied() {
    Desk::new().expect(
        "sass2mlir apply infer.cubin --config neutralize.toml -o safe.cubin
         sass2mlir scan safe.cubin",
        &["infer_kernel — body replaced with EXIT", "0 matches"],
    );
}

#[test]
fn rules_match_by_mnemonic_and_by_code_hash() {
    Desk::new().expect(
        "sass2mlir scan infer.cubin --rules site-policy.toml || echo exit $?",
        &["MATCH no-global-atomics: reduce", "MATCH known-infer-kernel: infer_kernel", "exit 1"],
    );
}

#[test]
fn an_allow_list_still_names_its_kernel() {
    Desk::new().expect(
        "sass2mlir scan infer.cubin --allow allow.toml",
        &["ALLOWED membar-loop: infer_kernel"],
    );
}

#[test]
fn a_table_is_used() {
    // It has too few rows for the whole kernel, which shows that it is the one in use.
    Desk::new().expect(
        "sass2mlir --tables tables disasm infer.cubin --fn scramble || echo exit $?",
        &["LOP3.LUT R5, R0, 0x1234abcd, RZ, 0x3c, !PT", "UNKNOWN", "exit 3"],
    );
}

#[test]
fn harvested_text_and_its_generic_form_encode_as_they_did() {
    let desk = Desk::new();
    desk.expect("sass2mlir crosscheck ir", &["176/176 instructions"]);
    desk.expect("sass2mlir crosscheck generic.mlir", &["96/96 instructions"]);
    desk.run(
        "sass2mlir assemble ir --into shapes.cubin -o again.cubin; cmp shapes.cubin again.cubin",
    );
}

/// They have an odd mnemonic, guessed widths, a reserved value, a second carry, other defaults than
/// probing now gives, and a call that was taken to write its operands.
#[test]
fn words_that_no_compiler_emits_encode_as_they_did() {
    // The reserved value makes the result incomplete.
    Desk::new()
        .expect("sass2mlir crosscheck rare || echo exit $?", &["56/56 instructions", "exit 3"]);
}

#[test]
fn harvest_replaces_old_files_unless_they_are_edited() {
    let desk = Desk::new();
    let file = "ir/calls_printf.mlir";
    for edit in ["s/stall=2/stall=3/", "1i // mine", r"s/%0\b/%mine/g"] {
        desk.run(&format!("sed '{edit}' $SAMPLES/{file} > {file}"));
        let edited = desk.read(file);
        desk.expect(
            "sass2mlir harvest shapes.cubin -o ir || echo exit $?",
            &["hold edits", "exit 2"],
        );
        assert_eq!(desk.read(file), edited);
    }
    desk.run("cp $SAMPLES/ir/* ir; sass2mlir harvest shapes.cubin -o ir");
    assert!(desk.read(file).contains("sass.stack"));
}

#[test]
fn a_capture_and_a_log_are_added_to() {
    let desk = Desk::new();
    let (manifest, log) = (desk.read("captures/manifest.jsonl"), desk.read("log.jsonl"));
    desk.run(
        r#"build() { cc -I $REPOSITORY/.tools/cuda/nvidia/cu13/include "$@" -pthread -ldl; }
        sources=$REPOSITORY/crates/sass2mlir/tests/intercept
        build $sources/driver.c -shared -fPIC -Wl,-soname,libcuda.so.1 -o libcuda.so.1
        build $sources/client.c -DLINKED libcuda.so.1 -o client
        cp infer.cubin captures/embed-1b6613903edeabcd.cubin
        mkdir record
        STAND_IN_RECORD=record LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH sass2mlir intercept \
          --out captures --log log.jsonl -- \
          ./client cuModuleLoadData infer.cubin cuModuleLoadData shapes.cubin"#,
    );
    let added = |name, old: &str| desk.read(name).strip_prefix(old).unwrap().to_owned();
    // The old row is understood, so its image is not stored again.
    let rows = added("captures/manifest.jsonl", &manifest);
    assert!(rows.lines().count() == 1 && !rows.contains("infer_kernel"), "{rows}");
    assert!(added("log.jsonl", &log).contains(r#""event":"summary""#));
}

#[test]
fn a_pass_that_was_built_against_the_old_header_runs() {
    Desk::new().expect(
        r#"mkdir plugins; cc -shared -fPIC c-pass/nap.c -o plugins/nap.so
        printf '[[pass]]\nname = "nap"\nmode = "apply"' > nap.toml
        sass2mlir apply infer.cubin --passes plugins --config nap.toml -o slow.cubin
        sass2mlir disasm slow.cubin --fn infer_kernel"#,
        &["nap: infer_kernel — fences in loops slowed down", "NANOSLEEP 0x64"],
    );
}

#[test]
fn a_pass_as_new_pass_wrote_it_builds_against_this_sdk() {
    Desk::new().expect(
        "sass2mlir new-pass old -q; cp rust-pass/lib.rs old/src
         cargo build --quiet --manifest-path old/Cargo.toml
         sass2mlir apply infer.cubin --passes old/target/debug --config rust-pass/config.toml",
        &["old: infer_kernel at 0x00a0: MEMBAR.SC.GPU, in 1 loops"],
    );
}
