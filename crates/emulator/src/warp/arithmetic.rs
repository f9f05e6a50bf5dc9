//! Applies a primitive to all 32 lanes, running or not, since that is quicker than to skip any.

use sass_meaning::{
    LANES, Primitive, Width,
    float::{Format, Rounding},
};

use super::Warp;
use crate::{
    Lanes, Mask, members,
    step::{Slot, Value},
};

impl Warp {
    #[inline(always)]
    pub(super) fn apply(
        &mut self,
        primitive: Primitive,
        width: Width,
        inputs: &[Value; 3],
        to: Slot,
        lanes: Mask,
    ) {
        use Format::{F32, F64};
        use Primitive::*;
        use Rounding::Nearest;
        use Width::{Bit, Long, Word};
        // Each of these gets a loop of its own, in which the compiler knows what to vectorise.
        macro_rules! vectorised {
            ($($width:ident: $($name:ident $(($($setting:ident),*))?),*;)*) => {
                match (primitive, width) {
                    $($(($name $(($($setting),*))?, $width) => {
                        self.apply_to_all($name $(($($setting),*))?, $width, inputs, to)
                    })*)*
                    _ => self.apply_to_each(primitive, width, inputs, to, lanes),
                }
            };
        }
        vectorised! {
            Bit: And, Or, Xor, Select;
            Word: Add, Subtract, Multiply, And, Or, Xor, ShiftLeft, ShiftRight, ShiftRightSigned, Equal,
                Less, LessSigned, Select, CountOnes, LeadingZeros, FloatAdd(F32, Nearest),
                FloatMultiply(F32, Nearest), Fma(F32, Nearest), FloatEqual(F32), FloatLess(F32);
            Long: Add, Subtract, Multiply, And, Or, Xor, ShiftLeft, ShiftRight, Equal, Less, LessSigned,
                Select, FloatAdd(F64, Nearest), FloatMultiply(F64, Nearest), Fma(F64, Nearest),
                FloatEqual(F64), FloatLess(F64);
        }
    }

    #[inline(always)]
    fn apply_to_all(&mut self, primitive: Primitive, width: Width, inputs: &[Value; 3], to: Slot) {
        let (widths, result) = primitive.signature(width);
        let a = self.halves(inputs[0], widths[0]);
        let b = self.halves(inputs[1], widths[1]);
        let c = self.halves(inputs[2], widths[2]);
        let (mut low, mut high) = ([0; LANES], [0; LANES]);
        for lane in 0..LANES {
            let value = primitive.evaluate(width, [join(&a, lane), join(&b, lane), join(&c, lane)]);
            (low[lane], high[lane]) = (value as u32, (value >> 32) as u32);
        }
        self.keep(&[low, high], result, to);
    }

    /// For what takes long enough to be worth skipping. No collective reads such a result.
    #[inline(never)]
    fn apply_to_each(
        &mut self,
        primitive: Primitive,
        width: Width,
        inputs: &[Value; 3],
        to: Slot,
        lanes: Mask,
    ) {
        let (widths, result) = primitive.signature(width);
        let [a, b, c] = [0, 1, 2].map(|nth| self.halves(inputs[nth], widths[nth]));
        let mut results = [[0; LANES]; 2];
        for lane in members(lanes) {
            let value = primitive.evaluate(width, [join(&a, lane), join(&b, lane), join(&c, lane)]);
            (results[0][lane], results[1][lane]) = (value as u32, (value >> 32) as u32);
        }
        self.keep(&results, result, to);
    }

    #[inline(always)]
    fn halves(&self, [low, high]: Value, width: Option<Width>) -> [Lanes; 2] {
        match width {
            None => [[0; _]; 2],
            Some(Width::Long) => [self.read(low), self.read(high)],
            Some(_) => [self.read(low), [0; _]],
        }
    }

    #[inline(always)]
    fn keep(&mut self, [low, high]: &[Lanes; 2], width: Width, to: Slot) {
        *self.slot(to) = *low;
        if width == Width::Long {
            *self.slot(to + 1) = *high;
        }
    }
}

#[inline(always)]
fn join([low, high]: &[Lanes; 2], lane: usize) -> u64 {
    u64::from(low[lane]) | u64::from(high[lane]) << 32
}
