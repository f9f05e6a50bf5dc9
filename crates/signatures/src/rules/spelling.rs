//! Checks the mnemonics, modifiers and operands that a rule names. Letter case does not matter.

use std::collections::BTreeSet;

use sass_common::closest;
use sass_isa::{
    Catalog, Symbol, Table, Value,
    semantics::{MnemonicId, Semantics},
};

/// Reads the words of instructions. Each error is a message for the rule's author.
#[derive(Clone, Copy)]
pub(super) struct Speller {
    /// The tables that must know a word. With none, any word passes and no table is parsed.
    pub catalog: Option<&'static Catalog>,
}

impl Speller {
    pub fn mnemonic(self, typed: &str) -> Result<MnemonicId, String> {
        let upper = typed.to_ascii_uppercase();
        MnemonicId::of(upper.as_str().into()).ok_or_else(|| {
            let hint = match typed.contains('.') {
                true => "; what follows a dot goes under `modifier`".to_owned(),
                false => suggestion(&upper, Semantics::all().map(|(known, _)| known.as_str())),
            };
            format!("there is no mnemonic `{typed}`{hint}")
        })
    }

    pub fn modifier(self, typed: &str) -> Result<Symbol, String> {
        let name = typed.trim_start_matches('.');
        if name.contains('.') {
            return Err(format!("`{typed}` is several modifiers; give each a clause under `all`"));
        }
        self.known("modifier", name, Table::modifiers)
    }

    pub fn operand(self, typed: &str) -> Result<Value, String> {
        let upper = typed.to_ascii_uppercase();
        let digits = upper.contains("0X").then(|| upper.replacen("0X", "", 1));
        if let Some(number) = digits.and_then(|it| i64::from_str_radix(&it, 16).ok()) {
            Ok(Value::Integer(number))
        } else if let Ok(register) = upper.parse() {
            Ok(Value::Register(register))
        } else {
            self.known("operand", typed, Table::operand_names).map(Value::Name)
        }
    }

    fn known<I: Iterator<Item = Symbol>>(
        self,
        what: &str,
        typed: &str,
        words_of: fn(&'static Table) -> I,
    ) -> Result<Symbol, String> {
        let Some(catalog) = self.catalog else { return Ok(typed.into()) };
        let tables = catalog.targets().into_iter().filter_map(|sm| catalog.table(sm).ok());
        let words = || tables.clone().flat_map(words_of);
        words().find(|word| word.eq_ignore_ascii_case(typed)).ok_or_else(|| {
            let distinct: BTreeSet<_> = words().map(Symbol::as_str).collect();
            let hint = suggestion(&typed.to_ascii_uppercase(), distinct);
            format!("there is no {what} `{typed}`{hint}")
        })
    }
}

/// The end of a message that offers the nearest of `known`, if one is near.
pub(super) fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    closest(typed, known).map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}
