//! Reads a sum or a choice off the meaning of an op.

use sass_ir::ValueId;
use sass_isa::Register;
use sass_meaning::{self as meaning, Meaning, Node, NodeId, Primitive, Sum};
use sass_pass_sdk::{Source, Term, Value, abi};

use super::{HostError, Subject, facts, table::handle};

impl Subject<'_> {
    /// [`abi::SUM`] or [`abi::CHOICE`], and the terms.
    pub(super) fn computation(
        &mut self,
        value: ValueId,
    ) -> Result<Option<(u32, Vec<Term>)>, HostError> {
        let Some(op) = self.editor()?.definition(value)? else { return Ok(None) };
        // The number in a relocated word is not the one that runs.
        let offset = self.editor()?.offset(op)?;
        if offset.and_then(|offset| facts::linked_symbol(self.source, offset)).is_some() {
            return Ok(None);
        }
        let meaning = self.instruction(op)?.and_then(|it| Meaning::of(&it).ok());
        let (result, inputs) = (self.register_holding(value)?, self.inputs_by_register(op)?);
        let read = |(meaning, result)| Reader { meaning: &meaning, inputs: &inputs }.result(result);
        Ok(meaning.zip(result).and_then(read))
    }
}

struct Reader<'a> {
    meaning: &'a Meaning,
    inputs: &'a [(Register, ValueId)],
}

impl Reader<'_> {
    fn result(&self, register: Register) -> Option<(u32, Vec<Term>)> {
        let sum = self.meaning.sum(register)?;
        let Some(meaning::Term::Choice(options)) = sum.only() else {
            return Some((abi::SUM, self.terms(&sum)?));
        };
        let option = |sum| self.terms(sum).filter(|terms| terms.len() == 1);
        Some((abi::CHOICE, [option(&options[0])?, option(&options[1])?].concat()))
    }

    fn terms(&self, sum: &Sum) -> Option<Vec<Term>> {
        let terms = sum.terms.iter().map(|(term, weight)| {
            let (source, is_negated) = match weight {
                1 | -1 => (self.source(term)?, *weight < 0),
                _ => (Source::Scaled, false),
            };
            Some(Term { source, is_negated })
        });
        let number = Term { source: Source::Number(sum.number), is_negated: false };
        terms.chain((sum.number != 0 || sum.terms.is_empty()).then_some(Some(number))).collect()
    }

    fn source(&self, term: &meaning::Term) -> Option<Source> {
        Some(match *term {
            meaning::Term::Register(register) => {
                let (_, value) = self.inputs.iter().find(|(it, _)| *it == register)?;
                Source::Value(Value::from_handle(handle(Some(value.0))))
            }
            meaning::Term::Constant { bank, index: None, offset } => {
                Source::Constant(bank.into(), offset)
            }
            meaning::Term::Carry => Source::Carry,
            meaning::Term::Product(_) => Source::Scaled,
            meaning::Term::Other(node) if self.scales(node) => Source::Scaled,
            _ => return None,
        })
    }

    fn scales(&self, node: NodeId) -> bool {
        use Primitive::{Multiply, ShiftLeft, ShiftRight, ShiftRightSigned};
        matches!(
            self.meaning[node],
            Node::Apply(Multiply | ShiftLeft | ShiftRight | ShiftRightSigned, ..)
        )
    }
}
