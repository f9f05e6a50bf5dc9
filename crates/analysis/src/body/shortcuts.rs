//! Answers the plainest cases of three questions without following the values of the whole body.
//!
//! They settle most fence loops of real libraries, whose def-use would take ten times as long as
//! their scan.

use sass_isa::{
    Instruction, Origin, RegisterFile,
    semantics::{Kind, Semantics},
};

use crate::{Body, LoopId, Node, RegisterSet};

/// The most instructions that a shortcut looks at. Longer loops mostly move data, and do not poll.
const LONGEST: usize = 64;

impl Body<'_> {
    /// Whether `node` is an atomic whose result is read soon after, in the same block, by an
    /// instruction that cannot be a copy.
    ///
    /// Where this holds, so does [`Dataflow::is_used`](crate::Dataflow::is_used).
    pub fn is_plainly_used(&self, node: Node) -> bool {
        let (mut scratch, mut held) = (Instruction::default(), RegisterSet::default());
        for at in (node.0..self.starts[self.block(node) + 1]).take(LONGEST).map(Node) {
            let instruction = self.instruction(at, &mut scratch).filter(|it| !it.guard.is_never());
            let Some((it, semantics)) = instruction.and_then(|it| Some((it, Semantics::of(it)?)))
            else {
                return false;
            };
            if at == node {
                if !semantics.is(Kind::Atomic) {
                    return false;
                }
                held = it.defs().filter(|result| result.file == RegisterFile::General).collect();
                continue;
            }
            let may_copy = match semantics.is_pure() {
                true => it.defs().all(|result| !result.file.is_predicate()),
                false => semantics.is(Kind::Load),
            };
            let operands = it.effects().filter(|effect| matches!(effect.origin, Origin::Term(_)));
            if !may_copy && operands.flat_map(|it| it.reads()).any(|it| held.contains(it)) {
                return true;
            }
            held = held - it.defs().collect();
        }
        false
    }

    /// Whether the code straight after `node` tests its result, and leaves a short loop by that test.
    ///
    /// Where this holds, so does [`Dataflow::decides_exit`](crate::Dataflow::decides_exit).
    pub fn plainly_decides_exit(&self, node: Node) -> bool {
        self.exit_test(node).is_some()
    }

    /// As [`plainly_decides_exit`](Self::plainly_decides_exit), where the test does not compare the result
    /// with a counter, which is any register that the loop adds to.
    pub fn plainly_polls(&self, node: Node) -> bool {
        let Some((id, compared)) = self.exit_test(node) else { return false };
        if compared.is_empty() {
            return true;
        }
        let (mut scratch, mut sums) = (Instruction::default(), RegisterSet::default());
        // The second round follows copies of a sum across the back edge.
        for at in self.nodes_in(id).chain(self.nodes_in(id)) {
            let Some(it) = self.instruction(at, &mut scratch) else { return false };
            let Some(semantics) = Semantics::of(it) else { return false };
            let is_copy = semantics.is(Kind::Move) && it.uses().any(|it| sums.contains(it));
            if semantics.is(Kind::Add) || is_copy {
                sums = sums | it.defs().collect();
            }
        }
        compared - sums == compared
    }

    /// The loop that a test straight after `node` leaves, and the other registers that the test reads.
    fn exit_test(&self, node: Node) -> Option<(LoopId, RegisterSet)> {
        let (mut scratch, mut derived) = (Instruction::default(), RegisterSet::default());
        let is_short = |&id: &_| self.nodes_in(id).nth(LONGEST).is_none();
        let id = self.loops.innermost(self.block(node)).filter(is_short)?;
        let mut compared = RegisterSet::default();
        let mut at = node;
        for _ in 0..LONGEST {
            let instruction = self.instruction(at, &mut scratch)?;
            let depends = at == node || instruction.uses().any(|it| derived.contains(it));
            let compares = [Kind::Compare, Kind::Add].into();
            if depends && Semantics::of(instruction)?.kinds.intersects(compares) {
                let numbers = instruction.uses().filter(|it| !it.file.is_predicate());
                compared = compared | (numbers.collect::<RegisterSet>() - derived);
            }
            let results: RegisterSet = instruction.defs().collect();
            derived = if depends { derived | results } else { derived - results };
            if derived.is_empty() {
                return None;
            }
            let block = self.block(at);
            if at.0 + 1 < self.starts[block + 1] {
                at = Node(at.0 + 1);
                continue;
            }
            let successors = self.graph.successors(block);
            let leaves = successors.iter().any(|&to| !self.loops.contains(id, to));
            if depends && at != node && leaves && self.skipped(block).is_some() {
                return Some((id, compared));
            }
            let stays = |&to: &usize| to > block && self.loops.contains(id, to);
            let next =
                self.skipped(block).into_iter().chain(successors.iter().copied()).find(stays);
            at = self.nodes_of(next.filter(|_| self.call(at).is_none())?).next()?;
        }
        None
    }
}
