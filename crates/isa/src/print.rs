//! Instructions as NVIDIA's disassembler writes them.

mod buffer;

use std::fmt::{self, Write};

pub(crate) use self::buffer::Buffer;
use crate::{Guard, Instruction, Joint, Term, Value};

impl Instruction {
    /// Appends what [`Display`](fmt::Display) prints, faster.
    pub fn print(&self, text: &mut String) {
        let mut buffer = Buffer::new(text);
        buffer.guard(self.guard);
        buffer.symbol(self.row.mnemonic);
        for &modifier in &self.modifiers {
            buffer.marks(b".");
            buffer.symbol(modifier);
        }
        for (index, term) in self.terms.iter().enumerate() {
            match term.joint {
                Joint::Comma if index > 0 => buffer.marks(b", "),
                Joint::Comma | Joint::Space => buffer.marks(b" "),
                Joint::Plus => buffer.marks(b"+"),
                Joint::Bracket => {}
            }
            buffer.term(term);
        }
        buffer.end_line();
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        f.pad(&text)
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
        buffer.operand(*self);
        f.write_str(buffer.flush())
    }
}

impl Buffer<'_> {
    #[inline(always)]
    pub fn guard(&mut self, guard: Guard) {
        if !guard.is_always() {
            self.add_start(b"@!", 1 + u8::from(guard.negated));
            self.register(guard.predicate);
            self.marks(b" ");
        }
    }

    fn term(&mut self, term: &Term) {
        self.symbol(term.prefix);
        self.operand(term.value);
        match term.reuse.and_then(|at| term.suffix.split_at_checked(at.into())) {
            None => self.symbol(term.suffix),
            Some((before, after)) => self.flush().extend([before, ".reuse", after]),
        }
    }

    #[inline(always)]
    pub fn operand(&mut self, value: Value) {
        match value {
            Value::Register(register) => self.register(register),
            Value::Integer(integer) | Value::Target(integer) => {
                self.add_start(b"-", (integer < 0).into());
                self.hex(integer.unsigned_abs());
            }
            Value::Wide(bits) => self.hex(bits),
            Value::Float(float) => {
                let space = if float.is_spelt_out() { " " } else { "" };
                write!(self.flush(), "{float}{space}").expect("a string takes any text");
            }
            Value::Name(name) => self.symbol(name),
        }
    }

    #[inline]
    pub fn end_line(mut self) {
        let text = self.flush();
        if text.ends_with(' ') {
            text.pop();
        }
    }
}
