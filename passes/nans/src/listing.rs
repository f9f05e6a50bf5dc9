//! A function's ops in order, with what each does with floats.

use std::collections::{HashMap, HashSet};

use sass_pass_sdk::{
    Arithmetic, Block, Computation, Float, Function, Op, Operation, Register, Source, Term, Value,
};

/// The place before an op, or at the end of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub block: usize,
    pub index: usize,
}

pub struct Listing<'a> {
    pub function: &'a Function<'a>,
    /// The ops of each block.
    pub blocks: Vec<Vec<Op>>,
    numbers: HashMap<Block, usize>,
    predecessors: Vec<Vec<usize>>,
    points: HashMap<Op, Point>,
    arithmetic: HashMap<Op, Arithmetic>,
}

impl<'a> Listing<'a> {
    pub fn new(function: &'a Function<'a>) -> Self {
        let handles = function.blocks();
        let numbers: HashMap<_, _> = handles.iter().copied().zip(0..).collect();
        let blocks = Vec::from_iter(handles.iter().map(|&it| function.ops(it)));
        let mut predecessors = vec![Vec::new(); blocks.len()];
        let (mut points, mut arithmetic) = (HashMap::new(), HashMap::new());
        for (block, &handle) in handles.iter().enumerate() {
            function.successors(handle).iter().for_each(|it| predecessors[numbers[it]].push(block));
            for (index, &op) in blocks[block].iter().enumerate() {
                points.insert(op, Point { block, index });
                arithmetic.extend(function.arithmetic(op).map(|it| (op, it)));
            }
        }
        Self { function, blocks, numbers, predecessors, points, arithmetic }
    }

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.blocks.iter().flatten().copied()
    }

    pub fn before(&self, op: Op) -> Point {
        self.points[&op]
    }

    pub fn after(&self, op: Op) -> Point {
        Point { index: self.points[&op].index + 1, ..self.points[&op] }
    }

    pub fn start_of(&self, block: Block) -> Point {
        Point { block: self.numbers[&block], index: 0 }
    }

    pub fn arithmetic(&self, op: Op) -> Option<&Arithmetic> {
        self.arithmetic.get(&op)
    }

    pub fn operation(&self, op: Op) -> Option<Operation> {
        self.arithmetic(op).map(|it| it.operation)
    }

    /// The registers that `op` writes.
    pub fn writes(&self, op: Op) -> Vec<Register> {
        let results = self.function.results(op).into_iter();
        results.filter_map(|it| self.function.register_holding(it)).collect()
    }

    /// Each value in which `op` leaves floats, with those.
    pub fn float_results(&self, op: Op) -> Vec<(Value, Vec<Float>)> {
        let all = self.arithmetic(op).map_or(&[][..], |it| &it.results);
        let held = |value| {
            let register = self.function.register_holding(value)?;
            let floats = Vec::from_iter(all.iter().copied().filter(|it| it.register == register));
            (!floats.is_empty()).then_some((value, floats))
        };
        self.function.results(op).into_iter().filter_map(held).collect()
    }

    /// The terms of `value`, if it is a sum of integers or a copy.
    pub fn terms(&self, value: Value) -> Option<Vec<Term>> {
        match self.function.computation(value)? {
            Computation::Sum(terms) => Some(terms),
            Computation::Choice(_) => None,
        }
    }

    /// The one thing that `value` is a copy of, if it is one.
    pub fn copied(&self, value: Value) -> Option<Source> {
        match self.terms(value)?[..] {
            [Term { source, is_negated: false }] => Some(source),
            _ => None,
        }
    }

    /// Whether every path to `later` comes through `earlier`. It says no where the layout is unusual.
    pub fn dominates(&self, earlier: usize, later: usize) -> bool {
        let (mut pending, mut seen) = (vec![later], HashSet::from([earlier]));
        while let Some(block) = pending.pop() {
            if seen.insert(block) {
                if block < earlier || self.predecessors[block].is_empty() {
                    return false;
                }
                pending.extend(&self.predecessors[block]);
            }
        }
        true
    }
}
