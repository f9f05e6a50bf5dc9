//! What an instruction computes from its operands, as the table of meaning has it.
//!
//! Expanding a meaning takes far longer than decoding. So it is done once for each shape, which is an
//! instruction without the numbers of its registers and the offsets of its constants.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;
use sass_isa::{
    Access, Instruction, Joint, OperandKind, Register, RegisterFile, Value,
    semantics::{Kind, Semantics},
};
use sass_meaning::{Fact, Meaning, Node, NodeId, Primitive, Special, Sum, Term, Width};

use super::{Operator, Role, hash, results};

/// How many shapes one thread remembers, which bounds the memory.
const MOST_SHAPES: usize = 1 << 13;
/// In a shape, the registers of each operand start at this many times its position.
const STRIDE: u8 = 16;

/// Gives a word of an operand, by the operand's position and the word's number.
type Read<'a> = dyn FnMut((u8, u8)) -> Option<u32> + 'a;

/// What all instructions of one shape compute. Operands are named by their positions.
#[derive(Debug)]
pub(crate) struct Computation {
    pub formula: Formula,
    pub traits: Traits,
    /// For each result, what follows from its being false and from its being true.
    implications: Vec<[Implication; 2]>,
    /// The shape and its meaning, if it has one.
    source: Option<(Instruction, Meaning)>,
}

#[derive(Debug)]
pub(crate) enum Formula {
    /// Each result is a copy.
    Copies(Vec<Copied>),
    /// The first result is a sum, a product or a mask of the lowest words of these operands.
    Exact(Operator, Vec<Argument>),
    /// The results are the function with this label of all operands, of which these are multiplied.
    Opaque { label: u64, factors: Vec<usize> },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Copied {
    Number(i32),
    Word { operand: usize, nth: usize },
}

/// An operand of an exact [`Formula`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Argument {
    pub operand: usize,
    pub role: Role,
    pub weight: i32,
}

/// What is known of a computation even where its formula is opaque.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    /// It adds, or has no meaning.
    pub may_add: bool,
    /// Its results only tell which conditions hold.
    pub only_decides: bool,
    /// Its first result only sets or clears bits of an operand.
    pub masks: bool,
    /// Its first result is one of several words.
    pub selects: bool,
    /// Its first result is a word with another top byte. PTX's `mapa` so puts the rank of another
    /// block into an address of shared memory.
    pub replaces_top_byte: bool,
}

/// What follows from the value of a predicate that an instruction sets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Implication {
    /// Its operands are equal or zero, or it ran in one particular lane.
    pub is_equality: bool,
    /// The values of some of the predicates that it reads, by their positions among those.
    pub predicates: Vec<(usize, bool)>,
}

#[derive(Default)]
struct Cache {
    known: FxHashMap<Instruction, Rc<Computation>>,
    shape: Instruction,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

impl Computation {
    /// With `is_linked`, the linker fills in the instruction's immediate, so that is no known number.
    pub fn of(instruction: &Instruction, is_linked: bool) -> Rc<Self> {
        CACHE.with_borrow_mut(|Cache { known, shape }| {
            write_shape(instruction, is_linked, shape);
            if let Some(computation) = known.get(shape) {
                return computation.clone();
            }
            if known.len() == MOST_SHAPES {
                known.clear();
            }
            let computation = Rc::new(Self::of_shape(shape));
            known.insert(shape.clone(), computation.clone());
            computation
        })
    }

    /// What follows where the result with this number `holds`, or does not.
    pub fn implication(&self, result: usize, holds: bool) -> Option<&Implication> {
        Some(&self.implications.get(result)?[usize::from(holds)])
    }

    /// The result with this number, where the words of the operands are as `read` says.
    pub fn evaluate(&self, result: usize, read: &mut Read<'_>) -> Option<u32> {
        let (shape, meaning) = self.source.as_ref()?;
        let written = meaning.written(*results(shape).get(result)?)?;
        Some(Reader { shape, meaning }.evaluate(written, read)? as u32)
    }

    fn of_shape(shape: &Instruction) -> Self {
        let Ok(meaning) = Meaning::of(shape) else {
            return Self {
                formula: Formula::Opaque { label: label(shape), factors: Vec::new() },
                traits: Traits { may_add: true, ..Traits::default() },
                implications: Vec::new(),
                source: None,
            };
        };
        let (reader, results) = (Reader { shape, meaning: &meaning }, results(shape));
        let sums = Vec::from_iter(results.iter().map(|&result| meaning.sum(result)));
        let first = sums.first().and_then(Option::as_ref);
        let formula = reader
            .copies(&sums)
            .or_else(|| reader.exact(first?))
            .unwrap_or_else(|| reader.opaque());
        let traits = Traits {
            may_add: meaning.adds(),
            only_decides: meaning.only_decides(),
            masks: results.first().and_then(|&it| reader.masks(meaning.written(it)?)) == Some(true),
            selects: matches!(first.and_then(Sum::only), Some(Term::Choice(_))),
            replaces_top_byte: matches!(formula, Formula::Opaque { .. })
                && first.is_some()
                && meaning.written(results[0]).is_some_and(|it| reader.replaces_top_byte(it)),
        };
        let implications = results.iter().map(|&result| match result.file.is_predicate() {
            true => [false, true].map(|holds| reader.implication(result, holds)),
            false => Default::default(),
        });
        let implications = implications.collect();
        Self { formula, traits, implications, source: Some((shape.clone(), meaning)) }
    }
}

/// Makes `shape` that of `instruction`.
fn write_shape(instruction: &Instruction, is_linked: bool, shape: &mut Instruction) {
    (shape.row, shape.skips_result) = (instruction.row, instruction.skips_result);
    shape.modifiers.clone_from(&instruction.modifiers);
    shape.terms.clone_from(&instruction.terms);
    for (position, operand) in (0u8..).zip(instruction.operands()) {
        let first = position.saturating_mul(STRIDE);
        for term in &mut shape.terms[operand.start..][..operand.terms.len()] {
            term.reuse = None;
            match &mut term.value {
                Value::Register(register) if !register.is_constant() => register.index = first,
                Value::Integer(offset) if matches!(term.joint, Joint::Plus | Joint::Bracket) => {
                    *offset = 0;
                }
                _ if is_linked && is_immediate(operand.kind()) => {
                    term.value = linked_value(instruction, first);
                    term.access = Access { reads: 1, writes: 0 };
                }
                _ => {}
            }
        }
    }
}

pub(super) fn is_immediate(kind: OperandKind<'_>) -> bool {
    matches!(kind, OperandKind::Integer(_) | OperandKind::Float(_))
}

/// The placeholder for an immediate that the linker fills in. Arithmetic gets a register, as an unknown
/// number. Elsewhere it may be a truth table or a mode, so it becomes a name that no meaning accepts.
fn linked_value(instruction: &Instruction, index: u8) -> Value {
    let arithmetic = [Kind::Move, Kind::Add, Kind::Multiply].into();
    match Semantics::of(instruction).is_some_and(|it| it.kinds.intersects(arithmetic)) {
        true => Value::Register(Register::new(RegisterFile::General, index)),
        false => Value::Name("linked".into()),
    }
}

/// A hash of a shape that is the same whether an operand is a general or a uniform register.
fn label(shape: &Instruction) -> u64 {
    shape.terms.iter().fold(hash((shape.row.mnemonic, &shape.modifiers)), |so_far, term| {
        let is_variable = term.register().is_some_and(|register| !register.is_constant());
        hash((so_far, term.prefix, term.suffix, Some(term.value).filter(|_| !is_variable)))
    })
}

/// Puts the meaning of a shape in terms of its operands.
struct Reader<'a> {
    shape: &'a Instruction,
    meaning: &'a Meaning,
}

impl Reader<'_> {
    fn copies(&self, results: &[Option<Sum>]) -> Option<Formula> {
        let copies = results.iter().map(|sum| {
            let sum = sum.as_ref()?;
            let number = sum.as_number().map(|number| Copied::Number(number.cast_signed()));
            number.or_else(|| {
                self.word(sum.only()?).map(|(operand, nth)| Copied::Word { operand, nth })
            })
        });
        copies.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()).map(Formula::Copies)
    }

    fn exact(&self, sum: &Sum) -> Option<Formula> {
        let argument = |(term, weight): &(Term, i32), role| match self.word(term)? {
            (operand, 0) => Some(Argument { operand, role, weight: *weight }),
            _ => None,
        };
        let alone = |sum: &Sum, role| match &sum.terms[..] {
            [term] if sum.number == 0 => argument(term, role),
            _ => None,
        };
        let (op, mut arguments, addends) = match (&sum.terms[..], sum.number) {
            ([(Term::Mask(word, bits), 1)], 0) => {
                let word = alone(word, Role::Data).filter(|it| it.weight == 1)?;
                (Operator::Mask(*bits), vec![word], &[][..])
            }
            ([(Term::Product(factors), 1), addends @ ..], 0) => {
                let [a, b] = factors.each_ref().map(|factor| alone(factor, Role::Factor));
                (Operator::Product, vec![a?, b?], addends)
            }
            (addends, number) => (Operator::Sum(number.cast_signed()), Vec::new(), addends),
        };
        for addend in addends {
            arguments.push(argument(addend, Role::Data)?);
        }
        Some(Formula::Exact(op, arguments))
    }

    fn opaque(&self) -> Formula {
        let factors = self.meaning.factors().into_iter().filter_map(|it| Some(self.word(&it)?.0));
        Formula::Opaque { label: label(self.shape), factors: factors.collect() }
    }

    fn evaluate(&self, id: NodeId, read: &mut Read<'_>) -> Option<u64> {
        match &self.meaning[id] {
            Node::Number(number) => Some(*number),
            Node::Apply(primitive, width, inputs) => {
                let mut numbers = [0; 3];
                for (number, &input) in numbers.iter_mut().zip(inputs) {
                    *number = self.evaluate(input, read)?;
                }
                Some(primitive.evaluate(*width, numbers))
            }
            _ => {
                let (operand, nth) = self.word(self.meaning.sum_at(id).only()?)?;
                read((operand as u8, nth as u8)).map(u64::from)
            }
        }
    }

    /// Whether `word` is bitwise logic that keeps bits of some operand, and toggles those of none.
    fn masks(&self, word: NodeId) -> Option<bool> {
        let mut operands = Vec::new();
        self.is_bitwise(word).then_some(())?;
        self.evaluate(word, &mut |it| {
            operands.extend((!operands.contains(&it)).then_some(it));
            Some(0)
        })?;
        // Each row of the truth table sets all bits of some operands.
        let row = |set: usize| {
            self.evaluate(word, &mut |it| {
                let position = operands.iter().position(|&known| known == it)?;
                Some(if set >> position & 1 == 1 { u32::MAX } else { 0 })
            })
        };
        let rows = (0..1 << operands.len()).map(row).collect::<Option<Vec<_>>>()?;
        let directions = (0..operands.len()).map(|position| {
            let pairs = (0..rows.len()).map(|set| (rows[set], rows[set | 1 << position]));
            let sets = pairs.clone().any(|(without, with)| with & !without != 0);
            (sets, pairs.into_iter().any(|(without, with)| without & !with != 0))
        });
        let directions = Vec::from_iter(directions);
        Some(directions.contains(&(true, false)) && !directions.contains(&(true, true)))
    }

    fn is_bitwise(&self, id: NodeId) -> bool {
        match &self.meaning[id] {
            Node::Apply(Primitive::And | Primitive::Or | Primitive::Xor, Width::Word, inputs) => {
                inputs.iter().all(|&it| self.is_bitwise(it))
            }
            node => !matches!(node, Node::Apply(..)),
        }
    }

    fn replaces_top_byte(&self, word: NodeId) -> bool {
        let source = |bit| self.meaning.bit_source(word, bit);
        let Some((kept, 0)) = source(0).filter(|&(kept, _)| self.is_operand(kept)) else {
            return false;
        };
        (0..32).all(|bit| match source(bit) {
            same if bit < 24 => same == Some((kept, bit)),
            other => other.is_none_or(|(node, _)| node != kept),
        })
    }

    fn implication(&self, predicate: Register, holds: bool) -> Implication {
        let is_lane = |id| self.meaning[id] == Node::Special(Special::Lane);
        let is_plain = |id| self.is_operand(id) || matches!(self.meaning[id], Node::Number(_));
        let mut implication = Implication::default();
        for fact in self.meaning.facts(predicate, holds) {
            match fact {
                Fact::Zero(word) => implication.is_equality |= self.is_operand(word),
                Fact::Equal([a, b]) => {
                    implication.is_equality |= is_plain(a) && is_plain(b) || is_lane(a);
                }
                Fact::Predicate(known, value) => {
                    let mut read = self.shape.uses().filter(|it| it.file.is_predicate());
                    let position = read.position(|it| it == known);
                    implication.predicates.extend(position.map(|it| (it, value)));
                }
            }
        }
        implication
    }

    fn is_operand(&self, id: NodeId) -> bool {
        self.meaning.sum_at(id).only().is_some_and(|term| self.word(term).is_some())
    }

    /// The position of the operand that `term` is a word of, and which word it is.
    fn word(&self, term: &Term) -> Option<(usize, usize)> {
        match *term {
            Term::Register(Register { index, .. }) => {
                Some(((index / STRIDE).into(), (index % STRIDE).into()))
            }
            Term::Constant { offset, .. } => {
                let mut kinds = self.shape.operands().map(|operand| operand.kind());
                let operand = kinds.position(|kind| matches!(kind, OperandKind::Constant(_)))?;
                Some((operand, offset as usize / 4))
            }
            _ => None,
        }
    }
}
