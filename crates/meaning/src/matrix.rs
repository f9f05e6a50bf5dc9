//! The product that a warp's tensor cores work out, and how its matrices lie in registers.

use crate::{
    LANES,
    float::{self, Exact, Format, Rounding},
};

/// `D = A × B + C`, where A has `rows × depth` elements and B has `depth × 8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixProduct {
    /// The rows of A, C and D: 8 or 16.
    pub rows: usize,
    /// How many products make one sum.
    pub depth: usize,
    /// The elements of A, of B, and of both C and D.
    pub elements: [Element; 3],
    /// How doubles are rounded. No other element has a choice.
    pub rounding: Rounding,
    /// Whether an integer sum stops at the ends of its range, and does not wrap.
    pub saturates: bool,
}

/// What a matrix is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// Integers of so many bits, in two's complement.
    Signed(u32),
    /// Integers of so many bits, without a sign.
    Unsigned(u32),
    /// Floats. A `TF32` takes up a whole word.
    Float(Format),
}

const COLUMNS: usize = 8;
/// The lanes that share a row of A, C or D, or a column of B.
const QUAD: usize = 4;
/// How many bits below the leading one of the largest term a tensor core keeps of each term.
const KEPT_BITS: i32 = 25;

impl Element {
    fn bits(self) -> usize {
        match self {
            Self::Signed(bits) | Self::Unsigned(bits) => bits as usize,
            Self::Float(format) => (format.sign().ilog2() + 1).next_power_of_two() as usize,
        }
    }

    /// Element number `index` of those that `lane` holds in `words`.
    fn get(self, words: &[[u32; LANES]], lane: usize, index: usize) -> u64 {
        let (bits, first) = (self.bits(), self.bits() * index);
        let word = |nth: usize| u64::from(words[first / 32 + nth][lane]);
        match self {
            Self::Float(Format::F64) => word(0) | word(1) << 32,
            Self::Float(Format::TF32) => word(0) >> 13,
            _ => word(0) >> (first % 32) & ((1 << bits) - 1),
        }
    }

    fn put(self, words: &mut [[u32; LANES]], lane: usize, index: usize, value: u64) {
        let first = self.bits() * index;
        for nth in 0..self.bits().div_ceil(32) {
            words[first / 32 + nth][lane] |= ((value >> (32 * nth)) as u32) << (first % 32);
        }
    }

    fn whole(self, bits: u64) -> i64 {
        match self {
            Self::Signed(width) => (bits << (64 - width)).cast_signed() >> (64 - width),
            _ => bits.cast_signed(),
        }
    }
}

impl MatrixProduct {
    /// How many words a lane holds of A, of B, and of C or D.
    pub fn words(&self) -> [usize; 3] {
        let counts = [self.rows * self.depth, self.depth * COLUMNS, self.rows * COLUMNS];
        std::array::from_fn(|nth| counts[nth] * self.elements[nth].bits() / (32 * LANES))
    }

    /// The words of D, from those of A, B and C. Each matrix has as many as [`words`](Self::words) says.
    pub fn evaluate(&self, [a, b, c]: [&[[u32; LANES]]; 3]) -> Vec<[u32; LANES]> {
        let rows = self.unpack(self.elements[0], a, self.rows);
        let columns = self.unpack(self.elements[1], b, COLUMNS);
        let (element, mut d) = (self.elements[2], vec![[0; LANES]; c.len()]);
        for lane in 0..LANES {
            for index in 0..self.rows * COLUMNS / LANES {
                let row = &rows[lane / QUAD + index / 2 * 8];
                let column = &columns[lane % QUAD * 2 + index % 2];
                let sum = self.dot(row, column, element.get(c, lane, index));
                element.put(&mut d, lane, index, sum);
            }
        }
        d
    }

    /// The rows of A, or the columns of B. A quad holds a stretch of one line in each register, and
    /// the registers go through all groups of eight lines before they go deeper.
    fn unpack(&self, element: Element, words: &[[u32; LANES]], lines: usize) -> Vec<Vec<u64>> {
        let packed = (32 / element.bits()).max(1);
        let get = |line: usize, k: usize| {
            let register = k / (QUAD * packed) * (lines / 8) + line / 8;
            element.get(words, line % 8 * QUAD + k / packed % QUAD, register * packed + k % packed)
        };
        (0..lines).map(|line| (0..self.depth).map(|k| get(line, k)).collect()).collect()
    }

    fn dot(&self, row: &[u64], column: &[u64], addend: u64) -> u64 {
        let pairs = row.iter().copied().zip(column.iter().copied());
        match self.elements {
            [_, _, Element::Float(Format::F64)] => {
                pairs.fold(addend, |sum, (a, b)| float::fma(Format::F64, self.rounding, a, b, sum))
            }
            [Element::Float(left), Element::Float(right), Element::Float(sum)] => {
                let products = pairs.map(|(a, b)| Term::of(left, a).times(Term::of(right, b)));
                Term::sum(&Vec::from_iter(products.chain([Term::of(sum, addend)])), sum)
            }
            [left, right, sum] => {
                let products = pairs.map(|(a, b)| left.whole(a) * right.whole(b));
                let total = sum.whole(addend) + products.sum::<i64>();
                let clamped = total.clamp(i32::MIN.into(), i32::MAX.into());
                u64::from(if self.saturates { clamped } else { total } as u32)
            }
        }
    }
}

/// A term of a sum of floats.
#[derive(Clone, Copy)]
struct Term {
    value: Exact,
    /// The exponent that the hardware aligns it by: for a product, the sum of its factors'. A zero
    /// has none.
    exponent: Option<i32>,
}

impl Term {
    fn of(format: Format, bits: u64) -> Self {
        let value = Exact::of(format, bits);
        let exponent = match value {
            Exact::Finite { significand: 1.., exponent, .. } => {
                Some(exponent + format.fields().1 as i32)
            }
            _ => None,
        };
        Self { value, exponent }
    }

    fn times(self, other: Self) -> Self {
        let exponent = self.exponent.zip(other.exponent).map(|(a, b)| a + b);
        Self { value: self.value.times(other.value), exponent }
    }

    /// Hopper's sum: all terms are aligned to the largest, cut short, and added at once.
    fn sum(terms: &[Self], format: Format) -> u64 {
        let values = terms.iter().map(|term| term.value);
        let unbounded = values.clone().filter(|value| !matches!(value, Exact::Finite { .. }));
        if let Some(sum) = unbounded.reduce(|sum, value| sum.plus(value, Rounding::Nearest)) {
            return sum.round(format, Rounding::Nearest);
        }
        let unit = terms.iter().filter_map(|term| term.exponent).max().unwrap_or(0) - KEPT_BITS;
        let sum = Exact::scaled(values.map(|value| value.truncated(unit)).sum(), unit);
        let bits = sum
            .round(format, if format == Format::F32 { Rounding::Zero } else { Rounding::Nearest });
        // Though a single is cut short, one past the greatest is infinite. No zero is negative.
        match sum.round(Format::F64, Rounding::Zero) {
            _ if bits == format.sign() => 0,
            wide if f64::from_bits(wide).abs() >= 2_f64.powi(128) => {
                bits & format.sign() | format.infinity()
            }
            _ => bits,
        }
    }
}
