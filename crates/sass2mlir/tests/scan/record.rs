//! A report says what was scanned, with what, and what it could not judge.

use crate::{Desk, rows};

const FORMATS: [&str; 6] = ["text", "json", "jsonl", "sarif", "markdown", "html"];

#[test]
fn every_format_names_the_inputs_the_version_the_rules_and_the_options() {
    let desk = Desk::new();
    let digests = desk.prepare("gzip infer.ptx; sha256sum clean.cubin infer.ptx.gz | cut -c -64");
    for format in FORMATS {
        let flags = "--gpu sm_90,sm_121 --ruleset memory-model";
        let run = desk.run_script(&format!(
            "cat infer.ptx.gz | sass2mlir scan clean.cubin - {flags} --format {format}"
        ));
        let rest = [env!("CARGO_PKG_VERSION"), "discard-reload", "lost-update", "sm_121"];
        for expected in digests.lines().chain(rest) {
            assert!(run.stdout.contains(expected), "{format} lacks {expected}: {run:?}");
        }
    }
}

#[test]
fn each_file_has_its_own_counts() {
    let desk = Desk::new();
    desk.copy(&crate::infer("sm_80"), "80.cubin");
    desk.prepare("mkdir d; cp 80.cubin infer.cubin d; echo text > d/notes");
    let report = desk.scan("d clean.cubin missing --gpu sm_90", 1);
    let paths = rows(&report["inputs"], "path");
    assert_eq!(paths, ["d/80.cubin", "d/infer.cubin", "d/notes", "clean.cubin", "missing"]);
    let summaries = report["inputs"].as_array().unwrap().iter().map(|it| it["summary"].clone());
    let counts = rows(&summaries.collect(), "functions matches unanalysed errors");
    assert_eq!(counts, ["0 0 1 0", "6 1 0 0", "0 0 0 0", "1 0 0 0", "0 0 1 1"]);
    assert_eq!(report["inputs"][2]["size"], 5);
    assert!(report["inputs"][4]["sha256"].is_null());
    assert!(desk.run("scan d").stdout.contains("1 more file with no GPU code"));
}

#[test]
fn code_that_is_no_sass_is_counted_and_changes_no_verdict() {
    let desk = Desk::new();
    let mut amd = desk.read("clean.cubin")[..64].to_vec();
    amd[18] = 224;
    desk.write("amd", amd);
    desk.write("a", "import triton\n@triton.jit\ndef add(): pass\n");
    desk.write("b", "source = '__global__ void k() {}'\n");
    desk.write("c", crate::CLEAN);
    desk.write("d", "global_setting = 1\n");
    desk.prepare("echo 'int x;' | cc -xc -c - -o o; objcopy --add-section .hip_fatbin=d o hip");
    desk.prepare("tar czf package a b c d amd hip o clean.cubin");
    let report = desk.scan("package", 0);
    assert_eq!(
        rows(&report["unjudged"], "kind paths"),
        [
            r#"triton-source ["package!a"]"#,
            r#"cuda-source ["package!b","package!c"]"#,
            r#"amd-code ["package!amd","package!hip"]"#,
        ]
    );
    assert_eq!(report["inputs"][0]["summary"]["unjudged"], 5);
    for format in ["text", "sarif", "markdown", "html"] {
        let text = desk.run(&format!("scan package --format {format}")).stdout;
        assert!(text.contains("2 CUDA sources") && text.contains("intercept"), "{text}");
    }
}

#[test]
fn names_stay_text_in_markdown_and_html() {
    let desk = Desk::new();
    desk.prepare(
        r"mkdir d; LC_ALL=C sed 's/infer_kernel/<i>`x`\&amp;|/g' infer.cubin > d/$'<i>|\n`a`'
          cp infer.ptx 'd/<i>'; echo @triton.jit > 'd/<i>.py'",
    );
    let page = desk.run("scan d --format html").stdout;
    assert!(page.contains("&lt;i&gt;`x`&amp;amp;|") && !page.contains("<i>"), "{page}");
    let markdown = desk.run("scan d --format markdown").stdout;
    for expected in
        ["| `` d/<i>\\u{7c}\\n`a` `` | Fail |", "`` <i>`x`&amp;| `` (sm_90)", "`d/<i>.py`"]
    {
        assert!(markdown.contains(expected), "{markdown}");
    }
}

#[test]
fn a_report_in_a_scanned_folder_can_be_written_again() {
    let desk = Desk::new();
    desk.prepare("mkdir d; cp clean.cubin d");
    for format in FORMATS.iter().chain(&["text"]) {
        assert_eq!(desk.run(&format!("scan d --format {format} -o d/report")).code, 0, "{format}");
    }
}
