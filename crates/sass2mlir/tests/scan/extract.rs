//! Writing images out, and the inputs that all commands share.

use crate::Desk;

#[test]
fn images_come_out_whole_and_stay_in_their_folder() {
    let desk = Desk::new();
    desk.pack("fatbin", &["infer.cubin", "infer.ptx"]);
    desk.prepare(
        r"tar cPf a.tar --transform 's,.*,../../up,' fatbin
          tar rPf a.tar --transform $'s,.*,/-\e..,' clean.cubin clean.cubin --hard-dereference",
    );
    let run = desk.run("extract a.tar -o out");
    assert!(run.code == 0 && !run.stdout.contains('\x1b'), "{run:?}");
    let names = "_...3.sm_90.cubin\n_...4.sm_90.cubin\nup.1.sm_90.cubin\nup.2.sm_90.ptx\n";
    assert_eq!(desk.prepare("LC_ALL=C ls -A out"), names);
    assert!(desk.read("out/up.1.sm_90.cubin") == desk.read("infer.cubin"));
    desk.prepare("ptxas -arch sm_90 out/up.2.sm_90.ptx");
    let size = desk.read("infer.cubin").len();
    let listed = desk.run("extract fatbin --list --gpu sm_90").stdout;
    assert_eq!(listed, format!("cubin\tsm_90\t{size}\tfatbin!0.sm_90.cubin\n"));
}

#[test]
fn commands_that_need_a_cubin_say_why_they_have_none() {
    let desk = Desk::new();
    desk.prepare("echo text > text; head -c 900 clean.cubin > cut");
    for (arguments, cause) in [
        ("extract text -o out", "text: no GPU code is inside"),
        ("disasm text", "text: not a cubin"),
        ("disasm clean.ptx", "clean.ptx: no cubin, only PTX"),
        ("disasm cut", "cut: truncated cubin"),
    ] {
        let run = desk.run(arguments);
        assert!(run.code == 2 && run.stderr.starts_with(&format!("error: {cause}")), "{run:?}");
        assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
    }
    assert!(!desk.path("out").exists());
}

#[test]
fn packagers_get_completions_and_manual_pages() {
    let desk = Desk::new();
    desk.prepare("sass2mlir generate share; grep -q ptxas share/man/man1/sass2mlir-scan.1");
    let complete = "source share/bash-completion/completions/sass2mlir; set +e
        COMP_WORDS=(sass2mlir scan --str); COMP_CWORD=2; _sass2mlir sass2mlir --str scan; echo $COMPREPLY";
    assert_eq!(desk.prepare(complete), "--strict\n");
}
