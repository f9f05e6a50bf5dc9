//! The ledger's table of the host's allocations, and our own copy of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    ledger::{self, Allocator},
    memory,
    protocol::{OUT_OF_MEMORY, Status},
    real::{self, Handle},
};

#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: u64,
    pub end: u64,
    pub allocator: Allocator,
    pub is_freed: bool,
    /// The context that was current when it was made.
    pub context: Handle,
}

impl Allocation {
    pub fn state(&self) -> u32 {
        self.allocator as u32 | if self.is_freed { ledger::FREED } else { 0 }
    }
}

/// Each change is put into the `stream` that it is given.
pub struct Table {
    /// By start, each with its slot. None overlaps another.
    allocations: BTreeMap<u64, (Allocation, u32)>,
    taken: BTreeSet<u32>,
    levels: u32,
}

impl Table {
    pub const fn new() -> Self {
        Self { allocations: BTreeMap::new(), taken: BTreeSet::new(), levels: 0 }
    }

    pub fn holding(&self, address: u64) -> Option<Allocation> {
        self.overlapping(address, address.saturating_add(1)).next()
    }

    pub fn overlapping(&self, start: u64, end: u64) -> impl Iterator<Item = Allocation> {
        let before = self.allocations.range(..end).rev().map(|(_, &(allocation, _))| allocation);
        before.take_while(move |allocation| allocation.end > start)
    }

    /// Adds `new`, which overlaps nothing.
    pub fn insert(&mut self, new: Allocation, stream: Handle) -> Result<(), Status> {
        let (levels, first) = ledger::filing(new.start, new.end - new.start);
        let slot = (first..ledger::SLOTS - 1).find(|slot| !self.taken.contains(slot));
        let slot = slot.ok_or(OUT_OF_MEMORY)?;
        write(entry(slot), &[new.start, new.end, new.state().into()], stream)?;
        self.taken.insert(slot);
        self.allocations.insert(new.start, (new, slot));
        if self.levels & levels == 0 {
            fill(ledger::LEVELS_IN_USE, self.levels | levels, 4, stream)?;
            self.levels |= levels;
        }
        Ok(())
    }

    pub fn mark_freed(&mut self, start: u64, stream: Handle) -> Result<(), Status> {
        let Some((allocation, slot)) = self.allocations.get_mut(&start) else { return Ok(()) };
        allocation.is_freed = true;
        fill(entry(*slot) + ledger::ENTRY_STATE, allocation.state(), 4, stream)?;
        clear_cache(stream)
    }

    pub fn remove(&mut self, start: u64, stream: Handle) -> Result<(), Status> {
        let Some((allocation, slot)) = self.allocations.remove(&start) else { return Ok(()) };
        self.taken.remove(&slot);
        write(entry(slot), &[ledger::REMOVED, 0], stream)?;
        if allocation.is_freed { Ok(()) } else { clear_cache(stream) }
    }
}

/// Forgets all objects of the in-kernel heap.
pub fn clear_heap(stream: Handle) -> Result<(), Status> {
    fill(ledger::HEAP_QUARANTINE, 0, 4 * ledger::QUARANTINED_OBJECTS, stream)?;
    fill(entry(ledger::SLOTS), 0, ledger::SLOTS * ledger::ENTRY_BYTES, stream)
}

fn entry(slot: u32) -> u32 {
    ledger::TABLE + slot * ledger::ENTRY_BYTES
}

fn clear_cache(stream: Handle) -> Result<(), Status> {
    fill(ledger::CACHE, 0, ledger::CACHE_BYTES, stream)
}

fn fill(place: u32, word: u32, bytes: u32, stream: Handle) -> Result<(), Status> {
    real::cuMemsetD32Async(memory::address()? + u64::from(place), word, bytes as usize / 4, stream)
}

fn write(place: u32, numbers: &[u64], stream: Handle) -> Result<(), Status> {
    let (to, size) = (memory::address()? + u64::from(place), size_of_val(numbers));
    // SAFETY: the size is that of the slice. The driver has copied pageable memory when it returns.
    unsafe { real::cuMemcpyHtoDAsync_v2(to, numbers.as_ptr().cast(), size, stream) }
}
