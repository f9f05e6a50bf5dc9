//! What the flow of control needs to know of an instruction, wherever it stands.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use sass_common::ByteOffset;
use sass_isa::{
    Control, Guard, Instruction, OperandKind, RegisterFile, Word,
    semantics::{Kind, Semantics, Set},
};

use crate::Code;

/// How many outlines are kept. A word has one slot, so no code can make looking it up slow.
const SLOTS: usize = 1 << 11;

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

/// The outlines of recent words of one program. Compiled code has the same few branches throughout,
/// and decoding each would take a sixth of a scan.
#[derive(Default)]
pub(crate) struct Outlines {
    by_word: Cache,
    /// By the word without its target. A branch that is new mostly differs from a known one in that.
    by_stem: Cache,
    scratch: Instruction,
}

impl Outlines {
    /// The outline of the instruction at `index`, whose mnemonic must be understood.
    #[inline]
    pub fn get(&mut self, code: &dyn Code, index: usize) -> Option<Outline> {
        let mut decode = || Outline::of(code.instruction(index, &mut self.scratch)?, index);
        let Some(word) = code.word(index).map(without_detail) else { return decode() };
        self.by_word.get_or_make(word, || {
            let Some((bits, target)) = code.target(index) else { return decode() };
            let similar = self.by_stem.get_or_make(Word(word.0 & !bits), decode)?;
            Some(Outline { distance: Some(target.wrapping_sub(offset(index))), ..similar })
        })
    }
}

#[derive(Default)]
struct Cache {
    /// For each slot, an index into `known`.
    slots: Vec<u16>,
    known: Vec<(Word, Outline)>,
}

impl Cache {
    #[inline]
    fn get_or_make(
        &mut self,
        word: Word,
        make: impl FnOnce() -> Option<Outline>,
    ) -> Option<Outline> {
        if self.slots.is_empty() {
            self.slots = vec![u16::MAX; SLOTS];
        }
        let slot = &mut self.slots[FxBuildHasher.hash_one(word) as usize % SLOTS];
        match self.known.get_mut(usize::from(*slot)) {
            Some(known) if known.0 == word => {}
            Some(known) => *known = (word, make()?),
            None => {
                self.known.push((word, make()?));
                *slot = self.known.len() as u16 - 1;
            }
        }
        Some(self.known[usize::from(*slot)].1)
    }
}
