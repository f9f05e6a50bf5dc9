//! The ledger's table of the host's allocations, and our own copy of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Mutex, MutexGuard},
};

use sass_pass_sdk::ledger::{self, Allocator};
use sass_shim::{
    gpus,
    memory::{self, on_own_stream},
    protocol::{OUT_OF_MEMORY, Status},
    real::{self, Handle},
};

use crate::{faults, lock};

/// Unlike the shim's other state, the table stays locked while the driver copies it to the device.
pub fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> =
        Mutex::new(Table { allocations: BTreeMap::new(), taken: BTreeSet::new(), levels: 0 });
    lock(&TABLE)
}

/// Makes `change` and waits until the device has it.
pub fn update(change: impl FnOnce(&mut Table, Handle) -> Result<(), Status>) {
    if let Err(status) = on_own_stream(|stream| change(&mut table(), stream)) {
        faults::tell_of_gap("the ledger of allocations could not be written", status);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Allocation {
    pub start: u64,
    pub end: u64,
    pub allocator: Allocator,
    pub is_freed: bool,
    /// The context that was current when it was made.
    pub context: Handle,
}

impl Allocation {
    /// A live one, of the current context.
    pub fn new(allocator: Allocator, Range { start, end }: Range<u64>) -> Self {
        let context = gpus::current_context();
        Self { start, end, allocator, is_freed: false, context }
    }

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
    pub fn holding(&self, address: u64) -> Option<Allocation> {
        self.overlapping(address, address.saturating_add(1)).next()
    }

    pub fn overlapping(&self, start: u64, end: u64) -> impl Iterator<Item = Allocation> {
        let before = self.allocations.range(..end).rev().map(|(_, &(allocation, _))| allocation);
        before.take_while(move |allocation| allocation.end > start)
    }

    /// Puts `new` in place of all that overlaps `range`. The old entries go last, so that a kernel
    /// that is running still finds the memory that both hold.
    pub fn replace(
        &mut self,
        range: Range<u64>,
        new: &[Allocation],
        stream: Handle,
    ) -> Result<(), Status> {
        let starts: Vec<_> = self.overlapping(range.start, range.end).map(|it| it.start).collect();
        let old: Vec<_> = starts.iter().filter_map(|it| self.allocations.remove(it)).collect();
        new.iter().try_for_each(|&allocation| self.insert(allocation, stream))?;
        for &(_, slot) in &old {
            self.taken.remove(&slot);
            erase(entry(slot), stream)?;
        }
        // Kernels cache bounds. Those of freed memory were cleared already, by `mark_freed`.
        if old.iter().all(|(it, _)| it.is_freed) { Ok(()) } else { clear_cache(stream) }
    }

    fn insert(&mut self, new: Allocation, stream: Handle) -> Result<(), Status> {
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
}

/// Removes the entry at `place`, and leaves a mark that searches go past.
pub fn erase(place: u32, stream: Handle) -> Result<(), Status> {
    write(place, &[ledger::REMOVED, 0], stream)
}

/// The place of a slot in the ledger. The heap's slots follow the host's.
pub fn entry(slot: u32) -> u32 {
    ledger::TABLE + slot * ledger::ENTRY_BYTES
}

fn clear_cache(stream: Handle) -> Result<(), Status> {
    fill(ledger::CACHE, 0, ledger::CACHE_BYTES, stream)
}

pub fn fill(place: u32, word: u32, bytes: u32, stream: Handle) -> Result<(), Status> {
    real::cuMemsetD32Async(memory::address()? + u64::from(place), word, bytes as usize / 4, stream)
}

fn write(place: u32, numbers: &[u64], stream: Handle) -> Result<(), Status> {
    let (to, size) = (memory::address()? + u64::from(place), size_of_val(numbers));
    // SAFETY: the size is that of the slice. The driver has copied pageable memory when it returns.
    unsafe { real::cuMemcpyHtoDAsync_v2(to, numbers.as_ptr().cast(), size, stream) }
}
