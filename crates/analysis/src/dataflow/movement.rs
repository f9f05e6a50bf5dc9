//! How the address of an access moves from one turn of a loop to the next.

use rustc_hash::FxHashSet;
use sass_isa::semantics::Kind;

use crate::{
    Dataflow, LoopId, Node,
    values::{Input, Operator, Role, ValueId},
};

/// An index that is masked to this many bits reaches so few addresses that they count as recurring.
const FEW_BITS: u32 = 3;

impl Dataflow<'_> {
    /// Whether `node` accesses the same address on each turn of the loop `id`.
    pub fn is_address_invariant(&self, node: Node, id: LoopId) -> Option<bool> {
        let Some(address) = self.address(node) else { return Some(false) };
        let is_path = |value| self.values.get(value).op == Operator::Path;
        let mut is_reloaded = false;
        for value in
            self.slice([address], |_, it| self.is_in(it.value, id) && !is_path(it.value))?
        {
            match self.values.get(value).op {
                Operator::Effect if self.is_plain_load(value) => is_reloaded = true,
                Operator::Phi if self.has_one_form(value) => {}
                Operator::Effect | Operator::Phi => return Some(false),
                _ => {}
            }
        }
        // The compiler reloads a pointer after each fence. It still stays the same if the loop stores nothing.
        let mut sites =
            self.body.nodes_in(id).filter(|_| is_reloaded).map(|it| self.values.site(it));
        sites.try_fold(true, |so_far, site| {
            self.budget.spend(1)?;
            Some(so_far && site.is_none_or(|it| it.is_spill || it.semantics.writes.is_empty()))
        })
    }

    /// Whether the turns of the loop `id` keep sending `node` to the same places.
    ///
    /// Its address may depend on inner loops, on what it reads from such places, and on a choice
    /// among a few. What the loop itself carries from turn to turn may only take it round a short cycle.
    pub fn does_address_recur(&self, node: Node, id: LoopId) -> Option<bool> {
        let Some(address) = self.address(node) else { return Some(false) };
        let advances = |value: ValueId| {
            let is_fresh = self.values.semantics(value).is_some_and(|it| {
                it.kinds.intersects([Kind::Atomic, Kind::Clock, Kind::Call].into())
            });
            is_fresh || (self.is_carried(value, id) && !self.has_one_form(value))
        };
        let slice = self.slice([address], |user, input| {
            let is_few =
                matches!(self.values.get(user).op, Operator::Mask(bits) if bits.count_ones() <= FEW_BITS);
            !is_few && self.is_number_in(input, id)
        })?;
        Some(!slice.into_iter().any(advances) || self.has_short_cycle(address, id, 1 << FEW_BITS))
    }

    /// Whether `node` takes its address from what it has itself read on an earlier turn, be it by
    /// way of a variable in memory.
    pub fn is_address_chased(&self, node: Node) -> Option<bool> {
        let outermost = self.body.loops().around(self.body.block(node)).last();
        let (Some(id), Some(address)) = (outermost, self.address(node)) else {
            return Some(false);
        };
        let (mut pending, mut seen) = (vec![address], FxHashSet::default());
        let stores = Vec::from_iter(self.body.nodes_in(id).filter(|&it| self.is_store(it)));
        while !pending.is_empty() {
            let slice = self.slice(pending.drain(..), |_, input| self.is_number_in(input, id))?;
            if self.values.of(node).is_some_and(|own| slice.contains(&own)) {
                return Some(true);
            }
            let loads = slice.into_iter().filter(|&it| self.is_load(it) && seen.insert(it));
            for load in loads.filter_map(|it| self.values.get(it).node) {
                self.budget.spend(stores.len())?;
                let writers = stores.iter().filter(|&&it| self.is_same_address(load, it));
                let stored = writers.flat_map(|&it| self.stored_values(it));
                pending.extend(stored.filter(|&it| self.is_in(it, id)));
            }
        }
        Some(false)
    }

    pub(super) fn is_in(&self, value: ValueId, id: LoopId) -> bool {
        self.body.loops().contains(id, self.values.get(value).block)
    }

    /// Whether `input` is computed in the loop, and does more than choose among other inputs.
    pub(super) fn is_number_in(&self, input: Input, id: LoopId) -> bool {
        input.role != Role::Control
            && !self.values.get(input.value).is_predicate
            && self.is_in(input.value, id)
    }

    /// Whether `value` is a phi at a back edge of the loop `id` itself.
    pub(super) fn is_carried(&self, value: ValueId, id: LoopId) -> bool {
        let value = self.values.get(value);
        value.op == Operator::Phi
            && self.body.loops().innermost(value.block) == Some(id)
            && self.body.graph().predecessors(value.block).iter().any(|&it| it >= value.block)
    }
}
