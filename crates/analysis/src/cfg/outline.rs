//! What the flow of control needs to know of an instruction, wherever it stands.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use sass_common::ByteOffset;
use sass_isa::{
    Control, Guard, Instruction, OperandKind, RegisterFile, Value, Word,
    semantics::{Kind, Semantics, Set},
};

use crate::Code;

/// The cache is direct-mapped, so no input can make a lookup slow.
const SLOTS: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outline {
    pub kinds: Set<Kind>,
    pub ends_block: bool,
    pub is_conditional: bool,
    pub is_never: bool,
    /// Whether it goes to an address in a register or a constant.
    pub is_indirect: bool,
    /// `.ABS`: that address may lie in any section.
    pub is_absolute: bool,
    /// `.NOINC`: as a call, it leaves the depth of calls as it is.
    pub keeps_depth: bool,
    /// How far from itself the place lies that it names.
    distance: Option<i64>,
}

impl Outline {
    fn of(instruction: &Instruction, index: usize) -> Option<Self> {
        let semantics = Semantics::of(instruction)?;
        let (mut is_conditional, mut is_never, mut is_indirect) =
            (!instruction.guard.is_always(), instruction.guard.is_never(), false);
        for operand in instruction.operands() {
            match operand.kind() {
                OperandKind::Register(register) if register.file.is_predicate() => {
                    is_conditional |= !register.is_constant();
                    is_never |= register.is_constant() && operand.is_negated();
                }
                OperandKind::Register(_) | OperandKind::Constant(_) => is_indirect = true,
                _ => {}
            }
        }
        // Divergence tests take a mask of threads in a register, which is no address.
        let tests_divergence = instruction.tests_divergence();
        let ends_block = semantics.transfers_control();
        Some(Self {
            kinds: semantics.kinds,
            ends_block,
            is_conditional: is_conditional || tests_divergence,
            is_never,
            is_indirect: is_indirect && !tests_divergence && ends_block,
            is_absolute: instruction.has_modifier("ABS"),
            keeps_depth: instruction.has_modifier("NOINC"),
            distance: instruction.target().map(|target| target.wrapping_sub(offset(index))),
        })
    }

    /// The place that it names, where it stands at `index`.
    pub fn target(&self, index: usize) -> Option<i64> {
        self.distance.map(|distance| distance.wrapping_add(offset(index)))
    }
}

/// `word` without what has no part in its outline: its control, and which predicate guards it.
fn without_detail(word: Word) -> Word {
    let is_guarded = !Guard::of(word, RegisterFile::Predicate).predicate.is_constant();
    Word(word.0 & !Control::MASK & !if is_guarded { Guard::MASK } else { 0 })
}

fn offset(index: usize) -> i64 {
    ByteOffset::of_index(index).0.into()
}

/// A cache of the outlines of one program. Compiled code has the same few branches throughout, but
/// for their targets, and decoding each would take a sixth of a scan.
pub(crate) struct Outlines {
    /// For each slot, an index into `known`.
    slots: Box<[u16; SLOTS]>,
    /// Each word is without its detail and its target.
    known: Vec<(Word, Outline)>,
    scratch: Instruction,
}

impl Default for Outlines {
    fn default() -> Self {
        Self { slots: Box::new([u16::MAX; _]), known: Vec::new(), scratch: Instruction::default() }
    }
}

impl Outlines {
    /// The outline of the instruction at `index`, whose mnemonic must be understood.
    #[inline]
    pub fn get(&mut self, code: &dyn Code, index: usize) -> Option<Outline> {
        let Some(word) = code.word(index) else { return self.decode(code, index) };
        let field = code.target_field(word.opcode());
        let key = Word(without_detail(word).0 & !field.map_or(0, |it| it.bits.mask()));
        let slot = FxBuildHasher.hash_one(key) as usize % SLOTS;
        let mut outline = match self.known.get(usize::from(self.slots[slot])) {
            Some(&(known, outline)) if known == key => outline,
            _ => self.fill(slot, key, code, index)?,
        };
        if let Some(Value::Target(distance)) = field.map(|it| it.read(word, ByteOffset(0))) {
            outline.distance = Some(distance);
        }
        Some(outline)
    }

    #[cold]
    fn fill(&mut self, slot: usize, key: Word, code: &dyn Code, index: usize) -> Option<Outline> {
        let outline = self.decode(code, index)?;
        match self.known.get_mut(usize::from(self.slots[slot])) {
            Some(evicted) => *evicted = (key, outline),
            None => {
                self.slots[slot] = self.known.len() as u16;
                self.known.push((key, outline));
            }
        }
        Some(outline)
    }

    fn decode(&mut self, code: &dyn Code, index: usize) -> Option<Outline> {
        Outline::of(code.instruction(index, &mut self.scratch)?, index)
    }
}
