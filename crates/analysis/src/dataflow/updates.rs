//! What becomes of a loaded value, and how a store comes by the value that it writes.

use rustc_hash::FxHashSet;
use sass_isa::semantics::Kind;

use crate::{
    Dataflow, Node,
    values::{Operator, Role, ValueId},
};

impl Dataflow<'_> {
    /// Whether any instruction reads a result of `node`, copies aside.
    pub fn is_used(&self, node: Node) -> bool {
        let used = self.used.get_or_init(|| {
            let sites = self.body.nodes().filter_map(|node| self.values.site(node));
            let read = sites.flat_map(|site| {
                let inputs = site.value.map_or(&[][..], |value| self.values.inputs(value));
                inputs.iter().chain(&site.guard).map(|input| input.value)
            });
            self.values.backward(read, |_, _| true)
        });
        self.values.of(node).is_some_and(|value| used[value])
    }

    /// Whether `node` only tests its operands, or sets or clears bits of one.
    pub fn masks(&self, node: Node) -> bool {
        self.values.site(node).is_some_and(|it| it.traits.masks || it.traits.only_decides)
    }

    /// The loads whose value `store` changes and writes back to where they read it.
    pub fn loads_updated_by(&self, store: Node) -> Option<Vec<Node>> {
        let loads = self.computation(store)?.into_iter().filter(|&it| self.is_load(it));
        let loads = loads.filter_map(|it| self.values.get(it).node);
        Some(loads.filter(|&load| self.is_same_address(load, store)).collect())
    }

    /// The instructions through which the value of `load` passes on its way to `store`.
    pub fn changes_between(&self, load: Node, store: Node) -> Option<Vec<Node>> {
        let computation = FxHashSet::from_iter(self.computation(store)?);
        let (mut pending, mut seen) = (Vec::from_iter(self.values.of(load)), FxHashSet::default());
        let mut changes = Vec::new();
        while let Some(value) = pending.pop() {
            for (user, _) in self.values.uses(value) {
                self.budget.spend(1)?;
                if self.computes(user) && computation.contains(&user) && seen.insert(user) {
                    pending.push(user);
                    changes.extend(self.values.get(user).node);
                }
            }
        }
        Some(changes)
    }

    /// The values from which `store` computes what it writes, back to the loads. A copy has none.
    fn computation(&self, store: Node) -> Option<Vec<ValueId>> {
        let changed = self.stored_values(store).filter(|&it| self.computes(it));
        self.slice(changed, |user, input| self.computes(user) && input.role != Role::Control)
    }

    pub(super) fn is_load(&self, value: ValueId) -> bool {
        self.values.semantics(value).is_some_and(|it| it.is(Kind::Load))
    }

    pub(super) fn computes(&self, value: ValueId) -> bool {
        self.values.get(value).op != Operator::Effect
    }

    /// The operands of `store` other than its address.
    pub(super) fn stored_values(&self, store: Node) -> impl Iterator<Item = ValueId> {
        let inputs = self.values.of(store).map_or(&[][..], |value| self.values.inputs(value));
        inputs.iter().filter(|input| input.role != Role::Address).map(|input| input.value)
    }
}
