//! Faults, the runtime, and blocks that affect each other.

use std::fs;

use sass_emulator::{Error, Fault, Launch};
use sass_testkit::{cubin, nvcc_text};

use crate::{launch, run};

const BUILDS: [(&str, &[&str]); 4] = [
    ("sm_75", &["-lineinfo"]),
    ("sm_90", &["-lineinfo"]),
    ("sm_90", &["-lineinfo", "-rdc=true"]),
    ("sm_120", &["-lineinfo"]),
];

pub fn images() -> impl Iterator<Item = Vec<u8>> {
    BUILDS.into_iter().map(|(sm, flags)| fs::read(cubin("mishaps.cu", sm, flags)).unwrap())
}

fn bounded() -> Launch {
    let mut launch = launch(2, 64);
    (launch.max_steps, launch.shared_memory) = (100_000, 256);
    launch
}

fn fault(image: &[u8], kernel: &str, n: i32) -> Box<Fault> {
    match run(image, kernel, &[&[0; 256]], n, bounded()) {
        Err(Error::Fault(fault)) => fault,
        other => panic!("{kernel}: {other:?}"),
    }
}

#[test]
fn a_fault_names_its_cause_instruction_line_and_thread() {
    for image in images() {
        for (kernel, n, cause, mnemonic, line, thread) in [
            (
                "past_the_end",
                3,
                "is outside cells, which has 256 bytes: its offset is 256",
                "STG",
                9,
                61,
            ),
            ("past_the_end", -1, "its offset is 17179869180", "STG", 9, 0),
            ("misaligned", -4, "its offset is -4", "STG", 10, 0),
            ("misaligned", 2, "is misaligned", "STG", 10, 0),
            (
                "past_shared",
                1,
                "outside the block's shared memory, which has 256 bytes: its offset is 256",
                "STS",
                14,
                63,
            ),
            ("past_the_stack", 256, "outside the thread's stack", "LDL", 21, 0),
            ("past_a_variable", 4, "outside the variable table, which has 16 bytes", "LDG", 25, 0),
            ("trapping", 40, "the kernel trapped", "BPT.TRAP", 28, 40),
            (
                "asserting",
                33,
                "the assertion `threadIdx.x != n` failed at mishaps.cu:31",
                "CALL",
                31,
                33,
            ),
            ("deadlocked", 0, "a deadlock", "BAR.SYNC", 34, 0),
            ("used_after_free", 1, "is in no buffer", "LD", 46, 0),
        ] {
            let fault = fault(&image, kernel, n);
            assert!(
                fault.cause.to_string().contains(cause) && fault.site.text.contains(mnemonic),
                "{fault}"
            );
            assert!(
                fault.site.source.as_ref().unwrap().ends_with(&format!("mishaps.cu:{line}")),
                "{fault}"
            );
            assert_eq!(
                (fault.thread.block, fault.thread.index),
                ([0; 3], [thread, 0, 0]),
                "{fault}"
            );
            assert!(!fault.cause.is_unknown());
        }
    }
}

#[test]
fn the_same_kernels_end_well_within_their_bounds() {
    for image in images() {
        for kernel in [
            "past_the_end",
            "misaligned",
            "past_shared",
            "past_the_stack",
            "endless",
            "used_after_free",
        ] {
            run(&image, kernel, &[&[0; 256]], 0, bounded()).unwrap();
        }
    }
}

#[test]
fn an_endless_kernel_and_an_unknown_instruction_stop() {
    for image in images() {
        assert_eq!(
            fault(&image, "endless", 1).cause.to_string(),
            "the kernel has not ended after 100000 steps"
        );
        let unknown = fault(&image, "textured", 1);
        assert!(unknown.cause.is_unknown() && unknown.site.text.starts_with("TLD"), "{unknown}");
    }
}

#[test]
fn printf_formats_as_c_does_and_in_the_order_of_blocks() {
    let line = |first| format!("{first}  0.33|ab |0x10000000000 z -1 1.000000e-03%\n");
    for image in images() {
        let (_, printed) = run(&image, "printing", &[&[]], 1, launch(3, 64)).unwrap();
        assert_eq!(printed, [-1, 0, 1].map(line).concat());
    }
}

#[test]
fn the_result_is_the_same_on_any_number_of_cores() {
    let image = images().next().unwrap();
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| run(&image, "ordered", &[&[0; 4 * 26]], 20, launch(24, 32)).unwrap().0)
    };
    let alone = on(1);
    assert_eq!(alone[8..], Vec::from_iter((0..24_u32).flat_map(u32::to_le_bytes)));
    assert_eq!([on(3), on(8)], [alone.clone(), alone]);
}

#[test]
fn blocks_wait_for_each_other_at_a_barrier_of_the_grid() {
    for image in images() {
        let (cells, _) = run(&image, "whole_grid", &[&[0; 4 * 12]], 0, launch(6, 64)).unwrap();
        assert_eq!(
            cells,
            Vec::from_iter((0..6_u32).chain((0..6).rev()).flat_map(u32::to_le_bytes))
        );
    }
}

#[test]
fn a_barrier_takes_its_number_and_its_count_from_registers() {
    // The first warp reads what the second wrote. A barrier of its own makes the second late, since
    // warps take turns at barriers. The third takes no part, so the count is not that of the block.
    let source = r#"extern "C" __global__ void paired(int *cells, int n) {
      if (threadIdx.x / 32 == 1) asm volatile("bar.sync 2, 32;" ::: "memory");
      if (threadIdx.x == 32) cells[0] = 7;
      if (threadIdx.x < 64) asm volatile("bar.sync %0, %1;" :: "r"(n), "r"(64 * n) : "memory");
      if (threadIdx.x == 0) cells[1] = cells[0];
      __syncthreads();
    }"#;
    for sm in ["-arch=sm_75", "-arch=sm_90"] {
        let image = fs::read(nvcc_text("paired.cu", source, &["-cubin", sm])).unwrap();
        let (cells, _) = run(&image, "paired", &[&[0; 8]], 1, launch(1, 96)).unwrap();
        assert_eq!(cells, [7, 0, 0, 0, 7, 0, 0, 0], "{sm}");
    }
}
