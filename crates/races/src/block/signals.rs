//! Order that passes through memory: fences with flags, locks and mbarriers.
//!
//! A write is recorded before it is made, and a read takes effect only at its lane's next record. So
//! a read finds all that was published by the write that it saw, and at worst a little more.

use sass_trace::{Flag, Kind, Strength};

use super::{Block, is_private};
use crate::{
    Mask,
    clock::{Clock, Times},
    lock,
    record::{Header, Record},
    warp::Poll,
};

/// Stands for the allocator's own lock, which orders an object's last use before its next life.
pub const HEAP: u64 = 0;
const WORD_BYTES: u32 = 4;

impl Block<'_> {
    pub(super) fn fence(&mut self, index: usize, lanes: Mask, scope: Strength) {
        self.acquire(index, lanes, scope);
        let warp = &mut self.warps[index];
        warp.just_fenced |= lanes;
        let history = warp.history(warp.represented_by(lanes), self.now);
        warp.released_to_block.absorb(&history);
        let mut fences = lock(&self.launch.fences);
        let latest = fences.entry(self.number).or_default();
        if scope == Strength::Block {
            latest.block = self.now;
        } else {
            latest.gpu = self.now;
            warp.exchange.released.absorb(&history.export(self.number));
        }
    }

    pub(super) fn acquire(&mut self, warp: usize, lanes: Mask, scope: Strength) {
        let warp = &mut self.warps[warp];
        let mut seen = warp.seen_in_block.clone();
        if scope > Strength::Block {
            self.has_acquired = true;
            seen.absorb(&Clock::import(&warp.exchange.seen, self.number));
        }
        warp.learn(warp.represented_by(lanes), &seen);
    }

    /// Follows what an access may publish or find.
    pub(super) fn communicate(&mut self, kind: Kind, record: Record) {
        let Header { warp, event, .. } = record.header;
        // Any load of shared memory may be a strong one.
        let is_unmarked = kind == Kind::Read && !event.has(Flag::IsWide);
        let strength = if is_unmarked { Strength::Presumed } else { event.strength() };
        if strength == Strength::Weak {
            return;
        }
        for (lanes, word) in self.words_of(record) {
            if kind != Kind::Read {
                self.publish(warp, word, strength);
            }
            if kind == Kind::Read || event.has(Flag::HasResult) {
                let acquires = event.has(Flag::DrawsTicket);
                self.warps[warp].polls.push(Poll { lanes, word, strength, acquires });
            }
        }
    }

    /// The words that a record touches, with their lanes. Neighbours that touch the same are joined.
    fn words_of(&self, record: Record) -> Vec<(Mask, u64)> {
        let mut firsts = Vec::<(Mask, u64)>::new();
        for part in record.lane_accesses() {
            let word = self.locate(part.address) & !u64::from(WORD_BYTES - 1);
            match firsts.last_mut() {
                Some((lanes, last)) if *last == word => *lanes |= 1 << part.lane,
                _ => firsts.push((1 << part.lane, word)),
            }
        }
        let offsets = (0..u64::from(record.header.event.bytes())).step_by(WORD_BYTES as usize);
        offsets.flat_map(|by| firsts.iter().map(move |&(lanes, it)| (lanes, it + by))).collect()
    }

    /// Whether a strong access to `word` can synchronize with other blocks.
    fn reaches_grid(&self, word: u64, strength: Strength) -> bool {
        self.launch.is_ordered && strength > Strength::Block && !is_private(word)
    }

    fn publish(&mut self, warp: usize, word: u64, strength: Strength) {
        let reaches_grid = self.reaches_grid(word, strength);
        let warp = &self.warps[warp];
        if !warp.released_to_block.is_empty() {
            self.signals.entry(word).or_default().absorb(&warp.released_to_block);
        }
        if reaches_grid && !warp.exchange.released.is_empty() {
            lock(&self.launch.signals).entry(word).or_default().absorb(&warp.exchange.released);
        }
    }

    /// The reads of `lanes` have been made. Those of other lanes may have been, so they count too.
    pub(super) fn end_polls(&mut self, index: usize, lanes: Mask) {
        let mut polls = std::mem::take(&mut self.warps[index].polls);
        for poll in &mut polls {
            let reaches_grid = self.reaches_grid(poll.word, poll.strength);
            let warp = &mut self.warps[index];
            if poll.acquires {
                let lanes = warp.represented_by(poll.lanes);
                self.receive_within(index, lanes, poll.word, reaches_grid);
            } else {
                self.signals.get(&poll.word).inspect(|it| warp.seen_in_block.absorb(it));
                if reaches_grid && let Some(it) = lock(&self.launch.signals).get(&poll.word) {
                    warp.exchange.seen.absorb(it);
                }
            }
            poll.lanes &= !lanes;
        }
        polls.retain(|poll| poll.lanes != 0);
        self.warps[index].polls = polls;
    }

    pub(super) fn allocate(&mut self, warp: usize, lanes: Mask) {
        let poll = Poll { lanes, word: HEAP, strength: Strength::Gpu, acquires: true };
        self.warps[warp].polls.push(poll);
    }

    pub(super) fn signal_mbarriers(&mut self, record: Record) {
        for (lanes, word) in self.words_of(record) {
            self.signal(record.header.warp, lanes, word);
        }
    }

    pub(super) fn await_mbarriers(&mut self, record: Record) {
        for (lanes, word) in self.words_of(record) {
            self.receive(record.header.warp, lanes, word);
        }
    }

    /// Releases and publishes in one step.
    pub(super) fn signal(&mut self, warp: usize, lanes: Mask, word: u64) {
        self.warps[warp].just_fenced &= !lanes;
        let warp = &self.warps[warp];
        let history = warp.history(warp.represented_by(lanes), self.now);
        if self.reaches_grid(word, Strength::Gpu) {
            let history = history.export(self.number);
            lock(&self.launch.signals).entry(word).or_default().absorb(&history);
        } else {
            self.signals.entry(word).or_default().absorb(&history);
        }
    }

    /// Finds and acquires in one step.
    pub(super) fn receive(&mut self, warp: usize, lanes: Mask, word: u64) {
        self.receive_within(warp, lanes, word, self.reaches_grid(word, Strength::Gpu));
    }

    fn receive_within(&mut self, warp: usize, lanes: Mask, word: u64, reaches_grid: bool) {
        let warp = &mut self.warps[warp];
        self.signals.get(&word).inspect(|it| warp.learn(lanes, it));
        if reaches_grid && let Some(it) = lock(&self.launch.signals).get(&word) {
            warp.learn(lanes, &Clock::import(it, self.number));
        }
    }
}
