//! Finds the value that reaches each block's first read of a variable.
//!
//! This is Cytron's placement of phis, on the iterated dominance frontier of the writes. A phi is
//! made only once a read leads to it.

use super::{
    Input, Role, ValueId,
    builder::{Builder, Held, Variable},
};
use crate::{Budget, Dominators, Graph, graph::Lists};

/// A fact about each block. It is tagged with its variable, so the table needs no clearing between two.
struct ByBlock<T>(Vec<Option<(Variable, T)>>);

impl<T: Copy> ByBlock<T> {
    fn get(&self, block: usize, variable: Variable) -> Option<T> {
        self.0[block].filter(|&(own, _)| own == variable).map(|(_, fact)| fact)
    }

    fn set(&mut self, block: usize, variable: Variable, fact: T) {
        self.0[block] = Some((variable, fact));
    }
}

struct Placer<'a, 'b> {
    builder: &'a mut Builder<'b>,
    dominators: &'a Dominators,
    frontiers: Lists,
    budget: &'a Budget,
    variable: Variable,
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
    let (graph, variables) = (builder.body.graph(), builder.variables());
    let mut placer = Placer {
        builder,
        dominators,
        frontiers: frontiers(graph, dominators, budget)?,
        budget,
        variable: 0,
        at_start: ByBlock(vec![None; graph.len()]),
        at_end: ByBlock(vec![None; graph.len()]),
        joins: ByBlock(vec![None; graph.len()]),
        placed: Placed::default(),
    };
    let by_location = |all: &[Held]| {
        Lists::new(variables, all.iter().enumerate().map(|(at, it)| (it.variable, at)))
    };
    let (reads_of, writes_of) = (by_location(reads), by_location(writes));
    for variable in (0..variables).filter(|&it| !reads_of.of(it).is_empty()) {
        placer.variable = variable;
        placer.find_joins(writes_of.of(variable).iter().map(|&at| writes[at]))?;
        placer.resolve(reads_of.of(variable).iter().map(|&at| reads[at]))?;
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
        for Held { block, variable, value } in writes {
            self.at_end.set(block, variable, value);
            pending.push(block);
        }
        while let Some(block) = pending.pop() {
            self.budget.spend(self.frontiers.of(block).len())?;
            for &join in self.frontiers.of(block) {
                if self.joins.get(join, self.variable).is_none() {
                    self.joins.set(join, self.variable, ());
                    pending.push(join);
                }
            }
        }
        Some(())
    }

    fn resolve(&mut self, reads: impl Iterator<Item = Held> + Clone) -> Option<()> {
        let mut next = self.placed.phis.len();
        for Held { block, variable, value } in reads.clone() {
            if self.joins.get(block, variable).is_some() {
                self.at_start.set(block, variable, value);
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
                let written = self.at_end.get(source, self.variable);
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
        let (variable, mut top) = (self.variable, block);
        let value = loop {
            self.budget.spend(1)?;
            if let Some(known) = self.at_start.get(top, variable) {
                break known;
            }
            let is_join = self.joins.get(top, variable).is_some();
            let Some(above) = self.dominators.immediate(top).filter(|_| !is_join) else {
                let phi = self.builder.phi(top, variable);
                self.placed.phis.extend(is_join.then_some(phi));
                break phi;
            };
            match self.at_end.get(above, variable) {
                Some(written) => break written,
                None => top = above,
            }
        };
        let below_top = |&it: &usize| self.dominators.immediate(it).filter(|_| it != top);
        for passed in std::iter::successors(Some(block), below_top) {
            self.at_start.set(passed, variable, value);
        }
        Some(value)
    }
}
