//! Prints values.

use sass_meaning::{
    Primitive::{self, *},
    Width,
};

use super::{
    Printer, View, helpers,
    lines::Name,
    syntax::{Binding, Expression, type_name},
};
use crate::{
    ir::{Space, Statement},
    ptx::{Ptx, Scalar},
    source::quoted,
    types::Type,
    value::{EQUAL, Field, Object, Op, Outcomes, Value},
};

impl Printer<'_> {
    /// The variable that holds `value` alone.
    pub(super) fn variable(&mut self, value: Value) -> Name {
        if let Some(home) = self.homes.get(&value) {
            return home.0;
        }
        let kind = self.types.of(value);
        let name = match self.leaders.get(&value) {
            Some(&leader) if leader != value => self.variable(leader),
            _ => self.temporary(kind),
        };
        self.homes.insert(value, (name, String::new(), kind));
        name
    }

    pub(super) fn temporary(&mut self, kind: Type) -> Name {
        let prefix = match kind {
            Type::Scalar(scalar) => ["b", "u", "u", "u", "i", "f", "w", "w", "d"][scalar as usize],
            Type::Pointer { .. } => "p",
        };
        self.lines.variable(prefix, type_name(kind))
    }

    pub(super) fn expression(&mut self, value: Value) -> Expression {
        if let Some(load) = self.schedule.load_of(value) {
            return self.guarded_result(load);
        }
        if !self.schedule.is_named(value) {
            return self.computation(value);
        }
        let name = self.variable(value);
        let (_, member, kind) = &self.homes[&value];
        Expression {
            text: format!("{}{member}", self.lines.mention(name)),
            kind: *kind,
            binding: Binding::Primary,
        }
    }

    /// The bits of `value`, as exactly this type.
    pub(super) fn typed(&mut self, value: Value, kind: Type) -> Expression {
        match (self.bits(value), kind) {
            (Some(bits), Type::Scalar(scalar)) => Expression::literal(bits, scalar),
            _ => {
                let expression = self.expression(value);
                self.converted(expression, kind)
            }
        }
    }

    pub(super) fn scalar(&mut self, value: Value, scalar: Scalar) -> Expression {
        self.typed(value, Type::Scalar(scalar))
    }

    /// As [`typed`](Self::typed), where C++ converts between integers by itself.
    pub(super) fn assigned(&mut self, value: Value, kind: Type) -> Expression {
        match (self.bits(value), kind) {
            (Some(bits), Type::Scalar(scalar)) => Expression::number(bits, scalar),
            _ => {
                let expression = self.expression(value);
                self.assignable(expression, kind)
            }
        }
    }

    pub(super) fn assignable(&self, expression: Expression, kind: Type) -> Expression {
        match (expression.kind, kind) {
            (_, Type::Scalar(scalar)) if !scalar.is_float() => expression.into_integer(),
            (Type::Pointer { element, .. }, Type::Pointer { element: same, is_const: true })
                if element == same =>
            {
                expression
            }
            _ => self.converted(expression, kind),
        }
    }

    fn converted(&self, expression: Expression, kind: Type) -> Expression {
        match (expression.kind, kind) {
            (_, Type::Scalar(scalar)) => expression.into_scalar(scalar),
            _ if expression.kind == kind => expression,
            (Type::Pointer { .. }, _) => expression.cast_to(kind),
            _ => expression.into_integer().cast_to(kind),
        }
    }

    fn bits(&self, value: Value) -> Option<u64> {
        self.values.as_number(value).or((self.values[value].op == Op::Undefined).then_some(0))
    }

    /// `value` with or without a sign. A small number, or a word that is extended, may be narrower.
    pub(super) fn operand(&mut self, value: Value) -> Expression {
        match (self.bits(value), self.inline(value).and_then(|it| self.values.extended(it))) {
            (Some(bits), _) => Expression::number(bits, Scalar::unsigned(self.values.width(value))),
            (_, Some((word, is_signed))) => {
                self.scalar(word, if is_signed { Scalar::I32 } else { Scalar::U32 })
            }
            _ => self.integer(value),
        }
    }

    fn integer(&mut self, value: Value) -> Expression {
        self.expression(value).into_integer()
    }

    /// `value`, if it is printed as a part of its user.
    pub(super) fn inline(&self, value: Value) -> Option<Value> {
        (!self.schedule.is_named(value)).then_some(value)
    }

    pub(super) fn note(&mut self, value: Value) {
        self.lines.mentions.origins.push(self.values.origin_of(value));
    }

    pub(super) fn computation(&mut self, value: Value) -> Expression {
        let (node, kind) = (&self.values[value], self.types.of(value));
        if !node.inputs.is_empty() {
            self.note(value);
        }
        match (node.op, &node.inputs[..]) {
            (Op::Number(bits), _) => Expression::literal(bits, Scalar::unsigned(node.width)),
            (Op::Undefined | Op::Variable, _) => {
                Expression::literal(0, Scalar::unsigned(node.width))
            }
            (Op::Unknown(what), _) => Expression::primary(
                format!("UNKNOWN({})", quoted(&what)),
                Scalar::unsigned(node.width),
            ),
            (Op::Parameter(field), _) => self.parameter(field, kind),
            (Op::Address(object), _) => self.address_of(object),
            (Op::Ptx(ptx), inputs) => self.instruction(ptx, inputs, false),
            (Op::Compare { outcomes, flushes }, &[a, b]) => {
                self.comparison(outcomes, flushes, [a, b])
            }
            (Op::Extreme { is_least, is_signed }, &[a, b]) => {
                let scalar = if is_signed {
                    Scalar::signed(node.width)
                } else {
                    Scalar::unsigned(node.width)
                };
                self.extreme(if is_least { "min" } else { "max" }, scalar, [a, b])
            }
            (Op::Integer(Add | Subtract), _) if let Some(pointer) = self.moved_pointer(value) => {
                pointer
            }
            (Op::Integer(Select), &[a, b, holds]) => self.choice(holds, [a, b], kind),
            (Op::Integer(primitive), &[a]) => self.unary(primitive, a),
            (Op::Integer(Pair), &[low, high]) => self.pair(value, [low, high]),
            (Op::Integer(primitive), &[a, b]) => self.binary(primitive, a, b),
            _ => unreachable!("no node has other inputs"),
        }
    }

    /// nvcc 13.0 may never finish on those that count a loop's turns, which nest or take complements.
    fn extreme(&mut self, name: &str, scalar: Scalar, inputs: [Value; 2]) -> Expression {
        let nests = inputs.iter().any(|&it| matches!(self.values[it].op, Op::Extreme { .. }));
        if nests && self.bits(inputs[1]).is_none()
            || inputs.iter().any(|&it| self.values.inverted(it).is_some())
        {
            return self.instruction(Ptx::binary(name, scalar), &inputs, false);
        }
        let [a, b] = inputs.map(|it| self.scalar(it, scalar));
        Expression::primary(format!("{name}({a}, {b})"), scalar)
    }

    fn parameter(&mut self, field: Field, kind: Type) -> Expression {
        let narrow = [Scalar::U8, Scalar::U16].into_iter().find(|it| it.bytes() == field.bytes);
        let mut text = format!("arg{}", field.parameter);
        if self.launch.parameters[field.parameter].is_aggregate() {
            self.helpers.need(helpers::FIELD);
            text = format!(
                "field<{}>({text}, {})",
                type_name(narrow.map_or(kind, Type::Scalar)),
                field.offset
            );
        }
        Expression { text, kind: narrow.map_or(kind, Type::Scalar), binding: Binding::Primary }
    }

    fn address_of(&mut self, object: Object) -> Expression {
        match object {
            Object::Shared => {
                Expression::primary(self.view(Space::Shared, View::Address), Scalar::U32)
            }
            Object::Frame(_) => {
                Expression::primary(self.view(Space::Local, View::Address), Scalar::U32)
            }
            _ => {
                Expression::new(format!("(u64){}", self.array(object)), Scalar::U64, Binding::Unary)
            }
        }
    }

    pub(super) fn condition(&mut self, value: Value, holds: bool) -> Expression {
        if holds {
            return self.expression(value);
        }
        let node = &self.values[value];
        match (node.op, &node.inputs[..]) {
            _ if self.schedule.is_named(value) => {}
            _ if let Some(opposite) = self.values.inverted(value) => {
                return self.expression(opposite);
            }
            (Op::Integer(how @ (Equal | Less | LessSigned)), &[a, b]) => {
                self.note(value);
                return self.relation(how, false, a, b);
            }
            (Op::Integer(how @ (And | Or)), &[a, b]) => {
                self.note(value);
                let [a, b] = [a, b].map(|it| self.condition(it, false));
                return a.join(if how == And { "||" } else { "&&" }, b, Scalar::Bool);
            }
            (Op::Compare { outcomes: EQUAL, flushes: false }, &[a, b]) => {
                self.note(value);
                let [a, b] = [a, b].map(|it| self.scalar(it, Scalar::float(self.values.width(it))));
                return a.join("!=", b, Scalar::Bool);
            }
            _ => {}
        }
        self.expression(value).prefixed("!", Scalar::Bool)
    }

    fn comparison(&mut self, outcomes: Outcomes, flushes: bool, inputs: [Value; 2]) -> Expression {
        let width = self.values.width(inputs[0]);
        let swaps = self.bits(inputs[0]).is_some();
        let operators = if swaps {
            ["", ">", "==", ">=", "<", "", "<=", ""]
        } else {
            ["", "<", "==", "<=", ">", "", ">=", ""]
        };
        let operator = operators[usize::from(outcomes)];
        if flushes || operator.is_empty() {
            return self.instruction(Ptx::comparison(outcomes, flushes, width), &inputs, false);
        }
        let [a, b] =
            [swaps, !swaps].map(|nth| self.scalar(inputs[usize::from(nth)], Scalar::float(width)));
        a.join(operator, b, Scalar::Bool)
    }

    fn relation(&mut self, how: Primitive, holds: bool, a: Value, b: Value) -> Expression {
        let (width, swaps) = (self.values.width(a), self.bits(a).is_some());
        let operators = match (how, swaps) {
            (Equal, _) => ["!=", "=="],
            (_, false) => [">=", "<"],
            (_, true) => ["<=", ">"],
        };
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let left = match how {
            LessSigned => self.scalar(a, Scalar::signed(width)),
            Less => self.scalar(a, Scalar::unsigned(width)),
            _ => self.integer(a),
        };
        let right = match self.bits(b) {
            Some(bits) => Expression::number(bits, left.scalar()),
            None if how == LessSigned => self.scalar(b, left.scalar()),
            None => self.integer(b),
        };
        left.join(operators[usize::from(holds)], right, Scalar::Bool)
    }

    fn choice(&mut self, holds: Value, arms: [Value; 2], kind: Type) -> Expression {
        // A load that the condition guards needs no second test.
        let [a, b] = [0, 1].map(|nth| {
            let is_guard = |it: Value| {
                if nth == 0 { it == holds } else { self.values.inverted(it) == Some(holds) }
            };
            match self.schedule.load_of(arms[nth]).filter(|load| load.guard.is_some_and(is_guard)) {
                Some(load) => {
                    let loaded = self.result(load);
                    self.converted(loaded, kind)
                }
                None => self.typed(arms[nth], kind),
            }
        });
        let holds = self.expression(holds).within(Binding::Or);
        Expression {
            text: format!("{holds} ? {} : {b}", a.within(Binding::Or)),
            kind,
            binding: Binding::Choice,
        }
    }

    /// The one result of a statement, or zero where its guard is false.
    pub(super) fn guarded_result(&mut self, statement: &Statement) -> Expression {
        let result = self.result(statement);
        let Some(guard) = statement.guard else { return result };
        let (guard, kind) = (self.expression(guard).within(Binding::Or), result.kind);
        let result = if kind.scalar().bytes() < 4 && kind.scalar() != Scalar::Bool {
            result.cast(Scalar::U32)
        } else {
            result
        };
        Expression {
            text: format!("{guard} ? {result} : 0"),
            kind: result.kind,
            binding: Binding::Choice,
        }
    }

    fn unary(&mut self, primitive: Primitive, a: Value) -> Expression {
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

    fn pair(&mut self, value: Value, words: [Value; 2]) -> Expression {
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
                self.helpers.need(helpers::PAIR);
                Expression::primary(format!("pair({low}, {high})"), Scalar::U64)
            }
        }
    }

    fn binary(&mut self, primitive: Primitive, a: Value, b: Value) -> Expression {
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
