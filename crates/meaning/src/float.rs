//! IEEE 754 arithmetic on the bits of every format and in every rounding, with a GPU's NaNs.
//!
//! The processor does what it can do to the bit: singles and doubles, rounded to nearest. All else
//! is worked out exactly in integers, and rounded once.

mod exact;

pub(crate) use self::exact::Exact;
use crate::Width;

named! {
    /// An encoding of floating-point numbers.
    Format {
        /// Eight bits, with no infinity and one NaN of each sign.
        E4M3 = "e4m3",
        /// The upper half of an `F16`.
        E5M2 = "e5m2",
        /// IEEE half precision.
        F16 = "f16",
        /// The upper half of an `F32`.
        BF16 = "bf16",
        /// The upper 19 bits of an `F32`.
        TF32 = "tf32",
        /// IEEE single precision.
        F32 = "f32",
        /// IEEE double precision.
        F64 = "f64",
    }
}

named! {
    /// Where a result goes that lies between two numbers of its format.
    Rounding {
        /// To the nearer, and from halfway to the even one.
        Nearest = "nearest",
        /// Towards zero.
        Zero = "zero",
        /// Towards negative infinity.
        Down = "down",
        /// Towards positive infinity.
        Up = "up",
    }
}

/// What an invalid operation on doubles gives.
const INVALID_DOUBLE: u64 = 0xfff8 << 48;

impl Format {
    /// The number of bits in the exponent and in the fraction.
    #[inline(always)]
    pub const fn fields(self) -> (u32, u32) {
        match self {
            Self::E4M3 => (4, 3),
            Self::E5M2 => (5, 2),
            Self::F16 => (5, 10),
            Self::BF16 => (8, 7),
            Self::TF32 => (8, 10),
            Self::F32 => (8, 23),
            Self::F64 => (11, 52),
        }
    }

    /// The width of a value that holds it.
    pub const fn width(self) -> Width {
        if matches!(self, Self::F64) { Width::Long } else { Width::Word }
    }

    /// The sign bit.
    #[inline(always)]
    pub const fn sign(self) -> u64 {
        let (exponent, fraction) = self.fields();
        1 << (exponent + fraction)
    }

    /// The bits of positive infinity, or of the NaN where the format has none. All below are finite.
    pub const fn infinity(self) -> u64 {
        self.sign() - if matches!(self, Self::E4M3) { 1 } else { 1 << self.fields().1 }
    }

    /// The exponent of the least normal number.
    pub(crate) const fn least_exponent(self) -> i32 {
        2 - (1 << (self.fields().0 - 1))
    }

    /// Whether `bits` are a NaN.
    pub const fn is_nan(self, bits: u64) -> bool {
        let magnitude = bits & (self.sign() - 1);
        magnitude > self.infinity() || magnitude == self.sign() - 1
    }

    /// The NaN that arithmetic gives.
    #[inline(always)]
    pub(crate) const fn nan(self) -> u64 {
        if matches!(self, Self::F64) { INVALID_DOUBLE } else { self.sign() - 1 }
    }

    /// The number that `bits` stand for.
    #[inline(always)]
    pub fn to_f64(self, bits: u64) -> f64 {
        match self {
            Self::F32 => single(bits).into(),
            Self::F64 => f64::from_bits(bits),
            _ => f64::from_bits(Exact::of(self, bits).round(Self::F64, Rounding::Nearest)),
        }
    }

    /// The bits of the number that is nearest to `value`.
    pub fn nearest(self, value: f64) -> u64 {
        Exact::of(Self::F64, value.to_bits()).round(self, Rounding::Nearest)
    }
}

impl Rounding {
    #[inline(always)]
    pub(crate) fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
fn single_bits(result: f32) -> u64 {
    (if result.is_nan() { Format::F32.nan() as u32 } else { result.to_bits() }).into()
}

/// Only doubles pass a NaN on: the first among `inputs`, made quiet.
#[inline(always)]
fn double_bits<const N: usize>(result: f64, inputs: [u64; N]) -> u64 {
    let quiet = |nan: u64| nan | 1 << 51;
    let first =
        |later, &input: &u64| if f64::from_bits(input).is_nan() { quiet(input) } else { later };
    if result.is_nan() { inputs.iter().rfold(INVALID_DOUBLE, first) } else { result.to_bits() }
}

#[inline(always)]
fn rounded<const N: usize>(exact: Exact, format: Format, how: Rounding, inputs: [u64; N]) -> u64 {
    let bits = exact.round(format, how);
    if format == Format::F64 { double_bits(f64::from_bits(bits), inputs) } else { bits }
}

#[inline(always)]
pub(crate) fn add(format: Format, rounding: Rounding, a: u64, b: u64) -> u64 {
    let (double, exact, nans) = (f64::from_bits, |bits| Exact::of(format, bits), [b, a]);
    match (format, rounding) {
        (Format::F32, Rounding::Nearest) => single_bits(single(a) + single(b)),
        (Format::F64, Rounding::Nearest) => double_bits(double(a) + double(b), nans),
        _ => rounded(exact(a).plus(exact(b), rounding), format, rounding, nans),
    }
}

#[inline(always)]
pub(crate) fn multiply(format: Format, rounding: Rounding, a: u64, b: u64) -> u64 {
    let (double, exact, nans) = (f64::from_bits, |bits| Exact::of(format, bits), [b, a]);
    match (format, rounding) {
        (Format::F32, Rounding::Nearest) => single_bits(single(a) * single(b)),
        (Format::F64, Rounding::Nearest) => double_bits(double(a) * double(b), nans),
        _ => rounded(exact(a).times(exact(b)), format, rounding, nans),
    }
}

#[inline(always)]
pub(crate) fn fma(format: Format, rounding: Rounding, a: u64, b: u64, c: u64) -> u64 {
    let (double, exact, nans) = (f64::from_bits, |bits| Exact::of(format, bits), [b, c, a]);
    match (format, rounding) {
        (Format::F32, Rounding::Nearest) => single_bits(single(a).mul_add(single(b), single(c))),
        (Format::F64, Rounding::Nearest) => {
            double_bits(double(a).mul_add(double(b), double(c)), nans)
        }
        _ => rounded(exact(a).times(exact(b)).plus(exact(c), rounding), format, rounding, nans),
    }
}

/// A NaN that becomes a double, or was one, keeps its sign and the top of its payload.
pub(crate) fn convert(from: Format, to: Format, rounding: Rounding, bits: u64) -> u64 {
    if from.is_nan(bits) && (from == Format::F64 || to == Format::F64) {
        let (from_fraction, to_fraction) = (from.fields().1, to.fields().1);
        let payload = bits << (64 - from_fraction) >> (64 - to_fraction);
        let sign = if bits & from.sign() == 0 { 0 } else { to.sign() };
        return sign | to.infinity() | 1 << (to_fraction - 1) | payload;
    }
    Exact::of(from, bits).round(to, rounding)
}

pub(crate) fn integral(format: Format, rounding: Rounding, bits: u64) -> u64 {
    let whole = rounding.to_whole(format.to_f64(bits));
    if format == Format::F64 { double_bits(whole, [bits]) } else { format.nearest(whole) }
}

pub(crate) fn from_integer(to: Format, rounding: Rounding, whole: i128) -> u64 {
    Exact::scaled(whole, 0).round(to, rounding)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Exponents close together, so that sums cancel, and now and then at the ends of the range.
    fn random(format: Format, random: &mut fastrand::Rng) -> u64 {
        let (exponent_bits, fraction_bits) = format.fields();
        let top = (1 << exponent_bits) - 1;
        let near = [0, top / 2, top - 3][random.usize(..3)];
        let fraction = random.u64(..1 << fraction_bits) >> (random.u32(..2) * random.u32(..64));
        (random.u64(..2) * format.sign()) | ((near + random.u64(..4)) << fraction_bits) | fraction
    }

    #[test]
    fn exact_arithmetic_rounds_to_nearest_as_the_processor_does() {
        let mut seeded = fastrand::Rng::with_seed(1);
        for format in [Format::F32, Format::F64] {
            for _ in 0..200_000 {
                let [a, b, c] = [(); 3].map(|()| random(format, &mut seeded));
                let [x, y, z] = [a, b, c].map(|bits| Exact::of(format, bits));
                let ours = x.times(y).plus(z, Rounding::Nearest).round(format, Rounding::Nearest);
                let native = fma(format, Rounding::Nearest, a, b, c);
                let are_nans = format.is_nan(ours) && format.is_nan(native);
                assert!(ours == native || are_nans, "{a:#x} * {b:#x} + {c:#x}");
            }
        }
    }

    #[test]
    fn directed_roundings_enclose_the_exact_product() {
        let mut seeded = fastrand::Rng::with_seed(2);
        for format in [Format::F16, Format::BF16, Format::F32] {
            for _ in 0..50_000 {
                let [a, b] = [(); 2].map(|()| random(format, &mut seeded));
                let exact = format.to_f64(a) * format.to_f64(b);
                let [down, up, zero] = [Rounding::Down, Rounding::Up, Rounding::Zero]
                    .map(|rounding| multiply(format, rounding, a, b));
                if !exact.is_nan() {
                    assert!(format.to_f64(down) <= exact && exact <= format.to_f64(up));
                    assert_eq!(down.abs_diff(up), u64::from(format.to_f64(down) != exact));
                    assert_eq!(zero, if exact < 0.0 { up } else { down });
                }
            }
        }
    }

    #[test]
    fn the_format_without_infinity_uses_its_top_exponent() {
        assert_eq!(Format::E4M3.to_f64(0x7e), 448.0);
        assert!(Format::E4M3.to_f64(0xff).is_nan());
        assert_eq!(Format::E4M3.nearest(-448.0), 0xfe);
    }
}
