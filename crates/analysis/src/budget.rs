//! A bound on work, for searches that code could be built to make slow.

use std::cell::Cell;

/// A number of steps in proportion to the size of the input.
#[derive(Debug)]
pub struct Budget(Cell<usize>);

impl Budget {
    /// Steps for each unit of size. Compiled code needs a small part of them.
    const RATE: usize = 128;
    const BASE: usize = 1 << 16;

    /// The budget for an input with `size` instructions or blocks.
    pub fn new(size: usize) -> Self {
        Self::exactly(Self::BASE + Self::RATE * size)
    }

    /// A budget of so many steps.
    pub fn exactly(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    /// Takes `steps` off the budget, or returns `None` once it is used up.
    #[inline]
    #[must_use]
    pub fn spend(&self, steps: usize) -> Option<()> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop)
    }
}
