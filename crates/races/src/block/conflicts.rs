//! Turns conflicts into reports.

use rustc_hash::{FxHashMap, FxHashSet};
use sass_trace::{Flag, Kind, Strength};

use super::{Block, CLUSTER_WINDOW};
use crate::{
    LANES, Lack, Operation, Party, Race, Scope, Space,
    launch::Class,
    lock,
    record::{SHARED_OFFSET, SHARED_WINDOW},
    shadow::{Access, Conflict, IN_FLIGHT},
};

#[derive(Debug, Default)]
pub struct Conflicts {
    /// Those of the current record.
    pub found: Vec<Conflict>,
    /// By address and thread, the value that it and another thread have both written.
    agreed: FxHashMap<(u64, u16), u32>,
    /// What this block has reported. A race mostly recurs in every thread, and this spares the shared lock.
    reported: FxHashSet<(Class, [u32; 2])>,
}

impl Block<'_> {
    #[inline]
    pub(super) fn report_conflicts(&mut self) {
        for nth in 0..self.conflicts.found.len() {
            self.report(self.conflicts.found[nth]);
        }
        self.conflicts.found.clear();
    }

    #[cold]
    fn report(&mut self, conflict: Conflict) {
        let Conflict { address, earlier, later } = conflict;
        let is_same_value = self.is_same_value(conflict);
        let distance = earlier.distance(&later);
        let class = Class::Race { is_same_value, distance };
        let sites = [earlier.site, later.site];
        if self.conflicts.reported.insert((class, sites))
            && let Some(mut outcome) = self.reports.first_of(class, sites)
        {
            let (space, address) = match address & (SHARED_WINDOW | CLUSTER_WINDOW) {
                0 => (Space::Global, address),
                _ => (Space::Shared, address & SHARED_OFFSET),
            };
            let (parties, lack) = ([earlier, later].map(|it| self.party(it)), self.lack(conflict));
            outcome.add_race(Race { space, address, parties, lack, distance }, is_same_value);
        }
    }

    /// Whether both threads write one value, so that neither can tell which came first.
    fn is_same_value(&mut self, Conflict { address, earlier, later }: Conflict) -> bool {
        let value = |it: &Access| it.event().has(Flag::HasValue).then_some(it.value);
        let agreed = &mut self.conflicts.agreed;
        if let Some((read, write)) =
            [(earlier, later), (later, earlier)].into_iter().find(|(read, _)| read.is_read())
        {
            let own = agreed.get(&(address, read.thread)).filter(|_| read.block == self.number);
            return own.is_some_and(|&own| value(&write) == Some(own));
        }
        let shape = |it: &Access| (it.event().kind(), it.event().bytes(), value(it));
        let is_same = value(&later).is_some() && shape(&earlier) == shape(&later);
        if is_same {
            let ours = [earlier, later].into_iter().filter(|it| it.block == self.number);
            agreed.extend(ours.map(|it| ((address, it.thread), it.value)));
        }
        is_same
    }

    fn party(&self, access: Access) -> Party {
        let event = access.event();
        Party {
            point: self.launch.shape.point(access.site, access.block, access.thread.into()),
            operation: match event.kind() {
                Some(Kind::Read) => Operation::Read,
                Some(Kind::Update) => Operation::Atomic,
                Some(Kind::Copy) => Operation::AsyncCopy,
                _ => Operation::Write,
            },
            bytes: event.bytes(),
            scope: match event.strength() {
                Strength::Weak | Strength::Presumed => None,
                Strength::Block => Some(Scope::Block),
                Strength::Gpu => Some(Scope::Device),
            },
        }
    }

    fn lack(&self, Conflict { earlier, later, .. }: Conflict) -> Lack {
        let Access { block, time, thread, .. } = earlier;
        let (warp, thread) = (&self.warps[usize::from(later.thread) / LANES], usize::from(thread));
        let is_near = block == self.number;
        if time == IN_FLIGHT && (later.is_read() || earlier.distance(&later) == 0) {
            Lack::CopyWait
        } else if [earlier, later].iter().all(|it| it.event().strength() > Strength::Weak) {
            Lack::AccessScope
        } else if is_near && warp.seen_in_block.own_block.covers(thread, time) {
            Lack::Acquire
        } else if is_near && self.has_missed_barrier(thread) {
            Lack::ArrivalBeforeExit
        } else if is_near {
            if earlier.distance(&later) > 1 { Lack::Barrier } else { Lack::WarpSync }
        } else {
            let fences = lock(&self.launch.fences);
            let [theirs, ours] =
                [block, self.number].map(|it| fences.get(&it).copied().unwrap_or_default());
            if (theirs.gpu + 1..=theirs.block).contains(&time) || ours.block > ours.gpu {
                Lack::FenceScope
            } else if warp.exchange.seen.covers(block, thread, time) {
                Lack::Acquire
            } else if self.has_acquired {
                Lack::Release
            } else {
                Lack::GridSync
            }
        }
    }
}
