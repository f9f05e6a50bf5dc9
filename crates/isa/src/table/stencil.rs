//! The text of a form with gaps for its fields, kept for each way that it has been spelt.
//!
//! A listing meets few spellings of a form, and very many registers and numbers in them.

use std::sync::OnceLock;

use sass_common::ByteOffset;

use super::form::{Form, Source};
use crate::{
    Guard, Instruction, Register, RegisterFile, Value, Word,
    encoding::{Classifier, Field, FieldKind},
    print::Buffer,
};

/// The size of a form's hash table of stencils, and how many slots a lookup tries.
const SLOTS: usize = 256;
const PLACES: usize = 4;
/// Stands for a field while a stencil is made. No text from a table can contain a line feed.
const GAP: &str = "\n";

/// The stencils of one form.
#[derive(Debug)]
pub(super) struct Stencils {
    /// What a spelling depends on: these bits, and the classes of some fields.
    mask: u128,
    classifiers: Vec<Classifier>,
    slots: [OnceLock<Box<Stencil>>; SLOTS],
}

#[derive(Debug)]
pub(super) struct Stencil {
    key: (u128, u64),
    pieces: Vec<Piece>,
}

/// Some text, and the field that follows it.
#[derive(Debug)]
struct Piece {
    text: [u8; Piece::SIZE],
    len: u8,
    gap: Gap,
}

/// Most fields are plain registers, which need none of a field's arithmetic.
#[derive(Debug)]
enum Gap {
    Register { file: RegisterFile, first_bit: u8, constant: u8 },
    Field(Box<Field>),
    None,
}

impl From<Field> for Gap {
    fn from(field: Field) -> Self {
        if let Field { kind: FieldKind::Register(file), flip: 0, shift: 0, bias: 0, .. } = field
            && let Some(first_bit) = field.bits.start_of_only_run()
            && let Ok(constant) = field.bits.largest().try_into()
        {
            return Self::Register { file, first_bit, constant };
        }
        Self::Field(field.into())
    }
}

impl Piece {
    const SIZE: usize = 16;
}

impl Stencils {
    pub fn new(form: &Form) -> Self {
        let of_terms = form.terms.iter().flat_map(|term| {
            let listed =
                if let Source::List(values) = &term.value { values.selector() } else { None };
            [term.prefix.selector(), listed, term.suffix.selector()]
        });
        let (mut mask, mut classifiers) = (0, Vec::new());
        for selector in form.modifiers.iter().map(|it| it.selector()).chain(of_terms).flatten() {
            mask |= selector.bits.mask();
            for classifier in &selector.classifiers {
                if !classifiers.contains(classifier) {
                    classifiers.push(classifier.clone());
                }
            }
        }
        Self { mask, classifiers, slots: [const { OnceLock::new() }; _] }
    }

    /// The stencil for `word`, unless there is no room for it. `decode` gives its instruction.
    #[inline]
    pub fn get(
        &self,
        form: &Form,
        word: Word,
        decode: impl Fn() -> Instruction,
    ) -> Option<&Stencil> {
        let classes = self.classifiers.iter().try_fold(0u64, |index, it| {
            index.checked_mul(it.classes.len() as u64 + 1)?.checked_add(it.class(word) as u64)
        });
        let key = (word.0 & self.mask, classes?);
        let folded = (key.0 >> 64) as u64 ^ (key.0 as u64).rotate_right(31) ^ key.1 << 32;
        let first = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
        let cut = || Box::new(Stencil { key, pieces: pieces(form, decode()) });
        let mut places =
            (first..first + PLACES).map(|at| &**self.slots[at % SLOTS].get_or_init(cut));
        places.find(|stencil| stencil.key == key)
    }
}

#[cold]
fn pieces(form: &Form, mut instruction: Instruction) -> Vec<Piece> {
    let mut fields = Vec::new();
    for (term, slot) in instruction.terms.iter_mut().zip(&form.terms) {
        if let Source::Field(field) = &slot.value {
            term.value = Value::Name(GAP.into());
            fields.push(field.clone());
        }
    }
    instruction.guard = Guard::ALWAYS;
    let (mut pieces, mut fields) = (Vec::new(), fields.into_iter());
    for mut rest in instruction.to_string().split(GAP) {
        loop {
            let (start, end) = rest.split_at(rest.floor_char_boundary(Piece::SIZE));
            let text = std::array::from_fn(|at| start.as_bytes().get(at).copied().unwrap_or(0));
            let gap = end.is_empty().then(|| fields.next()).flatten().map_or(Gap::None, Gap::from);
            pieces.push(Piece { text, len: start.len() as u8, gap });
            rest = end;
            if rest.is_empty() {
                break;
            }
        }
    }
    pieces.retain(|piece| piece.len > 0 || !matches!(piece.gap, Gap::None));
    pieces
}

impl Stencil {
    /// Adds the text of `word` at `offset`, from its mnemonic on.
    #[inline]
    pub fn print(&self, word: Word, offset: ByteOffset, buffer: &mut Buffer<'_>) {
        for Piece { text, len, gap } in &self.pieces {
            buffer.add_start(text, *len);
            match *gap {
                Gap::Register { file, first_bit, constant } => {
                    let number = (word.0 >> first_bit) as u8 & constant;
                    let index = if number == constant { Register::CONSTANT } else { number };
                    buffer.register(Register::new(file, index));
                }
                Gap::Field(ref field) => buffer.operand(field.read(word, offset)),
                Gap::None => {}
            }
        }
    }
}
