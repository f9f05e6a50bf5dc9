//! Turns a routine's blocks into nested loops and ifs.
//!
//! The nest follows the dominator tree, as in Ramsey's "Beyond Relooper", and every other edge is a
//! jump to a later label or to the head of a loop. [`jumps`] then removes those.

mod jumps;

use sass_analysis::LoopId;

use crate::{
    Refusal,
    ir::{BlockId, Ending, Routine},
    schedule::Schedule,
};

/// The deepest nesting that is printed. Both our printer and a compiler recurse on it.
const DEEPEST: usize = 500;

#[derive(Debug)]
pub enum Node {
    /// What a block does, up to the arguments of its jump.
    Block(BlockId),
    /// The return, exit or trap that ends a block.
    End(BlockId),
    If(Condition, Vec<Node>, Vec<Node>),
    Loop(BlockId, Vec<Node>),
    Break,
    Continue,
    /// Gotos and labels remain only in a routine that has a loop with several entries.
    Goto(Target),
    Label(BlockId),
    /// Says whether the thread is on its way to the target.
    Flag(Target, bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Label(BlockId),
    /// The next turn of the loop with this header.
    Turn(BlockId),
}

#[derive(Debug)]
pub enum Condition {
    /// Whether the condition that this block ends with is true, or else false.
    Branch(BlockId, bool),
    Flag(Target),
    NoFlag(Vec<Target>),
}

pub struct Structure {
    pub nodes: Vec<Node>,
    pub has_gotos: bool,
}

struct Nester<'a> {
    routine: &'a Routine,
    is_reducible: bool,
    is_header: Vec<bool>,
    is_labelled: Vec<bool>,
    /// The labelled blocks that follow each block, and those that follow the loop that it heads.
    followers: Vec<[Vec<BlockId>; 2]>,
}

/// `lines` says how many lines each block has.
pub fn structure(
    routine: &Routine,
    schedule: &Schedule<'_>,
    lines: &[usize],
) -> Result<Structure, Refusal> {
    let nester = Nester::new(routine, schedule);
    let nodes = nester.sequence(0, false, 0)?;
    let has_gotos = !nester.is_reducible;
    Ok(Structure { nodes: jumps::remove(nodes, routine, lines, has_gotos), has_gotos })
}

impl<'a> Nester<'a> {
    fn new(routine: &'a Routine, schedule: &Schedule<'_>) -> Self {
        let (graph, count, dominators) =
            (routine.graph(), routine.blocks.len(), &schedule.dominators);
        let is_reducible = schedule.is_reducible;
        let (mut arrivals, mut is_header) = (vec![0; count], vec![false; count]);
        for (from, to) in graph.edges() {
            match to <= from && is_reducible {
                true => is_header[to] = true,
                false => arrivals[to] += 1,
            }
        }
        let is_labelled = arrivals.iter().map(|&it| it > 1).collect();
        let followers = vec![[Vec::new(), Vec::new()]; count];
        let mut nester = Self { routine, is_reducible, is_header, is_labelled, followers };
        let mut exits = vec![Vec::new(); count];
        for block in 1..count {
            let above = dominators.immediate(block).unwrap_or(0);
            let left =
                schedule.loops.around(above).take_while(|&it| !schedule.loops.contains(it, block));
            match left.last().filter(|_| is_reducible) {
                Some(outermost) => exits[schedule.loops.header(outermost)].push((block, outermost)),
                None if nester.is_labelled[block] => nester.followers[above][0].push(block),
                None => {}
            }
        }
        exits
            .iter()
            .enumerate()
            .for_each(|(header, exits)| nester.place_exits(header, exits, schedule));
        nester
    }

    /// A block that one edge leaves the loop for can stand inside it, before a `break`. Where the
    /// loop has one way on, that stands after it.
    fn place_exits(
        &mut self,
        header: BlockId,
        exits: &[(BlockId, LoopId)],
        schedule: &Schedule<'_>,
    ) {
        let ends = |block: BlockId| {
            self.routine.blocks[block].ending.edges().is_empty() && !self.is_labelled[block]
        };
        let ways_on = Vec::from_iter(exits.iter().filter(|it| !ends(it.0)));
        let main = match ways_on[..] {
            [] => exits.iter().max_by_key(|it| schedule.items[it.0].len()),
            [only] => Some(only),
            _ => None,
        };
        let leaves_one = |&&(block, _): &&(BlockId, LoopId)| {
            let inner =
                schedule.dominators.immediate(block).and_then(|it| schedule.loops.innermost(it));
            inner.is_some_and(|it| schedule.loops.header(it) == header)
        };
        main.filter(leaves_one).into_iter().for_each(|it| self.is_labelled[it.0] = true);
        self.followers[header][1]
            .extend(exits.iter().map(|it| it.0).filter(|&it| self.is_labelled[it]));
    }

    /// `first` and all that follows it. `is_inside` says that the loop which it heads is open already.
    fn sequence(
        &self,
        first: BlockId,
        mut is_inside: bool,
        depth: usize,
    ) -> Result<Vec<Node>, Refusal> {
        if depth > DEEPEST {
            return Err(Refusal::Function("its branches are nested too deeply"));
        }
        let (mut nodes, mut pending) = (Vec::new(), vec![first]);
        while let Some(block) = pending.pop() {
            if self.is_labelled[block] && !is_inside {
                nodes.push(Node::Label(block));
            }
            let opens_loop = self.is_header[block] && !std::mem::take(&mut is_inside);
            pending.extend(self.followers[block][usize::from(opens_loop)].iter().rev());
            if opens_loop {
                nodes.push(Node::Loop(block, self.sequence(block, true, depth + 1)?));
                continue;
            }
            nodes.push(Node::Block(block));
            match &self.routine.blocks[block].ending {
                Ending::Jump(edge) => match self.jump(block, edge.to) {
                    Some(jump) => nodes.push(jump),
                    None => pending.push(edge.to),
                },
                Ending::Branch(_, edges) => {
                    let arm = |nth: usize| match self.jump(block, edges[nth].to) {
                        Some(jump) => Ok(vec![jump]),
                        None => self.sequence(edges[nth].to, false, depth + 1),
                    };
                    nodes.push(Node::If(Condition::Branch(block, true), arm(0)?, arm(1)?));
                }
                _ => nodes.push(Node::End(block)),
            }
        }
        Ok(nodes)
    }

    /// The jump for an edge, unless its target can stand right there.
    fn jump(&self, from: BlockId, to: BlockId) -> Option<Node> {
        match to <= from && self.is_reducible {
            true => Some(Node::Goto(Target::Turn(to))),
            false => self.is_labelled[to].then_some(Node::Goto(Target::Label(to))),
        }
    }
}
