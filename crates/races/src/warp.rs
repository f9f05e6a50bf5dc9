//! The state of one warp: its lanes' clocks, and the synchronization and copies that are under way.

use std::collections::VecDeque;

use sass_trace::Strength;

use crate::{
    LANES, Mask,
    clock::{Clock, GridTimes, Time, Times, times_by_field},
    lanes_of,
    record::LaneAccess,
    shadow::Access,
};

#[derive(Debug, Default)]
pub struct Warp {
    index: usize,
    /// Lanes that have not exited.
    pub live: Mask,
    /// Lanes with an access that not every thread of the block is ordered after.
    pub unsettled: Mask,
    /// Lanes that wait at a barrier of the block.
    pub waiting: Mask,
    /// Lanes that have done nothing but store since a fence.
    pub just_fenced: Mask,
    /// What its fences have released to its block, which any strong write now publishes.
    pub released_to_block: Clock,
    /// What its strong reads have found from its block, which any fence now acquires.
    pub seen_in_block: Clock,
    /// The same two for the whole GPU.
    pub exchange: Exchange,
    /// Strong reads that may not have been made yet.
    pub polls: Vec<Poll>,
    /// Asynchronous copies that are not yet in a group.
    pub copies: Vec<(Access, LaneAccess)>,
    /// The groups that are under way, from the oldest.
    pub groups: VecDeque<Vec<(Access, LaneAccess)>>,
    /// Each lane's latest access since a barrier for the whole block, or zero.
    pub latest_sites: [u32; LANES],
    /// Lanes that have elected the last of them to make their atomic accesses.
    pub electing: Mask,
    /// Each clock with the lanes that share it. Every lane is in exactly one entry.
    clocks: Vec<(Mask, Clock)>,
    /// Lanes that wait for others of the warp, with the lanes that they wait for.
    gatherings: Vec<(Mask, Mask)>,
}

/// The halves of release and acquire patterns between blocks.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub released: GridTimes,
    pub seen: GridTimes,
}

times_by_field!(Exchange: released, seen);

/// A read of a word through which other threads may publish.
#[derive(Clone, Copy, Debug)]
pub struct Poll {
    pub lanes: Mask,
    pub word: u64,
    pub strength: Strength,
    /// Whether it needs no fence after it.
    pub acquires: bool,
}

impl Warp {
    pub fn new(index: usize, live: Mask) -> Self {
        Self { index, live, clocks: vec![(Mask::MAX, Clock::default())], ..Self::default() }
    }

    #[inline]
    pub fn clock(&self, lane: u32) -> &Clock {
        let entry = self.clocks.iter().find(|(lanes, _)| lanes >> lane & 1 == 1);
        &entry.expect("every lane has a clock").1
    }

    /// The union of the clocks of `lanes`.
    pub fn joint_clock(&self, lanes: Mask) -> Clock {
        let theirs = self.clocks.iter().filter(|it| it.0 & lanes != 0);
        theirs.fold(Clock::default(), |all, (_, clock)| all.join(clock))
    }

    /// All that happens before `now` in any of `lanes`, their own accesses included.
    pub fn history(&self, lanes: Mask, now: Time) -> Clock {
        let mut history = self.joint_clock(lanes);
        history.own_block.add(self.index, lanes, now);
        history
    }

    /// Gives `lanes` a clock that holds all of each one's.
    pub fn advance(&mut self, lanes: Mask, clock: Clock) {
        self.clocks.retain_mut(|(others, _)| {
            *others &= !lanes;
            *others != 0
        });
        self.clocks.push((lanes, clock));
    }

    /// Orders `lanes` after `more`.
    pub fn learn(&mut self, lanes: Mask, more: &Clock) {
        if more.is_empty() {
            return;
        }
        for nth in 0..self.clocks.len() {
            let (all, clock) = &mut self.clocks[nth];
            if *all & !lanes == 0 {
                clock.absorb(more);
            } else if *all & lanes != 0 {
                let learners = (*all & lanes, clock.join(more));
                *all &= !lanes;
                self.clocks.push(learners);
            }
        }
    }

    /// Orders each of `lanes` after what all have done.
    pub fn synchronize(&mut self, lanes: Mask, now: Time) {
        self.advance(lanes, self.history(lanes, now));
    }

    /// Has `lane` wait for the lanes in `awaited`.
    pub fn gather(&mut self, lane: usize, awaited: Mask) {
        match self.gatherings.iter_mut().find(|it| it.1 == awaited) {
            Some((present, _)) => *present |= 1 << lane,
            None => self.gatherings.push((1 << lane, awaited)),
        }
    }

    /// `lanes` go on, so all that they waited for have come. Returns whether any had waited.
    #[inline]
    pub fn end_gatherings(&mut self, lanes: Mask, now: Time) -> bool {
        let before = self.gatherings.len();
        while let Some(nth) = self.gatherings.iter().position(|it| it.0 & lanes != 0) {
            let (present, _) = self.gatherings.swap_remove(nth);
            self.synchronize(present, now);
        }
        self.gatherings.len() < before
    }

    /// The lanes for which `lanes` synchronize. Where a whole warp makes an atomic access to one
    /// address, the compiler has one lane make it for all, with its fences.
    pub fn represented_by(&self, lanes: Mask) -> Mask {
        let is_elected = lanes_of(self.electing).last().is_some_and(|last| lanes == 1 << last);
        if is_elected { self.electing } else { lanes }
    }

    pub fn has_copies(&self) -> bool {
        !self.copies.is_empty() || self.groups.iter().any(|group| !group.is_empty())
    }
}
