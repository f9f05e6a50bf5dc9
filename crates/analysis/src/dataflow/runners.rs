//! Which threads run an instruction.

use sass_isa::Instruction;

use crate::{
    Dataflow, Node, Variance,
    values::{Computation, Operator, ValueId},
};

/// How many predicates are looked at behind one condition.
const MOST_CLAUSES: usize = 32;

/// The threads that run an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Runners {
    /// In a block that runs it, every thread does.
    EveryThread,
    /// One thread of each block, as under `threadIdx.x == 0`.
    OneOfEachBlock,
    /// One thread of some blocks, as under `threadIdx.x == 0 && blockIdx.x == 0`.
    Chosen,
    /// Some threads, and there is no telling how many.
    Unknown,
}

/// A predicate with the value that it is known to have.
type Fact = (ValueId, bool);

impl Dataflow<'_> {
    /// The threads that run `node`, of those that run the body.
    pub fn runners(&self, node: Node) -> Option<Runners> {
        let guard = self.values.site(node).and_then(|site| site.guard);
        let branches =
            self.control.all_controllers(&[self.body.block(node)], |_| true, &self.budget)?;
        let conditions = branches.into_iter().filter_map(|block| self.ending(block));
        let conditions: Vec<_> =
            conditions.chain(guard.map(|it| it.value)).map(|it| self.variance(it)).collect();
        if !conditions.iter().any(|it| it.by_thread) {
            return Some(Runners::EveryThread);
        }
        let mut facts = self.facts_at(self.body.block(node))?;
        facts.extend(guard.map(|guard| (guard.value, guard.weight > 0)));
        let equalities = facts.into_iter().flat_map(|fact| self.equalities(fact));
        let pinned =
            equalities.filter(|it| !it.by_memory).fold(Variance::default(), Variance::union);
        // A ticket from an atomic, or a flag in shared memory, is how one block is picked.
        let is_picked = conditions.iter().any(|it| it.by_memory && (it.by_block || it.by_thread));
        Some(match (pinned.by_thread, pinned.by_block || is_picked) {
            (true, false) => Runners::OneOfEachBlock,
            (true, true) => Runners::Chosen,
            (false, _) => Runners::Unknown,
        })
    }

    /// What the branches on every path to `block` have shown.
    fn facts_at(&self, block: usize) -> Option<Vec<Fact>> {
        let mut facts = Vec::new();
        for below in std::iter::successors(Some(block), |&it| self.control.dominators.immediate(it))
        {
            let sources = self.body.graph().predecessors(below);
            self.budget.spend(1 + sources.len())?;
            let mut entries =
                sources.iter().filter(|&&it| !self.control.dominators.dominates(below, it));
            let (Some(&above), None) = (entries.next(), entries.next()) else { continue };
            let (Some(skipped), Some(ending)) = (self.body.skipped(above), self.ending(above))
            else {
                continue;
            };
            let inputs = self.values.inputs(ending);
            let predicates =
                inputs.iter().filter(|input| self.values.get(input.value).is_predicate);
            // A branch is taken where all its predicates hold, so skipping it tells less.
            let is_taken = skipped != below;
            if self.body.graph().successors(above).len() > 1 && (is_taken || inputs.len() == 1) {
                facts.extend(predicates.map(|input| (input.value, (input.weight > 0) == is_taken)));
            }
        }
        Some(facts)
    }

    /// The variance of each thing that `fact` shows to have one particular value.
    fn equalities(&self, fact: Fact) -> Vec<Variance> {
        let (mut pending, mut found, mut scratch) =
            (vec![fact], Vec::new(), Instruction::default());
        for _ in 0..MOST_CLAUSES {
            let Some((value, holds)) = pending.pop() else { break };
            let (value, result) = match (self.values.get(value).op, self.values.inputs(value)) {
                (Operator::Part(nth), [whole]) => (whole.value, nth.into()),
                _ => (value, 0),
            };
            let Some(node) = self.values.get(value).node else { continue };
            let Some(instruction) = self.body.instruction(node, &mut scratch) else { continue };
            let computation = Computation::of(instruction, self.body.link(node).is_some());
            let Some(implication) = computation.implication(result, holds) else { continue };
            let inputs = self.values.inputs(value).iter().map(|input| input.value);
            let (predicates, operands): (Vec<_>, Vec<_>) =
                inputs.partition(|&it| self.values.get(it).is_predicate);
            let known = implication.predicates.iter();
            pending.extend(known.filter_map(|&(nth, holds)| Some((*predicates.get(nth)?, holds))));
            if implication.is_equality {
                let own =
                    if operands.is_empty() { self.variance(value) } else { Variance::default() };
                found.push(operands.iter().fold(own, |sum, &it| sum.union(self.variance(it))));
            }
        }
        found
    }
}
