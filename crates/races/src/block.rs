//! Follows one block through its records.

mod accesses;
mod barriers;
mod conflicts;
mod signals;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sass_trace::{Flag, Kind};

use self::{accesses::SharedMemory, barriers::Barriers, conflicts::Conflicts};
use crate::{
    LANES, Mask,
    clock::{Clock, Time},
    launch::{Launch, Reports},
    record::{Header, Record, SHARED_OFFSET, SHARED_WINDOW},
    warp::Warp,
};

/// Where the shared memory of all clusters lies among all addresses.
const CLUSTER_WINDOW: u64 = SHARED_WINDOW << 1;
/// In that window, the number of the cluster stands above this many bits of address.
const CLUSTER_SHIFT: u32 = 28;

#[derive(Debug)]
pub struct Block<'a> {
    launch: Arc<Launch>,
    number: u32,
    cluster: Option<u32>,
    now: Time,
    warps: Vec<Warp>,
    barriers: Barriers,
    shared: SharedMemory,
    /// What has been published through each word, for this block.
    signals: FxHashMap<u64, Clock>,
    /// Whether any of its threads has acquired for the whole GPU.
    has_acquired: bool,
    conflicts: Conflicts,
    reports: &'a Reports,
}

impl<'a> Block<'a> {
    pub fn new(launch: Arc<Launch>, number: u32, reports: &'a Reports) -> Self {
        let threads = launch.shape.threads() as usize;
        let lanes = |warp: usize| Mask::MAX >> ((warp + 1) * LANES).saturating_sub(threads);
        Self {
            number,
            cluster: launch.shape.cluster_of(number),
            now: 1,
            warps: (0..threads.div_ceil(LANES)).map(|it| Warp::new(it, lanes(it))).collect(),
            barriers: Barriers::default(),
            shared: SharedMemory::default(),
            signals: FxHashMap::default(),
            has_acquired: false,
            conflicts: Conflicts::default(),
            launch,
            reports,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }

    pub fn step(&mut self, kind: Kind, record: Record) {
        let Header { warp, lanes, event, .. } = record.header;
        if warp >= self.warps.len() {
            return self.reports.add_gap(crate::Gap::Damage);
        }
        self.resume(warp, lanes);
        match kind {
            Kind::Read | Kind::Write | Kind::Update | Kind::Copy => {
                // Any lane may get the bytes whose address another has given.
                let is_collective = event.has(Flag::IsCollective);
                self.synchronize_warp_if(is_collective, warp);
                self.access(kind, record);
                self.synchronize_warp_if(is_collective, warp);
            }
            _ => {
                self.synchronize(kind, record);
                self.now += 1;
            }
        }
    }

    /// `lanes` have a new record, so all that they were waiting for has happened.
    fn resume(&mut self, warp: usize, lanes: Mask) {
        if !self.warps[warp].polls.is_empty() {
            self.end_polls(warp, lanes);
        }
        if self.warps[warp].waiting & lanes != 0 {
            self.open_barriers_of(warp, lanes);
        }
        self.now += Time::from(self.warps[warp].end_gatherings(lanes, self.now));
    }

    fn synchronize_warp_if(&mut self, holds: bool, warp: usize) {
        if holds {
            let warp = &mut self.warps[warp];
            warp.synchronize(warp.live, self.now);
            self.now += 1;
        }
    }

    fn synchronize(&mut self, kind: Kind, record: Record) {
        let Header { warp: index, lanes, event, .. } = record.header;
        let warp = &mut self.warps[index];
        match kind {
            Kind::Start | Kind::Read | Kind::Write | Kind::Update | Kind::Copy => {}
            Kind::CommitCopies => warp.groups.push_back(std::mem::take(&mut warp.copies)),
            Kind::AwaitCopies => self.await_copies(index, record.operand(0) as usize),
            Kind::Fence => self.fence(index, lanes, event.strength()),
            Kind::Acquire => self.acquire(index, lanes, event.strength()),
            Kind::Converged => {
                warp.synchronize(lanes, self.now);
                self.acquire(index, lanes, sass_trace::Strength::Block);
            }
            Kind::Gather => record.by_lane().for_each(|(lane, words)| warp.gather(lane, words[0])),
            Kind::Elect => warp.electing = lanes,
            Kind::Shuffle => warp.advance(lanes, warp.joint_clock(lanes)),
            Kind::Barrier | Kind::Arrive => self.arrive(record, kind == Kind::Barrier),
            Kind::Signal => self.signal_mbarriers(record),
            Kind::SignalCopies => {
                warp.groups.push_back(std::mem::take(&mut warp.copies));
                self.land_copies(index, usize::MAX);
                self.warps[index].groups.pop_back();
                self.signal_mbarriers(record);
            }
            Kind::Awaited => self.await_mbarriers(record),
            Kind::SignalCluster => self.signal(index, lanes, self.cluster_barrier()),
            Kind::AwaitedCluster => self.receive(index, lanes, self.cluster_barrier()),
            Kind::Allocate => self.allocate(index, lanes),
            Kind::Free => self.signal(index, lanes, signals::HEAP),
            Kind::Exit => self.exit(record.header),
        }
    }

    /// Makes `address` canonical, so that all threads which can reach one byte name it alike.
    #[inline]
    fn locate(&self, address: u64) -> u64 {
        match self.cluster {
            _ if address & SHARED_WINDOW == 0 => address,
            None => SHARED_WINDOW | address & SHARED_OFFSET,
            Some(cluster) => {
                let within = address % (1 << CLUSTER_SHIFT);
                CLUSTER_WINDOW | u64::from(cluster) << CLUSTER_SHIFT | within
            }
        }
    }

    /// The cluster's barrier is modelled as an mbarrier at this address, past the end of its memory.
    fn cluster_barrier(&self) -> u64 {
        self.locate(SHARED_WINDOW | u64::from(u32::MAX))
    }
}

/// Whether a [located](Block::locate) address is one that only its block can reach.
#[inline]
fn is_private(address: u64) -> bool {
    address & SHARED_WINDOW != 0
}
