//! What an op does with floats.

use std::mem;

use crate::{Function, Op, Register, abi::Slice, host::call};

/// The floats of one op, as the table of meaning gives them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arithmetic {
    /// What it does with them.
    pub operation: Operation,
    /// The floats that its results are computed from. Immediates are left out.
    pub inputs: Vec<Float>,
    /// The floats that it writes.
    pub results: Vec<Float>,
}

/// What an op does with floats. From [`Rounds`](Self::Rounds) on, it may overflow or be invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum Operation {
    /// It takes one of two operands by a predicate, and need not know them as floats.
    Selects = 1,
    /// It compares them, into predicates.
    Compares,
    /// Its result is finite wherever its inputs are.
    Exact,
    /// A sum, a product, a conversion or a function.
    Rounds,
    /// The reciprocal of its input, or of that one's root.
    Reciprocal,
    /// Two to the power of its input.
    Exponential,
    /// A product of matrices, in which each result hangs on the inputs of other lanes too.
    Matrix,
    /// A product of matrices whose inputs are not known.
    BlindMatrix,
    /// A product of matrices whose inputs are not known, and whose results come only when the code
    /// has waited for them.
    AsyncMatrix,
    /// It may compute floats, and which is not known.
    Unknown,
}

/// Some bits of a word that are a float. Of a double, they are its upper word. It is laid out as
/// `include/sass2mlir.h` declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Float {
    /// The register, or `RZ` for a word of a constant bank.
    pub register: Register,
    /// The bank of that word.
    pub bank: u32,
    /// Where it is in its bank.
    pub offset: u32,
    /// Its bits, but for the sign.
    pub magnitude: u32,
    /// The bits that are all set unless it is finite.
    pub infinity: u32,
}

impl Float {
    /// The least magnitude that is a NaN. A format whose exponent fills it has no infinity.
    pub fn least_nan(self) -> u32 {
        (self.infinity + (1 << self.magnitude.trailing_zeros())).min(self.magnitude)
    }
}

impl Function<'_> {
    /// What `op` does with floats, if anything.
    pub fn arithmetic(&self, op: Op) -> Option<Arithmetic> {
        let (mut floats, mut results) = (Slice::default(), 0);
        let number = call!(self.host, arithmetic(op.0, &mut floats, &mut results));
        let is_known = (Operation::Selects as u32..=Operation::Unknown as u32).contains(&number);
        // SAFETY: an `Operation` is a `u32`, and its variants are numbered in a row.
        let operation = is_known.then(|| unsafe { mem::transmute::<u32, Operation>(number) })?;
        // SAFETY: the host keeps the floats until it is called again.
        let floats: &[Float] = unsafe { floats.items() };
        let (results, inputs) = floats.split_at(results);
        Some(Arithmetic { operation, inputs: inputs.to_vec(), results: results.to_vec() })
    }
}
