//! Enters a block's accesses in shadow memory.

use sass_trace::{Event, Flag, Kind, Strength};

use super::{Block, is_private};
use crate::{
    LANES,
    clock::Time,
    record::{Header, LaneAccess, Record, SHARED_OFFSET},
    shadow::{Access, IN_FLIGHT, NewAccess, PAGE_BYTES, Page},
};

const MOST_DEFERRED_READS: usize = 4096;

/// The shadow of a block's own shared memory.
#[derive(Debug, Default)]
pub struct SharedMemory {
    pages: Vec<Page>,
    /// The time up to which all accesses happen before all that are still to come.
    settled: Time,
    /// Whether anything was written after that.
    is_written: bool,
    /// Reads since then. Most are followed by a barrier before any write, and are never looked at.
    deferred: Vec<(Header, Time, [u32; LANES])>,
}

impl SharedMemory {
    fn page(&mut self, address: u64) -> &mut Page {
        let number = ((address & SHARED_OFFSET) / PAGE_BYTES) as usize;
        if number >= self.pages.len() {
            self.pages.resize_with(number + 1, Page::default);
        }
        &mut self.pages[number]
    }
}

impl Block<'_> {
    pub(super) fn access(&mut self, kind: Kind, mut record: Record) {
        let Header { warp: index, lanes, site, event, .. } = record.header;
        let warp = &mut self.warps[index];
        warp.unsettled |= lanes;
        for (lane, latest) in warp.latest_sites.iter_mut().enumerate() {
            *latest = if lanes >> lane & 1 == 1 { site } else { *latest };
        }
        // A store that releases is a fence and then a store, which in shared memory has no mark.
        if kind != Kind::Write {
            warp.just_fenced &= !lanes;
        } else if !event.has(Flag::IsWide) && lanes & !warp.just_fenced == 0 {
            record.header.event = event.with_strength(Strength::Presumed);
        }
        if kind == Kind::Read && self.defer(record) {
            return;
        }
        self.enter(record, if kind == Kind::Copy { IN_FLIGHT } else { self.now });
        if self.launch.releases {
            self.communicate(kind, record);
        }
    }

    /// Puts off a read of shared memory that nothing can race with yet. Returns whether it has.
    fn defer(&mut self, Record { header, operands }: Record) -> bool {
        let may_wait = header.event.words() == 1
            && !self.launch.releases
            && self.cluster.is_none()
            && !self.shared.is_written
            && self.shared.deferred.len() < MOST_DEFERRED_READS;
        if may_wait {
            let mut addresses = [0; LANES];
            addresses[..operands.len()].copy_from_slice(operands);
            self.shared.deferred.push((header, self.now, addresses));
        }
        may_wait
    }

    fn begin_writing(&mut self) {
        self.shared.is_written = true;
        let mut deferred = std::mem::take(&mut self.shared.deferred);
        for (header, time, addresses) in deferred.drain(..) {
            self.enter(Record { header, operands: &addresses[..header.operand_count()] }, time);
        }
        self.shared.deferred = deferred;
    }

    /// All accesses so far happen before all that the block still makes.
    pub(super) fn settle(&mut self) {
        self.shared.settled = self.now;
        self.shared.deferred.clear();
        self.shared.is_written = self.warps.iter().any(|warp| warp.has_copies());
        self.warps.iter_mut().for_each(|warp| warp.unsettled = 0);
    }

    fn enter(&mut self, record: Record, time: Time) {
        let Header { warp, site, event, .. } = record.header;
        let (mut buffer, mut count) = ([LaneAccess::default(); LANES], 0);
        for (slot, part) in buffer.iter_mut().zip(record.lane_accesses()) {
            *slot = LaneAccess { address: self.locate(part.address), ..part };
            count += 1;
        }
        let (thread, block) = ((warp * LANES) as u16, self.number);
        let access = Access { time, site, block, value: 0, thread, event: event.0 as u16 };
        let is_near =
            |a: &LaneAccess, b: &LaneAccess| a.address / PAGE_BYTES == b.address / PAGE_BYTES;
        for parts in buffer[..count].chunk_by(is_near) {
            if is_private(parts[0].address) && !access.is_read() && !self.shared.is_written {
                self.begin_writing();
            }
            self.enter_in_page(warp, event, access, parts);
        }
        if time == IN_FLIGHT {
            let copies = buffer[..count].iter().map(|part| (of_lane(access, part), *part));
            self.warps[warp].copies.extend(copies);
        }
        self.report_conflicts();
    }

    fn enter_in_page(&mut self, warp: usize, event: Event, access: Access, parts: &[LaneAccess]) {
        let (warp, conflicts) = (&self.warps[warp], &mut self.conflicts.found);
        let address = parts[0].address;
        let settled = if is_private(address) { self.shared.settled } else { 0 };
        let mut enter = |page: &mut Page| {
            for part in parts {
                let (access, clock) = (of_lane(access, part), warp.clock(part.lane));
                page.insert(part.address, event, &NewAccess { access, clock, settled }, conflicts);
            }
        };
        if is_private(address) {
            enter(self.shared.page(address));
        } else if let Err(gap) = self.launch.with_page(address / PAGE_BYTES, enter) {
            self.reports.add_gap(gap);
        }
    }

    /// Ends all groups of a warp's copies but for the `latest`.
    pub(super) fn await_copies(&mut self, warp: usize, latest: usize) {
        let ended = self.warps[warp].groups.len().saturating_sub(latest);
        self.land_copies(warp, ended);
        self.warps[warp].groups.drain(..ended);
    }

    /// Has the copies of a warp's `oldest` groups write now, and leaves those groups empty.
    pub(super) fn land_copies(&mut self, warp: usize, oldest: usize) {
        let (warp, now) = (&mut self.warps[warp], self.now);
        let copies = warp.groups.iter_mut().take(oldest).flat_map(std::mem::take);
        for (copy, LaneAccess { address, lane, .. }) in copies {
            warp.unsettled |= 1 << lane;
            let land = |page: &mut Page| page.land(address, &copy, now);
            if is_private(address) {
                land(self.shared.page(address));
            } else if let Err(gap) = self.launch.with_page(address / PAGE_BYTES, land) {
                self.reports.add_gap(gap);
            }
        }
    }
}

/// The access of one lane, from that of its warp's first.
#[inline]
fn of_lane(first: Access, part: &LaneAccess) -> Access {
    Access { thread: first.thread + part.lane as u16, value: part.value, ..first }
}
