//! Tells the plainest polling loops without following the values of the whole body.

use sass_isa::Instruction;

use crate::{Body, Node, RegisterSet};

/// The most instructions of a loop that is looked at. Longer ones mostly move data.
const LONGEST: usize = 64;

impl Body<'_> {
    /// Whether the code straight after `node` tests its result, and leaves a short loop by that test.
    ///
    /// Where this holds, so does [`Dataflow::decides_exit`](crate::Dataflow::decides_exit). It settles
    /// most fence loops of real libraries, whose def-use would take ten times as long as their scan.
    pub fn plainly_decides_exit(&self, node: Node) -> bool {
        let (mut scratch, mut derived) = (Instruction::default(), RegisterSet::default());
        let is_short = |&id: &_| self.nodes_in(id).nth(LONGEST).is_none();
        let Some(id) = self.loops.innermost(self.block(node)).filter(is_short) else {
            return false;
        };
        for at in (node.0..self.blocks.len()).map(Node) {
            let Some(instruction) = self.instruction(at, &mut scratch) else { return false };
            let depends = at == node || instruction.uses().any(|it| derived.contains(it));
            let results: RegisterSet = instruction.defs().collect();
            derived = if depends { derived | results } else { derived - results };
            let block = self.block(at);
            if at.0 + 1 < self.starts[block + 1] {
                continue;
            }
            let successors = self.graph.successors(block);
            let leaves = successors.iter().any(|&to| !self.loops.contains(id, to));
            if depends && at != node && leaves && self.skipped(block).is_some() {
                return true;
            }
            let goes_on = successors.contains(&(block + 1)) && self.loops.contains(id, block + 1);
            if !goes_on || self.call(at).is_some() {
                return false;
            }
        }
        false
    }
}
