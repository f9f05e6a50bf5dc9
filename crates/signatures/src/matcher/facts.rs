//! Conditions that def-use answers. Each gives `None` for an unknown.

use std::iter::successors;

use sass_analysis::{Direction, Node, Runners, Walk};
use sass_isa::semantics::Kind;

use super::Matcher;
use crate::{
    condition::{Address, Agreement, ConditionId, Decision, Fact, Threads},
    truth::Truth,
};

impl Matcher<'_> {
    pub(super) fn has_fact(&self, node: Node, fact: Fact) -> Option<Truth> {
        let holds = match fact {
            _ if fact.is_about_loop() && self.body.loop_of(node).is_none() => false,
            Fact::Timed(_)
                if !self.clocked_blocks.get_or_init(|| self.body.clocked_blocks())
                    [self.body.block(node)] =>
            {
                false
            }
            // Which threads call a device function, and with what, is up to its callers.
            Fact::RunBy(_) if !self.body.is_kernel() => false,
            Fact::Decides(Decision::LoopExit) => {
                self.body.plainly_decides_exit(node) || self.dataflow()?.decides_exit(node)?
            }
            Fact::Decides(Decision::TripCount) => {
                !self.body.plainly_polls(node) && self.dataflow()?.decides_trip_count(node)?
            }
            Fact::Masks => self.dataflow()?.masks(node),
            Fact::Decides(Decision::Branch) => self.dataflow()?.decides_branch(node),
            Fact::Timed(timing) => {
                let window = self.dataflow()?.window(node, timing)?;
                if let Some(window) = window {
                    self.note(window.start, "reads the clock before");
                    self.note(window.end, "reads the clock after");
                }
                window.is_some()
            }
            Fact::Used => self.body.is_plainly_used(node) || self.dataflow()?.is_used(node),
            Fact::Address(address) => self.has_address(node, address)?,
            Fact::Stores(agreement) => {
                let stores = self.subject(node)?.semantics?.is(Kind::Store);
                stores && agreement.allows(self.dataflow()?.stored_variance(node))
            }
            Fact::RunBy(threads) => match self.dataflow()?.runners(node)? {
                Runners::EveryThread => threads == Threads::EveryThread,
                Runners::OneOfEachBlock => threads == Threads::OneOfEachBlock,
                Runners::Chosen => false,
                _ => return None,
            },
        };
        Some(holds.into())
    }

    fn has_address(&self, node: Node, address: Address) -> Option<bool> {
        let (body, dataflow) = (self.body, self.dataflow()?);
        let is_shared_by = |threads: Agreement| {
            Some(dataflow.address_variance(node).is_some_and(|it| threads.allows(it)))
        };
        match address {
            Address::Invariant => dataflow.is_address_invariant(node, body.loop_of(node)?),
            Address::Confined => dataflow.does_address_recur(node, body.loop_of(node)?),
            Address::Recurring => {
                let mut loops = successors(body.loop_of(node), |&id| body.loops().parent(id));
                loops.try_fold(false, |so_far, id| {
                    Some(so_far || dataflow.does_address_recur(node, id)?)
                })
            }
            Address::Chased => dataflow.is_address_chased(node),
            Address::SameInBlock => is_shared_by(Agreement::SameInBlock),
            Address::SameInGrid => is_shared_by(Agreement::SameInGrid),
        }
    }

    /// Whether an instruction of the loop that meets `condition` accesses the line that `node` names.
    pub(super) fn is_line_accessed(&self, node: Node, condition: ConditionId) -> Option<Truth> {
        let Some(id) = self.body.loop_of(node) else { return Some(Truth::No) };
        let dataflow = self.dataflow()?;
        let (truth, witness) = self.find(self.body.nodes_in(id), |other| {
            let is_in_line = match self.body.call(other) {
                Some(_) => Truth::Unknown,
                None => (other != node && dataflow.is_in_line_of(node, other)).into(),
            };
            match is_in_line {
                Truth::No => Truth::No,
                _ => is_in_line
                    .min(self.holds_at(condition, other))
                    .min(self.body.repeats_in(other, id).into()),
            }
        });
        witness.into_iter().for_each(|other| self.note(other, "accesses the same line"));
        Some(truth)
    }

    /// Whether, on some path that takes no back edge, the next access to the line that `node` names
    /// meets `condition`.
    pub(super) fn is_line_accessed_next(
        &self,
        node: Node,
        condition: ConditionId,
    ) -> Option<Truth> {
        let (dataflow, mut accesses) = (self.dataflow()?, Vec::new());
        self.body.walk(node, Direction::Forward, &self.budget.borrow(), |other| match () {
            () if other <= node => Walk::Stop,
            () if dataflow.is_in_line_of(node, other) => {
                accesses.push(other);
                Walk::Stop
            }
            () => Walk::Pass,
        })?;
        Some(self.any_meets(accesses, condition, "accesses the same line"))
    }

    /// Whether `store` writes a changed value back to where a load that meets `condition` read it.
    pub(super) fn updates(&self, store: Node, condition: ConditionId) -> Option<Truth> {
        let loads = self.dataflow()?.loads_updated_by(store)?;
        Some(self.any_meets(loads, condition, "loads the old value"))
    }

    /// Whether a value that `store` updates passes through an instruction that meets `condition`.
    pub(super) fn is_changed_by(&self, store: Node, condition: ConditionId) -> Option<Truth> {
        let (dataflow, mut changes) = (self.dataflow()?, Vec::new());
        for load in dataflow.loads_updated_by(store)? {
            changes.extend(dataflow.changes_between(load, store)?);
        }
        Some(self.any_meets(changes, condition, "changes the value"))
    }

    /// Whether `store` is an update, and each path to it from its loads meets `condition`.
    pub(super) fn is_parted_by(&self, store: Node, condition: ConditionId) -> Option<Truth> {
        let loads = self.dataflow()?.loads_updated_by(store)?;
        let mut truth = Truth::from(!loads.is_empty());
        self.body.walk(store, Direction::Backward, &self.budget.borrow(), |node| {
            if loads.contains(&node) {
                truth = Truth::No;
            }
            match self.quietly(|| self.holds_at(condition, node)) {
                _ if truth == Truth::No => Walk::Finish,
                Truth::No => Walk::Pass,
                parts => {
                    truth = truth.min(parts);
                    Walk::Stop
                }
            }
        })?;
        Some(truth)
    }

    /// Whether `condition` holds for any of `nodes`, which then is a witness in this `role`.
    fn any_meets(&self, nodes: Vec<Node>, condition: ConditionId, role: &'static str) -> Truth {
        let (truth, witness) = self.find(nodes.into_iter(), |node| self.holds_at(condition, node));
        witness.into_iter().for_each(|node| self.note(node, role));
        truth
    }
}
