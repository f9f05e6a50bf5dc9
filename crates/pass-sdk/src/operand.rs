//! The parts of an op. These types are laid out as `include/sass2mlir.h` declares them.

use std::{fmt, ops::Add};

use crate::{Function, Op, Value, function::present, host::call};

/// A set of registers with one prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum RegisterFile {
    /// `R0`…: a word for each thread.
    General,
    /// `P0`…: a bit for each thread.
    Predicate,
    /// `UR0`…: a word for each warp.
    Uniform,
    /// `UP0`…: a bit for each warp.
    UniformPredicate,
}

/// One register. It displays as assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Register {
    /// The file that it belongs to.
    pub file: RegisterFile,
    /// Its number, or [`Register::CONSTANT`].
    pub number: u8,
}

/// A condition, such as `!P0`. It displays as assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Predicate {
    /// The register that is tested.
    pub register: Register,
    /// Whether it holds where the register is false.
    pub is_negated: bool,
}

/// The sum in an operand's last brackets: `base * scale + uniform + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Address {
    /// The general register, which is `RZ` where there is none.
    pub base: Register,
    /// The uniform register, which is `URZ` where there is none.
    pub uniform: Register,
    /// Whether `base` is the first of a pair that holds 64 bits.
    pub has_wide_base: bool,
    /// Whether `uniform` is.
    pub has_wide_uniform: bool,
    /// 4 for `[R2.X4]`, and mostly 1.
    pub scale: u8,
    /// The number that is added.
    pub offset: i32,
}

/// What stands between two commas.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Operand {
    /// What it is.
    pub kind: OperandKind,
    /// Whether it has a `-`, `~` or `!`.
    pub is_negated: bool,
    /// Whether it stands between bars, as in `|R2|`.
    pub is_absolute: bool,
}

/// What an [`Operand`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, u8)]
pub enum OperandKind {
    /// A register, or the first of several.
    Register(Register),
    /// An integer.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// An offset in the function, as it was before this pass.
    Target(i64),
    /// A place in the constant bank with this number.
    Constant(u32, Address),
    /// A place in any other memory.
    Address(Address),
    /// Anything else, such as `SR_TID.X` or a bank that a register names.
    Other,
}

impl RegisterFile {
    /// Whether its registers hold truth values.
    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate | Self::UniformPredicate)
    }
}

impl Register {
    /// The number of `RZ`, `PT`, `URZ` and `UPT`.
    pub const CONSTANT: u8 = u8::MAX;

    /// `R4` for 4.
    pub const fn general(number: u8) -> Self {
        Self { file: RegisterFile::General, number }
    }

    /// Whether it always reads as zero, or as true.
    pub fn is_constant(self) -> bool {
        self.number == Self::CONSTANT
    }
}

/// The register so many further on. After `RZ` comes `RZ`.
impl Add<u8> for Register {
    type Output = Self;

    fn add(self, distance: u8) -> Self {
        Self { number: self.number.saturating_add(distance), ..self }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = ["R", "P", "UR", "UP"][self.file as usize];
        match self.is_constant() {
            true => write!(f, "{prefix}{}", if self.file.is_predicate() { 'T' } else { 'Z' }),
            false => write!(f, "{prefix}{}", self.number),
        }
    }
}

impl Predicate {
    /// `PT`.
    pub const ALWAYS: Self = Self {
        register: Register { file: RegisterFile::Predicate, number: Register::CONSTANT },
        is_negated: false,
    };
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_negated { "!" } else { "" }, self.register)
    }
}

impl Address {
    /// Whether no register is part of it.
    pub fn is_fixed(&self) -> bool {
        self.base.is_constant() && self.uniform.is_constant()
    }
}

/// An op that is not understood, or that has a register yet to be chosen, has none of these parts.
impl Function<'_> {
    /// Whether `name`, such as `WIDE`, is among the words after the op's mnemonic.
    pub fn has_modifier(&self, op: Op, name: &str) -> bool {
        call!(self.host, has_modifier(op.0, name.into()))
    }

    /// The predicate under which `op` runs, unless it always does.
    pub fn guard(&self, op: Op) -> Option<Predicate> {
        let mut guard = Predicate::ALWAYS;
        call!(self.host, guard(op.0, &mut guard)).then_some(guard)
    }

    /// The operands in the order of the text, destinations included.
    pub fn operands(&self, op: Op) -> Vec<Operand> {
        call!(self.host, operands(op.0).items()).to_vec()
    }

    /// The register that holds `value`, unless that is yet to be chosen.
    pub fn register_holding(&self, value: Value) -> Option<Register> {
        let mut register = Register::general(0);
        call!(self.host, register_holding(value.0, &mut register)).then_some(register)
    }

    /// The input of `op` that is in `register`.
    pub fn input_in(&self, op: Op, register: Register) -> Option<Value> {
        present(call!(self.host, input_in(op.0, register.file as u8, register.number))).map(Value)
    }
}
