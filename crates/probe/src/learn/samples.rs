//! Everything that the disassembler has said about the words of one opcode.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use sass_common::ByteOffset;
use sass_isa::{Instruction, Joint, RegisterFile, Symbol, Value, Word};

use crate::{
    nvdisasm::Line,
    oracle::{Oracle, Question},
};

/// What a term's value is, whatever its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Register(RegisterFile),
    Integer,
    Float,
    Name,
}

/// The mnemonic and the kinds of the terms: what all words of one form have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub mnemonic: Symbol,
    pub terms: Vec<(Joint, Kind)>,
}

impl Shape {
    fn of(instruction: &Instruction) -> Self {
        let kind = |value| match value {
            Value::Register(register) => Kind::Register(register.file),
            Value::Integer(_) | Value::Wide(_) | Value::Target(_) => Kind::Integer,
            Value::Float(_) => Kind::Float,
            Value::Name(_) => Kind::Name,
        };
        let terms = instruction.terms.iter().map(|term| (term.joint, kind(term.value))).collect();
        Self { mnemonic: instruction.row.mnemonic, terms }
    }
}

/// A legal word's text.
#[derive(Clone)]
pub(crate) struct Sample {
    pub shape: Rc<Shape>,
    pub line: Rc<Line>,
}

impl Sample {
    /// Parsing again is cheaper than keeping millions of instructions.
    pub fn instruction(&self) -> Instruction {
        Instruction::parse(&self.line.text).expect("it parsed when it was recorded")
    }

    pub fn offset(&self) -> ByteOffset {
        self.line.offset
    }
}

/// Ordered by word, so that nothing learnt depends on which learner was answered first.
pub(crate) struct Samples<'a> {
    pub oracle: &'a Oracle<'a>,
    pub uniform_registers: u8,
    by_word: RefCell<BTreeMap<Word, Option<Sample>>>,
    shapes: RefCell<Vec<Rc<Shape>>>,
}

impl<'a> Samples<'a> {
    pub fn new(oracle: &'a Oracle<'a>, uniform_registers: u8) -> Self {
        Self { oracle, uniform_registers, by_word: RefCell::default(), shapes: RefCell::default() }
    }

    pub async fn ask(&self, words: &[Word]) -> Vec<Option<Sample>> {
        let answers = self.oracle.ask(Question::Text, words).await;
        let mut by_word = self.by_word.borrow_mut();
        let record = |(&word, answer): (&Word, Option<Rc<Line>>)| {
            by_word.entry(word).or_insert_with(|| answer.and_then(|line| self.sample(line))).clone()
        };
        words.iter().zip(answers).map(record).collect()
    }

    fn sample(&self, line: Rc<Line>) -> Option<Sample> {
        let shape = Shape::of(&Instruction::parse(&line.text).ok()?);
        let mut shapes = self.shapes.borrow_mut();
        let known = shapes.iter().find(|known| ***known == shape).cloned();
        Some(Sample { shape: known.unwrap_or_else(|| shapes.push_mut(shape.into()).clone()), line })
    }

    /// The text of a word that has been asked about and is legal.
    pub fn get(&self, word: Word) -> Option<Sample> {
        self.by_word.borrow().get(&word)?.clone()
    }

    /// Every word that has been asked about.
    pub fn all(&self) -> Vec<(Word, Option<Sample>)> {
        self.by_word.borrow().iter().map(|(&word, sample)| (word, sample.clone())).collect()
    }
}
