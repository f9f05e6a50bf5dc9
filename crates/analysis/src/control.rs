//! Which branches decide whether a block runs.

use rustc_hash::FxHashSet;

use crate::{Body, Budget, Dominators, Graph, graph::Lists};

/// The dominators and control dependences of a body's blocks.
#[derive(Debug)]
pub(crate) struct Control {
    pub dominators: Dominators,
    controllers: Lists,
}

impl Control {
    pub fn new(body: &Body<'_>, budget: &Budget) -> Option<Self> {
        let (graph, loops) = (body.graph(), body.loops());
        let end = graph.len() - 1;
        // An endless loop gets an edge to the end, or nothing would postdominate its blocks.
        let ends = graph.reversed().reachable([end]);
        let outermost = loops.all().filter(|&id| loops.parent(id).is_none());
        let endless = outermost.map(|id| loops.header(id)).filter(|&header| !ends[header]);
        let edges = graph.edges().chain(endless.map(|header| (header, end)));
        let reversed: Vec<_> = edges.map(|(from, to)| (to, from)).collect();
        let after = Dominators::new(&Graph::new(graph.len(), &reversed), end);

        let mut pairs = Vec::new();
        for (branch, first) in graph.edges().filter(|&(from, _)| graph.successors(from).len() > 1) {
            let chain = std::iter::successors(Some(first), |&block| after.immediate(block));
            for block in chain.take_while(|&block| Some(block) != after.immediate(branch)) {
                budget.spend(4)?;
                pairs.push((block, branch));
            }
        }
        let controllers = Lists::new(graph.len(), pairs.into_iter());
        Some(Self { dominators: Dominators::new(graph, 0), controllers })
    }

    /// The blocks whose ending decides whether `block` runs, directly.
    pub fn controllers(&self, block: usize) -> &[usize] {
        self.controllers.of(block)
    }

    /// The blocks whose ending decides whether any of `blocks` runs, directly or not, among those that
    /// `within` accepts.
    pub fn all_controllers(
        &self,
        blocks: &[usize],
        within: impl Fn(usize) -> bool,
        budget: &Budget,
    ) -> Option<Vec<usize>> {
        let (mut pending, mut seen, mut found) =
            (blocks.to_vec(), FxHashSet::default(), Vec::new());
        while let Some(block) = pending.pop() {
            budget.spend(1 + self.controllers(block).len())?;
            for &branch in
                self.controllers(block).iter().filter(|&&it| within(it) && seen.insert(it))
            {
                found.push(branch);
                pending.push(branch);
            }
        }
        Some(found)
    }

    /// The blocks whose ending decides by which edge `join` is entered, and how often.
    pub fn deciders(&self, graph: &Graph, join: usize, budget: &Budget) -> Option<Vec<usize>> {
        let (earlier, later): (Vec<_>, Vec<_>) =
            graph.predecessors(join).iter().partition(|&&it| it < join);
        let mut deciders = Vec::new();
        let top = self.dominators.immediate(join).unwrap_or(join);
        for (sources, top) in
            [(if earlier.len() > 1 { earlier } else { vec![] }, top), (later, join)]
        {
            let within = |block| self.dominators.dominates(top, block);
            deciders.extend(self.all_controllers(&sources, within, budget)?);
            deciders
                .extend(sources.into_iter().filter(|&source| graph.successors(source).len() > 1));
        }
        Some(deciders)
    }
}
