//! Reuse flags, which keep a source in the operand cache for the next instruction that reads it
//! through the same slot. The cache does not see writes, so a flag that outlives its value is a hazard.

use sass_isa::Origin;
use sass_latency::Unit;

use super::{Scheduler, node::Standing};
use crate::op::{Operand, Role};

const SLOTS: usize = 4;
/// How many instructions ahead a new flag's reader may be, and an inherited one's is looked for.
const REACH: usize = 2;
const WINDOW: usize = 16;

impl Scheduler<'_> {
    pub(super) fn place_reuse_flags(&mut self) {
        for at in 0..self.ops.len() {
            let node = &self.code.nodes[at];
            // With a yield, or on a branch, these bits mean something else.
            if node.control.yields || node.class.semantics.transfers_control() {
                continue;
            }
            let flags = node.control.reuse;
            self.code.nodes[at].control.reuse = match node.standing {
                Standing::Open => flags_of(|slot| self.is_worth_flagging(at, slot)),
                Standing::Inherited if flags != 0 && !self.is_followed_as_before(at) => {
                    flags_of(|slot| flags >> slot & 1 == 1 && self.is_still_valid(at, slot))
                }
                _ => flags,
            };
        }
    }

    /// The source that the node `at` reads through `slot`.
    fn source(&mut self, at: usize, slot: usize) -> Option<Operand> {
        let op = self.ops[at];
        let origin = Origin::Term(self.forms.of(op).reuse_slots[slot]?);
        op.operands.iter().copied().find(|it| it.origin == origin && it.role == Role::Read)
    }

    fn reads_through(&mut self, at: usize, slot: usize, source: Operand) -> bool {
        self.source(at, slot).is_some_and(|it| (it.first, it.count) == (source.first, source.count))
    }

    fn overwrites(&self, at: usize, source: Operand) -> bool {
        source.registers().any(|it| self.code.nodes[at].effects.writes.contains(it))
    }

    /// Whether an instruction of the same unit takes the source from the cache, at once or after one
    /// that leaves the slot alone.
    fn is_worth_flagging(&mut self, at: usize, slot: usize) -> bool {
        let source = if self.uses_cache(at) { self.source(at, slot) } else { None };
        let (Some(source), mut last) = (source, at) else { return false };
        for _ in 0..REACH {
            let node = &self.code.nodes[last];
            let keeps_warp = !node.control.yields && node.padding == 0 && node.class.stall == 1;
            let next =
                self.code.next(last).filter(|_| keeps_warp && !self.overwrites(last, source));
            let Some(next) = next else { return false };
            if self.source(next, slot).is_some() {
                let is_same_unit =
                    self.code.nodes[at].class.unit == self.code.nodes[next].class.unit;
                return is_same_unit
                    && self.uses_cache(next)
                    && self.reads_through(next, slot, source);
            }
            last = next;
        }
        false
    }

    /// Whether the node is arithmetic that reads its sources at issue, in all lanes.
    fn uses_cache(&self, at: usize) -> bool {
        let node = &self.code.nodes[at];
        matches!(node.class.unit, Unit::Logic | Unit::Multiplier | Unit::Half | Unit::Double)
            && node.class.semantics.is_pure()
            && !node.is_variable(self.latencies)
            && !node.is_guarded
    }

    /// Whether no edit is near enough after the node `at` to matter to its flags.
    fn is_followed_as_before(&self, at: usize) -> bool {
        self.as_before(at).all(|(_, is_as_before)| is_as_before)
    }

    /// The node `at` and those that run straight after it, each with whether it did so in the old code.
    fn as_before(&self, at: usize) -> impl Iterator<Item = (usize, bool)> {
        let (nodes, first) = (&self.code.nodes, self.code.nodes[at].twin);
        let run = std::iter::successors(Some(at), |&it| self.code.next(it)).take(WINDOW).zip(0..);
        run.map(move |(it, nth)| {
            (it, first.is_some_and(|first| nodes[it].twin == Some(first + nth)))
        })
    }

    /// Whether the source is read through its slot again before it is written or control may leave.
    fn is_still_valid(&mut self, at: usize, slot: usize) -> bool {
        let Some(source) = self.source(at, slot) else { return self.code.nodes[at].twin.is_some() };
        let mut is_unchanged = true;
        for (nth, (next, is_as_before)) in
            Vec::from_iter(self.as_before(at)).into_iter().enumerate()
        {
            is_unchanged &= is_as_before;
            if nth > 0 && self.reads_through(next, slot, source) {
                return true;
            }
            let is_displaced = nth == 1 && !is_unchanged && self.source(next, slot).is_some();
            if is_displaced || self.overwrites(next, source) {
                return is_unchanged;
            }
        }
        false
    }
}

fn flags_of(mut is_set: impl FnMut(usize) -> bool) -> u8 {
    (0..SLOTS).fold(0, |flags, slot| flags | u8::from(is_set(slot)) << slot)
}
