//! Operations that the table spells out in primitives, and that a reader may want whole.

use crate::{Access, NodeId};

named! {
    /// An operation that PTX has one instruction for. The names and values that it takes follow each
    /// description. A flag is a value that is zero or not.
    Idiom {
        /// A subnormal number as zero: format; the number.
        Flush = "flush",
        /// A product, flushed as the multiplier does it: format; the product.
        FlushProduct = "flush_product",
        /// A float between 0 and 1: format; the float.
        Saturate = "saturate",
        /// A value, but for the sign or payload of a NaN: the value.
        UpToNan = "up_to_nan",
        /// The least or greatest of two floats: format; both, whether the least, whether a NaN wins.
        Extreme = "extreme",
        /// A float as an integer: format, rounding; the float, the bits, whether signed, whether a NaN is 0.
        Whole = "whole_number",
        /// A float in another format: both formats, rounding; the float, whether finite, whether rectified.
        Narrow = "narrow",
        /// Four of eight bytes: both words, the selector.
        Permute = "permute",
        /// A sum of products of small integers: both words, the addend, their count, the first byte, both signs.
        DotProduct = "dot_product",
        /// Another lane's value: PTX's mode; the value, the lane or distance, the segment.
        Shuffle = "shuffle",
        /// Whether a truth value holds in all lanes that run the instruction.
        AllLanes = "all_lanes",
        /// Whether it holds in any.
        AnyLane = "any_lane",
        /// Whether a warp is whole, so that code may take a shortcut.
        Converged = "converged",
        /// A matrix of 8 x 8 halves, transposed: the lane's word of it.
        Transpose = "transpose",
        /// Loads such matrices: their count, whether transposed.
        LoadMatrices = "load_matrices",
        /// Stores them: whether transposed, the words.
        StoreMatrices = "store_matrices",
        /// Updates memory, which the instruction's load then has the old words of: PTX's operation
        /// and type; the operand's words.
        Atomic = "atomic",
        /// As [`Atomic`](Self::Atomic): whether it happens, the words expected, the new words.
        CompareAndSwap = "compare_and_swap",
        /// Starts a copy from the second access to the first: whether it reads, whether it ends in zeros.
        StartCopy = "start_copy",
        /// Closes a group of copies.
        CommitCopies = "commit_copies",
        /// Waits for groups of copies: whether the counter is theirs, how many may stay.
        AwaitCopies = "await_copies",
        /// Orders accesses: whether in one total order.
        Fence = "fence",
        /// Orders accesses with those of asynchronous units.
        ProxyFence = "proxy_fence",
        /// Makes later loads see what other multiprocessors have written.
        Acquire = "acquire",
        /// Waits for the grid that this one depends on.
        AwaitGrid = "await_grid",
        /// Lets the grids start that depend on this one.
        ReleaseGrid = "release_grid",
        /// Sleeps: the nanoseconds.
        Sleep = "sleep",
        /// A clock that counts nanoseconds, and not cycles: its reading.
        Timer = "timer",
    }
}

/// One use of an [`Idiom`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IdiomUse {
    /// The operation.
    pub idiom: Idiom,
    /// Its formats, roundings and modes, as the table names them.
    pub names: Vec<&'static str>,
    /// Its values.
    pub inputs: Vec<NodeId>,
    /// The memory that it reads or writes.
    pub accesses: Vec<Access>,
    /// Whether it is done for more than its value.
    pub has_effect: bool,
}
