//! Keeps a block that starts with `idiom(…)` as one node.

use sass_isa::OperandKind;

use super::{Expansion, Result, Unknown, Value, mistake};
use crate::{Idiom, IdiomUse, Named, Node, Width, syntax::Expression};

impl Expansion<'_> {
    /// Makes one node of the block. Its body is still expanded, so that the entry asks about the same
    /// modifiers, but the nodes and actions of that are discarded.
    pub(super) fn idiom(&mut self, arguments: &[Expression], body: &[Expression]) -> Result<Value> {
        let mut call = self.idiom_use(arguments)?;
        let meaning = &self.builder.meaning;
        let (nodes, actions) = (meaning.nodes.len(), meaning.actions.len());
        self.keeps_idioms = false;
        let spelled = self.block(body);
        self.keeps_idioms = true;
        let spelled = self.read(&spelled?)?;
        let width = match spelled {
            Value::Node(node) if self.builder.as_number(node).is_none() => self.width(&spelled),
            Value::Node(_) | Value::Literal(_) => return Ok(spelled),
            _ => None,
        };
        self.builder.meaning.nodes.truncate(nodes);
        self.builder.meaning.actions.truncate(actions);
        call.has_effect = width.is_none();
        if call.has_effect && self.builder.as_number(self.condition) != Some(1) {
            return Err(Unknown::Form);
        }
        let node = Node::Idiom(Box::new(call));
        Ok(match (spelled, width) {
            (_, Some(width)) => Value::Node(self.builder.add(node, width)),
            (Value::List(words), _) => {
                Value::List(self.parts(node, words.len()).into_iter().map(Value::Node).collect())
            }
            _ => {
                self.builder.add(node, Width::Word);
                Value::Nothing
            }
        })
    }

    fn idiom_use(&mut self, arguments: &[Expression]) -> Result<IdiomUse> {
        let [Expression::Name(name), arguments @ ..] = arguments else {
            return mistake("`idiom` takes a name first");
        };
        let Some(idiom) = Idiom::named(name) else { return mistake(format!("no idiom `{name}`")) };
        let (names, inputs, accesses) = Default::default();
        let mut call = IdiomUse { idiom, names, inputs, accesses, has_effect: false };
        for argument in arguments {
            match self.evaluate(argument)? {
                Value::Name(name) => call.names.push(name),
                Value::Operand(index)
                    if matches!(self.operands.get(index).kind(), OperandKind::Address(_)) =>
                {
                    call.accesses.push(self.access(index, &[])?);
                }
                Value::List(words) => {
                    words.iter().try_for_each(|word| self.add_input(&mut call, word))?;
                }
                value => self.add_input(&mut call, &value)?,
            }
        }
        Ok(call)
    }

    fn add_input(&mut self, call: &mut IdiomUse, value: &Value) -> Result<()> {
        let value = self.read(value)?;
        call.inputs.push(self.node(&value, self.width(&value).unwrap_or(Width::Word))?);
        Ok(())
    }
}
