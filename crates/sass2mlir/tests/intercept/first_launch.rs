//! Kernels are instrumented when they are first used, each in a module of its own.

use std::process::Command;

use sass_cubin::Cubin;
use sass_testkit::{cubin, nvcc_text, output_of, tool};

use crate::rig::{Rig, Run, bytes_of, code_of, is_neutralized};

const EMBED: &str = "context 0 cuModuleLoad infer.cubin function embed";

fn counting(rig: &Rig, options: &str) -> String {
    let config = rig.file("count.toml", "[[pass]]\nname = 'count'\nmode = 'apply'");
    format!("--config {config} {options}")
}

fn count(options: &str, steps: &str) -> Run {
    let rig = Rig::new();
    rig.run(&counting(&rig, options), steps)
}

/// For each launch, the number of the load whose code ran.
fn loads_that_ran(run: &Run) -> Vec<usize> {
    let loads = run.traced("load");
    run.traced("run").iter().map(|it| loads.iter().position(|load| load == it).unwrap()).collect()
}

fn functions_of(cubin: &[u8]) -> Vec<String> {
    Cubin::parse(cubin).unwrap().functions().map(|it| it.name().to_owned()).collect()
}

#[test]
fn only_the_kernels_that_run_are_rewritten_and_each_once() {
    let launches = "launch launch-ex launch-cooperative launch-in-threads";
    for handle in [EMBED, "context 0 cuLibraryLoadData infer.cubin kernel embed"] {
        let run = count("", &format!("{handle} {launches}"));
        let [given, substitute] = &run.images("load")[..] else { panic!("{}", run.stderr) };
        assert!(*given == bytes_of("infer.cubin"));
        assert_eq!(functions_of(substitute), ["embed"]);
        assert!(code_of(substitute, "embed").len() > code_of(given, "embed").len());
        assert_eq!(loads_that_ran(&run), [1; 11]);
        assert!(run.stderr.contains("rewritten: 1 of the 1 kernels launched"), "{}", run.stderr);
    }
    assert_eq!(loads_that_ran(&count("", &format!("{EMBED} launch-in-threads"))), [1; 8]);
    // The stand-in builds this call on the plain one.
    let rig = Rig::new();
    let steps = format!("./client open libcuda.so.1 ask-per-thread {EMBED} launch launch");
    let run = rig.run_line(&counting(&rig, ""), &steps);
    assert_eq!((loads_that_ran(&run), run.events("blind-spot").len()), (vec![1, 1], 0));
}

#[test]
fn each_context_gets_the_substitute_for_its_own_gpu() {
    let rig = Rig::new().with("STAND_IN_GPUS", "90,80");
    let steps = "wrapped infer.fatbin kernel embed context 0 launch context 1 launch \
        kernel-function launch";
    let run = rig.run(&counting(&rig, ""), steps);
    let target = |cubin: &Vec<u8>| Cubin::parse(cubin).unwrap().sm().number;
    assert_eq!(run.images("run").iter().map(target).collect::<Vec<_>>(), [90, 80, 80]);
    assert_eq!(loads_that_ran(&run), [1, 2, 2]);
    let blocks = run.events("counts")[0]["blocks"].as_array().unwrap();
    assert_eq!(blocks.iter().filter(|block| block["offset"] == 0).count(), 1, "{blocks:?}");
}

#[test]
fn a_substitute_follows_the_attributes_the_occupancy_and_the_life_of_its_kernel() {
    let steps = "occupancy shared-limit 70000 launch shared-limit 90000 launch unload";
    let run = count("", &format!("{EMBED} {steps}"));
    assert_eq!(run.statuses, "0 1 0 0");
    assert_eq!(run.traced("shared-limit"), ["70000", "90000"]);
    assert_eq!((loads_that_ran(&run), run.traced("unload").len()), (vec![1, 1], 2));
}

#[test]
fn graphs_run_substitutes_and_show_the_program_its_own_functions() {
    for (steps, loads) in [
        ("capture launch end-capture instantiate replay replay", &[1, 1][..]),
        ("graph node instantiate node-is-changed replay", &[1]),
        ("graph node child instantiate replay", &[1]),
        ("graph conditional node instantiate node-is-changed replay", &[1]),
        ("graph node instantiate function scramble set-node replay", &[2]),
        ("graph node instantiate function scramble graph node update node-is-changed replay", &[2]),
    ] {
        let run = count("", &format!("{EMBED} {steps}"));
        assert_eq!(loads_that_ran(&run), loads, "{steps}");
        assert!(run.statuses.split(' ').all(|it| it == "0"), "{steps}: {}", run.statuses);
    }
}

#[test]
fn what_cannot_run_from_an_excerpt_is_rewritten_at_load() {
    let source = r#"
        __constant__ int scale;
        __device__ __noinline__ int scaled(int x) { return x * scale; }
        __device__ __noinline__ int twice(int x) { return 2 * x; }
        extern "C" __global__ void reads(int *x) { *x = scaled(*x); }
        extern "C" __global__ void other(int *x) { *x = twice(*x); }
        #ifdef POINTER
        __device__ int (*pointer)(int) = twice;
        extern "C" __global__ void calls(int *x) { *x = pointer(*x); }
        #endif"#;
    for (flags, loads, reason) in [
        (&["-O3"][..], [0, 1], "`__constant__`"),
        (&["-G"], [0, 1], "`__constant__`"),
        (&["-G", "-DPOINTER"], [0, 0], "pointers to functions"),
    ] {
        let path = nvcc_text("constants.cu", source, &[&["-cubin", "-arch=sm_90"], flags].concat());
        let launches = "function reads launch function other launch";
        let run = count("", &format!("context 0 cuModuleLoad {} {launches}", path.display()));
        assert_eq!(loads_that_ran(&run), loads, "{flags:?}");
        assert!(run.logged("not-deferred", "reason")[0].contains(reason), "{flags:?}");
        assert!(run.stderr.contains("rewritten: 2 of the 2"), "{flags:?}: {}", run.stderr);
    }
    assert_eq!(loads_that_ran(&count("--rewrite at-load", &format!("{EMBED} launch"))), [0]);
}

#[test]
fn a_substitute_has_no_variables_of_its_own_and_nvidias_tools_read_it() {
    for (sm, flags) in [(90, "-lineinfo"), (90, "-G"), (80, "-O3"), (100, "-O3")] {
        let rig = Rig::new().with("STAND_IN_GPUS", sm);
        let path = cubin("accesses.cu", &format!("sm_{sm}"), &[flags]);
        let steps = format!("cuModuleLoad {} function store_in_variable launch", path.display());
        let run = rig.run(&counting(&rig, ""), &steps);
        assert_eq!(loads_that_ran(&run), [1], "sm_{sm} {flags}");
        let substitute = rig.file("substitute.cubin", &run.images("run")[0]);
        let listing =
            output_of(Command::new(tool("cuobjdump")).args(["-elf", "-sass", &substitute]));
        assert!(listing.contains("Function : store_in_variable"), "{listing}");
        assert!(!listing.contains(".nv.global") && !listing.contains(" table"), "{listing}");
    }
}

#[test]
fn the_policy_acts_at_load_as_ever() {
    let steps = "context 0 wrapped infer.fatbin kernel infer_kernel launch kernel embed launch";
    let run = count("--policy neutralize", steps);
    assert!(is_neutralized(&run.images("load")[0]));
    let counts = run.events("counts").into_iter().find(|it| it["kernel"] == "infer_kernel");
    assert!(counts.unwrap()["opcodes"]["MEMBAR"].is_null());
    assert_eq!(run.logged("launch", "action"), ["neutralized"]);
    let run = count("--policy block", steps);
    assert_eq!((run.statuses.as_str(), run.traced("launch")), ("0 800 0", vec!["embed"]));
    assert_eq!(count("--policy refuse", "wrapped infer.fatbin").statuses, "800");
}

#[test]
fn a_kernel_that_runs_without_its_passes_is_said_unless_the_policy_stops_it() {
    for (only, launch, reason) in [
        ("loaded:1", "launch", "did not load it as rewritten (error 200)"),
        ("launched:1", "launch", "did not launch it as rewritten (error 701)"),
        ("", "launch launch-obsolete", "cuLaunchGrid needs `--rewrite at-load`"),
    ] {
        let rig = Rig::new().with("STAND_IN_ONLY", only);
        let line =
            format!("./linked context 0 cuModuleLoad clean.cubin function scramble {launch}");
        let run = rig.run_line(&counting(&rig, "-q"), &line);
        assert_eq!((run.output.status.code(), loads_that_ran(&run).pop()), (Some(3), Some(0)));
        assert!(run.stderr.contains(reason), "{}", run.stderr);

        let (run, report) = rig.check(&line);
        assert_eq!(run.output.status.code(), Some(3));
        assert!(report["not_instrumented"][0]["reason"].as_str().unwrap().contains(reason));

        let run = rig.run_line(&counting(&rig, "--policy refuse"), &line);
        assert!(!loads_that_ran(&run).contains(&0) && !run.statuses.ends_with(" 0"), "{reason}");
    }
}

#[test]
fn a_glob_limits_the_passes_to_some_kernels() {
    let steps = "context 0 wrapped infer.fatbin kernel embed launch kernel scramble launch";
    assert_eq!(loads_that_ran(&count("--fn scr*", steps)), [0, 1]);
    let run = count("--fn scr* --rewrite at-load", steps);
    assert_eq!(
        (loads_that_ran(&run), run.logged("counts", "kernel")),
        (vec![0, 0], vec!["scramble".into()])
    );

    // What is left out on purpose is no gap, but a glob that names nothing checks nothing.
    let rig = Rig::new();
    let steps =
        "./linked cuModuleLoad unknown-infer.cubin function embed launch function scramble launch";
    for (glob, code) in [("embed", 0), ("*", 3), ("embde", 3)] {
        assert_eq!(
            rig.check(&format!("--fn {glob} {steps}")).0.output.status.code(),
            Some(code),
            "{glob}"
        );
    }
}
