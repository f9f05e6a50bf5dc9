//! `doctor`.

use serde_json::{Value, json};

use crate::rig::{EXECUTABLE, Rig, part};

fn doctor(rig: Rig, format: &str) -> (String, Option<i32>) {
    let output = rig.program(EXECUTABLE).args(["doctor", "--format", format]).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), output.status.code())
}

#[test]
fn it_names_the_driver_and_says_which_gpus_are_supported() {
    let (text, code) = doctor(Rig::new().with("STAND_IN_GPUS", "90,61"), "text");
    let driver = part("libcuda.so.1").canonicalize().unwrap();
    assert!(text.starts_with(&format!("driver: {}, for CUDA 13.0\n", driver.display())), "{text}");
    assert!(text.contains("GPU 0: Stand-in 0, sm_90, supported"), "{text}");
    assert!(text.contains("GPU 1: Stand-in 1, sm_61, not supported"), "{text}");
    assert_eq!(code, Some(3));
}

#[test]
fn it_tells_the_models_of_unified_memory_apart() {
    for (attributes, model) in [
        ("0000", "none"),
        ("1000", "limited"),
        ("1100", "managed-only"),
        ("1110", "software-coherent"),
        ("1111", "hardware-coherent"),
    ] {
        let (text, code) = doctor(Rig::new().with("STAND_IN_MEMORY", attributes), "json");
        let report: Value = serde_json::from_str(&text).unwrap();
        assert_eq!((&report["gpus"][0]["unified_memory"], code), (&json!(model), Some(0)));
        assert_eq!(report["version"], 1);
    }
}

#[test]
fn it_says_why_there_is_no_gpu() {
    let (text, code) = doctor(Rig::new().with("STAND_IN_GPUS", ""), "text");
    assert!(text.contains("no usable GPU: cuInit failed with error 100"), "{text}");
    assert_eq!(code, Some(3));
}
