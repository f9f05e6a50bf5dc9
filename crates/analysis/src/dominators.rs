//! Dominators, by Lengauer and Tarjan's algorithm with path compression.

use crate::{Graph, graph::Visit};

/// For each node of a graph, the nodes that lie on every path to it from the root.
#[derive(Clone, Debug)]
pub struct Dominators {
    immediate: Vec<Option<usize>>,
    /// Where each node's subtree lies in a preorder of the tree. It is empty for unreachable nodes.
    subtree: Vec<std::ops::Range<usize>>,
}

impl Dominators {
    /// The dominators of the nodes that `root` reaches.
    pub fn new(graph: &Graph, root: usize) -> Self {
        let (mut nodes, mut parents) = (Vec::new(), Vec::new());
        let mut number = vec![None; graph.len()];
        graph.search([root], |visit| {
            if let Visit::Enter { node, parent } = visit {
                number[node] = Some(nodes.len());
                parents.push(parent.and_then(|parent| number[parent]).unwrap_or(0));
                nodes.push(node);
            }
        });
        let predecessors =
            |at: usize| graph.predecessors(nodes[at]).iter().filter_map(|&p| number[p]);
        let dominator = by_number(&parents, predecessors);

        let mut sizes = vec![1; nodes.len()];
        for at in (1..nodes.len()).rev() {
            sizes[dominator[at]] += sizes[at];
        }
        let mut immediate = vec![None; graph.len()];
        let mut subtree = vec![0..0; graph.len()];
        let mut next_free = vec![1; nodes.len()];
        subtree[root] = 0..nodes.len();
        for at in 1..nodes.len() {
            let start = next_free[dominator[at]];
            next_free[dominator[at]] += sizes[at];
            next_free[at] = start + 1;
            immediate[nodes[at]] = Some(nodes[dominator[at]]);
            subtree[nodes[at]] = start..start + sizes[at];
        }
        Self { immediate, subtree }
    }

    /// The nearest other node that dominates `node`. The root and unreachable nodes have none.
    pub fn immediate(&self, node: usize) -> Option<usize> {
        self.immediate[node]
    }

    /// Whether `node` is reachable, and only through `dominator` or by being it.
    pub fn dominates(&self, dominator: usize, node: usize) -> bool {
        !self.subtree[node].is_empty()
            && self.subtree[dominator].contains(&self.subtree[node].start)
    }
}

/// The immediate dominator of each node, where nodes are numbered in preorder.
fn by_number<P: Iterator<Item = usize>>(
    parents: &[usize],
    predecessors: impl Fn(usize) -> P,
) -> Vec<usize> {
    let len = parents.len();
    let mut forest = Forest {
        ancestor: vec![None; len],
        best: (0..len).collect(),
        semi: (0..len).collect(),
        path: Vec::new(),
    };
    let mut dominator = vec![0; len];
    let mut waiting = vec![Vec::new(); len];
    for node in (1..len).rev() {
        for predecessor in predecessors(node) {
            let best = forest.best_above(predecessor);
            forest.semi[node] = forest.semi[node].min(forest.semi[best]);
        }
        waiting[forest.semi[node]].push(node);
        let parent = parents[node];
        forest.ancestor[node] = Some(parent);
        for child in std::mem::take(&mut waiting[parent]) {
            let best = forest.best_above(child);
            dominator[child] = if forest.semi[best] < forest.semi[child] { best } else { parent };
        }
    }
    for node in 1..len {
        if dominator[node] != forest.semi[node] {
            dominator[node] = dominator[dominator[node]];
        }
    }
    dominator
}

struct Forest {
    ancestor: Vec<Option<usize>>,
    best: Vec<usize>,
    semi: Vec<usize>,
    path: Vec<(usize, usize)>,
}

impl Forest {
    /// The node with the least semidominator between `node` and its tree's root.
    fn best_above(&mut self, node: usize) -> usize {
        let mut at = node;
        while let Some(above) = self.ancestor[at].filter(|&above| self.ancestor[above].is_some()) {
            self.path.push((at, above));
            at = above;
        }
        while let Some((at, above)) = self.path.pop() {
            if self.semi[self.best[above]] < self.semi[self.best[at]] {
                self.best[at] = self.best[above];
            }
            self.ancestor[at] = self.ancestor[above];
        }
        self.best[node]
    }
}
