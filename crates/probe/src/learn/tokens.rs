//! An instruction's text, without the values of its fields, as tokens in cells.

use sass_isa::{Instruction, Symbol};

use super::layout::Layout;

/// A stretch of the text whose tokens are told apart from those of any other stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cell {
    Modifiers,
    Prefix(usize),
    /// The value of a term that is no field.
    Value(usize),
    Suffix(usize),
}

/// The tokens of `instruction`, in the order of the text. Joined, a cell's tokens give its text.
pub(crate) fn tokens(layout: &Layout, instruction: &Instruction) -> Vec<(Cell, Symbol)> {
    let dotted = |modifier: &Symbol| (Cell::Modifiers, Symbol::from([".", modifier].concat()));
    let mut tokens: Vec<_> = instruction.modifiers.iter().map(dotted).collect();
    for (index, (term, field)) in instruction.terms.iter().zip(&layout.fields).enumerate() {
        tokens.extend(split_marks(&term.prefix).map(|mark| (Cell::Prefix(index), mark)));
        if field.is_none() {
            tokens.push((Cell::Value(index), term.value.to_string().into()));
        }
        let (before, after) = term.suffix.split_at(term.reuse.unwrap_or(0).into());
        let reuse = term.reuse.map(|_| Symbol::from(".reuse"));
        let suffix = split_marks(before).chain(reuse).chain(split_marks(after));
        tokens.extend(suffix.map(|mark| (Cell::Suffix(index), mark)));
    }
    tokens
}

/// Splits `|.H0_H0]` into `|`, `.H0_H0` and `]`.
fn split_marks(mut text: &str) -> impl Iterator<Item = Symbol> {
    std::iter::from_fn(move || {
        let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '?');
        let first = text.chars().next()?;
        let tail = &text[first.len_utf8()..];
        let rest =
            if first == '.' || in_word(first) { tail.trim_start_matches(in_word) } else { tail };
        let token = &text[..text.len() - rest.len()];
        text = rest;
        Some(token.into())
    })
}

/// How many of the tokens stand for values that the disassembler has no name for.
pub(crate) fn reserved_count(text: &str) -> usize {
    text.matches("INVALID").count() + text.matches("???").count()
}
