//! Gives each value the type that makes its source read best. Any type of its width would be right.
//!
//! Values that are copied to one another form a class, and each operation on one of them is a vote.

use sass_meaning::{Primitive::*, Width};

use crate::{
    Launch,
    ir::{Effect, Kernel, Routine, Space, Statement},
    ptx::{Ptx, Scalar, Slot},
    signature::Declared,
    value::{Op, Value, Values},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Scalar(Scalar),
    /// Into global memory.
    Pointer {
        element: Scalar,
        is_const: bool,
    },
}

pub struct Types {
    types: Vec<Type>,
    parameters: Vec<Type>,
    /// For each sum of longs, the term that may be a pointer.
    bases: Vec<Option<Value>>,
}

#[derive(Clone, Copy, Default)]
struct Votes {
    /// For a float and against an integer.
    float: i32,
    /// For a sign and against none.
    signed: i32,
    is_pointer: bool,
    /// A pointer that may be to any memory stays a number.
    is_generic: bool,
    is_written: bool,
    /// A value that is loaded or stored through it, and the bytes of that.
    element: Option<(Value, u32)>,
    declared: Option<Scalar>,
}

struct Inference<'a> {
    values: &'a Values,
    launch: &'a Launch<'a>,
    classes: Vec<Value>,
    votes: Vec<Votes>,
    bases: Vec<Option<Value>>,
}

impl Type {
    /// The type of its bits.
    pub fn scalar(self) -> Scalar {
        match self {
            Self::Scalar(scalar) => scalar,
            Self::Pointer { .. } => Scalar::U64,
        }
    }
}

pub fn is_shuffle(ptx: Ptx) -> bool {
    ptx.operation() == "shfl"
}

impl Types {
    pub fn new(kernel: &Kernel, launch: &Launch<'_>) -> Self {
        let values = &kernel.values;
        let (classes, votes) = (values.all().collect(), vec![Votes::default(); values.len()]);
        let mut inference = Inference { values, launch, classes, votes, bases: Vec::new() };
        values.all().for_each(|value| inference.bases.push(inference.base(value)));
        let used = || values.all().filter(|it| kernel.is_used[it.index()]);
        let mut copies = Vec::from_iter(
            kernel
                .sources()
                .into_iter()
                .flat_map(|(to, from)| from.into_iter().map(move |it| (to, it))),
        );
        copies.sort_unstable();
        copies.extend(
            used()
                .filter_map(|it| Some((it, values.inputs_of::<3>(Select, it)?)))
                .flat_map(|(it, [a, b, _])| [(it, a), (it, b)]),
        );
        for statement in kernel.statements() {
            let alike = match statement.effect {
                Effect::Load(_) => &statement.results[..],
                Effect::Store(_) => &statement.inputs[1..],
                Effect::Ptx(it) | Effect::Query(it) if is_shuffle(it) => {
                    &[statement.results[0], statement.inputs[0]]
                }
                _ => &[],
            };
            // The fields of one struct may be of any types, but a vector's are of one.
            copies.extend(alike.windows(2).map(|it| (it[0], it[1])));
        }
        copies.iter().for_each(|&(to, from)| inference.unite(to, from));
        copies.iter().for_each(|&(to, from)| inference.vote_on_copy(to, from));
        used().for_each(|value| inference.vote_on_value(value));
        kernel.statements().for_each(|statement| inference.vote_on_statement(statement));
        let types = Vec::from_iter(values.all().map(|value| inference.decide(value)));
        let mut parameters =
            Vec::from_iter(launch.parameters.iter().map(|it| match (it.declared, it.bytes) {
                (Declared::Type(declared), _) => declared,
                (Declared::Pointer, _) => Type::Pointer { element: Scalar::U8, is_const: false },
                (_, 1) => Type::Scalar(Scalar::U8),
                (_, 2) => Type::Scalar(Scalar::U16),
                (_, bytes) => Type::Scalar(if bytes == 4 { Scalar::U32 } else { Scalar::U64 }),
            }));
        for value in values.all() {
            if let Op::Parameter(field) = values[value].op
                && field.bytes >= 4
            {
                parameters[field.parameter] = types[value.index()];
            }
        }
        Self { types, parameters, bases: inference.bases }
    }

    /// The type of a parameter of the kernel that is no aggregate.
    pub fn of_parameter(&self, nth: usize) -> Type {
        self.parameters[nth]
    }

    pub fn of_results(&self, routine: &Routine) -> Vec<Type> {
        match routine.returns().next() {
            Some(results) => results.iter().map(|&it| self.of(it)).collect(),
            None => routine.results.iter().map(|&it| Type::Scalar(Scalar::unsigned(it))).collect(),
        }
    }

    pub fn of(&self, value: Value) -> Type {
        self.types[value.index()]
    }

    pub fn base(&self, value: Value) -> Option<Value> {
        self.bases[value.index()]
    }
}

impl Inference<'_> {
    fn declared(&self, value: Value) -> Declared {
        match self.values[value].op {
            Op::Parameter(field)
                if let parameter = &self.launch.parameters[field.parameter]
                    && !parameter.is_aggregate() =>
            {
                parameter.declared
            }
            _ => Declared::Nothing,
        }
    }

    /// Whether neither an operation nor the mangled name fixes the type of `value`.
    fn is_open(&self, value: Value) -> bool {
        matches!(self.values[value].op, Op::Variable | Op::Parameter(_) | Op::Integer(Select))
            && !matches!(self.declared(value), Declared::Type(_))
    }

    fn is_known_pointer(&self, value: Value) -> bool {
        matches!(self.declared(value), Declared::Pointer | Declared::Type(Type::Pointer { .. }))
            || matches!(self.values[value].op, Op::Address(_))
    }

    fn base(&self, value: Value) -> Option<Value> {
        let node = &self.values[value];
        let of = |nth: usize| self.bases[node.inputs[nth].index()];
        match node.op {
            Op::Address(_) => Some(value),
            Op::Integer(Add) => of(1).filter(|&it| self.is_known_pointer(it)).or(of(0)).or(of(1)),
            Op::Integer(Subtract) => of(0).filter(|_| of(1).is_none()),
            _ => (node.width == Width::Long
                && (self.is_open(value) || self.is_known_pointer(value)))
            .then_some(value),
        }
    }

    fn class(&mut self, mut value: Value) -> Value {
        while self.classes[value.index()] != value {
            self.classes[value.index()] = self.classes[self.classes[value.index()].index()];
            value = self.classes[value.index()];
        }
        value
    }

    fn votes(&mut self, value: Value) -> &mut Votes {
        let class = self.class(value);
        &mut self.votes[class.index()]
    }

    fn unite(&mut self, to: Value, from: Value) {
        let from = self.bases[from.index()].unwrap_or(from);
        let is_step = matches!(self.values[from].op, Op::Integer(Add | Subtract));
        if self.is_open(to) && (self.is_open(from) || is_step) {
            let (to, from) = (self.class(to), self.class(from));
            self.classes[to.max(from).index()] = to.min(from);
        }
    }

    fn vote(&mut self, value: Value, scalar: Scalar, has_opinion_on_sign: bool) {
        let votes = self.votes(value);
        votes.float += if scalar.is_float() { 1 } else { -1 };
        if has_opinion_on_sign && !scalar.is_float() {
            votes.signed += if scalar.is_signed() { 1 } else { -1 };
        }
    }

    fn vote_on_copy(&mut self, to: Value, from: Value) {
        let base = self.bases[from.index()].unwrap_or(from);
        if let Declared::Type(Type::Pointer { element, .. }) = self.declared(base) {
            self.votes(to).declared.get_or_insert(element);
        } else if matches!(self.values[base].op, Op::Address(it) if self.launch.decompiler.data.is_constant(it))
        {
            self.votes(to).is_generic = true;
        } else if let Some(scalar) = self.fixed(from) {
            self.vote(to, scalar, scalar.is_signed());
        }
    }

    /// The type that an operation gives its result.
    fn fixed(&self, value: Value) -> Option<Scalar> {
        let node = &self.values[value];
        match (node.op, self.declared(value)) {
            (_, Declared::Type(Type::Scalar(Scalar::U8 | Scalar::U16))) => Some(Scalar::U32),
            (_, Declared::Type(declared)) => Some(declared.scalar()),
            (Op::Number(_) | Op::Undefined | Op::Unknown(_), _) => None,
            _ if self.is_open(value) => None,
            (Op::Ptx(ptx), _) => ptx.results().next().map(|it| it.scalar().promoted()),
            (Op::Integer(ShiftRightSigned) | Op::Extreme { is_signed: true, .. }, _) => {
                Some(Scalar::signed(node.width))
            }
            _ => Some(Scalar::unsigned(node.width)),
        }
    }

    fn vote_on_value(&mut self, value: Value) {
        let (values, node) = (self.values, &self.values[value]);
        if let Some((word, is_signed)) = values.extended(value) {
            return self.vote(word, if is_signed { Scalar::I32 } else { Scalar::U32 }, true);
        }
        for (nth, &input) in node.inputs.iter().enumerate() {
            let width = values.width(input);
            match node.op {
                Op::Ptx(ptx) => ptx
                    .inputs()
                    .nth(nth)
                    .into_iter()
                    .for_each(|it| self.vote(input, it.scalar(), true)),
                Op::Compare { .. } => self.vote(input, Scalar::float(width), false),
                Op::Integer(LessSigned | ShiftRightSigned)
                | Op::Extreme { is_signed: true, .. } => {
                    self.vote(input, Scalar::signed(width), true)
                }
                Op::Integer(Less | ShiftRight) | Op::Extreme { .. } => {
                    self.vote(input, Scalar::unsigned(width), true)
                }
                Op::Integer(Select | Low | High) => {}
                _ => self.vote(input, Scalar::unsigned(width), false),
            }
        }
        if self.declared(value) == Declared::Pointer {
            self.votes(value).is_pointer = true;
        }
    }

    fn vote_on_statement(&mut self, statement: &Statement) {
        let (inputs, results) = (&statement.inputs, &statement.results);
        match statement.effect {
            Effect::Load(access) => {
                self.vote_on_access(access.space, inputs[0], (results[0], access.bytes), false)
            }
            Effect::Store(access) => {
                self.vote_on_access(access.space, inputs[0], (inputs[1], access.bytes), true)
            }
            Effect::Ptx(ptx) | Effect::Query(ptx) => {
                let slots = ptx.results().zip(results).chain(ptx.inputs().zip(inputs));
                for (slot, &value) in slots.skip(if is_shuffle(ptx) { 2 } else { 0 }) {
                    match slot {
                        Slot::Value(scalar) => self.vote(value, scalar, true),
                        Slot::Address(space) => {
                            let element =
                                results.first().or(inputs.last()).copied().unwrap_or(value);
                            self.vote_on_access(
                                space,
                                value,
                                (element, 8),
                                ptx.operation() != "ld",
                            );
                        }
                    }
                }
            }
            _ => {}
        }
    }

    fn vote_on_access(
        &mut self,
        space: Space,
        address: Value,
        (element, bytes): (Value, u32),
        writes: bool,
    ) {
        let Some(base) = self.bases[address.index()] else { return };
        if let Declared::Type(Type::Pointer { element: declared, .. }) = self.declared(base)
            && declared.bytes() == self.values.width(element).bits() / 8
        {
            self.vote(element, declared, true);
        }
        let votes = self.votes(base);
        votes.is_pointer |= space == Space::Global;
        votes.is_generic |= space != Space::Global;
        votes.is_written |= writes;
        votes.element.get_or_insert((element, bytes));
    }

    fn scalar(&mut self, value: Value) -> Scalar {
        let (width, votes) = (self.values.width(value), *self.votes(value));
        let integer =
            if votes.signed > 0 { Scalar::signed(width) } else { Scalar::unsigned(width) };
        match self.fixed(value) {
            Some(fixed)
                if fixed.is_float()
                    || fixed.is_signed()
                    || matches!(self.values[value].op, Op::Parameter(_)) =>
            {
                fixed
            }
            _ if votes.float > 0 && width != Width::Bit => Scalar::float(width),
            _ => integer,
        }
    }

    fn decide(&mut self, value: Value) -> Type {
        let base =
            self.bases[value.index()].filter(|&it| !matches!(self.values[it].op, Op::Address(_)));
        let Some(base) = base else { return Type::Scalar(self.scalar(value)) };
        let votes = *self.votes(base);
        match self.declared(base) {
            Declared::Type(declared) => return declared,
            _ if !votes.is_pointer || votes.is_generic => return Type::Scalar(self.scalar(value)),
            _ => {}
        }
        let element = votes.declared.unwrap_or_else(|| match votes.element {
            None | Some((_, 1)) => Scalar::U8,
            Some((_, 2)) => Scalar::U16,
            Some((element, _)) => {
                Some(self.scalar(element)).filter(|&it| it != Scalar::Bool).unwrap_or(Scalar::U8)
            }
        });
        Type::Pointer { element, is_const: !votes.is_written && votes.element.is_some() }
    }
}
