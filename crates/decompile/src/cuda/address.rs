//! Prints an address as an array or a pointer, and an index.

use sass_meaning::{Primitive::*, Width};

use super::{
    Printer, View, helpers,
    syntax::{Binding, Expression, scalar_name},
};
use crate::{
    ir::Space,
    ptx::Scalar,
    types::Type,
    value::{Object, Op, Value},
};

/// What is loaded or stored.
pub struct Element {
    pub name: String,
    pub bytes: u32,
    /// Its type, unless it is a vector.
    pub scalar: Option<Scalar>,
    pub is_written: bool,
}

/// The bytes by which an address lies past its base: values with their factors, and a number.
#[derive(Default)]
struct Offset {
    terms: Vec<(Value, i64)>,
    number: i64,
}

impl Element {
    pub fn of(scalar: Scalar, is_written: bool) -> Self {
        Self {
            name: scalar_name(scalar).into(),
            bytes: scalar.bytes(),
            scalar: Some(scalar),
            is_written,
        }
    }
}

pub fn view_name(space: Space, view: View) -> String {
    let array = if space == Space::Shared { "smem" } else { "frame" };
    match view {
        View::Bytes => array.into(),
        View::Address => format!("{array}_address"),
        View::Of(element) => format!("{array}_{}", format!("{element:?}").to_lowercase()),
    }
}

pub fn qualifier(space: Space) -> &'static str {
    if space == Space::Shared { "volatile " } else { "" }
}

fn signed(number: u64, width: Width) -> i64 {
    if width == Width::Word { (number as i32).into() } else { number.cast_signed() }
}

impl Printer<'_> {
    pub(super) fn view(&mut self, space: Space, view: View) -> String {
        self.out.views.insert((space, view));
        view_name(space, view)
    }

    /// The name of an object's array. A global gets `::` if one of our locals might hide it: those
    /// are short and end in a digit, or start with `smem` or `frame`.
    pub(super) fn array(&mut self, object: Object) -> String {
        match object {
            Object::Shared => self.view(Space::Shared, View::Bytes),
            Object::Frame(_) => self.view(Space::Local, View::Bytes),
            Object::Parameter(nth) => format!("arg{nth}.bytes"),
            Object::Import(_) => "UNKNOWN(\"a function\")".into(),
            Object::Data(data) => {
                let name = self.launch.decompiler.data.name(data);
                let may_be_hidden = name.ends_with(|it: char| it.is_ascii_digit())
                    && name.len() < 12
                    || ["smem", "frame"].iter().any(|it| name.starts_with(it));
                if may_be_hidden { format!("::{name}") } else { name }
            }
        }
    }

    /// The base of a sum and the rest. `is_open` says to look into `address` even if it has a name.
    fn split(&mut self, mut address: Value, mut is_open: bool) -> (Value, Offset) {
        let (mut offset, base) = (Offset::default(), self.types.base(address));
        while std::mem::take(&mut is_open) || !self.schedule.is_named(address) {
            let leads_on = |it: Value| base.is_some() && self.types.base(it) == base;
            let (inner, term, factor) =
                match (self.values[address].op, &self.values[address].inputs[..]) {
                    (Op::Integer(Add), &[a, b])
                        if leads_on(a) || self.values.as_number(b).is_some() =>
                    {
                        (a, b, 1)
                    }
                    (Op::Integer(Add), &[a, b]) if leads_on(b) => (b, a, 1),
                    (Op::Integer(Subtract), &[a, b]) if leads_on(a) => (a, b, -1),
                    _ => break,
                };
            self.note(address);
            self.add_term(&mut offset, term, factor);
            address = inner;
        }
        (address, offset)
    }

    fn add_term(&mut self, offset: &mut Offset, term: Value, factor: i64) {
        let (node, width) = (&self.values[term], self.values.width(term));
        let times = |number: u64| signed(number.wrapping_mul(factor.cast_unsigned()), width);
        match (node.op, &node.inputs[..]) {
            _ if self.schedule.is_named(term) => return offset.terms.push((term, factor)),
            (Op::Number(number), _) => {
                return offset.number =
                    signed(offset.number.wrapping_add(times(number)).cast_unsigned(), width);
            }
            (Op::Integer(how @ (Add | Subtract)), &[a, b]) => {
                self.add_term(offset, a, factor);
                self.add_term(offset, b, if how == Add { factor } else { times(u64::MAX) });
            }
            _ if let Some((inner, by)) = self.values.as_multiple(term) => {
                self.add_term(offset, inner, times(by))
            }
            _ => return offset.terms.push((term, factor)),
        }
        self.note(term);
    }

    /// The word without a sign that `term` is, if it is one.
    fn unsigned_word(&self, term: Value) -> Option<Value> {
        let extended = self.inline(term).and_then(|it| self.values.extended(it)).filter(|it| !it.1);
        if self.values.width(term) == Width::Word { Some(term) } else { extended.map(|it| it.0) }
    }

    /// Whether `offset` is a whole number of elements of so many bytes.
    fn is_whole(&self, offset: &Offset, bytes: u32) -> bool {
        let is_aligned = |term| {
            self.unsigned_word(term)
                .is_some_and(|it| self.values.bounds(it).bits.is_multiple_of(bytes.into()))
        };
        let divides = |it: i64| it % i64::from(bytes) == 0;
        divides(offset.number)
            && offset.terms.iter().all(|&(term, factor)| divides(factor) || is_aligned(term))
    }

    /// A term of an offset and its factor, in elements of so many bytes. The factor is divided if it
    /// is a multiple of those, and else the term.
    fn scaled(&mut self, (term, factor): (Value, i64), bytes: i64) -> (Expression, i64) {
        let Some(word) = self.unsigned_word(term).filter(|_| factor % bytes != 0) else {
            return (self.operand(term), factor / bytes);
        };
        let index = match self.inline(word).and_then(|it| self.values.as_multiple(it)) {
            Some((index, by))
                if by == bytes.cast_unsigned()
                    && self.values.bounds(index).most <= u64::from(u32::MAX) / by =>
            {
                self.scalar(index, Scalar::U32)
            }
            _ => self.scalar(word, Scalar::U32).join(
                "/",
                Expression::number(bytes.cast_unsigned(), Scalar::U32),
                Scalar::U32,
            ),
        };
        (index, factor)
    }

    /// `offset` in elements of so many bytes, unless it is zero.
    fn index(&mut self, offset: &Offset, bytes: u32, width: Width) -> Option<Expression> {
        let (bytes, unsigned) = (i64::from(bytes), Scalar::unsigned(width));
        let number = offset.number / bytes;
        let sign = |it: i64| if it < 0 { "-" } else { "+" };
        let magnitude = |it: i64| Expression::number(it.unsigned_abs() & width.ones(), unsigned);
        // A word times a small factor cannot overflow a signed long, which reads better.
        if let [(term, factor)] = offset.terms[..]
            && let Some((word, _)) = self.inline(term).and_then(|it| self.values.extended(it))
            && [factor, number].iter().all(|it| it.unsigned_abs() < 1 << 30)
        {
            let (mut index, factor) = self.scaled((term, factor), bytes);
            let is_small = factor == 1 && number > 0 && self.values.bounds(word).most < 1 << 30;
            let long = |it: i64| {
                Expression::literal(
                    it.cast_unsigned(),
                    if is_small { Scalar::I32 } else { Scalar::I64 },
                )
            };
            if factor != 1 {
                index = index.join("*", long(factor), Scalar::I64);
            }
            return Some(if number == 0 {
                index
            } else {
                index.join(sign(number), long(number.abs()), Scalar::I64)
            });
        }
        let mut sum = None::<Expression>;
        for &(term, factor) in &offset.terms {
            let (mut term, factor) = self.scaled((term, factor), bytes);
            if factor.unsigned_abs() != 1 {
                term = term.wrapping("*", magnitude(factor), width);
            }
            sum = Some(match sum {
                Some(sum) => sum.wrapping(sign(factor), term, width),
                None if factor < 0 => term.cast(unsigned).prefixed("-", unsigned),
                None => term,
            });
        }
        match sum {
            sum if number == 0 => sum,
            Some(sum) => Some(sum.wrapping(sign(number), magnitude(number), width)),
            None => Some(Expression::literal(
                number.cast_unsigned() & width.ones(),
                Scalar::signed(width),
            ))
            .map(|it| Expression { text: it.text.trim_end_matches("ll").into(), ..it }),
        }
    }

    /// `base` moved by `offset` bytes, as a pointer to bytes.
    fn moved_bytes(&mut self, base: String, offset: &Offset, width: Width) -> String {
        match self.index(offset, 1, width) {
            Some(index) => format!("({base} + {})", index.within(Binding::Product)),
            None => base,
        }
    }

    /// The sum `value` as arithmetic on a pointer, if it is that.
    pub(super) fn moved_pointer(&mut self, value: Value) -> Option<Expression> {
        let kind @ Type::Pointer { element, .. } = self.types.of(value) else { return None };
        let (base, offset) = self.split(value, true);
        let base = self.typed(base, kind).within(Binding::Unary);
        if !self.is_whole(&offset, element.bytes()) {
            let moved = self.moved_bytes(format!("(char *){base}"), &offset, Width::Long);
            return Some(Expression {
                text: format!("({}){moved}", super::syntax::type_name(kind)),
                kind,
                binding: Binding::Unary,
            });
        }
        let index =
            self.index(&offset, element.bytes(), Width::Long).map(|it| it.within(Binding::Product));
        Some(Expression {
            text: format!("{base} + {}", index.as_deref().unwrap_or("0")),
            kind,
            binding: Binding::Sum,
        })
    }

    /// What lies at `address`. Where `is_exact` is false, it may have another type of the same size.
    pub(super) fn pointee(
        &mut self,
        address: Value,
        space: Space,
        element: &Element,
        is_exact: bool,
    ) -> Expression {
        let (base, offset) = self.split(address, false);
        let (is_indexed, width) = (self.is_whole(&offset, element.bytes), space.width());
        let qualifier = if is_exact { "" } else { qualifier(space) };
        let (name, mut scalar) =
            (format!("{qualifier}{}", element.name), element.scalar.unwrap_or(Scalar::U32));
        // Either a pointer to the element or, with `false`, one to be cast.
        let (pointer, fits) = match (self.values[base].op, element.scalar) {
            (Op::Address(Object::Shared | Object::Frame(_)), Some(scalar))
                if is_indexed && !is_exact && width == Width::Word =>
            {
                let own = if self.values[base].op == Op::Address(Object::Shared) {
                    Space::Shared
                } else {
                    Space::Local
                };
                (self.view(own, View::Of(scalar)), true)
            }
            (Op::Address(object), _) => (self.array(object), false),
            _ => {
                let base = self.expression(base);
                match (base.kind, space) {
                    (Type::Pointer { element: own, is_const }, _) => {
                        let is_alike = element
                            .scalar
                            .is_some_and(|it| it == own || !is_exact && it.bytes() == own.bytes());
                        let fits = is_alike && is_indexed && !(is_const && element.is_written);
                        scalar = if fits { own } else { scalar };
                        (base.within(if fits { Binding::Primary } else { Binding::Unary }), fits)
                    }
                    // nvcc 13.0 may never finish where a loop moves a pointer from `__cvta_global_to_generic`.
                    _ if width == Width::Long => {
                        (base.into_integer().within(Binding::Unary), false)
                    }
                    _ => {
                        let helper =
                            if space == Space::Shared { helpers::SHARED } else { helpers::LOCAL };
                        self.out.helpers.need(helper);
                        (
                            format!(
                                "{}<{}>({})",
                                helper.name,
                                if is_indexed { &name } else { "char" },
                                base.into_integer()
                            ),
                            is_indexed,
                        )
                    }
                }
            }
        };
        if !is_indexed {
            let moved = self.moved_bytes(format!("(char *){pointer}"), &offset, width);
            return Expression::new(format!("*({name} *){moved}"), scalar, Binding::Unary);
        }
        let pointer = if fits { pointer } else { format!("(({name} *){pointer})") };
        match self.index(&offset, element.bytes, width) {
            Some(index) => Expression::primary(format!("{pointer}[{index}]"), scalar),
            None => Expression::primary(format!("{pointer}[0]"), scalar),
        }
    }
}
