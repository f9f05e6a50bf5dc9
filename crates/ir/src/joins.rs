//! Dominators, and the registers that need a block argument (a phi) at each join. Both building and
//! checking SSA form use them.

use sass_analysis::{Dominators, Graph, RegisterSet};
use sass_isa::Register;

/// Dominance frontiers can be quadratic. Past this many entries for each edge, all registers are
/// taken to meet at every join, which is never wrong.
const FRONTIER_ENTRIES_PER_EDGE: usize = 64;

/// A forest of dominators that covers all blocks, reachable or not.
pub struct Joins {
    /// Each block with its depth, after the blocks that dominate it.
    pub preorder: Vec<(usize, usize)>,
    /// Whether a block is the first, or where a search had to start afresh.
    pub is_root: Vec<bool>,
    pub dominator: Vec<Option<usize>>,
    /// For each block, the registers that may be written on the way from its dominator.
    pub merged: Vec<RegisterSet>,
}

impl Joins {
    /// `writes` has the registers that each block defines.
    pub fn new(graph: &Graph, writes: &[RegisterSet]) -> Self {
        let (count, is_root) = (graph.len(), roots(graph));
        let from_top = (0..count).filter(|&block| is_root[block]).map(|root| (count, root));
        let edges: Vec<_> = graph.edges().chain(from_top).collect();
        let tree = Dominators::new(&Graph::new(count + 1, &edges), count);
        let dominator: Vec<_> =
            (0..count).map(|block| tree.immediate(block).filter(|&it| it != count)).collect();
        let merged = match frontiers(graph, &dominator, edges.len() * FRONTIER_ENTRIES_PER_EDGE) {
            Some(frontiers) => spread(&frontiers, writes),
            None => {
                // What a block with no dominator writes meets nothing below it.
                let dominated = (0..count).filter(|&block| dominator[block].is_some());
                let all = dominated.fold(RegisterSet::default(), |all, block| all | writes[block]);
                let is_join = |block| graph.predecessors(block).len() > 1;
                (0..count).map(|it| if is_join(it) { all } else { Default::default() }).collect()
            }
        };
        Self { preorder: preorder(&dominator), is_root, dominator, merged }
    }
}

fn roots(graph: &Graph) -> Vec<bool> {
    let (mut is_root, mut is_seen) = (vec![false; graph.len()], vec![false; graph.len()]);
    let entries = (0..graph.len()).filter(|&block| graph.predecessors(block).is_empty());
    let mut pending = Vec::new();
    for root in entries.chain(0..graph.len()) {
        is_root[root] |= !is_seen[root];
        pending.push(root);
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_seen[block], true) {
                pending.extend(graph.successors(block));
            }
        }
    }
    is_root
}

/// An edge from each block to each of its dominance frontier, unless there are more than `limit`.
fn frontiers(graph: &Graph, dominator: &[Option<usize>], limit: usize) -> Option<Graph> {
    let mut edges = Vec::new();
    let mut latest = vec![usize::MAX; graph.len()];
    // A block with no dominator inherits nothing, so nothing needs to be known of it.
    for join in (0..graph.len()).filter(|&block| dominator[block].is_some()) {
        for &predecessor in graph.predecessors(join) {
            let mut at = Some(predecessor);
            while let Some(block) = at.filter(|&it| at != dominator[join] && latest[it] != join) {
                latest[block] = join;
                edges.push((block, join));
                at = dominator[block];
            }
        }
        if edges.len() > limit {
            return None;
        }
    }
    Some(Graph::new(graph.len(), &edges))
}

fn spread(frontiers: &Graph, writes: &[RegisterSet]) -> Vec<RegisterSet> {
    let mut merged = vec![RegisterSet::default(); writes.len()];
    let mut pending: Vec<_> = (0..writes.len()).rev().collect();
    while let Some(block) = pending.pop() {
        let defined = writes[block] | merged[block];
        for &join in frontiers.successors(block) {
            if !(defined - merged[join]).is_empty() {
                merged[join] = merged[join] | defined;
                pending.push(join);
            }
        }
    }
    merged
}

fn preorder(dominator: &[Option<usize>]) -> Vec<(usize, usize)> {
    let top = dominator.len();
    let edges: Vec<_> = (0..top).map(|block| (dominator[block].unwrap_or(top), block)).collect();
    let tree = Graph::new(top + 1, &edges);
    let children = |block, depth| tree.successors(block).iter().rev().map(move |&it| (it, depth));
    let mut pending: Vec<_> = children(top, 0).collect();
    let mut order = Vec::with_capacity(top);
    while let Some((block, depth)) = pending.pop() {
        order.push((block, depth));
        pending.extend(children(block, depth + 1));
    }
    order
}

/// What each register holds, during a walk in [`Joins::preorder`].
pub struct Scope<T> {
    held: Vec<Option<T>>,
    undo: Vec<(usize, Option<T>)>,
    /// The length of `undo` at the start of each block on the way here.
    marks: Vec<usize>,
}

impl<T: Copy> Scope<T> {
    pub fn new() -> Self {
        Self { held: vec![None; 4 << u8::BITS], undo: Vec::new(), marks: Vec::new() }
    }

    /// Goes back to the end of the dominator of a block at `depth`.
    pub fn enter(&mut self, depth: usize) {
        if let Some(&mark) = self.marks.get(depth) {
            self.undo.drain(mark..).rev().for_each(|(slot, held)| self.held[slot] = held);
            self.marks.truncate(depth);
        }
        self.marks.push(self.undo.len());
    }

    pub fn get(&self, register: Register) -> Option<T> {
        self.held[slot(register)]
    }

    pub fn set(&mut self, register: Register, value: Option<T>) {
        self.undo.push((slot(register), std::mem::replace(&mut self.held[slot(register)], value)));
    }
}

fn slot(register: Register) -> usize {
    (register.file as usize) << u8::BITS | usize::from(register.index)
}
