//! Runs kernels in the emulator after the `races` pass, and analyses their trace as they run.

use std::{
    collections::BTreeSet,
    fs,
    sync::{
        LazyLock,
        atomic::{
            AtomicBool, AtomicU32, AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    thread,
};

use memmap2::MmapOptions;
use sass_cubin::{Cubin, FunctionKind};
use sass_emulator::{Device, Heap, Host, Launch, Module};
use sass_isa::Catalog;
use sass_races::{Gap, Outcome};
use sass_rewrite::{Environment, EventKind, Pipeline};
use sass_signatures::Rules;
use sass_testkit::{nvcc_text, program, repository};
use sass_trace::{RING_BYTES, RING_UNITS, device};

use crate::{
    bounds::{LEDGER, Sites},
    source,
};

const TRACE: u64 = 0x7e00_0000_0000;
const HEAP: u64 = 0x7d00_0000_0000;
const OBJECT_BYTES: u64 = 64;
const PLENTY: usize = usize::MAX;

/// `image` with probes in the functions that `globs` name, which must leave nothing unchecked.
fn instrument(image: &[u8], globs: &[&str]) -> Vec<u8> {
    let config = source(format!("[[pass]]\nname = 'races'\nmode = 'apply'\nfn = {globs:?}"));
    let sites = Sites((LEDGER + u64::from(device::BYTES)).into());
    let (catalog, rules) = (Catalog::builtin(), &Rules::default());
    let environment = Environment { catalog, rules, memory: Some(&sites), keep: None };
    let outcome = Pipeline::new(&config, None).unwrap().run(image, &environment).unwrap();
    let lapses = outcome
        .events
        .iter()
        .filter(|it| matches!(it.kind, EventKind::Refused | EventKind::Finding));
    assert_eq!(Vec::from_iter(lapses.map(ToString::to_string)), [""; 0]);
    outcome.cubin.unwrap()
}

/// `data_races.cu` with only the `cases` of these names and their twins, or with all.
fn suite(sm: &str, flags: &[&str], cases: &[&str]) -> Vec<u8> {
    let text = fs::read_to_string(repository("kernels/data_races.cu")).unwrap();
    // Both the compiler and the pass take their time over each kernel.
    let leave_out = |line: &str| match line.split_once('(') {
        Some(("RACE" | "CORRECT", rest)) if !cases.is_empty() => {
            let name = rest.split([',', ')']).next().unwrap();
            let body = rest.split_once(')').unwrap().1;
            (!cases.contains(&name)).then(|| format!("BODY({name}){body}"))
        }
        _ => None,
    };
    let lines = Vec::from_iter(text.lines().map(|it| leave_out(it).unwrap_or(it.into())));
    let flags = [&["-cubin", "-arch", sm], flags].concat();
    instrument(&fs::read(nvcc_text("data_races.cu", &lines.join("\n"), &flags)).unwrap(), &["*"])
}

fn zeros(bytes: usize) -> &'static [AtomicU32] {
    let map = Box::leak(Box::new(MmapOptions::new().len(bytes).map_anon().unwrap()));
    // SAFETY: the mapping is aligned and stays, and nothing else refers to it.
    unsafe { std::slice::from_raw_parts(map.as_mut_ptr().cast(), bytes / 4) }
}

/// A heap that gives out the first of its objects that is free. It has a bit for each that is not.
#[derive(Default)]
struct EagerHeap(AtomicU64);

impl Host for EagerHeap {
    fn heap(&self) -> Option<&dyn Heap> {
        Some(self)
    }
}

impl Heap for EagerHeap {
    fn allocate(&self, _: u64) -> u64 {
        let first = self.0.load(Relaxed).trailing_ones();
        self.0.fetch_or(1 << first, Relaxed);
        HEAP + OBJECT_BYTES * u64::from(first)
    }

    fn free(&self, address: u64) {
        self.0.fetch_xor(1 << ((address - HEAP) / OBJECT_BYTES), Relaxed);
    }
}

/// A device with a trace, on which an image is loaded.
struct Gpu<'a> {
    cubin: &'a Cubin<'a>,
    device: Device,
    module: Module<'a>,
    trace: &'static [AtomicU32],
}

impl<'a> Gpu<'a> {
    fn new(cubin: &'a Cubin<'a>, patience: u32) -> Self {
        let (mut device, tool, trace) =
            (Device::default(), zeros(device::BYTES as usize), zeros(sass_trace::BYTES));
        tool[device::TRACE as usize / 4 + 1].store((TRACE >> 32) as u32, Relaxed);
        tool[device::PATIENCE as usize / 4].store(patience, Relaxed);
        device.map("the tool's memory", LEDGER, tool);
        device.map("the trace", TRACE, trace);
        device.map("the heap", HEAP, zeros(4096));
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let module = Module::load(cubin, table, &mut device).unwrap();
        Self { cubin, device, module, trace }
    }

    fn launch(&mut self, kernel: &str, launch: &Launch) {
        let function = self.cubin.functions().find(|it| it.name() == kernel).unwrap();
        let outcome = self.module.launch(function, launch, &mut self.device, &EagerHeap::default());
        outcome.unwrap_or_else(|error| panic!("{kernel}: {error}"));
    }

    /// Launches a kernel of `data_races.cu`.
    fn launch_case(&mut self, kernel: &str) {
        let key = |nth: u32| (nth % 256) ^ 5;
        let keys =
            (0..512).map(|nth| key(if nth >= 256 && nth % 64 == 40 { nth - 32 } else { nth }));
        let keys = Vec::from_iter(keys.flat_map(u32::to_le_bytes));
        let buffers = [&[0; 4 * 4096][..], &[0; 4 * 4096], &keys];
        let arguments = buffers.map(|it| self.device.allocate("a buffer", it).to_le_bytes().into());
        self.launch(kernel, &Launch::new([4, 1, 1], [64, 1, 1], arguments.into()));
    }

    /// What the trace shows of `work`.
    fn watch(mut self, budget: usize, work: impl FnOnce(&mut Self)) -> Outcome {
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        let (trace, has_ended) = (self.trace, AtomicBool::new(false));
        thread::scope(|scope| {
            let analysis =
                scope.spawn(|| sass_races::analyse(trace, budget, || has_ended.load(SeqCst)));
            let ending = Ending(&has_ended);
            work(&mut self);
            drop(ending);
            analysis.join().unwrap()
        })
    }
}

fn outcome_of(cubin: &Cubin, kernel: &str) -> Outcome {
    Gpu::new(cubin, u32::MAX).watch(PLENTY, |gpu| gpu.launch_case(kernel))
}

/// What each race lacks, and the like, as `data_races.cu` spells it.
fn complaints(outcome: &Outcome) -> BTreeSet<String> {
    let name = |lack| serde_json::to_value(lack).unwrap().as_str().unwrap().to_owned();
    let bypasses = outcome.divergences.iter().filter(|it| !it.is_at_barrier);
    (outcome.races.iter().map(|race| name(race.lack)))
        .chain(bypasses.map(|_| "divergent-barrier".into()))
        .chain(outcome.gaps.iter().map(Gap::to_string))
        .collect()
}

/// The kernels of `image` that get another verdict than their source states.
fn misjudged(image: &[u8]) -> Vec<String> {
    let text = fs::read_to_string(repository("kernels/data_races.cu")).unwrap();
    let cubin = Cubin::parse(image).unwrap();
    let kernels = cubin.functions().filter(|it| it.kind() == FunctionKind::Kernel);
    let kernels = Vec::from_iter(kernels.map(|it| it.name()));
    assert!(!kernels.is_empty());
    let judge = |kernel: &str| {
        let stated =
            text.split_once(&format!("RACE({kernel}, ")).and_then(|it| it.1.split_once(')'));
        let found = complaints(&outcome_of(&cubin, kernel));
        let is_right = stated.map_or(found.is_empty(), |(lack, _)| found.contains(lack));
        (!is_right).then(|| format!("{kernel}: {found:?}"))
    };
    kernels.into_iter().filter_map(judge).collect()
}

#[test]
fn each_race_is_found_with_what_it_lacks_and_no_twin_has_any() {
    assert_eq!(misjudged(&suite("sm_90", &[], &[])), [""; 0]);
}

#[test]
fn so_it_is_on_other_architectures_and_in_other_builds() {
    let builds: [(_, &[_], &[_]); _] = [
        ("sm_75", &[], &["generic_pointer", "branches_of_a_warp", "lock_without_acquire"]),
        ("sm_80", &[], &["write_after_mbarrier", "copy_not_tied_to_mbarrier", "grid_barrier"]),
        ("sm_120", &[], &["shared_float_histogram", "flag_in_shared", "write_after_arrival"]),
        ("sm_90", &["-G"], &["named_barrier_for_one_warp", "narrow_fence_before_flag"]),
    ];
    for (sm, flags, cases) in builds {
        assert_eq!(misjudged(&suite(sm, flags, cases)), [""; 0], "{sm} {flags:?}");
    }
}

/// For the tests that are not of verdicts.
fn few_cases() -> &'static [u8] {
    static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        suite("sm_90", &[], &["scatter_across_blocks", "same_value_writes", "chain_of_blocks"])
    });
    &IMAGE
}

#[test]
fn a_report_names_both_threads_and_same_values_stand_apart() {
    let cubin = Cubin::parse(few_cases()).unwrap();
    let [race] = outcome_of(&cubin, "scatter_across_blocks").races[..] else { panic!() };
    let threads = BTreeSet::from_iter(race.parties.map(|it| (it.point.block, it.point.thread)));
    assert_eq!(threads, [([0; 3], [0; 3]), ([1, 0, 0], [0; 3])].into());
    assert_eq!(race.address % 4096, 4 * (64 ^ 5));

    let Outcome { races, same_value_races, .. } = outcome_of(&cubin, "same_value_writes_repaired");
    assert_eq!((races.len(), same_value_races.len()), (0, 1));
}

#[test]
fn launches_that_share_an_id_are_kept_apart_and_rings_wrap_round() {
    let cubin = Cubin::parse(few_cases()).unwrap();
    let outcome = Gpu::new(&cubin, u32::MAX).watch(PLENTY, |gpu| {
        let tails = gpu.trace.iter().step_by(RING_BYTES as usize / 4);
        while tails.clone().all(|tail| tail.load(Relaxed) < RING_UNITS + RING_UNITS / 4) {
            gpu.launch_case("chain_of_blocks_repaired");
            gpu.launch_case("scatter_across_blocks_repaired");
        }
    });
    assert_eq!(complaints(&outcome), [].into());
}

#[test]
fn a_full_trace_and_a_full_shadow_are_said() {
    let cubin = Cubin::parse(few_cases()).unwrap();
    let launch = |gpu: &mut Gpu| gpu.launch_case("scatter_across_blocks_repaired");
    assert_eq!(Gpu::new(&cubin, u32::MAX).watch(0, launch).gaps, [Gap::OutOfShadow].into());

    let mut unread = Gpu::new(&cubin, 1);
    (0..400).for_each(|_| launch(&mut unread));
    assert_eq!(unread.watch(PLENTY, |_| ()).gaps, [Gap::Overflow].into());
}

#[test]
fn cub_and_cooperative_groups_give_the_same_results_and_no_race() {
    let mut random = fastrand::Rng::with_seed(1);
    let input = Vec::from_iter((0..4 * 4096).map(|_| random.u8(..)));
    let kernels = ["exact_block_scan", "exact_radix_sort", "exact_groups", "exact_async_barrier"];
    let before = fs::read(program("cooperative", &["-arch=sm_90"])).unwrap();
    let after = instrument(&before, &kernels);
    let [before, after] = [&before, &after].map(|it| Cubin::parse(it).unwrap());
    for kernel in kernels {
        let run = |cubin| {
            let mut results = None;
            let outcome = Gpu::new(cubin, u32::MAX).watch(PLENTY, |gpu| {
                let [input, out] =
                    [&input[..], &[0; 4 * 512]].map(|it| gpu.device.allocate("a buffer", it));
                let arguments = vec![
                    input.to_le_bytes().into(),
                    out.to_le_bytes().into(),
                    37_u32.to_le_bytes().into(),
                ];
                gpu.launch(kernel, &Launch::new([2, 1, 1], [128, 1, 1], arguments));
                results = gpu.device.contents(out);
            });
            (complaints(&outcome), results)
        };
        assert_eq!(run(&after), run(&before), "{kernel}");
    }
}
