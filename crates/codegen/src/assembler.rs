//! Ops from lines of assembly with placeholders.
//!
//! `T0` to `T7` and `Q0` to `Q3` become the virtual registers with the numbers below
//! [`PLACEHOLDERS`], and `[A0]` to `[A7]` become words of a stack slot. [`Op::bind`] gives both their
//! meaning. Most lines come again and again, so each is assembled once.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use sass_common::{ByteOffset, Sm};
use sass_isa::{Control, EncodeError, Instruction, Origin, Register, RegisterFile, Table};
use smallvec::SmallVec;

use crate::{
    error::{Cause, Result},
    op::{Kind, Op, Operand, Reference, Reg, Role, Template, VirtualId},
    registers::STACK_POINTER,
    spelling::respell,
};

/// The file of each virtual register: `T0` to `T3`, `T4` to `T7`, and each of `Q0` to `Q3`.
pub const PLACEHOLDERS: [RegisterFile; 6] = {
    use RegisterFile::{General, Predicate};
    [General, General, Predicate, Predicate, Predicate, Predicate]
};
/// The virtual register of `Q0`.
pub const FIRST_PREDICATE: usize = 2;
/// The most registers in one virtual register, which is the width of the widest access.
pub const GROUP: u8 = 4;

/// Assembles one line for `sm`, as it is written or else as that architecture spells it.
pub fn assemble(table: &Table, sm: Sm, line: &str) -> Result<Instruction, EncodeError> {
    table.try_assemble(line, ByteOffset(0)).map(Ok).unwrap_or_else(|| {
        let respelt = respell(line, sm);
        table.assemble(respelt.as_deref().unwrap_or(line), Control::default(), ByteOffset(0))
    })
}

pub struct Assembler<'t> {
    table: &'t Table,
    sm: Sm,
    lines: FxHashMap<Box<str>, Op>,
}

impl<'t> Assembler<'t> {
    pub fn new(table: &'t Table, sm: Sm) -> Self {
        Self { table, sm, lines: FxHashMap::default() }
    }

    pub fn op(&mut self, line: &str) -> Result<&Op> {
        if !self.lines.contains_key(line) {
            self.lines.insert(line.into(), self.read(line)?);
        }
        Ok(&self.lines[line])
    }

    /// Whether the architecture has a word for `instruction`.
    pub fn encodes(&self, instruction: &Instruction) -> bool {
        self.table.encode(instruction, ByteOffset(0)).is_ok()
    }

    fn read(&self, line: &str) -> Result<Op> {
        let (text, stand_ins, word) = substitute(line)?;
        let instruction = assemble(self.table, self.sm, &text)?;
        let mut op = Op::new(Kind::End, 0);
        for effect in instruction.effects() {
            let is_printed = matches!(effect.origin, Origin::Guard | Origin::Term(_));
            let placeholder = stand_ins.iter().find(|it| is_printed && it.0 == effect.first);
            let first = placeholder.map_or(Reg::Physical(effect.first), |it| it.1);
            let accesses = [(Role::Read, effect.access.reads), (Role::Write, effect.access.writes)];
            for (role, count) in accesses.into_iter().filter(|&(_, count)| count > 0) {
                op.operands.push(Operand { first, count, role, origin: effect.origin });
            }
            let is_address = || {
                instruction
                    .operands()
                    .any(|it| Origin::Term(it.start as u8) == effect.origin && it.terms.len() > 1)
            };
            if word.is_some() && effect.first == STACK_POINTER && is_address() {
                op.scratch.insert(effect.origin);
            }
        }
        op.reference = word.map(|word| Reference::Slot(-4 * i32::from(word)));
        op.kind = Kind::Instruction(Template::new(instruction));
        op.require_understood().map(|()| op)
    }
}

impl Op {
    /// A copy of an [`Assembler`]'s op, with `registers` for its virtual ones and its `[A0]` at `slot`.
    pub(crate) fn bind(&self, registers: &[Option<Reg>], slot: i32) -> Result<Self> {
        let mut op = self.clone();
        for operand in &mut op.operands {
            if let Reg::Virtual(id, nth) = operand.first {
                let bound = registers.get(id.index()).copied().flatten();
                operand.first = bound.ok_or(Cause::NoSuchScratch)?.plus(nth);
            }
        }
        if let Some(Reference::Slot(depth)) = &mut op.reference {
            *depth += slot;
        }
        Ok(op)
    }
}

type StandIns = SmallVec<[(Register, Reg); 8]>;

/// `line` with a register that it does not name in place of each placeholder. Also returns what those
/// registers stand for, and the number of its `A` if it has one.
fn substitute(line: &str) -> Result<(String, StandIns, Option<u8>)> {
    let named: SmallVec<[Register; 8]> = words(line).filter_map(|it| it.0.parse().ok()).collect();
    let is_clear = |&first: &u8| {
        let is_near = |it: &Register| it.index.wrapping_sub(first) < 2 * GROUP;
        !named.iter().any(|it| it.file == RegisterFile::General && is_near(it))
    };
    let first = (2 * GROUP..u8::MAX / 2).step_by((2 * GROUP).into()).find(is_clear);
    let predicates = (0..7).map(|index| Register::new(RegisterFile::Predicate, index));
    let mut predicates = predicates.filter(|it| !named.contains(it));

    let (mut text, mut stand_ins, mut argument) = (String::new(), StandIns::new(), None);
    for (word, end) in words(line) {
        let id = |index: usize| VirtualId::new(index);
        let number = word.get(1..).and_then(|digits| digits.parse::<u8>().ok());
        let (register, placeholder) = match (word.bytes().next(), number) {
            (Some(b'T'), Some(number @ ..8)) => (
                first.map(|first| Register::new(RegisterFile::General, first + number)),
                Reg::Virtual(id((number / GROUP).into()), number % GROUP),
            ),
            (Some(b'Q'), Some(number @ ..4)) => {
                let placeholder = Reg::Virtual(id(FIRST_PREDICATE + usize::from(number)), 0);
                let known = stand_ins.iter().find(|it| it.1 == placeholder).map(|it| it.0);
                (known.or_else(|| predicates.next()), placeholder)
            }
            (Some(b'T' | b'Q'), Some(_)) => return Err(Cause::NoSuchScratch.into()),
            (Some(b'A'), Some(number @ ..8)) => {
                argument = Some(number);
                _ = write!(text, "{STACK_POINTER}+-0x10{end}");
                continue;
            }
            _ => {
                text.extend([word, end]);
                continue;
            }
        };
        let register = register.ok_or(Cause::NoSuchScratch)?;
        stand_ins.push((register, placeholder));
        _ = write!(text, "{register}{end}");
    }
    Ok((text, stand_ins, argument))
}

/// Each run of letters and digits, with the character that ends it.
fn words(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let pieces = text.split_inclusive(is_end);
    pieces.map(move |piece| piece.split_at(piece.trim_end_matches(is_end).len()))
}
