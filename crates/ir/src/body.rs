//! A function's ops, read out of MLIR into flat lists for the lowering to work on.

use std::{ops::Range, rc::Rc};

use melior::ir::{ValueLike, operation::OperationLike};
use rustc_hash::{FxBuildHasher, FxHashMap};
use sass_analysis::Graph;
use sass_codegen::Claim;
use sass_common::ByteOffset;
use sass_isa::{Control, Register, RegisterFile};

use crate::{
    Cause, Error, Function, Result,
    control::Request,
    mlir::{self, Key},
    skeleton::{Run, Skeleton},
};

/// An index into [`Body::slots`].
pub type Value = usize;

pub struct Body {
    pub blocks: Vec<Block>,
    pub ops: Vec<Op>,
    pub graph: Graph,
    /// The register of each value.
    pub slots: Vec<Slot>,
    /// All lists of values, one after another.
    lists: Vec<Value>,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub file: RegisterFile,
    pub index: Option<u8>,
}

pub struct Block {
    pub ops: Range<usize>,
    arguments: Range<usize>,
    /// What goes to all successors, in their order.
    passed: Range<usize>,
}

pub struct Op {
    pub skeleton: Rc<Skeleton>,
    pub runs: Rc<[Run]>,
    pub control: Option<Control>,
    pub claim: Claim,
    /// The offset in its location.
    pub origin: Option<ByteOffset>,
    operands: Range<usize>,
    results: Range<usize>,
}

impl Body {
    /// Reads a function whose structure is verified.
    pub fn read(function: &Function) -> Result<Self> {
        let numbers =
            mlir::blocks(function.op()).zip(0..).map(|(block, number)| (block.key(), number));
        // Growing the lists and the map would take longer than counting the ops does.
        let ops = mlir::blocks(function.op()).flat_map(mlir::ops).count();
        let mut reader = Reader {
            function,
            body: Self {
                blocks: Vec::new(),
                ops: Vec::with_capacity(ops),
                graph: Graph::default(),
                slots: Vec::with_capacity(2 * ops),
                lists: Vec::with_capacity(5 * ops),
            },
            blocks: numbers.collect(),
            values: FxHashMap::with_capacity_and_hasher(2 * ops, FxBuildHasher),
            edges: Vec::new(),
        };
        mlir::blocks(function.op()).try_for_each(|block| reader.read_block(block))?;
        let graph = Graph::new(reader.body.blocks.len(), &reader.edges);
        Ok(Self { graph, ..reader.body })
    }

    /// The operands of `op` that do not go to a successor.
    pub fn operands(&self, op: &Op) -> &[Value] {
        &self.lists[op.operands.clone()]
    }

    pub fn results(&self, op: &Op) -> &[Value] {
        &self.lists[op.results.clone()]
    }

    pub fn arguments(&self, block: usize) -> &[Value] {
        &self.lists[self.blocks[block].arguments.clone()]
    }

    /// The values that `block` passes to its successors.
    pub fn passed(&self, block: usize) -> &[Value] {
        &self.lists[self.blocks[block].passed.clone()]
    }

    /// Each value that `block` passes, with the argument that it becomes.
    pub fn edges(&self, block: usize) -> impl Iterator<Item = (Value, Value)> {
        let arguments = self.graph.successors(block).iter().flat_map(|&to| self.arguments(to));
        self.passed(block).iter().copied().zip(arguments.copied())
    }

    /// The index of the terminator of `block`.
    pub fn last(&self, block: usize) -> usize {
        self.blocks[block].ops.end - 1
    }

    pub fn register(&self, value: Value) -> Option<Register> {
        let Slot { file, index } = self.slots[value];
        Some(Register::new(file, index?))
    }

    /// The registers of those of `values` that have one.
    pub fn registers<'a>(&'a self, values: &'a [Value]) -> impl Iterator<Item = Register> + 'a {
        values.iter().filter_map(|&value| self.register(value))
    }

    /// An error about the op with this index.
    pub fn error(&self, op: usize, cause: Cause) -> Error {
        Error { op: Some(op), offset: self.ops[op].origin, ..cause.into() }
    }
}

struct Reader<'a, 'c> {
    function: &'a Function<'c>,
    body: Body,
    blocks: FxHashMap<usize, usize>,
    values: FxHashMap<usize, Value>,
    edges: Vec<(usize, usize)>,
}

impl<'c> Reader<'_, 'c> {
    fn read_block(&mut self, block: mlir::Block<'c>) -> Result<()> {
        let arguments = self.list(mlir::arguments(block));
        for (position, argument) in arguments.clone().zip(mlir::arguments(block)) {
            let context = &self.function.context.mlir;
            let has_type =
                |&file: &RegisterFile| mlir::register_type(context, file) == argument.r#type();
            let file = RegisterFile::ALL.into_iter().find(has_type);
            let file = file.ok_or(Cause::NoRegisterType)?;
            self.body.slots[self.body.lists[position]].file = file;
        }
        let (first, mut passed) = (self.body.ops.len(), 0..0);
        for op in mlir::ops(block) {
            let at = Some(self.body.ops.len());
            passed = self.read_op(op).map_err(|error| Error { op: at, ..error })?;
        }
        self.body.blocks.push(Block { ops: first..self.body.ops.len(), arguments, passed });
        Ok(())
    }

    /// Returns the list of what the op passes to its successors.
    fn read_op(&mut self, op: mlir::Op<'c>) -> Result<Range<usize>> {
        let context = self.function.context;
        let view = mlir::view(op).ok_or(Cause::NoInstruction)?;
        let origin = view.offset.map(ByteOffset);
        let skeleton =
            context.skeleton(op, &view.parts).map_err(|error| Error { offset: origin, ..error })?;
        let runs = context.runs(&view.parts);
        let all = self.list((0..view.operands).filter_map(|index| op.operand(index).ok()));
        let own = all.end - view.sizes.iter().map(|&size| size as usize).sum::<usize>();
        let results = self.list(mlir::results(op).take(view.results));
        for (position, (file, index)) in results.clone().zip(runs.iter().flat_map(|it| it.slots()))
        {
            self.body.slots[self.body.lists[position]] = Slot { file, index };
        }
        if !view.sizes.is_empty() {
            let from = self.body.blocks.len();
            self.edges.extend(op.successors().map(|to| (from, self.blocks[&to.key()])));
        }
        let written = Request::written(view.parts.control);
        let Request { control, claim } = *self.function.requests.get(&op.key()).unwrap_or(&written);
        self.body.ops.push(Op {
            skeleton,
            runs,
            control,
            claim,
            origin,
            operands: all.start..own,
            results,
        });
        Ok(own..all.end)
    }

    fn list(&mut self, values: impl Iterator<Item = mlir::Value<'c>>) -> Range<usize> {
        let Body { lists, slots, .. } = &mut self.body;
        let start = lists.len();
        for value in values {
            lists.push(*self.values.entry(value.key()).or_insert_with(|| {
                slots.push(Slot { file: RegisterFile::General, index: None });
                slots.len() - 1
            }));
        }
        start..lists.len()
    }
}
