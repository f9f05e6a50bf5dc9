//! An instruction without its registers and control: what many ops have in common.
//!
//! A [`Shape`] is that view of an [`Instruction`]. It is written down as a [`Spelling`], which is
//! what an op's attributes hold, and a spelling is read back as a [`Skeleton`].

mod kind;
mod run;
mod shape;

use std::{cell::RefCell, rc::Rc};

use sass_dialect::{Atom, HOLE, Operands};
use sass_isa::{
    Guard, Instruction, Joint, Register, RegisterFile, Symbol, Term, Unprinted, Value, Word,
    semantics::{self, Semantics},
};
use smallvec::SmallVec;

pub use self::{
    kind::Kind,
    run::{Run, Runs},
    shape::{Reference, Shape},
};
use crate::{Cause, Result};

/// The name of an op, and its attributes as plain data.
pub struct Spelling {
    pub kind: Kind,
    pub modifiers: SmallVec<[Symbol; 4]>,
    pub operands: Operands,
    pub unprinted: Vec<Unprinted>,
}

impl Spelling {
    pub fn of(kind: Kind) -> Self {
        let (modifiers, operands, unprinted) = Default::default();
        Self { kind, modifiers, operands, unprinted }
    }

    pub fn label(name: Symbol) -> Self {
        Self { operands: Operands::of(Atom::Label(name)), ..Self::of(Kind::Label) }
    }

    pub fn unknown(word: Word) -> Self {
        Self { operands: Operands::of(Atom::Word(word)), ..Self::of(Kind::Unknown) }
    }
}

/// A spelling, ready to be filled with registers.
///
/// An op's operands are, in order: the guard, the holes, `with` and `otherwise`.
pub struct Skeleton {
    pub kind: Kind,
    /// What it does, as far as the mnemonic tells.
    pub semantics: Option<Semantics>,
    /// The instruction without its destinations.
    pub template: Instruction,
    pub has_guard_operand: bool,
    /// For each term that operands fill, its index and their number.
    pub holes: SmallVec<[(usize, usize); 4]>,
    /// The number of operands that no term names.
    pub with: usize,
    /// The number of operands that are what the results keep under a false guard.
    pub otherwise: usize,
    /// The label that it defines, or that stands for its last term.
    pub label: Option<Symbol>,
    /// The bits of a `sass.unknown`.
    pub word: Word,
    /// A cache of the back end's templates for it, which all functions of the context share.
    pub lowered: RefCell<SmallVec<[Lowered; 1]>>,
}

/// A back end's template, with the [`Files`] of the ops that it serves.
pub type Lowered = (Files, Rc<sass_codegen::Template>);

/// What an op has besides its skeleton and the numbers of its registers: the file and the width of
/// each destination, of its guard and of each hole.
pub type Files = SmallVec<[(RegisterFile, u8); 8]>;

impl Skeleton {
    pub fn read(spelling: &Spelling) -> Result<Self> {
        let kind = spelling.kind;
        let mut skeleton = Self {
            kind,
            semantics: kind.semantics(),
            template: Instruction::default(),
            has_guard_operand: false,
            holes: SmallVec::new(),
            with: 0,
            otherwise: 0,
            label: None,
            word: Word::default(),
            lowered: RefCell::default(),
        };
        let takes = |what| Cause::WrongOperands { op: kind.op_name(), expected: what };
        match (kind, spelling.operands.lone_atom()) {
            (Kind::Row(_) | Kind::Exit, _) => skeleton.read_instruction(spelling)?,
            (Kind::Label, Some(Atom::Label(name))) if sass_dialect::is_label(&name) => {
                skeleton.label = Some(name);
            }
            (Kind::Label, _) => Err(takes("one @name"))?,
            (Kind::Unknown, Some(Atom::Word(word))) => skeleton.word = word,
            (Kind::Unknown, Some(Atom::Literal(Value::Integer(bits @ 0..)))) => {
                skeleton.word = Word(bits as u128);
            }
            (Kind::Unknown, Some(Atom::Literal(Value::Wide(bits)))) => {
                skeleton.word = Word(bits.into());
            }
            (Kind::Unknown, _) => Err(takes("a word in hexadecimal"))?,
            _ if spelling.operands == Operands::default() => {}
            _ => Err(takes("no operand"))?,
        }
        Ok(skeleton)
    }

    fn read_instruction(&mut self, spelling: &Spelling) -> Result<(), Cause> {
        let Operands { guard, sources, implicit, kept } = &spelling.operands;
        let takes = |what| Cause::WrongOperands { op: spelling.kind.op_name(), expected: what };
        for (index, source) in sources.iter().enumerate() {
            let value = match source.atom {
                Atom::Literal(value) => value,
                Atom::Values(count) => {
                    self.holes.push((index, count));
                    Value::Register(HOLE)
                }
                Atom::Label(name)
                    if index + 1 == sources.len() && sass_dialect::is_label(&name) =>
                {
                    self.label = Some(name);
                    Value::Target(0)
                }
                Atom::Label(_) => return Err(takes("a label only as its last source")),
                Atom::Word(_) => return Err(takes("no number of more than 16 digits")),
            };
            let sass_dialect::Term { joint, prefix, suffix, .. } = *source;
            self.template.terms.push(Term { joint, prefix, suffix, ..plain_term(value) });
        }
        if let Some(guard) = guard {
            self.template.guard = read_guard(guard).ok_or_else(|| takes("one value as a guard"))?;
        }
        if let Kind::Row(row) = self.kind {
            self.template.row = row;
        }
        self.has_guard_operand = self.template.guard.predicate == HOLE;
        (self.with, self.otherwise) = (*implicit, *kept);
        self.template.modifiers.clone_from(&spelling.modifiers);
        self.template.unprinted.clone_from(&spelling.unprinted);
        Ok(())
    }

    pub fn is(&self, kind: semantics::Kind) -> bool {
        self.semantics.is_some_and(|semantics| semantics.is(kind))
    }

    /// Whether its first successor is its target.
    pub fn jumps_to_successor(&self) -> bool {
        let names_target = self.template.terms.last().is_some_and(|term| term.register().is_none());
        self.is(semantics::Kind::Branch) && !names_target
    }

    /// Makes `instruction` the one with these destinations and these operands' registers.
    pub fn fill(
        &self,
        instruction: &mut Instruction,
        runs: &[Run],
        mut result: impl FnMut(usize) -> Register,
        mut operand: impl FnMut(usize) -> Register,
    ) {
        let Instruction { row, guard, modifiers, terms, unprinted, .. } = &self.template;
        instruction.row = *row;
        instruction.guard = match self.has_guard_operand {
            true => Guard { predicate: operand(0), ..*guard },
            false => *guard,
        };
        instruction.modifiers.clone_from(modifiers);
        instruction.unprinted.clone_from(unprinted);
        instruction.terms.clear();
        let mut next = 0;
        for run in runs.iter().take_while(|run| !run.is_implicit) {
            let first = if run.count == 0 { run.file.constant() } else { result(next) };
            instruction.terms.push(plain_term(Value::Register(first)));
            next += usize::from(run.count);
        }
        let sources = instruction.terms.len();
        instruction.terms.extend_from_slice(terms);
        let mut next = usize::from(self.has_guard_operand);
        for &(term, width) in &self.holes {
            instruction.terms[sources + term].value = Value::Register(operand(next));
            next += width;
        }
    }
}

fn read_guard(term: &sass_dialect::Term) -> Option<Guard> {
    let predicate = match term.atom {
        Atom::Values(1) => HOLE,
        Atom::Literal(Value::Register(constant)) if constant.is_constant() => constant,
        _ => return None,
    };
    let negated = !term.prefix.is_empty();
    (*term == sass_dialect::Term::guard(term.atom, negated)).then_some(Guard { predicate, negated })
}

/// The name that lifting gives to the label of `place`.
pub fn label_of(place: sass_common::ByteOffset) -> Symbol {
    format!("L{:x}", place.0).into()
}

/// An operand that is `value` alone.
pub fn plain_term(value: Value) -> Term {
    let (prefix, suffix) = Default::default();
    Term { joint: Joint::Comma, prefix, value, suffix, reuse: None, access: Default::default() }
}

/// Whether a branch, return or exit may also go on to the next instruction.
pub fn is_conditional(instruction: &Instruction) -> bool {
    let decides = |term: &Term| {
        let is_variable = |it: Register| !it.is_constant() || !term.prefix.is_empty();
        term.register().is_some_and(|it| it.file.is_predicate() && is_variable(it))
    };
    !instruction.guard.is_always()
        || instruction.terms.iter().any(decides)
        || instruction.tests_divergence()
}

/// Whether the instruction holds its place as a distance from the next one, and prints it so.
pub fn prints_distance(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), "BRX" | "BRXU")
}
