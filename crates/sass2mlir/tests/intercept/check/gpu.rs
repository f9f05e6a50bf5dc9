//! The stand-in driver's GPU: the emulator, on the memory that the driver keeps in a file.

use std::{
    fs::File,
    sync::{
        Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use memmap2::MmapOptions;
use sass_cubin::Function;
use sass_emulator::{Device, Heap, Host, Launch, Module};
use sass_isa::Catalog;

/// As in `driver.c`.
pub const MEMORY: u64 = 0x2000_0000_0000;
const MEMORY_SIZE: u64 = 1 << 30;
const HEAP: u64 = MEMORY + MEMORY_SIZE / 2;
const BETWEEN_HEAP_OBJECTS: u64 = 0x2000;

/// Where the stand-in puts a variable.
pub fn address_of(variable: &str) -> u64 {
    MEMORY + MEMORY_SIZE - 64 * u64::from(variable.as_bytes()[0])
}

pub struct Gpu {
    memory: &'static [AtomicU32],
    heap_objects: AtomicU64,
    freed: Mutex<Vec<u64>>,
}

impl Gpu {
    pub fn new(file: &File) -> Self {
        let map = MmapOptions::new().len(MEMORY_SIZE as usize).map_raw(file).unwrap();
        let map = Box::leak(Box::new(map));
        // SAFETY: the mapping is aligned and stays, and other processes may change atomics.
        let memory = unsafe { std::slice::from_raw_parts(map.as_mut_ptr().cast(), map.len() / 4) };
        Self { memory, heap_objects: 0.into(), freed: Mutex::default() }
    }

    pub fn read(&self, address: u64) -> u32 {
        self.word(address).load(Relaxed)
    }

    pub fn write(&self, address: u64, word: u32) {
        self.word(address).store(word, Relaxed);
    }

    /// What kernels have given back to the heap.
    pub fn freed(&self) -> Vec<u64> {
        self.freed.lock().unwrap().clone()
    }

    /// Runs one block, with no more stack than the cubin asks for, and counts its instructions.
    pub fn run(&self, kernel: Function, threads: u32, arguments: [u64; 3]) -> u64 {
        let (cubin, mut device) = (kernel.cubin(), Device::default());
        device.map("the driver's memory", MEMORY, self.memory);
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let module = Module::load_sharing(cubin, table, &mut device, |it| Some(address_of(it)));
        let mut launch = Launch::new(
            [1; 3],
            [threads, 1, 1],
            arguments.map(|it| it.to_le_bytes().into()).into(),
        );
        (launch.spare_stack, launch.max_steps) = (0, 100_000);
        let outcome = module.unwrap().launch(kernel, &launch, &mut device, self);
        outcome.unwrap_or_else(|error| panic!("{error}")).steps
    }

    fn word(&self, address: u64) -> &AtomicU32 {
        &self.memory[(address - MEMORY) as usize / 4]
    }
}

impl Host for Gpu {
    fn heap(&self) -> Option<&dyn Heap> {
        Some(self)
    }
}

impl Heap for Gpu {
    fn allocate(&self, _: u64) -> u64 {
        HEAP + BETWEEN_HEAP_OBJECTS * self.heap_objects.fetch_add(1, Relaxed)
    }

    fn free(&self, address: u64) {
        self.freed.lock().unwrap().push(address);
    }
}
