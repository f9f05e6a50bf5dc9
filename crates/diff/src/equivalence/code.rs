//! One function, reduced to what the proof compares: blocks of steps, with no padding and no offsets.

use std::cell::OnceCell;

use sass_analysis::{Callee, Cfg, Ending, Linked, Liveness, RegisterSet};
use sass_common::ByteOffset;
use sass_isa::{
    Instruction, RegisterFile,
    abi::RESERVED_REGISTERS,
    semantics::{Kind, Semantics},
};

use super::operation::{Action, Context, Operations, Source, Step};
use crate::{Cause, Digest, Version};

pub struct Code {
    pub blocks: Vec<Block>,
    /// All registers that it touches.
    pub registers: RegisterSet,
    /// Whether it calls its own first block.
    pub calls_start: bool,
    /// Whether it may call code in another section.
    pub calls_elsewhere: bool,
    /// Whether code or data may hold its offsets as plain numbers, as a jump table does. Its blocks
    /// then cannot move.
    has_fixed_offsets: bool,
}

pub struct Block {
    pub steps: Vec<Step>,
    pub successors: Vec<usize>,
    /// Whether the function or a subroutine starts with it.
    pub is_entry: bool,
    /// Whether it ends with a call.
    pub calls: bool,
    /// The registers that are live at its call or its return.
    pub passed: RegisterSet,
    /// The offsets of its first and its last instruction.
    span: [ByteOffset; 2],
}

type Decoded = (Instruction, Semantics);

impl Code {
    pub fn new(version: &Version<'_>, operations: &mut Operations) -> Result<Self, Cause> {
        let reader = Reader::new(version).ok_or(Cause::NotUnderstood)?;
        let blocks = reader.kept.iter().map(|&index| reader.block(index, operations));
        let mut blocks: Vec<_> = blocks.collect::<Option<_>>().ok_or(Cause::NotUnderstood)?;
        for &entry in reader.cfg.entries() {
            blocks.get_mut(reader.number_of(entry)).ok_or(Cause::NotUnderstood)?.is_entry = true;
        }
        let registers = reader.code.iter().flat_map(|(it, _)| it.uses().chain(it.defs())).collect();
        if !fits(registers, version) {
            return Err(Cause::Code);
        }
        let has_fixed_offsets =
            !mark_return_addresses(&mut blocks, &reader.code) || reader.holds_offsets();
        let calls = |callee| reader.cfg.blocks().iter().any(|it| it.ending == Ending::Call(callee));
        let calls_start = calls(Callee::Block(0));
        let calls_elsewhere = calls(Callee::Linked) || calls(Callee::Pointer);
        Ok(Self { blocks, registers, calls_start, calls_elsewhere, has_fixed_offsets })
    }

    /// Whether both have the same blocks and edges, and the same offsets where those may matter.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let has_fixed_offsets = self.has_fixed_offsets || other.has_fixed_offsets;
        let is_alike = |(own, theirs): (&Block, &Block)| {
            (&own.successors, own.is_entry, own.calls)
                == (&theirs.successors, theirs.is_entry, theirs.calls)
                && (!has_fixed_offsets || own.span == theirs.span)
        };
        self.blocks.len() == other.blocks.len()
            && self.blocks.iter().zip(&other.blocks).all(is_alike)
    }
}

struct Reader<'a> {
    version: &'a Version<'a>,
    cfg: Cfg,
    code: Vec<Decoded>,
    context: Context,
    /// The blocks of `cfg` that hold more than padding.
    kept: Vec<usize>,
    liveness: OnceCell<Liveness>,
}

impl<'a> Reader<'a> {
    fn new(version: &'a Version<'a>) -> Option<Self> {
        let (function, mut scratch) = (&version.function, Instruction::default());
        let decode = |index| {
            let instruction = function.code.instruction(index, &mut scratch)?;
            Some((instruction.clone(), Semantics::of(instruction)?))
        };
        let code: Vec<_> = (0..function.code.count()).map(decode).collect::<Option<_>>()?;
        let (cfg, context) = (Cfg::new(function), Context::new(&code));
        let is_padding = |&block: &usize| {
            code[cfg.blocks()[block].instructions.clone()]
                .iter()
                .all(|it| context.is_padding(&it.0))
        };
        let kept = (0..cfg.blocks().len()).filter(|block| !is_padding(block)).collect();
        Some(Self { version, cfg, code, context, kept, liveness: OnceCell::new() })
    }

    /// The number of a block of `cfg` among the kept ones. A block of padding gets that of the next.
    fn number_of(&self, block: usize) -> usize {
        self.kept.partition_point(|&it| it < block)
    }

    fn number_at(&self, target: i64) -> Option<usize> {
        let offset = ByteOffset(target.try_into().ok()?);
        let block = self.cfg.block_of(offset).filter(|&it| self.cfg.blocks()[it].start() == offset);
        block.map(|it| self.number_of(it))
    }

    /// Gives `None` where we cannot say what the block does, or where control goes after it.
    fn block(&self, index: usize, operations: &mut Operations) -> Option<Block> {
        let block = &self.cfg.blocks()[index];
        let step = |at: usize| {
            let mut references = references(self.version, at);
            references.extend(takes_own_address(&self.code[at]).then(|| Digest::of(at)));
            operations.step(&self.code[at], &self.context, references, |it| self.number_at(it))
        };
        let working =
            block.instructions.clone().filter(|&at| !self.context.is_padding(&self.code[at].0));
        let steps = working.map(step).collect::<Option<_>>()?;
        let successors =
            Vec::from_iter(self.cfg.graph().successors(index).iter().map(|&it| self.number_of(it)));
        if block.ending == Ending::Lost || successors.contains(&self.kept.len()) {
            return None;
        }
        let calls = matches!(block.ending, Ending::Call(_));
        let liveness =
            || self.liveness.get_or_init(|| Liveness::new(&self.version.function, &self.cfg));
        let passed = match calls || block.ending == Ending::Return {
            true => liveness().live_out(index),
            false => RegisterSet::default(),
        };
        Some(Block {
            steps,
            successors,
            is_entry: false,
            calls,
            passed,
            span: [block.start(), block.last()],
        })
    }

    /// Whether offsets of the code may stand in data, in relocations or in plain numbers.
    fn holds_offsets(&self) -> bool {
        let is_indirect =
            |it| matches!(it, Ending::IndirectJump | Ending::Call(Callee::LocalPointer));
        let is_inner = |to| matches!(to, Linked::Code { offset, .. } if offset.0 != 0);
        self.cfg.blocks().iter().any(|block| is_indirect(block.ending))
            || self.version.function.links.iter().any(|link| is_inner(link.to))
            || self.code.iter().any(takes_own_address)
    }
}

fn references(version: &Version<'_>, index: usize) -> Vec<Digest> {
    let all = &version.references;
    let rest = &all[all.partition_point(|(at, _)| at.index() < index)..];
    rest.iter().take_while(|(at, _)| at.index() == index).map(|&(_, digest)| digest).collect()
}

/// Whether a thread is given all the general registers that it touches.
fn fits(registers: RegisterSet, version: &Version<'_>) -> bool {
    let mut general = registers.iter().filter(|it| it.file == RegisterFile::General);
    let count = version.registers.filter(|_| version.function.is_kernel);
    count.is_none_or(|count| general.all(|it| u32::from(it.index) + RESERVED_REGISTERS < count))
}

/// `LEPC R8` gives its own address, to which the code then adds a distance.
fn takes_own_address((instruction, semantics): &Decoded) -> bool {
    semantics.is(Kind::CodeAddress)
        && !semantics.is(Kind::Convergence)
        && instruction.target().is_none()
}

/// Replaces the return address that each call loads, as in `MOV R6, 0x30`, with a symbol, so that the
/// code may move. Gives whether each call has such a `MOV`, or an `LEPC` that names the place.
fn mark_return_addresses(blocks: &mut [Block], code: &[Decoded]) -> bool {
    let (link_registers, mut are_all_known) = (return_registers(blocks, code), true);
    for (number, block) in blocks.iter_mut().enumerate().filter(|(_, it)| it.calls) {
        let ([first, last], back) = (block.span, block.span[1].next().0);
        let names_it = |(it, semantics): &Decoded| {
            it.target() == Some(back.into())
                && semantics.is(Kind::CodeAddress)
                && !semantics.is(Kind::Convergence)
        };
        let mut moves = block.steps.iter_mut().filter(|step| {
            step.action == Action::Copy(Source::Number(back))
                && link_registers.contains(step.writes[0])
        });
        match (moves.next(), moves.next()) {
            (Some(only), None) => only.action = Action::Copy(Source::ReturnAddress(number)),
            // Of two moves of that number, one may be an argument.
            _ => are_all_known &= code[first.index()..last.index()].iter().any(names_it),
        }
    }
    are_all_known
}

/// The registers that may hold a return address: those that a return reads, and the sources of
/// earlier copies into them.
fn return_registers(blocks: &[Block], code: &[Decoded]) -> RegisterSet {
    let returns = code.iter().filter(|(_, semantics)| semantics.is(Kind::Return));
    let mut registers: RegisterSet = returns.flat_map(|(it, _)| it.uses()).collect();
    for step in blocks.iter().flat_map(|block| &block.steps).rev() {
        if let Action::Copy(Source::Read(index)) = step.action
            && registers.contains(step.writes[0])
        {
            registers.insert(step.reads[index]);
        }
    }
    registers
}
