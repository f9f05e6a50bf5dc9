//! Pipelines at load time.

use sass_cubin::Cubin;

use crate::rig::{Rig, bytes_of, code_of, is_neutralized};

fn config(rig: &Rig, name: &str, more: &str) -> String {
    let text = format!("[[pass]]\nname = '{name}'\nmode = 'apply'\n{more}");
    format!("--config {}", rig.file(&format!("{name}.toml"), text))
}

#[test]
fn a_pipeline_changes_what_the_driver_gets_even_under_audit() {
    let rig = Rig::new();
    let run = rig.run(&config(&rig, "blacklist", ""), "wrapped infer.fatbin");
    assert!(is_neutralized(&run.images("load")[0]));
    assert_eq!(run.logged("load", "action"), ["rewritten"]);
    let run = rig.run(&config(&rig, "blacklist", "fn = 'embed'"), "wrapped infer.fatbin");
    assert!(run.images("load") == [bytes_of("infer.fatbin")]);
}

#[test]
fn launched_kernels_that_were_not_rewritten_are_listed_with_reasons() {
    let rig = Rig::new();
    let steps =
        "cuModuleLoad unknown-infer.cubin function embed launch launch function scramble launch";
    let run = rig.run(&config(&rig, "pad", "every = 3"), steps);
    let embed = |cubin: &[u8]| code_of(cubin, "embed").len();
    assert!(embed(&run.images("load")[0]) > embed(&bytes_of("infer.cubin")));
    assert_eq!(run.logged("not-rewritten", "kernel"), ["scramble"]);
    assert!(run.logged("not-rewritten", "reason")[0].contains("unknown"));
    assert!(run.stderr.contains("rewritten: 1 of the 2 kernels launched"), "{}", run.stderr);
}

#[test]
fn a_function_that_an_applying_pass_refuses_makes_its_image_incomplete() {
    let rig = Rig::new();
    // No instruction takes these operands, so the edit cannot be encoded.
    let edit = "fn = 'scramble'\npattern = 'EXIT'\nwith = 'EXIT R1, R2, R3'";
    let applying = config(&rig, "replace", edit);
    let run =
        |options: &str| rig.run(&format!("--policy refuse {options}"), "cuModuleLoad clean.cubin");
    for _ in ["cold", "warm"] {
        let refused = run(&applying);
        assert_eq!(
            (refused.statuses.as_str(), refused.logged("load", "verdict")),
            ("800", vec!["incomplete".into()])
        );
        assert!(refused.stderr.contains("a pass had to refuse scramble"), "{}", refused.stderr);
    }
    assert_eq!(run(&format!("{applying} --on-incomplete allow")).statuses, "0");
    let reporting = rig.file("report.toml", format!("[[pass]]\nname = 'replace'\n{edit}"));
    assert_eq!(run(&format!("--config {reporting}")).statuses, "0");
}

/// The stand-in answers as if each of the 64 threads had added one to each stripe of each counter.
#[test]
fn counts_come_back_by_kernel_and_opcode() {
    const THREADS: u64 = 64 * 32;
    let rig = Rig::new();
    let options = config(&rig, "count", "fn = 'infer_kernel'");
    let steps = "wrapped infer.fatbin kernel infer_kernel launch launch";
    for _ in ["cold", "warm"] {
        let run = rig.run(&options, steps);
        assert!(Cubin::parse(&run.images("run")[0]).is_ok());
        assert_eq!(run.logged("counts", "kernel"), ["infer_kernel"]);
        assert_eq!(run.events("counts")[0]["opcodes"]["MEMBAR"], THREADS);
        assert!(run.stderr.contains("instructions executed, by opcode"), "{}", run.stderr);
    }
    let run = rig.run(&format!("{options} --policy neutralize"), steps);
    let opcodes = &run.events("counts")[0]["opcodes"];
    assert!(opcodes["EXIT"] == THREADS && opcodes["MEMBAR"].is_null(), "{opcodes}");
}

#[test]
fn counts_that_could_not_be_read_are_not_passed_over() {
    let rig = Rig::new();
    let run = rig.run(&config(&rig, "count", ""), "wrapped infer.fatbin kernel embed launch quit");
    assert!(run.events("counts").is_empty());
    assert_eq!(run.events("counts-lost").len(), 1);
}
