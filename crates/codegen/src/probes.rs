//! Turns the text of probes into ops and blocks.
//!
//! A probe's code runs in line, on virtual registers. Its handler and the routines are cold blocks.
//! A warp goes there as a whole or not at all, so a handler makes no threads diverge, and the
//! barriers, shuffles and uniform registers around it work as before.

mod text;

use std::rc::Rc;

use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_isa::{Guard, Origin, Register, RegisterFile, semantics};
use smallvec::SmallVec;

use self::text::Line;
use crate::{
    assembler::{Assembler, FIRST_PREDICATE, GROUP, PLACEHOLDERS},
    error::{Cause, Result},
    frame::Frame,
    function::{BlockKind, Builder, Function},
    in_flight::is_warpgroup_operation,
    op::{BlockId, Kind, Op, Operand, Reference, Reg, Role, Scratch, Template},
    original::Original,
    registers::{PREDICATES, UNIFORM, general, union},
};

/// A routine may use the registers below this but for the stack pointer, unless it asks for more.
const ROUTINE_REGISTERS: u8 = 22;
const ARGUMENT_BYTES: u32 = 32;

/// The code that is to be added to a function. "Probes" in the guide to writing a pass describes it.
#[derive(Debug, Default)]
pub struct Probes<'a> {
    /// By the [position](Op::position) of their op.
    pub at: FxHashMap<u32, &'a [Probe]>,
    /// What they can call.
    pub routines: &'a [Routine],
    /// The registers that they alone touch.
    pub reserved: RegisterSet,
}

/// Code that runs beside an op.
#[derive(Debug)]
pub struct Probe {
    /// Where it runs.
    pub side: Side,
    /// What runs in line.
    pub code: String,
    /// What the warp runs if the code sets `Q0`. An op has one at most, before it.
    pub handler: Option<String>,
}

/// Where something goes, seen from an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Just before it, so that a jump to the op runs this first.
    Before,
    /// Just after it.
    After,
}

/// Code that probes share.
#[derive(Debug)]
pub struct Routine {
    /// What they call it by.
    pub name: String,
    /// Its text.
    pub code: String,
}

impl Probes<'_> {
    /// The registers that routines save and overwrite.
    pub(crate) fn window(&self) -> RegisterSet {
        general(0..self.routine_registers())
    }

    fn routine_registers(&self) -> u8 {
        let count = |it: &Routine| text::registers(&it.code).0.max(ROUTINE_REGISTERS);
        self.routines.iter().map(count).max().unwrap_or(0)
    }
}

pub fn expand<'t>(
    function: &mut Function<'t>,
    probes: &Probes,
    original: &Original,
    assembler: &mut Assembler<'t>,
    frame: &mut Frame,
) -> Result<()> {
    if probes.at.is_empty() {
        return Ok(());
    }
    let unused = *UNIFORM - union(function.ops().map(|op| op.effects().all()));
    let (mut builder, given) = Builder::new(function);
    let entry = |it: &'_ Routine| (it.name.clone(), builder.new_block(BlockKind::Cold));
    let routines = probes.routines.iter().map(entry).collect();
    let [arguments, link, verdict] = [ARGUMENT_BYTES, 8, 4].map(|bytes| frame.allocate(bytes));
    let (scratch, labels, skippable) = Default::default();
    let mut expander = Expander {
        builder,
        assembler,
        original,
        given_blocks: given.len(),
        routines,
        slots: Slots { arguments, link, verdict },
        scratch,
        labels,
        skippable,
        writable: None,
    };
    given.into_iter().try_for_each(|block| expander.block(block, probes))?;

    // Routines call nothing, so all can save their registers in the same slots.
    let pairs = (0..probes.routine_registers()).step_by(2);
    let saves: Vec<_> = pairs.map(|_| frame.allocate(8)).collect();
    expander.writable = Some((probes.window() - general(1..2)) | (*PREDICATES - *UNIFORM) | unused);
    for Routine { name, code } in probes.routines {
        let in_routine = |it: crate::Error| Cause::InRoutine(name.clone(), it.cause.into());
        expander.routine(name, code, &saves).map_err(in_routine)?;
    }
    Ok(())
}

/// The instruction of `template` under the guard `@!P0`, where `P0` stands for any predicate.
fn unless_skipped(template: &Template) -> sass_isa::Instruction {
    let guard = Guard { predicate: Register::new(RegisterFile::Predicate, 0), negated: true };
    sass_isa::Instruction { guard, ..template.instruction.clone() }
}

/// The stack slots through which probes and routines talk.
struct Slots {
    /// `[A0]` to `[A7]`.
    arguments: i32,
    /// The caller's R2 and R3, which carry the return address and the number.
    link: i32,
    verdict: i32,
}

struct Expander<'a, 'f, 't> {
    builder: Builder<'f, 't>,
    assembler: &'a mut Assembler<'t>,
    original: &'a Original<'a>,
    given_blocks: usize,
    routines: FxHashMap<String, BlockId>,
    slots: Slots,
    /// The virtual register of each placeholder that the current probe has.
    scratch: [Option<Reg>; PLACEHOLDERS.len()],
    /// The block of each label of the current text, and whether that has been begun.
    labels: FxHashMap<String, (BlockId, bool)>,
    /// For the address of a template, the same under a negated guard.
    skippable: FxHashMap<*const Template, Rc<Template>>,
    /// In a routine, the registers that are saved around it or that nothing else uses.
    writable: Option<RegisterSet>,
}

impl Expander<'_, '_, '_> {
    fn block(&mut self, id: BlockId, probes: &Probes) -> Result<()> {
        let block = &mut self.builder.function.blocks[id];
        let (ops, successors) = (std::mem::take(&mut block.ops), block.successors.clone());
        self.builder.begin(id);
        for op in ops {
            match probes.at.get(&op.position) {
                Some(probes) => self.surround(&op, probes).map_err(|it| op.error(it.cause))?,
                None => self.builder.keep(op),
            }
        }
        self.builder.end(&successors);
        Ok(())
    }

    fn surround(&mut self, op: &Op, probes: &[Probe]) -> Result<()> {
        self.builder.anchor = (op.position, op.origin);
        let plain = |side| probes.iter().filter(move |it| it.side == side && it.handler.is_none());
        plain(Side::Before).try_for_each(|probe| self.probe(&probe.code, Some(op)))?;
        match probes.iter().find_map(|it| Some((&it.code, it.handler.as_ref()?))) {
            Some((code, handler)) => self.gate(op, code, handler)?,
            None => self.builder.keep(op.clone()),
        }
        plain(Side::After).try_for_each(|probe| self.probe(&probe.code, None))
    }

    fn probe(&mut self, code: &str, next: Option<&Op>) -> Result<()> {
        let code = text::parse(code, self.assembler)?;
        self.open(&[&code], next)?;
        self.write(&code)?;
        self.close();
        Ok(())
    }

    /// Writes `code`, and a branch to a cold copy of `op` behind `handler` for a warp in which it sets `Q0`.
    fn gate(&mut self, op: &Op, code: &str, handler: &str) -> Result<()> {
        let [code, vote, handler] =
            [code, "VOTE.ANY Q1, Q0", handler].map(|it| text::parse(it, self.assembler));
        let (code, vote, handler) = (code?, vote?, handler?);
        let [cold, hot, back] =
            [BlockKind::Cold, BlockKind::Hot, BlockKind::Hot].map(|it| self.builder.new_block(it));
        self.open(&[&code, &vote, &handler], Some(op))?;
        self.write(&code)?;
        self.write(&vote)?;
        let branch = self.branch("@Q1", cold)?;
        self.builder.push(branch);
        self.builder.end(&[cold, hot]);

        self.builder.begin(cold);
        self.write(&handler)?;
        match self.is_for_whole_warp(op) {
            true => self.pass_over(&vote, hot)?,
            false => self.repeat(op)?,
        }
        self.close();
        let branch = self.branch("", back)?;
        self.builder.push(branch);
        self.builder.end(&[back]);

        self.builder.begin(hot);
        self.close();
        self.builder.keep(op.clone());
        self.builder.fall_into(back);
        // The op now stands on two paths, so a live range that it ends must last until they meet.
        if op.operands.iter().any(|it| it.first.physical().is_none()) {
            self.builder.push(Op { operands: op.operands.clone(), ..Op::new(Kind::Anchor, 0) });
        }
        Ok(())
    }

    /// Starts a probe that consists of `texts`, and gives it its scratch registers.
    fn open(&mut self, texts: &[&[Line]], next: Option<&Op>) -> Result<()> {
        let mut widths = [0; PLACEHOLDERS.len()];
        let ops = texts.iter().copied().flatten().flat_map(Line::ops);
        for operand in ops.flat_map(|op| &op.operands) {
            if let Reg::Virtual(id, nth) = operand.first {
                widths[id.index()] = widths[id.index()].max(nth + operand.count);
            }
        }
        if widths.iter().any(|&width| width > GROUP) {
            return Err(Cause::NoSuchScratch.into());
        }
        self.scratch = std::array::from_fn(|nth| {
            let (file, width) = (PLACEHOLDERS[nth], widths[nth]);
            let width = if file.is_predicate() { width } else { width.next_multiple_of(2) };
            let add = || self.builder.function.add_virtual(file, width, false);
            (width > 0).then(add).map(|id| Reg::Virtual(id, 0))
        });
        self.mark_scratch(Kind::Define, Role::Write);
        if let Some(op) = next.filter(|op| !op.is_call_or_return()) {
            let is_intact = op.is_intact && !op.is(semantics::Kind::Tensor);
            let operands = op.operands.clone();
            self.builder.push(Op { operands, is_intact, ..Op::new(Kind::Anchor, 0) });
        }
        Ok(())
    }

    /// Ends a probe on one of its paths.
    fn close(&mut self) {
        self.mark_scratch(Kind::Release, Role::Read);
    }

    fn mark_scratch(&mut self, kind: Kind, role: Role) {
        let virtuals = &self.builder.function.virtuals;
        let operand = |&first: &Reg| match first {
            Reg::Virtual(id, _) => {
                Some(Operand { first, count: virtuals[id].width, role, origin: Origin::Implicit })
            }
            Reg::Physical(_) => None,
        };
        let operands = self.scratch.iter().flatten().filter_map(operand).collect();
        self.builder.push(Op { operands, ..Op::new(kind, 0) });
    }

    /// Writes one text, whose labels are its own.
    fn write(&mut self, lines: &[Line]) -> Result<()> {
        let mut rejoins = Vec::new();
        lines.iter().try_for_each(|line| self.line(line, &mut rejoins))?;
        while let Some(rest) = rejoins.pop() {
            let branch = self.branch("", rest)?;
            self.builder.push(branch);
            self.builder.end(&[rest]);
            self.builder.begin(rest);
        }
        let missing =
            self.labels.drain().filter(|(_, (_, is_begun))| !is_begun).map(|it| it.0).min();
        missing.map_or(Ok(()), |name| Err(Cause::MissingLabel(name).into()))
    }

    /// `rejoins` gets the block in which the code goes on after a cold part.
    fn line(&mut self, line: &Line, rejoins: &mut Vec<BlockId>) -> Result<()> {
        match line {
            Line::Plain(text, op) => {
                let op = self.bind(op, self.slots.arguments)?;
                if self.writable.is_some_and(|saved| !(op.effects().writes - saved).is_empty()) {
                    return Err(Cause::UnsavedRegister(text.to_string()).into());
                }
                match op.is(semantics::Kind::Exit) {
                    true => self.builder.split(op, None),
                    false => self.builder.push(op),
                }
            }
            Line::Label(name) => {
                let (block, is_begun) = self.label(name);
                let block = *block;
                if std::mem::replace(is_begun, true) {
                    return Err(Cause::RepeatedLabel(name.to_string()).into());
                }
                self.builder.fall_into(block);
            }
            Line::Branch(branch, name) => {
                let target = self.label(name).0;
                let reference = Some(Reference::Block(target));
                self.builder.split(Op { reference, ..self.bind(branch, 0)? }, Some(target));
            }
            Line::Naming(op, name) => {
                let target = self.label(name).0;
                let op = Op { reference: Some(Reference::Block(target)), ..self.bind(op, 0)? };
                if op.is(semantics::Kind::Branch) {
                    // An operand or a modifier may make it conditional, though it has no guard.
                    let next = self.builder.new_neighbour();
                    self.builder.push(op);
                    self.builder.end(&[target, next]);
                    self.builder.begin(next);
                } else {
                    self.builder.push(op);
                }
            }
            Line::Cold(branch) => {
                let (cold, rest) =
                    (self.builder.new_block(BlockKind::Cold), self.builder.new_neighbour());
                let reference = Some(Reference::Block(cold));
                self.builder.push(Op { reference, ..self.bind(branch, 0)? });
                self.builder.end(&[cold, rest]);
                self.builder.begin(cold);
                rejoins.push(rest);
            }
            Line::Leave { stay, target } => self.leave(stay, *target)?,
            Line::Call { routine, ops: [number, verdict] } => {
                self.call(routine, number, verdict)?
            }
        }
        Ok(())
    }

    fn label(&mut self, name: &str) -> &mut (BlockId, bool) {
        self.labels.entry(name.into()).or_insert_with(|| (self.builder.new_neighbour(), false))
    }

    fn bind(&self, op: &Op, slot: i32) -> Result<Op> {
        let mut op = op.bind(&self.scratch, slot)?;
        if self.writable.is_some() {
            // A routine puts back all that it overwrites, but for uniform registers, which are its own.
            op.scratch = Scratch::ALL;
            let is_uniform = |it: &&Operand| it.registers().any(|it| it.file.is_uniform());
            op.operands.iter().filter(is_uniform).for_each(|it| op.scratch.remove(it.origin));
        }
        Ok(op)
    }

    fn assemble(&mut self, line: &str) -> Result<Op> {
        self.assembler.op(line)?.bind(&self.scratch, 0)
    }

    fn branch(&mut self, guard: &str, target: BlockId) -> Result<Op> {
        let op = self.assemble(format!("{guard} BRA 0x0").trim_start())?;
        Ok(Op { reference: Some(Reference::Block(target)), ..op })
    }

    /// Appends a line of a call or of a routine's frame. Its `[A0]` is at `slot`.
    fn internal(&mut self, line: &str, slot: i32, reference: Option<Reference>) -> Result<()> {
        let op = self.assembler.op(line)?.bind(&[], slot)?;
        self.builder.push(Op {
            scratch: Scratch::ALL,
            reference: reference.or(op.reference),
            ..op
        });
        Ok(())
    }

    /// Branches to one of the function's own blocks, but for the threads that take `stay`.
    fn leave(&mut self, stay: &Op, target: usize) -> Result<()> {
        if target >= self.given_blocks || self.writable.is_some() {
            return Err(Cause::MissingLabel(format!("^bb{target}")).into());
        }
        let (target, rest) = (BlockId::new(target), self.builder.new_neighbour());
        let reference = Some(Reference::Block(rest));
        self.builder.split(Op { reference, ..self.bind(stay, 0)? }, Some(rest));
        self.close();
        // The compiler has placed no waits in the target for what is in flight here.
        self.builder.mark(Kind::Flush);
        let branch = self.branch("", target)?;
        self.builder.push(branch);
        self.builder.end(&[target]);
        self.builder.begin(rest);
        Ok(())
    }

    /// The return address goes in R2 and the number in R3, and the verdict comes back in a slot.
    fn call(&mut self, routine: &str, number: &Op, verdict: &Op) -> Result<()> {
        let entry = self.routines.get(routine).filter(|_| self.writable.is_none());
        let entry = *entry.ok_or_else(|| Cause::MissingRoutine(routine.into()))?;
        let (back, link) = (self.builder.function.add_label(), self.slots.link);
        let [mut number, mut verdict] = [self.bind(number, 0)?, self.bind(verdict, 0)?];
        number.scratch.insert(text::NUMBER_TERM);
        verdict.scratch.insert(text::VERDICT_TERM);

        self.internal("STL.64 [A0], R2", link, None)?;
        self.builder.push(number);
        self.internal("MOV R2, 0x0", 0, Some(Reference::Label(back)))?;
        self.builder.mark(Kind::Flush);
        self.internal("CALL.REL.NOINC 0x0", 0, Some(Reference::Block(entry)))?;
        self.builder.mark(Kind::Label(back));
        self.internal("LDL R3, [A0]", self.slots.verdict, None)?;
        self.builder.push(verdict);
        self.internal("LDL.64 R2, [A0]", link, None)
    }

    /// `saves` has a slot for R0 and the predicates, and then one for each pair from R2 on.
    fn routine(&mut self, name: &str, code: &str, saves: &[i32]) -> Result<()> {
        let code = text::parse(text::registers(code).1, self.assembler)?;
        // R3 is the verdict, and R4 and R5 carry the predicates and R0 to their slot.
        let written = union(code.iter().flat_map(Line::ops).map(|op| op.effects().writes));
        let written = (written - general(3..4)) | general(4..6);
        let pairs = (2..=u8::MAX - 2).step_by(2).zip(&saves[1..]);
        let pairs = pairs.filter(|&(first, _)| !(written & general(first..first + 2)).is_empty());
        let rest = saves[0];
        self.scratch = Default::default();
        self.builder.begin(self.routines[name]);
        for (first, &slot) in pairs.clone() {
            self.internal(&format!("STL.64 [A0], R{first}"), slot, None)?;
        }
        for line in ["P2R R4, PR, RZ, 0x7f", "MOV R5, R0", "STL.64 [A0], R4"] {
            self.internal(line, rest, None)?;
        }
        self.write(&code)?;
        self.internal("STL [A0], R3", self.slots.verdict, None)?;
        for line in ["LDL.64 R4, [A0]", "R2P PR, R4, 0x7f", "MOV R0, R5"] {
            self.internal(line, rest, None)?;
        }
        for (first, &slot) in pairs {
            self.internal(&format!("LDL.64 R{first}, [A0]"), slot, None)?;
        }
        // R3 is the upper half of the return address.
        self.internal("MOV R3, RZ", 0, None)?;
        self.internal("RET.REL.NODEC R2 0x0", 0, None)?;
        self.builder.end(&[]);
        Ok(())
    }

    /// Whether a warp can only run or skip `op` as a whole.
    fn is_for_whole_warp(&self, op: &Op) -> bool {
        // Most ops name a general register, and so need not be encoded to tell.
        let is_general = |it: &Operand| it.first.physical().is_none_or(|it| !it.file.is_uniform());
        let is_uniform = |it: &Rc<Template>| !self.assembler.encodes(&unless_skipped(it));
        is_warpgroup_operation(op)
            || !op.operands.iter().any(is_general) && op.template().is_some_and(is_uniform)
    }

    /// Goes back to the op that starts `hot`, unless its handler leaves `Q0` set in any thread.
    fn pass_over(&mut self, vote: &[Line], hot: BlockId) -> Result<()> {
        self.write(vote)?;
        let branch = self.branch("@!Q1", hot)?;
        self.builder.split(branch, Some(hot));
        // Later ops rely on the waits that this one would have made.
        self.builder.mark(Kind::Flush);
        Ok(())
    }

    /// Writes `op` once more, for the threads in which its handler leaves `Q0` false.
    fn repeat(&mut self, op: &Op) -> Result<()> {
        let is_filled_in = self.original.relocated_offset(op).is_some() || op.reference.is_some();
        let template = op.template().filter(|_| !is_filled_in).ok_or(Cause::Unrepeatable)?;
        let guard = template.instruction.guard;
        if guard.is_never() {
            return Err(Cause::Unskippable.into());
        }
        if let Some(predicate) = op.guard() {
            let sign = if guard.negated { "" } else { "!" };
            let mut skip = self.assemble(&format!("@{sign}P0 ISETP.EQ.AND Q0, PT, RZ, RZ, PT"))?;
            skip.operands[0].first = predicate;
            self.builder.push(skip);
        }
        let skippable = || Template::new(unless_skipped(template));
        let template = self.skippable.entry(Rc::as_ptr(template)).or_insert_with(skippable);
        let first = self.scratch[FIRST_PREDICATE].ok_or(Cause::NoSuchScratch)?;
        let guard = Operand { first, count: 1, role: Role::Read, origin: Origin::Guard };
        let others = op.operands.iter().filter(|it| it.origin != Origin::Guard);
        let operands = others.copied().filter(|it| it.role != Role::Keep);
        let operands: SmallVec<_> = [guard].into_iter().chain(operands).collect();
        // Whatever used to wait for the op, or to finish after it, knows nothing of this copy.
        self.builder.mark(Kind::Flush);
        self.builder.push(Op { operands, ..Op::new(Kind::Instruction(template.clone()), 0) });
        if !op.is_guarded() {
            // The op ended the life of what its results held, and so must this path.
            let operands =
                op.operands.iter().copied().filter(|it| it.role == Role::Write).collect();
            self.builder.push(Op { operands, ..Op::new(Kind::Define, 0) });
        }
        Ok(())
    }
}
