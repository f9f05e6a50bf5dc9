//! Which control the word of an instruction can hold.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Table, Word};

use crate::op::{Op, Template};

/// For each bit of [`Control::reuse`], the index of the term of `instruction` that it flags.
pub fn reuse_slots(table: &Table, instruction: &Instruction) -> [Option<u8>; 4] {
    Form::of(table, instruction).reuse_slots
}

#[derive(Clone, Copy, Default)]
pub struct Form {
    pub reuse_slots: [Option<u8>; 4],
    pub takes_write_barrier: bool,
    pub takes_read_barrier: bool,
}

impl Form {
    /// An instruction that cannot be encoded takes nothing. The emitter says what is wrong with it.
    fn of(table: &Table, instruction: &Instruction) -> Self {
        let plain = Control::default();
        let instruction = Instruction { control: plain, ..instruction.clone() };
        let Ok(word) = table.encode(&instruction, ByteOffset(0)) else { return Self::default() };
        let with = |control: Control| {
            table.decode(Word(word.0 & !Control::MASK | control.bits()?), ByteOffset(0))
        };
        let flagged = |slot: usize| {
            let terms = with(Control { reuse: 1 << slot, ..plain })?.terms;
            terms.iter().position(|term| term.reuse.is_some()).map(|term| term as u8)
        };
        Self {
            reuse_slots: std::array::from_fn(flagged),
            takes_write_barrier: with(Control { write_barrier: Some(0), ..plain }).is_some(),
            takes_read_barrier: with(Control { read_barrier: Some(0), ..plain }).is_some(),
        }
    }
}

/// The form of each template that has been asked about.
pub struct Forms<'t> {
    table: &'t Table,
    known: FxHashMap<*const Template, Form>,
}

impl<'t> Forms<'t> {
    pub fn new(table: &'t Table) -> Self {
        Self { table, known: FxHashMap::default() }
    }

    pub fn of(&mut self, op: &Op) -> Form {
        let Some(template) = op.template() else { return Form::default() };
        *self.known.entry(Rc::as_ptr(template)).or_insert_with(|| {
            let mut instruction = Instruction::default();
            op.fill(template, &mut instruction);
            Form::of(self.table, &instruction)
        })
    }
}
