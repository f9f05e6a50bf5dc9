//! The control-flow graph, and the means to edit it.

use index_vec::IndexVec;
use sass_common::{ByteOffset, Sm};
use sass_isa::{RegisterFile, Table};
use smallvec::SmallVec;

use crate::{
    op::{BlockId, Kind, LabelId, Op, VirtualId},
    repairs::Repairs,
};

/// A `.text` section on its way to words.
#[derive(Debug)]
pub struct Function<'t> {
    pub(crate) table: &'t Table,
    pub(crate) sm: Sm,
    pub(crate) blocks: IndexVec<BlockId, Block>,
    /// The blocks as they would stand if none were cold. Each new block follows the given block that
    /// it was split from or hangs off, so a short live range is an interval of this order.
    pub(crate) order: Vec<BlockId>,
    pub(crate) virtuals: IndexVec<VirtualId, Virtual>,
    pub(crate) labels: usize,
    /// What scheduling has changed.
    pub(crate) repairs: Repairs,
}

#[derive(Debug)]
pub struct Block {
    pub kind: BlockKind,
    /// The last is a terminator or a [`Kind::End`].
    pub ops: Vec<Op>,
    /// The targets come first, and the block that it falls through to last.
    pub successors: SmallVec<[BlockId; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A block of the function as it was handed to the back end.
    Given,
    /// A new block that runs in line.
    Hot,
    /// A new block that seldom runs, and is laid out after all others.
    Cold,
}

#[derive(Clone, Copy, Debug)]
pub struct Virtual {
    pub file: RegisterFile,
    pub width: u8,
    /// Whether it is live along an edge between given blocks.
    pub crosses_blocks: bool,
}

impl<'t> Function<'t> {
    /// A function with no block yet.
    pub fn new(table: &'t Table, sm: Sm) -> Self {
        let (blocks, order, virtuals, labels, repairs) = Default::default();
        Self { table, sm, blocks, order, virtuals, labels, repairs }
    }

    /// Appends a block, whose last op is a terminator or a [`Kind::End`]. Blocks are numbered from 0
    /// as they are added. Among `successors`, the one that it falls through to comes last.
    pub fn add_block(&mut self, ops: Vec<Op>, successors: impl Iterator<Item = BlockId>) {
        let block = Block { kind: BlockKind::Given, ops, successors: successors.collect() };
        self.order.push(self.blocks.push(block));
    }

    /// A new virtual register of `width` registers. It `crosses_blocks` if a block passes it to another.
    pub fn add_virtual(
        &mut self,
        file: RegisterFile,
        width: u8,
        crosses_blocks: bool,
    ) -> VirtualId {
        self.virtuals.push(Virtual { file, width, crosses_blocks })
    }

    /// A new label, which one [`Kind::Label`] must place.
    pub fn add_label(&mut self) -> LabelId {
        self.labels += 1;
        LabelId::new(self.labels - 1)
    }

    /// All ops, in [`order`](Self::order).
    pub(crate) fn ops(&self) -> impl Iterator<Item = &Op> + Clone {
        self.order.iter().flat_map(|&block| &self.blocks[block].ops)
    }

    /// All ops, by the number of their block.
    pub(crate) fn ops_mut(&mut self) -> impl Iterator<Item = &mut Op> {
        self.blocks.iter_mut().flat_map(|block| &mut block.ops)
    }

    /// The blocks in the order of the code.
    pub(crate) fn layout(&self) -> impl Iterator<Item = (BlockId, &Block)> {
        let blocks = self.order.iter().map(|&id| (id, &self.blocks[id]));
        let is_cold = |(_, block): &(_, &Block)| block.kind == BlockKind::Cold;
        blocks.clone().filter(move |it| !is_cold(it)).chain(blocks.filter(is_cold))
    }

    /// Puts each of `new` before the op with that index among [`ops`](Self::ops). Those with one
    /// index keep their order.
    pub(crate) fn insert(&mut self, mut new: Vec<(usize, Op)>) {
        new.sort_by_key(|&(index, _)| index);
        let (mut new, mut start) = (new.into_iter().peekable(), 0);
        for &block in &self.order {
            let ops = &mut self.blocks[block].ops;
            let end = start + ops.len();
            if new.peek().is_some_and(|&(index, _)| index < end) {
                for (index, op) in (start..).zip(std::mem::take(ops)) {
                    ops.extend(std::iter::from_fn(|| Some(new.next_if(|it| it.0 == index)?.1)));
                    ops.push(op);
                }
                ops.shrink_to_fit();
            }
            start = end;
        }
    }
}

/// Writes a function's blocks anew, one after another, and may split them and add others.
pub struct Builder<'f, 't> {
    pub function: &'f mut Function<'t>,
    /// The position and the origin of the op that code is being added for.
    pub anchor: (u32, Option<ByteOffset>),
    current: BlockId,
    ops: Vec<Op>,
}

impl<'f, 't> Builder<'f, 't> {
    /// Also returns the old order, each block of which must be begun again.
    pub fn new(function: &'f mut Function<'t>) -> (Self, Vec<BlockId>) {
        let order = std::mem::take(&mut function.order);
        (Self { function, anchor: (0, None), current: BlockId::new(0), ops: Vec::new() }, order)
    }

    /// A block that is yet to be begun.
    pub fn new_block(&mut self, kind: BlockKind) -> BlockId {
        self.function.blocks.push(Block { kind, ops: Vec::new(), successors: SmallVec::new() })
    }

    /// A new block that is laid out with the current one.
    pub fn new_neighbour(&mut self) -> BlockId {
        let is_cold = self.function.blocks[self.current].kind == BlockKind::Cold;
        self.new_block(if is_cold { BlockKind::Cold } else { BlockKind::Hot })
    }

    /// Makes `block` the next in order, and the one that ops go to.
    pub fn begin(&mut self, block: BlockId) {
        self.function.order.push(block);
        self.current = block;
    }

    /// Appends an op of the function as it was given.
    pub fn keep(&mut self, op: Op) {
        self.ops.push(op);
    }

    /// Appends a new op.
    pub fn push(&mut self, op: Op) {
        self.ops.push(Op { position: self.anchor.0, origin: self.anchor.1, ..op });
    }

    /// Appends a pseudo-op with no operands.
    pub fn mark(&mut self, kind: Kind) {
        self.push(Op::new(kind, 0));
    }

    /// Ends the current block, whose terminator has been appended.
    pub fn end(&mut self, successors: &[BlockId]) {
        let block = &mut self.function.blocks[self.current];
        (block.ops, block.successors) = (self.ops.drain(..).collect(), successors.into());
    }

    pub fn fall_into(&mut self, block: BlockId) {
        self.mark(Kind::End);
        self.end(&[block]);
        self.begin(block);
    }

    /// Ends the current block with `terminator`, and goes on in a new one after it.
    pub fn split(&mut self, terminator: Op, target: Option<BlockId>) {
        let next = self.new_neighbour();
        let successors = target.into_iter().chain(terminator.is_guarded().then_some(next));
        self.push(terminator);
        self.end(&successors.collect::<SmallVec<[_; 2]>>());
        self.begin(next);
    }
}
