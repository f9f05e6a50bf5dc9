//! Which words hold a reserved value, told without parsing the rest of their forms.

use std::sync::Arc;

use super::{
    filter::{Pattern, pattern_of},
    form::Lookup,
};
use crate::Word;

/// The fields of one line of a table that have a reserved value.
#[derive(Debug)]
pub(super) struct Fields {
    /// Each gives `true` for such a value.
    lookups: Vec<Lookup<bool>>,
    /// Together these match every word with such a value, and perhaps others.
    pub patterns: Vec<Pattern>,
}

impl Fields {
    /// Gives `None` where no lookup is ever `true`.
    pub fn new(lookups: impl Iterator<Item = Lookup<bool>>) -> Option<Self> {
        let lookups: Vec<_> = lookups.filter(|it| it.entries().contains(&true)).collect();
        let mut patterns = Vec::new();
        for lookup in &lookups {
            let pattern = |index| lookup.selector().map(|it| pattern_of(it, index).0);
            let reserved = (0..).zip(lookup.entries()).filter(|(_, is_reserved)| **is_reserved);
            patterns.extend(reserved.map(|(index, _)| pattern(index).unwrap_or_default()));
        }
        (!lookups.is_empty()).then_some(Self { lookups, patterns })
    }
}

/// The fields of one form that can hold a reserved value. Forms with the same line share its entry.
#[derive(Debug, Default)]
pub(super) struct Reserved(pub Vec<Arc<Fields>>);

impl Reserved {
    /// Whether `word`, which is of the form, holds a reserved value.
    #[inline]
    pub fn is_in(&self, word: Word) -> bool {
        self.0.iter().any(|fields| fields.lookups.iter().any(|lookup| *lookup.get(word)))
    }
}
