//! Finds the cases for each form of a table, by a random walk from the form's test vector.
//!
//! A *form* here is a row with one list of kinds of operands. A word becomes a case if it shows
//! something new: a modifier or a mark on its form, a list of modifiers or a pair of a modifier and a
//! mark on its mnemonic, or another of a few classes of immediate or constant.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    mem::discriminant,
};

use fastrand::Rng;
use rayon::prelude::*;
use sass_common::ByteOffset;
use sass_isa::{Instruction, OperandKind, Row, Table, Value, Word, memory};

use crate::case::Case;

const STEPS_FOR_VECTOR: usize = 1500;
const CLASSES_OF_IMMEDIATE: u64 = 12;
/// The bits between the guard and the control.
const FREE_BITS: std::ops::Range<u32> = 16..105;
/// Where registers stand, which the walk would hardly ever set to `RZ` bit by bit.
const REGISTER_FIELDS: [u32; 4] = [16, 24, 32, 64];

pub struct Form {
    pub mnemonic: &'static str,
    pub cases: Vec<Case>,
    /// Why its vector is no case.
    pub obstacle: String,
}

/// The forms of the mnemonics that pass `wanted`.
pub fn all(table: &Table, wanted: impl Fn(&str) -> bool) -> Vec<Form> {
    let mut by_mnemonic = BTreeMap::<_, Vec<&Row>>::new();
    for row in table.rows().iter().filter(|row| wanted(&row.id.mnemonic)) {
        by_mnemonic.entry(row.id.mnemonic).or_default().push(row);
    }
    Vec::from_iter(by_mnemonic.into_values())
        .into_par_iter()
        .flat_map(|rows| of_mnemonic(table, &rows))
        .collect()
}

fn of_mnemonic(table: &Table, rows: &[&Row]) -> Vec<Form> {
    let (mut forms, mut shown, mut refused) = (BTreeMap::new(), HashSet::new(), HashSet::new());
    for vector in rows.iter().flat_map(|row| table.vectors(row)) {
        let (mut word, mut random) = (vector.word, Rng::with_seed(vector.word.0 as u64));
        let Some(start) = table.decode(word, ByteOffset(0)) else { continue };
        let obstacle = Case::like(table, &start).err().unwrap_or_default();
        let form = forms.entry(shape(&start)).or_insert(Form {
            mnemonic: start.mnemonic(),
            cases: Vec::new(),
            obstacle,
        });
        let mut best_hints = usize::MAX;
        for step in 0..STEPS_FOR_VECTOR {
            let next = if step == 0 { word } else { mutate(word, &mut random) };
            let Some(instruction) = table.decode(next, ByteOffset(0)) else { continue };
            // Hints change no result, and the hardware refuses some that the disassembler prints.
            let hints = instruction
                .modifiers
                .iter()
                .filter(|&&it| memory::is_hint(it) && it != "E")
                .count();
            if shape(&instruction) != shape(&start) || hints > best_hints {
                continue;
            }
            if instruction.has_reserved_value() {
                word = if best_hints == usize::MAX { next } else { word };
                continue;
            }
            (word, best_hints) = (next, hints);
            let (features, is_plain) = (features(&instruction), has_plain_hints(&instruction));
            if is_plain
                && !features.iter().all(|it| shown.contains(it))
                && !refused.contains(&hash(&features))
            {
                match Case::like(table, &instruction) {
                    Ok(case) => {
                        shown.extend(features);
                        form.cases.push(case);
                    }
                    Err(_) => drop(refused.insert(hash(&features))),
                }
            }
        }
        if form.cases.is_empty() {
            form.cases.extend(Case::like(table, &start));
        }
    }
    forms.into_values().collect()
}

fn mutate(Word(word): Word, random: &mut Rng) -> Word {
    let field = REGISTER_FIELDS[random.usize(..REGISTER_FIELDS.len())];
    Word(match random.u8(..16) {
        0 => word | 0xff << field,
        1 | 2 => word ^ u128::from(random.u8(..)) << field,
        3 => word ^ u128::from(random.u32(..)) << 32,
        4..9 => word ^ u128::from(random.u8(..16)) << random.u32(70..88),
        _ => word ^ 1 << random.u32(FREE_BITS),
    })
}

fn has_plain_hints(instruction: &Instruction) -> bool {
    let mut hints = instruction.modifiers.iter().filter(|&&it| memory::is_hint(it));
    hints.all(|hint| ["E", "STRONG", "GPU", "BYPASS"].contains(&hint.as_str()))
}

fn shape(instruction: &Instruction) -> u64 {
    let terms = instruction.terms.iter();
    let kinds = terms
        .map(|term| (term.joint, discriminant(&term.value), term.register().map(|it| it.file)));
    hash((instruction.row, Vec::from_iter(kinds)))
}

fn features(instruction: &Instruction) -> Vec<u64> {
    let (form, modifiers) = (shape(instruction), &instruction.modifiers);
    let mut features = vec![form, hash(modifiers)];
    features.extend(modifiers.iter().map(|modifier| hash((form, modifier))));
    for (nth, term) in instruction.terms.iter().enumerate() {
        let name = if let Value::Name(name) = term.value { Some(name) } else { None };
        let mark = (nth, term.prefix, term.suffix, name);
        features.push(hash((form, mark)));
        features.push(hash((
            instruction.terms.len(),
            nth,
            term.register().map(|it| it.is_constant()),
        )));
        features.extend(modifiers.iter().map(|modifier| hash((modifier, mark))));
    }
    for operand in instruction.operands() {
        if matches!(operand.kind(), OperandKind::Integer(_) | OperandKind::Float(_)) {
            features.push(hash((
                instruction.row,
                operand.start,
                hash(operand.terms[0].value) % CLASSES_OF_IMMEDIATE,
            )));
        }
    }
    features
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
