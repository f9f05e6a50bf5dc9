//! The blocks of the IR: those of the control-flow graph, with successors in the dialect's order.

use std::ops::Range;

use sass_analysis::{Block, Callee, Cfg, Ending, Function, Graph};
use sass_isa::{Instruction, semantics};

use crate::skeleton::{Kind, is_conditional};

pub struct Flow {
    pub nodes: Vec<Node>,
    /// The targets of each node come first, and the next node last.
    pub graph: Graph,
    /// The nodes at which subroutines start.
    pub subroutines: Vec<usize>,
}

pub struct Node {
    /// It is empty for a node that is added before an entry which is also a loop's header, since an
    /// entry block can take no arguments.
    pub instructions: Range<usize>,
    /// How the block ends in the control-flow graph, with node numbers in place of block numbers.
    pub ending: Ending,
    /// Whether its last instruction is a terminator.
    pub is_terminated: bool,
    /// Whether that terminator's last term is its first successor.
    pub jumps_directly: bool,
    pub falls_through: bool,
}

impl Flow {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let exits: Vec<_> =
            (0..cfg.blocks().len()).map(|it| Exits::of(function, cfg, it)).collect();
        let mut is_joined = vec![false; exits.len()];
        exits.iter().flat_map(|it| &it.successors).for_each(|&block| is_joined[block] = true);
        let has_prologue =
            |block: usize| is_joined[block] && cfg.entries().binary_search(&block).is_ok();
        let mut prologues = 0;
        let node_of: Vec<usize> = (0..exits.len())
            .map(|block| {
                prologues += usize::from(has_prologue(block));
                block + prologues
            })
            .collect();
        let entry_of = |block: usize| node_of[block] - usize::from(has_prologue(block));

        let (mut nodes, mut edges) = (Vec::new(), Vec::new());
        for (number, (block, exits)) in cfg.blocks().iter().zip(exits).enumerate() {
            if has_prologue(number) {
                edges.push((nodes.len(), nodes.len() + 1));
                nodes.push(Node::empty(block.instructions.start, true));
            }
            edges.extend(exits.successors.iter().map(|&to| (nodes.len(), node_of[to])));
            let ending = match block.ending {
                Ending::Call(Callee::Block(callee)) => {
                    Ending::Call(Callee::Block(entry_of(callee)))
                }
                other => other,
            };
            nodes.push(Node { ending, ..exits.node });
        }
        if nodes.is_empty() {
            nodes.push(Node::empty(0, false));
        }
        let subroutines =
            cfg.entries().iter().filter(|&&it| it != 0).map(|&it| entry_of(it)).collect();
        Self { graph: Graph::new(nodes.len(), &edges), nodes, subroutines }
    }
}

impl Node {
    fn empty(at: usize, falls_through: bool) -> Self {
        Self {
            instructions: at..at,
            ending: Ending::FallThrough,
            is_terminated: false,
            jumps_directly: false,
            falls_through,
        }
    }
}

/// A block of the graph, and the blocks that its op names.
struct Exits {
    node: Node,
    successors: Vec<usize>,
}

impl Exits {
    fn of(function: &Function, cfg: &Cfg, number: usize) -> Self {
        let block = &cfg.blocks()[number];
        let mut scratch = Instruction::default();
        let last = function.code.instruction(block.instructions.end - 1, &mut scratch);
        let terminator = last.filter(|it| Kind::Row(it.row).is_terminator());
        let direct = terminator.and_then(|it| direct_target(function, cfg, block, it));
        let mut successors = match (direct, block.ending) {
            (Some(target), _) | (None, Ending::Jump(target)) => vec![target],
            (None, Ending::IndirectJump) => {
                let targets = function.jump_table(block.last()).unwrap_or_default();
                let mut blocks: Vec<_> =
                    targets.iter().filter_map(|&it| cfg.block_of(it)).collect();
                blocks.sort_unstable();
                blocks.dedup();
                blocks
            }
            _ => Vec::new(),
        };
        let goes_on = match terminator {
            Some(terminator) => is_conditional(terminator),
            None => block.falls_through() || !successors.is_empty(),
        };
        let falls_through = goes_on && number + 1 < cfg.blocks().len();
        successors.extend(falls_through.then_some(number + 1));
        let node = Node {
            instructions: block.instructions.clone(),
            ending: block.ending,
            is_terminated: terminator.is_some(),
            jumps_directly: direct.is_some(),
            falls_through,
        };
        Self { node, successors }
    }
}

/// The block that a branch names, even if its guard never lets it go there.
fn direct_target(
    function: &Function,
    cfg: &Cfg,
    block: &Block,
    last: &Instruction,
) -> Option<usize> {
    let is_branch = Kind::Row(last.row).semantics()?.is(semantics::Kind::Branch);
    let term = last.terms.last().filter(|it| is_branch && it.joint == sass_isa::Joint::Comma)?;
    let sass_isa::Value::Target(target) = term.value else { return None };
    let index = function.index_at(target).filter(|_| function.link(block.last()).is_none())?;
    let target = cfg.block_of(sass_common::ByteOffset::of_index(index))?;
    (cfg.blocks()[target].instructions.start == index).then_some(target)
}
