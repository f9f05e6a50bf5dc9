//! The words that a table can print, for checking what a user has typed.

use super::{
    Table,
    form::{Form, Source},
};
use crate::{Symbol, Value};

impl Table {
    /// Every modifier, with repeats. Rows are parsed only as far as the iterator is taken.
    pub fn modifiers(&self) -> impl Iterator<Item = Symbol> {
        let lookups = self.all_forms().flat_map(|form| &form.modifiers);
        lookups.flat_map(|lookup| lookup.entries()).flatten().copied()
    }

    /// As [`modifiers`](Self::modifiers), for the operands that are names, such as `SR_TID.X`.
    pub fn operand_names(&self) -> impl Iterator<Item = Symbol> {
        let values = self.all_forms().flat_map(|form| &form.terms).flat_map(|term| {
            if let Source::List(list) = &term.value { list.entries() } else { &[] }
        });
        values.filter_map(|value| match *value {
            Value::Name(name) if !name.is_empty() => Some(name),
            _ => None,
        })
    }

    fn all_forms(&self) -> impl Iterator<Item = &Form> {
        self.rows.iter().flat_map(|row| self.forms(row))
    }
}
