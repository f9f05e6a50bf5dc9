//! Chooses the registers of virtual ones. The compiler's values keep theirs.
//!
//! A live range within one region, which is a given block with all that probes have made of it, takes
//! registers that are dead there. The register count grows only where nothing below it is free. Where
//! it cannot grow, live registers are borrowed: spilled before the range, and restored after it.
//!
//! A longer live range takes registers that nothing else uses, which also carries it through calls.

mod budget;
mod pressure;
mod spill;

use std::ops::Range;

use index_vec::IndexVec;
use sass_analysis::RegisterSet;
use sass_isa::{Register, RegisterFile};
use smallvec::SmallVec;

pub use self::budget::{Budget, reservable_pair};
use self::{
    pressure::{Pressure, Region},
    spill::Spiller,
};
use crate::{
    assembler::Assembler,
    calls::CallGraph,
    error::{Cause, Error, Result, Shortage},
    frame::Frame,
    function::{BlockKind, Function, Virtual},
    in_flight::InFlight,
    op::{BlockId, Kind, Op, Reference, Reg, Role, VirtualId},
    registers::STACK_POINTER,
};

/// The registers that were chosen.
#[derive(Debug, Default)]
pub struct Assignment(IndexVec<VirtualId, Option<Register>>);

impl Assignment {
    /// The physical register behind `register`, unless it is a virtual one that no op has.
    pub fn get(&self, register: Reg) -> Option<Register> {
        match register {
            Reg::Physical(register) => Some(register),
            Reg::Virtual(id, nth) => Reg::Physical((*self.0.get(id)?)?).plus(nth).physical(),
        }
    }
}

struct LiveRange {
    register: Virtual,
    /// From the first op that has it to the last, as indices among all ops.
    ops: Range<usize>,
    /// For each operand of several registers: how far into the virtual register it starts, and the
    /// alignment that its first register needs.
    alignments: SmallVec<[(u8, u8); 2]>,
}

impl LiveRange {
    /// The lowest first register at which the range is aligned and lies wholly in `free`.
    fn fit(&self, free: RegisterSet) -> Option<Register> {
        let is_aligned = |first: Register| {
            self.alignments.iter().all(|&(nth, step)| first.index.wrapping_add(nth) % step == 0)
        };
        let mut firsts = free.iter().filter(|&it| it.file == self.register.file && is_aligned(it));
        firsts.find(|&first| self.registers(first).all(|it| free.contains(it)))
    }

    fn registers(&self, first: Register) -> impl Iterator<Item = Register> + use<> {
        (0..self.register.width).filter_map(move |nth| Reg::Physical(first).plus(nth).physical())
    }
}

/// Replaces each virtual register, and adds the spill code that this takes.
pub fn allocate(
    function: &mut Function,
    calls: &CallGraph,
    in_flight: &InFlight,
    budget: &Budget,
    assembler: &mut Assembler,
    frame: &mut Frame,
) -> Result<Assignment> {
    let ops: Vec<_> = function.ops().collect();
    let regions = Region::all(function);
    let mut ranges = live_ranges(function, &ops);
    ranges.sort_by_key(|(_, it)| (it.ops.start, it.ops.end, !it.register.file.is_predicate()));
    let region_of = |op: usize| regions.partition_point(|it| it.ops.end <= op);
    let (local, global): (Vec<_>, Vec<_>) = ranges.into_iter().partition(|(_, it)| {
        !it.register.crosses_blocks && region_of(it.ops.start) == region_of(it.ops.end - 1)
    });
    let mut allocator = Allocator {
        function,
        ops: &ops,
        budget,
        pressure: Pressure::new(function, calls, in_flight, budget),
        has_stack: frame.exists(),
        assignment: Assignment(function.virtuals.iter().map(|_| None).collect()),
    };
    for (id, range) in &global {
        let first =
            allocator.pressure.take_unused(|free| range.fit(free), |it| range.registers(it));
        allocator.assignment.0[*id] = Some(first.ok_or_else(|| allocator.exhausted(range, calls))?);
    }
    let (mut spiller, mut rest) = (Spiller::new(&ops, assembler, frame), &local[..]);
    for mut region in regions {
        let count = rest.partition_point(|(_, it)| it.ops.start < region.ops.end);
        let ranges = rest.split_off(..count).unwrap_or_default();
        if !ranges.is_empty() || region.blocks.len() > 1 {
            allocator.pressure.survey(&mut region)?;
        }
        // The scratch registers of a probe have one live range, and share their spill code.
        for group in ranges.chunk_by(|a, b| a.1.ops == b.1.ops) {
            allocator.take_local(group, &mut region, &mut spiller)?;
        }
    }

    let (assignment, spills) = (allocator.assignment, spiller.finish());
    for op in function.ops_mut() {
        for operand in op.operands.iter_mut().filter(|it| it.first.physical().is_none()) {
            operand.first = assignment.get(operand.first).map_or(operand.first, Reg::Physical);
            if operand.role != Role::Keep {
                op.scratch.insert(operand.origin);
            }
        }
    }
    function.insert(spills);
    Ok(assignment)
}

fn live_ranges(function: &Function, ops: &[&Op]) -> Vec<(VirtualId, LiveRange)> {
    let mut ranges: IndexVec<VirtualId, _> = function.virtuals.iter().map(|_| None).collect();
    for (index, op) in ops.iter().enumerate() {
        for operand in &op.operands {
            let Reg::Virtual(id, nth) = operand.first else { continue };
            let (register, alignments) = (function.virtuals[id], SmallVec::new());
            let range =
                ranges[id].get_or_insert(LiveRange { register, ops: index..index, alignments });
            range.ops.end = index + 1;
            let alignment = (nth, if operand.count == 2 { 2 } else { 4 });
            if operand.count > 1 && !range.alignments.contains(&alignment) {
                range.alignments.push(alignment);
            }
        }
    }
    ranges.into_iter_enumerated().filter_map(|(id, range)| Some((id, range?))).collect()
}

struct Allocator<'a> {
    function: &'a Function<'a>,
    ops: &'a [&'a Op],
    budget: &'a Budget,
    pressure: Pressure<'a>,
    has_stack: bool,
    assignment: Assignment,
}

impl Allocator<'_> {
    /// Allocates a group of virtual registers that are live over the same ops, predicates first.
    fn take_local(
        &mut self,
        group: &[(VirtualId, LiveRange)],
        region: &mut Region,
        spiller: &mut Spiller,
    ) -> Result<()> {
        let ops = group[0].1.ops.clone();
        let choices = self.pressure.choices(region, ops.clone());
        let may_borrow = self.has_stack && self.can_spill_around(ops.clone());
        let mut taken = RegisterSet::default();
        let take = |range: &LiveRange, taken: &mut RegisterSet| {
            let borrowed = choices.borrowed.iter().filter(|_| may_borrow);
            let first = choices.free.iter().chain(borrowed).find_map(|&it| range.fit(it - *taken));
            first.inspect(|&first| taken.extend(range.registers(first)))
        };
        let mut carrier = None;
        for (id, range) in group {
            let first = take(range, &mut taken).ok_or_else(|| self.shortage(range))?;
            self.assignment.0[*id] = Some(first);
            carrier = carrier.or(Some(first).filter(|it| it.file == RegisterFile::General));
        }
        // A predicate reaches the stack through a general register.
        if carrier.is_none() && !(taken - choices.dead).is_empty() {
            let register = Virtual { file: RegisterFile::General, width: 1, crosses_blocks: false };
            let range = LiveRange { register, ops: ops.clone(), alignments: SmallVec::new() };
            carrier = Some(take(&range, &mut taken).ok_or_else(|| self.shortage(&range))?);
        }
        region.occupy(ops.clone(), taken);
        carrier.map_or(Ok(()), |carrier| spiller.borrow(ops, taken - choices.dead, carrier))
    }

    /// Whether a register that is spilled before `ops` is sure to be restored: every path must come
    /// to their end, with the stack pointer unchanged.
    fn can_spill_around(&self, ops: Range<usize>) -> bool {
        let ops = &self.ops[ops];
        let is_probe = ops.last().is_some_and(|op| matches!(op.kind, Kind::Release));
        let is_given = |block: BlockId| self.function.blocks[block].kind == BlockKind::Given;
        let leaves = |op: &Op| matches!(op.reference, Some(Reference::Block(it)) if is_given(it));
        let ends_block = ops.last().is_some_and(|op| {
            matches!(op.kind, Kind::End) || op.semantics().is_some_and(|it| it.transfers_control())
        });
        let is_obstacle = |op: &&Op| {
            op.is_call_or_return()
                || (op.has_code() && op.effects().writes.contains(STACK_POINTER))
                || (leaves(op) && !is_probe)
        };
        !ends_block && !ops.iter().any(is_obstacle)
    }

    fn exhausted(&self, range: &LiveRange, calls: &CallGraph) -> Error {
        match self.budget.is_kernel && calls.calls_out {
            true => self.error(range, Shortage::CallsOut),
            false => self.shortage(range),
        }
    }

    fn shortage(&self, range: &LiveRange) -> Error {
        let shortage = match range.register.file {
            _ if !self.budget.is_kernel => Shortage::DeviceFunction,
            RegisterFile::General => Shortage::LaunchBounds(self.budget.limit),
            _ => Shortage::AllInUse,
        };
        self.error(range, shortage)
    }

    fn error(&self, range: &LiveRange, shortage: Shortage) -> Error {
        self.ops[range.ops.start].error(Cause::NoRegister(range.register.file, shortage))
    }
}
