//! Applies a primitive to all 32 lanes, running or not, since that is quicker than to skip any.

use sass_meaning::{
    LANES, Primitive, Width,
    float::{Format, Rounding},
};

use super::{Aligned, Warp, view};
use crate::{
    Lanes, Mask,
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
                        self.apply_to(None, $name $(($($setting),*))?, $width, inputs, to)
                    })*)*
                    _ => self.apply_to_running(lanes, primitive, width, inputs, to),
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

    /// `lanes` is none for all of them.
    #[inline(always)]
    fn apply_to(
        &mut self,
        lanes: Option<Mask>,
        primitive: Primitive,
        width: Width,
        inputs: &[Value; 3],
        to: Slot,
    ) {
        let (widths, result) = primitive.signature(width);
        // An input is a register or an earlier temporary, so it lies before the result.
        let (earlier, results) = self.slots.split_at_mut(to.into());
        let [spare_a, spare_b, spare_c] = &mut self.spare;
        let a = halves(earlier, &self.uniforms, inputs[0], widths[0], spare_a);
        let b = halves(earlier, &self.uniforms, inputs[1], widths[1], spare_b);
        let c = halves(earlier, &self.uniforms, inputs[2], widths[2], spare_c);
        let [Aligned(low), Aligned(high), ..] = results else {
            unreachable!("a step has a slot to spare")
        };
        for lane in 0..LANES {
            if lanes.is_none_or(|lanes| lanes >> lane & 1 == 1) {
                let value =
                    primitive.evaluate(width, [join(a, lane), join(b, lane), join(c, lane)]);
                low[lane] = value as u32;
                if result == Width::Long {
                    high[lane] = (value >> 32) as u32;
                }
            }
        }
    }

    /// For slow primitives, where it pays to skip the lanes that do not run. Those keep stale results,
    /// which is safe since no entry of the table passes one to a shuffle.
    #[inline(never)]
    fn apply_to_running(
        &mut self,
        lanes: Mask,
        primitive: Primitive,
        width: Width,
        inputs: &[Value; 3],
        to: Slot,
    ) {
        self.apply_to(Some(lanes), primitive, width, inputs, to);
    }
}

#[inline(always)]
fn halves<'w>(
    slots: &'w [Aligned],
    uniforms: &[u32],
    [low, high]: Value,
    width: Option<Width>,
    [first, second]: &'w mut [Aligned; 2],
) -> [&'w Lanes; 2] {
    const ZEROS: &Lanes = &[0; _];
    match width {
        None => [ZEROS; 2],
        Some(Width::Long) => {
            [view(slots, uniforms, low, first), view(slots, uniforms, high, second)]
        }
        Some(_) => [view(slots, uniforms, low, first), ZEROS],
    }
}

#[inline(always)]
fn join([low, high]: [&Lanes; 2], lane: usize) -> u64 {
    u64::from(low[lane]) | u64::from(high[lane]) << 32
}
