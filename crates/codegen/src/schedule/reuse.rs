//! Reuse flags, which keep a source in the operand cache for the next instruction that reads it
//! through the same slot. The cache does not see writes, so a flag that outlives its value is a hazard.

use sass_isa::Origin;
use sass_latency::Unit;

use super::{Scheduler, node::Standing};
use crate::op::{Operand, Role};

const SLOTS: usize = 4;
/// How many instructions ahead the reader of a new flag may be.
const REACH: usize = 2;
/// How many instructions ahead the reader of an inherited flag is looked for.
const WINDOW: usize = 32;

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

    /// The nodes that run straight after the node `at`, as far as its flags may matter.
    fn followers(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.code.next(at), |&it| self.code.next(it)).take(WINDOW)
    }

    /// Whether no edit is near enough after the node `at` to matter to its flags.
    fn is_followed_as_before(&self, at: usize) -> bool {
        let nodes = &self.code.nodes;
        nodes[at].old_index.is_some_and(|first| {
            self.followers(at)
                .zip(first + 1..)
                .all(|(it, index)| nodes[it].old_index == Some(index))
        })
    }

    /// Whether an inherited flag can stay. It can if the source is read through the same slot
    /// before it is overwritten or control leaves. It also can if the old instructions follow as
    /// before, and no new one among them touches the slot or the source.
    fn is_still_valid(&mut self, at: usize, slot: usize) -> bool {
        // The last old instruction so far, while all is as it was.
        let mut last = self.code.nodes[at].old_index;
        let Some(source) = self.source(at, slot).filter(|&it| !self.overwrites(at, it)) else {
            return last.is_some();
        };
        for (nth, next) in Vec::from_iter(self.followers(at)).into_iter().enumerate() {
            if self.reads_through(next, slot, source) {
                return true;
            }
            let (takes_slot, overwrites) =
                (self.source(next, slot).is_some(), self.overwrites(next, source));
            let node = &self.code.nodes[next];
            last = match node.old_index {
                Some(index) => Some(index).filter(|_| last.map(|it| it + 1) == Some(index)),
                None => last.filter(|_| {
                    !(takes_slot || overwrites || node.class.semantics.transfers_control())
                }),
            };
            if overwrites || (nth == 0 && takes_slot && last.is_none()) {
                break;
            }
        }
        last.is_some()
    }
}

fn flags_of(mut is_set: impl FnMut(usize) -> bool) -> u8 {
    (0..SLOTS).fold(0, |flags, slot| flags | u8::from(is_set(slot)) << slot)
}
