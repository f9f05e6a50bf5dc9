//! Launches of flagged kernels, direct and in graphs.

use crate::rig::{Rig, bytes_of};

/// Ways to a handle of `infer_kernel`.
const HANDLES: [&str; 5] = [
    "cuModuleLoad infer.cubin function infer_kernel",
    "cuModuleLoad infer.cubin enumerate",
    "wrapped infer.fatbin kernel infer_kernel",
    "wrapped infer.fatbin kernel infer_kernel kernel-function",
    "wrapped infer.fatbin library-module function infer_kernel",
];

/// Ways to a graph that launches `infer_kernel` and nothing else that is flagged.
const GRAPHS: [&str; 5] = [
    "kernel infer_kernel graph node instantiate",
    "kernel infer_kernel graph node child child instantiate",
    "kernel infer_kernel graph conditional node instantiate",
    "kernel scramble graph node instantiate kernel infer_kernel set-node",
    "kernel scramble graph node instantiate kernel infer_kernel graph node update",
];

#[test]
fn each_launch_of_a_flagged_kernel_is_logged_or_blocked() {
    let rig = Rig::new();
    for handle in HANDLES {
        let steps = format!("{handle} launch launch-ex launch-cooperative");
        for (policy, action) in
            [("audit", "launched"), ("neutralize", "neutralized"), ("block", "blocked")]
        {
            let run = rig.run(&format!("--policy {policy}"), &steps);
            let is_blocked = policy == "block";
            assert_eq!(run.logged("launch", "action"), [action; 3], "{handle}");
            assert_eq!(run.statuses, if is_blocked { "0 800 800 800" } else { "0 0 0 0" });
            assert_eq!(run.traced("launch").len(), if is_blocked { 0 } else { 3 });
            assert_eq!(run.logged("launch", "image")[0], run.logged("load", "image")[0]);
        }
    }
}

#[test]
fn other_kernels_run_unlogged_even_under_the_same_name() {
    let rig = Rig::new();
    let steps = "cuModuleLoad infer.cubin function scramble launch launch function infer_kernel \
        unload cuModuleLoad clean.cubin function infer_kernel launch";
    let run = rig.run("--policy block", steps);
    assert_eq!(run.statuses, "0 0 0 0 0");
    assert!(run.events("launch").is_empty() && run.events("blind-spot").is_empty());
    assert_eq!(run.logged("summary", "kernels_launched"), ["2"]);
}

#[test]
fn graphs_are_followed_to_any_depth_and_through_updates() {
    let rig = Rig::new();
    for graph in GRAPHS {
        let steps = format!("wrapped infer.fatbin {graph} replay replay");
        let run = rig.run("--policy neutralize", &steps);
        assert_eq!(run.traced("launch"), ["infer_kernel"; 2], "{graph}");
        assert_eq!(run.logged("launch", "call"), ["cuGraphLaunch"; 2], "{graph}");
        assert!(run.events("blind-spot").is_empty(), "{graph}");
        assert_eq!(rig.run("--policy block", &steps).statuses, "0 800 800", "{graph}");
    }
    let replaced = "wrapped infer.fatbin kernel infer_kernel graph node instantiate kernel embed set-node replay";
    assert_eq!(rig.run("--policy block", replaced).statuses, "0 0");
}

#[test]
fn a_captured_launch_counts_when_its_graph_runs() {
    let steps =
        "wrapped infer.fatbin kernel infer_kernel capture launch end-capture instantiate replay";
    assert_eq!(Rig::new().run("", steps).logged("launch", "call"), ["cuGraphLaunch"]);
}

#[test]
fn the_third_version_of_adding_a_node_is_followed() {
    let line = "./client open libcuda.so.1 version 13040 ask wrapped infer.fatbin kernel embed \
        graph conditional node instantiate replay kernel infer_kernel node instantiate replay";
    let run = Rig::new().run_line("--policy block", line);
    assert_eq!(run.statuses, "0 0 800");
    assert_eq!(run.logged("launch", "kernel"), ["infer_kernel"]);
}

const UNJUDGED: &str = "open libcuda.so.1 privately infer.cubin function embed \
    launch launch-ex launch-cooperative graph node instantiate replay";

#[test]
fn an_enforcing_policy_fails_the_launch_of_unjudged_code_and_names_it() {
    for policy in ["refuse", "neutralize", "block"] {
        let run = Rig::new().run(&format!("--policy {policy} -q"), UNJUDGED);
        assert_eq!((run.statuses.as_str(), run.traced("launch").len()), ("0 800 800 800 800", 0));
        assert_eq!(run.logged("blind-spot", "action"), ["blocked"; 4]);
        assert_eq!(run.stderr.matches("blocked embed: ").count(), 1, "{}", run.stderr);
    }
    let rig = Rig::new();
    let old = rig.file("libcuda.so.1", bytes_of("old-driver"));
    let run = rig.run_line(
        "--policy refuse",
        &format!("./client {}", UNJUDGED.replace("libcuda.so.1", &old)),
    );
    assert_eq!(run.logged("blind-spot", "kernel"), ["embed"; 4]);
}

#[test]
fn unjudged_code_that_is_allowed_runs_as_a_blind_spot() {
    for options in ["-q", "--policy block --on-incomplete allow -q"] {
        let run = Rig::new().run(options, UNJUDGED);
        assert_eq!(run.traced("launch"), ["embed"; 4]);
        assert_eq!(run.logged("blind-spot", "action"), ["launched"; 4]);
        assert!(run.stderr.contains("blind spots: 4"), "{}", run.stderr);
    }
}
