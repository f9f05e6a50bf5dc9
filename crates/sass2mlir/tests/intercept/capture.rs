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
    let allowed = run(&format!("--policy refuse --allow {}", rig.file("allow.toml", entry)));
    assert_eq!(allowed.statuses, "0");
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
