//! The ledger: the device memory in which `sass2mlir check` keeps a process's allocations, and in
//! which kernels leave their faults.
//!
//! The shim writes it, the `bounds` pass compiles code that reads it, and the command reads its
//! faults. Places are in bytes from its start. It crosses no multiple of 4 GiB.

/// The levels that hold any allocation, as two words: of the host's table, then of the heap's.
pub const LEVELS_IN_USE: u32 = 0;
/// How many faults kernels have tried to record.
pub const FAULT_COUNT: u32 = 8;
/// A word that is not zero once the heap's table had no room for an object.
pub const HEAP_OVERFLOWED: u32 = 12;
/// How many objects have entered [`HEAP_QUARANTINE`].
pub const HEAP_FREES: u32 = 16;
/// An address in one context's heap, which a kernel of the shim's stores here on request.
pub const HEAP_SAMPLE: u32 = 24;

/// For each of the latest grids in which something that signals an mbarrier was skipped, its id plus
/// one. Its id picks the word.
pub const BROKEN_GRIDS: u32 = 0x300;
/// The number of those words.
pub const MOST_BROKEN_GRIDS: u32 = 64;

/// A ring of the entries of objects that kernels have freed, and that the heap has not got back.
pub const HEAP_QUARANTINE: u32 = 0x400;
/// The length of that ring.
pub const QUARANTINED_OBJECTS: u32 = 256;
/// A larger object goes straight back, so the quarantine holds at most 1 MiB of the heap.
pub const LARGEST_QUARANTINED_OBJECT: u32 = 4096;

/// The [`Fault`]s.
pub const FAULTS: u32 = 0x1000;
/// How many there is room for.
pub const MOST_FAULTS: u32 = 4096;

/// Bounds that were lately found good, as a start and an end. Anyone may zero them at any time.
pub const CACHE: u32 = 0x10_0000;
/// A pointer's slot is its bits 16 to 31, plus a 16-bit number that its user chooses.
pub const CACHE_BYTES: u32 = 16 << 17;

/// The hash table of the host's allocations. That of the in-kernel heap follows it.
pub const TABLE: u32 = CACHE + CACHE_BYTES;
/// The bits of a hash.
pub const HASH_BITS: u32 = 19;
/// Probing is linear and does not wrap round, so a table has a tail. Its last slot stays empty.
pub const SLOTS: u32 = (1 << HASH_BITS) + 4096;
/// An entry is a 64-bit start, a 64-bit end and a state. A start of zero ends a search.
pub const ENTRY_BYTES: u32 = 32;
/// Where the state is in an entry.
pub const ENTRY_STATE: u32 = 16;
/// The start of an entry that was removed, and that searches go past.
pub const REMOVED: u64 = u64::MAX;

/// The size of the ledger.
pub const BYTES: u32 = TABLE + 2 * SLOTS * ENTRY_BYTES;

/// An allocation is filed under the cell that holds its start, at the first level whose cells are
/// as large as it is. So it is found from an address in that cell or in the next.
pub const LEVELS: u32 = 8;
/// The logarithm of the size of the smallest cells.
pub const FIRST_SHIFT: u32 = 8;
/// What each level adds to that.
pub const SHIFT_STEP: u32 = 5;
/// Spreads cells over a table.
pub const HASH_FACTOR: u32 = 0x9e37_79b1;

/// The two bits in [`LEVELS_IN_USE`] for an allocation, and the first slot that it may take.
pub fn filing(start: u64, size: u64) -> (u32, u32) {
    let shift = |level| FIRST_SHIFT + SHIFT_STEP * level;
    let level = (0..LEVELS).find(|&level| size <= 1 << shift(level)).unwrap_or(LEVELS - 1);
    let cell = ((start >> shift(level)) as u32).wrapping_add(shift(level));
    (3 << (2 * level), cell.wrapping_mul(HASH_FACTOR) >> (u32::BITS - HASH_BITS))
}

/// What new memory is filled with under `--uninitialized`. It is a NaN as a float and as two
/// halves, and no likely integer or part of a pointer.
pub const POISON: u32 = 0xffd7_ffb9;

/// Set in the state of an allocation that has been freed. The rest is its [`Allocator`].
pub const FREED: u32 = 0x100;

/// Where an allocation came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocator {
    /// `cudaMalloc` and its kin.
    Device = 1,
    /// `cudaMallocHost` and `cudaHostAlloc`.
    Pinned,
    /// `cudaMallocManaged`.
    Managed,
    /// `cudaMallocAsync` and pools.
    StreamOrdered,
    /// `malloc` in a kernel.
    Heap,
    /// A `__device__`, `__managed__` or `__constant__` variable.
    Variable,
    /// Reserved addresses, and memory that was registered or imported.
    Mapped,
    /// An allocation node of a graph. These share addresses, so those that overlap count as one.
    Graph,
    /// A part of a pool, which the program has announced through NVTX.
    Slice,
}

impl Allocator {
    /// That of an entry's state.
    pub fn of(state: u32) -> Option<Self> {
        use Allocator::*;
        let all = [Device, Pinned, Managed, StreamOrdered, Heap, Variable, Mapped, Graph, Slice];
        all.into_iter().find(|&it| it as u32 == state & !FREED)
    }
}

/// The fields of the word that says what an instruction tried.
pub mod attempt {
    /// How many bytes it touches.
    pub const BYTES: u32 = 0xff;

    /// The memory that it touches.
    pub const SPACE: u32 = 0x300;
    /// A value of [`SPACE`].
    pub const GLOBAL: u32 = 0;
    /// A value of [`SPACE`].
    pub const SHARED: u32 = 0x100;
    /// A value of [`SPACE`].
    pub const LOCAL: u32 = 0x200;
    /// A value of [`SPACE`].
    pub const CONSTANT: u32 = 0x300;

    /// It reads. An atomic also writes, and a `free` does neither.
    pub const READS: u32 = 0x400;
    /// It writes.
    pub const WRITES: u32 = 0x800;

    /// One bit for each of its first four words that must not be poison.
    pub const USED_WORDS: u32 = 0xf000;
    /// It may lead to memory that the ledger lacks, so an address in no allocation is no fault.
    pub const MAY_BE_UNLISTED: u32 = 0x1_0000;
    /// It was within bounds, and read poison.
    pub const READ_POISON: u32 = 0x2_0000;
}

/// What the `nans` pass puts in the place of an [`attempt`].
pub mod made {
    /// The instruction made a NaN. Without this, it made an infinity.
    pub const NAN: u32 = 1;
    /// Its inputs could not be looked at, so it may only have passed the value on.
    pub const BLINDLY: u32 = 2;
}

/// The first fault at one site, as a kernel records it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    /// What was accessed or freed.
    pub address: u64,
    /// The low half of the address that the site was added with.
    pub site: u32,
    /// See [`attempt`].
    pub attempt: u32,
    /// The start of the allocation, window, stack or object that the address was held to.
    pub start: u64,
    /// Its end.
    pub end: u64,
    /// The thread's index in its block.
    pub thread: [u32; 3],
    /// The state of the allocation, or zero if there is none.
    pub state: u32,
    /// The block's index in its grid.
    pub block: [u32; 3],
}

impl Fault {
    /// The size of a record: the fields in order, and a word that is not zero once they are there.
    pub const BYTES: usize = 64;

    /// None if the record is not complete.
    pub fn read(record: &[u8; Self::BYTES]) -> Option<Self> {
        let word = |nth: usize| u32::from_le_bytes(record.as_chunks().0[nth]);
        let pair = |nth: usize| u64::from(word(nth)) | u64::from(word(nth + 1)) << u32::BITS;
        (word(15) != 0).then(|| Self {
            address: pair(0),
            site: word(2),
            attempt: word(3),
            start: pair(4),
            end: pair(6),
            thread: [8, 9, 10].map(word),
            state: word(11),
            block: [12, 13, 14].map(word),
        })
    }

    /// The complete record that [`read`](Self::read) reads as this fault.
    pub fn to_record(&self) -> Vec<u8> {
        let halves = |pair: u64| [pair as u32, (pair >> u32::BITS) as u32];
        let Self { address, site, attempt, start, end, thread, state, block } = *self;
        let place = [halves(address), [site, attempt], halves(start), halves(end)];
        let words = [place.as_flattened(), &thread, &[state], &block, &[1]].concat();
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}
