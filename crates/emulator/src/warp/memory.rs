//! Loads and stores. Each is checked against the buffer, the block's shared memory or the stack.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use sass_common::counted;
use sass_meaning::{LANES, Memory};

use super::{Context, Warp};
use crate::{
    BadAccess, Cause, Mask,
    device::{Buffer, BufferKind, LOCAL_WINDOW, SHARED_WINDOW, WINDOW, word_of},
    driver::TOP_OF_STACK,
    error::Stop,
    members,
    program::Bank,
    step::{Access, Slot, Source},
};

/// The memory that a generic address is in, and its address there.
#[inline(always)]
pub(super) fn window_of(address: u64) -> (Memory, u64) {
    match address - address % WINDOW {
        SHARED_WINDOW => (Memory::Shared, address % WINDOW),
        LOCAL_WINDOW => (Memory::Local, address % WINDOW),
        _ => (Memory::Global, address),
    }
}

/// The first word that one lane accesses. All its words are known to be there.
#[derive(Clone, Copy)]
enum Spot<'m> {
    Global(&'m [AtomicU32]),
    Shared(usize),
    /// How many words of the stack lie above it.
    Local(usize),
    Constant(&'m [u8]),
}

/// One lane's access.
#[derive(Clone, Copy)]
struct Request<'m> {
    memory: Memory,
    bank: &'m Bank<'m>,
    address: u64,
    bytes: u32,
    writes: bool,
}

impl Warp {
    #[inline(always)]
    pub(super) fn load(
        &mut self,
        access: &Access<'_>,
        to: Slot,
        lanes: Mask,
        context: &Context<'_, '_>,
    ) -> Result<(), Stop> {
        let (lanes, count) = (lanes & self.truths(access.when), access.bytes.div_ceil(4) as Slot);
        if let Some(indices) = self.shared_words(access, lanes, context) {
            for nth in 0..count {
                let (words, slot) = (&context.shared[nth.into()..], self.slot(to + nth));
                for lane in 0..LANES {
                    slot[lane] = words[indices[lane] as usize];
                }
            }
            return Ok(());
        }
        let (addresses, mut buffer) = (self.read_long(access.address), None);
        (0..count).for_each(|nth| *self.slot(to + nth) = [0; _]);
        for lane in members(lanes) {
            let request = Request::new(access, addresses[lane], false);
            let spot = request.locate(context, &mut buffer).map_err(|cause| (cause, lane))?;
            for nth in 0..count {
                self.slot(to + nth)[lane] = self.get(spot, request, nth.into(), lane, context);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store(
        &mut self,
        access: &Access<'_>,
        words: &[Source],
        lanes: Mask,
        context: &mut Context<'_, '_>,
    ) -> Result<(), Stop> {
        let lanes = lanes & self.truths(access.when);
        if let Some(indices) = self.shared_words(access, lanes, context) {
            for (nth, &source) in words.iter().enumerate() {
                let values = self.read(source);
                members(lanes)
                    .for_each(|lane| context.shared[indices[lane] as usize + nth] = values[lane]);
            }
            return Ok(());
        }
        let (addresses, mut buffer) = (self.read_long(access.address), None);
        for (nth, &source) in words.iter().enumerate() {
            let values = self.read(source);
            for lane in members(lanes) {
                let request = Request::new(access, addresses[lane], true);
                let spot = request.locate(context, &mut buffer).map_err(|cause| (cause, lane))?;
                let (shift, mask) = request.part();
                let merge = |old: u32| old & !(mask << shift) | (values[lane] & mask) << shift;
                match spot {
                    Spot::Global(cells) if mask == u32::MAX => {
                        cells[nth].store(values[lane], Relaxed)
                    }
                    // Another block may be writing the word's other bytes.
                    Spot::Global(cells) => {
                        cells[0].update(Relaxed, Relaxed, merge);
                    }
                    Spot::Shared(first) => {
                        context.shared[first + nth] = merge(context.shared[first + nth])
                    }
                    Spot::Local(depth) => {
                        self.stack.resize(self.stack.len().max(depth + 1), [0; _]);
                        self.stack[depth - nth][lane] = merge(self.stack[depth - nth][lane]);
                    }
                    Spot::Constant(_) => unreachable!("a write is never located in a bank"),
                }
            }
        }
        Ok(())
    }

    /// Puts `word` in all that one lane has written below `address` on its stack.
    pub fn clobber_stack_below(&mut self, address: u32, lane: usize, word: u32) {
        let above = TOP_OF_STACK.saturating_sub(address) as usize / 4;
        self.stack.iter_mut().skip(above).for_each(|words| words[lane] = word);
    }

    /// Up to eight bytes at a generic address, as one lane sees them.
    pub fn peek(
        &self,
        address: u64,
        bytes: u32,
        lane: usize,
        context: &Context<'_, '_>,
    ) -> Result<u64, Cause> {
        let request = Request {
            memory: Memory::Generic,
            bank: &Bank::default(),
            address,
            bytes,
            writes: false,
        };
        let spot = request.locate(context, &mut None)?;
        let words =
            (0..bytes.div_ceil(4) as usize).map(|nth| self.get(spot, request, nth, lane, context));
        Ok(words.rev().fold(0, |whole, word| whole << 32 | u64::from(word)))
    }

    /// The index of each lane's first word, where all of the warp soundly accesses whole words of
    /// shared memory. That is most accesses of a tuned kernel, and is checked for all lanes at once.
    #[inline(always)]
    fn shared_words(
        &self,
        access: &Access<'_>,
        lanes: Mask,
        context: &Context<'_, '_>,
    ) -> Option<crate::Lanes> {
        if access.memory != Memory::Shared || access.bytes < 4 || lanes != Mask::MAX {
            return None;
        }
        let (mut addresses, allowed) =
            (self.read(access.address[0]), &context.program.setup.shared);
        let (mut farthest, mut any_bits) = (0, 0);
        for address in &mut addresses {
            farthest = address.wrapping_sub(allowed.start).max(farthest);
            any_bits |= *address;
            *address /= 4;
        }
        let last = (allowed.end - allowed.start).checked_sub(access.bytes)?;
        (farthest <= last && any_bits & (access.bytes - 1) == 0).then_some(addresses)
    }

    #[inline(always)]
    fn get(
        &self,
        spot: Spot<'_>,
        request: Request<'_>,
        nth: usize,
        lane: usize,
        context: &Context<'_, '_>,
    ) -> u32 {
        let word = match spot {
            Spot::Global(cells) => cells[nth].load(Relaxed),
            Spot::Shared(first) => context.shared[first + nth],
            Spot::Local(depth) => self.stack.get(depth - nth).map_or(0, |words| words[lane]),
            Spot::Constant(bytes) => return bytes.chunks(4).nth(nth).map_or(0, word_of),
        };
        let (shift, mask) = request.part();
        word >> shift & mask
    }
}

impl<'m> Request<'m> {
    #[inline(always)]
    fn new(access: &'m Access<'m>, address: u64, writes: bool) -> Self {
        Self { memory: access.memory, bank: &access.bank, address, bytes: access.bytes, writes }
    }

    /// Where in its word the first byte lies, and the mask of as many bytes as it takes there.
    #[inline(always)]
    fn part(self) -> (u32, u32) {
        (8 * (self.address % 4) as u32, u32::MAX >> (32 - 8 * self.bytes.min(4)))
    }

    /// `buffer` is the one that the lane before found, which is nearly always this lane's too.
    #[inline(always)]
    fn locate<'c: 'm>(
        self,
        context: &Context<'c, '_>,
        buffer: &mut Option<&'c Buffer>,
    ) -> Result<Spot<'m>, Cause> {
        let (memory, address) = match self.memory {
            Memory::Generic => window_of(self.address),
            memory => (memory, self.address),
        };
        let (setup, bytes) = (context.program.setup, u64::from(self.bytes));
        let is_within =
            |start: u32, end: u32| address >= start.into() && address + bytes <= end.into();
        let spot = match memory {
            _ if address & (bytes - 1) != 0 => None,
            Memory::Global | Memory::Generic => {
                let known = buffer.filter(|buffer| buffer.holds(address, self.bytes));
                *buffer = known.or_else(|| context.device.holding(address, self.bytes));
                let allowed =
                    buffer.filter(|buffer| !self.writes || buffer.kind != BufferKind::ReadOnly);
                allowed.map(|buffer| {
                    Spot::Global(&buffer.words[(address - buffer.address) as usize / 4..])
                })
            }
            Memory::Shared => is_within(setup.shared.start, setup.shared.end)
                .then_some(Spot::Shared(address as usize / 4)),
            Memory::Local => is_within(TOP_OF_STACK - setup.stack_bytes, TOP_OF_STACK)
                .then(|| Spot::Local((TOP_OF_STACK as usize - 1 - address as usize) / 4)),
            Memory::Constant(_) => {
                let bytes =
                    self.bank.read(address as u32, self.bytes).map_err(Cause::UnknownConstant)?;
                bytes.filter(|_| !self.writes).map(Spot::Constant)
            }
        };
        spot.ok_or_else(|| Self { memory, address, ..self }.fault(context))
    }

    #[cold]
    fn fault(self, context: &Context<'_, '_>) -> Cause {
        let Self { memory, address, bytes, writes, bank } = self;
        let (setup, device) = (context.program.setup, context.device);
        let outside = |name: &str, start: u32, len: u32| {
            let offset = (address as u32).wrapping_sub(start).cast_signed();
            format!(
                "is outside {name}, which has {}: its offset is {offset}",
                counted(len as usize, "byte")
            )
        };
        let problem = match memory {
            _ if !address.is_multiple_of(bytes.into()) => "is misaligned".into(),
            Memory::Global | Memory::Generic => match device.holding(address, bytes) {
                Some(buffer) => format!("is in {}, and can only be read", buffer.title()),
                None => device.describe_miss(address),
            },
            Memory::Shared => {
                outside("the block's shared memory", setup.shared.start, setup.shared.len() as u32)
            }
            Memory::Local => {
                outside("the thread's stack", TOP_OF_STACK - setup.stack_bytes, setup.stack_bytes)
            }
            Memory::Constant(_) => outside("the bank", 0, bank.bytes.len() as u32),
        };
        Cause::Access(BadAccess { memory, address, bytes, writes, problem })
    }
}
