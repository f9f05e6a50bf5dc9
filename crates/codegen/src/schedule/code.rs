//! A function as a graph of single instructions.

use sass_analysis::Graph;
use sass_isa::Control;
use sass_latency::Trait;

use super::node::{Mask, Node, Standing};
use crate::{
    calls::CallGraph,
    function::{BlockKind, Function},
    op::{Kind, Op},
    original::Original,
};

pub struct Code {
    /// In the order of the layout, and then those that only join edges.
    pub nodes: Vec<Node>,
    /// With the edges of calls and returns.
    pub graph: Graph,
    /// The scoreboards on which a `DEPBAR` waits for all but a number of instructions.
    pub counted: Mask,
}

/// Whether the op at `index` in a block of `count` ops gets a node. The last always does, so that
/// no block is empty.
pub fn is_node(op: &Op, index: usize, count: usize) -> bool {
    op.has_code() || index + 1 == count
}

impl Code {
    /// Also returns the op of each node that has one.
    pub fn new<'f>(
        function: &'f Function,
        original: &Original,
        blank: &Node,
    ) -> (Self, Vec<&'f Op>) {
        let blocks = CallGraph::new(function).complete;
        let (mut nodes, mut ops, mut is_flushed) = (Vec::new(), Vec::new(), false);
        // The first and the last node of each block.
        let mut ends = vec![(0, 0); blocks.len()];
        for (id, block) in function.layout() {
            let (first, is_cold) = (nodes.len(), block.kind == BlockKind::Cold);
            for (index, op) in block.ops.iter().enumerate() {
                is_flushed |= matches!(op.kind, Kind::Flush);
                if is_node(op, index, block.ops.len()) {
                    let mut node = Node { is_cold, ..Node::of_op(op, blank) };
                    node.drains |= op.has_code() && std::mem::take(&mut is_flushed);
                    nodes.push(node);
                    ops.push(op);
                }
            }
            let mut successors = block.successors.iter().map(|&to| function.blocks[to].kind);
            let last = nodes.len() - 1;
            nodes[last].leaves_cold = is_cold && successors.any(|it| it != BlockKind::Cold);
            ends[id.index()] = (first, last);
        }
        for junction in &mut ends[function.blocks.len()..] {
            *junction = (nodes.len(), nodes.len());
            nodes.push(blank.clone());
        }
        relate(&mut nodes, &ops, original);
        let within = ends.iter().flat_map(|&(first, last)| (first..last).map(|it| (it, it + 1)));
        let between = blocks.edges().map(|(from, to)| (ends[from].1, ends[to].0));
        (Self::of(nodes, &Vec::from_iter(within.chain(between))), ops)
    }

    pub fn of(nodes: Vec<Node>, edges: &[(usize, usize)]) -> Self {
        let counted =
            nodes.iter().filter_map(|it| it.depbar).fold(0, |all, it| all | 1 << it.scoreboard);
        Self { graph: Graph::new(nodes.len(), edges), nodes, counted }
    }

    /// The one instruction that runs after the node `at`, unless control may also go elsewhere.
    pub fn next(&self, at: usize) -> Option<usize> {
        let only = |&at: &usize| match self.graph.successors(at) {
            &[next] if !self.nodes[at].class.semantics.transfers_control() => Some(next),
            _ => None,
        };
        std::iter::successors(only(&at), only).find(|&it| self.nodes[it].has_code)
    }
}

/// Matches each node with its old instruction, and keeps the control that is part of a program's
/// meaning.
fn relate(nodes: &mut [Node], ops: &[&Op], original: &Original) {
    // Where there is no old code, the ops that have control stand in for it.
    let mut numbers = 0..;
    let mut previous: Option<&mut Node> = None;
    for (node, op) in nodes.iter_mut().zip(ops).filter(|(node, _)| node.has_code) {
        let old = original.of(op).and_then(|old| old.control);
        if node.standing != Standing::Open && op.is_same {
            node.old_index = op.replaces.map(|it| it as usize).or_else(|| numbers.next());
        }
        if node.standing == Standing::Stated {
            node.shortfall =
                old.map_or(0, |old| old.stall.saturating_sub(node.control.stall.max(1)));
        }
        // What a `DEPBAR` counts is part of the program's meaning, and not of its schedule.
        if node.standing == Standing::Open && node.class.has(Trait::Counted) {
            let counter = old.and_then(|it| it.write_barrier.or(it.read_barrier)).or(Some(0));
            match node.class.has(Trait::SignalsWrite) {
                true => node.control.write_barrier = counter,
                false => node.control.read_barrier = counter,
            }
        }
        // So is the stall of a `NOP`, which does nothing else. On chips with few units for doubles,
        // the compiler spaces those instructions out with `NOP`s.
        if let Some(old) =
            old.filter(|_| node.standing == Standing::Open && op.as_a("NOP").is_some())
        {
            node.control = Control { stall: old.stall, yields: old.yields, ..node.control };
        }
        node.is_edited = node.old_index.is_none() || !op.is_intact;
        // Of two neighbours that have changed places, only one counts as moved, but both words have.
        if let Some(previous) =
            previous.filter(|it| node.old_index.is_some() && it.old_index > node.old_index)
        {
            (previous.is_edited, node.is_edited) = (true, true);
        }
        previous = Some(node);
    }
}
