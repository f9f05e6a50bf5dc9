//! Instructions as NVIDIA's disassembler writes them.

mod buffer;

use std::fmt::{self, Write};

use self::buffer::Buffer;
use crate::{Guard, Instruction, Joint, Symbol, Term, Value};

impl Instruction {
    /// Appends what [`Display`](fmt::Display) prints, faster.
    pub fn print(&self, text: &mut String) {
        let (modifiers, terms) = (self.modifiers.iter().copied(), self.terms.iter().copied());
        print_parts(self.guard, self.row.mnemonic, modifiers, terms, text);
    }
}

/// Appends the instruction that has these parts.
#[inline(always)]
pub(crate) fn print_parts(
    guard: Guard,
    mnemonic: Symbol,
    modifiers: impl Iterator<Item = Symbol>,
    terms: impl Iterator<Item = Term>,
    text: &mut String,
) {
    let mut buffer = Buffer::new(text);
    if !guard.is_always() {
        if guard.negated {
            buffer.marks(b"@!")
        } else {
            buffer.marks(b"@")
        }
        buffer.register(guard.predicate);
        buffer.marks(b" ");
    }
    buffer.symbol(mnemonic);
    modifiers.for_each(|modifier| {
        buffer.marks(b".");
        buffer.symbol(modifier);
    });
    for (index, term) in terms.enumerate() {
        match term.joint {
            Joint::Comma if index > 0 => buffer.marks(b", "),
            Joint::Comma | Joint::Space => buffer.marks(b" "),
            Joint::Plus => buffer.marks(b"+"),
            Joint::Bracket => {}
        }
        term.print(&mut buffer);
    }
    if buffer.flush().ends_with(' ') {
        text.pop();
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        f.pad(&text)
    }
}

impl Term {
    #[inline(always)]
    fn print(&self, buffer: &mut Buffer<'_>) {
        buffer.symbol(self.prefix);
        self.value.print(buffer);
        if matches!(self.value, Value::Float(float) if float.is_spelt_out()) {
            buffer.marks(b" ");
        }
        match self.reuse.and_then(|at| self.suffix.split_at_checked(at.into())) {
            None => buffer.symbol(self.suffix),
            Some((_, "")) => {
                buffer.symbol(self.suffix);
                buffer.marks(b".reuse");
            }
            Some((before, after)) => buffer.flush().extend([before, ".reuse", after]),
        }
    }
}

impl Value {
    #[inline(always)]
    fn print(self, buffer: &mut Buffer<'_>) {
        match self {
            Self::Register(register) => buffer.register(register),
            Self::Integer(integer) | Self::Target(integer) => {
                if integer < 0 {
                    buffer.marks(b"-");
                }
                buffer.hex(integer.unsigned_abs());
            }
            Self::Wide(bits) => buffer.hex(bits),
            Self::Float(float) => {
                write!(buffer.flush(), "{float}").expect("a string takes any text")
            }
            Self::Name(name) => buffer.symbol(name),
        }
    }
}

impl fmt::Display for Value {
    /// `{:#}` keeps the payload of a NaN, so that [`parse_terms`](crate::parse_terms) gives the
    /// same bits back.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Float(float) = self {
            return float.fmt(f);
        }
        let mut text = String::new();
        let mut buffer = Buffer::new(&mut text);
        self.print(&mut buffer);
        f.write_str(buffer.flush())
    }
}
