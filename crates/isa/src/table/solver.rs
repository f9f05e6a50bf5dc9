//! Finds the bits that make one form print a given instruction.
//!
//! Fields are written directly. The lookups may share bits, so those are searched depth first, in
//! a fixed order that makes the first solution the same in every release.

use sass_common::ByteOffset;

use super::form::{Form, Lookup, Source};
use crate::{
    Control, Float, FloatFormat, Guard, Instruction, Symbol, Unprinted, Value, Word,
    encoding::{Field, FieldKind},
};

/// How closely the word's text must follow the instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Exact,
    /// Spellings that depend on a field's value are taken for any value, and numbers as people
    /// write them.
    Lenient,
}

/// Why a form does not fit, from the least to the most promising.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    Operands,
    Value(usize),
    Guard,
    Unprinted(u8),
    Control,
    Combination,
}

/// A word of which some bits are decided.
#[derive(Clone, Copy)]
struct Partial {
    mask: u128,
    bits: u128,
}

impl Partial {
    #[inline]
    fn with(self, mask: u128, bits: u128) -> Option<Self> {
        let agrees = (self.bits ^ bits) & self.mask & mask == 0;
        agrees.then_some(Self { mask: self.mask | mask, bits: self.bits | bits })
    }
}

pub(super) struct Solver<'a> {
    form: &'a Form,
    instruction: &'a Instruction,
    reading: Reading,
}

impl<'a> Solver<'a> {
    pub fn new(form: &'a Form, instruction: &'a Instruction, reading: Reading) -> Self {
        Self { form, instruction, reading }
    }

    #[inline]
    pub fn solve(&self, offset: ByteOffset) -> Result<Word, Failure> {
        let Self { form, instruction, .. } = *self;
        let pairs = || form.terms.iter().zip(&instruction.terms);
        if form.terms.len() != instruction.terms.len() || pairs().any(|(a, b)| a.joint != b.joint) {
            return Err(Failure::Operands);
        }
        let mut word = Partial { mask: form.fixed_mask, bits: form.fixed_bits };
        for (index, (slot, term)) in pairs().enumerate() {
            if let Source::Field(field) = &slot.value {
                let bits = self.write(field, term.value, offset);
                word =
                    bits.and_then(|bits| word.with(field.bits.mask(), bits)).ok_or_else(|| {
                        if is_of_kind(field, term.value) {
                            Failure::Value(index)
                        } else {
                            Failure::Operands
                        }
                    })?;
            }
        }
        word = self.with_guard(word).ok_or(Failure::Guard)?;
        for &field in &instruction.unprinted {
            word = self.with_unprinted(word, field).ok_or(Failure::Unprinted(field.first_bit))?;
        }
        word.bits |= form.spare_defaults & !word.mask;
        let control = instruction.control.bits();
        word = control.and_then(|bits| word.with(Control::MASK, bits)).ok_or(Failure::Control)?;
        self.terms_from(0, word).ok_or(Failure::Combination)
    }

    #[inline]
    fn write(&self, field: &Field, value: Value, offset: ByteOffset) -> Option<u128> {
        field.write(value, offset).or_else(|| match (self.reading, field.kind) {
            (Reading::Lenient, FieldKind::Integer) => write_integer(field, value),
            (Reading::Lenient, FieldKind::Float(format)) => write_float(field, format, value),
            _ => None,
        })
    }

    fn with_guard(&self, word: Partial) -> Option<Partial> {
        match self.form.guard {
            Some(file) => word.with(Guard::MASK, self.instruction.guard.bits(file)?),
            None => self.instruction.guard.is_always().then_some(word),
        }
    }

    fn with_unprinted(
        &self,
        word: Partial,
        Unprinted { first_bit, value }: Unprinted,
    ) -> Option<Partial> {
        if let Some(spare) = self.form.spare.iter().find(|spare| spare.first_bit == first_bit) {
            let fits = value <= spare.bits.largest();
            return word.with(spare.bits.mask(), spare.bits.scatter(value)).filter(|_| fits);
        }
        let bit = 1u128.checked_shl(first_bit.into())? & self.form.choice_mask;
        word.with(bit, if value == 0 { 0 } else { bit }).filter(|_| bit != 0 && value <= 1)
    }

    fn terms_from(&self, index: usize, word: Partial) -> Option<Word> {
        let Some(slot) = self.form.terms.get(index) else {
            return self.modifiers_from(0, &self.instruction.modifiers, word);
        };
        let term = &self.instruction.terms[index];
        self.choose(&slot.prefix, word, |prefix, word| {
            (*prefix == term.prefix).then_some(())?;
            self.choose(&slot.suffix, word, |(suffix, _), word| {
                (*suffix == term.suffix).then_some(())?;
                let Source::List(values) = &slot.value else {
                    return self.terms_from(index + 1, word);
                };
                self.choose(values, word, |value, word| {
                    (*value == term.value).then_some(())?;
                    self.terms_from(index + 1, word)
                })
            })
        })
    }

    fn modifiers_from(&self, index: usize, wanted: &[Symbol], word: Partial) -> Option<Word> {
        let Some(lookup) = self.form.modifiers.get(index) else {
            return wanted.is_empty().then(|| self.allowed_from(0, word))?;
        };
        self.choose(lookup, word, |modifiers, word| {
            self.modifiers_from(index + 1, wanted.strip_prefix(&**modifiers)?, word)
        })
    }

    fn allowed_from(&self, index: usize, word: Partial) -> Option<Word> {
        let Some(lookup) = self.form.allowed.get(index) else { return Some(Word(word.bits)) };
        self.choose(lookup, word, |allowed, word| {
            allowed.then(|| self.allowed_from(index + 1, word))?
        })
    }

    /// Offers `next` each entry that the decided bits leave open, until it finds a word.
    #[inline]
    fn choose<T>(
        &self,
        lookup: &Lookup<T>,
        word: Partial,
        mut next: impl FnMut(&T, Partial) -> Option<Word>,
    ) -> Option<Word> {
        let (selector, entries) = match lookup {
            Lookup::Always(entry) => return next(entry, word),
            Lookup::Selected(list) => &**list,
        };
        let bits = &selector.bits;
        let open = bits.gather(Word(!word.mask));
        // The control and the fields decide most lookups, such as those for `.reuse`.
        if open == 0 && self.reading == Reading::Exact {
            return next(&entries[selector.index(Word(word.bits))], word);
        }
        let decided = bits.gather(Word(word.bits));
        let mask = word.mask | bits.mask();
        let own = selector.classes(Word(word.bits));
        let classes = match self.reading {
            Reading::Exact => own..own + 1,
            Reading::Lenient => 0..entries.len() >> bits.width(),
        };
        for class in classes {
            let mut subset = 0;
            loop {
                let entry = &entries[class << bits.width() | (decided | subset) as usize];
                let found = next(entry, Partial { mask, bits: word.bits | bits.scatter(subset) });
                if found.is_some() {
                    return found;
                }
                // The next subset of `open`, counting upwards.
                subset = subset.wrapping_sub(open) & open;
                if subset == 0 {
                    break;
                }
            }
        }
        None
    }
}

/// Takes a whole number in decimal, and one of 32 bits with either sign.
fn write_integer(field: &Field, value: Value) -> Option<u128> {
    let integer = match value {
        Value::Integer(integer) => Some(integer),
        Value::Float(decimal) => Some(decimal.to_f64() as i64)
            .filter(|&whole| whole as f64 == decimal.to_f64() && whole.unsigned_abs() < 1 << 53),
        _ => None,
    }?;
    let is_32_bits = i32::try_from(integer).is_ok() || u32::try_from(integer).is_ok();
    let wraps: &[i64] =
        if field.bits.width() == 32 && is_32_bits { &[0, 1 << 32, -1 << 32] } else { &[0] };
    let write =
        |wrap: &i64| field.write(Value::Integer(integer.checked_add(*wrap)?), ByteOffset(0));
    wraps.iter().find_map(write)
}

/// Rounds a number to `format`. An integer gives the bits of that format, or those of the field
/// where it holds only the upper ones.
fn write_float(field: &Field, format: FloatFormat, value: Value) -> Option<u128> {
    let write = |float| field.write(Value::Float(float), ByteOffset(0));
    let bits = match value {
        Value::Float(float) => return write(float.round(format)?),
        Value::Integer(bits) => u64::try_from(bits).ok()?,
        Value::Wide(bits) => bits,
        _ => return None,
    };
    let bits = if bits <= field.bits.largest() { bits << field.shift } else { bits };
    write(Float { format, bits })
}

fn is_of_kind(field: &Field, value: Value) -> bool {
    match (field.kind, value) {
        (FieldKind::Register(file), Value::Register(register)) => register.file == file,
        (FieldKind::Register(_), _) | (_, Value::Register(_) | Value::Name(_)) => false,
        (FieldKind::Target, Value::Float(_)) => false,
        _ => true,
    }
}
