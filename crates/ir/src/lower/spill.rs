//! Borrows live registers for new values, by keeping what they hold below the stack frame.
//!
//! This is the last resort, for kernels that already use all that their launch bounds allow.

use std::{ops::Range, rc::Rc};

use sass_common::ByteOffset;
use sass_isa::{
    Control, Instruction, Register, RegisterFile, Table,
    semantics::{Kind, Semantics, Space},
};

use super::emit;
use crate::{
    Error, Result,
    body::{Body, NewOp, Op},
    form::{Form, Shape},
};

pub const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);
const REGISTER_BYTES: u32 = 4;
const STACK_ALIGNMENT: u32 = 16;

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

/// The stack that one lowering may use. It starts below all that the code itself keeps under the
/// stack pointer, since an earlier pass's spills are ordinary code by now, and may be live anywhere.
#[derive(Clone, Copy)]
pub struct SpillArea {
    /// Bytes below the stack pointer.
    start: u32,
}

impl SpillArea {
    pub fn of(body: &Body) -> Self {
        let is_local = |it: Semantics| it.spaces().contains(Space::Local);
        let mut instruction = Instruction::default();
        let depth = |op: &Op| {
            emit::fill(body, op, &mut instruction);
            let address = instruction.addresses().next()?;
            let is_indexed = address.uniform.is_some_and(|it| {
                it.register().is_some_and(|register| register != register.file.constant())
            });
            let is_slot = address.base?.register() == Some(STACK_POINTER) && !is_indexed;
            u32::try_from(-address.offset).ok().filter(|_| is_slot)
        };
        let accesses = body.ops.iter().filter(|op| op.form.semantics.is_some_and(is_local));
        let deepest = accesses.filter_map(depth).max().unwrap_or(0);
        Self { start: deepest.next_multiple_of(STACK_ALIGNMENT) }
    }

    /// The address, without brackets, that lies this many bytes down in the area.
    pub fn address(self, bytes: u32) -> String {
        format!("{STACK_POINTER}+-{:#x}", self.start + bytes)
    }

    /// As [`address`](Self::address), as an operand.
    pub fn slot(self, bytes: u32) -> String {
        format!("[{}]", self.address(bytes))
    }

    /// By how much the stack must grow if `bytes` of the area are used. The part above the area
    /// counts again, since nothing says that whoever wrote that code also raised the stack size.
    pub fn extra_stack(self, bytes: u32) -> u32 {
        (self.start + bytes).next_multiple_of(STACK_ALIGNMENT)
    }
}

/// Saves and restores the register of each loan, and returns the bytes of stack that this takes.
pub fn save_and_restore(table: &Table, body: &mut Body, loans: &[Loan]) -> Result<u32> {
    let area = SpillArea::of(body);
    // For each word of the stack, the op from which it is free again.
    let mut free_from: Vec<usize> = Vec::new();
    let mut loans: Vec<_> = loans.iter().collect();
    loans.sort_by_key(|loan| loan.ops.start);
    let (mut restores, mut saves) = (Vec::new(), Vec::new());
    for Loan { register, ops } in loans {
        let word = free_from.iter().position(|&from| from <= ops.start).unwrap_or(free_from.len());
        free_from.resize(free_from.len().max(word + 1), 0);
        free_from[word] = ops.end;
        let place = area.slot((word as u32 + 1) * REGISTER_BYTES);
        saves.push(op(table, ops.start, &format!("STL {place}, {register}"))?);
        restores.push(op(table, ops.end, &format!("LDL {register}, {place}"))?);
    }
    // Where one loan ends and another begins, the first is settled first.
    restores.append(&mut saves);
    body.insert(restores);
    Ok(area.extra_stack(free_from.len() as u32 * REGISTER_BYTES))
}

fn op(table: &Table, before: usize, assembly: &str) -> Result<NewOp> {
    let instruction = table.assemble(assembly, Control::default(), ByteOffset(0));
    let instruction = instruction.map_err(Error::new)?;
    let shape = Shape::of(&instruction);
    let (form, runs) = (Rc::new(Form::read(&shape.spell())?), shape.runs().as_slice().into());
    Ok(NewOp { before, form, runs, reads: instruction.uses().collect() })
}
