//! Takes the target out of a word, quickly enough to do so for every branch of a scan.

use super::{Field, bits::Run};
use crate::Word;

/// A [`Field`] in a shape that is read with no branch, since the opcodes of a scan come in an order
/// that no processor can predict. The default has no bits.
#[derive(Debug, Default)]
pub(crate) struct TargetField {
    mask: u128,
    runs: [Run; 3],
    flip: u64,
    shift: u8,
}

impl TargetField {
    /// Gives `None` for a field that is more scattered than any architecture's.
    pub fn new(field: &Field) -> Option<Self> {
        let Field { bits, flip, shift, .. } = field;
        Some(Self { mask: bits.mask(), runs: bits.runs()?, flip: *flip, shift: *shift })
    }

    /// `word` with the field cleared, and how much greater the field's value was before.
    #[inline]
    pub fn split(&self, word: Word) -> (Word, i64) {
        let stored = self.runs.iter().fold(0, |number, run| number | run.gather(word));
        let step = (stored ^ self.flip).wrapping_sub(self.flip) << self.shift;
        (Word(word.0 & !self.mask), step.cast_signed())
    }
}
