//! Borrows live registers for new values, by keeping what they hold below the stack frame.
//!
//! This is the last resort, for kernels that already use all that their launch bounds allow.

use std::{ops::Range, rc::Rc};

use sass_common::ByteOffset;
use sass_isa::{Control, Register, RegisterFile, Table, semantics::Kind};

use crate::{
    Error, Result,
    body::{Body, NewOp, Op},
    form::{Form, Shape},
};

pub const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);
const REGISTER_BYTES: usize = 4;
const STACK_ALIGNMENT: usize = 16;

/// A register that holds a new value during some ops of one block.
pub struct Loan {
    pub register: Register,
    pub ops: Range<usize>,
}

/// The index of the first op that can rely on the stack pointer, if any can.
///
/// A device function is given one. A kernel loads it from a constant, and then only adjusts it.
pub fn stack_from(body: &Body, is_kernel: bool) -> Option<usize> {
    if !is_kernel {
        return Some(0);
    }
    let names = |values| body.registers(values).any(|register| register == STACK_POINTER);
    let is_writer = |op: &Op| op.form.kind.has_code() && names(body.results(op));
    let mut writers = body.ops.iter().enumerate().filter(|(_, op)| is_writer(op));
    let (first, load) = writers.next()?;
    let reads_constant = load.form.template.terms.iter().any(|term| term.prefix == "c[");
    let adjusts = |op: &Op| names(body.operands(op)) || op.form.is(Kind::Call);
    let is_sound = reads_constant && body.blocks[0].ops.contains(&first) && !load.form.is_guarded();
    (is_sound && writers.all(|(_, op)| adjusts(op))).then_some(first + 1)
}

/// Saves and restores the register of each loan, and returns the bytes of stack that this takes.
pub fn save_and_restore(table: &Table, body: &mut Body, loans: &[Loan]) -> Result<u32> {
    // For each word of the stack, the op from which it is free again.
    let mut free_from: Vec<usize> = Vec::new();
    let mut loans: Vec<_> = loans.iter().collect();
    loans.sort_by_key(|loan| loan.ops.start);
    let (mut restores, mut saves) = (Vec::new(), Vec::new());
    for Loan { register, ops } in loans {
        let word = free_from.iter().position(|&from| from <= ops.start).unwrap_or(free_from.len());
        free_from.resize(free_from.len().max(word + 1), 0);
        free_from[word] = ops.end;
        let place = below(((word + 1) * REGISTER_BYTES) as u32);
        saves.push(op(table, ops.start, &format!("STL {place}, {register}"))?);
        restores.push(op(table, ops.end, &format!("LDL {register}, {place}"))?);
    }
    // Where one loan ends and another begins, the first is settled first.
    restores.append(&mut saves);
    body.insert(restores);
    Ok((free_from.len() * REGISTER_BYTES).next_multiple_of(STACK_ALIGNMENT) as u32)
}

/// The operand for a place this many bytes below the stack frame.
pub fn below(bytes: u32) -> String {
    format!("[{STACK_POINTER}+-{bytes:#x}]")
}

fn op(table: &Table, before: usize, assembly: &str) -> Result<NewOp> {
    let instruction = table.assemble(assembly, Control::default(), ByteOffset(0));
    let instruction = instruction.map_err(Error::new)?;
    let shape = Shape::of(&instruction);
    let (form, runs) = (Rc::new(Form::read(&shape.spell())?), shape.runs().as_slice().into());
    Ok(NewOp { before, form, runs, reads: instruction.uses().collect() })
}
