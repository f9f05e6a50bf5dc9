//! What the lifter is told beside the words, which come from a cubin or from assembly text.

use melior::ir::Location;
use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::{Cfg, RegisterSet};
use sass_common::ByteOffset;
use sass_isa::{Instruction, Register, RegisterFile};

use crate::{Context, labels::Labels, skeleton::Run};

/// Where the words that are lifted have come from. Offsets are those among these words.
pub trait Provenance<'c> {
    /// The places that the code names. Only the instructions in `candidates` can name one.
    fn labels(&self, view: &sass_analysis::Function, cfg: &Cfg, candidates: &[usize]) -> Labels;

    /// The location of an instruction.
    fn location(&self, offset: ByteOffset) -> Location<'c>;

    /// The location of the op that ends a block after the instruction at `last`.
    fn end_location(&self, last: ByteOffset) -> Location<'c> {
        self.location(last)
    }

    /// The location of each label of a place, of which there is at least one.
    fn label_locations(&self, place: ByteOffset) -> Vec<Location<'c>> {
        vec![self.location(place)]
    }

    /// Whether the word's control is meant, and is not yet to be made.
    fn is_scheduled(&self, _offset: ByteOffset) -> bool {
        true
    }
}

/// A section of a cubin.
pub struct Section<'a, 'c>(pub sass_cubin::Function<'a>, pub &'c Context);

impl<'c> Provenance<'c> for Section<'_, 'c> {
    fn labels(&self, view: &sass_analysis::Function, cfg: &Cfg, candidates: &[usize]) -> Labels {
        Labels::new(view, cfg, self.0.index(), candidates)
    }

    fn location(&self, offset: ByteOffset) -> Location<'c> {
        self.1.location(offset, self.0.source_location(offset))
    }
}

/// Registers that the back end is to choose. Registers that the code does not use stand in for them, so
/// that they are put in SSA form like all others.
#[derive(Default)]
pub struct OpenRegisters {
    /// The file of the register that each stands in for.
    pub files: FxHashMap<Register, RegisterFile>,
    /// The instructions that have any, by index, to be taken for the words there.
    pub instructions: FxHashMap<usize, Instruction>,
    /// Those of them whose results have no old value for a false guard to keep.
    pub first_writes: FxHashSet<usize>,
}

impl OpenRegisters {
    pub fn all(&self) -> RegisterSet {
        self.files.keys().copied().collect()
    }

    /// The instruction at `index`, unless its word is not understood.
    #[inline]
    pub fn decode(&self, view: &sass_analysis::Function, index: usize) -> Option<Instruction> {
        self.instructions.get(&index).cloned().or_else(|| view.code.decode(index))
    }

    /// Whether the instruction at `index` may leave the old values of its results in place.
    #[inline]
    pub fn may_keep(&self, index: usize, instruction: &Instruction) -> bool {
        !instruction.guard.is_always() && !self.first_writes.contains(&index)
    }

    /// `run` as its op defines it: with no register number, if its registers are stand-ins.
    pub fn opened(&self, run: Run) -> Run {
        match run.registers().next().and_then(|first| self.files.get(&first)) {
            Some(&file) => Run { file, first: None, ..run },
            None => run,
        }
    }
}
