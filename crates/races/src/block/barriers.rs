//! A block's barriers, and the threads that do not come to them.

use sass_trace::Flag;

use super::Block;
use crate::{
    Divergence, LANES, Mask, WARPS,
    clock::{BlockTimes, Clock, Times},
    lanes_of,
    launch::Class,
    record::{Header, Record},
    warp::Exchange,
};

const BARRIERS: u32 = 16;
/// The hardware ignores the other bits of a barrier's count of threads.
const COUNT_MASK: u32 = 0xfff;

#[derive(Debug, Default)]
pub struct Barriers {
    /// Those at which threads have arrived.
    closed: Vec<Barrier>,
    endings: Vec<Ending>,
}

#[derive(Debug, Default)]
struct Barrier {
    number: u32,
    /// How many threads it takes, or zero for the whole block.
    threads: u32,
    first: Position,
    /// Whether any thread has arrived through a copy that the compiler made for a diverged warp.
    is_copied: bool,
    /// Counts whole warps, as the hardware does.
    arrivals: u32,
    /// For each warp that has arrived only in part, the lanes that have.
    partial: [Mask; WARPS],
    waiting: [Mask; WARPS],
    /// The history of the threads that have arrived and gone on.
    passed_on: Clock,
    exchange: Exchange,
}

/// A thread at a site.
#[derive(Clone, Copy, Debug, Default)]
struct Position {
    site: u32,
    thread: u32,
}

/// The last access of a thread that has exited.
///
/// To return early is fine. But if other threads wait at a barrier and then end with the same access,
/// this one has gone round the barrier.
#[derive(Debug)]
struct Ending {
    access: Position,
    /// The first barrier for the whole block after that.
    missed: Option<Position>,
}

impl Position {
    fn of_first_lane(Header { site, warp, lanes, .. }: Header) -> Self {
        Self { site, thread: (warp * LANES) as u32 + lanes.trailing_zeros() }
    }
}

impl Block<'_> {
    pub(super) fn arrive(&mut self, record: Record, waits: bool) {
        let Header { warp: index, lanes, .. } = record.header;
        let (threads, number) = (record.operand(0) & COUNT_MASK, record.operand(1) % BARRIERS);
        let (closed, here) = (&mut self.barriers.closed, Position::of_first_lane(record.header));
        let nth = closed.iter().position(|it| it.number == number).unwrap_or_else(|| {
            closed.push(Barrier { number, threads, first: here, ..Barrier::default() });
            closed.len() - 1
        });
        let (barrier, warp) = (&mut closed[nth], &mut self.warps[index]);
        if waits {
            barrier.waiting[index] |= lanes;
            warp.waiting |= lanes;
        } else {
            barrier.passed_on.absorb(&warp.history(lanes, self.now));
        }
        // A fence on one side of a barrier is commonly meant for a flag on the other.
        barrier.exchange.absorb(&warp.exchange);
        barrier.partial[index] |= lanes;
        if warp.live & !barrier.partial[index] == 0 {
            barrier.partial[index] = 0;
            barrier.arrivals += LANES as u32;
        }
        barrier.is_copied |= record.header.event.has(Flag::IsCollective);
        let first = barrier.first;
        if (1..=barrier.arrivals).contains(&barrier.threads) {
            self.open(nth);
        } else if threads == 0 && !barrier.is_copied && first.site != here.site {
            self.report_divergence(first, here, true);
        }
    }

    /// Opens the barriers at which `lanes` were waiting. They have a new record, so all threads arrived.
    pub(super) fn open_barriers_of(&mut self, warp: usize, lanes: Mask) {
        let holds_them = |barrier: &Barrier| barrier.waiting[warp] & lanes != 0;
        while let Some(nth) = self.barriers.closed.iter().position(holds_them) {
            self.open(nth);
        }
    }

    fn open(&mut self, nth: usize) {
        let barrier = self.barriers.closed.swap_remove(nth);
        let clock = self.history_at(&barrier);
        let warps = self.warps.iter_mut().zip(barrier.waiting);
        for (warp, lanes) in warps.filter(|&(_, lanes)| lanes != 0) {
            warp.advance(lanes, clock.clone());
            warp.exchange.absorb(&barrier.exchange);
            warp.waiting &= !lanes;
            warp.just_fenced &= !lanes;
            warp.electing = 0;
        }
        if barrier.threads == 0 {
            self.note_absences(&barrier);
        }
        self.now += 1;
    }

    /// All that happens before the threads that pass `barrier`.
    fn history_at(&mut self, barrier: &Barrier) -> Clock {
        let warps = || self.warps.iter().zip(barrier.waiting).filter(|&(_, lanes)| lanes != 0);
        let mut clock = barrier.passed_on.clone();
        warps().for_each(|(warp, lanes)| clock.absorb(&warp.joint_clock(lanes)));
        let mut all = self.warps.iter().zip(barrier.waiting);
        if all.all(|(warp, lanes)| (warp.live | warp.unsettled) & !lanes == 0) {
            clock.own_block = BlockTimes::up_to(self.now);
            self.settle();
        } else {
            let waiting = barrier.waiting.into_iter().enumerate().filter(|it| it.1 != 0);
            waiting.for_each(|(warp, lanes)| clock.own_block.add(warp, lanes, self.now));
        }
        clock
    }

    fn note_absences(&mut self, barrier: &Barrier) {
        self.barriers.endings.iter_mut().for_each(|it| _ = it.missed.get_or_insert(barrier.first));
        for (index, waiting) in barrier.waiting.into_iter().enumerate().take(self.warps.len()) {
            let sites = std::mem::take(&mut self.warps[index].latest_sites);
            // The GPU may count a partial warp as arrived, while its other lanes run past the barrier.
            if let Some(lane) =
                lanes_of(self.warps[index].live & !waiting).find(|&it| sites[it] != 0)
            {
                let absent = Position { site: sites[lane], thread: (index * LANES + lane) as u32 };
                self.report_divergence(barrier.first, absent, false);
            }
        }
    }

    pub(super) fn exit(&mut self, Header { warp, lanes, .. }: Header) {
        self.warps[warp].live &= !lanes;
        let sites = self.warps[warp].latest_sites;
        for lane in lanes_of(lanes).filter(|&lane| sites[lane] != 0) {
            let access = Position { site: sites[lane], thread: (warp * LANES + lane) as u32 };
            match self.barriers.endings.iter().find(|it| it.access.site == access.site) {
                None => self.barriers.endings.push(Ending { access, missed: None }),
                Some(&Ending { access, missed: Some(barrier) }) => {
                    self.report_divergence(barrier, access, false);
                }
                Some(_) => {}
            }
        }
    }

    /// Whether the thread has exited, and the block has passed a barrier without it.
    pub(super) fn has_missed_barrier(&self, thread: usize) -> bool {
        let is_live = self.warps[thread / LANES].live >> (thread % LANES) & 1 == 1;
        !is_live && self.barriers.endings.iter().any(|it| it.missed.is_some())
    }

    fn report_divergence(&self, barrier: Position, other: Position, is_at_barrier: bool) {
        if let Some(mut outcome) =
            self.reports.first_of(Class::Divergence, [barrier.site, other.site])
        {
            let point = |it: Position| self.launch.shape.point(it.site, self.number, it.thread);
            let [barrier, other] = [barrier, other].map(point);
            outcome.add_divergence(Divergence { barrier, other, is_at_barrier });
        }
    }
}
