//! One way in which a row lays out its operands.

use std::sync::OnceLock;

use super::stencil::Stencils;
use crate::{
    Access, Joint, RegisterFile, Symbol, Value, Word,
    encoding::{Bits, Field, FieldKind, Selector},
};

/// The words of a row that print the same kinds of operand from the same fields.
///
/// An operand that is left out of the text when it has its default, such as a `PT` or a zero
/// offset, therefore makes a second form.
#[derive(Debug, Default)]
pub(super) struct Form {
    /// The bits that are the same in all the form's words, the opcode among them.
    pub fixed_mask: u128,
    pub fixed_bits: u128,
    /// All must hold for a word of the form.
    pub allowed: Vec<Lookup<bool>>,
    /// The file of the guard, unless the form prints none.
    pub guard: Option<RegisterFile>,
    pub modifiers: Vec<Lookup<Modifiers>>,
    pub terms: Vec<TermForm>,
    /// Registers whose number lies in a spare field.
    pub unprinted_registers: Vec<(Field, Lookup<Access>)>,
    /// The fields that make no difference to the text.
    pub spare: Vec<Spare>,
    pub spare_mask: u128,
    pub spare_defaults: u128,
    /// The bits that can be named singly, to pick among words with one text.
    pub choice_mask: u128,
    /// Where any holds, text and spare fields may leave a choice of words, and the decoder checks.
    pub ambiguous: Vec<Lookup<bool>>,
    /// The term that is `PR` or `UPR`, and the file that it stands for.
    pub predicate_set: Option<(usize, RegisterFile)>,
    /// As [`Instruction::skips_result`](crate::Instruction::skips_result).
    pub skips_result: bool,
    pub stencils: OnceLock<Box<Stencils>>,
}

impl Form {
    /// The field that holds the target of a branch or a call, or another address in the code.
    pub fn target(&self) -> Option<&Field> {
        self.terms.iter().find_map(|term| match &term.value {
            Source::Field(field) if field.kind == FieldKind::Target => Some(field),
            _ => None,
        })
    }

    /// The bits that decide whether a word has this form, and all of its text but the fields.
    pub fn deciding_mask(&self) -> u128 {
        let of_term = |term: &TermForm| match &term.value {
            Source::Field(_) => term.prefix.mask() | term.suffix.mask(),
            Source::List(values) => term.prefix.mask() | term.suffix.mask() | values.mask(),
        };
        (self.allowed.iter().map(Lookup::mask))
            .chain(self.modifiers.iter().map(Lookup::mask))
            .chain(self.terms.iter().map(of_term))
            .fold(self.fixed_mask, |all, mask| all | mask)
    }

    /// The bits of each predicate that it prints and only writes.
    pub fn predicate_results(&self) -> impl Iterator<Item = u128> {
        self.terms.iter().filter_map(|term| match &term.value {
            Source::Field(Field { kind: FieldKind::Register(file), bits, .. })
                if file.is_predicate() && term.access.entries().iter().all(|it| it.reads == 0) =>
            {
                Some(bits.mask())
            }
            _ => None,
        })
    }
}

/// The modifiers that one lookup contributes: mostly one or none.
pub(super) type Modifiers = Box<[Symbol]>;

#[derive(Debug)]
pub(super) struct TermForm {
    pub joint: Joint,
    pub prefix: Lookup<Symbol>,
    pub value: Source,
    /// With the place of `.reuse`, where that is printed.
    pub suffix: Lookup<(Symbol, Option<u8>)>,
    pub access: Lookup<Access>,
}

/// Where a term's value comes from.
#[derive(Debug)]
pub(super) enum Source {
    Field(Field),
    List(Lookup<Value>),
}

#[derive(Debug)]
pub(super) struct Spare {
    pub first_bit: u8,
    pub bits: Bits,
}

/// Something that depends on a few bits of the word, or on none.
#[derive(Debug)]
pub(super) enum Lookup<T> {
    Always(T),
    /// The list has an entry for each index of the selector.
    Selected(Box<(Selector, Box<[T]>)>),
}

impl<T> Lookup<T> {
    #[inline(always)]
    pub fn get(&self, word: Word) -> &T {
        match self {
            Self::Always(entry) => entry,
            Self::Selected(list) => &list.1[list.0.index(word)],
        }
    }

    /// Everything that it can give.
    pub fn entries(&self) -> &[T] {
        match self {
            Self::Always(entry) => std::slice::from_ref(entry),
            Self::Selected(list) => &list.1,
        }
    }

    /// What picks the entry, unless there is only one.
    pub fn selector(&self) -> Option<&Selector> {
        let Self::Selected(list) = self else { return None };
        Some(&list.0)
    }

    /// The bits that the entry is selected by directly.
    pub fn plain_mask(&self) -> u128 {
        self.selector().map_or(0, |selector| selector.bits.mask())
    }

    /// All bits that the entry depends on.
    pub fn mask(&self) -> u128 {
        let classifiers = self.selector().into_iter().flat_map(|selector| &selector.classifiers);
        classifiers.fold(self.plain_mask(), |mask, it| mask | it.bits.mask())
    }
}
