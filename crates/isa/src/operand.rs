//! Operands as wholes: a typed view of an instruction's terms.

use crate::{Float, Instruction, Joint, Register, RegisterFile, Term, Value};

/// One operand: the terms between two commas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand<'a> {
    /// The index of its first term in [`Instruction::terms`].
    pub start: usize,
    /// Its terms, of which there is at least one.
    pub terms: &'a [Term],
}

/// What an [`Operand`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind<'a> {
    /// A register.
    Register(Register),
    /// An integer.
    Integer(i64),
    /// A floating-point constant.
    Float(Float),
    /// A place in the function's section.
    Target(i64),
    /// A name, such as `SR_TID.X`.
    Name(&'static str),
    /// A word of a constant bank: `c[0x0][0x210]` or `cx[UR4][0x8]`.
    Constant(Constant),
    /// Anything else in brackets: `[R2+0x8]`, `desc[UR4][R2.64]`, `gdesc[UR8]`.
    Address(Address<'a>),
}

/// A place in a constant bank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    /// The bank's number, or the uniform register that holds its handle.
    pub bank: Value,
    /// The register added to the offset, unless there is none or it is constant.
    pub index: Option<Register>,
    /// Bytes from the start of the bank.
    pub offset: i64,
}

/// A sum of registers and an offset, in brackets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    /// The word before the first bracket, such as `desc` or `tmem`. It is empty for `[R2]`.
    pub space: &'static str,
    /// The term in the first of two pairs of brackets.
    pub descriptor: Option<&'a Term>,
    /// The general register, whose suffix may widen or scale it (`.64`, `.X4`). It may be `RZ`.
    pub base: Option<&'a Term>,
    /// The uniform register. It may be `URZ`.
    pub uniform: Option<&'a Term>,
    /// The constant that is added.
    pub offset: i64,
}

/// The mark before an [`Operand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sign {
    /// It has none.
    Plain,
    /// `-R2`: the number with the other sign.
    Minus,
    /// `~R2` or `!P0`: every bit inverted.
    Inverted,
}

impl Address<'_> {
    /// What the general register is multiplied by, as in `[R2.X4]`.
    pub fn scale(&self) -> u32 {
        let mut selectors = self.base.into_iter().flat_map(Term::selectors);
        selectors.find_map(|it| it.strip_prefix('X')?.parse().ok()).unwrap_or(1)
    }
}

impl<'a> Operand<'a> {
    /// What the operand is.
    #[inline]
    pub fn kind(self) -> OperandKind<'a> {
        let first = &self.terms[0];
        let Some(bracket) = first.prefix.bytes().position(|mark| mark == b'[') else {
            return match first.value {
                Value::Register(register) => OperandKind::Register(register),
                Value::Integer(integer) => OperandKind::Integer(integer),
                Value::Wide(bits) => OperandKind::Integer(bits.cast_signed()),
                Value::Float(float) => OperandKind::Float(float),
                Value::Target(target) => OperandKind::Target(target),
                Value::Name(name) => OperandKind::Name(name.as_str()),
            };
        };
        let space = first.prefix.as_str()[..bracket].trim_start_matches(['-', '|', '~', '!']);
        let inner = self.terms.iter().rposition(|term| term.joint == Joint::Bracket).unwrap_or(0);
        let sum = &self.terms[inner..];
        let in_file =
            |file| sum.iter().find(|term| term.register().is_some_and(|it| it.file == file));
        let offset = sum.iter().find_map(|term| match term.value {
            Value::Integer(offset) => Some(offset),
            _ => None,
        });
        let offset = offset.unwrap_or(0);
        if matches!(space, "c" | "cx") {
            let index = sum.iter().find_map(Term::register).filter(|index| !index.is_constant());
            return OperandKind::Constant(Constant { bank: first.value, index, offset });
        }
        OperandKind::Address(Address {
            space,
            descriptor: (inner > 0).then_some(first),
            base: in_file(RegisterFile::General),
            uniform: in_file(RegisterFile::Uniform),
            offset,
        })
    }

    /// The mark before it.
    pub fn sign(self) -> Sign {
        match self.terms[0].prefix.as_bytes().first() {
            Some(b'-') => Sign::Minus,
            Some(b'~' | b'!') => Sign::Inverted,
            _ => Sign::Plain,
        }
    }

    /// Whether it is negated (`-R2`), inverted (`~R2`) or a negated predicate (`!P0`).
    pub fn is_negated(self) -> bool {
        self.sign() != Sign::Plain
    }

    /// The words after its values that say which part is taken, and how: `H0_H0`, `B1`, `X4`.
    pub fn selectors(self) -> impl Iterator<Item = &'static str> {
        self.terms.iter().flat_map(Term::selectors)
    }

    /// Whether its magnitude is taken (`|R2|`).
    pub fn is_absolute(self) -> bool {
        self.terms[0].prefix.contains('|')
    }
}

impl Term {
    fn selectors(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.suffix.as_str().split(['.', '|', ']', ' ']).filter(|word| !word.is_empty())
    }

    /// The register that the term names, if it names one.
    #[inline]
    pub fn register(&self) -> Option<Register> {
        match self.value {
            Value::Register(register) => Some(register),
            _ => None,
        }
    }
}

impl Instruction {
    /// The operands, in the order of the text.
    pub fn operands(&self) -> impl Iterator<Item = Operand<'_>> {
        let groups =
            self.terms.chunk_by(|_, next| matches!(next.joint, Joint::Plus | Joint::Bracket));
        groups.scan(0, |next, terms| {
            let start = std::mem::replace(next, *next + terms.len());
            Some(Operand { start, terms })
        })
    }

    /// The operands that are addresses. A copy between two memories has two.
    pub fn addresses(&self) -> impl Iterator<Item = Address<'_>> {
        self.operands().filter_map(|operand| match operand.kind() {
            OperandKind::Address(address) => Some(address),
            _ => None,
        })
    }
}
