//! Prints arithmetic on integers and truth values.

use sass_meaning::{
    Primitive::{self, *},
    Width,
};

use super::{Printer, helpers, syntax::Expression};
use crate::{
    ptx::{Ptx, Scalar},
    types::Type,
    value::Value,
};

impl Printer<'_> {
    pub(super) fn unary(&mut self, primitive: Primitive, a: Value) -> Expression {
        if primitive == High
            && let Some(product) = self.upper_product(a)
        {
            return product;
        }
        let input = self.expression(a);
        match (primitive, input.scalar()) {
            (Low, Scalar::F64) => input.passed_to("__double2loint", Scalar::I32),
            (High, Scalar::F64) => input.passed_to("__double2hiint", Scalar::I32),
            (Low, _) => input.into_integer().cast(Scalar::U32),
            (High, _) => input
                .into_integer()
                .join(">>", Expression::number(32, Scalar::U32), Scalar::U64)
                .cast(Scalar::U32),
            (CountOnes, _) => input.into_integer().passed_to("__popc", Scalar::I32),
            (LeadingZeros, _) => input.into_integer().passed_to("__clz", Scalar::I32),
            _ => input.into_integer().passed_to("__brev", Scalar::U32),
        }
    }

    fn upper_product(&mut self, long: Value) -> Option<Expression> {
        let [a, b] = self.values.inputs_of(Multiply, self.inline(long)?)?;
        let (a, is_signed) = self.values.extended(self.inline(a)?)?;
        let (scalar, name) =
            if is_signed { (Scalar::I32, "__mulhi") } else { (Scalar::U32, "__umulhi") };
        let b = match self.bits(b) {
            Some(bits) => {
                let extended = if is_signed {
                    i64::from(bits as i32).cast_unsigned()
                } else {
                    (bits as u32).into()
                };
                (bits == extended)
                    .then(|| Expression::number(bits & u64::from(u32::MAX), scalar))?
            }
            None => self
                .values
                .extended(self.inline(b)?)
                .filter(|it| it.1 == is_signed)
                .map(|it| self.scalar(it.0, scalar))?,
        };
        Some(Expression::primary(format!("{name}({}, {b})", self.scalar(a, scalar)), scalar))
    }

    pub(super) fn pair(&mut self, value: Value, words: [Value; 2]) -> Expression {
        match self.values.extended(value) {
            Some((word, true)) => self.scalar(word, Scalar::I32).cast(Scalar::I64),
            Some((word, false)) => self.scalar(word, Scalar::U32).cast(Scalar::U64),
            None => {
                let [low, high] = words.map(|it| self.operand(it));
                if self.types.of(value) == Type::Scalar(Scalar::F64) {
                    return Expression::primary(
                        format!("__hiloint2double({high}, {low})"),
                        Scalar::F64,
                    );
                }
                self.out.helpers.need(helpers::PAIR);
                Expression::primary(format!("pair({low}, {high})"), Scalar::U64)
            }
        }
    }

    pub(super) fn binary(&mut self, primitive: Primitive, a: Value, b: Value) -> Expression {
        let (width, number) = (self.values.width(a), self.bits(b));
        let (unsigned, minus) = (Scalar::unsigned(width), |it: u64| {
            Some(it.wrapping_neg() & width.ones()).filter(|&minus| minus < it && minus < 1 << 24)
        });
        let operator = match primitive {
            Xor if number == Some(1) && width == Width::Bit => return self.condition(a, false),
            And | Or | Xor if width == Width::Bit => {
                let [a, b] = [a, b].map(|it| self.expression(it));
                return a.join(
                    if primitive == And {
                        "&&"
                    } else if primitive == Or {
                        "||"
                    } else {
                        "!="
                    },
                    b,
                    Scalar::Bool,
                );
            }
            Equal | Less | LessSigned => return self.relation(primitive, true, a, b),
            ShiftLeft | ShiftRight | ShiftRightSigned => return self.shift(primitive, a, b),
            Xor if number == Some(width.ones()) => {
                return self.scalar(a, unsigned).prefixed("~", unsigned);
            }
            Subtract if self.bits(a) == Some(0) => {
                return self.scalar(b, unsigned).prefixed("-", unsigned);
            }
            Add if let Some(less) = number.and_then(minus) => {
                return self.operand(a).wrapping("-", Expression::number(less, unsigned), width);
            }
            Add if let Some((other, product, factor, less)) =
                [(a, b), (b, a)].into_iter().find_map(|(other, it)| {
                    let (factor, by) = self.values.with_number(Multiply, self.inline(it)?)?;
                    minus(by).map(|less| (other, it, factor, less))
                }) =>
            {
                self.note(product);
                let product =
                    self.operand(factor).wrapping("*", Expression::number(less, unsigned), width);
                return self.operand(other).wrapping("-", product, width);
            }
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            And => "&",
            Or => "|",
            _ => "^",
        };
        let (left, mut right) = (self.operand(a), self.operand(b));
        if let Some(mask @ 10..=0x1_0000) = number.filter(|_| matches!(primitive, And | Or | Xor)) {
            right.text = format!("{mask:#x}");
        }
        left.wrapping(operator, right, width)
    }

    fn shift(&mut self, primitive: Primitive, a: Value, by: Value) -> Expression {
        let width = self.values.width(a);
        if self.values.bounds(by).most >= width.bits().into() {
            return self.instruction(Ptx::shift(primitive, width), &[a, by], false);
        }
        let extends = self.inline(a).and_then(|it| self.values.with_number(ShiftLeft, it));
        match (primitive, self.bits(by), extends) {
            (ShiftRightSigned, Some(by @ (16 | 24)), Some((low, same)))
                if by == same && width == Width::Word =>
            {
                self.note(a);
                return self
                    .integer(low)
                    .prefixed(if by == 16 { "(short)" } else { "(signed char)" }, Scalar::U16)
                    .cast(Scalar::I32);
            }
            (ShiftLeft, Some(by @ ..=3), _) => {
                return self.operand(a).wrapping(
                    "*",
                    Expression::number(1 << by, Scalar::U32),
                    width,
                );
            }
            _ => {}
        }
        let scalar = if primitive == ShiftRightSigned {
            Scalar::signed(width)
        } else {
            Scalar::unsigned(width)
        };
        let (left, right) = (self.scalar(a, scalar), self.operand(by));
        left.join(if primitive == ShiftLeft { "<<" } else { ">>" }, right, scalar)
    }
}
