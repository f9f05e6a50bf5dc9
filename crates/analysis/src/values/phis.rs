//! Finds what each block's first read of a location gets.
//!
//! This is Cytron's placement of phis, on the iterated dominance frontier of the writes. A phi is
//! made only once a read leads to it.

use super::{
    Input, Role, ValueId,
    builder::{Builder, Held, Location},
};
use crate::{Budget, Dominators, Graph, graph::Lists};

/// A fact about each block, which holds for one location at a time and so needs no clearing.
struct ByBlock<T>(Vec<Option<(Location, T)>>);

impl<T: Copy> ByBlock<T> {
    fn get(&self, block: usize, location: Location) -> Option<T> {
        self.0[block].filter(|&(own, _)| own == location).map(|(_, fact)| fact)
    }

    fn set(&mut self, block: usize, location: Location, fact: T) {
        self.0[block] = Some((location, fact));
    }
}

struct Placer<'a, 'b> {
    builder: &'a mut Builder<'b>,
    dominators: &'a Dominators,
    frontiers: Lists,
    budget: &'a Budget,
    location: Location,
    at_start: ByBlock<ValueId>,
    at_end: ByBlock<ValueId>,
    joins: ByBlock<()>,
    placed: Placed,
}

/// The outcome of [`place`].
#[derive(Default)]
pub(super) struct Placed {
    /// The phis that stand where writes meet, with their inputs filled in.
    pub phis: Vec<ValueId>,
    /// Each other first read, and the value that it gets.
    pub reads: Vec<(ValueId, ValueId)>,
}

/// Relates the `reads` at the starts of blocks to the `writes` at their ends.
pub(super) fn place(
    builder: &mut Builder<'_>,
    (reads, writes): (&[Held], &[Held]),
    dominators: &Dominators,
    budget: &Budget,
) -> Option<Placed> {
    let (graph, locations) = (builder.body.graph(), builder.locations());
    let mut placer = Placer {
        builder,
        dominators,
        frontiers: frontiers(graph, dominators, budget)?,
        budget,
        location: 0,
        at_start: ByBlock(vec![None; graph.len()]),
        at_end: ByBlock(vec![None; graph.len()]),
        joins: ByBlock(vec![None; graph.len()]),
        placed: Placed::default(),
    };
    let by_location = |all: &[Held]| {
        Lists::new(locations, all.iter().enumerate().map(|(at, it)| (it.location, at)))
    };
    let (reads_of, writes_of) = (by_location(reads), by_location(writes));
    for location in (0..locations).filter(|&it| !reads_of.of(it).is_empty()) {
        placer.location = location;
        placer.find_joins(writes_of.of(location).iter().map(|&at| writes[at]))?;
        placer.resolve(reads_of.of(location).iter().map(|&at| reads[at]))?;
    }
    Some(placer.placed)
}

/// For each block, the joins at which its dominance ends.
fn frontiers(graph: &Graph, dominators: &Dominators, budget: &Budget) -> Option<Lists> {
    let (mut pairs, mut latest) = (Vec::new(), vec![None; graph.len()]);
    for join in (0..graph.len()).filter(|&it| graph.predecessors(it).len() > 1) {
        for &source in graph.predecessors(join) {
            let above = std::iter::successors(Some(source), |&it| dominators.immediate(it));
            for block in above.take_while(|&it| Some(it) != dominators.immediate(join)) {
                if latest[block].replace(join) == Some(join) {
                    break;
                }
                budget.spend(8)?;
                pairs.push((block, join));
            }
        }
    }
    Some(Lists::new(graph.len(), pairs.into_iter()))
}

impl Placer<'_, '_> {
    fn find_joins(&mut self, writes: impl Iterator<Item = Held>) -> Option<()> {
        let mut pending = Vec::new();
        for Held { block, location, value } in writes {
            self.at_end.set(block, location, value);
            pending.push(block);
        }
        while let Some(block) = pending.pop() {
            self.budget.spend(self.frontiers.of(block).len())?;
            for &join in self.frontiers.of(block) {
                if self.joins.get(join, self.location).is_none() {
                    self.joins.set(join, self.location, ());
                    pending.push(join);
                }
            }
        }
        Some(())
    }

    fn resolve(&mut self, reads: impl Iterator<Item = Held> + Clone) -> Option<()> {
        let mut next = self.placed.phis.len();
        for Held { block, location, value } in reads.clone() {
            if self.joins.get(block, location).is_some() {
                self.at_start.set(block, location, value);
                self.placed.phis.push(value);
            }
        }
        for read in reads {
            let value = self.value_at_start(read.block)?;
            self.placed.reads.extend((value != read.value).then_some((read.value, value)));
        }
        let mut inputs = Vec::new();
        while let Some(&phi) = self.placed.phis.get(next) {
            let sources = self.builder.body.graph().predecessors(self.builder.values[phi].block);
            self.budget.spend(sources.len())?;
            inputs.clear();
            for &source in sources {
                let written = self.at_end.get(source, self.location);
                inputs
                    .push(Input::new(written.or_else(|| self.value_at_start(source))?, Role::Data));
            }
            self.builder.set_inputs(phi, &inputs);
            self.builder.check_size()?;
            next += 1;
        }
        Some(())
    }

    /// Climbs the dominators to a write, a join or the body's start.
    fn value_at_start(&mut self, block: usize) -> Option<ValueId> {
        let (location, mut top) = (self.location, block);
        let value = loop {
            self.budget.spend(1)?;
            if let Some(known) = self.at_start.get(top, location) {
                break known;
            }
            let is_join = self.joins.get(top, location).is_some();
            let Some(above) = self.dominators.immediate(top).filter(|_| !is_join) else {
                let phi = self.builder.phi(top, location);
                self.placed.phis.extend(is_join.then_some(phi));
                break phi;
            };
            match self.at_end.get(above, location) {
                Some(written) => break written,
                None => top = above,
            }
        };
        let below_top = |&it: &usize| self.dominators.immediate(it).filter(|_| it != top);
        for passed in std::iter::successors(Some(block), below_top) {
            self.at_start.set(passed, location, value);
        }
        Some(value)
    }
}
