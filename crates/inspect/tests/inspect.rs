//! The figures of a function, against NVIDIA's own where it has any.

use std::{fs, process::Command};

use sass_common::{ByteOffset, Sm};
use sass_cubin::Cubin;
use sass_inspect::{Demand, Launch, Multiprocessor, Occupancy, Profile, Resources};
use sass_isa::Catalog;
use sass_listing::Listing;
use sass_testkit::{cubin, nvcc, nvcc_text, output_of, repository, tool};

/// The targets that the toolkit of the tests knows.
const TARGETS: [u16; 12] = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121];

/// Prints the blocks that fit for each eight numbers among its arguments.
const CALCULATOR: &str = r#"
#include <cstdio>
#include <cstdlib>
#include <cuda_occupancy.h>
int main(int count, char **words) {
  for (int at = 1; at < count; at += 8) {
    auto number = [&](int nth) { return atoi(words[at + nth]); };
    cudaOccDeviceProp gpu; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult result;
    gpu.computeMajor = number(0) / 10, gpu.computeMinor = number(0) % 10, gpu.numSms = 1, gpu.warpSize = 32;
    gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = 32 * number(1);
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536, gpu.sharedMemPerBlock = 48 << 10;
    gpu.sharedMemPerMultiprocessor = number(2), gpu.reservedSharedMemPerBlock = number(3);
    gpu.sharedMemPerBlockOptin = number(2) - number(3);
    kernel.numRegs = number(5), kernel.numBlockBarriers = number(7);
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = number(6);
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, number(4), number(6))) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}"#;

#[test]
fn occupancy_is_that_of_nvidia_s_calculator() {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) =
        (folder.path().join("calculator.cpp"), folder.path().join("calculator"));
    fs::write(&source, CALCULATOR).unwrap();
    let headers = repository(".tools/cuda/nvidia/cu13/include");
    output_of(Command::new("c++").arg(source).arg("-I").arg(headers).arg("-o").arg(&program));
    for gpu in [70, 72, 101].into_iter().chain(TARGETS).map(Sm::new) {
        let limits = Multiprocessor::of(gpu).unwrap();
        let (mut command, mut ours) = (Command::new(&program), Vec::new());
        for case in 0..840 {
            let demand = Demand {
                threads: [32, 65, 128, 256, 384, 1000, 1024][case % 7],
                is_within_bounds: true,
                registers: [8, 33, 64, 72, 129, 168, 255, 24][case % 8],
                shared: [0, 3000, 12_500, 49_152, 101_000][case % 5],
                barriers: [0, 1, 5][case % 3],
            };
            let gpu_figures = [
                gpu.number.into(),
                limits.warps.into(),
                limits.shared_kib << 10,
                limits.shared_reserved,
            ];
            let block = [
                demand.threads.into(),
                demand.registers.into(),
                demand.shared,
                demand.barriers.into(),
            ];
            command.args(gpu_figures.iter().chain(&block).map(u64::to_string));
            ours.push((demand, Occupancy::new(gpu, demand).unwrap().blocks));
        }
        let theirs = output_of(&mut command);
        assert_eq!(theirs.lines().count(), ours.len());
        for ((demand, ours), theirs) in ours.into_iter().zip(theirs.lines()) {
            assert_eq!(ours.to_string(), theirs, "{gpu} {demand:?}");
        }
    }
}

#[test]
fn a_multiprocessor_has_the_warps_that_ptxas_allows() {
    let folder = tempfile::tempdir().unwrap();
    for gpu in TARGETS.map(Sm::new) {
        let warps = Multiprocessor::of(gpu).unwrap().warps;
        let kernel = |(name, blocks)| {
            format!(".entry {name}() .maxntid 256 .minnctapersm {blocks} {{ ret; }}\n")
        };
        let kernels = [("fits", warps / 8), ("exceeds", warps / 8 + 1)].map(kernel).concat();
        fs::write(folder.path().join("k.ptx"), format!(".version 8.0\n.target sm_75\n{kernels}"))
            .unwrap();
        let mut ptxas = Command::new(tool("ptxas"));
        let output =
            ptxas.current_dir(&folder).args([&format!("-arch={gpu}"), "k.ptx"]).output().unwrap();
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(warnings.contains("exceeds") && !warnings.contains("fits"), "{gpu}: {warnings}");
    }
}

#[test]
fn no_block_fits_that_the_launch_bounds_forbid() {
    for (bound, expected) in [(".maxntid", [32, 32, 0]), (".reqntid", [0, 32, 0])] {
        let text =
            format!(".version 8.0\n.target sm_90\n.visible .entry k() {bound} 64 {{ ret; }}");
        let bytes = fs::read(nvcc_text("k.ptx", &text, &["-cubin", "-arch=sm_90"])).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let resources = Resources::of(cubin.function(0).unwrap(), None);
        let blocks = [32, 64, 96].map(|block| {
            let demand = resources.demand(Launch { block: Some(block), dynamic_shared: 0 });
            Occupancy::new(cubin.sm(), demand.unwrap()).unwrap().blocks
        });
        assert_eq!(blocks, expected, "{bound}");
    }
}

#[test]
fn spills_are_those_that_ptxas_reports() {
    let folder = tempfile::tempdir().unwrap();
    let ptx = nvcc("kernels/crowded.cu", &["-ptx", "-arch=sm_75"]);
    let mut ptxas = Command::new(tool("ptxas"));
    let output = ptxas
        .current_dir(&folder)
        .args(["-v", "-arch=sm_80", "-o", "k"])
        .arg(ptx)
        .output()
        .unwrap();
    let bytes = fs::read(folder.path().join("k")).unwrap();
    let cubin = Cubin::parse(&bytes).unwrap();
    let resources =
        Resources::of(cubin.function(0).unwrap(), Catalog::builtin().table(cubin.sm()).ok());
    let (stack, spills) = (resources.stack.unwrap(), resources.spills.unwrap());
    let (stores, loads) = (spills.store_bytes, spills.load_bytes);
    let ours = format!(
        " {stack} bytes stack frame, {stores} bytes spill stores, {loads} bytes spill loads"
    );
    assert!(stores > 0 && String::from_utf8(output.stderr).unwrap().contains(&ours), "{ours}");
}

#[test]
fn the_most_live_registers_are_nvdisasm_s() {
    for path in [cubin("crowded.cu", "sm_90", &[]), cubin("tiled_product.cu", "sm_90", &[])] {
        let listing =
            output_of(Command::new(tool("nvdisasm")).args(["-plr", "-lrm", "count"]).arg(&path));
        let counts = listing
            .lines()
            .filter_map(|line| line.split('|').nth_back(3)?.trim().parse::<u32>().ok());
        let bytes = fs::read(path).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let profile =
            Profile::of(cubin.function(0).unwrap(), Catalog::builtin().table(cubin.sm()).unwrap());
        // nvdisasm counts the stack pointer even where nothing reads it.
        assert!(
            counts.max().is_some_and(|theirs| (theirs - 1..=theirs).contains(&profile.max_live)),
            "{profile:?}"
        );
    }
}

#[test]
fn a_loop_holds_the_figures_of_those_inside_it() {
    let listing = Listing::new(
        90,
        "kernel k
        MOV R0, RZ
        outer: CS2R R4, SRZ ; stall=2
        inner: HMMA.16816.F16 R4, R4, R4, R4 ; stall=8
        @P0 BRA `inner ; stall=5
        @P1 MOV R9, 0x1
        @P1 STL [R0], R9
        @P1 BRA `outer ; stall=5
        EXIT
        end: BRA `end",
    );
    let profile = Profile::new(&listing.program().functions[0], &[ByteOffset(0x50)]);
    let figures = profile.loops.iter().map(|it| {
        [
            it.first.0,
            it.last.0,
            it.depth,
            it.instructions,
            it.stall_cycles,
            it.max_live,
            it.tensor,
            it.spills,
        ]
    });
    assert_eq!(
        Vec::from_iter(figures),
        [[0x10, 0x60, 1, 6, 22, 5, 1, 1], [0x20, 0x30, 2, 2, 13, 5, 1, 0]]
    );
    assert_eq!((profile.instructions, &*profile.tensor[0].name), (8, "HMMA.16816.F16"));
}
