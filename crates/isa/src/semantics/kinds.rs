//! The words in which instructions are described.

use std::{fmt, marker::PhantomData};

use serde::{Deserialize, Deserializer};

/// Something that an instruction does. Plain logic and conversions have no kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Copies a value.
    Move,
    /// Adds its sources, with their signs.
    Add,
    /// Multiplies its first two sources, and adds the third if it has one.
    Multiply,
    /// Compares its sources.
    Compare,
    /// Gives a thread a result that depends on the other threads of its warp.
    Collective,
    /// Runs on a tensor core.
    Tensor,
    /// Jumps, to a fixed place or through a register.
    Branch,
    /// Calls a subroutine or another function.
    Call,
    /// Returns from one.
    Return,
    /// Ends the thread.
    Exit,
    /// Ends the whole grid with an error.
    Trap,
    /// May name a place in the code without going there.
    CodeAddress,
    /// Steers how the threads of a warp part and meet again.
    Convergence,
    /// Suspends the thread for a time.
    Sleep,
    /// Orders the thread's accesses as others in its [`Scope`] see them.
    Fence,
    /// Is part of a barrier among the threads of a block.
    Barrier,
    /// Is part of a barrier among the blocks of a cluster.
    ClusterBarrier,
    /// Waits for the warp's own earlier work.
    Wait,
    /// Reads a special register.
    Special,
    /// Reads a clock.
    Clock,
    /// Reads or changes other state of the hardware.
    State,
    /// Reads a constant bank.
    Constant,
    /// Reads memory.
    Load,
    /// Writes memory.
    Store,
    /// Reads, changes and writes memory in one step.
    Atomic,
    /// Accesses memory in the background.
    Async,
    /// Uses the texture unit.
    Texture,
    /// Prefetches or invalidates cache lines.
    Cache,
    /// Drops a line from L2 without writing it back.
    Discard,
}

/// A memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Space {
    /// What every thread and the host can see.
    Global,
    /// The shared memory of the thread's own block.
    Shared,
    /// The shared memory of any block in the cluster.
    Cluster,
    /// The thread's stack.
    Local,
    /// The block's tensor memory.
    Tensor,
    /// Global, shared or local memory, as the address decides.
    Generic,
}

/// The threads for which a fence or a strong access is ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scope {
    /// Those of one block.
    Block,
    /// Those of one GPU. PTX's cluster scope compiles to this too.
    Gpu,
    /// Those of all GPUs and of the host.
    System,
}

impl From<Kind> for u32 {
    fn from(kind: Kind) -> Self {
        kind as Self
    }
}

impl From<Space> for u32 {
    fn from(space: Space) -> Self {
        space as Self
    }
}

impl From<Scope> for u32 {
    fn from(scope: Scope) -> Self {
        scope as Self
    }
}

/// A set of [`Kind`]s, [`Space`]s or [`Scope`]s.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Set<T>(u32, PhantomData<T>);

impl<T: Copy + Into<u32>> Set<T> {
    /// Whether `member` is in the set.
    pub fn contains(self, member: T) -> bool {
        self.0 >> member.into() & 1 == 1
    }

    /// Whether the set has no member.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the two sets share a member.
    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The members of either set.
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0, PhantomData)
    }

    /// The members that `other` lacks.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0, PhantomData)
    }
}

impl Set<Kind> {
    /// Whether an instruction of these kinds may be followed by another than the next in the code.
    #[inline]
    pub fn transfers_control(self) -> bool {
        self.intersects([Kind::Branch, Kind::Call, Kind::Return, Kind::Exit, Kind::Trap].into())
    }
}

impl<T> Default for Set<T> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

impl<T: Into<u32>> FromIterator<T> for Set<T> {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> Self {
        Self(members.into_iter().fold(0, |bits, member| bits | 1 << member.into()), PhantomData)
    }
}

impl<T: Into<u32>, const N: usize> From<[T; N]> for Set<T> {
    fn from(members: [T; N]) -> Self {
        members.into_iter().collect()
    }
}

impl<T> fmt::Debug for Set<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Set({:#b})", self.0)
    }
}

impl<'de, T: Deserialize<'de> + Into<u32>> Deserialize<'de> for Set<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<T>::deserialize(deserializer).map(Self::from_iter)
    }
}
