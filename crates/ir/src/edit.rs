//! Reads and changes a function through handles that cannot dangle.
//!
//! This is what a pass sees. It shows instructions alone, and hides labels and the ops that only
//! hold blocks together. The control-flow graph does not change under it: the branches and exits
//! of probes get their blocks in the back end.

mod assemble;
mod change;
mod control;
mod probe;

use std::cell::OnceCell;

use melior::ir::{
    self, BlockLike, ValueLike,
    block::BlockArgument,
    operation::{OperationLike, OperationResult},
};
use rustc_hash::FxHashMap;
use sass_analysis::{Graph, Loops, RegisterSet};
pub use sass_codegen::Side;
use sass_common::ByteOffset;
use sass_isa::{Instruction, Register, RegisterFile, Symbol};

use crate::{
    Cause, Error, Function, Result,
    body::Slot,
    joins::Joins,
    mlir::{self, Block, Key, Op, Value},
    skeleton::{Kind, Skeleton, plain_term},
};

/// A block, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(pub u32);

/// An instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OpId(pub u32);

/// A value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(pub u32);

/// Why an op reads a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is the guard.
    Guard,
    /// The operand with this index names it. Destinations count too.
    Operand(usize),
    /// No operand names it.
    Implicit,
}

/// Numbers for things, given out as they are first seen.
struct Handles<T> {
    items: Vec<T>,
    numbers: FxHashMap<usize, u32>,
}

impl<T: Key + Copy> Handles<T> {
    fn new() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }

    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item.key()).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }

    fn get(&self, number: u32) -> Option<T> {
        self.items.get(number as usize).copied()
    }
}

/// A lifted function under change.
pub struct Editor<'c> {
    /// Erased ops are kept, so that their addresses are not used again and handles can be checked.
    erased: Vec<ir::Operation<'c>>,
    function: Function<'c>,
    blocks: Handles<Block<'c>>,
    ops: Handles<Op<'c>>,
    values: Handles<Value<'c>>,
    /// The ops that were put just before each op, in order.
    inserted: FxHashMap<usize, Vec<Op<'c>>>,
    graph: Graph,
    loops: OnceCell<Loops>,
    dominators: OnceCell<Vec<Option<usize>>>,
    calls_out: OnceCell<bool>,
    is_changed: bool,
}

impl<'c> Editor<'c> {
    /// Starts on a function that [`Function::lift`] made.
    pub fn new(function: Function<'c>) -> Self {
        let mut blocks = Handles::new();
        mlir::blocks(function.op()).for_each(|block| _ = blocks.number(block));
        let mut edges = Vec::new();
        for (from, block) in blocks.items.iter().enumerate() {
            let successors = block.terminator().into_iter().flat_map(|op| successors(op));
            edges.extend(successors.map(|to| (from, blocks.numbers[&to.key()] as usize)));
        }
        Self {
            erased: Vec::new(),
            function,
            graph: Graph::new(blocks.items.len(), &edges),
            blocks,
            ops: Handles::new(),
            values: Handles::new(),
            inserted: FxHashMap::default(),
            loops: OnceCell::new(),
            dominators: OnceCell::new(),
            calls_out: OnceCell::new(),
            is_changed: false,
        }
    }

    /// The function as it is now.
    pub fn function(&self) -> &Function<'c> {
        &self.function
    }

    /// Whether any edit was made.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// The blocks, in the order of the code.
    pub fn blocks(&self) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.blocks.items.len() as u32).map(BlockId)
    }

    /// The blocks that may run after `block`.
    pub fn successors(&self, block: BlockId) -> Result<Vec<BlockId>> {
        self.block(block)?;
        Ok(self.graph.successors(block.0 as usize).iter().map(|&to| BlockId(to as u32)).collect())
    }

    /// The headers of the loops around `block`, from the innermost outwards.
    pub fn loops_around(&self, block: BlockId) -> Result<impl Iterator<Item = BlockId>> {
        self.block(block)?;
        let entries = (0..self.graph.len()).filter(|&it| self.graph.predecessors(it).is_empty());
        let loops = self.loops.get_or_init(|| Loops::new(&self.graph, entries));
        Ok(loops.around(block.0 as usize).map(|it| BlockId(loops.header(it) as u32)))
    }

    /// The instructions of `block`, in order.
    pub fn ops(&mut self, block: BlockId) -> Result<Vec<OpId>> {
        let ops: Vec<_> = mlir::ops(self.block(block)?).filter(|&op| self.has_code(op)).collect();
        Ok(ops.into_iter().map(|op| OpId(self.ops.number(op))).collect())
    }

    /// The block that holds `op`.
    pub fn block_of(&self, op: OpId) -> Result<BlockId> {
        let block = self.op(op)?.block().and_then(|block| self.blocks.numbers.get(&block.key()));
        block.map(|&number| BlockId(number)).ok_or_else(|| Error::wrong_handle("no such op"))
    }

    /// The name of the operation. An unknown word has none.
    pub fn mnemonic(&self, op: OpId) -> Result<Option<Symbol>> {
        Ok(self.skeleton(self.op(op)?)?.kind.mnemonic())
    }

    /// Whether `op` was lifted, and has not been moved.
    pub fn is_original(&self, op: OpId) -> Result<bool> {
        Ok(view(self.op(op)?)?.parts.control >= 0)
    }

    /// The offset in the op's location.
    pub fn offset(&self, op: OpId) -> Result<Option<ByteOffset>> {
        Ok(view(self.op(op)?)?.offset.map(ByteOffset))
    }

    /// The op as assembly, with `R?` for a register that is yet to be chosen.
    pub fn text(&self, op: OpId) -> Result<String> {
        let op = self.op(op)?;
        let Some(instruction) = self.instruction(op, UNCHOSEN)? else {
            return Ok(format!(".word {}", self.skeleton(op)?.word));
        };
        let text = instruction.to_string();
        let has_unchosen =
            op.operands().chain(mlir::results(op)).any(|it| self.slot(it).index.is_none());
        Ok(if has_unchosen {
            text.replace(&format!("R{UNCHOSEN}"), "R?").replace(&format!("P{UNCHOSEN}"), "P?")
        } else {
            text
        })
    }

    /// An instruction that encodes as `op` will, but for the registers that are yet to be chosen.
    fn stand_in(&self, op: Op<'c>) -> Result<Option<Instruction>> {
        self.instruction(op, 0)
    }

    /// With the number `unchosen` for each register that is yet to be chosen. An unknown word has none.
    fn instruction(&self, op: Op<'c>, unchosen: u8) -> Result<Option<Instruction>> {
        let (skeleton, mut instruction) = (self.skeleton(op)?, Instruction::default());
        let Some(mnemonic) = skeleton.kind.mnemonic() else { return Ok(None) };
        let register = |value: Option<Value>| {
            let Slot { file, index } = value.map_or(NO_SLOT, |value| self.slot(value));
            Register::new(file, index.unwrap_or(unchosen))
        };
        let result = |index| register(op.result(index).ok().map(Into::into));
        let runs = self.function.context.runs(&view(op)?.parts);
        skeleton.fill(&mut instruction, &runs, result, |index| register(op.operand(index).ok()));
        instruction.row.mnemonic = mnemonic;
        if let Some(place) = self.place_named(op, &skeleton) {
            instruction
                .terms
                .truncate(instruction.terms.len() - usize::from(skeleton.label.is_some()));
            instruction.terms.push(plain_term(sass_isa::Value::Target(place)));
        }
        Ok(Some(instruction))
    }

    /// The old offset of the label or the successor that `op` names.
    fn place_named(&self, op: Op<'c>, skeleton: &Skeleton) -> Option<i64> {
        match skeleton.label {
            Some(label) => i64::from_str_radix(label.strip_prefix('L')?, 16).ok(),
            None => {
                let target = successors(op).next().filter(|_| skeleton.jumps_to_successor())?;
                mlir::ops(target).find_map(|op| mlir::view(op)?.offset).map(i64::from)
            }
        }
    }

    /// Whether a term of `op` stands for a place in the code.
    pub fn names_place(&self, op: OpId) -> Result<bool> {
        let skeleton = self.skeleton(self.op(op)?)?;
        Ok(skeleton.label.is_some() || skeleton.jumps_to_successor())
    }

    /// The values that `op` reads.
    pub fn inputs(&mut self, op: OpId) -> Result<Vec<ValueId>> {
        let op = self.op(op)?;
        let operands = (0..own_operands(op)?).filter_map(|index| op.operand(index).ok());
        Ok(self.value_ids(operands))
    }

    /// Why `op` reads its input number `index`.
    pub fn role(&self, op: OpId, index: usize) -> Result<Role> {
        let op = self.op(op)?;
        let (skeleton, runs) = (self.skeleton(op)?, self.function.context.runs(&view(op)?.parts));
        let Some(mut rest) = index.checked_sub(skeleton.has_guard_operand.into()) else {
            return Ok(Role::Guard);
        };
        for &(term, width) in &skeleton.holes {
            if rest < width {
                let destinations = runs.iter().filter(|run| !run.is_implicit).count();
                let before =
                    skeleton.template.operands().filter(|operand| operand.start <= term).count();
                return Ok(Role::Operand(destinations + before - 1));
            }
            rest -= width;
        }
        Ok(Role::Implicit)
    }

    /// The values that `op` writes.
    pub fn results(&mut self, op: OpId) -> Result<Vec<ValueId>> {
        Ok(self.value_ids(mlir::results(self.op(op)?)))
    }

    /// The name of the value's register, such as `R4` or `R?`.
    pub fn register(&self, value: ValueId) -> Result<String> {
        let Slot { file, index } = self.slot(self.value(value)?);
        Ok(index.map_or_else(
            || format!("{}?", file.prefix()),
            |it| Register::new(file, it).to_string(),
        ))
    }

    /// The instruction that writes `value`.
    pub fn definition(&mut self, value: ValueId) -> Result<Option<OpId>> {
        let op = owner(self.value(value)?).filter(|&op| self.has_code(op));
        Ok(op.map(|op| OpId(self.ops.number(op))))
    }

    /// The block whose argument `value` is, if it is one.
    pub fn join_block(&self, value: ValueId) -> Result<Option<BlockId>> {
        let value = self.value(value)?;
        let argument = value.is_block_argument().then(|| BlockArgument::try_from(value).ok());
        Ok(argument.flatten().map(|it| BlockId(self.blocks.numbers[&it.owner().key()])))
    }

    /// The values that flow into `value`, where it is a block's argument.
    pub fn incoming(&mut self, value: ValueId) -> Result<Vec<ValueId>> {
        let value = self.value(value)?;
        let Some(argument) =
            value.is_block_argument().then(|| BlockArgument::try_from(value).ok()).flatten()
        else {
            return Ok(Vec::new());
        };
        let (block, nth) = (argument.owner().key(), argument.argument_number());
        let mut incoming = Vec::new();
        for &from in self.graph.predecessors(self.blocks.numbers[&block] as usize) {
            let Some(terminator) = self.blocks.items[from].terminator() else { continue };
            let passed = passed(terminator)?.into_iter().filter(|(to, _)| to.key() == block);
            incoming.extend(passed.filter_map(|(_, first)| terminator.operand(first + nth).ok()));
        }
        Ok(self.value_ids(incoming.into_iter()))
    }

    /// The instructions that read `value`.
    pub fn users(&mut self, value: ValueId) -> Result<Vec<OpId>> {
        let mut users = Vec::new();
        for (op, index) in mlir::uses(self.value(value)?).into_iter().rev() {
            if index < own_operands(op)? {
                users.push(OpId(self.ops.number(op)));
            }
        }
        users.dedup();
        Ok(users)
    }

    /// The block arguments that `value` flows into.
    pub fn outgoing(&mut self, value: ValueId) -> Result<Vec<ValueId>> {
        let mut arguments = Vec::new();
        for (op, index) in mlir::uses(self.value(value)?).into_iter().rev() {
            let edge = passed(op)?.into_iter().rfind(|&(_, first)| first <= index);
            arguments.extend(edge.and_then(|(to, first)| mlir::arguments(to).nth(index - first)));
        }
        Ok(self.value_ids(arguments.into_iter()))
    }

    fn value_ids(&mut self, values: impl Iterator<Item = Value<'c>>) -> Vec<ValueId> {
        values.map(|value| ValueId(self.values.number(value))).collect()
    }

    fn block(&self, block: BlockId) -> Result<Block<'c>> {
        self.blocks.get(block.0).ok_or_else(|| Error::wrong_handle("no such block"))
    }

    fn op(&self, op: OpId) -> Result<Op<'c>> {
        let op = self.ops.get(op.0).ok_or_else(|| Error::wrong_handle("no such op"))?;
        op.block().map(|_| op).ok_or_else(|| Error::wrong_handle("the op has been erased"))
    }

    fn value(&self, value: ValueId) -> Result<Value<'c>> {
        let value = self.values.get(value.0).ok_or_else(|| Error::wrong_handle("no such value"))?;
        match owner(value) {
            Some(op) if op.block().is_none() => {
                Err(Error::wrong_handle("the value's op has been erased"))
            }
            _ => Ok(value),
        }
    }

    fn skeleton(&self, op: Op<'c>) -> Result<std::rc::Rc<Skeleton>> {
        self.function.context.skeleton(op, &view(op)?.parts)
    }

    fn has_code(&self, op: Op<'c>) -> bool {
        self.skeleton(op).map_or(Kind::Unknown, |skeleton| skeleton.kind).has_code()
    }

    fn slot(&self, value: Value<'c>) -> Slot {
        let slot = match result(value) {
            Some(result) => mlir::view(result.owner()).and_then(|view| {
                let runs = self.function.context.runs(&view.parts);
                let (file, index) =
                    runs.iter().flat_map(|it| it.slots()).nth(result.result_number())?;
                Some(Slot { file, index })
            }),
            None => Some(value.location()).filter(|at| at.is_name()).and_then(|at| {
                let Register { file, index } = mlir::identifier(at.name_value()).parse().ok()?;
                Some(Slot { file, index: Some(index) })
            }),
        };
        slot.unwrap_or(NO_SLOT)
    }

    fn dominator(&self, block: usize) -> Option<usize> {
        let writes = || vec![RegisterSet::default(); self.graph.len()];
        self.dominators.get_or_init(|| Joins::new(&self.graph, &writes()).dominator)[block]
    }
}

const NO_SLOT: Slot = Slot { file: RegisterFile::General, index: None };
/// Stands for a register that is not chosen yet while an instruction is printed.
const UNCHOSEN: u8 = 254;

fn view(op: Op<'_>) -> Result<mlir::View<'_>> {
    mlir::view(op).ok_or_else(|| Cause::NoInstruction.into())
}

fn result(value: Value<'_>) -> Option<OperationResult<'_, '_>> {
    value.is_operation_result().then(|| value.try_into().ok()).flatten()
}

fn owner(value: Value<'_>) -> Option<Op<'_>> {
    result(value).map(|result| result.owner())
}

fn successors(op: Op<'_>) -> impl Iterator<Item = Block<'_>> {
    (0..op.successor_count()).filter_map(move |index| op.successor(index).ok())
}

fn own_operands(op: Op<'_>) -> Result<usize> {
    let view = view(op)?;
    Ok(view.operands - view.sizes.iter().map(|&size| size as usize).sum::<usize>())
}

/// Each successor of `op`, with the index of the first operand that goes to it.
fn passed(op: Op<'_>) -> Result<Vec<(Block<'_>, usize)>> {
    let mut next = own_operands(op)?;
    let first = |&size: &i32| {
        next += size as usize;
        next - size as usize
    };
    Ok(successors(op).zip(view(op)?.sizes.iter().map(first)).collect())
}

impl std::fmt::Debug for Editor<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.function.fmt(f)
    }
}
