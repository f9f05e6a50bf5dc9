//! `sass2mlir inspect` and `sass2mlir diff`, from outside.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use sass_testkit::{cubin, nvcc, nvcc_text, output_of, repository, tool};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

fn command(verb: &str, paths: &[&Path], flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sass2mlir"));
    command.arg(verb).args(paths).args(flags);
    command
}

/// The exit code, and the output followed by the messages.
fn text(verb: &str, paths: &[&Path], flags: &[&str]) -> (i32, String) {
    let Output { status, stdout, stderr } = command(verb, paths, flags).output().unwrap();
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

fn report(verb: &str, paths: &[&Path], flags: &[&str]) -> (i32, Value) {
    let output = command(verb, paths, flags).arg("--format=json").output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}

/// These keys of each item of `list`.
fn pick(list: &Value, keys: &[&str]) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| Value::from_iter(keys.iter().map(|key| item[key].clone())))
        .collect()
}

/// The name and the change of each function that is not the same.
fn changes(report: &Value) -> Vec<String> {
    let differing =
        report["functions"].as_array().unwrap().iter().filter(|it| it["change"] != "same");
    let mut changes = Vec::from_iter(
        differing.map(|it| format!("{} {}", it["function"], it["change"]).replace('"', "")),
    );
    changes.sort();
    changes
}

fn folder_of(files: &[(&str, &Path)]) -> TempDir {
    let folder = tempdir().unwrap();
    files.iter().for_each(|(name, from)| _ = fs::copy(from, folder.path().join(name)).unwrap());
    folder
}

fn infer() -> PathBuf {
    cubin("infer.cu", "sm_90", &[])
}

fn edited_infer() -> PathBuf {
    let text = fs::read_to_string(repository("kernels/infer.cu")).unwrap();
    let text = text.replace("0x1234abcd", "0x7654abcd").replace("softmax", "softmin");
    let text = text.replace("KERNEL embed(const int *ids,", "KERNEL lookup(const short *ids,");
    nvcc_text("infer.cu", &text, &["-cubin", "-arch", "sm_90"])
}

/// A cubin for sm_80, and PTX for sm_90.
fn fatbin() -> PathBuf {
    let targets =
        ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=compute_90"];
    nvcc("kernels/jump_table.ptx", &[&["-fatbin"][..], &targets].concat())
}

#[test]
fn resources_are_those_of_cuobjdump() {
    let unlinked = cubin("shapes.cu", "sm_90", &["-rdc=true", "-lineinfo"]);
    for path in
        [infer(), cubin("crowded.cu", "sm_90", &[]), cubin("shapes.cu", "sm_90", &[]), unlinked]
    {
        let theirs = output_of(Command::new(tool("cuobjdump")).arg("-res-usage").arg(&path));
        let (_, ours) = report("inspect", &[&path], &[]);
        for it in ours["functions"].as_array().unwrap().iter().filter(|it| it["kind"] == "kernel") {
            let (name, stack) = (
                it["function"].as_str().unwrap(),
                it["stack"].to_string().replace("null", "UNKNOWN"),
            );
            let line = format!(
                "Function {name}:\n  REG:{} STACK:{stack} SHARED:{} ",
                it["registers"], it["shared"]
            );
            assert!(theirs.contains(&line), "{line} is not in {theirs}");
        }
    }
}

#[test]
fn a_kernel_s_sheet_follows_the_launch() {
    let (code, sheet) =
        text("inspect", &[&infer()], &["--fn", "matmul", "--block", "128", "--shared", "100K"]);
    assert_eq!((code, sheet.matches("(kernel, sm_90)").count()), (0, 1));
    for part in [
        "8 B at 0x210, 8 B at 0x218, 4 B at 0x220",
        "12% on sm_90, limited by shared memory",
        "stall cycles",
    ] {
        assert!(sheet.contains(part), "{part} is not in {sheet}");
    }
}

#[test]
fn each_gpu_runs_a_package_in_its_own_way() {
    let gpus = ["--gpu", "sm_75,sm_86,sm_87,sm_90"];
    let (_, one) = report("inspect", &[&fatbin()], &gpus);
    assert_eq!(pick(&one["gpus"], &["runs"]), json!([["no"], ["native"], ["perhaps"], ["ptx"]]));
    assert_eq!(
        pick(&one["targets"], &["kind", "sm"]),
        json!([["cubin", "sm_80"], ["ptx", "sm_90"]])
    );
    assert_eq!(one["functions"][0]["occupancy"]["gpu"], "sm_86");
    assert_eq!(one["toolkits"], json!([{"release": "13.0", "cubins": 1}]));
    let (_, both) = text("inspect", &[&fatbin(), &infer()], &gpus);
    for part in [
        "sm_86 runs only part of it",
        "1 module only for sm_90, in ",
        "sm_90 runs it, partly through PTX",
    ] {
        assert!(both.contains(part), "{part} is not in {both}");
    }
}

#[test]
fn identical_kernels_waste_their_size() {
    let (_, report) = report("inspect", &[&infer(), &edited_infer()], &["--fn", "softm*"]);
    let groups = pick(&report["duplicates"], &["functions", "copies", "wasted_bytes"]);
    let expected = json!([["softmax", "softmin"], 2, report["functions"][0]["bytes"]]);
    assert!(
        groups.as_array().unwrap().contains(&expected) && groups.as_array().unwrap().len() == 4,
        "{groups}"
    );
}

#[test]
fn each_change_is_told_for_what_it_is() {
    let (code, same) = report("diff", &[&infer(), &infer()], &[]);
    assert_eq!((code, &same["summary"]["same"]), (0, &json!(6)));
    let (code, edited) = report("diff", &[&infer(), &edited_infer()], &[]);
    assert_eq!(
        changes(&edited),
        ["embed removed", "lookup added", "scramble changed", "softmin renamed"]
    );
    assert_eq!(code, 1);
}

#[test]
fn padding_is_rescheduling_also_from_a_pipe() {
    let folder = tempdir().unwrap();
    let (config, padded) = (folder.path().join("pad.toml"), folder.path().join("padded"));
    let old = cubin("shapes.cu", "sm_90", &[]);
    fs::write(
        &config,
        "[[pass]]\nname = 'pad'\nmode = 'apply'\nfn = ['divides', 'calls_printf']\n",
    )
    .unwrap();
    output_of(command("apply", &[&old], &["--config"]).arg(config).arg("-o").arg(&padded));
    let mut diff = command("diff", &[&old], &["-", "--format=json"]);
    let mut child = diff.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    io::copy(&mut File::open(padded).unwrap(), &mut child.stdin.take().unwrap()).unwrap();
    let report = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(changes(&report), ["calls_printf rescheduled", "divides rescheduled"]);
}

#[test]
fn a_listing_shows_the_line_that_changed() {
    let listing = |colour| {
        text("diff", &[&infer(), &edited_infer()], &["--fn", "scramble", "--color", colour]).1
    };
    let plain = listing("auto");
    let changed = Vec::from_iter(plain.lines().filter(|line| line.contains(" | ")));
    assert!(
        matches!(changed[..], [it] if it.contains("0x1234abcd") && it.contains("0x7654abcd")),
        "{plain}"
    );
    assert!(!plain.contains('\x1b') && listing("always").contains("\x1b[32m"));
}

#[test]
fn other_ptx_is_a_difference() {
    let ptx = |name| repository("kernels").join(name);
    let old = folder_of(&[("a", &infer()), ("b", &ptx("jump_table.ptx"))]);
    let new = folder_of(&[("moved", &infer()), ("b", &ptx("bounded.ptx"))]);
    let (code, report) = report("diff", &[old.path(), new.path()], &[]);
    assert_eq!((code, changes(&report).len()), (1, 0));
    assert_eq!(pick(&report["images"], &["kind", "change"]), json!([["ptx", "changed"]]));
}

#[test]
fn what_cannot_be_done_gets_a_plain_message() {
    let (infer, fatbin, readme) =
        (infer(), cubin("jump_table.ptx", "sm_87", &[]), repository("LICENSE"));
    for (verb, paths, flags, message) in [
        ("inspect", &[Path::new("absent")][..], &[][..], "absent: No such file"),
        ("inspect", &[&readme], &[], "LICENSE: no GPU code is inside"),
        ("inspect", &[&infer], &["--gpu", "sm_99"], "sm_99 is no architecture that we know"),
        ("inspect", &[&infer], &["--sm", "sm_80"], "none of its GPU code is for sm_80"),
        ("inspect", &[&infer], &["--fn", "absent"], "no function matches --fn absent"),
        ("diff", &[&infer, &readme], &[], "LICENSE: no GPU code is inside"),
        (
            "diff",
            &[&infer, &fatbin],
            &[],
            "no target in common: the old has sm_90, and the new has sm_87",
        ),
    ] {
        let (code, said) = text(verb, paths, flags);
        assert!(code == 2 && said.contains(message) && said.lines().count() == 1, "{code}: {said}");
    }
}

#[test]
fn a_name_stays_text() {
    let mut image = fs::read(infer()).unwrap();
    for at in 0..image.len() {
        if image[at..].starts_with(b"softmax") {
            image[at..at + 7].copy_from_slice("\x1b\n\"\\\u{9b}x".as_bytes());
        }
    }
    let folder = tempdir().unwrap();
    let path = folder.path().join("\x1b.cubin");
    fs::write(&path, image).unwrap();
    for flags in [&[][..], &["--fn", "*"], &["--format=json"]] {
        let said = [text("inspect", &[&path], flags).1, text("diff", &[&infer(), &path], flags).1];
        assert!(
            said.iter().all(|it| it.contains("\\u") && !it.contains(['\x1b', '\u{9b}'])),
            "{said:?}"
        );
    }
}
