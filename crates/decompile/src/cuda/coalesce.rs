//! Lets a parameter of a block share one variable with its arguments, where their lives do not overlap.
//!
//! Lives are ranges of positions in the order of the blocks, as in linear-scan register allocation.
//! Each line reads at an even position, and writes at the next.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{
    ir::{Edge, Ending, Routine},
    schedule::{Item, Schedule, operands},
    types::Types,
    value::{Value, Values},
};

/// Ranges that do not overlap, as their last positions by their first.
type Life = BTreeMap<usize, usize>;

struct Survey<'a> {
    values: &'a Values,
    schedule: &'a Schedule<'a>,
    /// Where each value that has a variable to itself is defined, and last read.
    ranges: FxHashMap<Value, (usize, usize)>,
    /// Each parameter with an argument, and where that is assigned to it.
    copies: Vec<(Value, Value, usize)>,
    /// The first and the last position of each block.
    blocks: Vec<(usize, usize)>,
    position: usize,
}

/// For each value that shares a variable, the one value that stands for all which do.
pub fn coalesce(
    routine: &Routine,
    values: &Values,
    schedule: &Schedule<'_>,
    types: &Types,
) -> FxHashMap<Value, Value> {
    if !schedule.is_reducible {
        return FxHashMap::default();
    }
    let (ranges, copies, blocks) = Default::default();
    let mut survey = Survey { values, schedule, ranges, copies, blocks, position: 0 };
    survey.walk(routine);
    let loops = survey.loop_ends();
    let mut classes = FxHashMap::<Value, (Life, Vec<Value>)>::default();
    let mut assigned = FxHashMap::<(Value, Value), Vec<usize>>::default();
    for &(parameter, argument, at) in &survey.copies {
        for value in [parameter, argument] {
            if let Some(&range) = survey.ranges.get(&value) {
                classes
                    .entry(value)
                    .or_insert_with(|| (Life::from([through_loops(range, &loops)]), vec![value]));
            }
        }
        assigned.entry((parameter, argument)).or_default().push(at);
        classes
            .entry(parameter)
            .and_modify(|(life, _)| _ = (!overlaps(life, (at, at))).then(|| life.insert(at, at)));
    }
    let mut leaders = FxHashMap::from_iter(classes.keys().map(|&it| (it, it)));
    for &(parameter, argument, _) in survey.copies.iter().rev() {
        let (Some(&own), Some(&other)) = (leaders.get(&parameter), leaders.get(&argument)) else {
            continue;
        };
        if own == other || types.of(own) != types.of(other) {
            continue;
        }
        // A copy within one variable does nothing, so it may fall in the argument's life.
        let life = &mut classes.get_mut(&own).expect("it leads a class").0;
        let copies = Vec::from_iter(
            assigned[&(parameter, argument)].iter().filter(|&it| life.get(it) == Some(it)),
        );
        copies.iter().for_each(|it| _ = life.remove(it));
        let [small, large] = if classes[&own].0.len() < classes[&other].0.len() {
            [own, other]
        } else {
            [other, own]
        };
        if classes[&small]
            .0
            .iter()
            .any(|(&first, &last)| overlaps(&classes[&large].0, (first, last)))
        {
            classes
                .entry(own)
                .and_modify(|(life, _)| life.extend(copies.iter().map(|&&it| (it, it))));
        } else if let Some((life, members)) = classes.remove(&small) {
            leaders.extend(members.iter().map(|&it| (it, large)));
            let whole = classes.get_mut(&large).expect("it leads a class");
            whole.0.extend(life);
            whole.1.extend(members);
        }
    }
    leaders
}

/// The parameters that `edge` must assign, each with its argument.
pub fn copies<'a>(
    routine: &'a Routine,
    edge: &'a Edge,
    leaders: &'a FxHashMap<Value, Value>,
) -> impl Iterator<Item = (Value, Value)> + 'a {
    let leader = |it: Value| leaders.get(&it).copied().unwrap_or(it);
    let pairs = routine.blocks[edge.to].parameters.iter().zip(&edge.arguments);
    pairs.map(|(&to, &from)| (to, from)).filter(move |&(to, from)| leader(to) != leader(from))
}

fn overlaps(life: &Life, (first, last): (usize, usize)) -> bool {
    life.range(..=last).next_back().is_some_and(|(_, &end)| end >= first)
}

/// A value that lives into a loop lives to its end.
fn through_loops((first, last): (usize, usize), loops: &[(usize, usize)]) -> (usize, usize) {
    let (from, mut last) = (loops.partition_point(|it| it.0 <= first), last);
    for &(start, end) in &loops[from..] {
        if start > last {
            break;
        }
        last = last.max(end);
    }
    (first, last)
}

impl Survey<'_> {
    fn walk(&mut self, routine: &Routine) {
        for (number, block) in routine.blocks.iter().enumerate() {
            let start = self.position;
            self.write(&block.parameters);
            for &item in &self.schedule.items[number] {
                match item {
                    Item::Value(value) => {
                        operands(self.values, value).iter().for_each(|&it| self.read(it));
                        self.write(&[value]);
                    }
                    Item::Statement(statement) => {
                        statement.uses().for_each(|it| self.read(it));
                        self.write(if statement.results.len() == 1 {
                            &statement.results
                        } else {
                            &[]
                        });
                    }
                }
            }
            block.ending.uses().for_each(|it| self.read(it));
            if let Ending::Jump(edge) = &block.ending {
                let pairs = routine.blocks[edge.to].parameters.iter().zip(&edge.arguments);
                self.copies.extend(
                    pairs
                        .filter(|(to, from)| to != from)
                        .map(|(&to, &from)| (to, from, self.position + 1)),
                );
            }
            self.write(&[]);
            self.blocks.push((start + 1, self.position - 1));
        }
    }

    fn read(&mut self, value: Value) {
        match (self.schedule.load_of(value), self.ranges.get_mut(&value)) {
            (Some(load), _) => load.uses().for_each(|it| self.read(it)),
            (_, Some(range)) => range.1 = self.position,
            _ if self.schedule.is_named(value) => {}
            _ => operands(self.values, value).iter().for_each(|&it| self.read(it)),
        }
    }

    fn write(&mut self, values: &[Value]) {
        self.ranges.extend(values.iter().map(|&it| (it, (self.position + 1, self.position + 1))));
        self.position += 2;
    }

    /// Where each loop starts, and where the last of its blocks ends, in order.
    fn loop_ends(&self) -> Vec<(usize, usize)> {
        let loops = &self.schedule.loops;
        let end = |id| loops.nodes(id).iter().map(|&it| self.blocks[it].1).max().unwrap_or(0);
        let mut ends =
            Vec::from_iter(loops.all().map(|id| (self.blocks[loops.header(id)].0, end(id))));
        ends.sort_unstable();
        ends
    }
}
