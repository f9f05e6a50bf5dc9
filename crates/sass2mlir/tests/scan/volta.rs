//! Code for sm_70 is read and scanned. What needs latencies or meaning is refused.

use sass_testkit::{repository, volta_cubin};

use crate::{Desk, rows};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("volta.cubin", volta_cubin("infer.cu", "sm_70"));
    desk
}

#[test]
fn a_fence_loop_is_found_and_neutralized() {
    let desk = desk();
    let findings = rows(&desk.scan("volta.cubin", 1)["findings"], "function sm level");
    assert_eq!(findings, ["infer_kernel sm_70 match"]);
    desk.copy(&repository("neutralize.toml"), "neutralize.toml");
    desk.prepare("sed -i '/^sm/d' neutralize.toml; sass2mlir apply volta.cubin --config neutralize.toml -o calm");
    assert_eq!(desk.scan("calm", 0)["summary"]["functions"], 6);
}

#[test]
fn it_comes_back_from_the_dialect_to_the_bit() {
    let desk = desk();
    desk.prepare(
        "sass2mlir harvest volta.cubin -o ir; sass2mlir assemble ir --into volta.cubin -o copy",
    );
    assert!(desk.read("copy") == desk.read("volta.cubin"));
}

#[test]
fn editing_and_running_are_refused() {
    let desk = desk();
    desk.write("pad.toml", "[[pass]]\nname = 'pad'\nmode = 'apply'\n");
    desk.prepare("sass2mlir harvest volta.cubin -o ir; sed -i s/0x1234abcd/0x7/ ir/scramble.mlir");
    for (command, code, reason) in [
        ("apply volta.cubin --config pad.toml -o padded", 3, "no latencies are known for sm_70"),
        ("assemble ir --into volta.cubin -o edited", 2, "no latencies are known for sm_70"),
        (
            "run volta.cubin --fn scramble --grid 1 --block 1 --arg out:4:cell",
            3,
            "we do not know what sm_70 code computes",
        ),
        ("decompile volta.cubin --fn scramble", 3, "before sm_75"),
    ] {
        let run = desk.run(command);
        assert!(
            run.code == code && [&run.stdout, &run.stderr].iter().any(|it| it.contains(reason)),
            "{command}: {run:?}"
        );
    }
    assert!(desk.read("padded") == desk.read("volta.cubin"));
}

#[test]
fn old_ptx_is_compiled_for_a_target_that_a_recent_ptxas_knows() {
    let desk = desk();
    let ptx = "'s/^.target.*/.target sm_70/'";
    desk.copy(&sass_testkit::nvcc("kernels/infer.cu", &["-ptx", "-arch=sm_75"]), "old.ptx");
    desk.prepare(&format!("sed -i {ptx} old.ptx"));
    assert_eq!(
        rows(&desk.scan("old.ptx --ptxas ptxas", 1)["findings"], "function sm"),
        ["infer_kernel sm_75"]
    );
}
