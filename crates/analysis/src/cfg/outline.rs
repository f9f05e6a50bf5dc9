//! What the flow of control needs to know of an instruction, wherever it stands.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use sass_common::ByteOffset;
use sass_isa::{
    Control, Guard, Instruction, OperandKind, RegisterFile, Word,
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
    /// Whether an operand is a place in the code.
    names_place: bool,
    /// How far from itself that place lies.
    distance: i64,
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
        let (ends_block, target) = (semantics.transfers_control(), instruction.target());
        Some(Self {
            kinds: semantics.kinds,
            ends_block,
            is_conditional: is_conditional || tests_divergence,
            is_never,
            is_indirect: is_indirect && !tests_divergence && ends_block,
            is_absolute: instruction.has_modifier("ABS"),
            keeps_depth: instruction.has_modifier("NOINC"),
            names_place: target.is_some(),
            distance: target.unwrap_or(0).wrapping_sub(offset(index)),
        })
    }

    /// The place that it names, where it stands at `index`.
    pub fn target(&self, index: usize) -> Option<i64> {
        self.names_place.then(|| self.distance.wrapping_add(offset(index)))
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
    /// Each word is without its detail, its target and its data registers.
    known: Vec<(Word, Outline)>,
    /// What [`Code::split_targets`] last gave.
    splits: Vec<(Word, i64)>,
    scratch: Instruction,
}

impl Default for Outlines {
    fn default() -> Self {
        let (known, splits, scratch) = Default::default();
        Self { slots: Box::new([u16::MAX; _]), known, splits, scratch }
    }
}

impl Outlines {
    /// Calls `visit` with each of `indices` and its outline. Their mnemonics must be understood.
    #[inline(always)]
    pub fn for_each(
        &mut self,
        code: &dyn Code,
        indices: &[usize],
        mut visit: impl FnMut(usize, &Outline),
    ) {
        let Self { slots, known, splits, scratch } = self;
        splits.clear();
        code.split_targets(indices, splits);
        for (&index, &(word, step)) in indices.iter().zip(&*splits) {
            let key = without_detail(word);
            // Without its control, the upper half fits above the opcode and the guard.
            let folded = key.0 as u64 ^ ((key.0 >> 64) as u64) << 23;
            let slot = &mut slots[FxBuildHasher.hash_one(folded) as usize % SLOTS];
            if known.get(usize::from(*slot)).is_none_or(|it| it.0 != key) {
                let Some(outline) = decode(code, index, scratch) else { continue };
                let distance = outline.distance.wrapping_sub(step);
                insert(known, slot, (key, Outline { distance, ..outline }));
            }
            let (_, outline) = &known[usize::from(*slot)];
            visit(index, &Outline { distance: outline.distance.wrapping_add(step), ..*outline });
        }
        // Code that is not held as words has no splits.
        for &index in &indices[splits.len()..] {
            decode(code, index, scratch).inspect(|outline| visit(index, outline));
        }
    }
}

#[cold]
#[inline(never)]
fn decode(code: &dyn Code, index: usize, scratch: &mut Instruction) -> Option<Outline> {
    Outline::of(code.instruction(index, scratch)?, index)
}

#[cold]
fn insert<T>(known: &mut Vec<T>, slot: &mut u16, entry: T) {
    match known.get_mut(usize::from(*slot)) {
        Some(evicted) => *evicted = entry,
        None => {
            *slot = known.len() as u16;
            known.push(entry);
        }
    }
}
