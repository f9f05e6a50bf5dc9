//! The registers that pass through calls and returns.
//!
//! Subroutines follow no convention: the compiler gives them whatever registers are free. So a call
//! takes what its callee reads, and defines what its callee may write. Code outside the section is
//! taken to read and write every register that the section names.

use sass_analysis::{Callee, Ending, Function, Graph, Liveness, RegisterSet, Transfer};

use super::flow::Flow;

/// The operands and results that a node's last instruction has beyond its own.
#[derive(Clone, Copy, Default)]
pub struct Handover {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
}

/// One handover for each node, or none at all where nothing calls or returns.
pub fn handovers(
    function: &Function,
    flow: &Flow,
    transfers: &[Transfer],
    writes: &[RegisterSet],
) -> Vec<Handover> {
    if !flow.nodes.iter().any(|node| matches!(node.ending, Ending::Call(_) | Ending::Return)) {
        return Vec::new();
    }
    let calls = Calls::new(flow);
    let named = transfers.iter().fold(RegisterSet::default(), |all, it| all | it.reads | it.kills);
    let reading = |reads| Transfer { reads, ..Transfer::default() };
    let with_hubs = |mut transfers: Vec<Transfer>| {
        transfers.extend([reading(named), Transfer::default(), Transfer::default()]);
        transfers
    };
    let mut transfers = with_hubs(transfers.to_vec());
    let mut writes = with_hubs(writes.iter().copied().map(reading).collect());

    let into_callees = calls.graph([]);
    let read = Liveness::solve(&into_callees, &transfers);
    let written = Liveness::solve(&into_callees, &writes);
    let mut handovers = vec![Handover::default(); flow.nodes.len()];
    for &(call, callee) in &calls.edges {
        handovers[call] = Handover { reads: read.live_in(callee), writes: written.live_in(callee) };
        writes[call].reads = writes[call].reads | handovers[call].writes;
    }

    // A return hands back what was written on the way to it, if any caller wants that.
    let wanted = match function.is_kernel {
        true => Liveness::solve(&calls.graph(calls.back()), &transfers).live_in(calls.returned()),
        false => named,
    };
    let written_before = Liveness::solve(&flow.graph.reversed(), &writes[..flow.nodes.len()]);
    for node in calls.returns() {
        handovers[node].reads = wanted & written_before.live_in(node);
        transfers[node] = transfers[node].then(reading(handovers[node].reads));
    }

    // What a callee only may write can also keep its old value.
    let live = Liveness::solve(&into_callees, &transfers);
    for &(call, _) in &calls.edges {
        let Handover { reads, writes } = &mut handovers[call];
        *reads = *reads | (*writes & live.live_out(call));
    }
    handovers
}

/// The calls of a section. Three nodes follow its own: code elsewhere, any subroutine, and a return.
struct Calls<'a> {
    flow: &'a Flow,
    edges: Vec<(usize, usize)>,
}

impl<'a> Calls<'a> {
    fn new(flow: &'a Flow) -> Self {
        let (elsewhere, any_subroutine) = (flow.nodes.len(), flow.nodes.len() + 1);
        let callee = |ending| match ending {
            Ending::Call(Callee::Block(entry)) => Some(entry),
            Ending::Call(Callee::LocalPointer) => Some(any_subroutine),
            Ending::Call(_) => Some(elsewhere),
            _ => None,
        };
        let nodes = flow.nodes.iter().enumerate();
        Self {
            flow,
            edges: nodes.filter_map(|(it, node)| Some((it, callee(node.ending)?))).collect(),
        }
    }

    fn returned(&self) -> usize {
        self.flow.nodes.len() + 2
    }

    fn returns(&self) -> impl Iterator<Item = usize> {
        (0..self.flow.nodes.len()).filter(|&node| self.flow.nodes[node].ending == Ending::Return)
    }

    /// Edges from each return to what follows each call within the section.
    fn back(&self) -> impl Iterator<Item = (usize, usize)> {
        let local = self.edges.iter().filter(|&&(_, callee)| callee != self.flow.nodes.len());
        let after = local.flat_map(|&(call, _)| self.flow.graph.successors(call));
        (self.returns().map(|node| (node, self.returned())))
            .chain(after.map(|&node| (self.returned(), node)))
    }

    /// The section's graph, with edges into callees and with `more`.
    fn graph(&self, more: impl IntoIterator<Item = (usize, usize)>) -> Graph {
        let any = self.flow.subroutines.iter().map(|&entry| (self.flow.nodes.len() + 1, entry));
        let edges =
            self.flow.graph.edges().chain(self.edges.iter().copied()).chain(any).chain(more);
        Graph::new(self.returned() + 1, &edges.collect::<Vec<_>>())
    }
}
