//! Binds an instruction's operands to an entry's parameters, and reads and writes them.

use sass_isa::{
    FloatFormat, Instruction, Operand, OperandKind, Register, RegisterFile, Sign, Term,
};

use super::{Expansion, Result, Unknown, Value, mistake};
use crate::{
    Action, Node, NodeId, Place, Primitive, Width,
    syntax::{Class, Parameter},
};

/// Modifiers, or the marks of one operand, each with whether the entry has asked about it.
#[derive(Default)]
pub(super) struct Marks(Vec<(&'static str, bool)>);

impl Marks {
    /// Whether `names` stand here, one after another.
    pub fn ask(&mut self, names: &[&str]) -> bool {
        let fits = |run: &[(&str, bool)]| run.iter().map(|(name, _)| name).eq(names);
        let Some(first) = self.0.windows(names.len()).position(fits) else { return false };
        self.0[first..][..names.len()].iter_mut().for_each(|(_, asked)| *asked = true);
        true
    }

    /// Counts each mark that passes `test` as asked about.
    pub fn excuse(&mut self, test: impl Fn(&'static str) -> bool) {
        self.0.iter_mut().for_each(|(name, asked)| *asked |= test(name));
    }

    pub fn first_unasked(&self) -> Option<&'static str> {
        self.0.iter().find(|(_, asked)| !asked).map(|(name, _)| *name)
    }
}

impl FromIterator<&'static str> for Marks {
    fn from_iter<I: IntoIterator<Item = &'static str>>(names: I) -> Self {
        Self(names.into_iter().map(|name| (name, false)).collect())
    }
}

struct Bound<'a> {
    operand: Operand<'a>,
    marks: Marks,
    /// The word of a 16-bit immediate, or of two, which print as two operands.
    halves: Option<u32>,
}

pub(super) struct Operands<'a>(Vec<Bound<'a>>);

impl<'a> Operands<'a> {
    pub fn of(instruction: &'a Instruction) -> Self {
        let (mut all, mut operands) = (Vec::new(), instruction.operands().peekable());
        while let Some(operand) = operands.next() {
            let halves = half(&operand).map(|high| {
                let low = operands.next_if(|next| half(next).is_some()).and_then(|it| half(&it));
                high << 16 | low.unwrap_or(high)
            });
            let sign = match operand.sign() {
                Sign::Plain => None,
                Sign::Minus => Some("NEG"),
                Sign::Inverted => Some("NOT"),
            };
            let name = match operand.kind() {
                OperandKind::Name(name) => Some(name.split('.')),
                _ => None,
            };
            let marks = sign.into_iter().chain(operand.is_absolute().then_some("ABS"));
            let marks =
                marks.chain(name.into_iter().flatten()).chain(operand.selectors()).collect();
            all.push(Bound { operand, marks, halves });
        }
        Self(all)
    }

    /// The value of each parameter, if the operands fit. Earlier optional ones are filled first.
    pub fn bind(
        &self,
        pattern: &[Parameter],
        skips_result: bool,
    ) -> Option<Vec<(&'static str, Value)>> {
        let mut pattern = Vec::from_iter(pattern);
        if !skips_result {
            return self.bind_from(&pattern, 0);
        }
        let skipped = pattern
            .remove(pattern.iter().position(|it| it.class == Class::Predicate && it.is_optional)?);
        let mut bound = self.bind_from(&pattern, 0)?;
        bound.push((skipped.name, Value::Absent));
        Some(bound)
    }

    fn bind_from(
        &self,
        pattern: &[&Parameter],
        index: usize,
    ) -> Option<Vec<(&'static str, Value)>> {
        let [parameter, rest @ ..] = pattern else { return (index == self.0.len()).then(Vec::new) };
        let fits = self.0.get(index).is_some_and(|it| class(it.operand) == parameter.class);
        let with = |value, next| {
            let mut bound = self.bind_from(rest, next)?;
            bound.push((parameter.name, value));
            Some(bound)
        };
        let taken = fits.then(|| with(Value::Operand(index), index + 1)).flatten();
        taken.or_else(|| parameter.is_optional.then(|| with(Value::Absent, index))?)
    }

    pub fn get(&self, index: usize) -> Operand<'a> {
        self.0[index].operand
    }

    pub fn marks(&mut self, index: usize) -> &mut Marks {
        &mut self.0[index].marks
    }

    pub fn first_unasked(&self) -> Option<&'static str> {
        self.0.iter().find_map(|operand| operand.marks.first_unasked())
    }
}

fn half(operand: &Operand<'_>) -> Option<u32> {
    match operand.kind() {
        OperandKind::Float(it) if it.format.width() == 16 => Some(it.bits as u32),
        _ => None,
    }
}

fn class(operand: Operand<'_>) -> Class {
    match operand.kind() {
        OperandKind::Register(register) if register.file.is_predicate() => Class::Predicate,
        OperandKind::Address(_) => Class::Address,
        _ => Class::Value,
    }
}

fn width(place: Place) -> Width {
    match place {
        Place::Register(register) if register.file.is_predicate() => Width::Bit,
        _ => Width::Word,
    }
}

/// The register so many above `first`. `RZ` and `URZ` stand for any number of zero words.
fn above(first: Register, by: usize) -> Register {
    Register::new(first.file, first.index.saturating_add(by as u8))
}

impl Expansion<'_> {
    /// The word, the truth value or the code address in an operand or a place. Any other value is itself.
    pub(super) fn read(&mut self, value: &Value) -> Result<Value> {
        Ok(Value::Node(match *value {
            Value::Absent => self.builder.number(1, Width::Bit),
            Value::Place(place) => self.read_place(place),
            Value::Operand(index) => match self.operands.get(index).kind() {
                OperandKind::Register(predicate) if predicate.file.is_predicate() => {
                    let is_inverted = self.operands.marks(index).ask(&["NOT"]);
                    self.read_predicate(predicate, is_inverted)
                }
                OperandKind::Target(offset) => {
                    self.builder.add(Node::CodeAddress(offset), Width::Long)
                }
                _ => self.read_words(index, 1)?[0],
            },
            _ => return Ok(value.clone()),
        }))
    }

    pub(super) fn read_predicate(&mut self, predicate: Register, is_inverted: bool) -> NodeId {
        let value = self.read_place(Place::Register(predicate));
        if is_inverted { self.not(value) } else { value }
    }

    fn read_place(&mut self, place: Place) -> NodeId {
        match place {
            Place::Register(register) if register.is_constant() => {
                self.builder.number(register.file.is_predicate().into(), width(place))
            }
            _ => self.builder.add(Node::Read(place), width(place)),
        }
    }

    /// The first `count` words of an operand, from the lowest.
    pub(super) fn read_words(&mut self, index: usize, count: usize) -> Result<Vec<NodeId>> {
        let Bound { operand, halves, .. } = self.operands.0[index];
        let bits = match (operand.kind(), halves) {
            (_, Some(halves)) => halves.into(),
            (OperandKind::Register(_), _) => return self.read_registers(&operand.terms[0], count),
            (OperandKind::Constant(constant), _) => return self.read_constant(constant, count),
            (OperandKind::Name(_), _) => {
                let barrier = self.convergence_barrier(index)?;
                return Ok(vec![self.read_place(Place::Convergence(barrier))]);
            }
            (OperandKind::Integer(integer), _) => integer.cast_unsigned(),
            (OperandKind::Float(float), _) if count == 1 || float.format == FloatFormat::F64 => {
                float.bits
            }
            _ => return Err(Unknown::Form),
        };
        let word = |nth| self.builder.number(bits.unbounded_shr(32 * nth as u32), Width::Word);
        Ok((0..count).map(word).collect())
    }

    /// Probing found how many registers a term reads, and an entry may not read more.
    pub(super) fn read_registers(&mut self, term: &Term, count: usize) -> Result<Vec<NodeId>> {
        let first = term.register().ok_or(Unknown::Form)?;
        if !first.is_constant() && count > term.access.reads.into() {
            return Err(Unknown::Form);
        }
        Ok((0..count).map(|nth| self.read_place(Place::Register(above(first, nth)))).collect())
    }

    /// The number of an operand such as `B3`.
    pub(super) fn convergence_barrier(&mut self, index: usize) -> Result<u8> {
        let OperandKind::Name(name) = self.operands.get(index).kind() else {
            return Err(Unknown::Form);
        };
        let number = name.strip_prefix('B').and_then(|number| number.parse().ok());
        self.operands.marks(index).ask(&[name]);
        number.filter(|&number| number < 16).ok_or(Unknown::Mark(name))
    }

    /// Predicate number `nth` of those that `PR` or `UPR` stands for.
    pub(super) fn predicate_in(&mut self, index: usize, nth: u8) -> Place {
        let is_general = self.operands.marks(index).ask(&["PR"]);
        self.operands.marks(index).ask(&["UPR"]);
        let file =
            if is_general { RegisterFile::Predicate } else { RegisterFile::UniformPredicate };
        Place::Register(Register::new(file, nth))
    }

    /// Writes a list word by word, a long as two words, and anything else as it is.
    pub(super) fn write_operand(&mut self, index: usize, value: &Value) -> Result<()> {
        let words = self.flatten(value)?;
        let term = &self.operands.get(index).terms[0];
        let is_variable = term.register().is_some_and(|register| !register.is_constant());
        if is_variable && words.len() != usize::from(term.access.writes) {
            return Err(Unknown::Form);
        }
        let mut words = words.iter().enumerate();
        words.try_for_each(|(nth, word)| self.write_word(&Value::Operand(index), nth, word))
    }

    /// The words of a value, or its one truth value.
    pub(super) fn flatten(&mut self, value: &Value) -> Result<Vec<Value>> {
        Ok(match self.read(value)? {
            Value::List(list) => {
                list.iter().map(|it| self.flatten(it)).collect::<Result<Vec<_>>>()?.concat()
            }
            long if self.width(&long) == Some(Width::Long) => {
                let long = [long];
                vec![self.apply(Primitive::Low, &long)?, self.apply(Primitive::High, &long)?]
            }
            other => vec![other],
        })
    }

    pub(super) fn write_word(&mut self, operand: &Value, nth: usize, value: &Value) -> Result<()> {
        let &Value::Operand(index) = operand else {
            return mistake("only an operand has words to write");
        };
        let place = match self.operands.get(index).kind() {
            OperandKind::Register(first) => Place::Register(above(first, nth)),
            _ => Place::Convergence(self.convergence_barrier(index)?),
        };
        self.write(place, value)
    }

    /// Where the enclosing conditions fail, the place keeps what it held.
    pub(super) fn write(&mut self, place: Place, value: &Value) -> Result<()> {
        let (new, old) = (self.node(value, width(place))?, self.read_place(place));
        if !matches!(place, Place::Register(register) if register.is_constant()) {
            let value = self.builder.apply(Primitive::Select, &[new, old, self.condition]);
            self.builder.act(Action::Write { place, value });
        }
        Ok(())
    }
}
