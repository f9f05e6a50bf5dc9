//! The calls of NVTX's memory extension, by which a program announces its pools.
//!
//! NVTX opens the library that `NVTX_INJECTION64_PATH` names. `check` names the driver there, and so
//! this shim. The types are those of `nvToolsExtMem.h`, as far as we read them.

use std::{ffi::c_int, ops::Range, slice};

use sass_shim::hooks::Opaque;

use crate::pools;

const MEMORY_MODULE: u16 = 1;
const SUB_ALLOCATOR: u32 = 1;
const VIRTUAL_ADDRESS: u32 = 1;
/// The handle of all memory that is in no heap. Any other is the start of its heap.
const PROCESS_WIDE: u64 = 0;
/// The handle of a heap that we do not follow.
const NO_TOOL: u64 = u64::MAX;

#[repr(C)]
struct Module {
    _version_and_size: [u16; 2],
    id: u16,
    _compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    _id: usize,
    slot_count: usize,
    slots: *mut usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct VirtualRange {
    size: u64,
    start: u64,
}

#[repr(C)]
struct Heap {
    _header: [u32; 2],
    usage: u32,
    kind: u32,
    _range_size: usize,
    range: *const VirtualRange,
}

/// The array in a batch. Its items may have grown since this version.
#[repr(C)]
struct Items {
    count: usize,
    size: usize,
    first: *const u8,
}

/// What resizes regions or drops them.
#[repr(C)]
struct Batch {
    _header: u32,
    kind: u32,
    items: Items,
}

#[repr(C)]
struct NewRegions {
    _header: u32,
    kind: u32,
    heap: u64,
    items: Items,
    handles: *mut u64,
}

impl VirtualRange {
    fn addresses(self) -> Range<u64> {
        self.start..self.start.saturating_add(self.size)
    }
}

impl Items {
    /// # Safety
    /// Each item starts with a `T`.
    unsafe fn read<T>(&self) -> Vec<T> {
        // SAFETY: the program has given this many items of this size.
        let item = |nth| unsafe { self.first.add(nth * self.size).cast::<T>().read_unaligned() };
        (0..if self.first.is_null() { 0 } else { self.count }).map(item).collect()
    }

    /// # Safety
    /// `kind` says what the items are.
    unsafe fn ranges(&self, kind: u32) -> Vec<Range<u64>> {
        // SAFETY: passed on.
        let ranges = (kind == VIRTUAL_ADDRESS).then(|| unsafe { self.read() });
        ranges.into_iter().flatten().map(VirtualRange::addresses).collect()
    }
}

/// Each extension calls this once in each library that uses it, with a table of calls to fill in.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &Module) -> c_int {
    let calls = [
        register_heap as *const (),
        unregister_heap as _,
        reset_heap as _,
        register_regions as _,
        resize_regions as _,
        unregister_regions as _,
    ];
    if module.id == MEMORY_MODULE && module.segment_count > 0 {
        // SAFETY: NVTX has described its own table.
        let slots = unsafe {
            let Segment { slots, slot_count, .. } = *module.segments;
            slice::from_raw_parts_mut(slots, slot_count)
        };
        slots.iter_mut().zip(calls).for_each(|(slot, call)| *slot = call as usize);
    }
    (module.id == MEMORY_MODULE).into()
}

unsafe extern "C" fn register_heap(_domain: Opaque, heap: Option<&Heap>) -> u64 {
    // Under any other usage, all of a heap may be accessed.
    let heap = heap.filter(|it| (it.usage, it.kind) == (SUB_ALLOCATOR, VIRTUAL_ADDRESS));
    // SAFETY: its kind says what it points to.
    match heap.and_then(|it| unsafe { it.range.as_ref() }) {
        Some(range) if pools::open(range.addresses()) => range.start,
        _ => NO_TOOL,
    }
}

extern "C" fn unregister_heap(_domain: Opaque, heap: u64) {
    pools::close(heap);
}

extern "C" fn reset_heap(_domain: Opaque, heap: u64) {
    pools::reset(heap);
}

unsafe extern "C" fn register_regions(_domain: Opaque, batch: Option<&NewRegions>) {
    let Some(batch) = batch else { return };
    // SAFETY: the kind is that of these items.
    let ranges = unsafe { batch.items.ranges(batch.kind) };
    for (nth, range) in ranges.iter().enumerate().filter(|_| !batch.handles.is_null()) {
        // SAFETY: there is room for a handle for each item.
        unsafe { batch.handles.add(nth).write(range.start) };
    }
    // A region outside any heap only gives a name to memory that may be accessed anyway.
    if ![PROCESS_WIDE, NO_TOOL].contains(&batch.heap) {
        ranges.into_iter().for_each(pools::add_slice);
    }
}

unsafe extern "C" fn resize_regions(_domain: Opaque, batch: Option<&Batch>) {
    // SAFETY: the kind is that of these items.
    let ranges = batch.map(|it| unsafe { it.items.ranges(it.kind) });
    ranges.into_iter().flatten().for_each(pools::resize_slice);
}

unsafe extern "C" fn unregister_regions(_domain: Opaque, batch: Option<&Batch>) {
    // SAFETY: each item is a pointer or a handle, and both are the region's start.
    let starts = batch.map(|it| unsafe { it.items.read::<u64>() });
    starts.into_iter().flatten().for_each(pools::free_slice);
}
