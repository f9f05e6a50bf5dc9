//! The one-line messages of findings, with fields in braces.

use std::fmt::Write;

/// A field that a message can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Mnemonic,
    Scope,
    Loop,
    Block,
    Size,
}

const FIELDS: [(&str, Field); 5] = [
    ("mnemonic", Field::Mnemonic),
    ("scope", Field::Scope),
    ("loop", Field::Loop),
    ("block", Field::Block),
    ("size", Field::Size),
];

/// Pieces of text, each followed by a field or by the end.
#[derive(Clone, Debug)]
pub(crate) struct Template(Vec<(String, Option<Field>)>);

impl Template {
    /// Parses `text`, or says what is wrong with it.
    pub fn parse(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (name, after) =
                rest.split_once('}').ok_or("a `{` in the message is never closed")?;
            let Some(&(_, field)) = FIELDS.iter().find(|(known, _)| *known == name) else {
                let known = FIELDS.map(|(known, _)| format!("{{{known}}}")).join(", ");
                return Err(format!("a message has no field {{{name}}}; there are {known}"));
            };
            pieces.push((before.to_owned(), Some(field)));
            text = after;
        }
        pieces.push((text.to_owned(), None));
        Ok(Self(pieces))
    }

    pub fn has_fields(&self) -> bool {
        self.0.len() > 1
    }

    pub fn fill(&self, value: impl Fn(Field) -> String) -> String {
        self.0.iter().fold(String::new(), |mut message, (text, field)| {
            let _ = write!(message, "{text}{}", field.map(&value).unwrap_or_default());
            message
        })
    }
}
