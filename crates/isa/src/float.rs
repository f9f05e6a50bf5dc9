//! Floating-point immediates, and how NVIDIA writes them.

use std::fmt;

use half::{bf16, f16};

/// A floating-point constant, exact to the payload of a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Float {
    /// How to read the bits.
    pub format: FloatFormat,
    /// The bits, in the low end.
    pub bits: u64,
}

/// An encoding of floating-point numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FloatFormat {
    /// IEEE half precision.
    F16,
    /// The upper half of an `F32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision. Words mostly hold its upper half alone.
    F64,
}

impl FloatFormat {
    /// Every format, narrowest first.
    pub const ALL: [Self; 4] = [Self::F16, Self::BF16, Self::F32, Self::F64];

    /// The size in bits.
    pub const fn width(self) -> u32 {
        match self {
            Self::F16 | Self::BF16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    /// The top bit of the fraction, which is set in a quiet NaN.
    const fn quiet_bit(self) -> u64 {
        match self {
            Self::F16 => 1 << 9,
            Self::BF16 => 1 << 6,
            Self::F32 => 1 << 22,
            Self::F64 => 1 << 51,
        }
    }

    const fn sign_bit(self) -> u64 {
        1 << (self.width() - 1)
    }

    /// The NaN that a bare `QNAN` or `SNAN` stands for.
    pub(crate) const fn plain_nan(self, negative: bool, quiet: bool) -> Float {
        let exponent = self.sign_bit() - 2 * self.quiet_bit();
        let sign = if negative { self.sign_bit() } else { 0 };
        Float { format: self, bits: sign | exponent | self.quiet_bit() >> !quiet as u32 }
    }
}

/// NVIDIA prints magnitudes from this one on with `%.20e`, and smaller ones with `%.20g`.
const EXPONENT_FROM: f64 = 1e9;
const DIGITS: usize = 20;

impl Float {
    /// The number that the bits stand for.
    pub fn to_f64(self) -> f64 {
        match self.format {
            FloatFormat::F16 => f16::from_bits(self.bits as u16).to_f64(),
            FloatFormat::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            FloatFormat::F32 => f32::from_bits(self.bits as u32).into(),
            FloatFormat::F64 => f64::from_bits(self.bits),
        }
    }

    /// The same constant in `format`, unless that would change its value or a NaN's payload.
    pub fn convert(self, format: FloatFormat) -> Option<Self> {
        if format == self.format {
            return Some(self);
        }
        let number = self.to_f64();
        if number.is_nan() {
            if self == self.without_payload() && self.format == FloatFormat::F64 {
                return Some(format.plain_nan(self.is_negative(), self.is_quiet()));
            }
            // A payload's text gives its width, but cannot tell the two 16-bit formats apart.
            let same_bits = Self { format, ..self };
            let fits = format.width() == self.format.width() && same_bits.to_f64().is_nan();
            return fits.then_some(same_bits);
        }
        Some(Self::nearest(number, format)).filter(|converted| converted.to_f64() == number)
    }

    /// The nearest constant of `format`, unless that would overflow, vanish or lose a NaN's payload.
    pub fn round(self, format: FloatFormat) -> Option<Self> {
        let rounded = Self::nearest(self.to_f64(), format);
        let is_near = rounded.to_f64().is_finite() && rounded.to_f64() != 0.0;
        self.convert(format).or(is_near.then_some(rounded))
    }

    fn nearest(number: f64, format: FloatFormat) -> Self {
        let bits = match format {
            FloatFormat::F16 => f16::from_f64(number).to_bits().into(),
            FloatFormat::BF16 => bf16::from_f64(number).to_bits().into(),
            FloatFormat::F32 => (number as f32).to_bits().into(),
            FloatFormat::F64 => number.to_bits(),
        };
        Self { format, bits }
    }

    /// What reading NVIDIA's text for this constant gives: an `F64`, and no NaN payload.
    pub fn as_printed(self) -> Self {
        match self.to_f64() {
            number if number.is_nan() => {
                FloatFormat::F64.plain_nan(self.is_negative(), self.is_quiet())
            }
            number => number.into(),
        }
    }

    fn without_payload(self) -> Self {
        self.format.plain_nan(self.is_negative(), self.is_quiet())
    }

    fn is_negative(self) -> bool {
        self.bits & self.format.sign_bit() != 0
    }

    fn is_quiet(self) -> bool {
        self.bits & self.format.quiet_bit() != 0
    }

    /// Whether NVIDIA spells the constant out and puts a space after it.
    pub(crate) fn is_spelt_out(self) -> bool {
        let number = self.to_f64();
        !number.is_finite() || (number == 0.0 && self.is_negative())
    }
}

impl From<f64> for Float {
    fn from(number: f64) -> Self {
        Self { format: FloatFormat::F64, bits: number.to_bits() }
    }
}

impl fmt::Display for Float {
    /// `{:#}` adds a NaN's bits, unless the bare name stands for them.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.to_f64();
        let sign = if self.is_negative() { '-' } else { '+' };
        if number.is_nan() {
            write!(f, "{sign}{}NAN", if self.is_quiet() { 'Q' } else { 'S' })?;
            if f.alternate() && *self != self.without_payload() {
                write!(f, "({:#x})", self.bits)?;
            }
            Ok(())
        } else if number.is_infinite() {
            write!(f, "{sign}INF")
        } else if self.is_spelt_out() {
            f.write_str("-0.0")
        } else {
            write_finite(f, number)
        }
    }
}

fn write_finite(f: &mut fmt::Formatter<'_>, number: f64) -> fmt::Result {
    let large = number.abs() >= EXPONENT_FROM;
    // With so few binary places the shortest decimal is exact, and it is far quicker to find.
    if !large && (number * 64.0).fract() == 0.0 {
        return write!(f, "{number}");
    }
    let scientific = format!("{number:.*e}", if large { DIGITS } else { DIGITS - 1 });
    let (mantissa, exponent) = scientific.split_once('e').ok_or(fmt::Error)?;
    let exponent: i32 = exponent.parse().map_err(|_| fmt::Error)?;
    let trimmed = |digits: &'_ str| digits.trim_end_matches('0').trim_end_matches('.').len();
    if large {
        return write!(f, "{mantissa}e{exponent:+03}");
    }
    if exponent < -4 {
        return write!(f, "{}e{exponent:+03}", &mantissa[..trimmed(mantissa)]);
    }
    let (sign, digits) = (if number < 0.0 { "-" } else { "" }, mantissa.replace(['-', '.'], ""));
    let fixed = match usize::try_from(exponent) {
        Ok(last) => [sign, &digits[..=last], ".", &digits[last + 1..]].concat(),
        Err(_) => [sign, &"0.000"[..1 + exponent.unsigned_abs() as usize], &digits].concat(),
    };
    f.write_str(&fixed[..trimmed(&fixed)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn single(bits: u32) -> Float {
        Float { format: FloatFormat::F32, bits: bits.into() }
    }

    #[test]
    fn prints_as_nvdisasm_does() {
        for (number, text) in [
            (0.0f32, "0"),
            (-0.0, "-0.0"),
            (0.375, "0.375"),
            (999_999_936.0, "999999936"),
            (1e9, "1.00000000000000000000e+09"),
            (0.1, "0.10000000149011611938"),
            (-0.0003, "-0.00030000001424923539162"),
            (123_456.79, "123456.7890625"),
            (1e-4, "9.9999997473787516356e-05"),
            (1e-42, "1.0005271035279193886e-42"),
            (f32::NEG_INFINITY, "-INF"),
        ] {
            assert_eq!(single(number.to_bits()).to_string(), text);
        }
    }

    #[test]
    fn a_payload_shows_only_in_the_exact_text() {
        assert_eq!(single(0x7fc1_2345).to_string(), "+QNAN");
        assert_eq!(format!("{:#}", single(0x7fc1_2345)), "+QNAN(0x7fc12345)");
        assert_eq!(format!("{:#}", single(0xffc0_0000)), "-QNAN");
        assert_eq!(single(0x7f80_0001).to_string(), "+SNAN");
    }

    #[test]
    fn conversion_is_exact_or_refused() {
        assert_eq!(Float::from(1.5).convert(FloatFormat::F16).unwrap().bits, 0x3e00);
        assert_eq!(Float::from(0.1).convert(FloatFormat::F32), None);
        assert_eq!(single(0x7fc1_2345).convert(FloatFormat::F16), None);
    }
}
