//! Makes one variable of two words that the code uses as a long.

use rustc_hash::FxHashMap;
use sass_meaning::{Primitive::Pair, Width};
use smallvec::SmallVec;

use super::Replacements;
use crate::{
    ir::{BlockId, Effect, Ending, Kernel, RoutineId},
    value::{Value, Values},
};

/// What defines a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
    Block(RoutineId, BlockId),
    Statement(RoutineId, BlockId, usize),
}

struct Joiner<'a> {
    kernel: &'a mut Kernel,
    replaced: &'a mut Replacements,
    /// For each block, the edges to it.
    arrivals: Vec<Vec<Vec<(BlockId, usize)>>>,
    /// For each routine, the calls of it.
    calls: Vec<Vec<(RoutineId, BlockId, usize)>>,
}

pub fn join(kernel: &mut Kernel, replaced: &mut Replacements) {
    let mut sites = FxHashMap::<Value, (Site, usize)>::default();
    let (mut arrivals, mut calls) = (Vec::new(), vec![Vec::new(); kernel.routines.len()]);
    for (id, routine) in kernel.routines.iter().enumerate() {
        arrivals.push(vec![Vec::new(); routine.blocks.len()]);
        for (number, block) in routine.blocks.iter().enumerate() {
            sites.extend(
                block
                    .parameters
                    .iter()
                    .zip(0..)
                    .map(|(&it, nth)| (it, (Site::Block(id, number), nth))),
            );
            for (at, statement) in block.statements.iter().enumerate() {
                let site = Site::Statement(id, number, at);
                sites.extend(statement.results.iter().zip(0..).map(|(&it, nth)| (it, (site, nth))));
                if let Effect::Call(callee) = statement.effect {
                    calls[callee].push((id, number, at));
                }
            }
            block
                .ending
                .edges()
                .iter()
                .enumerate()
                .for_each(|(nth, it)| arrivals[id][it.to].push((number, nth)));
        }
    }
    let mut joiner = Joiner { kernel, replaced, arrivals, calls };
    // Joining two parameters pairs their arguments, which may be parameters too.
    let mut next = 0;
    while next < joiner.kernel.values.len() {
        let (value, is_used) = (Value::at(next), joiner.kernel.is_used.get(next) != Some(&false));
        next += 1;
        if let Some(words @ [low, high]) =
            joiner.kernel.values.inputs_of(Pair, value).filter(|_| is_used)
            && let (Some(&(site, first)), Some(&(other, second))) =
                (sites.get(&low), sites.get(&high))
            && site == other
            && first != second
            && !words.iter().any(|it| joiner.replaced.contains_key(it))
        {
            joiner.kernel.values.origin = joiner.kernel.values.origin_of(low);
            joiner.join(site, [first, second]);
        }
    }
    join_stored_words(kernel);
}

impl Joiner<'_> {
    fn join(&mut self, site: Site, positions: [usize; 2]) {
        let Kernel { values, routines, .. } = &mut *self.kernel;
        let paired =
            |values: &mut Values, list: &[Value]| values.apply(Pair, &positions.map(|it| list[it]));
        let mut split = |values: &mut Values, words: [Value; 2]| {
            let long = values.variable(Width::Long);
            let halves = values.halves(long);
            words
                .into_iter()
                .zip(halves)
                .for_each(|(word, half)| _ = self.replaced.entry(word).or_insert(half));
            long
        };
        match site {
            Site::Block(id, number) => {
                let parameters = &mut routines[id].blocks[number].parameters;
                parameters.push(split(values, positions.map(|it| parameters[it])));
                for &(from, nth) in &self.arrivals[id][number] {
                    let arguments =
                        &mut routines[id].blocks[from].ending.edges_mut()[nth].arguments;
                    arguments.push(paired(values, arguments));
                }
                for &(caller, block, at) in self.calls[id].iter().filter(|_| number == 0) {
                    let inputs = &mut routines[caller].blocks[block].statements[at].inputs;
                    inputs.push(paired(values, inputs));
                }
            }
            Site::Statement(id, number, at) => {
                let statement = &mut routines[id].blocks[number].statements[at];
                match statement.effect {
                    Effect::Load(_)
                        if positions[0].is_multiple_of(2) && positions[1] == positions[0] + 1 =>
                    {
                        let words = std::mem::take(&mut statement.results);
                        statement
                            .results
                            .extend(words.as_chunks().0.iter().map(|&it| split(values, it)));
                    }
                    Effect::Call(callee) => {
                        routines[callee].results.push(Width::Long);
                        for block in &mut routines[callee].blocks {
                            if let Ending::Return(results) = &mut block.ending {
                                results.push(paired(values, results));
                            }
                        }
                        for &(caller, block, at) in &self.calls[callee] {
                            let results =
                                &mut routines[caller].blocks[block].statements[at].results;
                            results.push(split(values, positions.map(|it| results[it])));
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}

fn join_stored_words(kernel: &mut Kernel) {
    let Kernel { values, routines, .. } = kernel;
    for store in routines.iter_mut().flat_map(|it| &mut it.blocks).flat_map(|it| &mut it.statements)
    {
        let Effect::Store(_) = store.effect else { continue };
        let (pairs, []) = store.inputs[1..].as_chunks() else { continue };
        if values.width(store.inputs[1]) == Width::Long
            || store.inputs[1..].iter().all(|&it| values.as_number(it).is_some())
        {
            continue;
        }
        values.origin = store.origin;
        if let Some(longs) = pairs
            .iter()
            .map(|&[low, high]| values.whole(low, high))
            .collect::<Option<SmallVec<[_; 2]>>>()
        {
            store.inputs.truncate(1);
            store.inputs.extend(longs);
        }
    }
}
