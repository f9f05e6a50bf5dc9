//! `sass2mlir rules`, from outside.

use std::{fs, path::Path, process::Command};

use sass_testkit::{repository, tool};

/// The exit code, and all that was printed.
fn rules(arguments: &[&str], folder: &Path) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sass2mlir"));
    let output = command.arg("rules").args(arguments).current_dir(folder).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_shipped_files_list_check_and_pass_their_tests() {
    let (root, nvcc) = (repository(""), tool("nvcc"));
    let (code, listed) = rules(&["list", "signatures/examples"], &root);
    let ids: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(
        (code, ids.len(), ids[0], ids[7]),
        (Some(0), 8, "membar-loop", "known-infer-kernel")
    );
    let checked = rules(&["check", "signatures", "signatures/examples"], &root);
    assert_eq!(checked, (Some(0), "rules: no mistake in 8 rules\n".into()));
    let tested = rules(&["test", "signatures/examples", "--nvcc", nvcc.to_str().unwrap()], &root);
    assert_eq!(tested, (Some(0), "rules: 13/13 verdicts as expected\n".into()));
}

#[test]
fn a_wrong_verdict_is_a_mismatch_and_a_wrong_file_an_error() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(sass_testkit::cubin("infer.cu", "sm_90", &[]), folder.path().join("infer.cubin"))
        .unwrap();
    let run = |example: &str| {
        let text = format!(
            "[[rule]]\nid = 'r'\ndescription = ''\nreference = ''
             [[rule.case]]\nlevel = 'suspect'\nmessage = 'm'\nwhen.kind = 'fence'
             [[rule.example]]\n{example}"
        );
        fs::write(folder.path().join("r.toml"), text).unwrap();
        rules(&["test", "r.toml"], folder.path())
    };
    let mismatch = "r: infer.cubin for sm_90: reduce gives SUSPECT, expected no finding\n\
                    rules: 1/2 verdicts as expected\n";
    assert_eq!(
        run("file = 'infer.cubin'\nclean = ['reduce', 'embed']"),
        (Some(1), mismatch.into())
    );
    for (example, cause) in [
        ("file = 'infer.cubin'\nclean = 'nothing'", "nothing was tested"),
        ("file = 'gone.cubin'", "gone.cubin, an example of r"),
        ("file = 'infer.cubin'\nclaen = '*'", "r.toml:11:1"),
    ] {
        let (code, printed) = run(example);
        assert!(code == Some(2) && printed.contains(cause), "{printed}");
    }
}
