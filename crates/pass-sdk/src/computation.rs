//! What an op computes, as far as address arithmetic goes.

use crate::{
    Function, Value,
    abi::{self, Slice},
    host::call,
};

/// How an op works out one word, where its guard holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Computation {
    /// The sum of these, modulo 2³². A copy is a sum of one term.
    Sum(Vec<Term>),
    /// One of these.
    Choice(Vec<Term>),
}

/// A part of a [`Computation`]. It is laid out as `include/sass2mlir.h` declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Term {
    /// Where it comes from.
    pub source: Source,
    /// Whether it is taken with a minus.
    pub is_negated: bool,
}

/// The word in a [`Term`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, u8)]
pub enum Source {
    /// An input of the op.
    Value(Value),
    /// A number that the op states.
    Number(u32),
    /// What a constant bank holds: the bank's number, and an offset.
    Constant(u32, u32),
    /// A product, or a shifted word.
    Scaled,
    /// A carry, or another truth value as 0 or 1.
    Carry,
}

impl Function<'_> {
    /// How `value` is worked out by its definition, if that is a sum or a choice.
    pub fn computation(&self, value: Value) -> Option<Computation> {
        let mut terms = Slice::default();
        let kind = match call!(self.host, computation(value.0, &mut terms)) {
            abi::SUM => Computation::Sum,
            abi::CHOICE => Computation::Choice,
            _ => return None,
        };
        // SAFETY: the host keeps the terms until it is called again.
        Some(kind(unsafe { terms.items() }.to_vec()))
    }
}
