//! What an op touches in memory. These types are laid out as `include/sass2mlir.h` declares them.

use crate::{Address, Function, Op, Predicate, abi::Slice, host::call};

/// One address of a memory instruction. A copy between two memories has two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Access {
    /// The memory.
    pub space: Space,
    /// Whether the bytes are read, written or both.
    pub direction: Direction,
    /// How it is ordered with the accesses of other threads.
    pub ordering: Ordering,
    /// Which bank of [`Space::Constant`], or `u32::MAX` where a register names it.
    pub bank: u32,
    /// Where the bytes are.
    pub address: Address,
    /// How many one thread touches.
    pub bytes: u32,
    /// Where a whole warp loads or stores matrices, how many of its first lanes give an address.
    /// Otherwise 0.
    pub rows: u32,
    /// Where this is false, a load gives zeros and reads nothing. The op's guard comes on top.
    pub condition: Predicate,
    /// Whether the bytes are an mbarrier.
    pub is_barrier: bool,
    /// Whether the address's remainder by `bytes` counts the bytes at the end that are not read.
    pub is_partial: bool,
    /// Whether it may fail, so that the code tries it again until its result is not zero.
    pub is_retried: bool,
}

/// The memory of an [`Access`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Space {
    /// What every thread and the host can see.
    Global,
    /// The shared memory of the thread's block.
    Shared,
    /// The thread's stack.
    Local,
    /// Any of those three, as the address decides.
    Generic,
    /// A constant bank.
    Constant,
    /// The shared memory of any block in the cluster.
    Cluster,
}

/// What an [`Access`] does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Direction {
    /// It reads them.
    Read,
    /// It writes them.
    Write,
    /// It reads and writes them in one step, as an atomic does.
    Update,
}

/// The strength and scope of an [`Access`]. A strong one is volatile, relaxed or atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Ordering {
    /// It races with any other thread's write to the same bytes.
    Weak,
    /// It is strong, and names no scope.
    Strong,
    /// It is strong for the threads of its block.
    Block,
    /// It is strong for the threads of its GPU.
    Gpu,
    /// It is strong for all GPUs and the host.
    System,
}

impl Function<'_> {
    /// What `op` touches in memory, or none where that is not understood, as for a texture or a bulk
    /// copy. A constant counts only for an op that does nothing but load it.
    pub fn accesses(&self, op: Op) -> Option<Vec<Access>> {
        let mut accesses = Slice::default();
        call!(self.host, accesses(op.0, &mut accesses).then(|| accesses.items().to_vec()))
    }
}
