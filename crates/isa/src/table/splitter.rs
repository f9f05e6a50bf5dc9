//! Takes the target and the data registers out of a word, quickly enough to do so for every branch
//! of a scan. Few distinct words are left, so a cache can hold what is known of them.

use super::form::{Form, Source};
use crate::{
    Word,
    encoding::{Field, FieldKind, Run},
};

/// Splits the words of one row. It takes no branch, since the rows of a scan come in an order that
/// no processor can predict.
#[derive(Debug)]
pub(super) struct Splitter {
    /// The bits that stay.
    rest: u128,
    /// The target's field, where the words have one. No architecture's has more runs.
    runs: [Run; 3],
    flip: u64,
    shift: u8,
}

impl Splitter {
    pub fn new(forms: &[Form]) -> Self {
        let deciding = forms.iter().fold(0, |all, form| all | form.deciding_mask());
        let registers = forms.iter().map(data_registers).reduce(|a, b| a & b).unwrap_or(0);
        let plain =
            Self { rest: !registers | deciding, runs: Default::default(), flip: 0, shift: 0 };
        let is_common = |&field: &&Field| forms.iter().all(|it| it.target() == Some(field));
        if let Some(Field { bits, flip, shift, .. }) =
            forms.first().and_then(Form::target).filter(is_common)
            && bits.mask() & deciding == 0
            && let Some(runs) = bits.runs()
        {
            return Self { rest: plain.rest & !bits.mask(), runs, flip: *flip, shift: *shift };
        }
        plain
    }

    /// What stays of `word`, and how much further on its target lies than that of what stays.
    #[inline]
    pub fn split(&self, word: Word) -> (Word, i64) {
        let stored = self.runs.iter().fold(0, |number, run| number | run.gather(word));
        let step = (stored ^ self.flip).wrapping_sub(self.flip) << self.shift;
        (Word(word.0 & self.rest), step.cast_signed())
    }
}

/// The bits of the registers that `form` prints, predicates aside.
fn data_registers(form: &Form) -> u128 {
    form.terms.iter().fold(0, |all, term| match &term.value {
        Source::Field(Field { kind: FieldKind::Register(file), bits, .. })
            if !file.is_predicate() =>
        {
            all | bits.mask()
        }
        _ => all,
    })
}
