//! Writes what has been learnt as the text of a table.

mod ambiguity;
mod columns;
mod form;
mod listing;

use futures_util::future::join_all;
use sass_common::Sm;
use sass_isa::{RowId, Table, encoding::FORMAT_VERSION};

use self::{ambiguity::ambiguity_line, form::form_lines, listing::NamedLists};
use crate::{
    Error,
    learn::{form::Form, owners::owners, samples::Samples},
    usual::UsualBits,
};

/// The rows of one opcode, and the lists that they name.
#[derive(Default)]
pub(crate) struct Rows {
    lists: NamedLists,
    forms: Vec<(RowId, Vec<String>)>,
}

/// What a table says before its lists.
pub(crate) struct Heading<'a> {
    pub sm: Sm,
    pub nvdisasm_version: &'a str,
    pub uniform_registers: u8,
}

impl Rows {
    pub async fn write(
        samples: &Samples<'_>,
        forms: Vec<Form>,
        heading: &Heading<'_>,
        usual: &UsualBits,
    ) -> Result<Self, Error> {
        let written = join_all(forms.iter().map(async |form| {
            let id =
                RowId { mnemonic: form.layout.shape.mnemonic, opcode: form.model.base.opcode() };
            let mut lists = NamedLists::new();
            (id, form_lines(samples, form, usual.of(id), &mut lists).await, lists)
        }));
        let mut rows = Self::default();
        for (id, lines, lists) in written.await {
            rows.forms.push((id, lines));
            rows.lists.extend(lists);
        }
        rows.mark_ambiguous(samples, &forms, heading)?;
        Ok(rows)
    }

    fn table(&self, heading: &Heading<'_>) -> Result<Table, Error> {
        Ok(Table::parse("the new table", table_text(heading, std::slice::from_ref(self)))?)
    }

    fn mark_ambiguous(
        &mut self,
        samples: &Samples<'_>,
        forms: &[Form],
        heading: &Heading<'_>,
    ) -> Result<(), Error> {
        let table = self.table(heading)?;
        let mut words = vec![Vec::new(); forms.len()];
        for (word, _) in samples.all() {
            if let Some(at) = forms.iter().position(|form| form.accepts(word)) {
                words[at].push(word);
            }
        }
        for ((form, words), (_, lines)) in forms.iter().zip(words).zip(&mut self.forms) {
            lines.extend(ambiguity_line(
                &table,
                form,
                &owners(samples, form),
                &words,
                &mut self.lists,
            ));
        }
        Ok(())
    }
}

/// The whole table, from the rows of each opcode in order.
pub(crate) fn table_text(heading: &Heading<'_>, all: &[Rows]) -> String {
    let Heading { sm, nvdisasm_version, uniform_registers } = heading;
    let mut lines = vec![
        format!(
            "# Written by `sass2mlir probe --sm {sm}` from what nvdisasm {nvdisasm_version} prints."
        ),
        format!("sass2mlir-table {FORMAT_VERSION}"),
        format!("targets {sm}"),
        format!("uniform-registers {uniform_registers}\n"),
    ];
    let lists: NamedLists = all.iter().flat_map(|rows| rows.lists.clone()).collect();
    lines.extend(lists.iter().map(|(name, list)| format!("list {name} {list}")));
    for row in all.iter().flat_map(|rows| rows.forms.chunk_by(|a, b| a.0 == b.0)) {
        lines.push(format!("\nrow {}", row[0].0));
        lines.extend(row.iter().flat_map(|(_, form)| form.iter().cloned()));
    }
    lines.join("\n") + "\n"
}
