//! Which values decide where control goes.

use rustc_hash::FxHashSet;
use sass_isa::semantics::Kind;

use crate::{
    Dataflow, LoopId, Node,
    values::{ByValue, Operator, Role, ValueId},
};

/// What ends a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoopKind {
    /// Nothing does.
    Endless,
    /// Arithmetic alone.
    Counted,
    /// A clock that is read in the loop.
    Timed,
    /// Memory that is read in the loop.
    Polling,
}

impl Dataflow<'_> {
    /// Whether a result of `node` has a say in when a loop ends, among the loops in its own nest.
    pub fn decides_exit(&self, node: Node) -> Option<bool> {
        self.values.of(node).map_or(Some(false), |value| self.is_exit_decider(value))
    }

    /// Whether the loop of `node` ends by comparing a result of it with a counter of its turns.
    pub fn decides_trip_count(&self, node: Node) -> Option<bool> {
        let (Some(id), Some(own)) = (self.body.loop_of(node), self.values.of(node)) else {
            return Some(false);
        };
        let (mut pending, mut derived, mut tests) = (vec![own], FxHashSet::default(), Vec::new());
        while let Some(value) = pending.pop() {
            for (user, input) in self.values.uses(value) {
                self.budget.spend(1)?;
                if input.role == Role::Control || !self.computes(user) || !self.is_in(user, id) {
                    continue;
                }
                if self.is_number(user) {
                    pending.extend(derived.insert(user).then_some(user));
                } else if self.is_exit_decider(user)? {
                    tests.push(user);
                }
            }
        }
        let compared = self.slice(tests, |user, input| {
            self.computes(user) && self.is_number_in(input, id) && !derived.contains(&input.value)
        })?;
        Some(compared.into_iter().any(|it| self.is_counter(it, id)))
    }

    /// Whether each turn of the loop `id` adds a number to `value`.
    fn is_counter(&self, value: ValueId, id: LoopId) -> bool {
        let inputs = self.values.inputs(value).iter();
        let mut carried = inputs.filter(|&&it| self.is_number_in(it, id)).peekable();
        self.is_carried(value, id)
            && carried.peek().is_some()
            && carried.all(|next| {
                matches!(self.values.get(next.value).op, Operator::Sum(_))
                    && self.values.inputs(next.value).iter().any(|it| it.value == value)
            })
    }

    /// Whether a result of `node` has a say in any branch or guard.
    pub fn decides_branch(&self, node: Node) -> bool {
        let deciders = self.branch_deciders.get_or_init(|| {
            let endings = (0..self.body.graph().len()).filter_map(|block| self.ending(block));
            let sites = self.body.nodes().filter_map(|node| self.values.site(node));
            let guards = sites.filter_map(|site| Some(site.guard?.value));
            self.values.backward(endings.chain(guards), |_, _| true)
        });
        self.values.of(node).is_some_and(|value| deciders[value])
    }

    /// What ends the loop `id`.
    pub fn loop_kind(&self, id: LoopId) -> Option<LoopKind> {
        let (loops, graph) = (self.body.loops(), self.body.graph());
        let leaves =
            |&&block: &&usize| graph.successors(block).iter().any(|&to| !loops.contains(id, to));
        let exits: Vec<_> =
            loops.nodes(id).iter().filter(leaves).filter_map(|&it| self.ending(it)).collect();
        let slice =
            self.slice(exits, |_, input| loops.contains(id, self.values.get(input.value).block))?;
        let has =
            |kind| slice.iter().any(|&it| self.values.semantics(it).is_some_and(|it| it.is(kind)));
        Some(match () {
            () if slice.is_empty() => LoopKind::Endless,
            () if has(Kind::Load) || has(Kind::Atomic) => LoopKind::Polling,
            () if has(Kind::Clock) => LoopKind::Timed,
            () => LoopKind::Counted,
        })
    }

    pub(super) fn is_exit_decider(&self, value: ValueId) -> Option<bool> {
        Some(self.exit_deciders.get_or_init(|| self.find_exit_deciders()).as_ref()?[value])
    }

    fn find_exit_deciders(&self) -> Option<ByValue<bool>> {
        let (loops, graph) = (self.body.loops(), self.body.graph());
        let mut nests = vec![None; graph.len()];
        for id in loops.all().filter(|&id| loops.parent(id).is_none()) {
            loops.nodes(id).iter().for_each(|&block| nests[block] = Some(id));
        }
        let mut exits: Vec<_> = graph
            .edges()
            .filter_map(|(from, to)| {
                Some((loops.innermost(from).filter(|&id| !loops.contains(id, to))?, from))
            })
            .collect();
        exits.sort_unstable();
        let mut branches = Vec::new();
        for of_one_loop in exits.chunk_by(|a, b| a.0 == b.0) {
            let blocks: Vec<_> = of_one_loop.iter().map(|&(_, block)| block).collect();
            let within = |block| loops.contains(of_one_loop[0].0, block);
            branches.extend(self.control.all_controllers(&blocks, within, &self.budget)?);
            branches.extend(blocks);
        }
        let nest = |value| nests[self.values.get(value).block];
        let seeds = branches.into_iter().filter_map(|block| self.ending(block));
        Some(self.values.backward(seeds, |user, input| nest(user) == nest(input.value)))
    }
}
