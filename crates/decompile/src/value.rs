//! The values of a kernel: one graph in which equal expressions are one node.
//!
//! A value has a width and no type, as a register has. It has no place in the code either, until
//! [`schedule`](crate::schedule) gives it one.

use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::Place;
use sass_common::ByteOffset;
use sass_cubin::{SectionIndex, SymbolIndex};
use sass_isa::Symbol;
use sass_meaning::{Primitive, Width};
use smallvec::SmallVec;

use crate::{ir::RoutineId, ptx::Ptx};

/// A node of [`Values`]. It is greater than its inputs, and nodes are made in the order of the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn at(index: usize) -> Self {
        Self(index as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Number(u64),
    /// What a register holds before it is written.
    Undefined,
    /// Something that source code cannot say, and why. The kernel is refused if it needs one.
    Unknown(Symbol),
    /// A parameter of a block or a routine, or the result of a statement. No two are equal.
    Variable,
    /// Bytes of one of the kernel's parameters.
    Parameter(Field),
    Address(Object),
    /// A primitive on integers or truth values.
    Integer(Primitive),
    Extreme {
        is_least: bool,
        is_signed: bool,
    },
    /// Whether two floats, singles or doubles by their width, compare in one of these ways. None is
    /// [`UNORDERED`].
    Compare {
        outcomes: Outcomes,
        flushes: bool,
    },
    Ptx(Ptx),
}

/// A set of the four ways in which two floats can compare.
pub type Outcomes = u8;
pub const LESS: Outcomes = 1;
pub const EQUAL: Outcomes = 2;
pub const GREATER: Outcomes = 4;
pub const UNORDERED: Outcomes = 8;
pub const ANY_OUTCOME: Outcomes = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub parameter: usize,
    pub offset: u32,
    pub bytes: u32,
}

/// Something that has an address: a word for shared memory and frames, and else a generic address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Object {
    /// The block's shared memory, static and then dynamic.
    Shared,
    Frame(RoutineId),
    Parameter(usize),
    Data(Data),
    /// A function of the driver's.
    Import(SymbolIndex),
}

/// Bytes that the cubin holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Data {
    Variable(SymbolIndex),
    /// A constant bank that the compiler filled.
    Bank(SectionIndex),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub width: Width,
    pub inputs: SmallVec<[Value; 4]>,
}

/// What is known of a value without running the code.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The bits that may be set.
    pub bits: u64,
    /// The most that it can be, without a sign.
    pub most: u64,
}

pub struct Values {
    nodes: Vec<(Node, Bounds, Place)>,
    known: FxHashMap<Node, Value>,
    /// What [`pair`](Self::pair) made of two words. Without it, chains of them take exponential time.
    pub pairs: FxHashMap<(Value, Value), Value>,
    /// How many rules are under way that recurse into their inputs.
    pub depth: u32,
    /// The instruction that new nodes come from.
    pub origin: Place,
}

impl Default for Values {
    fn default() -> Self {
        let (nodes, known, pairs) = Default::default();
        Self { nodes, known, pairs, depth: 0, origin: Place { function: 0, offset: ByteOffset(0) } }
    }
}

impl Index<Value> for Values {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()].0
    }
}

impl Values {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = Value> + use<> {
        (0..self.len()).map(Value::at)
    }

    pub fn width(&self, value: Value) -> Width {
        self[value].width
    }

    pub fn bounds(&self, value: Value) -> Bounds {
        self.nodes[value.index()].1
    }

    pub fn origin_of(&self, value: Value) -> Place {
        self.nodes[value.index()].2
    }

    /// `roots` and all that they are computed from, in order.
    pub fn reached_from(&self, roots: impl Iterator<Item = Value>) -> Vec<Value> {
        let (mut pending, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
        while let Some(value) = pending.pop() {
            if seen.insert(value) {
                pending.extend(&self[value].inputs);
            }
        }
        let mut reached = Vec::from_iter(seen);
        reached.sort_unstable();
        reached
    }

    /// The node as it is given. [`build`](Self::build) simplifies it first.
    pub fn node(&mut self, op: Op, width: Width, inputs: &[Value]) -> Value {
        let node = Node { op, width, inputs: inputs.into() };
        if let Some(&known) = self.known.get(&node) {
            return known;
        }
        let (value, bounds) = (Value::at(self.len()), self.bound(&node));
        self.known.insert(node.clone(), value);
        self.nodes.push((node, bounds, self.origin));
        value
    }

    pub fn variable(&mut self, width: Width) -> Value {
        self.bounded_variable(width, width.ones())
    }

    pub fn bounded_variable(&mut self, width: Width, bits: u64) -> Value {
        let node = Node { op: Op::Variable, width, inputs: SmallVec::new() };
        self.nodes.push((node, Bounds { bits, most: bits }, self.origin));
        Value::at(self.len() - 1)
    }

    pub fn number(&mut self, number: u64, width: Width) -> Value {
        self.node(Op::Number(number & width.ones()), width, &[])
    }

    pub fn word(&mut self, number: u32) -> Value {
        self.number(number.into(), Width::Word)
    }

    pub fn truth(&mut self, holds: bool) -> Value {
        self.number(holds.into(), Width::Bit)
    }

    pub fn unknown(&mut self, what: &str, width: Width) -> Value {
        self.node(Op::Unknown(what.into()), width, &[])
    }

    pub fn address(&mut self, object: Object) -> Value {
        let is_short = matches!(object, Object::Shared | Object::Frame(_));
        self.node(Op::Address(object), if is_short { Width::Word } else { Width::Long }, &[])
    }

    pub fn as_number(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The inputs of `value`, if it applies `primitive`.
    pub fn inputs_of<const N: usize>(
        &self,
        primitive: Primitive,
        value: Value,
    ) -> Option<[Value; N]> {
        let node = &self[value];
        let is_it = matches!(node.op, Op::Integer(own) if own == primitive);
        is_it.then(|| node.inputs[..].try_into().ok())?
    }

    /// As [`inputs_of`](Self::inputs_of), where the second is a number.
    pub fn with_number(&self, primitive: Primitive, value: Value) -> Option<(Value, u64)> {
        let [first, second] = self.inputs_of(primitive, value)?;
        Some((first, self.as_number(second)?))
    }

    /// `value` as something else plus a number, which may be zero.
    pub fn split_offset(&self, value: Value) -> (Value, u64) {
        self.with_number(Primitive::Add, value).unwrap_or((value, 0))
    }

    /// What `value` is the complement of.
    pub fn inverted(&self, value: Value) -> Option<Value> {
        let (inner, mask) = self.with_number(Primitive::Xor, value)?;
        (mask == self.width(value).ones()).then_some(inner)
    }

    /// The word that a long extends, and whether with its sign.
    pub fn extended(&self, value: Value) -> Option<(Value, bool)> {
        let [low, high] = self.inputs_of(Primitive::Pair, value)?;
        let shifted = |word| self.with_number(Primitive::ShiftRightSigned, word);
        let is_signed = shifted(high) == Some((shifted(low).map_or(low, |it| it.0), 31));
        (is_signed || self.as_number(high) == Some(0)).then_some((low, is_signed))
    }

    fn bound(&self, node: &Node) -> Bounds {
        use Primitive::*;
        let ones = node.width.ones();
        let of = |nth: usize| self.bounds(node.inputs[nth]);
        let by = || self.as_number(node.inputs[1]).map(|it| it.min(64) as u32);
        let aligned = |zeros: u32| u64::MAX.unbounded_shl(zeros);
        let (bits, most) = match node.op {
            Op::Number(number) => (number, Some(number)),
            Op::Parameter(field) => (u64::MAX >> (64 - 8 * field.bytes), None),
            Op::Ptx(ptx) => {
                let divisor =
                    node.inputs.get(1).and_then(|&it| self.as_number(it)).filter(|&it| it > 0);
                match (divisor, ptx.name()) {
                    (Some(divisor), "div.u32") => (ones, Some(of(0).most / divisor)),
                    (Some(divisor), "rem.u32") => (ones, Some(divisor - 1)),
                    _ => (ones, ptx.most()),
                }
            }
            Op::Extreme { is_least: true, is_signed: false } => {
                (of(0).bits | of(1).bits, Some(of(0).most.min(of(1).most)))
            }
            Op::Extreme { .. } | Op::Integer(Select) => {
                (of(0).bits | of(1).bits, Some(of(0).most.max(of(1).most)))
            }
            Op::Integer(Add) => (
                aligned((of(0).bits | of(1).bits).trailing_zeros()),
                of(0).most.checked_add(of(1).most),
            ),
            Op::Integer(Subtract) => (aligned((of(0).bits | of(1).bits).trailing_zeros()), None),
            Op::Integer(Multiply) => (
                aligned(of(0).bits.trailing_zeros() + of(1).bits.trailing_zeros()),
                of(0).most.checked_mul(of(1).most),
            ),
            Op::Integer(And) => (of(0).bits & of(1).bits, Some(of(0).most.min(of(1).most))),
            Op::Integer(Or | Xor) => (of(0).bits | of(1).bits, None),
            Op::Integer(ShiftLeft) if let Some(by) = by() => (of(0).bits.unbounded_shl(by), None),
            Op::Integer(ShiftRight) if let Some(by) = by() => {
                (of(0).bits.unbounded_shr(by), Some(of(0).most.unbounded_shr(by)))
            }
            Op::Integer(ShiftRight) => (ones, Some(of(0).most)),
            Op::Integer(CountOnes | LeadingZeros) => (ones, Some(32)),
            Op::Integer(Low) => (of(0).bits, Some(of(0).most)),
            Op::Integer(High) => (of(0).bits >> 32, Some(of(0).most >> 32)),
            Op::Integer(Pair) => {
                (of(0).bits | of(1).bits << 32, Some(of(0).most | of(1).most << 32))
            }
            _ => (ones, None),
        };
        let most = most.unwrap_or(ones).min(bits & ones);
        Bounds { bits: bits & u64::MAX.unbounded_shr(most.leading_zeros()), most }
    }
}
