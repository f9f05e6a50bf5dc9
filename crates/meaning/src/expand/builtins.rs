//! The operators and functions that the table is written in. `docs/meaning.md` lists them.

use sass_isa::OperandKind;

use super::{Expansion, Result, Unknown, Value, mistake, truth};
use crate::{
    Access, Action, AddressSpace, Element, MatrixProduct, Named, Node, NodeId, Primitive, Width,
    float::Format,
};

impl Expansion<'_> {
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Value]) -> Result<Value> {
        if let Some(number) = on_literals(name, arguments) {
            return Ok(Value::Literal(number));
        }
        if let Some((primitive, inputs)) = primitive(name, arguments)? {
            return self.apply(primitive, inputs);
        }
        // Each group returns `None` for a name that is not among its own.
        for group in [Self::operator, Self::of_operand, Self::of_warp, Self::action] {
            if let Some(value) = group(self, name, arguments)? {
                return Ok(value);
            }
        }
        mistake(format!("no `{name}` takes {arguments:?}"))
    }

    /// The operators that are other primitives in disguise, and lists.
    fn operator(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let mut inverse = |name: &str, inputs: &[Value]| {
            let holds = self.builtin(name, inputs)?;
            self.builtin("!", &[holds])
        };
        Ok(Some(match (name, arguments) {
            ("!=", _) => inverse("==", arguments)?,
            (">=", _) => inverse("<", arguments)?,
            ("<=", _) => inverse(">", arguments)?,
            (">", [a, b]) => self.builtin("<", &[b.clone(), a.clone()])?,
            ("-", [a]) => self.apply(Primitive::Subtract, &[Value::Literal(0), a.clone()])?,
            ("~", [a]) => self.apply(Primitive::Xor, &[a.clone(), Value::Literal(-1)])?,
            ("!", [a]) => {
                let holds = self.node(a, Width::Bit)?;
                Value::Node(self.not(holds))
            }
            ("==", [Value::Name(a), Value::Name(b)]) => truth(a == b),
            ("list", _) => Value::List(arguments.to_vec()),
            ("[]", [Value::List(list), nth]) => {
                list.get(self.number(nth)? as usize).ok_or(Unknown::Form)?.clone()
            }
            ("sign_bit", [format]) => Value::Literal(named::<Format>(format)?.sign().cast_signed()),
            ("infinity", [format]) => {
                Value::Literal(named::<Format>(format)?.infinity().cast_signed())
            }
            ("ignore", _) => {
                for argument in arguments {
                    if let &Value::Operand(index) = argument {
                        self.operands.marks(index).excuse(|_| true);
                    }
                }
                Value::Nothing
            }
            ("require", [holds]) if self.number(holds)? == 0 => return Err(Unknown::Form),
            ("require", [_]) => Value::Nothing,
            _ => return Ok(None),
        }))
    }

    fn of_operand(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let (index, rest) = match (name, arguments) {
            ("given", [operand]) => return Ok(Some(truth(!matches!(operand, Value::Absent)))),
            ("dropped", [Value::Absent]) => return Ok(Some(truth(true))),
            (_, [Value::Operand(index), rest @ ..]) => (*index, rest),
            _ => return Ok(None),
        };
        Ok(Some(match (name, rest) {
            ("dropped", []) => truth(
                self.operands.get(index).terms[0].register().is_some_and(|it| it.is_constant()),
            ),
            ("word", []) => self.read(&Value::Operand(index))?,
            ("long", []) => {
                let halves = self.read_words(index, 2)?;
                self.apply(Primitive::Pair, &Vec::from_iter(halves.into_iter().map(Value::Node)))?
            }
            ("is_immediate", []) => truth(matches!(
                self.operands.get(index).kind(),
                OperandKind::Integer(_) | OperandKind::Float(_)
            )),
            ("words", [count]) => {
                let count = self.number(count)? as usize;
                list(self.read_words(index, count)?)
            }
            ("predicate", [nth]) => {
                let nth = self.number(nth)? as u8;
                Value::Place(self.predicate_in(index, nth))
            }
            ("address", []) => Value::Node(self.address(index)?),
            ("bytes", []) => Value::Literal(self.described(index)?.bytes.into()),
            ("load", []) => {
                let access = self.access(index, &[])?;
                list(self.load(access))
            }
            ("load_if", [wanted, part @ ..]) => {
                let (access, wanted) = (self.access(index, part)?, self.node(wanted, Width::Bit)?);
                let when = self.builder.apply(Primitive::And, &[access.when, wanted]);
                list(self.load(Access { when, ..access }))
            }
            ("store", [value]) => {
                let access = self.access(index, &[])?;
                self.store(access, value)?;
                Value::Nothing
            }
            _ => return Ok(None),
        }))
    }

    /// The values that depend on more than the thread's own registers.
    fn of_warp(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        use Width::{Bit, Long, Word};
        let (node, width) = match (name, arguments) {
            ("here", []) => (Node::OwnAddress, Long),
            ("ballot", [vote]) => (Node::Ballot(self.node(vote, Bit)?), Word),
            ("peers", [value]) => (Node::Peers(self.node(value, Word)?), Word),
            ("reduce", [how, value]) => (Node::Reduce(named(how)?, self.node(value, Word)?), Word),
            ("shuffle", [value, lane]) => (
                Node::Shuffle { value: self.node(value, Word)?, lane: self.node(lane, Word)? },
                Word,
            ),
            ("is_in", [Value::Name(memory), address]) => {
                let memory = match *memory {
                    "global" => AddressSpace::Global,
                    "shared" => AddressSpace::Shared,
                    "local" => AddressSpace::Local,
                    other => return mistake(format!("`{other}` is no memory")),
                };
                (Node::IsIn(memory, self.node(address, Long)?), Bit)
            }
            ("guard", []) => {
                let guard = self.instruction.guard;
                self.builder.meaning.reads_guard = true;
                return Ok(Some(Value::Node(self.read_predicate(guard.predicate, guard.negated))));
            }
            ("product", _) => return self.product(arguments).map(Some),
            _ => return Ok(None),
        };
        Ok(Some(Value::Node(self.builder.add(node, width))))
    }

    fn product(&mut self, arguments: &[Value]) -> Result<Value> {
        let [Value::List(shape), Value::List(elements), Value::List(matrices), rounding, saturates] =
            arguments
        else {
            return mistake("`product` takes three lists, a rounding and whether it saturates");
        };
        let ([rows, depth], [left, right, sum], [a, b, c]) =
            (&shape[..], &elements[..], &matrices[..])
        else {
            return mistake("`product` takes rows and depth, three elements and three matrices");
        };
        let product = MatrixProduct {
            rows: self.number(rows)? as usize,
            depth: self.number(depth)? as usize,
            elements: [element(left)?, element(right)?, element(sum)?],
            rounding: named(rounding)?,
            saturates: self.number(saturates)? != 0,
        };
        let counts = product.words();
        if counts.contains(&0) {
            return Err(Unknown::Form);
        }
        let words = [
            self.words_of(a, counts[0])?,
            self.words_of(b, counts[1])?,
            self.words_of(c, counts[2])?,
        ];
        Ok(list(self.parts(Node::Product(product, words), counts[2])))
    }

    fn action(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        use Width::{Bit, Long, Word};
        let when = self.condition;
        let action = match (name, arguments) {
            ("jump", [to]) => Action::Jump { to: self.node(to, Long)?, when },
            ("exit", []) => Action::Exit { when },
            ("leave", &[Value::Operand(index)]) => {
                Action::Leave { barrier: self.convergence_barrier(index)?, when }
            }
            // The other actions take no condition.
            _ if self.builder.as_number(when).is_none() => return Err(Unknown::Form),
            ("trap", []) => Action::Trap,
            ("yield", []) => Action::Yield,
            ("reconverge", &[Value::Operand(index)]) => {
                Action::Reconverge { barrier: self.convergence_barrier(index)? }
            }
            ("gather", [lanes, how]) => {
                Action::Gather { lanes: self.node(lanes, Word)?, how: named(how)? }
            }
            ("arrive" | "wait", [barrier, threads, vote]) => Action::Arrive {
                barrier: self.node(barrier, Word)?,
                threads: self.node(threads, Word)?,
                vote: self.node(vote, Bit)?,
                waits: name == "wait",
            },
            _ => return Ok(None),
        };
        self.builder.act(action);
        Ok(Some(Value::Nothing))
    }
}

/// Arithmetic on the table's own numbers, whose result has no width either.
fn on_literals(name: &str, arguments: &[Value]) -> Option<i64> {
    Some(match *arguments {
        [Value::Literal(a)] => match name {
            "-" => a.wrapping_neg(),
            "~" => !a,
            "!" => (a == 0).into(),
            _ => return None,
        },
        [Value::Literal(a), Value::Literal(b)] => match name {
            "==" => (a == b).into(),
            "<" | "less_signed" => (a < b).into(),
            "+" | "-" | "*" | "&" | "|" | "^" | "<<" | ">>" => {
                let (primitive, _) = primitive(name, arguments).ok()??;
                let inputs = [a.cast_unsigned(), b.cast_unsigned(), 0];
                primitive.evaluate(Width::Long, inputs).cast_signed()
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// The primitive that a call stands for, and those of its arguments that are the inputs.
fn primitive<'a>(name: &str, arguments: &'a [Value]) -> Result<Option<(Primitive, &'a [Value])>> {
    use Primitive::*;
    let (settings, inputs) =
        arguments.split_at(arguments.iter().take_while(|it| matches!(it, Value::Name(_))).count());
    let primitive = match (name, settings) {
        ("+", []) => Add,
        ("-", []) if inputs.len() == 2 => Subtract,
        ("*", []) => Multiply,
        ("&", []) => And,
        ("|", []) => Or,
        ("^", []) => Xor,
        ("<<", []) => ShiftLeft,
        (">>", []) => ShiftRight,
        ("==", []) => Equal,
        ("<", []) => Less,
        ("shift_signed", []) => ShiftRightSigned,
        ("less_signed", []) => LessSigned,
        ("count_ones", []) => CountOnes,
        ("leading_zeros", []) => LeadingZeros,
        ("reverse", []) => Reverse,
        ("low", []) => Low,
        ("high", []) => High,
        ("pair", []) => Pair,
        ("add", [format, rounding]) => FloatAdd(named(format)?, named(rounding)?),
        ("multiply", [format, rounding]) => FloatMultiply(named(format)?, named(rounding)?),
        ("fma", [format, rounding]) => Fma(named(format)?, named(rounding)?),
        ("equal", [format]) => FloatEqual(named(format)?),
        ("less", [format]) => FloatLess(named(format)?),
        ("convert", [from, to, rounding]) => Convert(named(from)?, named(to)?, named(rounding)?),
        ("integral", [format, rounding]) => Integral(named(format)?, named(rounding)?),
        ("from_integer", [from, to, rounding]) => {
            FromInteger(named(from)?, named(to)?, named(rounding)?)
        }
        ("to_integer", [from, to, rounding]) => {
            ToInteger(named(from)?, named(to)?, named(rounding)?)
        }
        ("approximate", [function, format]) => Approximate(named(function)?, named(format)?),
        _ => return Ok(None),
    };
    Ok(Some((primitive, inputs)))
}

fn named<T: Named>(value: &Value) -> Result<T> {
    match value {
        Value::Name(name) if let Some(found) = T::named(name) => Ok(found),
        _ => mistake(format!("{value:?} is no {}", std::any::type_name::<T>())),
    }
}

/// A float's format, or an integer's as in `s8` and `u4`.
fn element(value: &Value) -> Result<Element> {
    let Value::Name(name) = value else { return named(value).map(Element::Float) };
    match (&name[..1], name[1..].parse()) {
        ("s", Ok(bits)) => Ok(Element::Signed(bits)),
        ("u", Ok(bits)) => Ok(Element::Unsigned(bits)),
        _ => named(value).map(Element::Float),
    }
}

fn list(nodes: Vec<NodeId>) -> Value {
    Value::List(nodes.into_iter().map(Value::Node).collect())
}
