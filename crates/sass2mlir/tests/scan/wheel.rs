//! A kernel deep in a wheel is found, removed, and then gone.

use crate::{Desk, rows};

const LIBRARY: &str = r#"
__asm__(".pushsection .rodata\n.balign 8\n.incbin \"fatbin\"\n.popsection");
int answer(void) { return 42; }
"#;

#[test]
fn a_planted_kernel_is_found_and_removed() {
    let desk = Desk::new();
    desk.pack("fatbin", &["infer.cubin", "infer.ptx"]);
    desk.write("demo.c", LIBRARY);
    desk.copy(&sass_testkit::repository("crates/container/tests/container/wheel.py"), "pack.py");
    desk.prepare("cc -shared -fPIC demo.c -o lib.so; python3 pack.py pack demo.whl lib.so");
    let found = rows(&desk.scan("demo.whl", 1)["findings"], "function path");
    assert_eq!(found, ["infer_kernel demo.whl!demo/lib,1.so!.rodata+0x0!0.sm_90.cubin"]);

    desk.write(
        "apply.toml",
        "[[pass]]\nname = 'blacklist'\nsm = ['sm_*']\nfn = ['*']\nmode = 'apply'",
    );
    let applied = desk.run("apply demo.whl --config apply.toml -o patched.whl");
    assert_eq!(applied.code, 0, "{applied:?}");
    assert!(
        (applied.stdout + &applied.stderr).contains("1.sm_90.ptx"),
        "the lost PTX is not named"
    );

    let report = desk.scan("patched.whl", 0);
    assert_eq!(
        (&report["summary"]["functions"], rows(&report["findings"], "rule").len()),
        (&6.into(), 0)
    );
    desk.prepare(
        "python3 pack.py check patched.whl demo.whl; python3 -m zipfile -e patched.whl site
         python3 -c 'import ctypes; assert ctypes.CDLL(\"site/demo/lib,1.so\").answer() == 42'",
    );
}
