//! Rules for comparisons of floats, and for pairs of halves.

use sass_meaning::{
    Primitive::{self, *},
    Width,
};

use crate::{
    ptx::{Ptx, Scalar, Slot},
    value::{ANY_OUTCOME, EQUAL, GREATER, LESS, Op, Outcomes, UNORDERED, Value, Values},
};

/// The operations that PTX has for two halves at once.
const PACKED: [&str; 7] = ["add", "mul", "fma", "neg", "abs", "min", "max"];

impl Values {
    /// The result of an instruction that only computes.
    pub fn compute(&mut self, ptx: Ptx, inputs: &[Value]) -> Value {
        let width = ptx.results().next().map_or(Width::Word, Slot::width);
        self.node(Op::Ptx(ptx), width, inputs)
    }

    pub fn compare(&mut self, outcomes: Outcomes, flushes: bool, [a, b]: [Value; 2]) -> Value {
        let possible = if a == b { EQUAL | UNORDERED } else { ANY_OUTCOME };
        match outcomes & possible {
            0 => self.truth(false),
            outcomes if outcomes == possible => self.truth(true),
            // An unordered comparison is the complement of an ordered one, so that a branch on it can
            // swap its edges as it does for integers.
            outcomes if outcomes & UNORDERED != 0 => {
                let inputs = [self.compare(!outcomes, flushes, [a, b]), self.truth(true)];
                self.node(Op::Integer(Xor), Width::Bit, &inputs)
            }
            outcomes => {
                let flushes = flushes && a != b;
                self.node(Op::Compare { outcomes, flushes }, Width::Bit, &[a, b])
            }
        }
    }

    /// PTX approximates only the upper word of a double, and makes the lower one zero.
    pub(super) fn is_approximate_double(&self, long: Value) -> bool {
        matches!(self[long].op, Op::Ptx(it) if it.name().ends_with(".approx.ftz.f64"))
    }

    /// Whether `holds ? upper : nan` only gives that upper word the NaN that it has anyway.
    pub(super) fn spells_nan_of_approximation(
        &self,
        upper: Value,
        nan: Value,
        holds: Value,
    ) -> bool {
        self.as_number(nan) == Some(i32::MAX as u64)
            && self.inputs_of(High, upper).is_some_and(|[long]| {
                self.is_approximate_double(long)
                    && self.as_comparison(holds) == Some((EQUAL, false, [long, long]))
            })
    }

    fn as_comparison(&self, value: Value) -> Option<(Outcomes, bool, [Value; 2])> {
        let (inner, mask) = self.inverted(value).map_or((value, 0), |it| (it, ANY_OUTCOME));
        let Op::Compare { outcomes, flushes } = self[inner].op else { return None };
        Some((outcomes ^ mask, flushes, self[inner].inputs[..].try_into().ok()?))
    }

    /// Joins two comparisons of the same floats into one, as in `a < b || a == b`.
    pub(super) fn joined_comparisons(
        &mut self,
        primitive: Primitive,
        a: Value,
        b: Value,
    ) -> Option<Value> {
        let (outcomes, flushes, inputs) = self.as_comparison(a)?;
        let others = match self.as_comparison(b).filter(|it| it.1 == flushes)? {
            (others, _, both) if both == inputs => others,
            (others, _, [x, y]) if [y, x] == inputs => {
                others & (EQUAL | UNORDERED) | (others & LESS) << 2 | (others & GREATER) >> 2
            }
            _ => return None,
        };
        let joined = primitive.evaluate(Width::Word, [outcomes.into(), others.into(), 0]);
        Some(self.compare(joined as Outcomes, flushes, inputs))
    }

    /// `low | shifted`, where both halves of a word come from one operation or from one word.
    pub(super) fn packed(&mut self, low: Value, shifted: Value) -> Option<Value> {
        let (high, _) = self.with_number(ShiftLeft, shifted).filter(|it| it.1 == 16)?;
        if let Some((whole, 16)) = self.with_number(ShiftRight, high) {
            return (self.with_number(And, low) == Some((whole, 0xffff))).then_some(whole);
        }
        let Op::Ptx(ptx) = self[low].op else { return None };
        let is_on_halves = ptx.inputs().all(|it| it == Slot::Value(Scalar::U16));
        if self[high].op != self[low].op || !is_on_halves || !PACKED.contains(&ptx.operation()) {
            return None;
        }
        // Packing the inputs recurses, and a chain of operations on halves may be long.
        let inputs = self.nested(|values| {
            let pairs = values[low].inputs.clone().into_iter().zip(values[high].inputs.clone());
            let pack = |(low, high)| {
                let shifted = values.with(ShiftLeft, high, 16);
                values.apply(Or, &[low, shifted])
            };
            Some(Vec::from_iter(pairs.map(pack)))
        })?;
        let text = format!("{}x2 =r{}", ptx.name(), ", $r".repeat(inputs.len()));
        Some(self.compute(Ptx::new(&text), &inputs))
    }
}
