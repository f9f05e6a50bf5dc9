//! Loads and stores. Each is checked against the buffer, the block's shared memory or the stack.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use sass_common::counted;
use sass_meaning::{AddressSpace, LANES};

use super::{Context, Warp, view};
use crate::{
    BadAccess, Cause, Lanes, Mask,
    device::{Buffer, BufferKind, LOCAL_WINDOW, SHARED_WINDOW, WINDOW, word_of},
    driver::TOP_OF_STACK,
    error::Stop,
    first, members,
    program::Bank,
    spread,
    step::{Access, Slot, Source},
};

/// The memory that a generic address is in, and its address there.
#[inline(always)]
pub(super) fn window_of(address: u64) -> (AddressSpace, u64) {
    match address - address % WINDOW {
        SHARED_WINDOW => (AddressSpace::Shared, address % WINDOW),
        LOCAL_WINDOW => (AddressSpace::Local, address % WINDOW),
        _ => (AddressSpace::Global, address),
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
    memory: AddressSpace,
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
        if let Some((buffer, indices)) = self.whole_words(access, lanes, context) {
            for nth in 0..count {
                let slot = self.slot(to + nth);
                match buffer {
                    Some(buffer) => gather(slot, &buffer.words[nth.into()..], &indices, |word| {
                        word.load(Relaxed)
                    }),
                    None => gather(slot, &context.shared[nth.into()..], &indices, |&word| word),
                }
                if lanes != Mask::MAX {
                    members(!lanes).for_each(|lane| slot[lane] = 0);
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
        if let Some((buffer, indices)) = self.whole_words(access, lanes, context)
            && buffer.is_none_or(|buffer| buffer.kind != BufferKind::ReadOnly)
        {
            for (nth, &source) in words.iter().enumerate() {
                let values = self.read(source);
                let stores =
                    members(lanes).map(|lane| (indices[lane] as usize + nth, values[lane]));
                match buffer {
                    Some(buffer) => {
                        stores.for_each(|(index, value)| buffer.words[index].store(value, Relaxed))
                    }
                    None => stores.for_each(|(index, value)| context.shared[index] = value),
                }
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
            memory: AddressSpace::Generic,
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

    /// The fast path, for when all `lanes` access aligned words within one buffer or within shared
    /// memory. It gives that buffer, or none for shared memory, and the index of each lane's first
    /// word. The other lanes get index zero.
    #[inline(always)]
    fn whole_words<'c>(
        &mut self,
        access: &Access<'_>,
        lanes: Mask,
        context: &Context<'c, '_>,
    ) -> Option<(Option<&'c Buffer>, Lanes)> {
        if access.bytes < 4 || lanes == 0 {
            return None;
        }
        let ([[spare_low, spare_high], ..], leader) = (&mut self.spare, first(lanes));
        let low = view(&self.slots, &self.uniforms, access.address[0], spare_low);
        let high = view(&self.slots, &self.uniforms, access.address[1], spare_high);
        // Offsets count from `base`, in the lower halves of addresses whose upper halves are all alike.
        let (buffer, base, allowed) = match access.memory {
            AddressSpace::Shared => (None, 0, context.program.setup.shared.clone()),
            AddressSpace::Global | AddressSpace::Generic => {
                let address = u64::from(low[leader]) | u64::from(high[leader]) << 32;
                let buffer = context.device.holding(address, access.bytes)?;
                let end = u32::try_from(buffer.address % (1 << 32) + buffer.len).ok()?;
                (Some(buffer), buffer.address as u32, buffer.address as u32..end)
            }
            AddressSpace::Local | AddressSpace::Constant(_) => return None,
        };
        let last = (allowed.end - allowed.start).checked_sub(access.bytes)?;
        let (mut indices, mut faults) = ([0; LANES], 0);
        for lane in 0..LANES {
            let is_outside = low[lane].wrapping_sub(allowed.start) > last;
            let fault =
                u32::from(is_outside) | low[lane] & (access.bytes - 1) | high[lane] ^ high[leader];
            faults |= fault & spread(lanes, lane);
            indices[lane] = (low[lane].wrapping_sub(base) / 4) & spread(lanes, lane);
        }
        (faults == 0).then_some((buffer, indices))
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

/// Inlined, this plain loop is taken apart into slower code.
#[inline(never)]
fn gather<W>(values: &mut Lanes, words: &[W], indices: &Lanes, read: impl Fn(&W) -> u32) {
    for (value, &index) in values.iter_mut().zip(indices) {
        *value = read(&words[index as usize]);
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
            AddressSpace::Generic => window_of(self.address),
            memory => (memory, self.address),
        };
        let (setup, bytes) = (context.program.setup, u64::from(self.bytes));
        let is_within =
            |start: u32, end: u32| address >= start.into() && address + bytes <= end.into();
        let spot = match memory {
            _ if address & (bytes - 1) != 0 => None,
            AddressSpace::Global | AddressSpace::Generic => {
                let known = buffer.filter(|buffer| buffer.holds(address, self.bytes));
                *buffer = known.or_else(|| context.device.holding(address, self.bytes));
                let allowed =
                    buffer.filter(|buffer| !self.writes || buffer.kind != BufferKind::ReadOnly);
                allowed.map(|buffer| {
                    Spot::Global(&buffer.words[(address - buffer.address) as usize / 4..])
                })
            }
            AddressSpace::Shared => is_within(setup.shared.start, setup.shared.end)
                .then_some(Spot::Shared(address as usize / 4)),
            AddressSpace::Local => is_within(TOP_OF_STACK - setup.stack_bytes, TOP_OF_STACK)
                .then(|| Spot::Local((TOP_OF_STACK as usize - 1 - address as usize) / 4)),
            AddressSpace::Constant(_) => {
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
            AddressSpace::Global | AddressSpace::Generic => match device.holding(address, bytes) {
                Some(buffer) => format!("is in {}, and can only be read", buffer.title()),
                None => device.describe_miss(address),
            },
            AddressSpace::Shared => {
                outside("the block's shared memory", setup.shared.start, setup.shared.len() as u32)
            }
            AddressSpace::Local => {
                outside("the thread's stack", TOP_OF_STACK - setup.stack_bytes, setup.stack_bytes)
            }
            AddressSpace::Constant(_) => outside("the bank", 0, bank.bytes.len() as u32),
        };
        Cause::Access(BadAccess { memory, address, bytes, writes, problem })
    }
}
