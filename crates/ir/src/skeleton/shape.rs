//! Splits an instruction into its skeleton, its operands and its results.

use sass_common::ByteOffset;
use sass_dialect::{Atom, Operands};
use sass_isa::{Instruction, Joint, Origin, Register, Symbol, Term, Value};

use super::{Kind, Run, Runs, Spelling, label_of};

/// What the last term of an instruction stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// Only what it says.
    None,
    /// The op's first successor.
    Successor,
    /// The label of this place.
    Label(ByteOffset),
}

/// An instruction as an op sees it.
pub struct Shape<'a> {
    pub instruction: &'a Instruction,
    /// The number of terms at the start that are destinations and nothing else.
    pub destinations: usize,
    pub reference: Reference,
    /// The number of operands that no term names.
    pub with: usize,
    /// The number of operands that are what the results keep under a false guard.
    pub otherwise: usize,
}

impl<'a> Shape<'a> {
    pub fn of(instruction: &'a Instruction) -> Self {
        let terms = &instruction.terms;
        let can_lead = |(index, term): &(usize, &Term)| {
            let is_whole = terms.get(index + 1).is_none_or(|next| next.joint == Joint::Comma);
            let is_written = |it: Register| it.is_constant() || term.access.writes > 0;
            (is_whole && term.prefix.is_empty() && term.suffix.is_empty())
                && (term.access.reads == 0 && term.register().is_some_and(is_written))
        };
        let leading = terms.iter().enumerate().take_while(can_lead);
        let written = leading.filter(|(_, term)| term.access.writes > 0).last();
        let unnamed = instruction.implicit.iter().filter(|effect| !effect.first.is_constant());
        Self {
            instruction,
            destinations: written.map_or(0, |(index, _)| index + 1),
            reference: Reference::None,
            with: unnamed.map(|effect| effect.reads().count()).sum(),
            otherwise: 0,
        }
    }

    pub fn kind(&self) -> Kind {
        let Instruction { row, modifiers, terms, .. } = self.instruction;
        let is_exit = terms.is_empty() && modifiers.is_empty() && row.mnemonic == "EXIT";
        if is_exit { Kind::Exit } else { Kind::Row(*row) }
    }

    /// The registers of the results, in the order of [`Instruction::defs`].
    pub fn runs(&self) -> Runs {
        let leading = self.instruction.terms[..self.destinations].iter();
        let run = |term: &Term| Some(Run::new(term.register()?, term.access.writes, false));
        let mut runs = leading.filter_map(run).collect();
        let is_leading =
            |origin| matches!(origin, Origin::Term(it) if usize::from(it) < self.destinations);
        let others = self.instruction.effects().filter(|effect| !is_leading(effect.origin));
        Run::extend(&mut runs, others.flat_map(|effect| effect.writes()));
        runs
    }

    /// The terms that are the op's sources.
    pub fn sources(&self) -> &'a [Term] {
        let terms = &self.instruction.terms[self.destinations..];
        match self.reference {
            Reference::Successor => &terms[..terms.len() - 1],
            _ => terms,
        }
    }

    /// The number of operands that stand for `term`.
    pub fn width(term: &Term) -> usize {
        let first = term.register().filter(|register| !register.is_constant());
        first.map_or(0, |it| usize::from(term.access.reads.min(Register::CONSTANT - it.index)))
    }

    /// Writes numbers that differ between any two shapes that are spelt differently.
    pub fn write_key(&self, key: &mut Vec<u64>) {
        let address = |symbol: Symbol| symbol.as_ptr().addr() as u64;
        let number = |register: Register| (register.file as u64) << 8 | u64::from(register.index);
        let Instruction { row, guard, modifiers, unprinted, .. } = self.instruction;
        let predicate = if guard.predicate.is_constant() { number(guard.predicate) } else { 0 };
        let label = match self.reference {
            Reference::Label(place) => u64::from(place.0) + 1,
            _ => 0,
        };
        key.extend([
            address(row.mnemonic),
            row.opcode.index() as u64 | predicate << 16 | u64::from(guard.negated) << 32,
            (modifiers.len() | unprinted.len() << 16 | self.with << 32 | self.otherwise << 48)
                as u64,
            label << 1 | u64::from(self.instruction.terms.is_empty()),
        ]);
        key.extend(modifiers.iter().copied().map(address));
        key.extend(unprinted.iter().flat_map(|field| [field.first_bit.into(), field.value]));
        for term in self.sources() {
            let (tag, value) = match (term.value, Self::width(term)) {
                (_, width @ 1..) => (0, width as u64),
                (Value::Register(register), _) => (1, number(register)),
                (Value::Integer(integer) | Value::Target(integer), _) => (2, integer as u64),
                (Value::Wide(integer), _) => (3, integer),
                (Value::Name(name), _) => (4, address(name)),
                (Value::Float(float), _) => (5 + float.format as u64, float.bits),
            };
            key.extend([
                tag << 2 | term.joint as u64,
                value,
                address(term.prefix),
                address(term.suffix),
            ]);
        }
    }

    pub fn spell(&self) -> Spelling {
        let Instruction { guard, modifiers, unprinted, .. } = self.instruction;
        let atom =
            |value, width| if width == 0 { Atom::literal(value) } else { Atom::Values(width) };
        let source = |it: &Term| sass_dialect::Term::around(atom(it.value, Self::width(it)), it);
        let mut sources: Vec<_> = self.sources().iter().map(source).collect();
        if let (Some(last), Reference::Label(place)) = (sources.last_mut(), self.reference) {
            last.atom = Atom::Label(label_of(place));
        }
        let guard = (!guard.is_always()).then(|| {
            let width = usize::from(!guard.predicate.is_constant());
            sass_dialect::Term::guard(atom(Value::Register(guard.predicate), width), guard.negated)
        });
        Spelling {
            kind: self.kind(),
            modifiers: modifiers.clone(),
            operands: Operands { guard, sources, implicit: self.with, kept: self.otherwise },
            unprinted: unprinted.clone(),
        }
    }
}
