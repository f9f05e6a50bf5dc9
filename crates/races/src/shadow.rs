//! The earlier accesses of each word that later ones are compared with.

use sass_trace::{Event, Kind, Strength};

use crate::{
    LANES,
    clock::{Clock, Time},
};

pub const PAGE_BYTES: u64 = 256;
const WORD_SHIFT: u32 = 2;
/// The time of an asynchronous copy that nothing has waited for. No clock covers it.
pub const IN_FLIGHT: Time = Time::MAX;

/// One thread's access. A time of zero marks an empty slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub time: Time,
    pub site: u32,
    pub block: u32,
    /// A digest of what it wrote, if its event has one.
    pub value: u32,
    pub thread: u16,
    /// The lower half of its event.
    pub event: u16,
}

/// A new access, with what happens before it.
#[derive(Clone, Copy, Debug)]
pub struct NewAccess<'a> {
    pub access: Access,
    pub clock: &'a Clock,
    /// The time up to which all accesses happen before all that are still to come.
    pub settled: Time,
}

/// Two accesses to `address` that race.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub address: u64,
    pub earlier: Access,
    pub later: Access,
}

/// The shadow of [`PAGE_BYTES`], in cells that are as small as its smallest access, or words.
///
/// A cell holds two writes and two reads: the weakest, by threads that are as far apart as there are.
/// If the next thread is in another warp or block than any earlier one, it then is for one of the two.
#[derive(Debug)]
pub struct Page {
    /// The logarithm of a cell's bytes.
    shift: u32,
    writes: Slots,
    reads: Slots,
}

/// Two accesses for each cell. Most pages need few of these lists, so each is empty until then.
#[derive(Debug, Default)]
struct Slots([Vec<Access>; 2]);

impl Access {
    #[inline]
    pub fn event(&self) -> Event {
        Event(self.event.into())
    }

    #[inline]
    pub fn is_read(&self) -> bool {
        self.event().kind() == Some(Kind::Read)
    }

    /// Whether PTX's memory model lets both be unordered, though one writes.
    fn tolerates(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.event().strength());
        match (ours.min(theirs), ours.max(theirs)) {
            (Strength::Weak, Strength::Presumed) => self.is_read() || other.is_read(),
            (Strength::Weak, _) => false,
            (Strength::Block, _) => self.block == other.block,
            (Strength::Gpu | Strength::Presumed, _) => true,
        }
    }

    /// 0 for one thread, 1 for one warp, 2 for one block, and otherwise 3.
    #[inline]
    pub fn distance(&self, other: &Self) -> u8 {
        match self.thread ^ other.thread {
            _ if self.block != other.block => 3,
            bits => u8::from(bits != 0) + u8::from(usize::from(bits) >= LANES),
        }
    }
}

impl NewAccess<'_> {
    #[inline]
    fn follows(&self, earlier: &Access) -> bool {
        let &Access { time, block, thread, .. } = earlier;
        if time <= self.settled {
            true
        } else if block == self.access.block {
            thread == self.access.thread && time != IN_FLIGHT
                || self.clock.own_block.covers(thread.into(), time)
        } else {
            self.clock.other_blocks.covers(block, thread.into(), time)
        }
    }

    /// Whether any access that would race with `earlier` races with this one too.
    #[inline]
    fn supersedes(&self, earlier: &Access) -> bool {
        earlier.time <= self.settled
            || self.access.event().strength() <= earlier.event().strength() && self.follows(earlier)
    }
}

impl Default for Page {
    fn default() -> Self {
        Self { shift: WORD_SHIFT, writes: Slots::default(), reads: Slots::default() }
    }
}

impl Page {
    /// Notes an access to `address`, which is in this page, and adds to `conflicts`.
    #[inline]
    pub fn insert(
        &mut self,
        address: u64,
        event: Event,
        new: &NewAccess,
        conflicts: &mut Vec<Conflict>,
    ) {
        if event.bytes() < 1 << self.shift {
            self.refine(event.bytes().ilog2());
        }
        let (cells, is_read) = (PAGE_BYTES as usize >> self.shift, new.access.is_read());
        for offset in (0..event.bytes() >> self.shift).map(|nth| nth << self.shift) {
            if event.unused_words() >> (offset >> WORD_SHIFT) & 1 == 1 {
                continue;
            }
            let address = address + u64::from(offset);
            let cell = (address % PAGE_BYTES) as usize >> self.shift;
            self.writes.compare(cell, address, new, conflicts);
            if is_read {
                self.reads.insert(cell, cells, new);
            } else {
                self.reads.compare(cell, address, new, conflicts);
                self.writes.insert(cell, cells, new);
            }
        }
    }

    /// Gives the asynchronous `copy` to `address` the time `now`, since it has been waited for.
    pub fn land(&mut self, address: u64, copy: &Access, now: Time) {
        let first = (address % PAGE_BYTES) as usize >> self.shift;
        let count = copy.event().bytes() as usize >> self.shift;
        let cells = self.writes.0.iter_mut().flat_map(|it| it.iter_mut().skip(first).take(count));
        cells.filter(|it| *it == copy).for_each(|it| it.time = now);
    }

    /// The memory that it takes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.writes.0.iter().chain(&self.reads.0).map(|it| size_of_val(it.as_slice())).sum()
    }

    #[cold]
    fn refine(&mut self, shift: u32) {
        let parts = 1 << (std::mem::replace(&mut self.shift, shift) - shift);
        for list in self.writes.0.iter_mut().chain(&mut self.reads.0) {
            *list = list.iter().flat_map(|&it| std::iter::repeat_n(it, parts)).collect();
        }
    }
}

impl Slots {
    #[inline]
    fn compare(&self, cell: usize, address: u64, new: &NewAccess, conflicts: &mut Vec<Conflict>) {
        for earlier in self.0.iter().filter_map(|list| list.get(cell)) {
            if !new.follows(earlier) && !new.access.tolerates(earlier) {
                conflicts.push(Conflict { address, earlier: *earlier, later: new.access });
            }
        }
    }

    #[inline]
    fn insert(&mut self, cell: usize, cells: usize, new: &NewAccess) {
        let held = |nth: usize| self.0[nth].get(cell).filter(|it| !new.supersedes(it));
        let slot = match (held(0), held(1)) {
            (None, _) => 0,
            (_, None) => 1,
            (Some(first), Some(second)) => match victim(first, second, &new.access) {
                Some(slot) => slot,
                None => return,
            },
        };
        if self.0[slot].is_empty() {
            self.0[slot] = vec![Access::default(); cells];
        }
        self.0[slot][cell] = new.access;
    }
}

/// Which of two accesses gives way to a third, if either does.
#[inline]
fn victim(first: &Access, second: &Access, new: &Access) -> Option<usize> {
    let strength = |it: &Access| it.event().strength();
    let (slot, stronger, kept) =
        if strength(first) > strength(second) { (0, first, second) } else { (1, second, first) };
    let rank = |it: &Access| (kept.distance(it), std::cmp::Reverse(strength(it)));
    let is_weakest = strength(new) < strength(kept);
    (is_weakest || rank(new) > rank(stronger)).then_some(slot)
}
