//! Bits that hold a register's number, an immediate or a target.

use std::{fmt, str::FromStr};

use sass_common::ByteOffset;

use super::{Bits, parse_number};
use crate::{Float, FloatFormat, Register, RegisterFile, Value, Word};

/// What the number in a [`Field`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FieldKind {
    /// A register of this file. The greatest number is the constant one.
    Register(RegisterFile),
    /// An integer.
    Integer,
    /// A distance in bytes from the next instruction.
    Target,
    /// The bits of a floating-point constant.
    Float(FloatFormat),
}

impl FieldKind {
    fn all() -> impl Iterator<Item = Self> {
        let registers = RegisterFile::ALL.map(Self::Register);
        let floats = FloatFormat::ALL.map(Self::Float);
        registers.into_iter().chain([Self::Integer, Self::Target]).chain(floats)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Register(file) => file.prefix(),
            Self::Integer => "int",
            Self::Target => "target",
            Self::Float(FloatFormat::F16) => "f16",
            Self::Float(FloatFormat::BF16) => "bf16",
            Self::Float(FloatFormat::F32) => "f32",
            Self::Float(FloatFormat::F64) => "f64",
        }
    }
}

/// A value that is `((bits ^ flip) << shift) + bias`.
///
/// That covers scaled offsets, inverted predicates and signs: two's complement flips the top bit
/// and subtracts its weight. It reads as `int(40-63;signed)` or `P(81-83;flip=0x7)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// What the result stands for.
    pub kind: FieldKind,
    /// Where the word holds it.
    pub bits: Bits,
    /// The bits that are stored inverted.
    pub flip: u64,
    /// How many low bits are not stored. It is below 64.
    pub shift: u8,
    /// What is added last.
    pub bias: i64,
}

impl Field {
    /// The value in `word`, which stands at `offset`.
    #[inline(always)]
    pub fn read(&self, word: Word, offset: ByteOffset) -> Value {
        let stored = self.bits.gather(word) ^ self.flip;
        let number = (stored << self.shift).cast_signed().wrapping_add(self.bias);
        match self.kind {
            FieldKind::Register(file) if stored == self.bits.largest() && self.shift == 0 => {
                Value::Register(file.constant())
            }
            FieldKind::Register(file) => Value::Register(Register::new(file, number as u8)),
            FieldKind::Integer if number < 0 && self.bias == 0 => {
                Value::Wide(number.cast_unsigned())
            }
            FieldKind::Integer => Value::Integer(number),
            FieldKind::Target => Value::Target(number.wrapping_add(offset.next().0.into())),
            FieldKind::Float(format) => {
                Value::Float(Float { format, bits: number.cast_unsigned() })
            }
        }
    }

    /// The bits for `value` in their place in a word at `offset`, if the field can hold it.
    #[inline]
    pub(crate) fn write(&self, value: Value, offset: ByteOffset) -> Option<u128> {
        let number = match (self.kind, value) {
            (FieldKind::Register(file), Value::Register(register)) if register.file == file => {
                let constant = self.bits.largest();
                if register.is_constant() {
                    return (self.shift == 0).then(|| self.bits.scatter(constant ^ self.flip));
                }
                Some(register.index.into()).filter(|&index| index != constant.cast_signed())?
            }
            (FieldKind::Integer, Value::Integer(integer)) => integer,
            (FieldKind::Integer, Value::Wide(bits)) if self.bits.width() == 64 => {
                bits.cast_signed()
            }
            (FieldKind::Target, Value::Target(target) | Value::Integer(target)) => {
                target.checked_sub(offset.next().0.into())?
            }
            (FieldKind::Float(format), Value::Float(float)) => {
                float.convert(format)?.bits.cast_signed()
            }
            _ => return None,
        };
        let scaled = number.wrapping_sub(self.bias).cast_unsigned();
        let stored = scaled >> self.shift;
        let fits = stored << self.shift == scaled && stored <= self.bits.largest();
        fits.then(|| self.bits.scatter(stored ^ self.flip))
    }

    /// The flip and the bias that make the field two's complement.
    fn signed(&self) -> (u64, i64) {
        let top = self.bits.largest() ^ self.bits.largest() >> 1;
        (top, (top << self.shift).cast_signed().wrapping_neg())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}", self.kind.name(), self.bits)?;
        if self.shift != 0 {
            write!(f, ";shift={}", self.shift)?;
        }
        if (self.flip, self.bias) == self.signed() {
            return f.write_str(";signed)");
        }
        if self.flip != 0 {
            write!(f, ";flip={:#x}", self.flip)?;
        }
        if self.bias != 0 {
            write!(f, ";bias={}", self.bias)?;
        }
        f.write_str(")")
    }
}

impl FromStr for Field {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (name, inside) = text.strip_suffix(')').and_then(|it| it.split_once('(')).ok_or(())?;
        let kind = FieldKind::all().find(|kind| kind.name() == name).ok_or(())?;
        let mut parts = inside.split(';');
        let bits = parts.next().ok_or(())?.parse()?;
        let mut field = Self { kind, bits, flip: 0, shift: 0, bias: 0 };
        for part in parts {
            match part.split_once('=').unwrap_or((part, "")) {
                ("shift", text) => {
                    field.shift = text.parse().ok().filter(|&it| it < 64).ok_or(())?
                }
                ("flip", text) => field.flip = parse_number(text).ok_or(())?,
                ("bias", text) => field.bias = text.parse().map_err(drop)?,
                ("signed", "") => (field.flip, field.bias) = field.signed(),
                _ => return Err(()),
            }
        }
        Ok(field)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: ByteOffset = ByteOffset(0x100);

    #[test]
    fn writing_undoes_reading() {
        for (text, stored, value) in [
            ("int(40-63;signed)", 0xff_fff0, Value::Integer(-0x10)),
            ("int(40-53;shift=2)", 0x84, Value::Integer(0x210)),
            ("int(24-87)", u64::MAX, Value::Wide(u64::MAX)),
            ("target(34-81;shift=2;signed)", 0xffff_ffff_fffc, Value::Target(0x100)),
            ("P(81-83;flip=0x7)", 0, Value::Register(RegisterFile::Predicate.constant())),
            ("UR(32-37)", 63, Value::Register(RegisterFile::Uniform.constant())),
        ] {
            let field: Field = text.parse().unwrap();
            assert_eq!(field.to_string(), text);
            let word = Word(field.bits.scatter(stored));
            assert_eq!(field.read(word, HERE), value, "{text}");
            assert_eq!(field.write(value, HERE), Some(word.0), "{text}");
        }
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused() {
        for (text, value) in [
            ("int(40-63;signed)", Value::Integer(0x80_0000)),
            ("int(40-53;shift=2)", Value::Integer(2)),
            ("int(40-53)", Value::Integer(-1)),
            ("UR(32-37)", Value::Register(Register::new(RegisterFile::Uniform, 63))),
            ("R(16-23)", Value::Register(Register::new(RegisterFile::Uniform, 1))),
        ] {
            assert_eq!(text.parse::<Field>().unwrap().write(value, HERE), None, "{text}");
        }
    }
}
