//! What stays on disk: captures and cached verdicts.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use sass_testkit::output_of;

use crate::rig::{EXECUTABLE, LOAD_CALLS, Rig, bytes_of, is_neutralized, json_lines};

#[test]
fn each_image_is_stored_once_as_it_came() {
    let rig = Rig::new().with("STAND_IN_LINKED", "clean.cubin");
    let options = format!("--policy neutralize --out {}", rig.path("out").display());
    let loads = LOAD_CALLS.map(|call| format!("{call} infer.cubin {call} infer.fatbin")).join(" ");
    rig.run(&options, &format!("wrapped infer.fatbin threads {loads}"));
    rig.run(&options, &format!("{loads} cuModuleLoadData infer.ptx"));

    let rows = json_lines(&fs::read_to_string(rig.path("out/manifest.jsonl")).unwrap());
    let expected = [
        ("infer.fatbin", "embed-"),
        ("infer.cubin", ""),
        ("infer.ptx", "scramble-"),
        ("clean.cubin", "scramble-"),
    ];
    assert_eq!((rows.len(), fs::read_dir(rig.path("out")).unwrap().count()), (4, 5));
    for (row, (original, stem)) in rows.iter().zip(expected) {
        let file = row["file"].as_str().unwrap();
        assert!(file.starts_with(stem) && file.ends_with(&original[5..]), "{file}");
        assert!(fs::read(rig.path("out").join(file)).unwrap() == bytes_of(original), "{file}");
    }
    assert_eq!(rows[3]["compiled_from"], rows[2]["image"]);

    let mut harvest = rig.program(EXECUTABLE);
    harvest.arg("harvest").arg(rig.path("out").join(rows[1]["file"].as_str().unwrap()));
    output_of(harvest.arg("-o").arg(rig.path("lifted")));
    assert!(rig.path("lifted/infer_kernel.mlir").exists());
}

#[test]
fn a_newer_manifest_is_left_alone() {
    let rig = Rig::new();
    rig.file("out/manifest.jsonl", "{\"version\": 2}\n");
    let run = rig.run_line(&format!("--out {}", rig.path("out").display()), "true");
    assert!(run.stderr.contains("manifest.jsonl: version 2 is from a newer"), "{}", run.stderr);
}

#[test]
fn a_verdict_is_reused_only_under_the_same_rules_and_policy() {
    let rig = Rig::new();
    let run = |options: &str| rig.run(options, "wrapped infer.fatbin");
    let cached = |options: &str| run(options).logged("verdict", "cached") == ["true"];
    assert!(!cached("") && cached("") && !cached("--no-cache"));
    assert!(!cached("--policy neutralize") && cached("--policy block"));
    assert!(!cached("--policy refuse") && run("--policy refuse").statuses == "800");
    assert!(is_neutralized(&run("--policy neutralize").images("load")[0]));

    let hash = run("").events("verdict")[0]["findings"][0]["code_hash"].clone();
    let entry = format!("[[allow]]\nrule = 'membar-loop'\ncode_hash = {hash}\nreason = 'a test'\n");
    let allow = format!("--allow {}", rig.file("allow.toml", entry));
    assert_eq!(run(&format!("--policy refuse {allow}")).statuses, "0");
    let config = rig.file("blacklist.toml", "[[pass]]\nname = 'blacklist'\nmode = 'apply'");
    assert_eq!(run(&format!("--config {config} {allow}")).logged("load", "action"), ["loaded"]);
}

#[test]
fn a_cache_that_others_can_write_is_not_used() {
    let rig = Rig::new();
    let home = rig.path("cache/sass2mlir");
    rig.run("", "wrapped infer.fatbin");
    assert_eq!(home.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    fs::set_permissions(&home, Permissions::from_mode(0o777)).unwrap();
    let run = rig.run("", "wrapped infer.fatbin");
    assert_eq!(run.logged("verdict", "cached"), ["false"]);
    assert!(run.stderr.contains("other users can write"), "{}", run.stderr);
    let chosen = rig.run_line(&format!("--cache {}", home.display()), "true");
    assert_eq!(chosen.output.status.code(), Some(2));
}

#[test]
fn bare_tile_ir_is_taken_whole_and_is_incomplete() {
    let rig = Rig::new();
    // A header, a section of 200 zeros that is aligned to 8, one of two bytes, and the end.
    let header = b"\x7fTileIR\0\x0d\x01\0\0\x01\x01\0\x82\xc8\x01\x08\xcb\xcb\xcb\xcb\xcb";
    let image = [&header[..], &[0; 200], b"\x05\x02\0\0\0"].concat();
    let steps =
        format!("cuModuleLoadData {}", rig.file("k", [&image[..], b"other memory"].concat()));
    let run = rig.run(&format!("--policy refuse --out {}", rig.path("out").display()), &steps);
    assert!(run.statuses == "800" && run.stderr.contains("it is Tile IR"), "{}", run.stderr);
    let row = &json_lines(&fs::read_to_string(rig.path("out/manifest.jsonl")).unwrap())[0];
    assert_eq!([&row["kind"], &row["verdict"]], ["tileir", "incomplete"]);
    assert_eq!(fs::read(rig.path("out").join(row["file"].as_str().unwrap())).unwrap(), image);
}

#[test]
fn the_log_and_the_manifest_name_the_exact_target_and_cannot_steer_a_terminal() {
    let rig = Rig::new();
    let name = "k\u{9b}2J\u{202e}\x1b.cubin";
    let path = rig.file(name, fs::read(sass_testkit::cubin("infer.cu", "sm_90a", &[])).unwrap());
    let run =
        rig.run(&format!("--out {}", rig.path("out").display()), &format!("cuModuleLoad {path}"));
    let [log, manifest] =
        ["record/log", "out/manifest.jsonl"].map(|it| fs::read_to_string(rig.path(it)).unwrap());
    assert!(log.is_ascii() && manifest.is_ascii(), "{log:?} {manifest:?}");
    let row = &json_lines(&manifest)[0];
    assert_eq!([&row["path"], &run.events("load")[0]["path"]], [&path; 2]);
    assert_eq!([&row["sm"][0], &run.events("verdict")[0]["sm"]], ["sm_90a"; 2]);
}

#[test]
fn no_output_replaces_the_program_or_another_input() {
    let rig = Rig::new();
    let program = rig.file("bin/program", "#!/bin/sh\necho ran");
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    let config = rig.file("config.toml", "[[pass]]\nname = 'count'");
    let script = rig.file("out/manifest.jsonl", "echo ran");
    let out = rig.path("out").display().to_string();
    for (input, line) in [
        (&program, format!("check -o {program} -- {program}")),
        (&program, format!("check -o {program} -- program")),
        (&script, format!("check -o {script} -- /bin/sh {script}")),
        (&program, format!("intercept --log {program} -- {program}")),
        (&config, format!("intercept --log {config} --config {config} -- {program}")),
        (&script, format!("intercept --out {out} -- /bin/sh {script}")),
    ] {
        let before = fs::read(input).unwrap();
        let mut command = rig.program(EXECUTABLE);
        let output = command.env("PATH", rig.path("bin")).args(line.split(' ')).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{line}");
        assert_eq!(fs::read(input).unwrap(), before, "{line}");
    }
}
