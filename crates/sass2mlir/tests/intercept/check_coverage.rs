//! `check` exits 0 only if it saw all that ran.

use serde_json::json;

use crate::rig::{EXECUTABLE, Rig, damaged_fatbins};

const VARIABLES: [&str; 5] = [
    "PYTORCH_CUDA_ALLOC_CONF",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "TF_GPU_ALLOCATOR",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
];

/// The values of `VARIABLES` that a program sees, and what `check` says.
fn environment(users: &[(&str, &str)]) -> (String, String) {
    let rig = Rig::new();
    let mut command = rig.program(EXECUTABLE);
    VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command.envs(users.iter().copied()).args(["check", "printenv"]).args(VARIABLES);
    let run = rig.finish(command.output().unwrap());
    (run.statuses.replace('\n', " "), run.stderr)
}

#[test]
fn frameworks_give_each_tensor_an_allocation_unless_the_user_has_chosen() {
    let (values, said) = environment(&[]);
    assert_eq!(values, "backend:cudaMallocAsync platform cuda_malloc_async");
    assert!(said.contains("setting PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync TF_"), "{said}");

    let (values, said) =
        environment(&[(VARIABLES[0], "a"), (VARIABLES[1], "b"), (VARIABLES[2], "c")]);
    assert_eq!(values, "a b c");
    assert!(!said.contains("setting") && said.matches("keeping your").count() == 3, "{said}");
    for alternative in &VARIABLES[3..] {
        assert_eq!(environment(&[(alternative, "1")]).0, "platform cuda_malloc_async 1");
    }
}

#[test]
fn it_exits_3_if_no_process_was_watched() {
    let rig = Rig::new();
    for line in ["true", "false", "env -i ./linked"] {
        let (run, report) = rig.check(line);
        assert_eq!(run.output.status.code(), Some(3), "{line}");
        assert!(report["gaps"][0]["reason"].as_str().unwrap().starts_with("nothing was checked"));
    }
    assert_eq!(rig.check("env ./linked").0.output.status.code(), Some(0));
}

#[test]
fn it_exits_3_if_the_driver_got_the_original_code() {
    let rig = Rig::new();
    let launch =
        |image: &str| rig.check(&format!("./linked wrapped {image} kernel scramble launch"));
    assert_eq!(launch("clean.cubin").0.output.status.code(), Some(0));
    for fatbin in damaged_fatbins("clean.cubin") {
        let (run, report) = launch(&rig.file("damaged", fatbin));
        assert_eq!((run.statuses.as_str(), run.output.status.code()), ("0 0", Some(3)));
        let reason = report["not_instrumented"][0]["reason"].as_str().unwrap();
        assert!(reason.starts_with("the driver got the original code"), "{reason}");
    }
}

#[test]
fn it_exits_3_if_the_driver_does_not_take_the_checked_code() {
    let (run, report) = Rig::new()
        .with("STAND_IN_STATUS", 200)
        .check("--rewrite at-load ./linked wrapped clean.cubin");
    assert_eq!((run.output.status.code(), &report["errors"]), (Some(3), &json!([])));
    assert!(report["gaps"][0]["reason"].as_str().unwrap().ends_with("as rewritten (error 200)"));
}

#[test]
fn a_process_that_skips_its_exit_handlers_loses_faults_only_if_it_has_launched() {
    for (steps, code) in [("quit", 0), ("kernel scramble launch quit", 3)] {
        let (run, _) = Rig::new().check(&format!("./linked wrapped clean.cubin {steps}"));
        assert_eq!(run.output.status.code(), Some(code), "{steps}");
    }
}
