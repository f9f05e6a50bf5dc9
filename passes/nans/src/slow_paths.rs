//! The compiler's divisions and square roots, each as one operation.
//!
//! Such a sequence refines a reciprocal in line, and calls a slow path where its operands are
//! extreme. What it has computed in line is then thrown away, NaNs and all, and otherwise it is
//! finite. So only the slow path is checked, from its operands to where it rejoins the other.

use std::collections::HashSet;

use sass_pass_sdk::{Float, Op, OperandKind, Operation, Register, RegisterFile, Source, Value};

use crate::listing::{Listing, Point};

/// No sequence has a longer chain of instructions.
const LONGEST_CHAIN: usize = 12;
/// The registers in which a function of another section takes its operands, and gives its result.
const ARGUMENTS: std::ops::Range<u8> = 4..8;
const RESULTS: std::ops::Range<u8> = 4..6;

#[derive(Default)]
pub struct SlowPaths {
    pub calls: Vec<Call>,
    /// The instructions of the sequences, and of the slow paths themselves.
    pub inner: HashSet<Op>,
    /// Whether some call is part of no sequence that was recognized.
    pub unmatched: bool,
}

pub struct Call {
    pub op: Op,
    pub description: &'static str,
    /// The operands, in the registers that hold them before the call.
    pub operands: Vec<Float>,
    pub result: Float,
    /// Where the two paths meet.
    pub join: Point,
}

/// What the compiler's helper of this name computes, if it is a slow path.
fn describe(helper: &str) -> Option<&'static str> {
    let has = |word| helper.contains(word);
    let is_slow = helper.starts_with("__cuda_") && (has("path") || has("_full"));
    let kinds = [("div", "a division"), ("sqrt", "a square root"), ("rcp", "a reciprocal")];
    kinds.into_iter().find(|&(word, _)| is_slow && has(word)).map(|(_, description)| description)
}

pub fn find(listing: &Listing) -> SlowPaths {
    let (function, mut found) = (listing.function, SlowPaths::default());
    for ops in &listing.blocks {
        let Some(&last) = ops.last() else { continue };
        if describe(&function.routine_at(function.offset(last))).is_some() {
            found.inner.extend(ops);
        } else if let Some(description) = callee(listing, last).as_deref().and_then(describe) {
            let call = Sequence::new(listing, last).read(description, &mut found.inner);
            found.unmatched |= call.is_none();
            found.calls.extend(call);
        }
    }
    found
}

fn callee(listing: &Listing, op: Op) -> Option<String> {
    let function = listing.function;
    if function.mnemonic(op) != "CALL" {
        return None;
    }
    function.linked_symbol(op).or_else(|| match function.operands(op).last()?.kind {
        OperandKind::Target(offset) => Some(function.routine_at(offset.try_into().ok()?)),
        _ => None,
    })
}

struct Sequence<'a> {
    listing: &'a Listing<'a>,
    call: Op,
    /// The values that the slow path is given, and those that they were prepared from.
    given: HashSet<Value>,
    /// The values that are computed in line.
    computed: HashSet<Value>,
    /// Those of `given` that the code in line starts from.
    operands: HashSet<Value>,
}

impl<'a> Sequence<'a> {
    fn new(listing: &'a Listing<'a>, call: Op) -> Self {
        let (given, computed, operands) = Default::default();
        let mut this = Self { listing, call, given, computed, operands };
        let mut pending = this.passed(listing.function.inputs(call), ARGUMENTS);
        while let Some(value) = pending.pop() {
            if this.given.insert(value) && this.is_prepared(value) {
                let definition = listing.function.definition(value);
                pending.extend(definition.into_iter().flat_map(|op| listing.function.inputs(op)));
            }
        }
        this
    }

    /// Keeps the `values` that are really passed to or from the slow path. A call that leaves the
    /// section is lifted as reading and writing every register, so only those of the calling
    /// `convention` count there.
    fn passed(&self, mut values: Vec<Value>, convention: std::ops::Range<u8>) -> Vec<Value> {
        let function = self.listing.function;
        let is_far = function.has_modifier(self.call, "ABS");
        let passes = |it: Register| {
            it.file == RegisterFile::General && (!is_far || convention.contains(&it.number))
        };
        values.retain(|&it| function.register_holding(it).is_some_and(passes));
        values
    }

    /// Whether `value` is a copy, a negation, or made in the block of the call.
    fn is_prepared(&self, value: Value) -> bool {
        let listing = self.listing;
        listing.function.definition(value).is_some_and(|op| {
            listing.before(op).block == listing.before(self.call).block
                || listing.operation(op) == Some(Operation::Exact)
                || listing.copied(value).is_some()
        })
    }

    fn read(mut self, description: &'static str, inner: &mut HashSet<Op>) -> Option<Call> {
        let (listing, function) = (self.listing, self.listing.function);
        let results = self.passed(function.results(self.call), RESULTS);
        let (join, fast, format) = self.joins(results).into_iter().find_map(|join| {
            let mut sources = function.incoming(join).into_iter().map(|it| self.original(it));
            sources.find_map(|it| Some((join, it, self.float_in(it)?)))
        })?;
        self.visit(fast, LONGEST_CHAIN);
        inner.extend(self.computed.iter().filter_map(|&it| function.definition(it)));

        let is_double = format.infinity.count_ones() > u8::BITS;
        let float = |value| Some(Float { register: function.register_holding(value)?, ..format });
        let is_operand = |&it: &Value| {
            !self.computed.contains(&it) && (self.operands.contains(&it) || self.is_prepared(it))
        };
        let arguments = self.passed(function.inputs(self.call), ARGUMENTS).into_iter();
        let operands = arguments.filter(is_operand).filter_map(float);
        Some(Call {
            op: self.call,
            description,
            operands: operands.filter(|it| !is_double || it.register.number % 2 == 1).collect(),
            result: float(join)?,
            join: listing.start_of(function.join_block(join)?),
        })
    }

    /// The values at joins that the slow path's `results` flow into. On the way the compiler may copy
    /// them, or exchange two of them by three exclusive ors.
    fn joins(&self, mut results: Vec<Value>) -> Vec<Value> {
        let (listing, function) = (self.listing, self.listing.function);
        let (mut seen, mut next) = (HashSet::new(), 0);
        while let Some(&value) = results.get(next) {
            for op in function.users(value) {
                let is_logic = function.mnemonic(op) == "LOP3"
                    && listing.before(op).block == listing.before(self.call).block + 1;
                let moves =
                    |&it: &Value| is_logic || listing.copied(it) == Some(Source::Value(value));
                results.extend(
                    function.results(op).into_iter().filter(moves).filter(|&it| seen.insert(it)),
                );
            }
            next += 1;
        }
        results.into_iter().flat_map(|it| function.outgoing(it)).collect()
    }

    /// What `value` is a copy of, or else itself.
    fn original(&self, mut value: Value) -> Value {
        while let Some(Source::Value(source)) = self.listing.copied(value) {
            value = source;
        }
        value
    }

    fn float_in(&self, value: Value) -> Option<Float> {
        let results = self.listing.float_results(self.listing.function.definition(value)?);
        results.into_iter().find(|it| it.0 == value).map(|(_, floats)| floats[0])
    }

    /// The values that `value` is computed from, as a float or as a sum of integers.
    fn sources(&self, value: Value) -> Vec<Value> {
        let (listing, function) = (self.listing, self.listing.function);
        let Some(op) = function.definition(value) else { return Vec::new() };
        if let Some(arithmetic) = listing.arithmetic(op) {
            let inputs = arithmetic.inputs.iter();
            return inputs.filter_map(|it| function.input_in(op, it.register)).collect();
        }
        let terms = listing.terms(value).into_iter().flatten();
        terms
            .filter_map(|it| if let Source::Value(it) = it.source { Some(it) } else { None })
            .collect()
    }

    /// Walks back from the result in line to the operands.
    fn visit(&mut self, value: Value, reach: usize) {
        if self.given.contains(&value) && !self.is_refined(value) && !self.is_step(value) {
            self.operands.insert(value);
        } else if reach > 0 && self.computed.insert(value) {
            self.sources(value).into_iter().for_each(|it| self.visit(it, reach - 1));
        }
    }

    /// Whether `value` only seems to be given, since the slow path writes its register under a guard.
    /// The code in line tests a true operand, or takes its reciprocal.
    fn is_step(&self, value: Value) -> bool {
        let (listing, function) = (self.listing, self.listing.function);
        let examines = |op| {
            listing.operation(op) == Some(Operation::Reciprocal)
                || (op != self.call && listing.writes(op).iter().any(|it| it.file.is_predicate()))
        };
        function.definition(value).and_then(|it| listing.operation(it)) == Some(Operation::Rounds)
            && self.sources(value).iter().any(|it| self.given.contains(it))
            && !function.users(value).into_iter().any(examines)
    }

    /// Whether `value` comes from the first guess at a reciprocal. Some slow paths are given those.
    fn is_refined(&self, value: Value) -> bool {
        let listing = self.listing;
        let is_guess = |&value: &Value| {
            let operation = listing.function.definition(value).and_then(|it| listing.operation(it));
            operation == Some(Operation::Reciprocal)
                && self.sources(value).iter().any(|it| self.given.contains(it))
        };
        let sources =
            |level: &HashSet<_>| Some(level.iter().flat_map(|&it| self.sources(it)).collect());
        let mut levels =
            std::iter::successors(Some(HashSet::from([value])), sources).take(LONGEST_CHAIN);
        levels.any(|level| level.iter().any(is_guess))
    }
}
