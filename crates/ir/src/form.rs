//! An instruction without its registers and control: what many ops have in common.
//!
//! A [`Shape`] is that view of an [`Instruction`]. It is written down as a [`Spelling`], which is
//! what an op's attributes hold, and a spelling is read back as a [`Form`].

mod kind;
mod run;
mod shape;
mod syntax;

use sass_isa::{
    Guard, Instruction, Joint, Register, Symbol, Term, Unprinted, Value, Word, parse_terms,
    semantics::{self, Semantics},
};
use smallvec::SmallVec;

pub use self::{
    kind::Kind,
    run::{Run, Runs},
    shape::{Reference, Shape},
};
use crate::{Error, Result};

/// The name of an op, and its attributes as plain data.
pub struct Spelling {
    pub kind: Kind,
    pub modifiers: Vec<String>,
    /// The guard and the sources, with `%` for each operand.
    pub syntax: String,
    pub unprinted: Vec<Unprinted>,
}

impl Spelling {
    pub fn of(kind: Kind) -> Self {
        Self { kind, modifiers: Vec::new(), syntax: String::new(), unprinted: Vec::new() }
    }
}

/// A spelling, ready to be filled with registers.
///
/// An op's operands are, in order: the guard, the holes, `with` and `otherwise`.
pub struct Form {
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
}

impl Form {
    pub fn read(spelling: &Spelling) -> Result<Self> {
        let kind = spelling.kind;
        let mut form = Self {
            kind,
            semantics: kind.semantics(),
            template: Instruction::default(),
            has_guard_operand: false,
            holes: SmallVec::new(),
            with: 0,
            otherwise: 0,
            label: None,
            word: Word::default(),
        };
        let text = spelling.syntax.as_str();
        let expected = |what| Error::new(format_args!("{} takes {what}", kind.op_name()));
        match kind {
            Kind::Row(_) | Kind::Exit => form.read_instruction(spelling)?,
            Kind::Label => {
                form.label = Some(syntax::label(text).ok_or_else(|| expected("one @name"))?.into());
            }
            Kind::Unknown => {
                let bits = text.strip_prefix("0x").and_then(|it| u128::from_str_radix(it, 16).ok());
                form.word = Word(bits.ok_or_else(|| expected("a word in hexadecimal"))?);
            }
            _ if text.is_empty() => {}
            _ => return Err(expected("no operand")),
        }
        Ok(form)
    }

    fn read_instruction(&mut self, spelling: &Spelling) -> Result<()> {
        let read = syntax::read(&spelling.syntax)?;
        let mut terms = parse_terms(&read.assembly).map_err(Error::new)?;
        let is_hole = |term: &Term| term.register() == Some(syntax::HOLE);
        let places = (0..terms.len()).filter(|&index| is_hole(&terms[index]));
        if places.clone().count() != read.widths.len() {
            return Err(Error::new("an operand stands where no register can"));
        }
        self.holes = places.zip(read.widths).collect();
        if let Some(label) = read.label {
            terms.last_mut().ok_or_else(|| Error::new("a label is out of place"))?.value =
                Value::Target(0);
            self.label = Some(label.into());
        }
        self.has_guard_operand = read.guard.predicate == syntax::HOLE;
        (self.with, self.otherwise) = (read.with, read.otherwise);
        self.template = Instruction {
            guard: read.guard,
            modifiers: spelling
                .modifiers
                .iter()
                .map(|it| syntax::read_modifier(it).into())
                .collect(),
            terms,
            unprinted: spelling.unprinted.clone(),
            ..Instruction::default()
        };
        if let Kind::Row(row) = self.kind {
            self.template.row = row;
        }
        Ok(())
    }

    pub fn is(&self, kind: semantics::Kind) -> bool {
        self.semantics.is_some_and(|semantics| semantics.is(kind))
    }

    pub fn is_guarded(&self) -> bool {
        !self.template.guard.is_always()
    }

    /// Whether it may hand over to code whose registers its operands and results stand for.
    pub fn crosses_routines(&self) -> bool {
        self.is(semantics::Kind::Call) || self.is(semantics::Kind::Return)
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

/// An operand that is `value` alone.
pub fn plain_term(value: Value) -> Term {
    static NOTHING: std::sync::LazyLock<Symbol> = std::sync::LazyLock::new(Symbol::default);
    let (prefix, suffix) = (*NOTHING, *NOTHING);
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
