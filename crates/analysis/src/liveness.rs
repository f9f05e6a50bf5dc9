//! Which registers hold a value that may still be read.

use std::collections::VecDeque;

use sass_isa::{Instruction, semantics::Semantics};

use crate::{Callee, Cfg, Ending, Function, Graph, RegisterSet};

/// What a stretch of code does to the set of live registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    /// The registers that it may read before it has written them.
    pub reads: RegisterSet,
    /// The registers whose old value never survives it.
    pub kills: RegisterSet,
}

impl Transfer {
    /// The transfer of one instruction, or of an unknown word, which may read anything.
    ///
    /// A guarded write kills nothing. What a callee reads is not included.
    pub fn of(instruction: Option<&Instruction>) -> Self {
        match instruction.filter(|known| Semantics::of_mnemonic(known.row.mnemonic).is_some()) {
            None => Self { reads: RegisterSet::all(), ..Self::default() },
            Some(instruction) => Self {
                reads: instruction.uses().collect(),
                kills: instruction.defs().filter(|_| instruction.guard.is_always()).collect(),
            },
        }
    }

    /// The transfer of this code followed by `next`.
    pub fn then(self, next: Self) -> Self {
        Self { reads: self.live_before(next.reads), kills: self.kills | next.kills }
    }

    /// What is live before the code, where `after` is live after it.
    pub fn live_before(self, after: RegisterSet) -> RegisterSet {
        self.reads | (after - self.kills)
    }
}

/// The live registers at the borders of blocks.
#[derive(Clone, Debug)]
pub struct Liveness {
    live_in: Vec<RegisterSet>,
    live_out: Vec<RegisterSet>,
}

impl Liveness {
    /// Liveness that is safe to allocate registers by: a register that is not live is read neither
    /// here, nor by a callee, nor by a caller. Code outside the section may read anything.
    pub fn new(function: &Function<'_>, cfg: &Cfg) -> Self {
        // Two more nodes: one that all returns lead to, and one for code that we cannot see.
        let (returned, elsewhere) = (cfg.blocks().len(), cfg.blocks().len() + 1);
        let mut edges: Vec<_> = cfg.graph().edges().collect();
        let mut transfers = Vec::with_capacity(elsewhere + 1);
        let mut scratch = Instruction::default();
        for (index, block) in cfg.blocks().iter().enumerate() {
            transfers.push(block.instructions.clone().fold(Transfer::default(), |so_far, at| {
                so_far.then(Transfer::of(function.code.instruction(at, &mut scratch)))
            }));
            match block.ending {
                Ending::Call(Callee::Block(entry)) => {
                    edges.push((index, entry));
                    edges.extend(cfg.graph().successors(index).iter().map(|&to| (returned, to)));
                }
                Ending::Call(_) | Ending::Lost => edges.push((index, elsewhere)),
                Ending::Return => edges.push((index, returned)),
                _ => {}
            }
        }
        // A call through a pointer or a relocation may lead into this section too.
        let calls_elsewhere = edges.iter().any(|&(_, to)| to == elsewhere);
        if !function.is_kernel || calls_elsewhere {
            edges.push((returned, elsewhere));
        }
        transfers.extend([Transfer::default(), Transfer::of(None)]);
        Self::solve(&Graph::new(transfers.len(), &edges), &transfers)
    }

    /// Liveness in any graph, given the transfer of each node. This lets a caller choose its own
    /// model of calls, returns and guarded writes.
    pub fn solve(graph: &Graph, transfers: &[Transfer]) -> Self {
        let mut live_in: Vec<_> = transfers.iter().map(|transfer| transfer.reads).collect();
        let mut live_out = vec![RegisterSet::default(); graph.len()];
        // A node returns to the queue only when its set has grown, so at most once for each register.
        let mut queue: VecDeque<_> =
            graph.reverse_postorder(0..graph.len()).into_iter().rev().collect();
        let mut queued = vec![true; graph.len()];
        while let Some(node) = queue.pop_front() {
            queued[node] = false;
            for &before in graph.predecessors(node) {
                live_out[before] = live_out[before] | live_in[node];
                let grown = transfers[before].live_before(live_out[before]);
                if grown != std::mem::replace(&mut live_in[before], grown) && !queued[before] {
                    queued[before] = true;
                    queue.push_back(before);
                }
            }
        }
        Self { live_in, live_out }
    }

    /// What is live at the start of `block`.
    pub fn live_in(&self, block: usize) -> RegisterSet {
        self.live_in[block]
    }

    /// What is live at the end of `block`. [`Transfer::live_before`] walks back from here.
    pub fn live_out(&self, block: usize) -> RegisterSet {
        self.live_out[block]
    }
}
