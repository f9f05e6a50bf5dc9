//! Which threads run an instruction.

use sass_isa::{Instruction, OperandKind};

use crate::{
    Dataflow, Node, Variance,
    values::{Op, ValueId},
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
            let Some((mut value, holds)) = pending.pop() else { break };
            let inputs = self.values.inputs(value);
            if let (Op::Part(_), [whole]) = (self.values.get(value).op, inputs) {
                value = whole.value;
            }
            let node = self.values.get(value).node;
            let Some(instruction) = node.and_then(|node| self.body.instruction(node, &mut scratch))
            else {
                continue;
            };
            let (predicates, operands): (Vec<_>, Vec<_>) = self
                .values
                .inputs(value)
                .iter()
                .copied()
                .partition(|it| self.values.get(it.value).is_predicate);
            let (is_equality, implied) = read(instruction, holds);
            let pairs = predicates.iter().zip(implied).filter_map(|(it, known)| Some((it, known?)));
            pending.extend(pairs.map(|(input, known)| (input.value, known == (input.weight > 0))));
            if is_equality {
                let own =
                    if operands.is_empty() { self.variance(value) } else { Variance::default() };
                found.push(operands.iter().fold(own, |sum, it| sum.union(self.variance(it.value))));
            }
        }
        found
    }
}

/// What follows where the predicate that `instruction` sets is `holds`: whether its operands are
/// pinned to one value, and what each of its variable predicate operands is.
fn read(instruction: &Instruction, holds: bool) -> (bool, Vec<Option<bool>>) {
    let has = |name| instruction.has_modifier(name);
    let numbers: Vec<_> = instruction
        .operands()
        .filter_map(|operand| match operand.kind() {
            OperandKind::Integer(number) => Some(number),
            _ => None,
        })
        .collect();
    match (instruction.mnemonic(), &numbers[..]) {
        ("ISETP" | "UISETP", _) => {
            let combines = instruction
                .uses()
                .any(|it| it.file.is_predicate() && it != instruction.guard.predicate);
            let is_decided = !combines || has("EX") || has(if holds { "AND" } else { "OR" });
            let right_is_zero = instruction
                .terms
                .get(3)
                .and_then(|it| it.register())
                .is_some_and(|it| it.is_constant());
            let pins = |equal, below, up_to| {
                has(equal) || (has(below) && numbers == [1]) || (has(up_to) && right_is_zero)
            };
            let is_equality = if holds { pins("EQ", "LT", "LE") } else { pins("NE", "GE", "GT") };
            // The upper half of a wide comparison passes on the lower half's.
            let implied = (is_decided && (is_equality || !has("EX"))).then_some(holds);
            (is_decided && is_equality, vec![implied; 2])
        }
        // With no mask, `LOP3 P0, RZ, x, y, z, 0xfe` asks whether all three indices are zero.
        ("LOP3" | "ULOP3", [0xfc | 0xfe]) => (!holds, Vec::new()),
        ("PLOP3" | "UPLOP3", &[table, _]) => (false, read_truth_table(instruction, table, holds)),
        ("ELECT", _) => (holds, Vec::new()),
        _ => (false, Vec::new()),
    }
}

/// For each variable operand of a `PLOP3`, its value if all rows that give `holds` agree on it.
fn read_truth_table(instruction: &Instruction, table: i64, holds: bool) -> Vec<Option<bool>> {
    let operands: Vec<_> = instruction.operands().skip(2).take(3).zip([4, 2, 1]).collect();
    let is_constant =
        |it: &sass_isa::Operand<'_>| it.terms[0].register().is_some_and(|it| it.is_constant());
    let is_possible = |row: &i64| {
        (table >> row & 1 == 1) == holds
            && operands
                .iter()
                .all(|(it, bit)| !is_constant(it) || (row & bit != 0) != it.is_negated())
    };
    let agreed = |bit: i64| {
        let mut values = (0..8).filter(is_possible).map(|row| row & bit != 0);
        values.next().filter(|&first| values.all(|other| other == first))
    };
    operands.iter().filter(|(it, _)| !is_constant(it)).map(|&(_, bit)| agreed(bit)).collect()
}
