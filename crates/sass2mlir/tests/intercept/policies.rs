//! What the driver gets under each policy.

use sass_cubin::Cubin;

use crate::rig::{
    LOAD_CALLS, Rig, Run, bytes_of, code_of, cubins_in, damaged_fatbins, fatbin_of, is_neutralized,
};

fn by_each_call(image: &str) -> String {
    LOAD_CALLS.map(|call| format!("{call} {image}")).join(" ") + " wrapped " + image
}

#[test]
fn audit_reports_and_changes_nothing() {
    for image in ["infer.cubin", "infer.fatbin"] {
        let run = Rig::new().run("", &by_each_call(image));
        assert_eq!(run.statuses, "0 0 0 0 0 0 0");
        assert!(run.images("load") == vec![bytes_of(image); 7]);
        assert_eq!(run.logged("load", "call")[..6], LOAD_CALLS);
        assert_eq!(run.logged("verdict", "verdict"), ["match"]);
        assert_eq!(run.stderr.matches("MATCH infer_kernel — membar-loop").count(), 1);
    }
}

#[test]
fn refuse_fails_only_the_loads_with_a_match() {
    let run = Rig::new()
        .run("--policy refuse", &(by_each_call("infer.fatbin") + " cuModuleLoad clean.cubin"));
    assert_eq!(run.statuses, "800 800 800 800 800 800 800 0");
    assert!(run.images("load") == [bytes_of("clean.cubin")]);
    assert_eq!(run.logged("summary", "loads_refused"), ["7"]);
}

#[test]
fn neutralize_replaces_the_match_and_nothing_else() {
    let run = Rig::new().run("--policy neutralize", &by_each_call("infer.cubin"));
    assert_eq!(run.logged("load", "action"), ["neutralized"; 7]);
    for image in run.images("load") {
        assert!(is_neutralized(&image));
        for kernel in ["embed", "matmul", "softmax", "reduce", "scramble"] {
            assert_eq!(code_of(&image, kernel), code_of(&bytes_of("infer.cubin"), kernel));
        }
    }
}

#[test]
fn the_driver_gets_only_the_cubins_of_the_gpus_concerned() {
    for (gpus, steps, expected) in [
        ("90", "wrapped", "sm_90"),
        ("86", "wrapped", "sm_80"),
        ("90,80,90", "context 1 wrapped", "sm_80 sm_90"),
        ("90,80", "context 1 cuModuleLoadData", "sm_80"),
    ] {
        let rig = Rig::new().with("STAND_IN_GPUS", gpus);
        let image =
            &rig.run("--policy neutralize", &format!("{steps} infer.fatbin")).images("load")[0];
        let target = |cubin: &Vec<u8>| Cubin::parse(cubin).unwrap().sm().to_string();
        let mut targets: Vec<_> = cubins_in(image).iter().map(target).collect();
        targets.sort();
        assert_eq!(targets.join(" "), expected, "{gpus}");
        assert!(is_neutralized(image));
    }
}

#[test]
fn code_for_other_gpus_is_not_judged() {
    let rig = Rig::new();
    let mixed = fatbin_of(&[("sm_70", "infer.cubin"), ("sm_90", "clean.cubin")]);
    let steps = format!("wrapped {}", rig.file("mixed", mixed));
    let run = rig.run("--policy refuse", &steps);
    assert!(cubins_in(&run.images("load")[0]) == [bytes_of("clean.cubin")]);
    assert_eq!(rig.with("STAND_IN_GPUS", 120).run("--policy refuse", &steps).statuses, "209");
}

#[test]
fn tegra_gpus_follow_the_rules_of_scan() {
    // An Orin may pass over the sm_80 cubin for the PTX, so the driver gets what that compiles to.
    let orin = Rig::new().with("STAND_IN_GPUS", 87).with("STAND_IN_LINKED", "clean.cubin");
    let run = orin.run("", "wrapped infer.fatbin");
    assert!(run.images("link") == [bytes_of("ptx.fatbin")]);
    assert!(cubins_in(&run.images("load")[0]) == [bytes_of("clean.cubin")]);

    let ada = Rig::new().with("STAND_IN_GPUS", 89);
    let fatbin = ada.file("k", fatbin_of(&[("sm_86", "infer.cubin"), ("sm_87", "clean.cubin")]));
    assert_eq!(ada.run("--policy refuse", &format!("wrapped {fatbin}")).statuses, "800");
}

#[test]
fn an_entry_of_unknown_kind_beside_a_cubin_is_incomplete() {
    let rig = Rig::new();
    let mut fatbin = fatbin_of(&[("sm_90", "infer.cubin"), ("sm_90", "clean.cubin")]);
    fatbin[16] = 0x77;
    let run = rig.run("", &format!("wrapped {}", rig.file("k", fatbin)));
    assert_eq!(run.logged("load", "verdict"), ["incomplete"]);
}

#[test]
fn ptx_is_compiled_and_that_cubin_is_judged_and_loaded() {
    let rig = Rig::new().with("STAND_IN_LINKED", "infer.cubin");
    for steps in
        ["cuLibraryLoadData infer.ptx", "context 0 cuModuleLoad infer.ptx", "wrapped ptx.fatbin"]
    {
        let run = rig.run("", steps);
        assert!(run.images("link") == [bytes_of(steps.rsplit(' ').next().unwrap())], "{steps}");
        assert!(cubins_in(&run.images("load")[0])[0].starts_with(&bytes_of("infer.cubin")));
        assert!(is_neutralized(&rig.run("--policy neutralize", steps).images("load")[0]));
        assert_eq!(rig.run("--policy refuse", steps).statuses, "800");
    }
}

#[test]
fn the_linker_gets_the_callers_options_and_its_answers_go_back() {
    let run = Rig::new().with("STAND_IN_LINKED", "clean.cubin").run("", "with-options infer.ptx");
    assert_eq!(run.traced("link-option"), ["0=32", "4=100"]);
    assert_eq!(run.statuses, "7 0");
    assert!(run.traced("load-option").is_empty());
    assert_eq!(
        Rig::new().run("--policy refuse", "with-options clean.cubin").traced("load-option"),
        ["10=1", "0=32", "4=100"]
    );
}

#[test]
fn each_compilation_and_the_load_get_the_whole_log_buffer() {
    let sizes = |run: &Run, what| {
        run.traced(what).into_iter().filter(|it| it.starts_with("4=")).collect::<Vec<_>>().join(" ")
    };
    let two_gpus = Rig::new().with("STAND_IN_LINKED", "clean.cubin").with("STAND_IN_GPUS", "90,80");
    let run = two_gpus.run("", "with-options infer.ptx");
    assert_eq!((sizes(&run, "link-option"), run.statuses), ("4=100 4=100".into(), "7 0".into()));

    // The linker fails on the fatbin and on its PTX, and the driver then has its own try.
    let run = Rig::new().run("", "with-options ptx.fatbin");
    assert_eq!([sizes(&run, "link-option"), sizes(&run, "load-option")], ["4=100 4=100", "4=100"]);
    assert_eq!(Rig::new().run("--policy refuse", "with-options ptx.fatbin").statuses, "7 218");
}

#[test]
fn preferred_ptx_is_judged_unless_a_cubin_is_an_exact_match() {
    for (gpu, step, compilations) in
        [(86, "preferring-ptx", 1), (86, "with-options", 0), (80, "preferring-ptx", 0)]
    {
        let rig = Rig::new().with("STAND_IN_GPUS", gpu).with("STAND_IN_LINKED", "clean.cubin");
        let run = rig.run("", &format!("{step} infer.fatbin"));
        assert_eq!(run.images("link").len(), compilations, "{gpu} {step}");
        assert_eq!(run.logged("load", "verdict"), [["match", "clean"][compilations]]);
    }
}

#[test]
fn lto_ir_goes_to_the_linker_with_link_time_optimization() {
    let rig = Rig::new().with("STAND_IN_LINKED", "infer.cubin");
    // The stand-in compiles nothing, so the entry only has to be of that kind.
    let mut fatbin = bytes_of("ptx.fatbin");
    fatbin[16] = 8;
    let run = rig.run("--policy neutralize", &format!("wrapped {}", rig.file("lto", &fatbin)));
    assert_eq!(run.traced("link-option"), ["20=1"]);
    assert!(run.images("link") == [fatbin] && is_neutralized(&run.images("load")[0]));
}

#[test]
fn forcing_ptx_brings_no_kernel_back() {
    let rig = Rig::new().with("CUDA_FORCE_PTX_JIT", 1);
    assert!(is_neutralized(
        &rig.run("--policy neutralize", "wrapped infer.fatbin").images("load")[0]
    ));
    let run = rig
        .with("STAND_IN_LINKED", "infer.cubin")
        .run("--policy neutralize", "wrapped infer.fatbin");
    assert!(run.images("link") == [bytes_of("ptx.fatbin")]);
    assert!(is_neutralized(&run.images("load")[0]));
}

#[test]
fn relocatable_fatbins_are_linked_where_no_cubin_fits() {
    let rig = Rig::new().with("STAND_IN_LINKED", "infer.cubin");
    let steps = "prelinked infer.fatbin ptx.fatbin";
    assert!(rig.run("--policy neutralize", steps).images("link").is_empty());
    let run = rig.with("STAND_IN_GPUS", 120).run("--policy neutralize", steps);
    assert!(run.images("link") == [bytes_of("ptx.fatbin")]);
    assert!(is_neutralized(&run.images("load")[0]));
}

#[test]
fn what_cannot_be_analysed_is_refused_unless_allowed() {
    let rig = Rig::new();
    let edited = |name, at: usize, value: u64| {
        let mut bytes = bytes_of(name);
        bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        rig.file(&format!("{at}-{value}-{name}"), bytes)
    };
    for steps in [
        "cuModuleLoadData unknown.cubin".to_owned(),
        format!("cuModuleLoad {}", rig.file("short", &bytes_of("clean.cubin")[..1000])),
        format!("cuModuleLoad {}", rig.file("binary", b"\x01\0\x02")),
        format!("cuModuleLoad {}", edited("infer.fatbin", 24, 1 << 30)),
        // Sizes that reach past the memory that holds the image.
        format!("wrapped {}", edited("clean.fatbin", 8, 1 << 19)),
        format!("wrapped {}", edited("clean.fatbin", 8, u64::MAX)),
        format!("cuModuleLoadData {}", edited("clean.cubin", 0x28, 1 << 19)),
    ] {
        let run = rig.run("--policy neutralize", &steps);
        assert_eq!((run.statuses.as_str(), run.images("load").len()), ("800", 0), "{steps}");
        assert_eq!(run.logged("load", "verdict"), ["incomplete"], "{steps}");
    }
    for options in ["", "--policy refuse --on-incomplete allow"] {
        let run = rig.run(options, "cuModuleLoadData unknown.cubin");
        assert!(run.images("load") == [bytes_of("unknown.cubin")]);
        assert_eq!(run.logged("summary", "unanalysed"), ["1"]);
    }
}

#[test]
fn a_gap_that_is_allowed_does_not_excuse_a_match() {
    let run = |policy| {
        Rig::new().run(
            &format!("--policy {policy} --on-incomplete allow"),
            "cuModuleLoad unknown-infer.cubin",
        )
    };
    assert_eq!(run("refuse").statuses, "800");
    assert!(is_neutralized(&run("neutralize").images("load")[0]));
}

#[test]
fn a_match_in_the_readable_part_of_a_damaged_fatbin_counts() {
    let rig = Rig::new();
    for (hostile, harmless) in
        damaged_fatbins("infer.cubin").iter().zip(damaged_fatbins("clean.cubin"))
    {
        let run = |policy, image: &[u8]| {
            let steps = format!("cuModuleLoad {0} wrapped {0}", rig.file("damaged", image));
            rig.run(&format!("--policy {policy} --on-incomplete allow"), &steps)
        };
        assert_eq!(run("refuse", hostile).statuses, "800 800");
        let loaded = run("neutralize", hostile).images("load");
        assert!(loaded.len() == 2 && loaded.iter().all(|it| is_neutralized(&cubins_in(it)[0])));
        assert_eq!(run("audit", hostile).logged("load", "verdict"), ["match"; 2]);
        assert_eq!(run("refuse", &harmless).statuses, "0 0");
    }
}

#[test]
fn the_drivers_errors_reach_the_program() {
    for policy in ["--policy audit", "--policy block"] {
        let run = Rig::new()
            .with("STAND_IN_STATUS", 2)
            .run(policy, "wrapped infer.fatbin cuModuleLoad missing");
        assert_eq!(run.statuses, "2 301");
        assert_eq!(run.logged("load", "action"), ["failed"]);
    }
    assert_eq!(Rig::new().run("--policy refuse", "cuModuleLoadData infer.ptx").statuses, "218");
}

#[test]
fn an_allow_list_accepts_a_cubin_that_cannot_be_analysed_and_never_its_match() {
    let rig = Rig::new();
    let load = |entry: &str, image: &str| {
        let list = rig.file("allow.toml", format!("[[unanalysed]]\n{entry}\nreason = 'ours'"));
        rig.run(&format!("--policy refuse --allow {list}"), &format!("cuModuleLoad {image}"))
    };
    let digest = format!("sha256 = '{}'", sass_scan::Sha256::of(&bytes_of("unknown.cubin")));
    let run = load(&digest, "unknown.cubin");
    assert!(run.statuses == "0" && run.logged("verdict", "accepted")[0].contains("allowed: ours"));
    assert_eq!(load("kind = 'cubin'\nsm = 'sm_80'", "unknown.cubin").statuses, "800");
    assert_eq!(load("kind = 'cubin'", "unknown-infer.cubin").statuses, "800");
}
