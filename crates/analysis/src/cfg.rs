//! Basic blocks, and the edges between them.

mod outline;
mod starts;
mod step;

use std::{collections::BTreeSet, ops::Range};

pub(crate) use outline::Outlines;
use sass_common::ByteOffset;
use starts::Starts;
pub(crate) use step::Step;

use crate::{Function, Graph, Loops};

/// The control-flow graph of one section.
///
/// Blocks are numbered in the order of the code and cover all of it, reachable or not. Every branch,
/// call, return, exit and trap ends one, guarded or not. Every place that an instruction, a jump
/// table or a symbol names starts one. No edge leads into a callee or out of a return.
#[derive(Clone, Debug, Default)]
pub struct Cfg {
    blocks: Vec<Block>,
    graph: Graph,
    entries: Vec<usize>,
}

/// Instructions that run one after another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// Their indices, of which there is at least one.
    pub instructions: Range<usize>,
    /// What the last of them does.
    pub ending: Ending,
    /// Whether a thread may skip the ending, and go on to the next block.
    pub is_conditional: bool,
}

/// Where control goes at the end of a [`Block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// To the next block. The last instruction transfers no control, or never runs.
    FallThrough,
    /// To this block. The compiler also makes such jumps of calls that never return.
    Jump(usize),
    /// To one of the blocks in a jump table.
    IndirectJump,
    /// Into a callee, and afterwards to the next block.
    Call(Callee),
    /// Back to the caller.
    Return,
    /// Nowhere: the thread ends.
    Exit,
    /// Nowhere: the grid ends.
    Trap,
    /// To a place that we cannot name: outside the section, or through a register with no table.
    Lost,
}

/// What a call reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Callee {
    /// The subroutine that starts with this block.
    Block(usize),
    /// What [`Function::link`] gives for the call.
    Linked,
    /// A subroutine of this section, through a register.
    LocalPointer,
    /// Any address.
    Pointer,
}

impl Ending {
    /// Whether the next block runs after it.
    pub(crate) fn goes_on(self) -> bool {
        matches!(self, Self::FallThrough | Self::Call(_))
    }
}

impl Block {
    /// The offset of its first instruction.
    pub fn start(&self) -> ByteOffset {
        ByteOffset::of_index(self.instructions.start)
    }

    /// The offset of its last instruction.
    pub fn last(&self) -> ByteOffset {
        ByteOffset::of_index(self.instructions.end - 1)
    }

    /// Whether control can go on to the instruction after it.
    pub fn falls_through(&self) -> bool {
        self.is_conditional || self.ending.goes_on()
    }
}

impl Cfg {
    /// Splits `function` into blocks. Only the instructions that steer control are decoded, and an
    /// unknown word is taken to fall through.
    pub fn new(function: &Function<'_>) -> Self {
        let steps = Step::all(function, &function.code.mnemonics(), &mut Outlines::default());
        Self::from_steps(function, &steps)
    }

    pub(crate) fn from_steps(function: &Function<'_>, steps: &[Step]) -> Self {
        let mut entries = entry_points(function, steps);
        let set = block_starts(function, steps, &entries);
        let (starts, block_at) = (set.to_vec(), |index| set.count_below(index));
        let mut steps = steps.iter().filter(|step| step.ends_block).peekable();
        let mut blocks = Vec::with_capacity(starts.len());
        let (mut edges, count) = (Vec::with_capacity(2 * starts.len()), function.code.count());
        for (number, range) in starts.windows(2).enumerate() {
            let step = steps.next_if(|step| step.index + 1 == range[1]);
            let ending = match step.map_or(Ending::FallThrough, |step| step.ending) {
                Ending::Jump(index) => Ending::Jump(block_at(index)),
                Ending::Call(Callee::Block(index)) => Ending::Call(Callee::Block(block_at(index))),
                other => other,
            };
            let is_conditional = step.is_some_and(|step| step.is_conditional);
            let block = Block { instructions: range[0]..range[1], ending, is_conditional };
            let next = (block.falls_through() && range[1] < count).then_some(number + 1);
            match (ending, next) {
                (Ending::IndirectJump, _) => {
                    let targets = table(function, block.last()).map(block_at).chain(next);
                    edges.extend(BTreeSet::from_iter(targets).into_iter().map(|to| (number, to)));
                }
                (Ending::Jump(to), Some(next)) if to != next => {
                    edges.extend([(number, to.min(next)), (number, to.max(next))]);
                }
                (Ending::Jump(to), _) | (_, Some(to)) => edges.push((number, to)),
                (_, None) => {}
            }
            blocks.push(block);
        }
        entries.iter_mut().for_each(|entry| *entry = block_at(*entry));
        Self { graph: Graph::new(blocks.len(), &edges), blocks, entries }
    }

    /// The blocks, in the order of the code.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The edges between the blocks. Each block's successors are sorted and distinct.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The blocks at which the function and its subroutines start, in order.
    pub fn entries(&self) -> &[usize] {
        &self.entries
    }

    /// The block that holds the byte at `offset`.
    pub fn block_of(&self, offset: ByteOffset) -> Option<usize> {
        let block = self.blocks.partition_point(|block| block.instructions.end <= offset.index());
        (block < self.blocks.len()).then_some(block)
    }

    /// The loops of the function and of its subroutines, each on its own.
    pub fn loops(&self) -> Loops {
        Loops::new(&self.graph, self.entries.iter().copied())
    }
}

/// The indices of the instructions that the branch at `offset` lists.
fn table(function: &Function<'_>, offset: ByteOffset) -> impl Iterator<Item = usize> {
    let targets = function.jump_table(offset).unwrap_or_default();
    targets.iter().filter_map(|target| function.index_at(target.0.into()))
}

fn entry_points(function: &Function<'_>, steps: &[Step]) -> Vec<usize> {
    let named = function.subroutines.iter().map(|subroutine| subroutine.start.0).chain([0]);
    let called = steps.iter().filter_map(|step| match step.ending {
        Ending::Call(Callee::Block(index)) => Some(index),
        _ => None,
    });
    let mut entries: Vec<_> =
        named.filter_map(|start| function.index_at(start.into())).chain(called).collect();
    entries.sort_unstable();
    entries.dedup();
    entries
}

/// The index at which each block starts, and then the number of instructions.
fn block_starts(function: &Function<'_>, steps: &[Step], entries: &[usize]) -> Starts {
    let named = steps.iter().filter_map(|step| step.names);
    let following = steps.iter().filter(|step| step.ends_block).map(|step| step.index + 1);
    let indirect = steps.iter().filter(|step| step.ending == Ending::IndirectJump);
    let listed = indirect.flat_map(|step| table(function, ByteOffset::of_index(step.index)));
    let count = function.code.count();
    Starts::new(
        count,
        entries.iter().copied().chain(named).chain(following).chain(listed).chain([count]),
    )
}
