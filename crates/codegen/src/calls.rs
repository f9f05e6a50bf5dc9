//! The paths of control through calls and returns, which the blocks' own edges leave out.

use rustc_hash::FxHashMap;
use sass_analysis::Graph;
use sass_isa::semantics;

use crate::{
    function::{BlockKind, Function},
    op::{Kind, Op, Reference},
};

/// A function's blocks by their numbers, and two more nodes: any subroutine, and any return.
///
/// The calls of probes are left out, since their routines change no register and leave nothing in
/// flight.
pub struct CallGraph {
    /// With edges from returns to what follows calls.
    pub returning: Graph,
    /// With edges into callees as well.
    pub complete: Graph,
    /// Whether the function calls code that is not in its section.
    pub calls_out: bool,
}

impl CallGraph {
    pub fn new(function: &Function) -> Self {
        let blocks = function.blocks.iter().enumerate();
        let (any_subroutine, any_return) = (blocks.len(), blocks.len() + 1);
        let ops = blocks.clone().flat_map(|(at, it)| it.ops.iter().map(move |op| (at, it, op)));
        let label = |(at, _, op): (_, _, &Op)| match op.kind {
            Kind::Label(label) => Some((label, at)),
            _ => None,
        };
        let labels: FxHashMap<_, _> = ops.clone().filter_map(label).collect();
        let mut edges: Vec<_> = (blocks.clone())
            .flat_map(|(from, it)| it.successors.iter().map(move |to| (from, to.index())))
            .collect();
        let mut is_entry: Vec<_> =
            function.blocks.iter().map(|it| it.kind == BlockKind::Given).collect();
        edges.iter().for_each(|&(_, to)| is_entry[to] = false);
        let entries = (0..any_subroutine).filter(|&at| is_entry[at]);
        let mut calls: Vec<_> = entries.map(|entry| (any_subroutine, entry)).collect();

        let mut calls_out = false;
        for (at, block, op) in ops.filter(|(_, _, op)| op.is_call_or_return()) {
            if op.is(semantics::Kind::Return) {
                edges.push((at, any_return));
            } else if op.template().is_some_and(|it| it.instruction.has_modifier("ABS")) {
                calls_out = true;
            } else if let [next] = block.successors[..] {
                // With two successors the call is a jump, and has its edge already.
                let callee = match op.reference {
                    Some(Reference::Label(label)) => labels.get(&label).copied(),
                    _ => None,
                };
                calls.push((at, callee.unwrap_or(any_subroutine)));
                edges.push((any_return, next.index()));
            }
        }
        let returning = Graph::new(any_return + 1, &edges);
        edges.append(&mut calls);
        Self { returning, complete: Graph::new(any_return + 1, &edges), calls_out }
    }

    /// The node that every return leads to.
    pub fn any_return(&self) -> usize {
        self.returning.len() - 1
    }
}
