//! The places in a section that its instructions and its cubin name.
//!
//! Most are plain from the encoding. A return address is not: it is an ordinary immediate, which is
//! told from others by its value, by the call that it precedes and by where it goes.

use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::{Block, Callee, Cfg, Ending, Function, Linked, RegisterSet};
use sass_common::ByteOffset;
use sass_isa::{Instruction, Register, RegisterFile, Value};

use crate::skeleton::prints_distance;

/// Where the calling convention puts a return address.
const LINK_REGISTER: Register = Register::new(RegisterFile::General, 20);
/// How many instructions are searched for the copies of a return address, and how many immediates
/// of the same value are weighed. It keeps the work linear; beyond it, code is not moved.
const REACH: usize = 4096;
const RIVALS: usize = 64;

#[derive(Default)]
pub struct Labels {
    /// The place that the last term of an instruction names, by the instruction's offset.
    named: FxHashMap<ByteOffset, ByteOffset>,
    labelled: FxHashSet<ByteOffset>,
    /// The first instruction that may name a place without our knowing which, and why.
    pub obstacle: Option<(ByteOffset, &'static str)>,
}

impl Labels {
    /// Whether an instruction, or an unknown word, could name a place.
    pub fn is_candidate(instruction: Option<&Instruction>) -> bool {
        instruction.is_none_or(|it| {
            it.target().is_some() || prints_distance(it) || loaded_constant(it).is_some()
        })
    }

    /// `index` is the function's own number in its cubin. Only `candidates` are decoded again.
    pub fn new(function: &Function, cfg: &Cfg, index: usize, candidates: &[usize]) -> Self {
        let mut finder = Finder {
            function,
            cfg,
            candidates,
            labels: Self::default(),
            loads: None,
            hints: FxHashMap::default(),
        };
        let linked = function.links.iter().filter_map(|link| match link.to {
            Linked::Code { function, offset } if function == index => Some(offset),
            _ => None,
        });
        finder.labels.labelled.extend(linked.chain(function.subroutines.iter().map(|it| it.start)));
        let tables = function.jump_tables.iter().flat_map(|table| &table.targets);
        finder.labels.labelled.extend(tables);
        finder.labels.labelled.remove(&ByteOffset(0));
        finder.find_targets();
        cfg.blocks().iter().for_each(|block| finder.find_return_address(block));
        finder.labels
    }

    /// The labels of text, which says what each instruction names. Those places join the `labelled`.
    pub fn of(
        named: FxHashMap<ByteOffset, ByteOffset>,
        mut labelled: FxHashSet<ByteOffset>,
    ) -> Self {
        labelled.extend(named.values());
        Self { named, labelled, obstacle: None }
    }

    pub fn is_labelled(&self, place: ByteOffset) -> bool {
        self.labelled.contains(&place)
    }

    pub fn named_at(&self, instruction: ByteOffset) -> Option<ByteOffset> {
        self.named.get(&instruction).copied()
    }

    fn name(&mut self, instruction: usize, place: usize) {
        self.named.insert(ByteOffset::of_index(instruction), ByteOffset::of_index(place));
        self.labelled.insert(ByteOffset::of_index(place));
    }

    fn obstruct(&mut self, instruction: usize, cause: &'static str) {
        self.obstacle.get_or_insert((ByteOffset::of_index(instruction), cause));
    }
}

/// An instruction that loads a constant, and its destination.
type Load = (usize, Register);

struct Finder<'a> {
    function: &'a Function<'a>,
    cfg: &'a Cfg,
    candidates: &'a [usize],
    labels: Labels,
    /// The loads of each constant that could be an offset, in order.
    loads: Option<FxHashMap<usize, Vec<Load>>>,
    /// The register that each subroutine, by its block, takes its return address in.
    hints: FxHashMap<usize, Option<Register>>,
}

impl Finder<'_> {
    fn decode(&self, index: usize) -> Option<Instruction> {
        self.function.code.instruction(index, &mut Instruction::default()).cloned()
    }

    fn find_targets(&mut self) {
        let mut scratch = Instruction::default();
        for &index in self.candidates {
            let Some(instruction) = self.function.code.instruction(index, &mut scratch) else {
                self.labels.obstruct(index, "an unknown word");
                continue;
            };
            let offset = ByteOffset::of_index(index);
            let last = instruction.terms.last().map(|term| term.value);
            let target = match last {
                Some(Value::Integer(distance)) if prints_distance(instruction) => {
                    distance.saturating_add(offset.next().0.into())
                }
                Some(Value::Target(target)) => target,
                _ if instruction.target().is_some() => -1,
                _ => continue,
            };
            let is_branch = matches!(instruction.mnemonic(), "BRA") && instruction.terms.len() <= 2;
            match self.function.index_at(target) {
                _ if self.function.link(offset).is_some() => {}
                // The start of the section never moves, and branches have successors.
                Some(0) if !prints_distance(instruction) => {}
                Some(_) if is_branch && self.jumps(offset) => {}
                Some(place) => self.labels.name(index, place),
                None => self.labels.obstruct(index, "a target outside the function"),
            }
        }
        let lost = self.cfg.blocks().iter().find(|block| block.ending == Ending::Lost);
        if let Some(block) = lost.filter(|block| self.function.link(block.last()).is_none()) {
            self.labels.obstruct(block.last().index(), "a branch whose targets are not listed");
        }
    }

    fn jumps(&self, offset: ByteOffset) -> bool {
        let block = self.cfg.block_of(offset).map(|block| &self.cfg.blocks()[block]);
        block.is_some_and(|block| matches!(block.ending, Ending::Jump(_)))
    }

    fn find_return_address(&mut self, block: &Block) {
        let Ending::Call(callee) = block.ending else { return };
        let (call, back) = (block.instructions.end - 1, block.instructions.end);
        // A relocation or an LEPC with a target has named it already.
        let is_named = |at: usize| {
            let (at, back) = (ByteOffset::of_index(at), ByteOffset::of_index(back));
            self.labels.named_at(at) == Some(back)
                || matches!(self.function.link(at), Some(Linked::Code { offset, .. }) if offset == back)
        };
        let is_external = matches!(callee, Callee::Linked | Callee::Pointer);
        if block.instructions.clone().any(is_named) {
            return;
        }
        let hint = match (callee, self.program_counter(block)) {
            (_, Some((read, sum))) => {
                self.name_load(block, read, sum);
                sum
            }
            (Callee::Block(entry), _) => self.link_register(entry).into_iter().collect(),
            // The address is absolute, so only a relocation can have given it.
            _ if is_external && self.labels.is_labelled(ByteOffset::of_index(back)) => return,
            _ => [LINK_REGISTER].into_iter().collect(),
        };
        if back < self.function.code.count() {
            self.name_load(block, back, hint);
        } else {
            self.labels.obstruct(call, "a call with nothing after it");
        }
    }

    /// The index of the `LEPC` in `block`, and the registers that the first instruction to use its
    /// result reads. Before sm_90, `LEPC` gives its own address, and the code makes a return
    /// address by adding the difference of two offsets: that of the return, and that of the `LEPC`.
    fn program_counter(&self, block: &Block) -> Option<(usize, RegisterSet)> {
        let is_read =
            |index: &usize| self.function.code.mnemonic(*index).is_some_and(|it| it == "LEPC");
        let index = block.instructions.clone().rfind(is_read)?;
        let counter = self.decode(index).filter(|it| it.target().is_none())?.defs().next()?;
        let mut later = (index + 1..block.instructions.end).filter_map(|at| self.decode(at));
        let sum = later.find(|it| it.uses().any(|register| register == counter))?;
        Some((index, sum.uses().collect()))
    }

    /// The register that a subroutine's first return takes its address from, before any copies.
    fn link_register(&mut self, entry: usize) -> Option<Register> {
        let trace = || {
            let blocks = self.cfg.blocks()[entry..].iter().take(REACH);
            let end = blocks.clone().find(|block| block.ending == Ending::Return)?.instructions.end;
            let start = self.cfg.blocks()[entry].instructions.start.max(end.saturating_sub(REACH));
            let base = self.decode(end - 1)?.uses().find(|it| it.file == RegisterFile::General)?;
            Some((start..end - 1).rev().filter_map(|at| self.decode(at)).fold(base, |held, it| {
                let source = it.terms.last().and_then(|term| term.register());
                let is_copy = is_move(&it) && it.defs().next() == Some(held);
                source.filter(|source| is_copy && !source.is_constant()).unwrap_or(held)
            }))
        };
        let register = self.hints.get(&entry).copied().unwrap_or_else(trace);
        *self.hints.entry(entry).or_insert(register)
    }

    /// Finds the one instruction that loads the offset of `place` for the call that ends `block`.
    fn name_load(&mut self, block: &Block, place: usize, hint: RegisterSet) {
        let call = block.instructions.end - 1;
        let all = self.loads().get(&place).map_or(&[][..], Vec::as_slice);
        let before = all[..all.partition_point(|&(index, _)| index < call)].iter();
        let loads = before.rev().take(RIVALS).copied();
        let hinted = loads.clone().find(|&(_, register)| hint.contains(register));
        let near: Vec<_> = loads.filter(|(index, _)| block.instructions.contains(index)).collect();
        match (hinted, near.as_slice()) {
            (Some((index, _)), _) if block.instructions.contains(&index) => {
                self.labels.name(index, place)
            }
            (None, &[(index, _)]) | (Some((index, _)), []) => self.labels.name(index, place),
            _ => self.labels.obstruct(call, "a call whose return address cannot be told"),
        }
    }

    fn loads(&mut self) -> &FxHashMap<usize, Vec<Load>> {
        let (function, candidates) = (self.function, self.candidates);
        self.loads.get_or_insert_with(|| {
            let (mut loads, mut scratch) =
                (FxHashMap::<_, Vec<_>>::default(), Instruction::default());
            for &index in candidates {
                if let Some(load) = function.code.instruction(index, &mut scratch)
                    && let Some(value) = loaded_constant(load)
                    && let (Some(place), Some(register)) =
                        (function.index_at(value), load.defs().next())
                    && function.link(ByteOffset::of_index(index)).is_none()
                {
                    loads.entry(place).or_default().push((index, register));
                }
            }
            loads
        })
    }
}

fn loaded_constant(instruction: &Instruction) -> Option<i64> {
    let Value::Integer(value) = instruction.terms.last()?.value else { return None };
    is_move(instruction).then_some(value)
}

fn is_move(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), "MOV" | "UMOV")
        || (instruction.mnemonic() == "IMAD" && instruction.has_modifier("MOV"))
}
