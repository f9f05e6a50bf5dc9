//! Instructions as NVIDIA's disassembler writes them.

use std::fmt::{self, Write};

use crate::{Guard, Instruction, Joint, Register, Term, Value};

impl Instruction {
    /// Appends what [`Display`](fmt::Display) prints, faster.
    pub fn print(&self, text: &mut String) {
        if !self.guard.is_always() {
            self.guard.print(text);
            text.push(' ');
        }
        text.push_str(&self.row.mnemonic);
        for modifier in &self.modifiers {
            text.push('.');
            text.push_str(modifier);
        }
        for (index, term) in self.terms.iter().enumerate() {
            match term.joint {
                Joint::Comma if index > 0 => text.push_str(", "),
                Joint::Comma | Joint::Space => text.push(' '),
                Joint::Plus => text.push('+'),
                Joint::Bracket => {}
            }
            term.print(text);
        }
        if text.ends_with(' ') {
            text.pop();
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.print(&mut text);
        f.pad(&text)
    }
}

impl Guard {
    fn print(self, text: &mut String) {
        text.push('@');
        if self.negated {
            text.push('!');
        }
        print_register(self.predicate, text);
    }
}

impl Term {
    fn print(&self, text: &mut String) {
        // Most terms have no marks, and copying nothing still costs a call.
        if !self.prefix.is_empty() {
            text.push_str(&self.prefix);
        }
        self.value.print(text);
        if matches!(self.value, Value::Float(float) if float.is_spelt_out()) {
            text.push(' ');
        }
        match self.reuse.and_then(|at| self.suffix.split_at_checked(at.into())) {
            Some((before, after)) => text.extend([before, ".reuse", after]),
            None if self.suffix.is_empty() => {}
            None => text.push_str(&self.suffix),
        }
    }
}

impl Value {
    fn print(self, text: &mut String) {
        match self {
            Self::Register(register) => print_register(register, text),
            Self::Integer(integer) | Self::Target(integer) => {
                if integer < 0 {
                    text.push('-');
                }
                print_hex(integer.unsigned_abs(), text);
            }
            Self::Wide(bits) => print_hex(bits, text),
            Self::Float(float) => write!(text, "{float}").expect("a string takes any text"),
            Self::Name(name) => text.push_str(&name),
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
        self.print(&mut text);
        f.write_str(&text)
    }
}

// `core::fmt` would take most of a listing's time, so the two commonest values bypass it.

fn print_register(register: Register, text: &mut String) {
    if register.file.is_uniform() {
        text.push('U');
    }
    text.push(if register.file.is_predicate() { 'P' } else { 'R' });
    if register.is_constant() {
        return text.push(if register.file.is_predicate() { 'T' } else { 'Z' });
    }
    for unit in [100, 10, 1] {
        if register.index >= unit || unit == 1 {
            text.push(char::from(b'0' + register.index / unit % 10));
        }
    }
}

fn print_hex(number: u64, text: &mut String) {
    text.push_str("0x");
    for digit in (0..=(number | 1).ilog2() / 4).rev() {
        text.push(char::from(b"0123456789abcdef"[(number >> (4 * digit)) as usize & 0xf] & 0x7f));
    }
}
