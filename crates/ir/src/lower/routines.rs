//! The paths of control through calls and returns, which the IR's own edges leave out.

use rustc_hash::FxHashMap;
use sass_analysis::{Graph, Liveness, RegisterSet, Transfer};
use sass_isa::semantics::Kind;

use crate::{body::Body, form};

/// A function's blocks, and two more nodes: any subroutine, and any return.
pub struct Routines {
    blocks: usize,
    /// With edges from returns to what follows calls.
    pub returning: Graph,
    /// With edges into callees as well, and all turned round.
    backwards: Graph,
    /// Whether it calls code that is not in its section.
    pub calls_out: bool,
}

impl Routines {
    pub fn new(body: &Body) -> Self {
        let blocks = body.blocks.len();
        let (any_subroutine, returned) = (blocks, blocks + 1);
        let ops = |block: usize| &body.ops[body.blocks[block].ops.clone()];
        let labels: FxHashMap<_, _> = (0..blocks)
            .flat_map(|block| ops(block).iter().map(move |op| (op, block)))
            .filter(|(op, _)| op.form.kind == form::Kind::Label)
            .map(|(op, block)| (op.form.label, block))
            .collect();
        let (mut edges, mut calls): (Vec<_>, _) = (body.graph.edges().collect(), Vec::new());
        let mut calls_out = false;
        for (block, op) in (0..blocks).flat_map(|it| ops(it).iter().map(move |op| (it, op))) {
            if op.form.is(Kind::Return) {
                edges.push((block, returned));
            } else if op.form.is(Kind::Call) && op.form.template.has_modifier("ABS") {
                calls_out = true;
            } else if op.form.is(Kind::Call) {
                // A call that is a jump has its target as a successor already.
                if body.graph.successors(block).len() == 1 {
                    calls.push((
                        block,
                        labels.get(&op.form.label).copied().unwrap_or(any_subroutine),
                    ));
                    edges.push((returned, body.graph.successors(block)[0]));
                }
            }
        }
        let entries = (0..blocks).filter(|&block| body.graph.predecessors(block).is_empty());
        calls.extend(entries.map(|entry| (any_subroutine, entry)));
        let backwards: Vec<_> = edges.iter().chain(&calls).map(|&(from, to)| (to, from)).collect();
        let nodes = returned + 1;
        Self {
            blocks,
            returning: Graph::new(nodes, &edges),
            backwards: Graph::new(nodes, &backwards),
            calls_out,
        }
    }

    /// The node that every return leads to.
    pub fn returned(&self) -> usize {
        self.blocks + 1
    }

    /// What may hold at the start of each block, where a block adds its `reads` to what it gets
    /// and takes away its `kills`.
    pub fn forwards(&self, transfer: impl FnMut(usize) -> Transfer) -> Vec<RegisterSet> {
        let transfers: Vec<_> =
            (0..self.blocks).map(transfer).chain([Transfer::default(); 2]).collect();
        let solution = Liveness::solve(&self.backwards, &transfers);
        (0..self.blocks).map(|block| solution.live_out(block)).collect()
    }
}
