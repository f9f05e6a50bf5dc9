//! Finds the divisions of words that the compiler spelled out with products.

use sass_meaning::{Primitive::*, Width};

use crate::{
    ptx::{Ptx, Scalar},
    value::{Op, Value, Values},
};

/// Added to the bits of a reciprocal, this multiplies it by a little less than 2³².
const SCALE: u64 = 0x0fff_fffe;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Division {
    is_remainder: bool,
    is_signed: bool,
    inputs: [Value; 2],
}

impl Values {
    fn divide(&mut self, Division { is_remainder, is_signed, inputs }: Division) -> Value {
        let scalar = if is_signed { Scalar::I32 } else { Scalar::U32 };
        self.compute(Ptx::binary(if is_remainder { "rem" } else { "div" }, scalar), &inputs)
    }

    fn as_division(&self, value: Value) -> Option<Division> {
        let Op::Ptx(ptx) = self[value].op else { return None };
        let (is_remainder, is_signed) =
            (ptx.text().starts_with("rem."), ptx.name().ends_with(".s32"));
        let inputs = self[value].inputs[..].try_into().ok()?;
        (is_remainder || ptx.text().starts_with("div.")).then_some(Division {
            is_remainder,
            is_signed,
            inputs,
        })
    }

    /// The one input of `value`, if that is an instruction with one of these names.
    fn input_of(&self, names: &[&str], value: Value) -> Option<Value> {
        matches!(self[value].op, Op::Ptx(it) if names.contains(&it.name()))
            .then(|| self[value].inputs[0])
    }

    /// The two words of whose product `value` is the upper word. A number counts as a word.
    fn upper_factors(&mut self, value: Value) -> Option<[Value; 2]> {
        let [product] = self.inputs_of(High, value)?;
        let factors = self.inputs_of::<2>(Multiply, product)?;
        let are_words = factors.iter().all(|&it| self.bounds(it).most <= u32::MAX.into());
        are_words.then(|| factors.map(|it| self.apply(Low, &[it])))
    }

    /// `word >> by`, where `word` is the upper one of a product that makes this a quotient.
    pub(super) fn quotient_by_number(&mut self, word: Value, by: u64) -> Option<Value> {
        // A factor of 33 bits is applied as ((n - upper) >> 1) + upper.
        let halved = self.inputs_of::<2>(Add, word).and_then(|[a, b]| {
            [(a, b), (b, a)].into_iter().find_map(|(it, upper)| {
                Some((self.with_number(ShiftRight, it).filter(|it| it.1 == 1)?.0, upper))
            })
        });
        let [dividend, factor] = self.upper_factors(halved.map_or(word, |it| it.1))?;
        let (mut factor, mut scale) = (u128::from(self.as_number(factor)?), 1_u128 << (32 + by));
        if let Some((difference, upper)) = halved {
            (self.apply(Subtract, &[dividend, upper]) == difference).then_some(())?;
            (factor, scale) = (factor + (1 << 32), 2 * scale);
        }
        let divisor = exact_divisor(factor, scale, self.bounds(dividend).most)?;
        let inputs = [dividend, self.word(divisor)];
        Some(self.divide(Division { is_remainder: false, is_signed: false, inputs }))
    }

    /// `shifted + sign`, which rounds a signed quotient towards zero.
    pub(super) fn signed_quotient_by_number(
        &mut self,
        shifted: Value,
        sign: Value,
    ) -> Option<Value> {
        let (negative, _) = self.with_number(ShiftRight, sign).filter(|it| it.1 == 31)?;
        let (upper, by) = self.with_number(ShiftRightSigned, shifted).unwrap_or((shifted, 0));
        let [long] = self.inputs_of(High, upper)?;
        let (product, added) =
            self.inputs_of(Add, long).map_or((long, None), |[a, b]| (a, Some(b)));
        let (extended, factor) = self.with_number(Multiply, product)?;
        let (dividend, _) = self.extended(extended).filter(|it| it.1)?;
        let is_shifted_dividend = |it| {
            self.inputs_of(Pair, it)
                .is_some_and(|[low, high]| (self.as_number(low), high) == (Some(0), dividend))
        };
        (added.is_none_or(is_shifted_dividend) && [upper, dividend].contains(&negative))
            .then_some(())?;
        let factor = u32::try_from(factor.wrapping_add(u64::from(added.is_some()) << 32)).ok()?;
        let divisor = exact_divisor(factor.into(), 1 << (32 + by), i32::MAX as u64)?;
        let inputs = [dividend, self.word(i32::try_from(divisor).ok()?.cast_unsigned())];
        (!factor.is_power_of_two())
            .then(|| self.divide(Division { is_remainder: false, is_signed: true, inputs }))
    }

    /// `dividend + multiple`, where the latter takes away the quotient times the divisor.
    pub(super) fn remainder(&mut self, sum: [Value; 2]) -> Option<Value> {
        let (quotient, factor) = self.as_multiple(sum[1])?;
        let division = self.as_division(quotient).filter(|it| !it.is_remainder)?;
        let (dividend, offset) = self.split_offset(division.inputs[0]);
        let is_opposite = (factor + self.as_number(division.inputs[1])?) as u32 == 0;
        // The dividend's own number has moved to the top of the sum.
        (is_opposite && dividend == sum[0]).then(|| {
            let remainder = self.divide(Division { is_remainder: true, ..division });
            self.with(Add, remainder, offset.wrapping_neg())
        })
    }

    /// `holds ? a : b`, as the last step of a division by a variable.
    pub(super) fn division(&mut self, a: Value, b: Value, holds: Value) -> Option<Value> {
        match self[holds].op {
            Op::Integer(Less) => self.corrected_estimate(a, b, holds),
            Op::Integer(LessSigned) => self.signed_division(a, b, holds),
            // PTX's division by zero gives all ones, and needs no test for it.
            _ => {
                let divisor = self.as_division(b)?.inputs[1];
                let is_ones = self.not(divisor) == a || self.as_number(a) == Some(u32::MAX.into());
                (is_ones && self.with(Equal, divisor, 0) == holds).then_some(b)
            }
        }
    }

    /// The division of two magnitudes, negated where the signs call for it.
    fn signed_division(&mut self, negated: Value, plain: Value, holds: Value) -> Option<Value> {
        let division = self
            .as_division(plain)
            .filter(|it| !it.is_signed && self.negated(negated) == Some(plain))?;
        let inputs = [
            self.input_of(&["abs.s32"], division.inputs[0])?,
            self.input_of(&["abs.s32"], division.inputs[1])?,
        ];
        let (sign, _) = self.with_number(LessSigned, holds).filter(|it| it.1 == 0)?;
        let fits = match division.is_remainder {
            true => sign == inputs[0],
            false => {
                self.inputs_of(Xor, sign).is_some_and(|[x, y]| [x, y] == inputs || [y, x] == inputs)
            }
        };
        fits.then(|| self.divide(Division { is_signed: true, inputs, ..division }))
    }

    /// An estimate of a quotient is at most two short, so it and its remainder are corrected twice.
    fn corrected_estimate(&mut self, kept: Value, corrected: Value, holds: Value) -> Option<Value> {
        let [second, divisor] = self.inputs_of(Less, holds)?;
        let [first, lessened, was_less] = self.inputs_of(Select, second)?;
        (self.inputs_of(Less, was_less) == Some([first, divisor])).then_some(())?;
        let (estimate, dividend) = self.sum_of(first).terms.iter().find_map(|&(term, _)| {
            let factors = self.inputs_of::<2>(Multiply, term)?;
            factors.into_iter().find_map(|it| Some((it, self.estimated_dividend(it, divisor)?)))
        })?;
        let taken = self.apply(Multiply, &[estimate, divisor]);
        (self.is_difference(first, dividend, taken)
            && self.is_difference(lessened, first, divisor))
        .then_some(())?;
        let is_remainder = kept == second && self.is_difference(corrected, second, divisor);
        let once = self.with(Add, estimate, 1);
        let is_quotient =
            kept == self.select(was_less, estimate, once) && corrected == self.with(Add, kept, 1);
        (is_remainder || is_quotient).then(|| {
            self.divide(Division { is_remainder, is_signed: false, inputs: [dividend, divisor] })
        })
    }

    fn is_difference(&mut self, value: Value, a: Value, b: Value) -> bool {
        let difference = self.apply(Subtract, &[a, b]);
        self.have_same_low_word(value, difference)
    }

    /// What `estimate` is the product of with 2³² / `divisor`.
    fn estimated_dividend(&mut self, estimate: Value, divisor: Value) -> Option<Value> {
        let factors = self.upper_factors(estimate)?;
        (0..2)
            .find(|&nth| self.is_inverse(factors[nth], divisor).is_some())
            .map(|nth| factors[1 - nth])
    }

    /// The hardware's reciprocal, after one step of Newton's method.
    fn is_inverse(&mut self, inverse: Value, divisor: Value) -> Option<()> {
        let [long] = self.inputs_of(High, inverse)?;
        let [product, added] = self.inputs_of(Add, long)?;
        let [zero, rough] = self.inputs_of(Pair, added)?;
        let (reciprocal, scale) =
            self.with_number(Add, self.input_of(&["cvt.rzi.ftz.u32.f32"], rough)?)?;
        let float = self.input_of(&["rcp.approx.ftz.f32"], reciprocal)?;
        let converted = self.input_of(&["cvt.rp.f32.u32", "cvt.rp.f32.s32"], float)?;
        ((self.as_number(zero), scale, converted) == (Some(0), SCALE, divisor)).then_some(())?;
        let upper = self.apply(High, &[product]);
        let factors = self.upper_factors(upper)?;
        let (error, whole) =
            (factors[usize::from(factors[0] == rough)], self.apply(Multiply, &[rough, divisor]));
        (factors.contains(&rough)
            && self.width(error) == Width::Word
            && self.is_difference(error, zero, whole))
        .then_some(())
    }
}

/// The number by which `n * factor / scale` divides each `n` up to `most`, if there is one.
fn exact_divisor(factor: u128, scale: u128, most: u64) -> Option<u32> {
    let divisor = scale.div_ceil(factor.max(1));
    let excess = (factor * divisor).checked_sub(scale)?;
    u32::try_from(divisor).ok().filter(|_| excess * u128::from(most) < scale)
}
