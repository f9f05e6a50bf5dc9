//! Finds legal words for every opcode that has any.

use std::collections::BTreeMap;

use fastrand::Rng;
use sass_isa::{Control, Instruction, Opcode, RegisterFile, Word};

use crate::{
    oracle::{Oracle, Question},
    random::{calm_word, sparse_bits},
};

/// Opcodes that differ only above these bits are mostly one operation on other kinds of operand.
const OPERATION_BITS: usize = 0x1ff;

/// Some opcodes have just three legal values in six bits, so one that the first words miss gets more.
const SECOND_WORDS: usize = 64;

pub(crate) struct Survey {
    pub legal: BTreeMap<Opcode, Vec<Word>>,
    /// How many uniform registers can be named: the number that stands for `URZ`.
    pub uniform_registers: u8,
}

/// The same few words under every opcode: empty, full, and random at several densities.
pub(crate) fn first_words() -> Vec<Word> {
    let mut rng = Rng::with_seed(0);
    let mut words = Vec::new();
    for opcode in Opcode::all() {
        let mut patterns = vec![0, u128::MAX, !sparse_bits(&mut rng, 2)];
        patterns.extend([1, 1, 1, 1, 2, 2, 3].map(|rarity| sparse_bits(&mut rng, rarity)));
        words.extend(patterns.into_iter().map(|bits| calm_word(opcode, bits)));
    }
    words
}

/// Mostly uniform bits. A few instructions are legal only with a longer stall or with a yield.
fn second_word(opcode: Opcode, nth: usize, rng: &mut Rng) -> Word {
    let word = calm_word(opcode, sparse_bits(rng, if nth % 4 == 3 { 2 } else { 1 }));
    let control =
        Control { stall: 5 + 6 * (nth % 2) as u8, yields: nth % 4 < 2, ..Control::default() };
    match control.bits() {
        Some(bits) if nth < 8 => Word(word.0 & !Control::MASK | bits),
        _ => word,
    }
}

impl Survey {
    /// Surveys the opcodes that are `wanted`.
    pub async fn take(oracle: &Oracle<'_>, wanted: impl Fn(Opcode) -> bool) -> Self {
        let mut survey = Self { legal: BTreeMap::new(), uniform_registers: 0 };
        let first: Vec<_> =
            first_words().into_iter().filter(|word| wanted(word.opcode())).collect();
        survey.try_words(oracle, &first).await;

        let mut stubborn = Vec::new();
        for opcode in survey.unfound().filter(|&opcode| wanted(opcode)) {
            let mut rng = Rng::with_seed(opcode.index() as u64);
            stubborn.extend((0..SECOND_WORDS).map(|nth| second_word(opcode, nth, &mut rng)));
        }
        survey.try_words(oracle, &stubborn).await;

        // An opcode that demands many exact bits tends to share them with its siblings.
        let mut borrowed = Vec::new();
        for opcode in survey.unfound().filter(|&opcode| wanted(opcode)) {
            let is_sibling =
                |other: &Opcode| (other.index() ^ opcode.index()) & OPERATION_BITS == 0;
            let siblings = survey.legal.iter().filter(|(other, _)| is_sibling(other));
            let words = siblings.flat_map(|(_, words)| words.iter().take(4));
            borrowed.extend(words.map(|word| Word(word.0 & !Opcode::MASK | opcode.word().0)));
        }
        survey.try_words(oracle, &borrowed).await;
        survey
    }

    fn unfound(&self) -> impl Iterator<Item = Opcode> {
        Opcode::all().filter(|opcode| !self.legal.contains_key(opcode))
    }

    async fn try_words(&mut self, oracle: &Oracle<'_>, words: &[Word]) {
        for (&word, answer) in words.iter().zip(oracle.ask(Question::Text, words).await) {
            let Some(Ok(instruction)) = answer.map(|line| Instruction::parse(&line.text)) else {
                continue;
            };
            self.legal.entry(word.opcode()).or_default().push(word);
            for register in instruction.terms.iter().filter_map(|term| term.register()) {
                if register.file == RegisterFile::Uniform && !register.is_constant() {
                    let ones = u8::MAX >> (register.index | 1).leading_zeros();
                    self.uniform_registers = self.uniform_registers.max(ones);
                }
            }
        }
    }
}
