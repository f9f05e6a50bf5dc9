//! Ops from assembly text.

use melior::ir::operation::OperationLike;
use sass_common::ByteOffset;
use sass_isa::{Instruction, Origin, Register, RegisterFile, semantics::Semantics};

use super::Editor;
use crate::{
    Cause, Result,
    mlir::{self, Key, Op, Parts, Value},
    skeleton::Shape,
};

impl<'c> Editor<'c> {
    /// The properties and operands of a new op that is to stand before `next`.
    pub(super) fn assemble(
        &self,
        assembly: &str,
        inputs: &[Value<'c>],
        next: Op<'c>,
    ) -> Result<(Parts, Vec<Value<'c>>)> {
        let (text, marks) = fill_in(assembly);
        let instruction = sass_codegen::assemble(self.function.table, self.function.sm(), &text);
        let instruction = self.inherit_unprinted(instruction.map_err(Cause::Encode)?, next)?;
        if Semantics::of(&instruction).is_none_or(|it| it.transfers_control())
            || instruction.target().is_some()
        {
            return Err(Cause::AddsControlFlow.into());
        }
        let open = open_origins(&instruction, &marks)?;
        let mut shape = Shape::of(&instruction);
        let mut runs = shape.runs();
        let (mut operands, mut inputs) = (Vec::new(), inputs.iter().copied());
        for effect in instruction.effects() {
            let is_open = open.contains(&effect.origin);
            match effect.origin {
                Origin::Term(term) if is_open && usize::from(term) < shape.destinations => {
                    runs[usize::from(term)].first = None;
                }
                _ if is_open && effect.access.writes > 0 => {
                    return Err(Cause::NewRegisterInSources.into());
                }
                _ => {}
            }
            for register in effect.reads() {
                let value = match is_open {
                    true => inputs.next().ok_or(Cause::TooFewInputs)?,
                    false => self.held_before(next, register).ok_or(Cause::NoValueIn(register))?,
                };
                operands.push(self.in_file(value, register.file)?);
            }
        }

        let files = || runs.iter().flat_map(|run| run.slots());
        let mut kept: Vec<_> = inputs.collect();
        if kept.is_empty() && !instruction.guard.is_always() {
            let held =
                files().map(|(file, index)| self.held_before(next, Register::new(file, index?)));
            kept = held.collect::<Option<_>>().unwrap_or_default();
        }
        if !kept.is_empty() && (instruction.guard.is_always() || kept.len() != files().count()) {
            return Err(Cause::TooManyInputs.into());
        }
        shape.otherwise = kept.len();
        for (value, (file, _)) in kept.into_iter().zip(files()) {
            operands.push(self.in_file(value, file)?);
        }
        let context = self.function.context;
        Ok((Parts { defs: context.defs(&runs), ..context.parts(&shape) }, operands))
    }

    /// Before sm_90 no text shows which descriptor a global access uses, so a new access takes
    /// that of the one that it stands before or replaces.
    fn inherit_unprinted(&self, mut new: Instruction, next: Op<'c>) -> Result<Instruction> {
        let (table, old) = (self.function.table, self.skeleton(next)?);
        if old.template.row != new.row || !old.semantics.is_some_and(|it| it.accesses_memory()) {
            return Ok(new);
        }
        new.unprinted.clone_from(&old.template.unprinted);
        let word = table.encode(&new, ByteOffset(0)).map_err(Cause::Encode)?;
        Ok(table.decode(word, ByteOffset(0)).unwrap_or(new))
    }

    fn in_file(&self, value: Value<'c>, file: RegisterFile) -> Result<Value<'c>> {
        match self.slot(value).file {
            found if found == file => Ok(value),
            given => Err(Cause::WrongFile { expected: file, given }.into()),
        }
    }

    /// The value that was last put in `register` before `next`, in its block or a dominator. If
    /// some path to `next` puts another there, the lowering reports this one as overwritten.
    fn held_before(&self, next: Op<'c>, register: Register) -> Option<Value<'c>> {
        let is_held = |value: &Value<'c>| {
            let slot = self.slot(*value);
            (slot.file, slot.index) == (register.file, Some(register.index))
        };
        // An op that is being replaced mostly reads the same, which saves the walk.
        let inserted = self.inserted.get(&next.key()).into_iter().flatten().rev().copied();
        let inserted = inserted.filter(|op| op.block().is_some()).flat_map(mlir::results);
        let beside = next.operands().take(super::own_operands(next).ok()?);
        if let Some(value) = inserted.chain(beside).find(is_held) {
            return Some(value);
        }
        let first = *self.blocks.numbers.get(&next.block()?.key())? as usize;
        std::iter::successors(Some(first), |&block| self.dominator(block)).find_map(|block| {
            let block = self.blocks.items[block];
            let earlier = mlir::ops(block).take_while(|op| op.key() != next.key());
            mlir::arguments(block).chain(earlier.flat_map(mlir::results)).filter(is_held).last()
        })
    }
}

/// Puts a register in place of each `R?`. For each register of the text that is not constant, it
/// also says whether that was one.
fn fill_in(assembly: &str) -> (String, Vec<bool>) {
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "_?".contains(letter);
    let (mut text, mut marks) = (String::new(), Vec::new());
    for piece in assembly.split_inclusive(|letter| !is_part(letter)) {
        let (word, end) = piece.split_at(piece.trim_end_matches(|letter| !is_part(letter)).len());
        let open = word
            .strip_suffix('?')
            .filter(|prefix| RegisterFile::ALL.iter().any(|it| it.prefix() == *prefix));
        let is_named =
            word.parse().is_ok_and(|it: Register| !it.is_constant()) && !text.ends_with('.');
        marks.extend((open.is_some() || is_named).then_some(open.is_some()));
        text.extend([open.unwrap_or(word), if open.is_some() { "0" } else { "" }, end]);
    }
    (text, marks)
}

/// The guard and terms that were written with a question mark.
fn open_origins(instruction: &Instruction, marks: &[bool]) -> Result<Vec<Origin>> {
    let guard = (Origin::Guard, Some(instruction.guard.predicate));
    let terms =
        instruction.terms.iter().zip(0..).map(|(term, it)| (Origin::Term(it), term.register()));
    let named =
        [guard].into_iter().chain(terms).filter(|(_, it)| it.is_some_and(|it| !it.is_constant()));
    let named: Vec<_> = named.map(|(origin, _)| origin).collect();
    if named.len() != marks.len() {
        return Err(Cause::SpeltOtherwise(instruction.to_string()).into());
    }
    Ok(named
        .into_iter()
        .zip(marks)
        .filter(|(_, is_open)| **is_open)
        .map(|(origin, _)| origin)
        .collect())
}
