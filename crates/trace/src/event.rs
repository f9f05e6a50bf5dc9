//! The word of a record that says what the warp does.

/// What a warp does. It is recorded just before that, unless its description says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It starts. Its first lane gives the sizes of the grid, the cluster and the block, as
    /// `[x, y | z << 16, x | y << 8 | z << 16, x | y << 11 | z << 22]`.
    Start = 1,
    /// It reads memory.
    Read,
    /// It writes memory.
    Write,
    /// It makes an atomic access.
    Update,
    /// It begins an asynchronous copy into shared memory.
    Copy,
    /// It closes a group of copies.
    CommitCopies,
    /// It waits until only as many groups of copies are under way as the operand says.
    AwaitCopies,
    /// It releases and acquires, for the scope of the event's strength.
    Fence,
    /// It acquires, for the whole GPU.
    Acquire,
    /// Its lanes are together, and synchronize. That also acquires, for the block.
    Converged,
    /// Each lane waits for the lanes in its first operand.
    Gather,
    /// Its lanes choose the last of them to make an atomic access for all.
    Elect,
    /// Its lanes exchange values, and so may tell each other what they have acquired.
    Shuffle,
    /// It waits at a barrier. The operands are how many threads take part, or zero for all, and the
    /// barrier's number.
    Barrier,
    /// It arrives at a barrier, and goes on. The operands are the same.
    Arrive,
    /// It arrives at an mbarrier.
    Signal,
    /// Its copies arrive at an mbarrier when they are done.
    SignalCopies,
    /// It has seen a phase of an mbarrier end.
    Awaited,
    /// It arrives at its cluster's barrier.
    SignalCluster,
    /// It has passed its cluster's barrier.
    AwaitedCluster,
    /// It calls `malloc`.
    Allocate,
    /// It calls `free`.
    Free,
    /// Its lanes end.
    Exit,
}

/// Which other accesses an access does not conflict with, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// None.
    Weak,
    /// The strong ones of its block.
    Block,
    /// Also those of other blocks, if they have this scope too.
    Gpu,
    /// It polls or sets a flag in shared memory, where machine code marks no load or store as strong.
    /// Its counterpart is taken for strong as well.
    Presumed,
}

/// A property of an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    /// The first operand is a digest of what is written.
    HasValue = 1 << 13,
    /// The address is the last two operands. Otherwise it is the last one, and in shared memory.
    IsWide = 1 << 14,
    /// The whole warp makes the access as one. Of a barrier: it is a copy for a warp that has diverged.
    IsCollective = 1 << 15,
    /// What an atomic access reads is used.
    HasResult = 1 << 24,
    /// The atomic access draws a number from a counter.
    DrawsTicket = 1 << 25,
    /// The kernel that starts may release.
    Releases = 1 << 26,
    /// The kernel that starts has all its records in one ring.
    IsOrdered = 1 << 27,
}

/// A [`Kind`] and its details. The lower half tells all that a report says of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub u32);

/// A run of an event's bits.
struct Field {
    first: u32,
    bits: u32,
}

const WORDS: Field = Field { first: 0, bits: 3 };
const KIND: Field = Field { first: 3, bits: 5 };
const LOG_BYTES: Field = Field { first: 8, bits: 3 };
const STRENGTH: Field = Field { first: 11, bits: 2 };
const UNUSED_WORDS: Field = Field { first: 16, bits: 8 };

impl Event {
    /// The bits that are its number of [`words`](Self::words).
    pub const WORDS_MASK: u32 = (1 << WORDS.bits) - 1;

    /// One with no operands and no details.
    pub fn new(kind: Kind) -> Self {
        Self(0).set(KIND, kind as u32)
    }

    /// None if the bits name no kind.
    #[inline]
    pub fn kind(self) -> Option<Kind> {
        use Kind::*;
        #[rustfmt::skip]
        const ALL: [Kind; Exit as usize] = [
            Start, Read, Write, Update, Copy, CommitCopies, AwaitCopies, Fence, Acquire, Converged,
            Gather, Elect, Shuffle, Barrier, Arrive, Signal, SignalCopies, Awaited, SignalCluster,
            AwaitedCluster, Allocate, Free, Exit,
        ];
        ALL.get((self.get(KIND) as usize).wrapping_sub(1)).copied()
    }

    /// How many operands each lane has: 0, 1, 2 or 4.
    #[inline]
    pub fn words(self) -> u32 {
        self.get(WORDS)
    }

    /// The same with so many [`words`](Self::words).
    pub fn with_words(self, words: u32) -> Self {
        self.set(WORDS, words)
    }

    /// How many bytes each lane accesses, which is a power of two.
    #[inline]
    pub fn bytes(self) -> u32 {
        1 << self.get(LOG_BYTES)
    }

    /// The same with so many [`bytes`](Self::bytes).
    pub fn with_bytes(self, bytes: u32) -> Self {
        self.set(LOG_BYTES, bytes.ilog2())
    }

    /// That of an access, or the scope of a fence.
    #[inline]
    pub fn strength(self) -> Strength {
        use Strength::*;
        [Weak, Block, Gpu, Presumed][self.get(STRENGTH) as usize]
    }

    /// The same with this [`strength`](Self::strength).
    #[inline]
    pub fn with_strength(self, strength: Strength) -> Self {
        self.set(STRENGTH, strength as u32)
    }

    /// A bit for each word of a load that the code drops, and that therefore does not count.
    #[inline]
    pub fn unused_words(self) -> u32 {
        self.get(UNUSED_WORDS)
    }

    /// The same with these [`unused_words`](Self::unused_words).
    pub fn with_unused_words(self, words: u32) -> Self {
        self.set(UNUSED_WORDS, words)
    }

    /// Whether `flag` is set.
    #[inline]
    pub fn has(self, flag: Flag) -> bool {
        self.0 & flag as u32 != 0
    }

    /// The same with `flag` set, if `holds`.
    pub fn with(self, flag: Flag, holds: bool) -> Self {
        Self(self.0 | if holds { flag as u32 } else { 0 })
    }

    #[inline]
    fn get(self, Field { first, bits }: Field) -> u32 {
        self.0 >> first & ((1 << bits) - 1)
    }

    #[inline]
    fn set(self, Field { first, bits }: Field, value: u32) -> Self {
        let mask = ((1 << bits) - 1) << first;
        Self(self.0 & !mask | value << first & mask)
    }
}
