//! Reads off the meaning of an instruction which floats it takes and gives.

use sass_isa::{
    Instruction, Register, RegisterFile,
    semantics::{Kind, Semantics},
};
use sass_meaning::{
    Action, Approximation, Element, Meaning, Named, Node, NodeId, Place, Primitive, Term,
    float::Format,
};
use sass_pass_sdk::{Arithmetic, Float, Operation};

use super::instructions;

pub fn of(instruction: Option<&Instruction>) -> Option<Arithmetic> {
    let Some(instruction) = instruction else { return Some(plain(Operation::Unknown)) };
    let Ok(meaning) = Meaning::of(instruction) else { return without_meaning(instruction) };
    let mut reader = Reader { meaning: &meaning, found: plain(Operation::Exact) };
    let mut words = Vec::new();
    for action in meaning.actions() {
        if let &Action::Write { place: Place::Register(register), value } = action
            && !register.file.is_predicate()
        {
            reader.result(value, register, 0);
            words.push(value);
        }
    }
    if !reader.found.results.is_empty() {
        return Some(reader.found);
    }
    let compares = meaning.nodes().any(|(_, node, _)| {
        matches!(node, Node::Apply(Primitive::FloatEqual(_) | Primitive::FloatLess(_), ..))
    });
    match words[..] {
        [] if compares => Some(plain(Operation::Compares)),
        [word] if !compares && matches!(meaning[word], Node::Apply(Primitive::Select, ..)) => {
            Some(plain(Operation::Selects))
        }
        _ => None,
    }
}

fn plain(operation: Operation) -> Arithmetic {
    Arithmetic { operation, inputs: Vec::new(), results: Vec::new() }
}

/// The first format among the modifiers of a product of matrices is that of its results.
fn without_meaning(instruction: &Instruction) -> Option<Arithmetic> {
    let semantics = Semantics::of(instruction)?;
    let written = Vec::from_iter(instruction.defs().filter(|it| it.file == RegisterFile::General));
    if !semantics.is(Kind::Tensor) || written.is_empty() {
        let computes = [Kind::Tensor, Kind::Add, Kind::Multiply].iter().any(|&it| semantics.is(it));
        return computes.then(|| plain(Operation::Unknown));
    }
    let format = instruction.modifiers.iter().find_map(|it| Format::named(&it.to_lowercase()))?;
    let is_async = semantics.is(Kind::Async);
    let operation = if is_async { Operation::AsyncMatrix } else { Operation::BlindMatrix };
    let floats = |(nth, register)| shifts(format, nth).map(move |it| float(register, format, it));
    let results = written.into_iter().enumerate().flat_map(floats).collect();
    Some(Arithmetic { results, ..plain(operation) })
}

/// Where the elements start that word number `nth` of a matrix holds.
fn shifts(format: Format, nth: usize) -> impl Iterator<Item = u32> {
    let bits = format.sign().ilog2() + 1;
    let (first, count) = match format {
        Format::F64 => (0, nth as u32 % 2),
        _ => (u32::BITS % bits, u32::BITS / bits),
    };
    (0..count).map(move |element| first + element * bits)
}

fn float(register: Register, format: Format, shift: u32) -> Float {
    let place = |bits: u64| match format {
        Format::F64 => (bits >> u32::BITS) as u32,
        _ => (bits as u32).unbounded_shl(shift),
    };
    let (magnitude, infinity) = (place(format.sign() - 1), place(format.infinity()));
    Float { register: instructions::register(register), bank: 0, offset: 0, magnitude, infinity }
}

/// The formats of the inputs and of the result, for a primitive that gives a float.
fn formats(primitive: Primitive) -> Option<(Option<Format>, Format)> {
    use Primitive::*;
    match primitive {
        FloatAdd(it, _)
        | FloatMultiply(it, _)
        | Fma(it, _)
        | Integral(it, _)
        | Approximate(_, it) => Some((Some(it), it)),
        Convert(from, to, _) => Some((Some(from), to)),
        FromInteger(_, to, _) => Some((None, to)),
        _ => None,
    }
}

fn add(floats: &mut Vec<Float>, float: Float) {
    if !floats.contains(&float) {
        floats.push(float);
    }
}

/// Looks through the masks, shifts and choices that flush, pack and mark floats.
struct Reader<'a> {
    meaning: &'a Meaning,
    found: Arithmetic,
}

impl Reader<'_> {
    /// Notes the floats in `node`, which goes into `register` from the bit `shift` on.
    fn result(&mut self, node: NodeId, register: Register, shift: u32) {
        use Primitive::*;
        match self.meaning[node] {
            Node::Apply(primitive, _, ref inputs) => match primitive {
                _ if let Some((_, format)) = formats(primitive) => {
                    add(&mut self.found.results, float(register, format, shift));
                    let operation = self.operation(primitive, inputs);
                    self.found.operation = self.found.operation.max(operation);
                    self.input(node, format, 0);
                }
                ShiftLeft if let Node::Number(by) = self.meaning[inputs[1]] => {
                    self.result(inputs[0], register, shift + by as u32);
                }
                And | Or | Xor | Select | High => {
                    inputs.iter().take(2).for_each(|&it| self.result(it, register, shift));
                }
                _ => {}
            },
            Node::Part(whole, nth) => self.matrices(whole, nth.into(), register),
            _ => {}
        }
    }

    /// Notes the places that the float comes from which starts at the bit `shift` of `node`.
    fn input(&mut self, node: NodeId, format: Format, shift: u32) {
        use Primitive::*;
        let Node::Apply(primitive, _, ref inputs) = self.meaning[node] else {
            let source = match self.meaning.sum_at(node).only() {
                Some(&Term::Register(register)) => float(register, format, shift),
                Some(&Term::Constant { bank, index: None, offset }) => Float {
                    bank: bank.into(),
                    offset,
                    ..float(RegisterFile::General.constant(), format, shift)
                },
                _ => return,
            };
            return add(&mut self.found.inputs, source);
        };
        match primitive {
            _ if let Some((Some(format), _)) = formats(primitive) => {
                inputs.iter().for_each(|&it| self.input(it, format, 0));
            }
            ShiftRight if let Node::Number(by) = self.meaning[inputs[1]] => {
                self.input(inputs[0], format, shift + by as u32);
            }
            Pair => self.input(inputs[1], format, shift),
            And | Or | Xor | Select | High => {
                inputs.iter().take(2).for_each(|&it| self.input(it, format, shift));
            }
            _ => {}
        }
    }

    /// Notes word number `nth` of `whole`, if that is a product of matrices of floats.
    fn matrices(&mut self, whole: NodeId, nth: usize, register: Register) {
        let Node::Product(product, matrices) = &self.meaning[whole] else { return };
        let Element::Float(format) = product.elements[2] else { return };
        self.found.operation = Operation::Matrix;
        self.found.results.extend(shifts(format, nth).map(|it| float(register, format, it)));
        for (words, element) in matrices.iter().zip(product.elements) {
            let Element::Float(format) = element else { continue };
            for (nth, &word) in words.iter().enumerate() {
                shifts(format, nth).for_each(|shift| self.input(word, format, shift));
            }
        }
    }

    fn operation(&self, primitive: Primitive, inputs: &[NodeId]) -> Operation {
        use {Approximation::*, Primitive::*};
        let has_zero = |format: Format| {
            let is_zero = |bits: u64| bits & !format.sign() == 0;
            inputs.iter().any(|&it| matches!(self.meaning[it], Node::Number(bits) if is_zero(bits)))
        };
        match primitive {
            Approximate(Reciprocal | ReciprocalRoot, _) => Operation::Reciprocal,
            Approximate(Exponential, _) => Operation::Exponential,
            Approximate(Tanh, _) | Integral(..) => Operation::Exact,
            FloatAdd(format, _) if has_zero(format) => Operation::Exact,
            Convert(from, to, _) if to.fields() >= from.fields() => Operation::Exact,
            FromInteger(_, to, _) if to.fields().0 > Format::F16.fields().0 => Operation::Exact,
            _ => Operation::Rounds,
        }
    }
}
