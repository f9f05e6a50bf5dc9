//! Runs an entry of the table on one instruction, and keeps what only a thread can decide.
//!
//! An entry covers a modifier, or a mark on an operand, only if it asks about it. So a modifier that
//! nobody thought of makes an instruction unknown, and is never taken for the plain operation.

mod builtins;
mod idioms;
mod memory;
mod operands;

use sass_isa::Instruction;

use self::operands::{Marks, Operands};
use crate::{
    Meaning, Named, Node, NodeId, Place, Primitive, Special, State, Width,
    builder::Builder,
    syntax::{Entry, Expression},
    table::TABLE,
};

/// Why an instruction has no [`Meaning`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    /// No entry has its mnemonic.
    #[error("the table of meaning has no entry for it")]
    Mnemonic,
    /// No entry takes its operands, or that combination of modifiers.
    #[error("the table of meaning has no entry for this form of it")]
    Form,
    /// Its entry does not ask about this modifier or mark.
    #[error("the table of meaning does not cover its `{0}`")]
    Mark(&'static str),
    /// Its entry is wrong.
    #[error("its entry in the table of meaning is wrong: {0}")]
    Mistake(String),
}

type Result<T, E = Unknown> = std::result::Result<T, E>;

fn mistake<T>(text: impl Into<String>) -> Result<T> {
    Err(Unknown::Mistake(text.into()))
}

impl Meaning {
    /// What `instruction` does. It must be as the decoder gives it, with its registers' widths.
    pub fn of(instruction: &Instruction) -> Result<Self> {
        Self::expand(instruction, false)
    }

    /// As [`of`](Self::of), with one [`Node::Idiom`] for each operation that the table names.
    pub fn with_idioms(instruction: &Instruction) -> Result<Self> {
        Self::expand(instruction, true)
    }

    fn expand(instruction: &Instruction, keeps_idioms: bool) -> Result<Self> {
        if instruction.has_reserved_value() {
            return Err(Unknown::Form);
        }
        let mut unknown = Unknown::Mnemonic;
        for entry in TABLE.entries(instruction.mnemonic()) {
            match Expansion::new(instruction, keeps_idioms).run(entry)? {
                Some(meaning) => return Ok(meaning),
                None => unknown = Unknown::Form,
            }
        }
        Err(unknown)
    }
}

/// What an expression gives.
#[derive(Clone, Debug)]
enum Value {
    Nothing,
    /// A number of the table's, which takes the width of what it meets.
    Literal(i64),
    Node(NodeId),
    List(Vec<Value>),
    /// The instruction's operand with this index.
    Operand(usize),
    /// An optional operand that the instruction lacks. As a predicate it is `PT`.
    Absent,
    Place(Place),
    /// A name that stands for itself, such as `f32` or `nearest`.
    Name(&'static str),
}

struct Expansion<'a> {
    instruction: &'a Instruction,
    modifiers: Marks,
    operands: Operands<'a>,
    builder: Builder,
    variables: Vec<(&'static str, Value)>,
    /// Where the variables of the innermost call start.
    frame: usize,
    /// The conditions around the current expression that only a thread can decide.
    condition: NodeId,
    keeps_idioms: bool,
}

impl<'a> Expansion<'a> {
    fn new(instruction: &'a Instruction, keeps_idioms: bool) -> Self {
        let mut builder = Builder::default();
        Self {
            instruction,
            modifiers: instruction.modifiers.iter().map(|modifier| modifier.as_str()).collect(),
            operands: Operands::of(instruction),
            condition: builder.number(1, Width::Bit),
            builder,
            variables: Vec::new(),
            frame: 0,
            keeps_idioms,
        }
    }

    /// The meaning, if `entry` is the one for the instruction.
    fn run(mut self, entry: &Entry) -> Result<Option<Meaning>> {
        let Some(variables) = self.operands.bind(&entry.pattern, self.instruction.skips_result)
        else {
            return Ok(None);
        };
        self.variables = variables;
        if let Some(condition) = &entry.condition {
            let holds = self.evaluate(condition)?;
            if self.number(&holds)? == 0 {
                return Ok(None);
            }
        }
        self.evaluate(&entry.body)?;
        match self.modifiers.first_unasked().or_else(|| self.operands.first_unasked()) {
            Some(mark) => Err(Unknown::Mark(mark)),
            None => Ok(Some(self.builder.finish())),
        }
    }

    fn evaluate(&mut self, expression: &Expression) -> Result<Value> {
        Ok(match expression {
            &Expression::Number(number) => Value::Literal(number),
            &Expression::Truth(holds) => Value::Node(self.builder.number(holds.into(), Width::Bit)),
            Expression::Name(name) => self.look_up(name),
            Expression::Modifiers(names) => truth(self.modifiers.ask(names)),
            Expression::Marks(name, marks) => match self.look_up(name) {
                Value::Operand(index) => truth(self.operands.marks(index).ask(marks)),
                _ => truth(false),
            },
            Expression::Call(name, arguments) => {
                let arguments =
                    arguments.iter().map(|it| self.evaluate(it)).collect::<Result<_>>()?;
                self.call(name, arguments)?
            }
            Expression::Choice(arms) => self.choose(arms)?,
            Expression::Block(statements) => match &statements[..] {
                [Expression::Call("idiom", arguments), body @ ..] if self.keeps_idioms => {
                    self.idiom(arguments, body)?
                }
                [Expression::Call("idiom", _), body @ ..] | body => self.block(body)?,
            },
            Expression::Let(name, value) => {
                let value = self.evaluate(value)?;
                self.variables.push((name, value));
                Value::Nothing
            }
            Expression::Assign(sides) => {
                let value = self.evaluate(&sides[1])?;
                self.assign(&sides[0], value)?;
                Value::Nothing
            }
            Expression::For(name, parts) => self.repeat(name, parts)?,
        })
    }

    fn block(&mut self, statements: &[Expression]) -> Result<Value> {
        let outer = self.variables.len();
        let last = statements.iter().try_fold(Value::Nothing, |_, it| self.evaluate(it))?;
        self.variables.truncate(outer);
        Ok(last)
    }

    fn look_up(&mut self, name: &'static str) -> Value {
        if let Some(index) = self.variable(name) {
            self.variables[index].1.clone()
        } else if let Some(special) = Special::named(name) {
            Value::Node(self.builder.add(Node::Special(special), Width::Word))
        } else {
            State::named(name).map_or(Value::Name(name), |state| Value::Place(Place::State(state)))
        }
    }

    fn variable(&self, name: &str) -> Option<usize> {
        (self.frame..self.variables.len()).rfind(|&index| self.variables[index].0 == name)
    }

    fn call(&mut self, name: &'static str, arguments: Vec<Value>) -> Result<Value> {
        let Some(function) = TABLE.functions.get(name) else {
            return self.builtin(name, &arguments);
        };
        if function.parameters.len() != arguments.len() {
            return mistake(format!("`{name}` takes {} arguments", function.parameters.len()));
        }
        let caller = std::mem::replace(&mut self.frame, self.variables.len());
        self.variables.extend(function.parameters.iter().copied().zip(arguments));
        let result = self.evaluate(&function.body);
        self.variables.truncate(std::mem::replace(&mut self.frame, caller));
        result
    }

    /// A loop gives the list of what its body gave.
    fn repeat(
        &mut self,
        name: &'static str,
        [first, end, body]: &[Expression; 3],
    ) -> Result<Value> {
        let (first, end) = (self.evaluate(first)?, self.evaluate(end)?);
        let turns = (self.number(&first)?..self.number(&end)?).map(|turn| {
            self.variables.push((name, Value::Literal(turn)));
            let result = self.evaluate(body);
            self.variables.pop();
            result
        });
        turns.collect::<Result<_>>().map(Value::List)
    }

    /// An arm that the instruction rules out is not looked at, so it asks about no modifier.
    fn choose(&mut self, arms: &[(Expression, Expression)]) -> Result<Value> {
        let [(condition, result), rest @ ..] = arms else { return Err(Unknown::Form) };
        let condition = self.evaluate(condition)?;
        let holds = self.node(&condition, Width::Bit)?;
        match self.builder.as_number(holds) {
            Some(0) => return self.choose(rest),
            Some(_) => return self.evaluate(result),
            None => {}
        }
        let (outer, fails) = (self.condition, self.not(holds));
        self.condition = self.builder.apply(Primitive::And, &[outer, holds]);
        let then = self.evaluate(result)?;
        self.condition = self.builder.apply(Primitive::And, &[outer, fails]);
        let otherwise = self.choose(rest)?;
        self.condition = outer;
        match (&then, &otherwise) {
            (Value::Nothing, _) | (_, Value::Nothing) => Ok(Value::Nothing),
            _ => self.apply(Primitive::Select, &[then, otherwise, Value::Node(holds)]),
        }
    }

    /// Writes an operand, a word of one or a place, or else gives a variable a new value.
    fn assign(&mut self, target: &Expression, value: Value) -> Result<()> {
        if let Expression::Call("[]", parts) = target {
            let (operand, nth) = (self.evaluate(&parts[0])?, self.evaluate(&parts[1])?);
            let nth = self.number(&nth)? as usize;
            return self.write_word(&operand, nth, &value);
        }
        let variable = match target {
            Expression::Name(name) => self.variable(name),
            _ => None,
        };
        match (self.evaluate(target)?, variable) {
            (Value::Absent, _) => Ok(()),
            (Value::Operand(index), _) => self.write_operand(index, &value),
            (Value::Place(place), _) => self.write(place, &value),
            (_, Some(index)) if self.builder.as_number(self.condition).is_some() => {
                self.variables[index].1 = self.read(&value)?;
                Ok(())
            }
            (target, _) => mistake(format!("{target:?} cannot be assigned to here")),
        }
    }

    /// Applies a primitive. Literals take the width that it wants, or that the other input has.
    fn apply(&mut self, primitive: Primitive, inputs: &[Value]) -> Result<Value> {
        let inputs = inputs.iter().map(|input| self.read(input)).collect::<Result<Vec<_>>>()?;
        let (as_longs, _) = primitive.signature(Width::Long);
        let alike = inputs.iter().zip(as_longs).filter(|(_, width)| *width == Some(Width::Long));
        let width = alike.filter_map(|(input, _)| self.width(input)).next().unwrap_or(Width::Word);
        let widths = Vec::from_iter(primitive.signature(width).0.into_iter().flatten());
        if widths.len() != inputs.len() {
            return mistake(format!("{primitive:?} takes {} values", widths.len()));
        }
        let nodes = inputs.iter().zip(widths).map(|(input, width)| self.node(input, width));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        Ok(Value::Node(self.builder.apply(primitive, &nodes)))
    }

    fn not(&mut self, node: NodeId) -> NodeId {
        let ones = self.builder.number(u64::MAX, self.builder.meaning.width(node));
        self.builder.apply(Primitive::Xor, &[node, ones])
    }

    fn width(&self, value: &Value) -> Option<Width> {
        match value {
            &Value::Node(node) => Some(self.builder.meaning.width(node)),
            _ => None,
        }
    }

    fn node(&mut self, value: &Value, width: Width) -> Result<NodeId> {
        match self.read(value)? {
            Value::Literal(number) => Ok(self.builder.number(number.cast_unsigned(), width)),
            Value::Node(node) if self.builder.meaning.width(node) == width => Ok(node),
            Value::Node(node) => {
                mistake(format!("{:?} is no {width:?}", self.builder.meaning[node]))
            }
            other => mistake(format!("{other:?} is no {width:?}")),
        }
    }

    /// A number that the instruction alone decides.
    fn number(&mut self, value: &Value) -> Result<i64> {
        match self.read(value)? {
            Value::Literal(number) => Ok(number),
            Value::Node(node) => {
                self.builder.as_number(node).map(u64::cast_signed).ok_or(Unknown::Form)
            }
            other => mistake(format!("{other:?} is no number")),
        }
    }
}

fn truth(holds: bool) -> Value {
    Value::Literal(holds.into())
}
