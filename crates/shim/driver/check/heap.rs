//! Forgets the objects of a context's in-kernel heap when that context is destroyed.
//!
//! Each context has a heap of its own, but the kernels of all enter their objects in one table.

use std::{collections::BTreeSet, sync::Mutex};

use super::{captures::unless_capturing, faults, lock, table};
use crate::{
    gpus,
    ledger::{self, ENTRY_BYTES, HEAP_QUARANTINE, QUARANTINED_OBJECTS, SLOTS},
    memory::{self, on_own_stream},
    protocol::Status,
    real::{self, Handle, get},
};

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
        if is_last { on_own_stream(forget_all) } else { forget_objects_of(context) }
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

fn forget_objects_of(context: Handle) -> Result<(), Status> {
    const CONTEXT_OF_POINTER: u32 = 1;
    let read = |place: u32, length: u32| memory::peek(place as usize, length as usize);
    let mut places = BTreeSet::new();
    let entries = read(table::entry(SLOTS), SLOTS * ENTRY_BYTES)?;
    for (slot, entry) in (SLOTS..).zip(entries.chunks(ENTRY_BYTES as usize)) {
        let start = u64::from_le_bytes(entry.as_chunks().0[0]);
        let owner = |it: &mut Handle| real::cuPointerGetAttribute(it, CONTEXT_OF_POINTER, start);
        if ![0, ledger::REMOVED].contains(&start) && get(owner)? == context {
            places.insert(table::entry(slot));
        }
    }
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
