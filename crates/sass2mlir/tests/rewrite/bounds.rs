//! Runs kernels in the emulator before and after the `bounds` pass.

use std::{
    fs,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use memmap2::MmapOptions;
use sass_cubin::{Cubin, FunctionKind};
use sass_emulator::{Cause, Device, Error, Launch, Module};
use sass_isa::{Catalog, Word};
use sass_pass_sdk::ledger::{self, Allocator, Fault, attempt};
use sass_rewrite::{Environment, EventKind, Memory, Pipeline};
use sass_signatures::Rules;
use sass_testkit::{cubin, repository};

use crate::source;

pub const LEDGER: u64 = 0x7f00_0000_0000;
const ROOM_FOR_SITES: u32 = 1 << 20;
/// One for each opcode table.
const TARGETS: [u8; 10] = [75, 80, 86, 89, 90, 100, 103, 107, 110, 120];

/// Holds the address of the next site.
pub struct Sites(pub AtomicU64);

impl Memory for Sites {
    fn reserve(&self, bytes: usize) -> Option<u64> {
        Some(self.0.fetch_add(bytes.next_multiple_of(8) as u64, Relaxed))
    }

    fn ledger(&self) -> Option<u64> {
        Some(LEDGER)
    }
}

/// A cubin as the compiler made it, and as the pass left it.
fn before_and_after(file: &str, sm: u8, flags: &[&str]) -> [Vec<u8>; 2] {
    // The compiler has no sm_107, whose table reads nearly all code of sm_100.
    let built_for = if sm == 107 { 100 } else { sm };
    let mut image = fs::read(cubin(file, &format!("sm_{built_for}"), flags)).unwrap();
    const SM_IN_ELF_FLAGS: usize = 0x31;
    image[SM_IN_ELF_FLAGS] = sm;
    with_checks(image)
}

fn with_checks(image: Vec<u8>) -> [Vec<u8>; 2] {
    let pipeline = Pipeline::new(&source("[[pass]]\nname = 'bounds'\nmode = 'apply'"), None);
    let sites = Sites((LEDGER + u64::from(ledger::BYTES)).into());
    let (catalog, rules) = (Catalog::builtin(), &Rules::load(&[], &[]).unwrap());
    let environment = Environment { catalog, rules, memory: Some(&sites), keep: None };
    let outcome = pipeline.unwrap().run(&image, &environment).unwrap();
    // Textures are not checked, and sm_107 encodes their instructions in a way of its own.
    let mut events = outcome.events.iter().filter(|event| event.function != "fetch");
    let refusal = events.find(|it| matches!(it.kind, EventKind::Refused | EventKind::Finding));
    assert_eq!(refusal.map(ToString::to_string), None, "{}", Cubin::parse(&image).unwrap().sm());
    [image, outcome.cubin.unwrap()]
}

/// A device with a ledger of its allocations.
struct Gpu {
    device: Device,
    ledger: &'static [AtomicU32],
}

/// What a launch left in its two buffers, and in the ledger.
#[derive(Debug, PartialEq)]
struct Results {
    buffers: [Vec<u8>; 2],
    faults: Vec<Fault>,
}

impl Gpu {
    fn new() -> Self {
        let map = MmapOptions::new().len((ledger::BYTES + ROOM_FOR_SITES) as usize).map_anon();
        let map = Box::leak(Box::new(map.unwrap()));
        // SAFETY: the mapping is aligned and stays, and nothing else refers to it.
        let ledger = unsafe { std::slice::from_raw_parts(map.as_mut_ptr().cast(), map.len() / 4) };
        let mut device = Device::default();
        device.map("the ledger", LEDGER, ledger);
        Self { device, ledger }
    }

    fn words(&self, place: u32) -> &[AtomicU32] {
        &self.ledger[place as usize / 4..]
    }

    fn enter(&self, start: u64, size: u64) -> u64 {
        let (levels, first) = ledger::filing(start, size);
        self.words(ledger::LEVELS_IN_USE)[0].fetch_or(levels, Relaxed);
        let mut entries = (first..).map(|it| self.words(ledger::TABLE + it * ledger::ENTRY_BYTES));
        let entry = entries.find(|entry| entry[1].load(Relaxed) == 0).unwrap();
        let words =
            [start, start >> 32, start + size, (start + size) >> 32, Allocator::Device as u64];
        entry.iter().zip(words).for_each(|(place, word)| place.store(word as u32, Relaxed));
        start
    }

    fn faults(&self) -> Vec<Fault> {
        let record = |nth: u32| {
            let words = self.words(ledger::FAULTS + nth * Fault::BYTES as u32);
            Fault::read(&std::array::from_fn(|at| {
                words[at / 4].load(Relaxed).to_le_bytes()[at % 4]
            }))
        };
        (0..).map_while(record).collect()
    }
}

/// Runs a kernel on two buffers that start out as `contents`. `launch` is given their addresses.
fn run(
    image: &[u8],
    kernel: &str,
    contents: [&[u8]; 2],
    launch: impl Fn([Vec<u8>; 2]) -> Launch,
) -> Result<Results, Error> {
    let (cubin, mut gpu) = (Cubin::parse(image).unwrap(), Gpu::new());
    let table = Catalog::builtin().table(cubin.sm()).unwrap();
    let module = Module::load(&cubin, table, &mut gpu.device)?;
    for symbol in cubin.symbols().iter().filter(|symbol| symbol.size > 0) {
        module.variable(symbol.name).map(|start| gpu.enter(start, symbol.size));
    }
    let buffers = contents.map(|bytes| {
        let start = gpu.device.allocate("a buffer", bytes);
        gpu.enter(start, bytes.len() as u64)
    });
    let kernel = cubin.functions().find(|it| it.name() == kernel).unwrap();
    let launch = launch(buffers.map(|start| start.to_le_bytes().into()));
    module.launch(kernel, &launch, &mut gpu.device, &())?;
    let buffers = buffers.map(|start| gpu.device.contents(start).unwrap());
    Ok(Results { buffers, faults: gpu.faults() })
}

#[test]
fn on_every_architecture_the_last_element_is_reached_and_the_next_is_reported() {
    use attempt::{GLOBAL, LOCAL, READS, SHARED, WRITES};
    // Each array has 64 bytes. The kernel, its last good index, and what it tries with the next.
    let cases = [
        ("store", 15, GLOBAL | WRITES | 4),
        ("load", 15, GLOBAL | READS | 4),
        ("load_pair", 7, GLOBAL | READS | 8),
        ("fill", 16, GLOBAL | WRITES | 4),
        ("store_in_variable", 15, GLOBAL | WRITES | 4),
        ("store_in_shared", 15, SHARED | WRITES | 4),
        ("store_on_stack", 15, LOCAL | WRITES | 4),
    ];
    let object = Vec::from_iter(0..64);
    for sm in TARGETS {
        let [before, after] = before_and_after("accesses.cu", sm, &[]);
        for (kernel, last, expected) in cases {
            let run = |image, index: u64| {
                run(image, kernel, [&object, &[0; 4]], |[object, out]| {
                    Launch::new([1; 3], [1; 3], vec![object, index.to_le_bytes().into(), out])
                })
            };
            assert_eq!(run(&after, last).unwrap(), run(&before, last).unwrap(), "sm_{sm} {kernel}");

            assert!(matches!(run(&before, last + 1), Err(Error::Fault(_))), "sm_{sm} {kernel}");
            let faults = run(&after, last + 1).unwrap().faults;
            let tried = attempt::SPACE | READS | WRITES | attempt::BYTES;
            let faults = faults.iter().map(|it| (it.attempt & tried, it.address - it.end));
            assert_eq!(Vec::from_iter(faults), [(expected, 0)], "sm_{sm} {kernel}");
        }
    }
}

/// The emulator has no meaning for copies and warpgroups, and so stops at one that is not skipped.
#[test]
fn an_asynchronous_access_is_skipped_from_the_first_place_that_is_out_of_bounds() {
    use attempt::{GLOBAL, READS, SHARED, WRITES};
    const SHARED_BYTES: u64 = 8192;
    let descriptor =
        |leading: u64, stride: u64, mode: u64| leading << 12 | stride << 28 | mode << 62;
    // The start, in units, from which the last row of a matrix is the last 16 bytes there are.
    let last_start = |last_row: u64| (SHARED_BYTES - 16 - last_row) / 16;
    let (rows, mbarrier) = (SHARED | READS | 16, SHARED | READS | WRITES | 8);
    // The kernel, its last good number, the step to the next, and what it tries with that.
    let cases = [
        ("load_from", 32, 16, GLOBAL | READS | 16),
        ("load_into", SHARED_BYTES - 32, 16, SHARED | WRITES | 16),
        ("load_signalling", SHARED_BYTES - 8, 8, mbarrier),
        ("store_of_length", 64, 16, GLOBAL | WRITES | 16),
        ("load_tensor_into", SHARED_BYTES - 16, 16, SHARED | WRITES | 16),
        ("set_up", SHARED_BYTES - 8, 8, mbarrier),
        ("arrive_at", SHARED_BYTES - 8, 8, mbarrier),
        ("multiply_plain", descriptor(128, 256, 0) | last_start(3 * 256 + 128 + 112), 1, rows),
        ("multiply_plain", descriptor(16, 1024, 1) | last_start(3 * 1024 + 7 * 128), 1, rows),
        ("multiply_transposed", descriptor(128, 256, 0) | last_start(3 * 256 + 128 + 112), 1, rows),
        ("multiply_transposed", descriptor(4096, 1024, 1) | last_start(1024 + 7 * 128), 1, rows),
        ("multiply_transposed", descriptor(512, 256, 3) | last_start(512 + 256 + 7 * 32), 1, rows),
    ];
    let [_, mut after] = with_checks(fs::read(cubin("hopper_accesses.cu", "sm_90a", &[])).unwrap());
    blank_warpgroup_fences(&mut after);
    for (kernel, last, step, expected) in cases {
        let run = |number: u64| {
            run(&after, kernel, [&[0; 64], &[0; 4]], |[object, out]| {
                let arguments = vec![object, number.to_le_bytes().into(), out];
                let mut launch = Launch::new([1; 3], [32, 1, 1], arguments);
                launch.shared_memory = SHARED_BYTES as u32;
                launch
            })
        };
        match run(last) {
            Ok(results) => assert_eq!(results.faults, [], "{kernel}"),
            Err(Error::Fault(stop)) if matches!(stop.cause, Cause::UnknownMeaning(_)) => {}
            Err(error) => panic!("{kernel}: {error}"),
        }
        let faults = run(last + step).unwrap_or_else(|error| panic!("{kernel}: {error}")).faults;
        let tried = attempt::SPACE | READS | WRITES | attempt::BYTES;
        let faults = faults.iter().map(|it| (it.attempt & tried, it.address - it.end));
        assert_eq!(Vec::from_iter(faults), [(expected, 0)], "{kernel} {last:#x}");
    }
}

/// Turns each `WARPGROUP` into a `NOP` with the same control bits, so that the emulator gets past.
fn blank_warpgroup_fences(image: &mut [u8]) {
    let copy = image.to_vec();
    let cubin = Cubin::parse(&copy).unwrap();
    let table = Catalog::builtin().table(cubin.sm()).unwrap();
    for start in cubin.functions().flat_map(|it| it.section().file_range().step_by(Word::BYTES)) {
        let word = Word::all(&copy[start..]).next().unwrap();
        if table.decode(word, Default::default()).is_some_and(|it| it.mnemonic() == "WARPGROUP") {
            image[start..][..13].copy_from_slice(&0x7918_u128.to_le_bytes()[..13]);
        }
    }
}

#[test]
fn everyday_kernels_give_the_same_results_and_no_fault() {
    let mut random = fastrand::Rng::with_seed(1);
    let input = Vec::from_iter((0..4 * 4096).map(|_| random.u8(..)));
    let launch = |[input, out]: [Vec<u8>; 2]| {
        Launch::new([2, 1, 1], [128, 1, 1], vec![input, out, 37_u32.to_le_bytes().into()])
    };
    let include = format!("-I{}", repository("kernels/programs").display());
    for sm in [75, 80, 90, 120] {
        let images = before_and_after("programs/everyday.cu", sm, &[&include]);
        let cubin = Cubin::parse(&images[0]).unwrap();
        for kernel in cubin.functions().filter(|it| it.kind() == FunctionKind::Kernel) {
            let name = kernel.name();
            let [before, after] = images.each_ref().map(|image| {
                let results = run(image, name, [&input, &[0; 4 * 512]], launch);
                results.unwrap_or_else(|error| panic!("sm_{sm} {name}: {error}"))
            });
            assert_eq!(after.faults, [], "sm_{sm} {name}");
            assert!(after == before, "sm_{sm} {name}");
        }
    }
}
