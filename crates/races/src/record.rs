//! One record of a trace.

use sass_trace::{Event, Flag, PRESENT, SHARED};

use crate::{Mask, WARPS, lanes_of};

pub const HEADER_WORDS: usize = 8;
/// The bits of a shared address that are an offset. Those above name a block of the cluster.
pub const SHARED_OFFSET: u64 = 0xff_ffff;
/// Where shared memory lies among all addresses.
pub const SHARED_WINDOW: u64 = (SHARED as u64) << u32::BITS;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// Tells its launch from any that runs at the same time.
    pub launch: u32,
    pub block: u32,
    pub site: u32,
    pub lanes: Mask,
    pub warp: usize,
    pub event: Event,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub header: Header,
    /// Those of each of its lanes in turn.
    pub operands: &'a [u32],
}

/// One lane's part of an access.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaneAccess {
    pub address: u64,
    /// A digest of what is written, if the event has one.
    pub value: u32,
    pub lane: u32,
}

impl Header {
    pub fn new([launch, block, site, lanes, _, _, warp, event]: [u32; HEADER_WORDS]) -> Self {
        Self { launch, block, site, lanes, warp: warp as usize % WARPS, event: Event(event) }
    }

    pub fn operand_count(&self) -> usize {
        (self.lanes.count_ones() * self.event.words()) as usize
    }
}

impl Record<'_> {
    /// Each lane, with its operands.
    pub fn by_lane(&self) -> impl Iterator<Item = (usize, &[u32])> {
        let words = self.header.event.words().max(1) as usize;
        lanes_of(self.header.lanes).zip(self.operands.chunks_exact(words))
    }

    /// An operand that all lanes agree on.
    pub fn operand(&self, nth: usize) -> u32 {
        self.operands.get(nth).map_or(0, |word| word & !PRESENT)
    }

    pub fn lane_accesses(&self) -> impl Iterator<Item = LaneAccess> {
        let event = self.header.event;
        self.by_lane().map(move |(lane, words)| {
            let address = match *words {
                [.., low, high] if event.has(Flag::IsWide) => {
                    u64::from(high & !PRESENT) << u32::BITS | u64::from(low)
                }
                _ => SHARED_WINDOW | u64::from(words[words.len() - 1] & !PRESENT),
            };
            let address = address & !u64::from(event.bytes() - 1);
            LaneAccess { address, value: words[0], lane: lane as u32 }
        })
    }
}
