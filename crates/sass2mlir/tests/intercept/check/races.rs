//! `check --races`, from the shim's trace to the report.

use serde_json::{Value, json};

use super::Session;
use crate::rig::Run;

const KERNELS: &str = r#"#include <cuda/atomic>
#define KERNEL(name) extern "C" __global__ void name(int *g, long, int *)
#define T threadIdx.x
KERNEL(exchange) {
  __shared__ int s[64];
  s[T] = g[T];
  g[T] = s[T ^ 32];
}
KERNEL(one_value) { if (T % 2) *g = 1; }
KERNEL(two_barriers) {
  if (T < 32) asm volatile("bar.sync 0; st.u32 [%0], 1;" ::"l"(g + T));
  else asm volatile("st.u32 [%0], 2; bar.sync 0;" ::"l"(g + T));
}
KERNEL(relaxed_in_shared) {
  __shared__ int s;
  cuda::atomic_ref<int, cuda::thread_scope_block> word(s);
  word.store(T, cuda::memory_order_relaxed);
  g[T] = word.load(cuda::memory_order_relaxed);
}
"#;

/// Launches each of `kernels` with two warps. The program then makes the call `last`, if any.
fn run(options: &str, kernels: &[&str], last: Option<&str>) -> Run {
    let flags = ["-cubin", "-arch=sm_90", "-lineinfo"];
    let mut it = Session::start(&format!("--races {options}"));
    assert_eq!(it.call("load", sass_testkit::nvcc_text("k.cu", KERNELS, &flags).display()), 0);
    let words = it.call("device", 256);
    for kernel in kernels {
        it.launch_block(kernel, 64, [words, 0, 0]);
        it.call("synchronize", 0);
    }
    last.map(|call| it.call(call, 0));
    it.end()
}

#[test]
fn a_race_is_told_with_both_lines_and_threads_even_after_a_crash() {
    let run = run("", &["exchange"], Some("quit"));
    assert_eq!(run.output.status.code(), Some(1), "{}", run.stderr);
    let parts = [
        "race: shared memory at 0x4",
        "4-byte write by exchange at 0x",
        "4-byte read by exchange at 0x",
        "k.cu:6)\n    in thread (",
        "k.cu:7)\n    in thread (",
        "It lacks a barrier between them",
        "errors: 1;",
    ];
    assert!(parts.iter().all(|part| run.stderr.contains(part)), "{}", run.stderr);
}

#[test]
fn same_values_are_only_a_warning_and_atomics_in_shared_memory_are_known_by_their_source() {
    let run = run("--format json", &["one_value", "relaxed_in_shared"], None);
    assert_eq!(run.output.status.code(), Some(0), "{}", run.stderr);
    let report: Value = serde_json::from_str(&run.stderr).unwrap();
    let [warning] = &report["warnings"].as_array().unwrap()[..] else { panic!("{report}") };
    let [first, second] = [0, 1].map(|nth| &warning["accesses"][nth]);
    let found = json!([warning["kind"], warning["space"], first["operation"], second["line"]]);
    assert_eq!(found, json!(["same-value-race", "global", "write", 9]));
}

#[test]
fn threads_that_meet_at_two_barriers_are_reported() {
    let report: Value =
        serde_json::from_str(&run("--format json", &["two_barriers"], None).stderr).unwrap();
    let error = &report["errors"][0];
    let found = json!([error["kind"], error["barrier"]["line"], error["other"]["line"]]);
    assert_eq!(found, json!(["divergent-barrier", 11, 12]), "{report}");
}
