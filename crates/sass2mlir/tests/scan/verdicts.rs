//! What a scan calls a match, incomplete or clean.

use crate::{Desk, infer, rows};

#[test]
fn a_finding_has_its_evidence_and_its_line() {
    let desk = Desk::new();
    desk.copy(&sass_testkit::cubin("infer.cu", "sm_90", &["-lineinfo"]), "lines.cubin");
    let report = desk.scan("lines.cubin", 1);
    let found = rows(&report["findings"], "rule level function sm path");
    assert_eq!(found, ["membar-loop match infer_kernel sm_90 lines.cubin"]);
    let finding = &report["findings"][0];
    assert_eq!(finding["evidence"][0]["text"], "MEMBAR.SC.GPU");
    assert_eq!(finding["evidence"][0]["offset"], finding["offset"]);
    let source = std::fs::read_to_string(sass_testkit::repository("kernels/infer.cu")).unwrap();
    let line = finding["source"]["line"].as_u64().unwrap() as usize;
    assert!(source.lines().nth(line - 1).unwrap().contains("i++) __threadfence()"));
    assert_eq!(report["summary"]["functions"], 6);
    assert_eq!(desk.scan("clean.cubin", 0)["summary"]["functions"], 1);
}

#[test]
fn a_cubin_that_was_not_understood_is_never_clean() {
    let desk = Desk::new();
    let clean = desk.read("clean.cubin");
    let code =
        sass_cubin::Cubin::parse(&clean).unwrap().function(0).unwrap().section().file_range();
    let (mut unknown, mut old) = (clean.clone(), clean.clone());
    unknown[code.start..code.start + 16].fill(0xff);
    old[0x31] = 61;
    for (bytes, expected) in [
        (&unknown[..], "cubin sm_90 it holds an unknown word"),
        (&old, "cubin sm_61 sm_61 is not supported"),
        (&clean[..1000], "cubin sm_90 truncated cubin"),
    ] {
        desk.write("odd", bytes);
        let found = rows(&desk.scan("odd", 3)["unanalysed"], "kind sm reason");
        assert!(found.len() == 1 && found[0].starts_with(expected), "{found:?}");
    }
}

#[test]
fn copies_are_scanned_once_and_reported_everywhere() {
    let desk = Desk::new();
    desk.prepare("mkdir d; for n in 3 1 2; do gzip < infer.cubin > d/$n; done");
    let report = desk.scan("d -j 4", 1);
    assert_eq!(rows(&report["findings"], "path"), ["d/1", "d/2", "d/3"]);
    assert_eq!(
        (&report["summary"]["images"], &report["summary"]["duplicates"]),
        (&3.into(), &2.into())
    );
    assert_eq!(report, desk.scan("d -j 1", 1));
}

#[test]
fn an_unreadable_file_does_not_stop_the_rest() {
    let desk = Desk::new();
    for list in
        ["missing\r\n\nclean.cubin", "\u{feff}missing\nclean.cubin\n", "missing\0clean.cubin\0"]
    {
        desk.write("list", list);
        let report = desk.scan("--files-from - < list", 2);
        assert_eq!(rows(&report["unanalysed"], "path kind"), ["missing file"]);
        assert_eq!(report["summary"]["images"], 1);
    }
    let run = desk.run("scan --files-from list infer.cubin");
    assert!(run.code == 1 && run.stderr.starts_with("error: missing: No such file"), "{run:?}");
}

#[test]
fn an_empty_list_of_files_is_an_error() {
    let desk = Desk::new();
    for script in
        ["sass2mlir scan --files-from - </dev/null", "echo >list; sass2mlir scan --files-from list"]
    {
        let run = desk.run_script(script);
        assert!(run.code == 2 && run.stderr.contains("the list of files is empty"), "{run:?}");
    }
}

#[test]
fn an_allow_list_accepts_code_under_any_name() {
    let desk = Desk::new();
    let hash = &desk.scan("infer.cubin", 1)["findings"][0]["code_hash"];
    desk.write(
        "allow.toml",
        format!("[[allow]]\nrule = 'membar-loop'\ncode_hash = {hash}\nreason = 'ours'"),
    );
    desk.prepare("LC_ALL=C sed s/infer_kernel/other_kernel/g infer.cubin > renamed");
    let report = desk.scan("renamed --allow allow.toml", 0);
    assert_eq!(rows(&report["allowed"], "function allowed_because"), ["other_kernel ours"]);
    desk.copy(&infer("sm_80"), "80.cubin");
    assert_eq!(desk.scan("80.cubin --allow allow.toml", 1)["summary"]["allowed"], 0);
}

#[test]
fn a_rule_file_that_is_not_applied_is_warned_about() {
    let desk = Desk::new();
    desk.write(
        "own.toml",
        "[[rule]]\nid = 'r'\ndescription = ''\nreference = ''\nruleset = 'own'\n\
         [[rule.case]]\nlevel = 'match'\nmessage = ''\nwhen.kind = 'exit'",
    );
    let off = desk.run("scan clean.cubin --rules own.toml");
    assert!(off.code == 0 && off.stderr.contains("own.toml: its rules stay off"), "{off:?}");
    let on = desk.run("scan clean.cubin --rules own.toml --ruleset own");
    assert!(on.code == 1 && on.stderr.is_empty(), "{on:?}");
}
