//! The registers that the compiler's instructions of variable latency may still be reading or writing.
//!
//! A register that looks dead may still be in use. Taking it would cost a wait, and where a warpgroup's
//! matrix operation has it, no wait helps.

use std::{collections::BTreeSet, rc::Rc};

use sass_isa::{Scoreboard, Value, semantics};
use sass_latency::Latencies;

use crate::{
    calls::CallGraph,
    error::{Cause, Result},
    function::Function,
    op::{BlockId, Kind, Op, Role},
    registers::{Effects, PREDICATES},
};

pub const SCOREBOARDS: usize = 6;
/// The slot of [`Pending`] for instructions that set no scoreboard, because a later one of their
/// queue finishes after them.
const UNCOVERED: usize = SCOREBOARDS;
/// The slot for a warpgroup's matrix operations, which no scoreboard can wait for.
pub const WARPGROUP: usize = SCOREBOARDS + 1;

/// The accesses that are pending under each scoreboard, then [`UNCOVERED`] and [`WARPGROUP`].
pub type Pending = [Effects; SCOREBOARDS + 2];

pub struct InFlight {
    /// What is pending at the start of each block. The many blocks of probes share theirs.
    starts: Vec<Rc<Pending>>,
    latencies: &'static Latencies,
}

impl InFlight {
    pub fn new(function: &Function, calls: &CallGraph) -> Self {
        let (graph, latencies) = (&calls.complete, Latencies::of(function.sm));
        let mut this = Self { starts: vec![Rc::default(); graph.len()], latencies };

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

    /// Fails if new code touches the registers of a warpgroup's matrix operation, or is one.
    pub fn check_warpgroups(&self, function: &Function) -> Result<()> {
        if !function.ops().any(is_warpgroup_operation) {
            return Ok(());
        }
        for (id, block) in function.blocks.iter_enumerated() {
            let mut pending = self.at_start(id);
            for op in &block.ops {
                let conflicts = || !op.effects().conflicts(&pending[WARPGROUP]).is_empty();
                if Self::matters(op) {
                    self.step(op, &mut pending);
                } else if op.has_code() && (is_warpgroup_operation(op) || conflicts()) {
                    return Err(op.error(Cause::WarpgroupInFlight));
                }
            }
        }
        Ok(())
    }

    /// Whether `op` can change what is pending. Only the compiler's instructions are followed,
    /// since new ones have no scoreboards yet.
    pub fn matters(op: &Op) -> bool {
        match op.kind {
            Kind::Flush => true,
            Kind::Instruction(_) => op.is_same,
            Kind::Anchor => op.is_intact,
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

    /// Where the reads and the writes of an op are pending, unless its latency is fixed.
    fn slots(&self, op: &Op) -> Option<(usize, usize)> {
        let control = op.control.unwrap_or_default();
        if is_warpgroup_operation(op) && op.operands.iter().any(|it| it.role == Role::Write) {
            return Some((WARPGROUP, WARPGROUP));
        }
        let slot =
            |it: Option<Scoreboard>| it.map_or(UNCOVERED, |it| usize::from(it).min(UNCOVERED));
        let read = control.read_barrier.or(control.write_barrier);
        let is_variable = op.class().is_some_and(|it| self.latencies.needs_scoreboard(it));
        (read.is_some() || is_variable).then(|| (slot(read), slot(control.write_barrier)))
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
