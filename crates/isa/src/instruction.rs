//! An instruction as structure.

use smallvec::SmallVec;

use crate::{Access, Control, Effect, Float, Register, RegisterFile, RowId, Symbol, Word};

/// Everything that a word says, and no copy of the word.
///
/// It displays as NVIDIA's disassembler prints it, without the closing semicolon.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The table row: a mnemonic and an opcode.
    pub row: RowId,
    /// The predicate under which it runs.
    pub guard: Guard,
    /// The words after the mnemonic, without their dots.
    pub modifiers: SmallVec<[Symbol; 4]>,
    /// The values of all operands, in the order of the text. [`Instruction::operands`] groups them.
    pub terms: Vec<Term>,
    /// How it is scheduled.
    pub control: Control,
    /// The fields that the text does not show, where they differ from their default.
    pub unprinted: Vec<Unprinted>,
    /// Registers that it touches though no term names them, such as the predicates behind `PR`
    /// or a descriptor that is not printed. The decoder derives them; the encoder ignores them.
    pub implicit: Vec<Effect>,
    /// Whether the one predicate that it prints as a result is the second of two, as for the second
    /// carry of `IADD3`, where the first is `PT`. The decoder derives it; the encoder ignores it.
    pub skips_result: bool,
}

impl Clone for Instruction {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Reuses the storage of `self`, which the derived method would not.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        let Self { row, guard, modifiers, terms, control, unprinted, implicit, skips_result } =
            source;
        (self.row, self.guard, self.control) = (*row, *guard, *control);
        self.skips_result = *skips_result;
        self.modifiers.clone_from(modifiers);
        self.terms.clone_from(terms);
        self.unprinted.clone_from(unprinted);
        self.implicit.clone_from(implicit);
    }
}

/// The `@!P0` before a mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// A predicate, uniform for instructions of the uniform datapath.
    pub predicate: Register,
    /// Whether the instruction runs where the predicate is false.
    pub negated: bool,
}

impl Guard {
    /// The bits of a word that hold its guard: the predicate's number, then its negation.
    pub const MASK: u128 = 0xf << 12;

    /// No guard. The encoder takes it for uniform instructions too.
    pub const ALWAYS: Self = Self { predicate: RegisterFile::Predicate.constant(), negated: false };

    /// Whether the instruction always runs.
    pub const fn is_always(self) -> bool {
        self.predicate.is_constant() && !self.negated
    }

    /// Whether the instruction never runs, as under `@!PT`.
    pub const fn is_never(self) -> bool {
        self.predicate.is_constant() && self.negated
    }

    /// The guard of `word`, for an instruction that is guarded by a predicate of `file`.
    pub fn of(word: Word, file: RegisterFile) -> Self {
        let bits = (word.0 >> 12) as u8;
        let predicate = if bits & 7 == 7 { file.constant() } else { Register::new(file, bits & 7) };
        Self { predicate, negated: bits & 8 != 0 }
    }

    /// The guard's bits in their place in a word, if a predicate of `file` can express it.
    pub(crate) fn bits(self, file: RegisterFile) -> Option<u128> {
        let number = match self.predicate {
            predicate if predicate.is_constant() && predicate.file.is_predicate() => 7,
            Register { file: own, index: index @ 0..7 } if own == file => index,
            _ => return None,
        };
        Some(u128::from(number | u8::from(self.negated) << 3) << 12)
    }
}

impl Default for Guard {
    fn default() -> Self {
        Self::ALWAYS
    }
}

/// One value of an operand, with the marks around it.
///
/// `-|R2|.H0_H0` is one term with the prefix `-|` and the suffix `|.H0_H0`. `desc[UR4][R2.64+0x8]`
/// is three: `desc[` `UR4` `]`, then `[` `R2` `.64`, then `0x8` `]` after a [`Joint::Plus`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// What separates it from the term before.
    pub joint: Joint,
    /// The marks and opening brackets before the value.
    pub prefix: Symbol,
    /// The value.
    pub value: Value,
    /// The marks and closing brackets after the value, without `.reuse`.
    pub suffix: Symbol,
    /// Where in the suffix `.reuse` is printed. It mirrors [`Control::reuse`], which alone is encoded.
    pub reuse: Option<u8>,
    /// How a register is used. The decoder derives it; the encoder ignores it.
    pub access: Access,
}

/// What stands between two terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Joint {
    /// The term starts an operand: after a comma, or after the mnemonic.
    Comma,
    /// The term starts an operand after a space alone, as the target of `RET.REL R20 0x0`.
    Space,
    /// The term is added to the one before, inside brackets.
    Plus,
    /// The term opens the operand's next pair of brackets.
    Bracket,
}

/// The value of a [`Term`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// A register; the first of several where [`Term::access`] says so.
    Register(Register),
    /// An integer, printed in hexadecimal with its sign.
    Integer(i64),
    /// An unsigned 64-bit integer that is too large for [`Value::Integer`].
    Wide(u64),
    /// A floating-point constant.
    Float(Float),
    /// A place in the function's section, in bytes from its start. The word holds it relative to
    /// itself, so a target outside the section may be negative.
    Target(i64),
    /// A name, such as `SR_TID.X`, `B0`, `PR` or `2D`.
    Name(Symbol),
}

/// Bits that make no difference to the text, such as the number of a descriptor that is not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unprinted {
    /// The field's lowest bit in the word, which is also its name: `b32` for bit 32.
    pub first_bit: u8,
    /// What the field holds.
    pub value: u64,
}

impl Instruction {
    /// The name of the operation, such as `IADD3`.
    pub fn mnemonic(&self) -> &'static str {
        self.row.mnemonic.as_str()
    }

    /// Whether `name`, written without its dot, is among the modifiers.
    #[inline]
    pub fn has_modifier(&self, name: &str) -> bool {
        self.modifiers.iter().any(|modifier| modifier.as_str() == name)
    }

    /// Whether, as a branch, it asks if the warp has diverged.
    pub fn tests_divergence(&self) -> bool {
        self.has_modifier("DIV") || self.has_modifier("CONV")
    }

    /// Whether a field holds a value that NVIDIA's disassembler prints as `INVALID…` or `???…`.
    /// Such a word re-encodes exactly, but nobody can say what it does.
    pub fn has_reserved_value(&self) -> bool {
        let reserved = |text: &Symbol| is_reserved(text);
        self.modifiers.iter().any(reserved)
            || self.terms.iter().any(|term| {
                reserved(&term.suffix) || matches!(&term.value, Value::Name(name) if reserved(name))
            })
    }

    /// The place that a relative branch, call or address computation names.
    pub fn target(&self) -> Option<i64> {
        self.terms.iter().find_map(|term| match term.value {
            Value::Target(target) => Some(target),
            _ => None,
        })
    }
}

/// Whether a piece of an instruction's text shows a reserved value.
#[inline]
pub(crate) fn is_reserved(text: &str) -> bool {
    // The texts are a few bytes long, so a general search would cost far more.
    let bytes = text.as_bytes();
    (0..bytes.len()).any(|at| bytes[at] == b'?' || bytes[at..].starts_with(b"INVALID"))
}
