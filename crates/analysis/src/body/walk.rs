//! Searches from one instruction along the paths of a body.

use rustc_hash::FxHashSet;

use crate::{Body, Budget, Node};

/// Which way a search goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the instructions that run later.
    Forward,
    /// To those that ran before.
    Backward,
}

/// What a search does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// It goes on.
    Pass,
    /// It ends this path, and goes on with the others.
    Stop,
    /// It ends altogether.
    Finish,
}

impl Body<'_> {
    /// Shows `visit` each instruction on the paths from `start`, which it sees only on a cycle.
    ///
    /// Returns whether a path came to the body's border, or `None` where the budget ran out.
    pub fn walk(
        &self,
        start: Node,
        direction: Direction,
        budget: &Budget,
        mut visit: impl FnMut(Node) -> Walk,
    ) -> Option<bool> {
        let block = self.block(start);
        let rest = match direction {
            Direction::Forward => start.0 + 1..self.starts[block + 1],
            Direction::Backward => self.starts[block]..start.0,
        };
        let (mut pending, mut seen) = (vec![(block, rest)], FxHashSet::default());
        let mut came_to_border = false;
        'paths: while let Some((block, mut rest)) = pending.pop() {
            let (neighbours, step): (_, fn(&mut _) -> _) = match direction {
                Direction::Forward => (self.graph.successors(block), Iterator::next),
                Direction::Backward => {
                    (self.graph.predecessors(block), DoubleEndedIterator::next_back)
                }
            };
            while let Some(node) = step(&mut rest) {
                budget.spend(1)?;
                match visit(Node(node)) {
                    Walk::Pass => {}
                    Walk::Stop => continue 'paths,
                    Walk::Finish => break 'paths,
                }
            }
            budget.spend(neighbours.len())?;
            came_to_border |= neighbours.is_empty();
            let fresh = neighbours.iter().filter(|&&next| seen.insert(next));
            pending.extend(fresh.map(|&next| (next, self.starts[next]..self.starts[next + 1])));
        }
        Some(came_to_border)
    }
}
