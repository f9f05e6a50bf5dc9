//! Conditions that def-use answers. Each gives `None` for an unknown.

use sass_analysis::{Node, Runners};

use super::Matcher;
use crate::{
    condition::{ConditionId, Decision, Fact, Sameness, Threads},
    truth::Truth,
};

impl Matcher<'_> {
    pub(super) fn has_fact(&self, node: Node, fact: Fact) -> Option<Truth> {
        let holds = match fact {
            Fact::Timed(_) | Fact::Address(Sameness::Invariant)
                if self.body.loop_of(node).is_none() =>
            {
                false
            }
            Fact::Timed(_)
                if !self.clocked_blocks.get_or_init(|| self.body.clocked_blocks())
                    [self.body.block(node)] =>
            {
                false
            }
            // Which threads call a device function, and with what, is up to its callers.
            Fact::RunBy(_) if !self.body.is_kernel() => false,
            Fact::Decides(Decision::LoopExit) => self.dataflow()?.decides_exit(node)?,
            Fact::Decides(Decision::Branch) => self.dataflow()?.decides_branch(node),
            Fact::Timed(timing) => {
                let window = self.dataflow()?.window(node, timing)?;
                if let Some(window) = window {
                    self.note(window.start, "reads the clock before");
                    self.note(window.end, "reads the clock after");
                }
                window.is_some()
            }
            Fact::Address(Sameness::Invariant) => {
                self.dataflow()?.is_address_invariant(node, self.body.loop_of(node)?)?
            }
            Fact::Address(sameness) => self.dataflow()?.address_variance(node).is_some_and(|it| {
                !it.by_thread && (!it.by_block || matches!(sameness, Sameness::SameInBlock))
            }),
            Fact::RunBy(threads) => match self.dataflow()?.runners(node)? {
                Runners::EveryThread => threads == Threads::EveryThread,
                Runners::OneOfEachBlock => threads == Threads::OneOfEachBlock,
                Runners::Chosen => false,
                _ => return None,
            },
        };
        Some(holds.into())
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

    /// Whether `store` writes a changed value back to where a load that meets `condition` read it.
    pub(super) fn updates(&self, store: Node, condition: ConditionId) -> Option<Truth> {
        let dataflow = self.dataflow()?;
        let loads = dataflow.loads_changed_by(store)?.into_iter();
        let loads = loads.filter(|&load| dataflow.is_same_address(load, store));
        let (truth, witness) = self.find(loads, |load| self.holds_at(condition, load));
        witness.into_iter().for_each(|load| self.note(load, "loads the old value"));
        Some(truth)
    }
}
