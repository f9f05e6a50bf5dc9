//! How a warp's lanes part and meet again.
//!
//! As on a GPU, lanes that a branch has parted meet only where the code says so: at a convergence
//! barrier, a `WARPSYNC` or a barrier of the block. The warp moves to other lanes only where the running
//! ones wait or yield, and the compiler relies on that when divergent code uses uniform registers.

use sass_meaning::{Gathering, State};

use super::{Pause, Warp};
use crate::{
    Mask, first, lanes_where, members,
    module::Position,
    step::{self, Slot},
};

/// After so many yields or polls, the running lanes are taken to wait for others of their own warp.
const PATIENCE: u32 = 64;

/// Lanes that run together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    pub lanes: Mask,
    /// Their next instruction, or for a call of the runtime, the call.
    pub at: Position,
    /// The address of the runtime's function that they are about to run.
    pub calls: Option<u64>,
    pub wait: Option<Wait>,
    /// Whether the other groups should run first.
    pub yields: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    /// For the lanes that the barrier in this slot names.
    Convergence(Slot),
    /// For the lanes in [`Warp::gathering`].
    Gather(Gathering),
    /// For the rest of the warp, to arrive at a barrier of the block.
    Barrier(Arrival),
    /// For the block to open the barrier at which the warp has arrived.
    Arrived,
}

/// An arrival at a barrier of the block, as in [`sass_meaning::Action::Arrive`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrival {
    pub barrier: u32,
    pub threads: u32,
    pub votes: u32,
    pub waits: bool,
}

impl Group {
    pub fn new(lanes: Mask, at: Position) -> Self {
        Self { lanes, at, calls: None, wait: None, yields: false }
    }

    #[inline(always)]
    pub fn can_step(&self) -> bool {
        self.wait.is_none() && self.calls.is_none()
    }
}

impl Warp {
    pub(super) fn take_runnable(&mut self) -> Option<Group> {
        loop {
            if let Some(index) = self.groups.iter().rposition(|group| group.wait.is_none()) {
                return Some(self.groups.remove(index));
            }
            // No group can run. As on a GPU, a convergence barrier then lets go of lanes that others
            // wait for at a `WARPSYNC` or at a barrier of the block.
            let wanted = self.groups.iter().fold(0, |wanted, group| match group.wait {
                Some(Wait::Gather(_)) => wanted | self.gathering[first(group.lanes)],
                Some(Wait::Barrier(_)) => Mask::MAX,
                _ => wanted,
            });
            self.stop_waiting_for_convergence(wanted)?;
        }
    }

    /// Takes back a group that has run, and lets go all that waited for what it did.
    pub(super) fn put_back(&mut self, group: Group) {
        if group.lanes != 0 {
            let place = if group.yields { 0 } else { self.groups.len() };
            self.groups.insert(place, Group { yields: false, ..group });
        }
        while let Some((wait, lanes)) = self.groups.iter().rev().find_map(|it| self.meeting(it)) {
            self.release(wait, lanes);
        }
    }

    /// Makes `moved` a group of its own, unless it is all of `group`. The rest runs first.
    #[inline(always)]
    pub(super) fn split(&mut self, group: &mut Group, moved: Group) {
        if moved.lanes == group.lanes {
            *group = moved;
        } else {
            group.lanes &= !moved.lanes;
            self.groups.push(moved);
        }
    }

    #[inline(always)]
    pub(super) fn wait(&mut self, group: &mut Group, lanes: Mask, wait: Wait) {
        self.split(group, Group { wait: Some(wait), ..Group::new(lanes, group.at) });
    }

    pub(super) fn leave(&mut self, barrier: Slot, lanes: Mask) {
        self.slot(barrier).iter_mut().for_each(|mask| *mask &= !lanes);
    }

    /// A strong access may be one turn of a loop that waits for another thread.
    pub(super) fn poll(&mut self, group: &mut Group) -> Pause {
        self.polls = self.polls.wrapping_add(1);
        group.yields = self.polls.is_multiple_of(PATIENCE);
        Pause::Preempted
    }

    /// A convergence barrier does not wait for long for lanes that yield: the lanes at the barrier
    /// may hold the lock that those spin on.
    pub(super) fn give_way(&mut self, group: &mut Group) -> Pause {
        self.yields = self.yields.wrapping_add(1);
        if self.yields.is_multiple_of(PATIENCE) {
            self.stop_waiting_for_convergence(Mask::MAX);
        }
        group.yields = true;
        Pause::Preempted
    }

    /// Opens the latest convergence barrier at which any of the `wanted` lanes wait, without the rest.
    fn stop_waiting_for_convergence(&mut self, wanted: Mask) -> Option<()> {
        let (barrier, lane) = self.groups.iter().rev().find_map(|group| match group.wait {
            Some(Wait::Convergence(barrier)) if group.lanes & wanted != 0 => {
                Some((barrier, first(group.lanes)))
            }
            _ => None,
        })?;
        let lanes = self.waiting_like(Wait::Convergence(barrier), lane);
        self.leave(barrier, lanes);
        self.release(Wait::Convergence(barrier), lanes);
        Some(())
    }

    /// The mask that each lane waits for.
    fn awaited(&self, wait: Wait) -> Option<&crate::Lanes> {
        match wait {
            Wait::Convergence(barrier) => Some(&self.slots[usize::from(barrier)].0),
            Wait::Gather(_) => Some(&self.gathering),
            Wait::Barrier(_) | Wait::Arrived => None,
        }
    }

    /// The lanes that wait in this way, and for the same lanes as `lane` does.
    fn waiting_like(&self, wait: Wait, lane: usize) -> Mask {
        let is_alike = |group: &&Group| match (group.wait, wait) {
            (Some(Wait::Gather(_)), Wait::Gather(_)) => true,
            (other, _) => other == Some(wait),
        };
        let waiting =
            self.groups.iter().filter(is_alike).fold(0, |lanes, group| lanes | group.lanes);
        self.awaited(wait).map_or(0, |masks| waiting & lanes_where(|it| masks[it] == masks[lane]))
    }

    /// Lanes of `group` that have nobody left to wait for, with all that they meet.
    fn meeting(&self, group: &Group) -> Option<(Wait, Mask)> {
        let (wait, mut undecided, mut ready) = (group.wait?, group.lanes, 0);
        let masks = self.awaited(wait)?;
        while undecided != 0 {
            let present = self.waiting_like(wait, first(undecided));
            if masks[first(undecided)] & self.live & !present == 0 {
                ready |= present;
                if matches!(wait, Wait::Gather(Gathering::Exclusive | Gathering::Collective)) {
                    break;
                }
            }
            undecided &= !present;
        }
        (ready != 0).then_some((wait, ready))
    }

    /// Lets `lanes` go on. Those at one instruction become one group.
    fn release(&mut self, wait: Wait, lanes: Mask) {
        let mut released: Vec<Group> = Vec::new();
        for group in self.groups.iter_mut().filter(|group| group.lanes & lanes != 0) {
            let joins = |other: &&mut Group| {
                other.at == group.at || wait == Wait::Gather(Gathering::Collective)
            };
            match released.iter_mut().find(joins) {
                Some(other) => other.lanes |= group.lanes & lanes,
                None => released.push(Group::new(group.lanes & lanes, group.at)),
            }
            group.lanes &= !lanes;
        }
        self.groups.retain(|group| group.lanes != 0);
        self.groups.extend(released);
    }

    /// The warp's arrival, once all its threads are at one barrier of the block. It is given only once.
    pub fn take_arrival(&mut self) -> Option<Arrival> {
        let mut arrivals = self.groups.iter().map(|group| match group.wait {
            Some(Wait::Barrier(arrival)) => Some(arrival),
            _ => None,
        });
        let whole = arrivals.next()??;
        let whole = arrivals.try_fold(whole, |whole, part| {
            let part = part.filter(|part| part.barrier == whole.barrier)?;
            Some(Arrival { votes: whole.votes + part.votes, ..whole })
        })?;
        self.groups.iter_mut().for_each(|group| group.wait = Some(Wait::Arrived));
        Some(whole)
    }

    /// Lets the warp past the barrier at which it has arrived, with the barrier's count of `votes`.
    pub fn pass_barrier(&mut self, votes: Option<u32>) {
        if let Some(votes) = votes {
            *self.slot(step::state_slot(State::Votes)) = [votes; _];
        }
        self.release(Wait::Arrived, self.live);
    }

    /// The instruction at which the lowest thread waits, and its lane.
    pub fn waiting_at(&self) -> Option<(Position, usize)> {
        let lane = members(self.live).next()?;
        let at = self.groups.iter().find(|group| group.lanes >> lane & 1 == 1)?.at;
        Some((Position { index: at.index.saturating_sub(1), ..at }, lane))
    }
}
