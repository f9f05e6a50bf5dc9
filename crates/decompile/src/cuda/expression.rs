//! Prints values.

use sass_meaning::Primitive::{self, *};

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
        if let Some(home) = self.out.homes.get(&value) {
            return home.0;
        }
        let kind = self.types.of(value);
        let name = match self.out.leaders.get(&value) {
            Some(&leader) if leader != value => self.variable(leader),
            _ => self.temporary(kind),
        };
        self.out.homes.insert(value, (name, String::new(), kind));
        name
    }

    pub(super) fn temporary(&mut self, kind: Type) -> Name {
        let prefix = match kind {
            Type::Scalar(scalar) => ["b", "u", "u", "u", "i", "f", "w", "w", "d"][scalar as usize],
            Type::Pointer { .. } => "p",
        };
        self.out.lines.variable(prefix, type_name(kind))
    }

    pub(super) fn expression(&mut self, value: Value) -> Expression {
        if let Some(load) = self.schedule.load_of(value) {
            return self.guarded_result(load);
        }
        if !self.schedule.is_named(value) {
            return self.computation(value);
        }
        let name = self.variable(value);
        let (_, member, kind) = &self.out.homes[&value];
        Expression {
            text: format!("{}{member}", self.out.lines.mention(name)),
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

    pub(super) fn bits(&self, value: Value) -> Option<u64> {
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

    pub(super) fn integer(&mut self, value: Value) -> Expression {
        self.expression(value).into_integer()
    }

    /// `value`, if it is printed as a part of its user.
    pub(super) fn inline(&self, value: Value) -> Option<Value> {
        (!self.schedule.is_named(value)).then_some(value)
    }

    pub(super) fn note(&mut self, value: Value) {
        self.out.lines.mentions.origins.push(self.values.origin_of(value));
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

    /// A minimum or maximum. One that nests or takes a complement is printed as PTX: compilers make
    /// those for a loop's trip count, and nvcc 13.0 may never finish on them.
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
            self.out.helpers.need(helpers::FIELD);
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

    pub(super) fn relation(
        &mut self,
        how: Primitive,
        holds: bool,
        a: Value,
        b: Value,
    ) -> Expression {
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
}
