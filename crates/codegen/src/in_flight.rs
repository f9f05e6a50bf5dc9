//! The registers that the compiler's instructions of variable latency may still be reading or writing.
//!
//! The compiler has placed its waits for the accesses that it knew. A new access needs its own, and
//! a register that looks dead may still be in use.

use std::{collections::BTreeSet, rc::Rc};

use rustc_hash::FxHashSet;
use sass_isa::{Scoreboard, Symbol, Value, semantics};

use crate::{
    calls::CallGraph,
    function::Function,
    op::{BlockId, Kind, Op, Role},
    registers::{Effects, PREDICATES},
};

pub const SCOREBOARDS: usize = 6;
/// For an instruction that sets no scoreboard, because a later one of its queue finishes after it.
pub const UNCOVERED: usize = SCOREBOARDS;
/// For a warpgroup's matrix operation, which no scoreboard can wait for.
pub const WARPGROUP: usize = SCOREBOARDS + 1;

/// The accesses that are pending under each scoreboard, then [`UNCOVERED`] and [`WARPGROUP`].
pub type Pending = [Effects; SCOREBOARDS + 2];

pub struct InFlight {
    /// What is pending at the start of each block. The many blocks of probes share theirs.
    starts: Vec<Rc<Pending>>,
    /// The mnemonics that set a scoreboard somewhere in the function.
    scoreboarded: FxHashSet<Symbol>,
}

impl InFlight {
    pub fn new(function: &Function, calls: &CallGraph) -> Self {
        let sets_scoreboard =
            |op: &&Op| op.control.is_some_and(|it| it.write_barrier.or(it.read_barrier).is_some());
        let scoreboarded =
            function.ops().filter(sets_scoreboard).filter_map(Op::mnemonic).collect();
        let graph = &calls.complete;
        let mut this = Self { starts: vec![Rc::default(); graph.len()], scoreboarded };

        let order = graph.reverse_postorder(0..graph.len());
        let mut rank = vec![0; graph.len()];
        order.iter().enumerate().for_each(|(nth, &node)| rank[node] = nth);
        let (mut worklist, mut next): (BTreeSet<_>, _) = ((0..graph.len()).collect(), 0);
        while let Some(&nth) = worklist.range(next..).next().or(worklist.first()) {
            worklist.remove(&nth);
            next = nth + 1;
            let mut pending = this.starts[order[nth]].clone();
            let ops = function.blocks.raw.get(order[nth]).into_iter().flat_map(|block| &block.ops);
            for op in ops.filter(|op| Self::matters(op)) {
                this.step(op, Rc::make_mut(&mut pending));
            }
            for &to in graph.successors(order[nth]) {
                if merge(&mut this.starts[to], &pending) {
                    worklist.insert(rank[to]);
                }
            }
        }
        this
    }

    pub fn at_start(&self, block: BlockId) -> Pending {
        *self.starts[block.index()]
    }

    /// Whether `op` can change what is pending. New instructions finish within their block.
    pub fn matters(op: &Op) -> bool {
        match op.kind {
            Kind::Flush => true,
            Kind::Instruction(_) | Kind::Anchor => op.is_intact,
            _ => false,
        }
    }

    /// Moves `pending` past an op that [matters](Self::matters).
    pub fn step(&self, op: &Op, pending: &mut Pending) {
        let effects = if op.is_call_or_return() { Effects::default() } else { op.effects() };
        let control = match (&op.kind, op.control) {
            (Kind::Flush, _) => return pending[..WARPGROUP].fill(Effects::default()),
            // Even under a guard, the compiler's access shows that no matrix operation is in the way.
            (Kind::Anchor, _) => return pending[WARPGROUP].retire(&effects),
            (_, control) => control.unwrap_or_default(),
        };
        for (slot, accesses) in pending.iter_mut().enumerate() {
            let is_awaited = slot < SCOREBOARDS && control.wait_mask >> slot & 1 == 1;
            if is_awaited || (slot == WARPGROUP && waits_for_warpgroup(op)) {
                *accesses = Effects::default();
            } else if !op.is_guarded() {
                accesses.retire(&effects);
            }
        }
        if let Some((read, written)) = self.slots(op) {
            // Only a warpgroup's operation reads a predicate later than at issue.
            let reads = if read == WARPGROUP { effects.reads } else { effects.reads - *PREDICATES };
            pending[read].reads = pending[read].reads | reads;
            pending[written].writes = pending[written].writes | effects.writes;
        }
    }

    /// Where the reads and the writes of an intact op are pending, unless its latency is fixed.
    pub fn slots(&self, op: &Op) -> Option<(usize, usize)> {
        let control = op.control?;
        if is_warpgroup_operation(op) && op.operands.iter().any(|it| it.role == Role::Write) {
            return Some((WARPGROUP, WARPGROUP));
        }
        let slot =
            |it: Option<Scoreboard>| it.map_or(UNCOVERED, |it| usize::from(it).min(UNCOVERED));
        let read = control.read_barrier.or(control.write_barrier);
        (read.is_some() || self.is_variable(op)).then(|| (slot(read), slot(control.write_barrier)))
    }

    /// Whether the op needs a scoreboard here. Where that depends on the architecture, the compiler's
    /// own choice in this function tells.
    pub fn is_variable(&self, op: &Op) -> bool {
        let is_proven = || op.mnemonic().is_some_and(|it| self.scoreboarded.contains(&it));
        op.semantics().is_some_and(|it| it.variable_latency)
            && (!op.timing().may_be_fixed || is_proven())
    }
}

/// Adds `more` to `known`, and returns whether that grew.
fn merge(known: &mut Rc<Pending>, more: &Rc<Pending>) -> bool {
    if Rc::ptr_eq(known, more) {
        return false;
    }
    let mut both = **known;
    both.iter_mut().zip(more.iter()).for_each(|(both, more)| both.add(more));
    let has_grown = both != **known;
    if has_grown {
        *known = if both == **more { more.clone() } else { Rc::new(both) };
    }
    has_grown
}

pub fn is_warpgroup_operation(op: &Op) -> bool {
    op.is(semantics::Kind::Tensor) && op.is(semantics::Kind::Async)
}

/// Whether the op is `WARPGROUP.DEPBAR.LE gsb0, 0x0`, which leaves no matrix operation in flight.
fn waits_for_warpgroup(op: &Op) -> bool {
    op.as_a("WARPGROUP").is_some_and(|it| {
        it.has_modifier("DEPBAR")
            && it.guard.is_always()
            && it.terms.last().is_some_and(|term| term.value == Value::Integer(0))
    })
}
