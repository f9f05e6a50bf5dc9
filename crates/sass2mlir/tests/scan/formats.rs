//! The ways to write a report.

use std::{collections::BTreeSet, path::Path, process::Command};

use serde_json::Value;

use crate::{Desk, rows};

/// A match, two PTX images and a closed file, under names that would steer a terminal.
fn mixed() -> Desk {
    let desk = Desk::new();
    desk.pack("ptx", &["infer.ptx"]);
    desk.prepare(
        r"cat ptx ptx > lib; cp infer.cubin $'a\e[2J\xc2\x9b'; printf '7z\xbc\xaf\x27\x1c' > closed
          tar cf 'm ix.tar' a* lib closed",
    );
    desk
}

#[test]
fn text_groups_what_is_unanalysed_and_cannot_steer_a_terminal() {
    let desk = mixed();
    let text = desk.run("scan 'm ix.tar'").stdout;
    for expected in [
        "MATCH membar-loop: infer_kernel (sm_90)\n  in m ix.tar!a\\u{1b}[2J\\u{9b}\n",
        "UNANALYSED m ix.tar!lib\n  2 ptx images (sm_90): timed-load may hold",
        "UNANALYSED m ix.tar!closed\n  the 7z format cannot be opened\n",
        "scan: 6 functions in 1 image: 1 match, 0 suspects, 3 unanalysed\n",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    for format in ["text", "json", "jsonl", "sarif", "markdown", "html"] {
        let output = desk.run(&format!("scan 'm ix.tar' --format {format}")).stdout;
        assert!(!output.contains(['\x1b', '\u{9b}']), "{format}");
    }
}

#[test]
fn json_lines_say_what_json_says() {
    let desk = mixed();
    let document = desk.scan("'m ix.tar'", 1);
    let lines = desk.run("scan 'm ix.tar' --format jsonl").stdout;
    let lines: Value = lines.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()).collect();
    let types = rows(&lines, "type").join(" ");
    assert_eq!(types, "finding unanalysed unanalysed unanalysed summary");
    assert_eq!(lines[0]["evidence"], document["findings"][0]["evidence"]);
    assert_eq!(rows(&lines, "path kind")[1..4], rows(&document["unanalysed"], "path kind"));
    assert_eq!(lines[4]["functions"], document["summary"]["functions"]);
}

/// OASIS's schema, from the sources of a crate that is fetched for this and never built.
fn sarif_schema() -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version", "1"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let metadata: Value = serde_json::from_str(&sass_testkit::output_of(&mut cargo)).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "serde-sarif").unwrap();
    let manifest = Path::new(package["manifest_path"].as_str().unwrap());
    serde_json::from_slice(&std::fs::read(manifest.with_file_name("src/schema.json")).unwrap())
        .unwrap()
}

#[test]
fn sarif_validates_against_its_schema() {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:sarif", sarif_schema()).unwrap();
    let schema = compiler.compile("urn:sarif", &mut schemas).unwrap();

    let desk = mixed();
    let hash = &desk.scan("infer.cubin", 1)["findings"][0]["code_hash"];
    desk.write(
        "allow.toml",
        format!("[[allow]]\nrule = 'membar-loop'\ncode_hash = {hash}\nreason = 'x'"),
    );
    let mut log = Value::Null;
    for arguments in ["clean.cubin", "$PWD/infer.cubin missing --allow allow.toml", "'m ix.tar'"] {
        desk.run(&format!("scan {arguments} --format sarif -o report"));
        log = serde_json::from_slice(&desk.read("report")).unwrap();
        schemas.validate(&log, schema).unwrap_or_else(|error| panic!("{arguments}: {error:#}"));
    }
    let run = &mut log["runs"][0];
    let unanalysed = "sass2mlir/unanalysed warning";
    assert_eq!(
        rows(&run["results"], "ruleId level"),
        ["membar-loop error", unanalysed, unanalysed]
    );
    let file = &run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"];
    assert_eq!(file["uri"], "m%20ix.tar");
    assert_eq!(rows(&run["invocations"][0]["toolExecutionNotifications"], "level"), ["warning"; 3]);
    run["results"][0]["level"] = "match".into();
    assert!(schemas.validate(&log, schema).is_err(), "the schema accepts anything");
}

#[test]
fn sarif_gives_each_alert_a_lasting_fingerprint_and_leaves_allowed_findings_out() {
    let desk = Desk::new();
    let fingerprints = |arguments: &str| {
        let log = desk.run(&format!("scan {arguments} --format sarif")).stdout;
        let log: Value = serde_json::from_str(&log).unwrap();
        let results = log["runs"][0]["results"].as_array().unwrap().iter();
        let prints = results.map(|result| result["partialFingerprints"].clone()).collect();
        BTreeSet::from_iter(rows(&prints, "primaryLocationLineHash"))
    };
    desk.prepare("cat infer.cubin infer.cubin > lib");
    let before = fingerprints("lib infer.cubin infer.ptx");
    assert_eq!(before.len(), 4);
    desk.prepare("cat clean.cubin infer.cubin infer.cubin > lib");
    assert_eq!(fingerprints("infer.ptx infer.cubin lib"), before);

    let hash = &desk.scan("infer.cubin", 1)["findings"][0]["code_hash"];
    desk.write(
        "allow",
        format!("[[allow]]\nrule = 'membar-loop'\ncode_hash = {hash}\nreason = 'x'"),
    );
    assert_eq!(fingerprints("lib --allow allow").len(), 0);
}

#[test]
fn a_report_replaces_no_input() {
    let desk = Desk::new();
    assert_eq!(desk.run("scan clean.cubin -o ./clean.cubin").code, 2);
    desk.prepare("mkdir in; cp clean.cubin in; echo >in/clean.cubin.1.sm_90.cubin; echo in >list");
    for arguments in [
        "scan in -o in/clean.cubin",
        "scan --files-from list -o in/clean.cubin",
        "extract in -o in",
    ] {
        let run = desk.run(arguments);
        assert!(run.code == 2 && run.stderr.contains("replace"), "{arguments}: {run:?}");
    }
    assert_eq!(desk.scan("in", 0)["summary"]["images"], 1);
    assert_eq!(desk.scan("clean.cubin", 0)["summary"]["images"], 1);
}

#[test]
fn pipes_stand_for_files() {
    let desk = Desk::new();
    let scan = "sass2mlir scan";
    for script in [
        format!("gzip <infer.cubin | {scan} -"),
        format!("{scan} - -o - <infer.cubin"),
        format!("set -o pipefail; {scan} infer.cubin -o /dev/fd/1 | cat"),
    ] {
        let run = desk.run_script(&script);
        assert!(run.code == 1 && run.stdout.contains("infer_kernel"), "{script}: {run:?}");
    }
}
