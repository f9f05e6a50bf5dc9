//! Conditions that look for other instructions, in a loop or along the paths from one.

use rustc_hash::FxHashSet;
use sass_analysis::{Direction, LoopId, Node, Walk};

use super::Matcher;
use crate::{condition::ConditionId, truth::Truth};

impl Matcher<'_> {
    /// Whether `condition` holds for an instruction that the loop repeats, or for any in the body.
    pub(super) fn search(&self, condition: ConditionId, within: Option<LoopId>) -> Truth {
        let key = (condition, within, self.effort.get());
        let known = self.searches.borrow().get(&key).copied();
        let (truth, witness) = known.unwrap_or_else(|| {
            let truth_at = |node| match (self.holds_at(condition, node), within) {
                (Truth::No, _) => Truth::No,
                (_, Some(id)) if !self.body.repeats_in(node, id) => Truth::No,
                (truth, _) => truth,
            };
            let found = match within {
                Some(id) => self.find(self.body.nodes_in(id), truth_at),
                None => self.find(self.body.nodes(), truth_at),
            };
            self.searches.borrow_mut().insert(key, found);
            found
        });
        let role = match (truth, within) {
            (Truth::Unknown, _) => "cannot be followed",
            (_, Some(_)) => "in the same loop",
            (_, None) => "in the same function",
        };
        witness.into_iter().for_each(|node| self.note(node, role));
        truth
    }

    /// The best answer for any of `nodes`, with the first that gives it.
    pub(super) fn find(
        &self,
        nodes: impl Iterator<Item = Node>,
        truth_at: impl Fn(Node) -> Truth,
    ) -> (Truth, Option<Node>) {
        let mut best = (Truth::No, None);
        for node in nodes {
            if self.spend(1).is_none() {
                return (Truth::Unknown, best.1);
            }
            match self.quietly(|| truth_at(node)) {
                Truth::Yes => return (Truth::Yes, Some(node)),
                truth if truth > best.0 => best = (truth, Some(node)),
                _ => {}
            }
        }
        best
    }

    /// Whether, on every path from `node`, the first instruction that meets `among` also meets
    /// `is`.
    pub(super) fn is_followed_by(
        &self,
        node: Node,
        among: ConditionId,
        is: ConditionId,
    ) -> Option<Truth> {
        let (truth, ends_without) =
            self.meet(node, Direction::Forward, among, |next| !self.holds_at(is, next))?;
        Some(if ends_without { Truth::No } else { !truth })
    }

    /// Whether, on some path to `node`, the last instruction that meets `among` also meets `is`.
    pub(super) fn may_follow(
        &self,
        node: Node,
        among: ConditionId,
        is: ConditionId,
    ) -> Option<Truth> {
        Some(self.meet(node, Direction::Backward, among, |before| self.holds_at(is, before))?.0)
    }

    /// Whether, on some path from `start`, `test` holds for the nearest instruction that meets
    /// `among`, and whether some path has no such instruction.
    fn meet(
        &self,
        start: Node,
        direction: Direction,
        among: ConditionId,
        test: impl Fn(Node) -> Truth,
    ) -> Option<(Truth, bool)> {
        let (mut best, mut nearest, mut is_sure) = (Truth::No, None, true);
        let ends_without = self.body.walk(start, direction, &self.budget.borrow(), |node| {
            let is_among = self.quietly(|| self.holds_at(among, node));
            if is_among == Truth::No {
                return Walk::Pass;
            }
            // Past an instruction that may have ended the path, nothing is certain.
            is_sure &= is_among == Truth::Yes;
            let truth =
                self.quietly(|| test(node)).min(if is_sure { Truth::Yes } else { Truth::Unknown });
            if truth > best || nearest.is_none() {
                (best, nearest) = (truth, Some(node));
            }
            match (best, is_among) {
                (Truth::Yes, _) => Walk::Finish,
                (_, Truth::Yes) => Walk::Stop,
                _ => Walk::Pass,
            }
        })?;
        let role = if direction == Direction::Forward { "follows" } else { "precedes" };
        nearest.into_iter().for_each(|node| self.note(node, role));
        Some((best, ends_without && is_sure))
    }

    /// Whether `first` starts `count` instructions `of` one sort, each reached from the one before,
    /// with nothing between them in the code that breaks the run.
    pub(super) fn starts_run(
        &self,
        first: Node,
        of: ConditionId,
        count: usize,
        broken_by: ConditionId,
    ) -> Option<Truth> {
        let (mut truth, mut length) = (Truth::Yes, 0);
        let mut ahead = FxHashSet::from_iter([self.body.block(first)]);
        for block in self.body.block(first)..self.body.graph().len() {
            self.spend(1)?;
            if !ahead.remove(&block) {
                continue;
            }
            for node in self.body.nodes_of(block).filter(|&node| node >= first) {
                self.spend(1)?;
                let is_member = self.subject_holds(of, node);
                if is_member == Truth::No {
                    truth = truth.min(!self.quietly(|| self.holds_at(broken_by, node)));
                } else {
                    (truth, length) = (truth.min(is_member), length + 1);
                    ahead.clear();
                    self.note(node, "in the same run");
                }
                if truth == Truth::No || length == 0 || length == count {
                    return Some(if length == count { truth } else { Truth::No });
                }
            }
            ahead.extend(self.body.graph().successors(block).iter().filter(|&&next| next > block));
            if ahead.is_empty() {
                break;
            }
        }
        Some(Truth::No)
    }

    /// Whether `condition` holds for the instruction at `node` itself, which must be understood.
    fn subject_holds(&self, condition: ConditionId, node: Node) -> Truth {
        let own = self.subjects(node, condition).next();
        let own = own.filter(|it| it.remote.is_none() && it.semantics.is_some());
        own.map_or(Truth::No, |subject| self.quietly(|| self.holds(condition, subject)))
    }

    /// Evaluates without keeping any witness.
    pub(super) fn quietly(&self, evaluate: impl FnOnce() -> Truth) -> Truth {
        let known = self.witnesses.borrow().len();
        let truth = evaluate();
        self.witnesses.borrow_mut().truncate(known);
        truth
    }
}
