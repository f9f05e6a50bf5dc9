//! Instructions as NVIDIA's disassembler writes them.

mod buffer;

use std::{cell::RefCell, fmt, hash::BuildHasher};

use rustc_hash::FxBuildHasher;

pub(crate) use self::buffer::Buffer;
use crate::{Float, Guard, Instruction, Joint, Term, Value};

impl Instruction {
    /// Appends what [`Display`](fmt::Display) prints, faster.
    pub fn print(&self, text: &mut String) {
        let mut buffer = Buffer::new(text);
        buffer.instruction(self);
        buffer.flush();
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
    pub fn instruction(&mut self, instruction: &Instruction) {
        let start = self.position();
        self.guard(instruction.guard);
        self.symbol(instruction.row.mnemonic);
        for &modifier in &instruction.modifiers {
            self.marks(b".");
            self.symbol(modifier);
        }
        for (index, term) in instruction.terms.iter().enumerate() {
            match term.joint {
                Joint::Comma if index > 0 => self.marks(b", "),
                Joint::Comma | Joint::Space => self.marks(b" "),
                Joint::Plus => self.marks(b"+"),
                Joint::Bracket => {}
            }
            self.term(term);
        }
        self.trim_after(start);
    }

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
            Value::Float(float) => push_float(float, self.flush()),
            Value::Name(name) => self.symbol(name),
        }
    }
}

/// Caches the text, since printing twenty digits can take as long as ten lines do, and code repeats
/// its constants.
fn push_float(float: Float, text: &mut String) {
    const SLOTS: usize = 256;
    thread_local! {
        static RECENT: RefCell<Vec<Option<(Float, String)>>> = vec![None; SLOTS].into();
    }
    RECENT.with_borrow_mut(|recent| {
        let slot = &mut recent[FxBuildHasher.hash_one(float) as usize % SLOTS];
        slot.take_if(|(known, _)| *known != float);
        let space = if float.is_spelt_out() { " " } else { "" };
        text.push_str(&slot.get_or_insert_with(|| (float, format!("{float}{space}"))).1);
    });
}
