//! Lays ops out, encodes them, and checks each word against its op.

use std::rc::Rc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, OperandKind, Register, Table, Value, Word, semantics};
use smallvec::SmallVec;

use crate::{
    error::{Cause, Result},
    function::Function,
    op::{BlockId, Kind, LabelId, Op, Reference, Role, Template},
    original::Original,
};

/// The constant bank that holds jump tables.
const TABLE_BANK: Value = Value::Integer(2);

/// Encoded code, and what its cubin must be told of it.
#[derive(Default)]
pub struct Code {
    pub words: Vec<Word>,
    /// The offset of each indexed read of the bank that holds jump tables.
    pub table_reads: Vec<i64>,
}

pub fn encode(function: &Function, original: &Original) -> Result<Code> {
    let (instruction, decoded, known, code) = Default::default();
    let (table, places) = (function.table, Places::new(function));
    let mut emitter = Emitter { table, original, places, instruction, decoded, known, code };
    for op in function.layout().flat_map(|(_, block)| &block.ops) {
        let word = match &op.kind {
            Kind::Instruction(template) => emitter.word(op, template).map_err(|it| op.error(it))?,
            Kind::Unknown(word) => **word,
            _ => continue,
        };
        emitter.code.words.push(word);
    }
    Ok(emitter.code)
}

/// The offsets of blocks and labels.
struct Places {
    blocks: IndexVec<BlockId, ByteOffset>,
    labels: IndexVec<LabelId, ByteOffset>,
}

impl Places {
    fn new(function: &Function) -> Self {
        let mut blocks = index_vec![ByteOffset(0); function.blocks.len()];
        let mut labels = index_vec![ByteOffset(0); function.labels];
        let (mut offset, mut latest) = (ByteOffset(0), None);
        for (id, block) in function.layout() {
            blocks[id] = offset;
            for op in &block.ops {
                if let Kind::Label(label) = op.kind {
                    labels[label] = offset;
                    latest = op.origin.filter(|_| op.is_intact).map(|it| (label, it)).or(latest);
                }
                // An `LEPC` with no target gives its own address, so its label stays with it whatever
                // is inserted between the two.
                if let Some((label, origin)) = latest
                    && op.origin == Some(origin)
                    && op.as_a("LEPC").is_some_and(|it| it.terms.len() == 1)
                {
                    labels[label] = offset;
                }
                offset = if op.has_code() { offset.next() } else { offset };
            }
        }
        Self { blocks, labels }
    }
}

/// A template, its registers and the depth of its stack slot. These decide all of a word but its
/// control, unless it holds a place in the code.
type Key = (*const Template, SmallVec<[Option<Register>; 8]>, i32);

struct Emitter<'a> {
    table: &'a Table,
    original: &'a Original<'a>,
    places: Places,
    instruction: Instruction,
    decoded: Instruction,
    /// The words of new ops, most of which come again and again.
    known: FxHashMap<Key, Word>,
    code: Code,
}

impl Emitter<'_> {
    fn word(&mut self, op: &Op, template: &Rc<Template>) -> Result<Word, Cause> {
        let control = op.control.unwrap_or_default();
        let is_new = !op.is_intact && op.replaces.is_none() && control.reuse == 0;
        let depth = match op.reference {
            Some(Reference::Slot(depth)) if is_new => depth,
            None if is_new && !op.semantics().is_some_and(names_place) => 0,
            _ => return self.encode(op, template, control),
        };
        let registers = op.operands.iter().map(|it| it.first.physical()).collect();
        let key = (Rc::as_ptr(template), registers, depth);
        let Some(&known) = self.known.get(&key) else {
            let word = self.encode(op, template, control)?;
            return Ok(*self.known.entry(key).or_insert(word));
        };
        let word = control.bits().map(|bits| Word(known.0 & !Control::MASK | bits));
        word.filter(|&it| self.table.recognize(it).is_some()).ok_or(Cause::IllegalControl(control))
    }

    fn encode(&mut self, op: &Op, template: &Template, control: Control) -> Result<Word, Cause> {
        let offset = ByteOffset::of_index(self.code.words.len());
        op.fill(template, &mut self.instruction);
        self.instruction.control = control;
        op.reference.inspect(|&it| self.resolve(it, offset));

        // The linker adds to the bits of an operand that it fills in, so those must not change.
        let offset = self.original.relocated_offset(op).unwrap_or(offset);
        let word = self.table.encode(&self.instruction, offset)?;
        if self.original.changes_relocated_bits(op, word) {
            return Err(Cause::RelocatedOperand);
        }
        if !self.table.decode_into(word, offset, &mut self.decoded) {
            return Err(Cause::IllegalWord(self.instruction.to_string()));
        }
        // The widths of a word with a reserved value are a guess, which differs between tables.
        check_registers(op, &self.decoded)
            .or_else(|wrong| self.decoded.has_reserved_value().then_some(()).ok_or(wrong))?;
        if op.is(semantics::Kind::Constant) {
            self.note_table_read();
        }
        Ok(word)
    }

    fn resolve(&mut self, reference: Reference, offset: ByteOffset) {
        let Places { blocks, labels } = &self.places;
        let last = self.instruction.terms.len().saturating_sub(1);
        let (term, value) = match reference {
            Reference::Block(block) => (last, Value::Target(blocks[block].0.into())),
            Reference::Label(label) => (last, Value::Integer(labels[label].0.into())),
            Reference::Distance(label) => {
                (last, Value::Integer(i64::from(labels[label].0) - i64::from(offset.next().0)))
            }
            Reference::Slot(depth) => {
                let mut operands = self.instruction.operands();
                let address = operands.find(|it| matches!(it.kind(), OperandKind::Address(_)));
                let term = address.map_or(last, |it| it.start + it.terms.len() - 1);
                (term, Value::Integer((-depth).into()))
            }
        };
        self.instruction.terms.get_mut(term).into_iter().for_each(|term| term.value = value);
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

/// Whether such an instruction may hold a place in the code, so that its word depends on its
/// offset.
fn names_place(semantics: &semantics::Semantics) -> bool {
    semantics.transfers_control() || semantics.is(semantics::Kind::CodeAddress)
}

/// The word must read and write just what the op says that it does.
fn check_registers(op: &Op, word: &Instruction) -> Result<(), Cause> {
    let list = |registers: &mut dyn Iterator<Item = Register>| {
        let names: Vec<_> = registers.map(|register| register.to_string()).collect();
        if names.is_empty() { "nothing".into() } else { names.join(", ") }
    };
    let given = |role| list(&mut op.registers(role));
    if !op.has(Role::Read, word.uses()) {
        let (needed, given) = (list(&mut word.uses()), given(Role::Read));
        return Err(Cause::WrongSources { instruction: word.to_string(), needed, given });
    }
    if !op.has(Role::Write, word.defs()) {
        let (needed, given) = (list(&mut word.defs()), given(Role::Write));
        return Err(Cause::WrongResults { instruction: word.to_string(), needed, given });
    }
    if op.registers(Role::Keep).next().is_some() && !op.has(Role::Keep, word.defs()) {
        return Err(Cause::WrongKept { needed: list(&mut word.defs()), given: given(Role::Keep) });
    }
    Ok(())
}
