//! Vector clocks for millions of threads.
//!
//! A clock is a tree that follows the grid: blocks, warps, lanes. Clocks share the parts that they
//! have in common, so a copy costs nothing, and a join only what differs.

use std::{array, sync::Arc};

use crate::{LANES, Mask, WARPS};

/// Counts the synchronizations in one block, from 1.
pub type Time = u32;

/// The children of a node in the tree of blocks.
const FAN_OUT: usize = 8;

/// A set of accesses: for each thread, those up to some time.
pub trait Times: Clone {
    /// The union.
    fn join(&self, other: &Self) -> Self;

    /// Whether both are the same set. Trees are compared by address, so equal ones may give false.
    fn is(&self, other: &Self) -> bool;

    fn absorb(&mut self, other: &Self) {
        if !self.is(other) {
            *self = self.join(other);
        }
    }
}

/// What happens before a thread's next access, besides its own.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    pub own_block: BlockTimes,
    pub other_blocks: GridTimes,
}

/// Accesses of one block.
#[derive(Clone, Debug, Default)]
pub struct BlockTimes {
    /// Holds for all its threads.
    floor: Time,
    warps: Shared<[Shared<[Time; LANES]>; WARPS]>,
}

/// Accesses of any blocks. It is a trie over the digits of a block's number, the lowest first.
pub type GridTimes = Shared<Node>;

#[derive(Clone, Debug, Default)]
pub struct Node {
    block: BlockTimes,
    children: [GridTimes; FAN_OUT],
}

/// A part of a tree, or none for the empty set.
#[derive(Clone, Debug)]
pub struct Shared<T>(Option<Arc<T>>);

impl Clock {
    pub fn is_empty(&self) -> bool {
        self.own_block.is(&BlockTimes::default()) && self.other_blocks.is_empty()
    }

    /// The same set in the form that other blocks can read. `block` is the one that this clock is of.
    pub fn export(&self, block: u32) -> GridTimes {
        self.other_blocks.with(block, &self.own_block)
    }

    /// The reverse of [`export`](Self::export).
    pub fn import(times: &GridTimes, block: u32) -> Self {
        Self {
            own_block: times.of(block).cloned().unwrap_or_default(),
            other_blocks: times.clone(),
        }
    }
}

impl BlockTimes {
    /// All that any thread has done up to `time`.
    pub fn up_to(time: Time) -> Self {
        Self { floor: time, warps: Shared::default() }
    }

    #[inline]
    pub fn covers(&self, thread: usize, time: Time) -> bool {
        let lanes = || self.warps.0.as_ref()?[thread / LANES % WARPS].0.as_ref();
        time <= self.floor || lanes().is_some_and(|lanes| time <= lanes[thread % LANES])
    }

    /// Adds what `lanes` of `warp` have done up to `now`, which no time in the set is past.
    pub fn add(&mut self, warp: usize, lanes: Mask, now: Time) {
        let times = self.warps.make_mut()[warp].make_mut();
        for (lane, time) in times.iter_mut().enumerate() {
            *time = if lanes >> lane & 1 == 1 { now } else { *time };
        }
    }
}

impl GridTimes {
    pub fn covers(&self, block: u32, thread: usize, time: Time) -> bool {
        self.of(block).is_some_and(|it| it.covers(thread, time))
    }

    fn of(&self, block: u32) -> Option<&BlockTimes> {
        let node = self.0.as_ref()?;
        match block as usize {
            0 => Some(&node.block),
            way => node.children[way % FAN_OUT].of((way / FAN_OUT) as u32),
        }
    }

    fn with(&self, block: u32, times: &BlockTimes) -> Self {
        let mut node = self.0.as_deref().cloned().unwrap_or_default();
        match block as usize {
            0 => node.block.absorb(times),
            way => {
                let child = &mut node.children[way % FAN_OUT];
                *child = child.with((way / FAN_OUT) as u32, times);
            }
        }
        Self(Some(node.into()))
    }
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone + Default> Shared<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn make_mut(&mut self) -> &mut T {
        Arc::make_mut(self.0.get_or_insert_default())
    }
}

impl<T: Times> Times for Shared<T> {
    /// Gives one of the two where it can, so that they go on sharing.
    fn join(&self, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) if !Arc::ptr_eq(ours, theirs) => match T::join(ours, theirs)
            {
                joined if joined.is(theirs) => other.clone(),
                joined if joined.is(ours) => self.clone(),
                joined => Self(Some(joined.into())),
            },
            (Some(_), _) => self.clone(),
            (None, _) => other.clone(),
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Times for Time {
    fn join(&self, other: &Self) -> Self {
        *self.max(other)
    }

    fn is(&self, other: &Self) -> bool {
        self == other
    }
}

impl<T: Times, const N: usize> Times for [T; N] {
    fn join(&self, other: &Self) -> Self {
        array::from_fn(|nth| self[nth].join(&other[nth]))
    }

    fn is(&self, other: &Self) -> bool {
        self.iter().zip(other).all(|(ours, theirs)| ours.is(theirs))
    }
}

/// Implements [`Times`] field by field.
macro_rules! times_by_field {
    ($name:ty: $($field:ident),+) => {
        impl $crate::clock::Times for $name {
            fn join(&self, other: &Self) -> Self {
                Self { $($field: self.$field.join(&other.$field)),+ }
            }

            fn is(&self, other: &Self) -> bool {
                $(self.$field.is(&other.$field))&&+
            }
        }
    };
}
pub(crate) use times_by_field;

times_by_field!(Clock: own_block, other_blocks);
times_by_field!(BlockTimes: floor, warps);
times_by_field!(Node: block, children);

#[cfg(test)]
mod tests {
    use super::*;

    fn of_lane_five(block: u32, time: Time) -> GridTimes {
        let mut clock = Clock::default();
        clock.own_block.add(1, 1 << 5, time);
        clock.export(block)
    }

    #[test]
    fn a_join_holds_each_block_up_to_its_own_time() {
        let blocks = [0, 1, 8, 9, 64, 65_536, u32::MAX];
        let parts = blocks.into_iter().zip(1..).map(|(block, time)| of_lane_five(block, time));
        let all = parts.fold(GridTimes::default(), |all, part| all.join(&part));
        for (block, time) in blocks.into_iter().zip(1..) {
            assert!(all.covers(block, LANES + 5, time), "{block}");
            assert!(!all.covers(block, LANES + 5, time + 1) && !all.covers(block, 5, 1), "{block}");
        }
        assert!(!all.covers(2, LANES + 5, 1));
    }

    #[test]
    fn a_join_with_a_subset_allocates_nothing() {
        let part = of_lane_five(9, 3);
        let whole = part.join(&of_lane_five(17, 4));
        assert!(whole.join(&part).is(&whole) && part.join(&whole).is(&whole));
    }
}
