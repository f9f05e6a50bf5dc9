//! The instructions that may make a NaN or an infinity.

use std::collections::{BTreeMap, HashSet};

use sass_pass_sdk::{
    Arithmetic, Computation, Float, Op, Operand, OperandKind, Operation, Predicate, Source, Value,
};

use crate::{
    listing::{Listing, Point},
    slow_paths::{Call, SlowPaths},
};

/// The bits of a single's infinity, and of the upper word of a double's.
const INFINITIES: [u32; 2] = [0x7f80_0000, 0x7ff0_0000];
const MAGNITUDE: u32 = u32::MAX >> 1;

pub struct Site {
    pub op: Op,
    /// What a report calls it.
    pub description: String,
    pub kind: Kind,
    /// From where on its results can be read.
    pub ready: Point,
    pub results: Vec<Float>,
    pub inputs: Vec<Input>,
    /// What must hold for the results to be its own.
    pub conditions: Vec<Predicate>,
    /// The join at which its result must still not be finite, if there is one.
    pub join: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each thread's results come from its own inputs.
    Scalar,
    /// Each thread's results come from the inputs of the whole warp.
    Matrix,
    /// The inputs cannot be looked at. If a mask may have replaced the results before they are
    /// tested, only NaNs count.
    Blind { may_be_masked: bool },
    /// Its inputs are those of a call, and its result is ready where that rejoins the fast path.
    SlowPath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// It is still there when the results are tested.
    Live(Float),
    /// It is overwritten by then, so an earlier checkpoint has noted what it was.
    Noted { slot: u32, bit: usize },
}

pub fn find(listing: &Listing, slow_paths: &SlowPaths) -> Vec<Site> {
    let mut sites = Vec::from_iter(slow_paths.calls.iter().map(of_slow_path));
    for op in listing.ops().filter(|op| !slow_paths.inner.contains(op)) {
        let Some(arithmetic) = listing.arithmetic(op) else { continue };
        match arithmetic.operation {
            Operation::Compares | Operation::Exact | Operation::Unknown => {}
            Operation::Reciprocal if divides_integers(listing, op) => {}
            Operation::Selects => sites.extend(of_choice(listing, op)),
            Operation::AsyncMatrix => sites.extend(of_async_matrix(listing, op)),
            Operation::BlindMatrix => sites.push(of_arithmetic(
                listing,
                op,
                arithmetic,
                Kind::Blind { may_be_masked: false },
            )),
            Operation::Matrix => sites.push(of_arithmetic(listing, op, arithmetic, Kind::Matrix)),
            _ => sites.push(of_arithmetic(listing, op, arithmetic, Kind::Scalar)),
        }
    }
    sites.sort_by_key(|site| site.ready);
    sites
}

/// A site with no inputs, which is ready right after `op`.
fn site(listing: &Listing, op: Op, kind: Kind, results: Vec<Float>) -> Site {
    let description = listing.function.text(op).replace(".reuse", "").trim_end().to_owned();
    let (ready, conditions) = (listing.after(op), Vec::from_iter(listing.function.guard(op)));
    Site { op, description, kind, ready, results, inputs: Vec::new(), conditions, join: None }
}

fn of_arithmetic(listing: &Listing, op: Op, arithmetic: &Arithmetic, kind: Kind) -> Site {
    let function = listing.function;
    let number_in = |float: &Float| {
        let value = function.input_in(op, float.register)?;
        listing
            .copied(value)
            .filter(|_| function.definition(value).and_then(|it| function.guard(it)).is_none())
    };
    let is_finite_number = |it: &Float| matches!(number_in(it), Some(Source::Number(bits)) if !bits & it.infinity != 0);
    let inputs = arithmetic.inputs.iter().filter(|it| !is_finite_number(it));
    let inputs = inputs.copied().map(Input::Live).collect();
    Site { inputs, ..site(listing, op, kind, arithmetic.results.clone()) }
}

fn of_slow_path(call: &Call) -> Site {
    Site {
        op: call.op,
        description: call.description.into(),
        kind: Kind::SlowPath,
        ready: call.join,
        results: vec![call.result],
        inputs: call.operands.iter().copied().map(Input::Live).collect(),
        conditions: Vec::new(),
        join: None,
    }
}

/// A division of integers starts from a reciprocal, to whose bits it adds a number.
fn divides_integers(listing: &Listing, op: Op) -> bool {
    let function = listing.function;
    let adds_number = |value| {
        listing.terms(value).iter().flatten().any(|it| matches!(it.source, Source::Number(_)))
    };
    function.results(op).into_iter().all(|value| {
        let mut users = function.users(value).into_iter();
        function.outgoing(value).is_empty()
            && users.all(|user| function.results(user).into_iter().any(adds_number))
    })
}

/// Code that compares a float with a number and then answers with an infinity, as `logf(0)` does. A
/// mask that an index or a truth value selects is no such site.
fn of_choice(listing: &Listing, op: Op) -> Option<Site> {
    use OperandKind::{Float as Real, Register};
    let function = listing.function;
    let [result, _, constant, Operand { kind: Register(predicate), is_negated, .. }] =
        function.operands(op)[..]
    else {
        return None;
    };
    let (Register(register), Real(_)) = (result.kind, constant.kind) else { return None };
    let infinity = chosen_infinity(listing, *function.results(op).first()?)?;
    let comparison = function.definition(function.input_in(op, predicate)?)?;
    let is_number = |it: &Operand| match it.kind {
        Real(number) => number.is_finite(),
        Register(register) => register.is_constant() && !register.file.is_predicate(),
        _ => false,
    };
    // A test of all bits but the sign is a comparison with zero.
    let is_magnitude = |it: &Operand| it.kind == OperandKind::Integer(MAGNITUDE.into());
    let tests_float = match listing.operation(comparison) {
        Some(Operation::Compares) => function.operands(comparison).iter().any(is_number),
        _ => {
            function.mnemonic(comparison) == "LOP3"
                && function.operands(comparison).iter().any(is_magnitude)
        }
    };
    let float = Float { register, bank: 0, offset: 0, magnitude: MAGNITUDE, infinity };
    let mut site = tests_float.then(|| site(listing, op, Kind::Scalar, vec![float]))?;
    site.conditions.push(Predicate { register: predicate, is_negated: !is_negated });
    Some(site)
}

/// The infinity that is among the choices for `value`.
fn chosen_infinity(listing: &Listing, value: Value) -> Option<u32> {
    let Computation::Choice(terms) = listing.function.computation(value)? else {
        return None;
    };
    terms.iter().find_map(|term| match term.source {
        Source::Number(bits) => INFINITIES.into_iter().find(|&it| it == bits & MAGNITUDE),
        _ => None,
    })
}

/// The sites of a warpgroup's product. Its results are in flight until the code waits, so they are
/// tested where they are first read. That gives one site for each block that reads any.
fn of_async_matrix(listing: &Listing, op: Op) -> Vec<Site> {
    let function = listing.function;
    let masks = |value| {
        let chooses =
            |op| listing.operation(op) == Some(Operation::Selects) || function.guard(op).is_some();
        let definition = function.definition(value);
        definition
            .is_some_and(|it| listing.operation(it) != Some(Operation::AsyncMatrix) && chooses(it))
            || matches!(listing.copied(value), Some(Source::Number(bits)) if bits != 0)
    };
    let mut reads = BTreeMap::<usize, (Point, Vec<Float>, bool)>::new();
    for (value, floats) in listing.float_results(op) {
        let (mut pending, mut seen) = (vec![(value, false)], HashSet::new());
        while let Some((value, may_be_masked)) = pending.pop() {
            let joined = |it| (it, may_be_masked || function.incoming(it).into_iter().any(masks));
            pending.extend(
                function.outgoing(value).into_iter().map(joined).filter(|&it| seen.insert(it)),
            );
            let users = function.users(value).into_iter();
            let readers = users.filter(|&it| listing.operation(it) != Some(Operation::AsyncMatrix));
            for point in readers.map(|it| listing.before(it)) {
                let (first, read, is_doubtful) =
                    reads.entry(point.block).or_insert((point, Vec::new(), false));
                (*first, *is_doubtful) = (point.min(*first), *is_doubtful || may_be_masked);
                read.extend(floats.iter().filter(|it| !read.contains(it)).collect::<Vec<_>>());
            }
        }
    }
    let site = |(ready, results, may_be_masked)| Site {
        ready,
        conditions: Vec::new(),
        ..site(listing, op, Kind::Blind { may_be_masked }, results)
    };
    reads.into_values().map(site).collect()
}
