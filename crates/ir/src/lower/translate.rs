//! From a [`Body`] to the blocks and ops of the back end.

use std::{cell::OnceCell, rc::Rc};

use rustc_hash::FxHashMap;
use sass_codegen::{BlockId, LabelId, Operand, Reference, Reg, Role, Template};
use sass_isa::{
    EncodeError, Instruction, Origin, Register, RegisterFile, RowId, Symbol, semantics,
};

use super::classes::Classes;
use crate::{
    Cause, Function, Result,
    body::{Body, Op, Value},
    skeleton::{Files, Kind, is_conditional, plain_term, prints_distance},
};

pub struct Translation<'c> {
    pub function: sass_codegen::Function<'c>,
    /// The register of each value.
    pub registers: Vec<Reg>,
}

impl<'c> Translation<'c> {
    /// Also gives each value of `body` the register that its class has, if it has one.
    pub fn new(source: &Function<'c>, body: &mut Body) -> Result<Self> {
        let mut function = sass_codegen::Function::new(source.table, source.sm());
        let registers = Classes::new(body)?.registers(body, &mut function);
        let mut labels = FxHashMap::default();
        for (index, op) in
            body.ops.iter().enumerate().filter(|(_, op)| op.skeleton.kind == Kind::Label)
        {
            let name = op.skeleton.label.unwrap_or_default();
            if labels.insert(name, function.add_label()).is_some() {
                return Err(body.error(index, Cause::RepeatedLabel(name)));
            }
        }
        let exit = OnceCell::new();
        let translator = Translator { source, body, registers: &registers, labels, exit };
        for (number, block) in body.blocks.iter().enumerate() {
            let mut ops = Vec::with_capacity(block.ops.len());
            for index in block.ops.clone() {
                translator.push_op(&mut ops, index, number)?;
            }
            translator.check_successors(number)?;
            function.add_block(ops, body.graph.successors(number).iter().map(|&it| it.into()));
        }
        Ok(Self { function, registers })
    }
}

struct Translator<'a> {
    source: &'a Function<'a>,
    body: &'a Body,
    registers: &'a [Reg],
    labels: FxHashMap<Symbol, LabelId>,
    exit: OnceCell<Result<RowId, EncodeError>>,
}

impl Translator<'_> {
    fn push_op(&self, ops: &mut Vec<sass_codegen::Op>, index: usize, block: usize) -> Result<()> {
        let (body, op) = (self.body, &self.body.ops[index]);
        let label = op.skeleton.label.map(|name| {
            let undefined = || body.error(index, Cause::MissingLabel(name));
            self.labels.get(&name).copied().ok_or_else(undefined)
        });
        let (kind, mut reference) = match (op.skeleton.kind, label.transpose()?) {
            (Kind::Label, Some(label)) => (sass_codegen::Kind::Label(label), None),
            (Kind::Row(_) | Kind::Exit, label) => {
                let is_relative = prints_distance(&op.skeleton.template);
                let reference = if is_relative { Reference::Distance } else { Reference::Label };
                (sass_codegen::Kind::Instruction(self.template(op)?), label.map(reference))
            }
            (Kind::Unknown, _) => (sass_codegen::Kind::Unknown(op.skeleton.word.into()), None),
            (Kind::LiveIn, _) if op.runs.iter().any(|run| run.first.is_none()) => {
                return Err(body.error(index, Cause::UnnamedLiveIn));
            }
            (Kind::LiveIn, _) => (sass_codegen::Kind::Define, None),
            (Kind::Label | Kind::FallThrough | Kind::Unreachable, _) => {
                (sass_codegen::Kind::End, None)
            }
        };
        if op.skeleton.jumps_to_successor() {
            let target = body.graph.successors(block).first();
            let &target = target.ok_or_else(|| body.error(index, Cause::NoTarget))?;
            reference = Some(Reference::Block(BlockId::new(target)));
        }
        let new = ops.push_mut(sass_codegen::Op::new(kind, index as u32));
        (new.reference, new.control, new.origin) = (reference, op.control, op.origin);
        new.claim = op.claim;
        groups(body, op)
            .for_each(|(values, role, origin)| self.add_operands(new, values, role, origin));
        Ok(())
    }

    /// Adds one operand, unless the values are not in consecutive registers. The encoder objects to
    /// that where the instruction needs them so.
    fn add_operands(
        &self,
        op: &mut sass_codegen::Op,
        values: &[Value],
        role: Role,
        origin: Origin,
    ) {
        let follows = |&low: &Value, &high: &Value| {
            let is_joinable = origin != Origin::Implicit || self.body.register(low).is_some();
            is_joinable && self.registers[low].plus(1) == self.registers[high]
        };
        let origins = [origin].into_iter().chain(std::iter::repeat(Origin::Implicit));
        for (run, origin) in values.chunk_by(follows).zip(origins) {
            let (first, count) = (self.registers[run[0]], run.len() as u8);
            op.operands.push(Operand { first, count, role, origin });
        }
    }

    fn template(&self, op: &Op) -> Result<Rc<Template>> {
        if op.skeleton.kind == Kind::Exit {
            // The row of `EXIT` comes from this function's table. A skeleton is shared between
            // architectures, so this template is not cached in it.
            let exit = || sass_codegen::assemble(self.source.table, self.source.sm(), "EXIT");
            let row = self.exit.get_or_init(|| exit().map(|it| it.row));
            let row = row.clone().map_err(Cause::Encode)?;
            return Ok(Template::new(Instruction { row, ..self.instruction(op) }));
        }
        let (files, mut lowered) = (self.files(op), op.skeleton.lowered.borrow_mut());
        if let Some((_, known)) = lowered.iter().find(|(known, _)| known.iter().eq(&files)) {
            return Ok(known.clone());
        }
        let mut instruction = self.instruction(op);
        if op.skeleton.jumps_to_successor() {
            instruction.terms.push(plain_term(sass_isa::Value::Target(0)));
        }
        let template = Template::new(instruction);
        lowered.push((files, template.clone()));
        Ok(template)
    }

    fn files(&self, op: &Op) -> Files {
        let (mut files, operands) = (Files::new(), self.body.operands(op));
        for run in op.runs.iter().take_while(|run| !run.is_implicit) {
            files.push((run.file, run.count));
        }
        let guard = op.skeleton.has_guard_operand.then_some(1);
        let mut next = 0;
        for width in guard.into_iter().chain(op.skeleton.holes.iter().map(|&(_, width)| width)) {
            files.push((self.stand_in(operands, next).file, width as u8));
            next += width;
        }
        files
    }

    /// The instruction of `op`, with a stand-in for each register.
    fn instruction(&self, op: &Op) -> Instruction {
        let (operands, results) = (self.body.operands(op), self.body.results(op));
        let mut instruction = Instruction::default();
        op.skeleton.fill(
            &mut instruction,
            &op.runs,
            |it| self.stand_in(results, it),
            |it| self.stand_in(operands, it),
        );
        instruction
    }

    /// The first register of the file of `values[index]`.
    fn stand_in(&self, values: &[Value], index: usize) -> Register {
        let first = |&value: &Value| Register::new(self.body.slots[value].file, 0);
        values.get(index).map_or(RegisterFile::General.constant(), first)
    }

    /// The edges of `block` must be those that its last instruction really has.
    fn check_successors(&self, block: usize) -> Result<()> {
        let (body, last) = (self.body, self.body.last(block));
        let (op, successors) = (&body.ops[last], body.graph.successors(block));
        let mut falls_through = op.skeleton.kind == Kind::FallThrough;
        if op.skeleton.kind.mnemonic().is_some() {
            falls_through = is_conditional(&self.instruction(op)) && block + 1 < body.blocks.len();
            let jumps = op.skeleton.jumps_to_successor();
            let (expected, found) =
                (usize::from(jumps) + usize::from(falls_through), successors.len());
            let has_table = op.skeleton.is(semantics::Kind::Branch) && !jumps;
            if found < expected || (found > expected && !has_table) {
                return Err(body.error(last, Cause::WrongSuccessors { expected, found }));
            }
        }
        let follows = |&next: &usize| {
            let between = body.ops.get(last + 1..body.blocks[next].ops.start);
            between.is_some_and(|ops| !ops.iter().any(|it| it.skeleton.kind.has_code()))
        };
        match falls_through && !successors.last().is_some_and(follows) {
            true => Err(body.error(last, Cause::FallsElsewhere)),
            false => Ok(()),
        }
    }
}

/// The values of `op`, by what names them.
fn groups<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = (&'a [Value], Role, Origin)> {
    let (operands, mut results) = (body.operands(op), body.results(op));
    let (mut read, kept) = operands.split_at(operands.len().saturating_sub(op.skeleton.otherwise));
    let destinations = op.runs.iter().take_while(|run| !run.is_implicit).count();
    let guard = op.skeleton.has_guard_operand.then_some((Origin::Guard, 1));
    let holes = op.skeleton.holes.iter();
    let holes = holes.map(move |&(term, width)| (Origin::Term((destinations + term) as u8), width));
    let sources = guard.into_iter().chain(holes).chain([(Origin::Implicit, usize::MAX)]);
    let reads = sources.filter_map(move |(origin, width)| {
        Some((read.split_off(..width.min(read.len()))?, Role::Read, origin))
    });
    let writes = op.runs.iter().enumerate().filter_map(move |(nth, run)| {
        let origin = if nth < destinations { Origin::Term(nth as u8) } else { Origin::Implicit };
        Some((results.split_off(..usize::from(run.count))?, Role::Write, origin))
    });
    reads.chain(writes).chain([(kept, Role::Keep, Origin::Implicit)])
}
