//! The shortest formula for a function of three values, which the table only spells out in one way.

use std::sync::LazyLock;

use sass_meaning::{
    Node, NodeId,
    Primitive::{self, And, Or, Xor},
};

use super::{Result, step::Step};
use crate::value::Value;

/// The truth tables of the three inputs themselves.
const INPUTS: [u8; 3] = [0xf0, 0xcc, 0xaa];

#[derive(Clone, Copy)]
enum Formula {
    Input(usize),
    Not(u8),
    Joined(Primitive, u8, u8),
}

/// For each truth table, its formula in terms of other tables.
static FORMULAS: LazyLock<[Option<Formula>; 256]> = LazyLock::new(|| {
    let (mut formulas, mut by_cost) = ([None; 256], vec![Vec::from(INPUTS)]);
    INPUTS
        .iter()
        .enumerate()
        .for_each(|(nth, &it)| formulas[usize::from(it)] = Some(Formula::Input(nth)));
    while formulas.iter().any(Option::is_none) {
        let mut found = Vec::new();
        let mut offer = |table: u8, formula| {
            if formulas[usize::from(table)].is_none() {
                formulas[usize::from(table)] = Some(formula);
                found.push(table);
            }
        };
        for (lefts, rights) in by_cost.iter().rev().zip(&by_cost) {
            for (&a, &b) in lefts.iter().flat_map(|a| rights.iter().map(move |b| (a, b))) {
                [(a & b, And), (a | b, Or), (a ^ b, Xor)]
                    .into_iter()
                    .for_each(|(it, how)| offer(it, Formula::Joined(how, a, b)));
            }
        }
        by_cost[by_cost.len() - 1].iter().for_each(|&it| offer(!it, Formula::Not(it)));
        by_cost.push(found);
    }
    formulas
});

impl Step<'_, '_> {
    /// The node `a | b`, if both are bitwise functions of the same three values.
    pub(super) fn logic(&mut self, [a, b]: [NodeId; 2]) -> Result<Option<Value>> {
        let is_and = |id: NodeId| matches!(self.meaning[id], Node::Apply(And, ..));
        let mut inputs = Vec::new();
        let tables =
            (is_and(a) || is_and(b)).then(|| [a, b].map(|it| self.truth_table(it, &mut inputs)));
        let Some([Some(a), Some(b)]) = tables.filter(|_| inputs.len() == 3) else {
            return Ok(None);
        };
        let inputs = self.values(&inputs)?;
        Ok(Some(self.formula(a | b, &inputs)))
    }

    /// Adds to `inputs` what the node is a function of. A number may occur with its complement.
    fn truth_table(&self, id: NodeId, inputs: &mut Vec<NodeId>) -> Option<u8> {
        let ones = self.meaning.width(id).ones();
        match &self.meaning[id] {
            &Node::Number(number) if number == ones => return Some(u8::MAX),
            Node::Apply(how @ (And | Or | Xor), width, ids) => {
                let [a, b] = [self.truth_table(ids[0], inputs)?, self.truth_table(ids[1], inputs)?];
                return Some(how.evaluate(*width, [a.into(), b.into(), 0]) as u8);
            }
            &Node::Number(number)
                if let Some(nth) = inputs
                    .iter()
                    .position(|&it| self.meaning[it] == Node::Number(number ^ ones)) =>
            {
                return INPUTS.get(nth).map(|it| !it);
            }
            _ => {}
        }
        let nth = inputs.iter().position(|&it| it == id).unwrap_or_else(|| {
            inputs.push(id);
            inputs.len() - 1
        });
        INPUTS.get(nth).copied()
    }

    fn formula(&mut self, table: u8, inputs: &[Value]) -> Value {
        match FORMULAS[usize::from(table)].expect("every table has one") {
            Formula::Input(nth) => inputs[nth],
            Formula::Not(inner) => {
                let inner = self.formula(inner, inputs);
                self.raiser.values.not(inner)
            }
            Formula::Joined(how, a, b) => {
                let both = [a, b].map(|it| self.formula(it, inputs));
                self.raiser.values.apply(how, &both)
            }
        }
    }
}
