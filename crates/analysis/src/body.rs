//! One routine with its callees spliced in, so that loops and values can be followed through calls.

mod provenance;
mod shortcuts;
mod splice;
mod walk;

use std::{cell::OnceCell, collections::BTreeSet};

use sass_common::ByteOffset;
use sass_isa::{
    Guard, Instruction,
    semantics::{MnemonicId, Mnemonics},
};
use splice::{END, Piece, START, Splicer};
pub use walk::{Direction, Walk};

use crate::{Calls, Graph, Linked, LoopId, Loops, Place, Target};

/// An instruction of a [`Body`]. One in a callee has a node for each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub(crate) usize);

impl Node {
    /// Its position in [`Body::nodes`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// The reachable code of a routine and of its callees, as one graph.
///
/// Blocks are numbered in reverse postorder, and nodes follow them. The first block and the last are
/// empty: every path starts at the one, and ends at the other if it ends. A callee that is too large
/// or too deep, or that a pointer names, is left as a [`call`](Self::call).
#[derive(Debug)]
pub struct Body<'a> {
    calls: &'a Calls<'a>,
    root: usize,
    pieces: Vec<Piece>,
    graph: Graph,
    loops: Loops,
    /// The first node of each block, and then the number of nodes.
    starts: Vec<usize>,
    /// The block of each node.
    blocks: Vec<u32>,
    mnemonics: Vec<Option<MnemonicId>>,
    tails: Vec<OnceCell<Option<Tail>>>,
}

/// The last instructions of a block, from `first` on, in which nothing writes the guard of its branch.
/// One that has the same guard runs only on the path that the branch then takes.
#[derive(Clone, Copy, Debug)]
struct Tail {
    first: Node,
    guard: Guard,
}

impl<'a> Body<'a> {
    /// The body of `root`, which must be a routine with code.
    pub fn new(calls: &'a Calls<'a>, root: usize) -> Self {
        let Splicer { pieces, edges, .. } = Splicer::expand(calls, root);
        let mut order = Graph::new(pieces.len(), &edges).reverse_postorder([START]);
        order.retain(|&piece| piece != END);
        order.push(END);
        let mut numbers = vec![None; pieces.len()];
        order.iter().enumerate().for_each(|(number, &piece)| numbers[piece] = Some(number));
        let renumber = |&(from, to): &(usize, usize)| numbers[from].zip(numbers[to]);
        let graph = Graph::new(order.len(), &edges.iter().filter_map(renumber).collect::<Vec<_>>());
        let pieces = order.iter().map(|&old| Piece {
            skipped: pieces[old].skipped.and_then(|to| numbers[to]),
            ..pieces[old]
        });
        let pieces: Vec<_> = pieces.collect();

        let (mut starts, mut blocks, mut mnemonics) = (vec![0], Vec::new(), Vec::new());
        for (piece, number) in pieces.iter().zip(0..) {
            if let Some((function, block)) = piece.source {
                let indices = calls.cfg(function).blocks()[block].instructions.clone();
                mnemonics.extend_from_slice(&calls.mnemonics(function)[indices]);
                blocks.resize(mnemonics.len(), number);
            }
            starts.push(blocks.len());
        }
        let (loops, tails) = (Loops::new(&graph, [0]), vec![OnceCell::new(); pieces.len()]);
        Self { calls, root, pieces, graph, loops, starts, blocks, mnemonics, tails }
    }

    /// Whether the body is a kernel's.
    pub fn is_kernel(&self) -> bool {
        self.calls.is_kernel(self.root)
    }

    /// The *strays* of each function whose start is in the body: code that no branch or call leads to, but
    /// that a false jump table or return address could reach.
    pub fn strays(&self) -> impl Iterator<Item = usize> {
        let started =
            self.pieces.iter().filter_map(|it| it.source).filter(|&(_, block)| block == 0);
        let functions: BTreeSet<_> = started.map(|(function, _)| function).collect();
        functions.into_iter().flat_map(|function| self.calls.strays(function))
    }

    /// The edges between the blocks.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The loops among the blocks.
    pub fn loops(&self) -> &Loops {
        &self.loops
    }

    /// Every instruction.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        (0..self.blocks.len()).map(Node)
    }

    /// The instructions that have one of `mnemonics`, or one that is not understood.
    pub fn nodes_among(&self, mnemonics: Mnemonics) -> impl Iterator<Item = Node> {
        let is_among = move |it: &Option<_>| it.is_none_or(|it| mnemonics.contains(it));
        self.mnemonics
            .iter()
            .enumerate()
            .filter(move |(_, it)| is_among(it))
            .map(|(at, _)| Node(at))
    }

    /// The instructions of `block`.
    pub fn nodes_of(&self, block: usize) -> impl DoubleEndedIterator<Item = Node> + use<> {
        (self.starts[block]..self.starts[block + 1]).map(Node)
    }

    /// The instructions in the blocks of a loop, inner loops included.
    pub fn nodes_in(&self, id: LoopId) -> impl Iterator<Item = Node> {
        self.loops.nodes(id).iter().flat_map(|&block| self.nodes_of(block))
    }

    /// The block that holds `node`.
    #[inline]
    pub fn block(&self, node: Node) -> usize {
        self.blocks[node.0] as usize
    }

    /// Where in the program `node` is.
    pub fn place(&self, node: Node) -> Place {
        let number = self.block(node);
        let (function, block) =
            self.pieces[number].source.expect("only copies of blocks have nodes");
        let first = self.calls.cfg(function).blocks()[block].instructions.start;
        Place { function, offset: ByteOffset::of_index(first + node.0 - self.starts[number]) }
    }

    /// The mnemonic at `node`, if it is understood. Nothing is decoded.
    #[inline]
    pub fn mnemonic(&self, node: Node) -> Option<MnemonicId> {
        self.mnemonics[node.0]
    }

    /// The instruction at `node`, or `None` for an unknown word. It may be built in `scratch`.
    pub fn instruction<'s>(
        &'s self,
        node: Node,
        scratch: &'s mut Instruction,
    ) -> Option<&'s Instruction> {
        let Place { function, offset } = self.place(node);
        self.calls.program().functions[function].code.instruction(offset.index(), scratch)
    }

    /// What the linker puts into the instruction at `node`.
    pub(crate) fn link(&self, node: Node) -> Option<Linked<'a>> {
        let Place { function, offset } = self.place(node);
        self.calls.program().functions[function].link(offset)
    }

    /// What `node` calls, if it is a call whose callee is not in the body.
    #[inline]
    pub fn call(&self, node: Node) -> Option<Target> {
        let block = self.block(node);
        self.pieces[block].call.filter(|_| node.0 + 1 == self.starts[block + 1])
    }

    /// Each call whose callee is not in the body.
    pub fn calls(&self) -> impl Iterator<Item = (Node, Target)> {
        let ends = self.pieces.iter().zip(&self.starts[1..]);
        ends.filter_map(|(piece, end)| piece.call.map(|target| (Node(end - 1), target)))
    }

    /// Where control goes if the conditional ending of `block` is skipped.
    pub(crate) fn skipped(&self, block: usize) -> Option<usize> {
        self.pieces[block].skipped
    }

    /// The innermost loop that can repeat `node`.
    ///
    /// That is its block's loop, unless it runs only on the way out, as the store of `@P0 STG …; @P0 EXIT`.
    pub fn loop_of(&self, node: Node) -> Option<LoopId> {
        let block = self.block(node);
        let own = self.loops.innermost(block)?;
        let Some(tail) = self.tails[block].get_or_init(|| self.tail(block, own)) else {
            return Some(own);
        };
        let guard = self.instruction(node, &mut Instruction::default()).map(|it| it.guard);
        let in_tail = node >= tail.first && node.0 + 1 < self.starts[block + 1];
        let Some(guard) = guard.filter(|it| in_tail && it.predicate == tail.guard.predicate) else {
            return Some(own);
        };
        let is_next = |&&to: &&usize| (self.skipped(block) == Some(to)) == (guard != tail.guard);
        let next = *self.graph.successors(block).iter().find(is_next)?;
        self.loops.around(block).find(|&id| self.loops.contains(id, next))
    }

    /// The tail of a block whose guard alone decides whether its loop is left.
    fn tail(&self, block: usize, own: LoopId) -> Option<Tail> {
        let &[one, other] = self.graph.successors(block) else { return None };
        if self.loops.contains(own, one) == self.loops.contains(own, other) {
            return None;
        }
        let (mut scratch, mut nodes) = (Instruction::default(), self.nodes_of(block));
        let last = nodes.next_back()?;
        let ending = self.instruction(last, &mut scratch)?;
        let guard = ending.guard;
        if guard.predicate.is_constant()
            || ending.uses().count() > 1
            || self.skipped(block).is_none()
        {
            return None;
        }
        let keeps_predicate = |&node: &Node| {
            let instruction = self.instruction(node, &mut scratch);
            instruction.is_some_and(|it| it.defs().all(|register| register != guard.predicate))
        };
        Some(Tail { first: nodes.rev().take_while(keeps_predicate).last().unwrap_or(last), guard })
    }

    /// Whether `node` can repeat as part of the loop `id`.
    pub fn repeats_in(&self, node: Node, id: LoopId) -> bool {
        // Of two loops around one block, the inner has the lesser id.
        self.loops.contains(id, self.block(node)) && self.loop_of(node).is_some_and(|own| own <= id)
    }
}
