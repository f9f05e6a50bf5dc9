//! Drains a trace's rings on all cores, and hands each record to its block.

use std::{
    num::NonZero,
    sync::{
        Mutex,
        atomic::{
            AtomicU32,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    thread,
    time::Duration,
};

use rustc_hash::FxHashMap;
use sass_trace::{Kind, RING_BYTES, RING_UNITS, RINGS, UNIT_BYTES, ring};

use crate::{
    Gap, LANES, Outcome,
    block::Block,
    launch::{Launches, Reports},
    record::{HEADER_WORDS, Header, Record},
};

const UNIT_WORDS: usize = UNIT_BYTES as usize / 4;
/// The most operands that one lane has in a record.
const MOST_OPERANDS: usize = 4;
/// How many records are read before the room that they took is given back.
const BATCH: usize = 512;
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// Reads `trace` until `has_ended` says that no more will be written, and all is read.
///
/// `budget` is the most bytes that the shadow of global memory may take.
pub fn analyse(trace: &[AtomicU32], budget: usize, has_ended: impl Fn() -> bool + Sync) -> Outcome {
    let (launches, reports) = (Launches::new(budget), Reports::default());
    let rings = trace.chunks_exact(RING_BYTES as usize / 4);
    let readers = Vec::from_iter(rings.map(|it| Mutex::new(Reader::new(it, &launches, &reports))));
    // One core is left to the program, which spins while it waits for its kernel.
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let workers = (cores - 1).clamp(1, RINGS as usize);
    thread::scope(|scope| {
        for nth in 0..workers {
            let (readers, has_ended) = (&readers, &has_ended);
            scope.spawn(move || work(readers, nth * readers.len() / workers, has_ended));
        }
    });
    readers.into_iter().flat_map(Mutex::into_inner).for_each(Reader::finish);
    reports.into_outcome()
}

/// Goes round the rings from `first`, and passes by those that another worker is at.
fn work(readers: &[Mutex<Reader>], first: usize, has_ended: impl Fn() -> bool) {
    let (mut pause, mut is_last_round) = (SHORTEST_PAUSE, false);
    loop {
        let round = readers[first..].iter().chain(&readers[..first]);
        let records: usize = round.filter_map(|it| Some(it.try_lock().ok()?.read_some())).sum();
        if records > 0 {
            pause = SHORTEST_PAUSE;
        } else if is_last_round {
            return;
        } else if has_ended() {
            is_last_round = true;
        } else {
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

struct Reader<'a> {
    ring: &'a [AtomicU32],
    tail: u32,
    launches: &'a Launches,
    reports: &'a Reports,
    /// Those that are running, by launch and number.
    blocks: FxHashMap<(u32, u32), Box<Block<'a>>>,
}

impl<'a> Reader<'a> {
    fn new(ring: &'a [AtomicU32], launches: &'a Launches, reports: &'a Reports) -> Self {
        Self { ring, tail: 0, launches, reports, blocks: FxHashMap::default() }
    }

    /// Returns how many records it has read, which is at most what the ring holds.
    fn read_some(&mut self) -> usize {
        let (mut operands, mut count) = ([0; LANES * MOST_OPERANDS], 0);
        let start = self.tail;
        while self.tail.wrapping_sub(start) < RING_UNITS
            && let Some(record) = self.take(&mut operands)
        {
            self.deliver(record);
            count += 1;
            if count % BATCH == 0 {
                self.give_back_room();
            }
        }
        if count > 0 {
            self.give_back_room();
        }
        count
    }

    fn give_back_room(&self) {
        self.ring[ring::TAIL as usize / 4].store(self.tail, Release);
    }

    /// Takes the next record out of the ring, if all of it has arrived.
    fn take<'b>(&mut self, buffer: &'b mut [u32]) -> Option<Record<'b>> {
        let place = ring::RECORDS + self.tail % RING_UNITS * UNIT_BYTES;
        let words = &self.ring[place as usize / 4..];
        if !has_arrived(&words[..HEADER_WORDS], HEADER_WORDS / 2) {
            return None;
        }
        let header = Header::new(std::array::from_fn(|nth| words[nth].load(Relaxed)));
        let Some(operands) = buffer.get_mut(..header.operand_count()) else {
            self.reports.add_gap(Gap::Damage);
            return None;
        };
        let words = &words[..HEADER_WORDS + operands.len()];
        if !has_arrived(&words[HEADER_WORDS..], header.event.words().max(1) as usize) {
            return None;
        }
        operands.iter_mut().zip(&words[HEADER_WORDS..]).for_each(|(to, it)| *to = it.load(Relaxed));
        words.iter().for_each(|word| word.store(0, Relaxed));
        self.tail = self.tail.wrapping_add(words.len().div_ceil(UNIT_WORDS) as u32);
        Some(Record { header, operands })
    }

    fn deliver(&mut self, record: Record) {
        let Header { launch, block: number, event, .. } = record.header;
        let Some(kind) = event.kind() else { return self.reports.add_gap(Gap::Damage) };
        if let Some(block) = self.blocks.get_mut(&(launch, number)) {
            block.step(kind, record);
            if kind == Kind::Exit && block.has_ended() {
                self.blocks.remove(&(launch, number));
            }
        } else if kind == Kind::Start {
            match self.launches.admit(record) {
                Some(it) => {
                    let block = Block::new(it, number, self.reports);
                    self.blocks.insert((launch, number), block.into());
                }
                None => self.reports.add_gap(Gap::Damage),
            }
        }
        // Any other record is of a function whose kernel has no probes, which is reported as such.
    }

    fn finish(self) {
        if self.ring[ring::OVERFLOWED as usize / 4].load(Relaxed) != 0 {
            self.reports.add_gap(Gap::Overflow);
        } else if !self.blocks.is_empty() {
            self.reports.add_gap(Gap::CutShort);
        }
    }
}

/// Whether each of the stores that write `words` has been made. One writes `width` of them.
fn has_arrived(words: &[AtomicU32], width: usize) -> bool {
    words.chunks_exact(width).all(|store| store[width - 1].load(Acquire) != 0)
}
