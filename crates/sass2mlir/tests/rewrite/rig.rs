//! Rewrites the kernels of `small.cu`, and runs them in the emulator.

use std::{
    fs,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use sass_cubin::Cubin;
use sass_emulator::{Device, Launch, Module};
use sass_ir::{Context, Editor, Function, OpId, Patch};
use sass_isa::Catalog;
use sass_pass_sdk::ledger;
use sass_rewrite::{Counter, Environment, EventKind, Memory, Outcome, Pipeline, new_hazards};
use sass_signatures::Rules;

use crate::source;

pub const KERNELS: [&str; 6] =
    ["diverges", "shares", "calls", "has_frame", "has_no_register", "has_no_predicate"];
pub const THREADS: u32 = 32;
const ZEROS: [u8; 4 * THREADS as usize] = [0; _];
/// The bytes after the ledger, which passes can reserve.
const ARENA_BYTES: u32 = 1 << 20;

/// `small.cu` for `sm`. nvcc builds no sm_107, whose code is that of sm_100.
pub fn small(sm: &str) -> Vec<u8> {
    /// The byte of `e_flags` that holds the architecture's number.
    const SM_BYTE: usize = 0x31;
    let is_relabelled = sm == "sm_107";
    let built = if is_relabelled { "sm_100" } else { sm };
    let mut image = fs::read(sass_testkit::cubin("small.cu", built, &[])).unwrap();
    if is_relabelled {
        image[SM_BYTE] = 107;
    }
    image
}

/// An emulated GPU, with a ledger in which `in`, `out` and the ledger itself count as one allocation.
pub struct Rig {
    device: Device,
    ledger: u64,
    reserved: AtomicU64,
    input: u64,
    output: u64,
}

impl Memory for Rig {
    fn reserve(&self, bytes: usize) -> Option<u64> {
        let offset = self.reserved.fetch_add(bytes.next_multiple_of(8) as u64, Relaxed);
        Some(self.ledger + u64::from(ledger::BYTES) + offset % u64::from(ARENA_BYTES / 2))
    }

    fn ledger(&self) -> Option<u64> {
        Some(self.ledger)
    }
}

impl Rig {
    pub fn new() -> Self {
        let (mut device, mut random) = (Device::default(), fastrand::Rng::with_seed(1));
        let input: Vec<_> = (0..1024).map(|_| random.u8(..)).collect();
        let input = device.allocate("in", &input);
        let output = device.allocate("out", &ZEROS);

        let size = 1 << 40;
        let (levels, slot) = ledger::filing(input, size);
        let mut bytes = vec![0; (ledger::BYTES + ARENA_BYTES) as usize];
        let entry = [input, input + size, ledger::Allocator::Device as u64].map(u64::to_le_bytes);
        bytes[ledger::LEVELS_IN_USE as usize..][..4].copy_from_slice(&levels.to_le_bytes());
        bytes[(ledger::TABLE + slot * ledger::ENTRY_BYTES) as usize..][..24]
            .copy_from_slice(entry.as_flattened());
        let ledger = device.allocate("ledger", &bytes);
        Self { device, ledger, reserved: AtomicU64::new(0), input, output }
    }

    /// What `kernel` writes, or why it stops.
    pub fn launch(&mut self, image: &[u8], kernel: &str) -> Result<Vec<u32>, String> {
        let cubin = Cubin::parse(image).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let module = Module::load(&cubin, table, &mut self.device).unwrap();
        self.device.fill(self.output, &ZEROS);
        let [input, output] = [self.input, self.output].map(|it| it.to_le_bytes().to_vec());
        let mut launch =
            Launch::new([1, 1, 1], [THREADS, 1, 1], vec![input, output, 5u32.to_le_bytes().into()]);
        launch.max_steps = 10_000_000;
        let launched = module.launch(named(&cubin, kernel), &launch, &mut self.device, &());
        launched.map_err(|error| error.to_string())?;
        Ok(self.words(self.output))
    }

    /// The words of the kernels' `in`.
    pub fn input(&self) -> Vec<u32> {
        self.words(self.input)
    }

    fn words(&self, buffer: u64) -> Vec<u32> {
        let bytes = self.device.contents(buffer).unwrap();
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    /// What each of `counters` has counted.
    pub fn counts(&self, counters: &[Counter]) -> Vec<u64> {
        let bytes = self.device.contents(self.ledger).unwrap();
        let read = |at| u64::from_le_bytes(bytes[(at - self.ledger) as usize..].as_chunks().0[0]);
        counters.iter().map(|it| it.addresses().map(read).sum()).collect()
    }

    /// Applies one `[[pass]]`, which must refuse nothing.
    pub fn apply(&self, pass: &str, image: &[u8]) -> Result<Outcome, String> {
        static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::load(&[], &[]).unwrap());
        self.apply_with(pass, image, &RULES)
    }

    pub fn apply_with(&self, pass: &str, image: &[u8], rules: &Rules) -> Result<Outcome, String> {
        let config = source(format!("[[pass]]\nmode = 'apply'\n{pass}"));
        let environment =
            Environment { catalog: Catalog::builtin(), rules, memory: Some(self), keep: None };
        let outcome = Pipeline::new(&config, None).unwrap().run(image, &environment).unwrap();
        match outcome.events.iter().find(|event| event.kind == EventKind::Refused) {
            Some(refusal) => Err(refusal.to_string()),
            None => Ok(outcome),
        }
    }
}

pub fn named<'a>(cubin: &'a Cubin, kernel: &str) -> sass_cubin::Function<'a> {
    cubin.functions().find(|it| it.name() == kernel).unwrap()
}

/// Lets `change` edit `kernel` as a pass would, and gives the patch and the new cubin.
pub fn edit(
    image: &[u8],
    kernel: &str,
    change: impl FnOnce(&mut Editor),
) -> Result<(Patch, Vec<u8>), String> {
    let (cubin, context) = (Cubin::parse(image).unwrap(), Context::current());
    let (table, source) = (Catalog::builtin().table(cubin.sm()).unwrap(), named(&cubin, kernel));
    let mut editor = Editor::new(Function::lift(&context, table, source).unwrap());
    change(&mut editor);
    let patch = editor.function().lower(source).map_err(|error| error.to_string())?;
    let mut writer = sass_cubin::Editor::new(&cubin);
    patch.store(&mut writer, source).unwrap();
    let patched = writer.finish();
    match new_hazards(table, source, &patch, &Cubin::parse(&patched).unwrap()).hazards.first() {
        Some(hazard) => Err(format!("the checker objects: {hazard}")),
        None => Ok((patch, patched)),
    }
}

/// The ops whose text begins with `start`.
pub fn find(editor: &mut Editor, start: &str) -> Vec<OpId> {
    let ops: Vec<_> = editor.blocks().flat_map(|it| editor.ops(it).unwrap()).collect();
    ops.into_iter().filter(|&op| editor.text(op).unwrap().starts_with(start)).collect()
}
