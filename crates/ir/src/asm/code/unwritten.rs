//! Finds the registers that edited code reads and nothing writes, which are mostly typing mistakes.

use sass_analysis::{Code as _, Encoded, RegisterSet};
use sass_cubin::FunctionKind;
use sass_isa::{Instruction, Register, Table};

use super::Code;
use crate::asm::line::Line;

impl<'t> Code<'t> {
    /// Each register that is read and never written, with the first line that reads it. Those that
    /// `target` also leaves unwritten are left out, since a callee may write them. A device
    /// function has none, since its caller may write any.
    pub fn unwritten(
        &self,
        table: &Table,
        target: sass_cubin::Function,
    ) -> Vec<(&Line<'t>, Register)> {
        if target.kind() != FunctionKind::Kernel {
            return Vec::new();
        }
        let old = first_reads_of_unwritten(Encoded::new(table, target.code()), |_| true);
        let new =
            first_reads_of_unwritten(Encoded::new(table, &self.bytes), |it| !self.names.is_in(it));
        let new = new.into_iter().filter(|new| old.iter().all(|old| old.1 != new.1));
        new.map(|(index, register)| (&self.lines[index], register)).collect()
    }
}

/// Only the reads of the instructions whose index `counts` are looked at, and all writes.
fn first_reads_of_unwritten(
    code: Encoded,
    counts: impl Fn(usize) -> bool,
) -> Vec<(usize, Register)> {
    let (mut read, mut written) = (RegisterSet::default(), RegisterSet::default());
    let (mut firsts, mut scratch) = (Vec::new(), Instruction::default());
    for index in 0..code.count() {
        let Some(instruction) = code.instruction(index, &mut scratch) else { return Vec::new() };
        for register in instruction.uses().filter(|_| counts(index)) {
            firsts.extend((!read.contains(register)).then_some((index, register)));
            read.insert(register);
        }
        written.extend(instruction.defs());
    }
    firsts.retain(|&(_, register)| !written.contains(register));
    firsts
}
