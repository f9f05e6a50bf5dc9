//! Builds each value in its simplest form. Every rule holds for all inputs, to the bit.

mod division;
mod floats;
mod longs;

use sass_meaning::{
    Primitive::{self, *},
    Width,
};

use crate::{
    ptx::Ptx,
    value::{Op, Value, Values},
};

/// How far [`Values::bit_of`] looks. A register has room for 32 predicates.
const DEEPEST_BIT: u32 = 24;
/// An index is scaled to the widest element by a shift of so many bits.
pub const WIDEST_SCALE: u64 = 4;

impl Values {
    /// The simplest form of a node, which may be of any kind but a variable.
    pub fn build(&mut self, op: Op, width: Width, inputs: &[Value]) -> Value {
        match (op, inputs) {
            (Op::Integer(primitive), _) => self.apply(primitive, inputs),
            (Op::Ptx(ptx), _) => self.compute(ptx, inputs),
            _ => self.node(op, width, inputs),
        }
    }

    pub fn apply(&mut self, primitive: Primitive, inputs: &[Value]) -> Value {
        let width = self.width(inputs[0]);
        let (widths, result) = primitive.signature(width);
        debug_assert!(
            inputs.iter().map(|&it| self.width(it)).eq(widths.into_iter().flatten()),
            "{primitive:?} takes {widths:?}"
        );
        let numbers =
            [0, 1, 2].map(|nth| inputs.get(nth).map_or(Some(0), |&it| self.as_number(it)));
        if let [Some(a), Some(b), Some(c)] = numbers {
            return self.number(primitive.evaluate(width, [a, b, c]), result);
        }
        let simpler = match (primitive, inputs) {
            (Low | High | Pair, _) if inputs.iter().all(|&it| self[it].op == Op::Undefined) => {
                Some(self.node(Op::Undefined, result, &[]))
            }
            // A number goes second, so that each rule is needed once.
            (Add | Multiply | And | Or | Xor | Equal, &[a, b]) if numbers[0].is_some() => {
                Some(self.apply(primitive, &[b, a]))
            }
            (Add, &[a, b]) => self.sum(a, b),
            (Subtract, &[a, b]) => self.difference(a, b),
            (Multiply, &[a, b]) => self.product(a, b),
            (And | Or | Xor, &[a, b]) => self.logic(primitive, a, b),
            (ShiftLeft | ShiftRight | ShiftRightSigned, &[a, by]) => self.shift(primitive, a, by),
            (Equal, &[a, b]) => self.equality(a, b),
            (Less | LessSigned, &[a, b]) => self.order(primitive, a, b),
            (Select, &[a, b, holds]) => self.choice(a, b, holds),
            (Low, &[long]) => self.lower_word(long),
            (High, &[long]) => self.upper_word(long),
            (Pair, &[low, high]) => Some(self.pair(low, high)),
            _ => None,
        };
        let value = simpler.unwrap_or_else(|| self.node(Op::Integer(primitive), result, inputs));
        if self.bounds(value).most == 0 { self.number(0, result) } else { value }
    }

    /// Applies `primitive` to a value and a number.
    pub fn with(&mut self, primitive: Primitive, value: Value, number: u64) -> Value {
        let is_shift = matches!(primitive, ShiftLeft | ShiftRight | ShiftRightSigned);
        let number = self.number(number, if is_shift { Width::Word } else { self.width(value) });
        self.apply(primitive, &[value, number])
    }

    pub fn not(&mut self, value: Value) -> Value {
        self.with(Xor, value, u64::MAX)
    }

    pub fn select(&mut self, holds: Value, then: Value, otherwise: Value) -> Value {
        self.apply(Select, &[then, otherwise, holds])
    }

    /// What `value` is for the threads in which `guard` holds.
    pub fn given(&self, guard: Value, mut value: Value) -> Value {
        let (positive, arm) = self.inverted(guard).map_or((guard, 0), |it| (it, 1));
        while let Some(choice @ [_, _, holds]) = self.inputs_of(Select, value) {
            match holds == positive {
                true => value = choice[arm],
                false => break,
            }
        }
        value
    }

    fn negated(&self, value: Value) -> Option<Value> {
        let [zero, inner] = self.inputs_of(Subtract, value)?;
        (self.as_number(zero) == Some(0)).then_some(inner)
    }

    /// Numbers move to the top of a sum, where an address takes them as its offset.
    fn sum(&mut self, a: Value, b: Value) -> Option<Value> {
        let ((first, offset), (second, more)) = (self.split_offset(a), self.split_offset(b));
        Some(match self.as_number(b) {
            Some(0) => a,
            Some(number) if offset != 0 => self.with(Add, first, offset.wrapping_add(number)),
            Some(1) if let Some(inner) = self.inverted(a) => self.with(Multiply, inner, u64::MAX),
            Some(_) => return None,
            None if offset != 0 || more != 0 => {
                let sum = self.apply(Add, &[first, second]);
                self.with(Add, sum, offset.wrapping_add(more))
            }
            None if let Some(b) = self.negated(b) => self.apply(Subtract, &[a, b]),
            None if let Some(a) = self.negated(a) => self.apply(Subtract, &[b, a]),
            None if a == b => self.with(ShiftLeft, a, 1),
            None if self.width(a) != Width::Word => return None,
            None => {
                return [(a, b), (b, a)].into_iter().find_map(|(a, b)| {
                    self.two_carries(a, b)
                        .or_else(|| self.signed_quotient_by_number(a, b))
                        .or_else(|| self.remainder([a, b]))
                });
            }
        })
    }

    fn difference(&mut self, a: Value, b: Value) -> Option<Value> {
        Some(match (self.as_number(b), self.with_number(Add, a)) {
            (Some(number), _) => self.with(Add, a, number.wrapping_neg()),
            _ if a == b => self.number(0, self.width(a)),
            _ if let Some(b) = self.negated(b) => self.apply(Add, &[a, b]),
            (_, Some((first, offset))) => {
                let difference = self.apply(Subtract, &[first, b]);
                self.with(Add, difference, offset)
            }
            _ => return None,
        })
    }

    fn product(&mut self, a: Value, b: Value) -> Option<Value> {
        // A minus moves to the top, where a sum takes it as a difference.
        if let Some((a, b)) =
            self.negated(a).map(|it| (it, b)).or_else(|| self.negated(b).map(|it| (a, it)))
            && self.as_number(b).is_none()
        {
            let product = self.apply(Multiply, &[a, b]);
            return Some(self.with(Multiply, product, u64::MAX));
        }
        let (number, width) = (self.as_number(b)?, self.width(a));
        Some(match self.as_multiple(a) {
            _ if number == 0 => b,
            _ if number == width.ones() => {
                let zero = self.number(0, width);
                self.apply(Subtract, &[zero, a])
            }
            _ if number.is_power_of_two() => self.with(ShiftLeft, a, number.ilog2().into()),
            Some((inner, factor)) => self.with(Multiply, inner, factor.wrapping_mul(number)),
            None => return None,
        })
    }

    /// `value` as something else times a number.
    pub fn as_multiple(&self, value: Value) -> Option<(Value, u64)> {
        let shifted = self.with_number(ShiftLeft, value).map(|(inner, by)| (inner, 1 << by));
        shifted.or_else(|| self.with_number(Multiply, value))
    }

    fn logic(&mut self, primitive: Primitive, a: Value, b: Value) -> Option<Value> {
        let (width, bits) = (self.width(a), self.bounds(a).bits);
        let are_opposite = self.inverted(a) == Some(b) || self.inverted(b) == Some(a);
        Some(match (primitive, self.as_number(b)) {
            (And | Or, _) if a == b => a,
            (Xor, _) if a == b => self.number(0, width),
            (And, _) if are_opposite => self.number(0, width),
            (Or | Xor, _) if are_opposite => self.number(u64::MAX, width),
            (Or | Xor, Some(0)) => a,
            (And, Some(mask)) if bits & !mask == 0 => a,
            (Or, Some(mask)) if bits & !mask == 0 => b,
            (_, Some(mask)) if let Some((inner, first)) = self.with_number(primitive, a) => {
                self.with(primitive, inner, primitive.evaluate(width, [first, mask, 0]))
            }
            // The scale of an index goes on top, where an address shows it.
            (And, Some(mask))
                if let Some((index, by @ ..=WIDEST_SCALE)) = self.with_number(ShiftLeft, a) =>
            {
                let index = self.with(And, index, mask >> by);
                self.with(ShiftLeft, index, by)
            }
            (And, Some(mask)) if let Some(parts) = self.inputs_of::<2>(Or, a) => {
                let unused = parts.iter().position(|&it| self.bounds(it).bits & mask == 0)?;
                self.apply(And, &[parts[1 - unused], b])
            }
            _ if width == Width::Bit => {
                let floats = self.joined_comparisons(primitive, a, b);
                return floats.or_else(|| self.long_equality(primitive, a, b));
            }
            (Or, None) => return self.packed(a, b),
            _ => return None,
        })
    }

    fn shift(&mut self, primitive: Primitive, a: Value, by: Value) -> Option<Value> {
        let (width, bounds) = (self.width(a), self.bounds(a));
        let bits = u64::from(width.bits());
        if primitive == ShiftRightSigned && bounds.most <= width.ones() / 2 {
            return Some(self.apply(ShiftRight, &[a, by]));
        }
        // A shift by more than the width gives what one by the width does.
        if self[by].op == (Op::Extreme { is_least: true, is_signed: false })
            && self.as_number(self[by].inputs[1]).is_some_and(|most| most >= bits)
        {
            return Some(self.apply(primitive, &[a, self[by].inputs[0]]));
        }
        Some(match (self.as_number(by)?, self.with_number(primitive, a)) {
            (0, _) => a,
            (by, _) if by >= bits && primitive == ShiftRightSigned => {
                self.with(primitive, a, bits - 1)
            }
            (by, _) if by >= bits => self.number(0, width),
            (by, Some((inner, first))) => self.with(primitive, inner, first + by),
            (by, _)
                if primitive == ShiftRight
                    && let Some([low, high]) = self.inputs_of(Or, a) =>
            {
                (self.bounds(low).bits >> by == 0).then(|| self.with(ShiftRight, high, by))?
            }
            (by, _)
                if primitive == ShiftRight
                    && width == Width::Word
                    && let Some(quotient) = self.quotient_by_number(a, by) =>
            {
                quotient
            }
            (by, _) if primitive == ShiftRight => {
                let (inner, _) = self.with_number(ShiftLeft, a).filter(|it| it.1 == by)?;
                self.with(And, inner, width.ones() >> by)
            }
            _ => return None,
        })
    }

    fn equality(&mut self, a: Value, b: Value) -> Option<Value> {
        if a == b {
            return Some(self.truth(true));
        }
        let number = self.as_number(b)?;
        let is_number = |it: &Value| self.as_number(*it).is_some();
        Some(match (self[a].op, &self[a].inputs[..]) {
            _ if number & !self.bounds(a).bits != 0 => self.truth(false),
            _ if self.width(a) == Width::Bit => self.with(Xor, a, number ^ 1),
            (Op::Integer(Select), &[x, y, holds]) if [x, y].iter().all(is_number) => {
                let [x, y] = [x, y].map(|it| self.apply(Equal, &[it, b]));
                self.select(holds, x, y)
            }
            (Op::Integer(Subtract | Xor), &[x, y]) if number == 0 => self.apply(Equal, &[x, y]),
            _ if number != 0 && number == self.bounds(a).bits && number.is_power_of_two() => {
                let is_clear = self.with(Equal, a, 0);
                self.not(is_clear)
            }
            _ if number == 0 && self.bounds(a).bits.is_power_of_two() => {
                let is_set = self.bit_of(a, self.bounds(a).bits.ilog2(), DEEPEST_BIT)?;
                self.not(is_set)
            }
            _ => return None,
        })
    }

    /// The truth value that was put in a bit of `value`, which is where the compiler spills predicates.
    fn bit_of(&mut self, value: Value, bit: u32, depth: u32) -> Option<Value> {
        let depth = depth.checked_sub(1)?;
        let has_it = |it: Value| self.bounds(it).bits.unbounded_shr(bit) & 1 == 1;
        let Op::Integer(primitive) = self[value].op else { return None };
        match (primitive, &self[value].inputs[..]) {
            (And, &[inner, mask]) if self.as_number(mask).is_some() => {
                self.bit_of(inner, bit, depth)
            }
            (Or, &[a, b]) if has_it(a) != has_it(b) => {
                self.bit_of(if has_it(a) { a } else { b }, bit, depth)
            }
            (ShiftLeft, &[inner, by]) => {
                self.bit_of(inner, bit.checked_sub(self.as_number(by)? as u32)?, depth)
            }
            (ShiftRight, &[inner, by]) => {
                self.bit_of(inner, bit + self.as_number(by)? as u32, depth)
            }
            (Select, &[a, b, holds]) => {
                let [a, b] = [self.as_number(a)?, self.as_number(b)?];
                let [a, b] = [a, b].map(|it| self.truth(it.unbounded_shr(bit) & 1 == 1));
                Some(self.select(holds, a, b))
            }
            _ => None,
        }
    }

    fn order(&mut self, primitive: Primitive, a: Value, b: Value) -> Option<Value> {
        let (left, right) = (self.bounds(a).most, self.bounds(b).most);
        if primitive == LessSigned && left.max(right) > self.width(a).ones() / 2 {
            return (a == b).then(|| self.truth(false));
        }
        Some(match (self.as_number(a), self.as_number(b)) {
            _ if a == b || right == 0 => self.truth(false),
            (Some(least), _) if least >= right => self.truth(false),
            (_, Some(limit)) if left < limit => self.truth(true),
            _ => return None,
        })
    }

    fn choice(&mut self, a: Value, b: Value, holds: Value) -> Option<Value> {
        let fails = self.inverted(holds);
        let inner = |arm: Value, nth: usize| {
            self.inputs_of::<3>(Select, arm).filter(|it| it[2] == holds).map(|it| it[nth])
        };
        Some(match (self.as_number(holds), inner(a, 0), inner(b, 1)) {
            (Some(0), ..) => b,
            (Some(_), ..) => a,
            _ if a == b || self[b].op == Op::Undefined => a,
            _ if self[a].op == Op::Undefined => b,
            _ if let Some(fails) = fails => self.select(fails, b, a),
            (_, Some(a), _) => self.select(holds, a, b),
            (_, _, Some(b)) => self.select(holds, a, b),
            _ if self.width(a) == Width::Bit => return self.choice_of_truth(a, b, holds),
            _ if let Some(division) = self.division(a, b, holds) => division,
            _ if self.spells_nan_of_approximation(a, b, holds) => a,
            _ => return self.extreme(a, b, holds).or_else(|| self.carry(a, b, holds)),
        })
    }

    fn choice_of_truth(&mut self, a: Value, b: Value, holds: Value) -> Option<Value> {
        let known = |it: Value, same: u64| self.as_number(it).or((it == holds).then_some(same));
        let (primitive, is_inverted, other) = match (known(a, 1), known(b, 0)) {
            (Some(1), _) => (Or, false, b),
            (Some(_), _) => (And, true, b),
            (_, Some(0)) => (And, false, a),
            (_, Some(_)) => (Or, true, a),
            _ => return self.long_order(a, b, holds),
        };
        let first = if is_inverted { self.not(holds) } else { holds };
        Some(self.apply(primitive, &[first, other]))
    }

    fn extreme(&mut self, a: Value, b: Value, holds: Value) -> Option<Value> {
        let is_signed = self[holds].op == Op::Integer(LessSigned);
        let [x, y] = self.inputs_of(if is_signed { LessSigned } else { Less }, holds)?;
        let width = self.width(a);
        if is_signed && (x, Some(0), Some(x)) == (b, self.as_number(y), self.negated(a)) {
            let text = if width == Width::Word { "abs.s32 =s, $s" } else { "abs.s64 =q, $q" };
            return Some(self.compute(Ptx::new(text), &[x]));
        }
        let is_least = [(b, a), (a, b)].iter().position(|&arms| arms == (x, y))? == 1;
        let inputs = if self.as_number(x).is_some() { [y, x] } else { [x, y] };
        let is_within = self.as_number(inputs[1]) >= Some(self.bounds(inputs[0]).most);
        Some(match is_within && !is_signed {
            true => inputs[usize::from(!is_least)],
            false => self.node(Op::Extreme { is_least, is_signed }, width, &inputs),
        })
    }
}
