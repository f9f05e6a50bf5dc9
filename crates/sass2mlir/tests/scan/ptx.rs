//! Code that is not machine code yet.

use crate::{Desk, rows};

#[test]
fn ptx_is_cleared_by_its_text_or_else_unanalysed() {
    let desk = Desk::new();
    desk.pack("harmless", &["clean.ptx", "clean.cubin"]);
    desk.pack("beside", &["infer.ptx", "clean.cubin"]);
    let summary = &desk.scan("clean.ptx harmless --strict", 0)["summary"];
    assert_eq!((&summary["cleared_ptx"], &summary["images"]), (&2.into(), &1.into()));
    for arguments in ["infer.ptx", "beside", "beside --gpu sm_120"] {
        let found = rows(&desk.scan(arguments, 3)["unanalysed"], "kind sm reason detail");
        let [found] = &found[..] else { panic!("{arguments}: {found:?}") };
        assert!(found.starts_with("ptx sm_90 timed-load") && found.contains("`%clock` at line"));
    }
    assert_eq!(desk.scan("beside --gpu sm_90", 0)["summary"]["images"], 1);
}

#[test]
fn only_what_is_in_doubt_is_compiled() {
    let desk = Desk::new();
    desk.prepare(
        r#"printf '#!/bin/sh\necho "$@" >>"$0.log"; exec ptxas "$@"' > spy; chmod +x spy
           sed s/ret/rat/ clean.ptx > bad.ptx"#,
    );
    let report = desk.scan("clean.ptx infer.ptx --ptxas ./spy --gpu sm_120", 1);
    assert_eq!(rows(&report["findings"], "function sm"), ["infer_kernel sm_120"]);
    assert_eq!(desk.prepare("grep -c module.ptx spy.log"), "1\n");
    let refused = rows(&desk.scan("bad.ptx --ptxas ptxas", 3)["unanalysed"], "reason");
    assert!(
        refused[0].starts_with("ptxas refuses it") && refused[0].contains("rat"),
        "{refused:?}"
    );
    assert_eq!(desk.run("scan infer.ptx --ptxas ./missing").code, 2);
}

#[test]
fn a_function_that_only_another_module_calls_is_compiled_too() {
    let desk = Desk::new();
    desk.write(
        "k.ptx",
        ".version 8.0\n.target sm_80\n.address_size 64
        .visible .func library() { top: membar.gl; bra top; }
        .visible .entry kernel() { top: membar.gl; bra top; }",
    );
    let report = desk.scan("k.ptx --ptxas ptxas", 1);
    assert_eq!(rows(&report["findings"], "function"), ["kernel", "library"]);
}

#[test]
fn an_odd_header_hides_no_module() {
    let desk = Desk::new();
    for header in [
        ".version 8.0.target sm_80".into(),
        ".version 8.0\n#line 1 \"k\"\n.target /* sm_120a */ sm_80".into(),
        format!(".version 8.0 /*{}*/ .target sm_80", "x".repeat(99_999)),
        "// .version 8.0 .target sm_80 /*\n.version 8.0 .target sm_80".into(),
    ] {
        desk.write(
            "k",
            header + "\n.entry k() { top: membar.gl; bra top; } // */ .entry z() { ret; }\n",
        );
        desk.prepare("ptxas -arch sm_80 k");
        assert_eq!(desk.scan("k --gpu sm_90", 3)["unanalysed"][0]["kind"], "ptx");
        desk.scan("k --gpu sm_90 --ptxas ptxas", 1);
    }
}

#[test]
fn ptx_meets_the_rules_of_each_gpu_that_can_compile_it() {
    let desk = Desk::new();
    for sm in ["sm_80", "sm_120"] {
        let rule = format!(
            "[[rule]]\nid = 'r'\ndescription = ''\nreference = ''\nsm = ['{sm}']
             [[rule.case]]\nlevel = 'match'\nmessage = ''\nwhen.mnemonic = 'STG'"
        );
        desk.write(&format!("{sm}.toml"), rule);
    }
    desk.scan("clean.ptx --rules sm_80.toml", 0);
    desk.scan("clean.ptx --rules sm_120.toml --gpu sm_90", 0);
    desk.scan("clean.ptx --rules sm_120.toml", 3);
    let report = desk.scan("clean.ptx --rules sm_120.toml --ptxas ptxas", 1);
    assert_eq!(rows(&report["findings"], "rule sm"), ["r sm_120"]);
}

#[test]
fn other_ir_is_unanalysed_where_a_gpu_would_need_it() {
    let desk = Desk::new();
    for (name, sm) in [("needed", 90), ("spare", 120)] {
        let cubin = format!("-gencode=arch=compute_{sm},code=sm_{sm}");
        let ir = "-gencode=arch=compute_120,code=lto_120";
        desk.compile_clean(name, &["-fatbin", "-rdc=true", &cubin, ir]);
    }
    assert_eq!(rows(&desk.scan("needed", 3)["unanalysed"], "kind sm"), ["lto-ir sm_120"]);
    desk.scan("needed --gpu sm_90", 0);
    assert_eq!(desk.scan("spare", 0)["summary"]["ir_beside_cubins"], 1);
    desk.scan("spare --strict", 3);
}

#[test]
fn a_match_in_compiled_ptx_stands_where_it_cannot_be_explained() {
    let run = Desk::new().run("scan infer.ptx --ptxas ptxas --explain");
    let section = "SOURCE membar-loop: infer_kernel (sm_90)\n  in infer.ptx\n  none: ";
    assert!(run.code == 1 && run.stdout.contains(section), "{run:?}");
}
