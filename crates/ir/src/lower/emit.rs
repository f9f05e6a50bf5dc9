//! Lays ops out, encodes them, and checks each word against its op.

use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_isa::{
    Control, Instruction, OperandKind, Register, RowId, Symbol, Table, Value, Word, semantics,
};

use super::{Lowering, original::Original, probes::Step};
use crate::{
    Error, Result,
    body::{Body, Op},
    form::{Kind, is_conditional, plain_term, prints_distance},
};

/// The constant bank that holds jump tables.
const TABLE_BANK: Value = Value::Integer(2);

/// An op in its final order, or what has been put beside one: a NOP, or a step of a probe.
#[derive(Clone, Copy)]
pub struct Item {
    pub op: usize,
    pub is_filler: bool,
    pub control: Control,
    pub step: Option<Step>,
}

impl Item {
    pub fn of_op(op: usize, control: Control) -> Self {
        Self { op, is_filler: false, control, step: None }
    }

    pub fn nop(op: usize, control: Control) -> Self {
        Self { op, is_filler: true, control, step: None }
    }

    pub fn of_step(op: usize, step: Step) -> Self {
        Self { step: Some(step), ..Self::nop(op, Control::default()) }
    }

    pub fn as_written(body: &Body) -> Vec<Self> {
        let item = |(op, it): (usize, &Op)| Self::of_op(op, it.control.unwrap_or_default());
        body.ops.iter().enumerate().map(item).collect()
    }

    pub fn has_code(&self, body: &Body) -> bool {
        let is_mark = matches!(self.step, Some(Step::Mark(_)));
        !is_mark && (self.is_filler || body.ops[self.op].form.kind.has_code())
    }
}

/// The offset of everything.
pub struct Layout {
    /// Of each op.
    pub ops: Vec<ByteOffset>,
    /// Of each op, or of the first filler before it.
    pub starts: Vec<ByteOffset>,
    pub labels: FxHashMap<Symbol, ByteOffset>,
    /// Of each mark of the probes.
    marks: Vec<ByteOffset>,
    pub end: ByteOffset,
}

impl Layout {
    pub fn new(body: &Body, items: &[Item]) -> Result<Self> {
        let (mut ops, mut starts, mut end) = (Vec::new(), Vec::new(), ByteOffset(0));
        let mut marks = vec![ByteOffset(0)];
        for item in items {
            if let Some(Step::Mark(mark)) = item.step {
                marks.resize(marks.len().max(mark as usize + 1), ByteOffset(0));
                marks[mark as usize] = end;
            }
            starts.resize(item.op + 1, end);
            ops.extend((!item.is_filler).then_some(end));
            end = if item.has_code(body) { end.next() } else { end };
        }
        let mut labels = FxHashMap::default();
        for (index, op) in body.ops.iter().enumerate().filter(|(_, op)| op.form.kind == Kind::Label)
        {
            let place = ops[program_counter_after(body, index).unwrap_or(index)];
            if let Some(name) = op.form.label.filter(|&name| labels.insert(name, place).is_some()) {
                return Err(body.error(index, format_args!("@{name} is defined twice")));
            }
        }
        Ok(Self { ops, starts, labels, marks, end })
    }

    pub fn block(&self, body: &Body, block: usize) -> ByteOffset {
        self.starts[body.blocks[block].ops.start]
    }
}

/// An `LEPC` with no target gives its own address, so its label stays with it whatever is inserted.
fn program_counter_after(body: &Body, label: usize) -> Option<usize> {
    let beside = body.ops[label + 1..].iter().take_while(|op| op.origin == body.ops[label].origin);
    let is_counter = |op: &Op| {
        op.form.kind.mnemonic().is_some_and(|it| it == "LEPC") && op.form.template.terms.is_empty()
    };
    let mut beside = beside.take_while(|op| op.form.kind != Kind::Label);
    Some(label + 1 + beside.position(is_counter)?)
}

/// Encoded code, and what its cubin must be told of it.
#[derive(Default)]
pub struct Code {
    pub words: Vec<Word>,
    /// The offset of each indexed read of the bank that holds jump tables.
    pub table_reads: Vec<i64>,
}

pub fn encode(lowering: &Lowering, layout: &Layout) -> Result<Code> {
    let Lowering { table, body, items, original, woven, .. } = lowering;
    let mut emitter = Emitter {
        table,
        body,
        layout,
        original,
        templates: &woven.templates,
        exit: None,
        instruction: Instruction::default(),
        decoded: Instruction::default(),
        code: Code::default(),
    };
    let mut block = 0;
    for item in items {
        block += usize::from(item.op == body.blocks[block].ops.end);
        emitter.emit(item, block).map_err(|cause| body.error(item.op, cause.message))?;
    }
    Ok(emitter.code)
}

/// Makes `instruction` the one that `op` stands for, but for its control and any place.
pub fn fill(body: &Body, op: &Op, instruction: &mut Instruction) {
    let (operands, results) = (body.operands(op), body.results(op));
    let register = |values: &[usize], index: usize| {
        let register = values.get(index).and_then(|&value| body.register(value));
        register.unwrap_or(sass_isa::RegisterFile::General.constant())
    };
    op.form.fill(instruction, &op.runs, |it| register(results, it), |it| register(operands, it));
}

pub fn nop(table: &Table, control: Control) -> Result<Word> {
    let nop = table.assemble("NOP", control, ByteOffset(0));
    nop.and_then(|nop| table.encode(&nop, ByteOffset(0))).map_err(Error::new)
}

struct Emitter<'a> {
    table: &'a Table,
    body: &'a Body,
    layout: &'a Layout,
    original: &'a Original<'a>,
    templates: &'a [Instruction],
    exit: Option<RowId>,
    instruction: Instruction,
    decoded: Instruction,
    code: Code,
}

impl Emitter<'_> {
    fn emit(&mut self, item: &Item, block: usize) -> Result<()> {
        if let Some(step) = item.step {
            return self.emit_step(step, item.control);
        }
        let op = &self.body.ops[item.op];
        let word = match op.form.kind {
            _ if item.is_filler => nop(self.table, item.control)?,
            Kind::Row(_) | Kind::Exit => self.encode(item, block)?,
            Kind::Unknown => op.form.word,
            Kind::FallThrough => return self.check_falls_through(block, self.layout.ops[item.op]),
            Kind::Label | Kind::LiveIn | Kind::Unreachable => return Ok(()),
        };
        self.code.words.push(word);
        Ok(())
    }

    fn emit_step(&mut self, step: Step, control: Control) -> Result<()> {
        let word = match step {
            Step::Mark(_) => return Ok(()),
            Step::Word(word) => word,
            Step::Placed { template, mark } => {
                self.instruction.clone_from(&self.templates[template as usize]);
                let last = self.instruction.terms.last_mut().map(|term| &mut term.value);
                if let Some(Value::Target(place) | Value::Integer(place)) = last {
                    *place = self.layout.marks[mark as usize].0.into();
                }
                let offset = ByteOffset::of_index(self.code.words.len());
                self.table.encode(&self.instruction, offset).map_err(Error::new)?
            }
        };
        let word = control.bits().map(|bits| Word(word.0 & !Control::MASK | bits));
        let word = word.filter(|&word| self.table.recognize(word).is_some());
        let unfit = || Error::new(format_args!("a probe cannot be scheduled with `{control}`"));
        word.map(|word| self.code.words.push(word)).ok_or_else(unfit)
    }

    fn encode(&mut self, item: &Item, block: usize) -> Result<Word> {
        let (body, op) = (self.body, &self.body.ops[item.op]);
        fill(body, op, &mut self.instruction);
        self.instruction.control = item.control;
        if op.form.kind == Kind::Exit {
            self.instruction.row = self.exit_row()?;
        }
        let offset = self.layout.ops[item.op];
        self.resolve_place(op, block, offset)?;
        if item.op == body.last(block) {
            self.check_successors(op, block, offset)?;
        }

        // The linker adds to the bits of an operand that it fills in, so those must not change.
        let offset = self.original.linked_offset(item.op).unwrap_or(offset);
        let word = self.table.encode(&self.instruction, offset).map_err(Error::new)?;
        if self.original.changes_linked_bits(item.op, word) {
            return Err(Error::new(
                "a relocation fills in this operand, so it cannot change; \
                 adjust the result with a new instruction",
            ));
        }
        if !self.table.decode_into(word, offset, &mut self.decoded) {
            return Err(Error::new(format_args!("`{}` gives an illegal word", self.instruction)));
        }
        self.check_registers(op)?;
        if op.form.is(semantics::Kind::Constant) {
            self.note_table_read();
        }
        Ok(word)
    }

    fn exit_row(&mut self) -> Result<RowId> {
        if let Some(row) = self.exit {
            return Ok(row);
        }
        let exit = self.table.assemble("EXIT", Control::default(), ByteOffset(0));
        Ok(*self.exit.insert(exit.map_err(Error::new)?.row))
    }

    fn resolve_place(&mut self, op: &Op, block: usize, offset: ByteOffset) -> Result<()> {
        if let Some(label) = op.form.label {
            let place = self.layout.labels.get(&label);
            let place =
                place.ok_or_else(|| Error::new(format_args!("no sass.label defines @{label}")))?;
            let from = if prints_distance(&self.instruction) { offset.next().0 } else { 0 };
            if let Some(last) = self.instruction.terms.last_mut() {
                last.value = Value::Integer(i64::from(place.0) - i64::from(from));
            }
        } else if op.form.jumps_to_successor() {
            let target = self.body.graph.successors(block).first();
            let &target =
                target.ok_or_else(|| Error::new("a branch needs a successor to go to"))?;
            let target = self.layout.block(self.body, target).0.into();
            self.instruction.terms.push(plain_term(Value::Target(target)));
        }
        Ok(())
    }

    fn check_successors(&self, op: &Op, block: usize, offset: ByteOffset) -> Result<()> {
        let goes_on = is_conditional(&self.instruction) && block + 1 < self.body.blocks.len();
        let expected = usize::from(op.form.jumps_to_successor()) + usize::from(goes_on);
        let found = self.body.graph.successors(block).len();
        let has_table = op.form.is(semantics::Kind::Branch) && !op.form.jumps_to_successor();
        if found < expected || (found > expected && !has_table) {
            return Err(Error::new(format_args!("this needs {expected} successors, not {found}")));
        }
        if goes_on { self.check_falls_through(block, offset.next()) } else { Ok(()) }
    }

    fn check_falls_through(&self, block: usize, end: ByteOffset) -> Result<()> {
        match self.body.graph.successors(block).last() {
            Some(&next) if next > block && self.layout.block(self.body, next) == end => Ok(()),
            _ => Err(Error::new("the last successor must be the next block; add a branch")),
        }
    }

    /// The word must read and write just what the op says that it does.
    fn check_registers(&self, op: &Op) -> Result<()> {
        let (body, word) = (self.body, &self.decoded);
        let (operands, results) = (body.operands(op), body.results(op));
        let (read, kept) = operands.split_at(operands.len().saturating_sub(op.form.otherwise));
        let has_more = op.form.crosses_routines();
        if !agree(word.uses(), body.registers(read), has_more) {
            let (needed, given) = (list(word.uses()), list(body.registers(read)));
            return Err(Error::new(format_args!("`{word}` reads {needed}, but is given {given}")));
        }
        if !agree(word.defs(), body.registers(results), has_more) {
            let (needed, given) = (list(word.defs()), list(body.registers(results)));
            return Err(Error::new(format_args!("`{word}` writes {needed}, but defines {given}")));
        }
        if !kept.is_empty() && !word.defs().eq(body.registers(kept)) {
            let (needed, given) = (list(word.defs()), list(body.registers(kept)));
            return Err(Error::new(format_args!("a false guard keeps {needed}, not {given}")));
        }
        Ok(())
    }

    fn note_table_read(&mut self) {
        for operand in self.decoded.operands() {
            if let OperandKind::Constant(it) = operand.kind()
                && it.bank == TABLE_BANK
                && it.index.is_some()
            {
                self.code.table_reads.push(it.offset);
            }
        }
    }
}

fn agree(
    mut needed: impl Iterator<Item = Register>,
    mut given: impl Iterator<Item = Register>,
    may_have_more: bool,
) -> bool {
    needed.all(|register| given.next() == Some(register))
        && (may_have_more || given.next().is_none())
}

fn list(registers: impl Iterator<Item = Register>) -> String {
    let names: Vec<_> = registers.map(|register| register.to_string()).collect();
    if names.is_empty() { "nothing".into() } else { names.join(", ") }
}
