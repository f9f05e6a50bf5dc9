//! The trace that kernels write under `check --races`: a record for each access or synchronization
//! of a warp.
//!
//! The `races` pass compiles the code that writes it, a shim makes room for it, and the command reads
//! it. It is a set of rings in host memory. All records of a block go to one ring, and a warp takes
//! its place there before it goes on, so a ring's order agrees with all synchronization in the block.
//! A launch whose blocks can synchronize with each other has all its records in one ring.
//!
//! A record is eight words, `[launch, block, site, lanes, 0, 0, warp, event]`, and then the
//! [operands](Event::words) of each of its lanes. Writers use no fence. Instead the last word of each
//! store is never zero, and the reader zeroes what it has read.
#![forbid(unsafe_code)]

mod event;

pub use event::{Event, Flag, Kind, Strength};

/// How many rings there are.
pub const RINGS: u32 = 32;
/// Records are padded to a multiple of this, and positions count in it.
pub const UNIT_BYTES: u32 = 32;
/// What one ring holds.
pub const RING_UNITS: u32 = 1 << 14;
/// From one ring to the next. A record that starts in the last units runs on into spare room.
pub const RING_BYTES: u32 = RING_UNITS * UNIT_BYTES + 4096;
/// The size of the trace.
pub const BYTES: usize = (RINGS * RING_BYTES) as usize;

/// Set in the last operand of each lane.
pub const PRESENT: u32 = 1 << 31;
/// The upper half of an address in shared memory.
pub const SHARED: u32 = 1 << 30;

/// Places in a ring, in bytes from its start.
pub mod ring {
    /// The position up to which it has been read.
    pub const TAIL: u32 = 0;
    /// Not zero once a warp has given up waiting for room.
    pub const OVERFLOWED: u32 = 128;
    /// In the first ring, not zero once the command reads the trace.
    pub const HAS_READER: u32 = 132;
    /// Its records.
    pub const RECORDS: u32 = 1024;
}

/// Places in the tool's own device memory, in bytes from its start.
pub mod device {
    /// The address of the trace. While it is zero, nothing is recorded.
    pub const TRACE: u32 = 0;
    /// How often a warp looks for room in its ring before it gives up.
    pub const PATIENCE: u32 = 8;
    /// The position of the first ring's next record.
    pub const HEAD: u32 = 256;
    /// From one ring's head to the next.
    pub const HEAD_BYTES: u32 = 256;
    /// From a ring's head to a recent copy of its tail, which is far quicker to read.
    pub const TAIL_COPY: u32 = 128;
    /// The size of it all.
    pub const BYTES: u32 = HEAD + super::RINGS * HEAD_BYTES;
}
