//! What an op reads, as plain data. Its attributes and its text both say just this.

pub(crate) mod raw;

use sass_isa::{Float, FloatFormat, Joint, Symbol, Value, Word};

/// The guard and the sources of an op, and the number of its operands that neither names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Operands {
    /// The predicate under which it runs, with the prefix `!` where that must be false.
    pub guard: Option<Term>,
    /// The terms of all sources, in the order of the text.
    pub sources: Vec<Term>,
    /// The number of operands that the instruction reads without naming them.
    pub implicit: usize,
    /// The number of operands that are what the results keep under a false guard.
    pub kept: usize,
}

/// A [`sass_isa::Term`] that may stand for SSA values or for a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// What separates it from the term before.
    pub joint: Joint,
    /// The marks and opening brackets before the atom.
    pub prefix: Symbol,
    /// What stands between the marks.
    pub atom: Atom,
    /// The marks and closing brackets after the atom.
    pub suffix: Symbol,
}

/// What a [`Term`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atom {
    /// The op's next so many operands, which lie in consecutive registers.
    Values(usize),
    /// A number, a name or a constant register.
    Literal(Value),
    /// The place of the `sass.label` with this name.
    Label(Symbol),
    /// All the bits of a `sass.unknown`.
    Word(Word),
}

impl Operands {
    /// One source that is `atom` alone.
    pub fn of(atom: Atom) -> Self {
        Self { sources: vec![Term::plain(atom)], ..Self::default() }
    }

    /// The atom, where this is what [`of`](Self::of) makes.
    pub fn lone_atom(&self) -> Option<Atom> {
        self.sources.first().map(|term| term.atom).filter(|&atom| *self == Self::of(atom))
    }
}

impl Term {
    /// An operand with no marks.
    pub fn plain(atom: Atom) -> Self {
        Self { joint: Joint::Comma, prefix: Symbol::default(), atom, suffix: Symbol::default() }
    }

    /// A guard on `predicate`.
    pub fn guard(predicate: Atom, is_negated: bool) -> Self {
        Self { prefix: if is_negated { "!" } else { "" }.into(), ..Self::plain(predicate) }
    }

    /// `term` with `atom` in place of its value.
    pub fn around(atom: Atom, term: &sass_isa::Term) -> Self {
        Self { joint: term.joint, prefix: term.prefix, atom, suffix: term.suffix }
    }
}

impl Atom {
    /// `value` as reading its text would give it, so that a pattern sees no difference between
    /// lifted and parsed code. Text does not tell a float's format, but for the width of a NaN's
    /// payload.
    pub fn literal(value: Value) -> Self {
        Self::Literal(match value {
            Value::Target(offset) => Value::Integer(offset),
            Value::Float(float) => Value::Float(as_read(float)),
            other => other,
        })
    }
}

fn as_read(float: Float) -> Float {
    match float.as_printed() {
        printed if printed.convert(float.format) == Some(float) => printed,
        _ if float.format == FloatFormat::BF16 => Float { format: FloatFormat::F16, ..float },
        _ => float,
    }
}
