//! Numbers before they are rounded.

use super::{Format, Rounding};

/// A number with enough bits for the product of two doubles.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Exact {
    /// `±significand × 2^exponent`.
    Finite {
        negative: bool,
        significand: u128,
        exponent: i32,
    },
    Infinite {
        negative: bool,
    },
    Nan,
}

use Exact::{Finite, Infinite, Nan};

impl Exact {
    pub fn of(format: Format, bits: u64) -> Self {
        let (negative, magnitude) = (bits & format.sign() != 0, bits & (format.sign() - 1));
        if magnitude >= format.infinity() {
            return if format.is_nan(bits) { Nan } else { Infinite { negative } };
        }
        // Subnormal numbers have the exponent of the least normal ones, and no leading one.
        let fraction_bits = format.fields().1;
        let above_least = (magnitude >> fraction_bits).saturating_sub(1);
        Finite {
            negative,
            significand: (magnitude - (above_least << fraction_bits)).into(),
            exponent: above_least as i32 + format.least_exponent() - fraction_bits as i32,
        }
    }

    pub fn scaled(whole: i128, exponent: i32) -> Self {
        Finite { negative: whole < 0, significand: whole.unsigned_abs(), exponent }
    }

    pub fn times(self, other: Self) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (
                Finite { significand: a, exponent: x, .. },
                Finite { significand: b, exponent: y, .. },
            ) => Finite { negative, significand: a * b, exponent: x + y },
            (Nan | Finite { significand: 0, .. }, _) | (_, Nan | Finite { significand: 0, .. }) => {
                Nan
            }
            _ => Infinite { negative },
        }
    }

    /// The sum, close enough to round as the exact one would. `rounding` decides the sign of a zero.
    pub fn plus(self, other: Self, rounding: Rounding) -> Self {
        let are_alike = self.is_negative() == other.is_negative();
        let zero = Finite {
            negative: if are_alike { self.is_negative() } else { rounding == Rounding::Down },
            significand: 0,
            exponent: 0,
        };
        match (self, other) {
            (Nan, _) | (_, Nan) => Nan,
            (Infinite { .. }, Infinite { .. }) if !are_alike => Nan,
            (Finite { significand: 0, .. }, Finite { significand: 0, .. }) => zero,
            (Infinite { .. }, _) | (_, Finite { significand: 0, .. }) => self,
            (_, Infinite { .. }) | (Finite { significand: 0, .. }, _) => other,
            (
                Finite { significand: a, exponent: x, .. },
                Finite { significand: b, exponent: y, .. },
            ) => {
                // The larger one gets its top bit at 125, which leaves room for a carry and a sign.
                let unit = (x + a.ilog2() as i32).max(y + b.ilog2() as i32) - 125;
                match self.in_units(unit) + other.in_units(unit) {
                    0 => zero,
                    sum => Self::scaled(sum, unit),
                }
            }
        }
    }

    /// A finite number as a multiple of `2^unit`. Its lowest bit is set if any below it was.
    fn in_units(self, unit: i32) -> i128 {
        let Finite { negative, significand, exponent } = self else { return 0 };
        let (whole, dropped) = shift(significand, unit - exponent);
        let magnitude = (whole | u128::from(dropped != Dropped::Nothing)).cast_signed();
        if negative { -magnitude } else { magnitude }
    }

    /// A finite number as a multiple of `2^unit`, rounded towards zero.
    pub fn truncated(self, unit: i32) -> i128 {
        let Finite { negative, significand, exponent } = self else { return 0 };
        let magnitude = shift(significand, unit - exponent).0.cast_signed();
        if negative { -magnitude } else { magnitude }
    }

    pub fn round(self, format: Format, rounding: Rounding) -> u64 {
        let sign = if self.is_negative() { format.sign() } else { 0 };
        let (significand, exponent) = match self {
            Nan => return format.nan(),
            Infinite { .. } => return sign | format.infinity(),
            Finite { significand: 0, .. } => return sign,
            Finite { significand, exponent, .. } => (significand, exponent),
        };
        let fraction_bits = format.fields().1;
        let top = (exponent + significand.ilog2() as i32).max(format.least_exponent());
        let (kept, dropped) = shift(significand, top - fraction_bits as i32 - exponent);
        let away_from_zero = if sign == 0 { Rounding::Up } else { Rounding::Down };
        let grows = match rounding {
            Rounding::Nearest => {
                dropped > Dropped::Half || dropped == Dropped::Half && kept & 1 == 1
            }
            _ => rounding == away_from_zero && dropped != Dropped::Nothing,
        };
        // The leading one, and any carry out of the fraction, add to the exponent's field.
        let field = (top - format.least_exponent()).cast_unsigned();
        let magnitude = (u128::from(field) << fraction_bits) + kept + u128::from(grows);
        let overflows_to_infinity = rounding == Rounding::Nearest || rounding == away_from_zero;
        let greatest = format.infinity() - u64::from(!overflows_to_infinity);
        sign | magnitude.min(greatest.into()) as u64
    }

    fn is_negative(self) -> bool {
        matches!(self, Finite { negative: true, .. } | Infinite { negative: true })
    }
}

/// What a shift to the right lost, beside half of the last bit that it kept.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dropped {
    Nothing,
    LessThanHalf,
    Half,
    MoreThanHalf,
}

/// Shifts to the right, or for a negative `by` to the left. The top bit of `value` is clear.
fn shift(value: u128, by: i32) -> (u128, Dropped) {
    if by <= 0 {
        return (value.unbounded_shl(by.unsigned_abs()), Dropped::Nothing);
    }
    let by = by.cast_unsigned().min(128);
    let dropped = match value << (128 - by) {
        0 => Dropped::Nothing,
        rest if rest < 1 << 127 => Dropped::LessThanHalf,
        rest if rest == 1 << 127 => Dropped::Half,
        _ => Dropped::MoreThanHalf,
    };
    (value.unbounded_shr(by), dropped)
}
