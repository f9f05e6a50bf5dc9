//! What an analysis can read off a [`Meaning`] about one result, without knowing a mnemonic.

mod facts;

pub use facts::Fact;
use sass_isa::Register;

use crate::{Access, Action, AddressSpace, Meaning, Node, NodeId, Place, Primitive, Width};

/// A word, as a number plus terms that are each multiplied by a weight, modulo 2³².
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// The part that the instruction states.
    pub number: u32,
    /// Each term with its weight, which is not zero.
    pub terms: Vec<(Term, i32)>,
}

/// A word that is no sum of others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    /// What a register held before the instruction.
    Register(Register),
    /// A whole word of a constant bank.
    Constant {
        /// The bank's number.
        bank: u8,
        /// The register that is added to the offset.
        index: Option<Register>,
        /// Bytes from the start of the bank.
        offset: u32,
    },
    /// The word with this number of a load from any other memory.
    Loaded(u8),
    /// What the sum or the product of lower words carries into an upper word, or a predicate as 0 or 1.
    Carry,
    /// The product of two words, of which neither is a number.
    Product(Box<[Sum; 2]>),
    /// A word with all but these bits cleared.
    Mask(Box<Sum>, u32),
    /// One of two words.
    Choice(Box<[Sum; 2]>),
    /// Anything else: this node, or one half of it.
    Other(NodeId),
}

/// Which word of a node is meant. A node that is one word has only the lower.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Half {
    Lower,
    Upper,
}

impl Sum {
    /// The number, if there are no terms.
    pub fn as_number(&self) -> Option<u32> {
        self.terms.is_empty().then_some(self.number)
    }

    /// The term, if the word is that and nothing more.
    pub fn only(&self) -> Option<&Term> {
        match &self.terms[..] {
            [(term, 1)] if self.number == 0 => Some(term),
            _ => None,
        }
    }

    fn plus(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.number = self.number.wrapping_add(other.number);
        self.terms.extend(other.terms);
        self
    }

    fn times(mut self, factor: i32) -> Self {
        self.number = self.number.wrapping_mul(factor.cast_unsigned());
        self.terms.retain_mut(|(_, weight)| {
            *weight = weight.wrapping_mul(factor);
            *weight != 0
        });
        self
    }
}

impl From<u32> for Sum {
    fn from(number: u32) -> Self {
        Self { number, terms: Vec::new() }
    }
}

impl From<Term> for Sum {
    fn from(term: Term) -> Self {
        Self { number: 0, terms: vec![(term, 1)] }
    }
}

impl Meaning {
    /// What the instruction writes to `register`, if anything.
    pub fn written(&self, register: Register) -> Option<NodeId> {
        self.actions.iter().rev().find_map(|action| match *action {
            Action::Write { place, value } if place == Place::Register(register) => Some(value),
            _ => None,
        })
    }

    /// The word that the instruction writes to `register`, if it writes one there.
    pub fn sum(&self, register: Register) -> Option<Sum> {
        let word = self.written(register).filter(|&it| self.width(it) == Width::Word)?;
        Some(self.sum_at(word))
    }

    /// The word at a node, or the lower word of a long.
    pub fn sum_at(&self, id: NodeId) -> Sum {
        self.half(id, Half::Lower)
    }

    /// The sources that go into a factor of a product, of integers or of floats.
    pub fn factors(&self) -> Vec<Term> {
        use Primitive::{FloatMultiply, Fma, Multiply};
        let factors = self.nodes.iter().flat_map(|(node, _)| match node {
            Node::Apply(Multiply | FloatMultiply(..) | Fma(..), _, inputs) => &inputs[..2],
            _ => &[],
        });
        self.sources(factors.copied())
    }

    /// Whether it adds anything, of integers or of floats.
    pub fn adds(&self) -> bool {
        use Primitive::{Add, FloatAdd, Fma};
        self.nodes
            .iter()
            .any(|(node, _)| matches!(node, Node::Apply(Add | FloatAdd(..) | Fma(..), ..)))
    }

    /// Whether truth values alone decide what it writes, as they do for a comparison.
    pub fn only_decides(&self) -> bool {
        let written = self.actions.iter().filter_map(|action| match *action {
            Action::Write { value, .. } => Some(value),
            _ => None,
        });
        self.sources(written).is_empty()
    }

    /// The node and the bit that a bit of a word is copied from, or `None` if it is always clear.
    /// Only masks, shifts by a number and unions of separate bits are looked through.
    pub fn bit_source(&self, word: NodeId, bit: u32) -> Option<(NodeId, u32)> {
        let (primitive, inputs) = match &self[word] {
            Node::Number(number) if number >> bit & 1 == 0 => return None,
            Node::Apply(primitive, Width::Word, inputs) => (primitive, inputs),
            _ => return Some((word, bit)),
        };
        let first = |bit: u64| self.bit_source(inputs[0], (bit < 32).then_some(bit as u32)?);
        match (primitive, inputs.get(1).and_then(|&it| self.number(it))) {
            (Primitive::And, Some(mask)) => first(bit.into()).filter(|_| mask >> bit & 1 == 1),
            (Primitive::ShiftLeft, Some(by)) => first(u64::from(bit).checked_sub(by)?),
            (Primitive::ShiftRight, Some(by)) => first(u64::from(bit) + by),
            (Primitive::Or, _) => match (first(bit.into()), self.bit_source(inputs[1], bit)) {
                (Some(_), Some(_)) => Some((word, bit)),
                (one, other) => one.or(other),
            },
            _ => Some((word, bit)),
        }
    }

    /// What the nodes `starts` are worked out from, other than numbers and truth values.
    fn sources(&self, starts: impl Iterator<Item = NodeId>) -> Vec<Term> {
        let (mut is_reached, mut sources) = (vec![false; self.nodes.len()], Vec::new());
        starts.for_each(|start| is_reached[start.index()] = true);
        for (index, (node, width)) in self.nodes.iter().enumerate().rev() {
            match node {
                _ if !is_reached[index] || *width == Width::Bit => {}
                Node::Number(_) => {}
                Node::Apply(_, _, inputs) => {
                    inputs.iter().for_each(|it| is_reached[it.index()] = true)
                }
                _ => sources.push(self.source(NodeId(index as u16))),
            }
        }
        sources
    }

    fn number(&self, id: NodeId) -> Option<u64> {
        match self[id] {
            Node::Number(number) => Some(number),
            _ => None,
        }
    }

    fn half(&self, id: NodeId, half: Half) -> Sum {
        use Primitive::*;
        let is_upper = half == Half::Upper;
        let word = |number: u64| (if is_upper { number >> 32 } else { number }) as u32;
        let (primitive, width, inputs) = match &self[id] {
            &Node::Number(number) => return word(number).into(),
            Node::Apply(primitive, width, inputs) => (*primitive, *width, inputs),
            _ => return self.source(id).into(),
        };
        let input = |nth: usize| self.half(inputs[nth], half);
        let carry = || if is_upper { Term::Carry.into() } else { Sum::default() };
        match (primitive, inputs.get(1).and_then(|&it| self.number(it))) {
            (Low, _) => self.half(inputs[0], Half::Lower),
            (High, _) => self.half(inputs[0], Half::Upper),
            (Pair, _) => self.half(inputs[usize::from(is_upper)], Half::Lower),
            (Add, _) => input(0).plus(input(1)).plus(carry()),
            (Subtract, _) => input(0).plus(input(1).plus(carry()).times(-1)),
            (Xor, Some(mask)) if mask == width.ones() => input(0).times(-1).plus(u32::MAX),
            (Multiply, _) if !is_upper => product(input(0), input(1)),
            (Multiply, _) if inputs.iter().all(|&it| self.is_extended(it)) => carry(),
            (ShiftLeft, Some(by)) if !is_upper => input(0).times(1i32.unbounded_shl(by as u32)),
            (And, Some(mask)) => Term::Mask(input(0).into(), word(mask)).into(),
            (Select, Some(0)) if self.number(inputs[0]) == Some(1) => Term::Carry.into(),
            (Select, _) => Term::Choice([input(0), input(1)].into()).into(),
            _ => Term::Other(id).into(),
        }
    }

    /// Whether a long is a number, or a word with zeros or its sign above it.
    fn is_extended(&self, long: NodeId) -> bool {
        let Node::Apply(Primitive::Pair, _, halves) = &self[long] else {
            return self.number(long).is_some();
        };
        match &self[halves[1]] {
            Node::Apply(Primitive::ShiftRightSigned, _, shifted) => shifted[0] == halves[0],
            upper => *upper == Node::Number(0),
        }
    }

    /// The term for a node that applies no primitive.
    fn source(&self, id: NodeId) -> Term {
        let term = match self[id] {
            Node::Read(Place::Register(register)) => Some(Term::Register(register)),
            Node::Part(whole, nth) => match &self[whole] {
                Node::Load(access) => self.loaded(access, nth),
                _ => None,
            },
            _ => None,
        };
        term.unwrap_or(Term::Other(id))
    }

    fn loaded(&self, access: &Access, nth: u8) -> Option<Term> {
        let AddressSpace::Constant(bank) = access.memory else { return Some(Term::Loaded(nth)) };
        let address = self.sum_at(access.address);
        let index = match address.terms[..] {
            [] => None,
            [(Term::Register(index), 1)] => Some(index),
            _ => return None,
        };
        let offset = address.number.wrapping_add(4 * u32::from(nth));
        (access.bytes >= 4).then_some(Term::Constant { bank, index, offset })
    }
}

fn product(a: Sum, b: Sum) -> Sum {
    match (a.as_number(), b.as_number()) {
        (_, Some(factor)) => a.times(factor.cast_signed()),
        (Some(factor), _) => b.times(factor.cast_signed()),
        _ => Term::Product([a, b].into()).into(),
    }
}
