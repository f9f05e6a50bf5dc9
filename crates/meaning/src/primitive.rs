//! The functions that all arithmetic is written in, and what each gives.

use std::f64::consts::TAU;

use crate::{
    Width,
    float::{self, Format, Rounding},
};

/// A function of up to three values of one thread.
///
/// Integers wrap. A shift is by a word, and one of the width or more moves every bit out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Primitive {
    /// `a + b`.
    Add,
    /// `a - b`.
    Subtract,
    /// `a * b`.
    Multiply,
    /// `a & b`.
    And,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// `a << b`.
    ShiftLeft,
    /// `a >> b`, with zeros from above.
    ShiftRight,
    /// `a >> b`, with the sign from above.
    ShiftRightSigned,
    /// `a == b`.
    Equal,
    /// `a < b`, without signs.
    Less,
    /// `a < b`, in two's complement.
    LessSigned,
    /// `c ? a : b`.
    Select,
    /// The number of bits that are set in a word.
    CountOnes,
    /// The number of clear bits above the highest set one of a word.
    LeadingZeros,
    /// A word with its bits in the opposite order.
    Reverse,
    /// The lower word of a long.
    Low,
    /// The upper word of a long.
    High,
    /// The long whose lower word is `a` and whose upper word is `b`.
    Pair,
    /// `a + b`, as IEEE 754 defines it.
    FloatAdd(Format, Rounding),
    /// `a * b`, as IEEE 754 defines it.
    FloatMultiply(Format, Rounding),
    /// `a * b + c`, rounded once.
    Fma(Format, Rounding),
    /// `a == b`, which is false for a NaN.
    FloatEqual(Format),
    /// `a < b`, which is false for a NaN.
    FloatLess(Format),
    /// A float of the first format in the second.
    Convert(Format, Format, Rounding),
    /// A float, rounded to a whole number of the same format.
    Integral(Format, Rounding),
    /// A long, with or without a sign, as a float.
    FromInteger(Signedness, Format, Rounding),
    /// A float as a long. It saturates, and a NaN gives zero.
    ToInteger(Format, Signedness, Rounding),
    /// A function that the hardware only approximates. This gives the nearest value.
    Approximate(Approximation, Format),
}

named! {
    /// Whether an integer is in two's complement.
    Signedness {
        /// It is.
        Signed = "signed",
        /// It is not.
        Unsigned = "unsigned",
    }
}

named! {
    /// What the special function unit computes.
    Approximation {
        /// `1 / x`.
        Reciprocal = "reciprocal",
        /// `1 / √x`.
        ReciprocalRoot = "reciprocal_root",
        /// `√x`.
        Root = "root",
        /// `2ˣ`.
        Exponential = "exp2",
        /// `log₂ x`.
        Logarithm = "log2",
        /// `sin 2πx`.
        Sine = "sine",
        /// `cos 2πx`.
        Cosine = "cosine",
        /// `tanh x`.
        Tanh = "tanh",
    }
}

impl Approximation {
    fn of(self, x: f64) -> f64 {
        match self {
            Self::Reciprocal => x.recip(),
            Self::ReciprocalRoot => x.sqrt().recip(),
            Self::Root => x.sqrt(),
            Self::Exponential => x.exp2(),
            Self::Logarithm => x.log2(),
            Self::Sine => (x % 1.0 * TAU).sin(),
            Self::Cosine => (x % 1.0 * TAU).cos(),
            Self::Tanh => x.tanh(),
        }
    }
}

impl Primitive {
    /// The widths of its inputs and of its result, where the first input is wanted as `width`.
    #[inline(always)]
    pub fn signature(self, width: Width) -> ([Option<Width>; 3], Width) {
        use Width::{Bit, Long, Word};
        let one = |input, result| ([Some(input), None, None], result);
        let two = |first, second, result| ([Some(first), Some(second), None], result);
        match self {
            Self::Add | Self::Subtract | Self::Multiply | Self::And | Self::Or | Self::Xor => {
                two(width, width, width)
            }
            Self::ShiftLeft | Self::ShiftRight | Self::ShiftRightSigned => two(width, Word, width),
            Self::Equal | Self::Less | Self::LessSigned => two(width, width, Bit),
            Self::Select => ([width, width, Bit].map(Some), width),
            Self::CountOnes | Self::LeadingZeros | Self::Reverse => one(Word, Word),
            Self::Low | Self::High => one(Long, Word),
            Self::Pair => two(Word, Word, Long),
            Self::FloatAdd(it, _) | Self::FloatMultiply(it, _) => {
                two(it.width(), it.width(), it.width())
            }
            Self::Fma(it, _) => ([Some(it.width()); 3], it.width()),
            Self::FloatEqual(it) | Self::FloatLess(it) => two(it.width(), it.width(), Bit),
            Self::Convert(from, to, _) => one(from.width(), to.width()),
            Self::Integral(it, _) | Self::Approximate(_, it) => one(it.width(), it.width()),
            Self::FromInteger(_, to, _) => one(Long, to.width()),
            Self::ToInteger(from, ..) => one(from.width(), Long),
        }
    }

    /// Its result. No input may have bits above its width, and the first has `width`.
    ///
    /// It is always inlined so that a loop over lanes, for a primitive and a width that are known,
    /// compiles to vector instructions.
    #[inline(always)]
    pub fn evaluate(self, width: Width, [a, b, c]: [u64; 3]) -> u64 {
        let (ones, bits) = (width.ones(), u64::from(width.bits()));
        let signed = |x: u64| (x << (64 - bits)).cast_signed() >> (64 - bits);
        match self {
            Self::Add => a.wrapping_add(b) & ones,
            Self::Subtract => a.wrapping_sub(b) & ones,
            Self::Multiply => a.wrapping_mul(b) & ones,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.unbounded_shl(b as u32) & ones,
            Self::ShiftRight => a.unbounded_shr(b as u32),
            Self::ShiftRightSigned => (signed(a) >> b.min(bits - 1)).cast_unsigned() & ones,
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::LessSigned => (signed(a) < signed(b)).into(),
            Self::Select if c != 0 => a,
            Self::Select => b,
            Self::CountOnes => (a as u32).count_ones().into(),
            Self::LeadingZeros => (a as u32).leading_zeros().into(),
            Self::Reverse => (a as u32).reverse_bits().into(),
            Self::Low => (a as u32).into(),
            Self::High => a >> 32,
            Self::Pair => a | b << 32,
            Self::FloatAdd(format, rounding) => float::add(format, rounding, a, b),
            Self::FloatMultiply(format, rounding) => float::multiply(format, rounding, a, b),
            Self::Fma(format, rounding) => float::fma(format, rounding, a, b, c),
            Self::FloatEqual(format) => (format.to_f64(a) == format.to_f64(b)).into(),
            Self::FloatLess(format) => (format.to_f64(a) < format.to_f64(b)).into(),
            Self::Convert(from, to, rounding) => float::convert(from, to, rounding, a),
            Self::Integral(format, rounding) => float::integral(format, rounding, a),
            Self::FromInteger(signedness, to, rounding) => {
                let whole = match signedness {
                    Signedness::Signed => a.cast_signed().into(),
                    Signedness::Unsigned => a.into(),
                };
                float::from_integer(to, rounding, whole)
            }
            Self::ToInteger(from, signedness, rounding) => {
                let whole = rounding.to_whole(from.to_f64(a));
                match signedness {
                    Signedness::Signed => (whole as i64).cast_unsigned(),
                    Signedness::Unsigned => whole as u64,
                }
            }
            Self::Approximate(function, format) => format.nearest(function.of(format.to_f64(a))),
        }
    }
}
