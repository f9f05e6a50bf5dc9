//! The code that keeps borrowed registers in stack slots.

use std::ops::Range;

use sass_analysis::RegisterSet;
use sass_isa::Register;

use crate::{
    assembler::Assembler,
    error::Result,
    frame::Frame,
    op::{Kind, Op, Reg, Scratch},
    registers::{GENERAL, PREDICATES},
};

const REGISTER_BYTES: u32 = 4;

pub struct Spiller<'a, 't> {
    ops: &'a [&'a Op],
    assembler: &'a mut Assembler<'t>,
    frame: &'a mut Frame,
    /// Each slot so far, with the index of the op from which it is free again.
    slots: Vec<(i32, usize)>,
    /// New ops, each with the index of the op that it goes before.
    saves: Vec<(usize, Op)>,
    restores: Vec<(usize, Op)>,
}

impl<'a, 't> Spiller<'a, 't> {
    pub fn new(ops: &'a [&'a Op], assembler: &'a mut Assembler<'t>, frame: &'a mut Frame) -> Self {
        let (slots, saves, restores) = Default::default();
        Self { ops, assembler, frame, slots, saves, restores }
    }

    /// Frees `registers` during `ops`. Predicates pass through `carrier`, which is free by then.
    ///
    /// Calls must come in the order in which their ranges start.
    pub fn borrow(
        &mut self,
        ops: Range<usize>,
        registers: RegisterSet,
        carrier: Register,
    ) -> Result<()> {
        let (mut saves, mut restores) = (Vec::new(), Vec::new());
        for register in (registers & *GENERAL).iter() {
            let slot = self.slot(&ops);
            saves.push(self.op("STL [A0], T0", register, slot)?);
            restores.push(self.op("LDL T0, [A0]", register, slot)?);
        }
        let mask = (registers & *PREDICATES).iter().fold(0u8, |mask, it| mask | 1 << it.index);
        if mask != 0 {
            let slot = self.slot(&ops);
            saves.push(self.op(&format!("P2R T0, PR, RZ, {mask:#x}"), carrier, 0)?);
            saves.push(self.op("STL [A0], T0", carrier, slot)?);
            restores.insert(0, self.op("LDL T0, [A0]", carrier, slot)?);
            restores.insert(1, self.op(&format!("R2P PR, T0, {mask:#x}"), carrier, 0)?);
        }
        // A probe ends once on each of its paths.
        let is_release = |&index: &usize| matches!(self.ops[index].kind, Kind::Release);
        let is_probe = is_release(&(ops.end - 1));
        let ends =
            ops.clone().filter(|it| if is_probe { is_release(it) } else { it + 1 == ops.end });
        let Op { position, origin, .. } = *self.ops[ops.start];
        let beside = |op: &Op| Op { position, origin, ..op.clone() };
        self.saves.extend(saves.iter().map(|op| (ops.start, beside(op))));
        for end in ends {
            self.restores.extend(restores.iter().map(|op| (end + 1, beside(op))));
        }
        Ok(())
    }

    fn slot(&mut self, ops: &Range<usize>) -> i32 {
        let free = self.slots.iter().position(|&(_, free_from)| free_from <= ops.start);
        let nth = free.unwrap_or_else(|| {
            self.slots.push((self.frame.allocate(REGISTER_BYTES), 0));
            self.slots.len() - 1
        });
        self.slots[nth].1 = ops.end;
        self.slots[nth].0
    }

    fn op(&mut self, line: &str, register: Register, slot: i32) -> Result<Op> {
        let op = self.assembler.op(line)?.bind(&[Some(Reg::Physical(register))], slot)?;
        Ok(Op { scratch: Scratch::ALL, ..op })
    }

    /// Where one range ends and another begins, the first is restored before the second is saved.
    pub fn finish(mut self) -> Vec<(usize, Op)> {
        self.restores.append(&mut self.saves);
        self.restores
    }
}
