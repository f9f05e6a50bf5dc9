//! Forgets the objects of a context's in-kernel heap when that context is destroyed.
//!
//! Each context has a heap of its own, but the kernels of all enter their objects in one table.

use std::{collections::BTreeSet, ops::Range, ptr, sync::Mutex};

use sass_pass_sdk::ledger::{self, ENTRY_BYTES, HEAP_QUARANTINE, QUARANTINED_OBJECTS, SLOTS};
use sass_shim::{
    gpus,
    memory::{self, on_own_stream},
    protocol::{OUT_OF_MEMORY, Status},
    real::{self, Handle, get},
};

use crate::{captures::unless_capturing, faults, lock, table};

/// The live contexts that have launched a kernel, and so may have objects.
static LAUNCHERS: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());

pub fn note_launch(context: Handle) {
    lock(&LAUNCHERS).insert(context);
}

pub fn forget_context(context: Handle) {
    let (has_launched, is_last) = {
        let mut launchers = lock(&LAUNCHERS);
        (launchers.remove(&context), launchers.is_empty())
    };
    let forget = || {
        unless_capturing(real::cuCtxSynchronize).transpose()?;
        if is_last { on_own_stream(forget_all) } else { forget_current() }
    };
    if has_launched
        && memory::token().is_some()
        && let Err(status) = gpus::within(context, forget)
    {
        faults::tell_of_gap("the heap of a destroyed context could not be forgotten", status);
    }
}

fn forget_all(stream: Handle) -> Result<(), Status> {
    table::fill(HEAP_QUARANTINE, 0, 4 * QUARANTINED_OBJECTS, stream)?;
    table::fill(table::entry(SLOTS), 0, SLOTS * ENTRY_BYTES, stream)
}

/// Forgets the objects that lie in the heap of the current context.
fn forget_current() -> Result<(), Status> {
    let read = |place: u32, length: u32| memory::peek(place as usize, length as usize);
    let entries = read(table::entry(SLOTS), SLOTS * ENTRY_BYTES)?;
    let starts =
        entries.chunks(ENTRY_BYTES as usize).map(|it| u64::from_le_bytes(it.as_chunks().0[0]));
    let objects: Vec<_> =
        (SLOTS..).zip(starts).filter(|(_, start)| ![0, ledger::REMOVED].contains(start)).collect();
    if objects.is_empty() {
        return Ok(());
    }
    let heap = locate_current()?;
    let its_own = objects.iter().filter(|(_, start)| heap.contains(start));
    let places: BTreeSet<_> = its_own.map(|&(slot, _)| table::entry(slot)).collect();
    // The quarantine holds the lower half of each entry's address.
    let (quarantine, base) = (read(HEAP_QUARANTINE, 4 * QUARANTINED_OBJECTS)?, memory::address()?);
    let place_of = |word| u32::from_le_bytes(word).wrapping_sub(base as u32);
    on_own_stream(|stream| {
        for (place, &word) in (HEAP_QUARANTINE..).step_by(4).zip(quarantine.as_chunks().0) {
            if places.contains(&place_of(word)) {
                table::fill(place, 0, 4, stream)?;
            }
        }
        places.iter().try_for_each(|&place| table::erase(place, stream))
    })
}

/// The addresses that the heap of the current context may have: those within its size of one that
/// it gives out. No call of the driver's knows a heap's address, so a kernel has to fetch one.
fn locate_current() -> Result<Range<u64>, Status> {
    const KERNEL: &str = concat!(include_str!("sample_heap.ptx"), "\0");
    const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;
    let out = memory::address()? + u64::from(ledger::HEAP_SAMPLE);
    // SAFETY: the text and the name are terminated, and the kernel takes one address. The module
    // goes with the context.
    on_own_stream(|stream| unsafe {
        let module = get(|it| real::cuModuleLoadData(it, KERNEL.as_ptr()))?;
        let kernel = get(|it| real::cuModuleGetFunction(it, module, c"sample_heap".as_ptr()))?;
        real::cuLaunchKernel(
            kernel,
            1,
            1,
            1,
            1,
            1,
            1,
            0,
            stream,
            [&raw const out].as_ptr(),
            ptr::null(),
        )
    })?;
    let sample =
        u64::from_le_bytes(memory::peek(ledger::HEAP_SAMPLE as usize, 8)?.as_chunks().0[0]);
    let size = get(|it| real::cuCtxGetLimit(it, LIMIT_MALLOC_HEAP_SIZE))? as u64;
    (sample != 0).then(|| sample.saturating_sub(size)..sample + size).ok_or(OUT_OF_MEMORY)
}
