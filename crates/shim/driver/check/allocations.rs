//! Follows the program's allocations and frees.
//!
//! Freed memory stays in quarantine for a while, so that no new allocation takes its addresses and
//! a late use is known for what it is.

use std::{
    collections::VecDeque,
    process,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{
    faults,
    table::{self, Allocation, Table},
    watching,
};
use crate::{
    command, gpus,
    launch::is_capturing,
    ledger::{self, Allocator},
    memory::{on_own_stream, outside_capture},
    names::Mode,
    protocol::{INVALID_VALUE, Notice, OUT_OF_MEMORY, SUCCESS, Status},
    real::{self, Handle, get},
};

/// Added to each allocation, so that a pointer just past one is never the start of the next.
const PADDING: usize = 4;
const MOST_BYTES_IN_QUARANTINE: u64 = 256 << 20;
const MOST_ALLOCATIONS_IN_QUARANTINE: usize = 4096;

/// Unlike the shim's other state, this stays locked while the driver copies it to the device.
struct Books {
    table: Table,
    /// The oldest first.
    quarantine: VecDeque<Held>,
    held_bytes: u64,
}

struct Held {
    allocation: Allocation,
    /// What tells that a stream-ordered free has been reached.
    event: Option<Handle>,
}

fn books() -> MutexGuard<'static, Books> {
    static BOOKS: Mutex<Books> =
        Mutex::new(Books { table: Table::new(), quarantine: VecDeque::new(), held_bytes: 0 });
    BOOKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One call of the program's that allocates.
pub struct Request {
    pub allocator: Allocator,
    pub size: usize,
    /// For a stream-ordered one.
    pub stream: Option<Handle>,
}

impl Request {
    /// `call` asks the driver for that many bytes, and `result` then tells where they are.
    pub fn make(self, call: impl Fn(usize) -> Status, result: impl Fn() -> u64) -> Status {
        let Self { allocator, size, stream } = self;
        let watch = || {
            let Some(padded) = size.checked_add(PADDING).filter(|_| size > 0) else {
                return call(size);
            };
            let mut status = call(padded);
            if status == OUT_OF_MEMORY {
                release_beyond(0);
                status = call(padded);
            }
            if status == SUCCESS && stream.is_some_and(is_capturing) {
                adopt(Allocator::Graph, &[(result(), size)]);
            } else if status == SUCCESS {
                adopt(allocator, &[(result(), size)]);
                poison(allocator, result(), size, stream);
            }
            status
        };
        watching(watch, || call(size))
    }
}

/// Under `--uninitialized`, fills new memory with what marks it as unwritten.
pub fn poison(allocator: Allocator, start: u64, size: usize, stream: Option<Handle>) {
    if command::settings().mode != Mode::CheckUninitialized {
        return;
    }
    let words = size.div_ceil(4);
    let fill = |stream| real::cuMemsetD32Async(start, ledger::POISON, words, stream);
    if allocator == Allocator::Pinned {
        // SAFETY: the driver has just made this host memory, with its padding, and aligned it.
        unsafe { std::slice::from_raw_parts_mut(start as *mut u32, words) }.fill(ledger::POISON);
    } else if let Err(status) = stream.map_or_else(|| on_own_stream(fill), fill) {
        faults::tell_of_gap("new memory could not be marked as unwritten", status);
    }
}

/// Enters memory that the program has come by, each range as its start and its size.
pub fn adopt(allocator: Allocator, ranges: &[(u64, usize)]) {
    let context = get(real::cuCtxGetCurrent).unwrap_or_default();
    let allocation = |&(start, size): &(u64, usize)| {
        let end = start.checked_add(size as u64).filter(|_| start != 0 && size != 0)?;
        Some(Allocation { start, end, allocator, is_freed: false, context })
    };
    if ranges.iter().any(|range| allocation(range).is_some()) {
        update(|books, stream| {
            ranges.iter().filter_map(allocation).try_for_each(|new| books.enter(new, stream))
        });
    }
}

/// Enters the address by which kernels reach host memory, where that is not the host's own.
pub fn adopt_device_view(start: u64, size: usize) {
    let view = get(|it| real::cuMemHostGetDevicePointer_v2(it, start, 0));
    if let Some(view) = view.ok().filter(|&view| view != start) {
        adopt(Allocator::Mapped, &[(view, size)]);
    }
}

/// Enters the whole allocation that holds `address`.
pub fn adopt_around(address: u64) {
    let mut size = 0;
    match get(|it| real::cuMemGetAddressRange_v2(it, &mut size, address)) {
        Ok(start) => adopt(Allocator::Mapped, &[(start, size)]),
        Err(status) => faults::tell_of_gap("imported memory has no known size", status),
    }
}

/// Drops what starts at `start`, with no quarantine.
pub fn forget(start: u64) {
    update(|books, stream| books.table.remove(start, stream));
}

fn update(change: impl FnOnce(&mut Books, Handle) -> Result<(), Status>) {
    if super::is_on()
        && let Err(status) = on_own_stream(|stream| change(&mut books(), stream))
    {
        faults::tell_of_gap("the ledger of allocations could not be written", status);
    }
}

impl Books {
    /// What `new` overlaps must have gone unseen, as with its context or its module.
    fn enter(&mut self, mut new: Allocation, stream: Handle) -> Result<(), Status> {
        let stale: Vec<_> = self.table.overlapping(new.start, new.end).collect();
        for old in
            stale.iter().filter(|old| [old.allocator, new.allocator] == [Allocator::Graph; 2])
        {
            (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
        }
        if let [old] = stale[..]
            && (old.start, old.end, old.state()) == (new.start, new.end, new.state())
        {
            return Ok(());
        }
        for old in stale {
            self.table.remove(old.start, stream)?;
            if old.is_freed {
                self.quarantine.retain(|held| held.allocation.start != old.start);
                self.held_bytes -= old.end - old.start;
            }
        }
        self.table.insert(new, stream)
    }
}

/// One call of the program's that frees.
pub struct Release {
    pub call: &'static str,
    pub address: u64,
    /// For a stream-ordered one.
    pub stream: Option<Handle>,
}

impl Release {
    pub fn make(&self, forward: impl Fn() -> Status) -> Status {
        let is_real = self.address != 0 && !self.stream.is_some_and(is_capturing);
        watching(|| if is_real { self.watch(&forward) } else { forward() }, &forward)
    }

    fn watch(&self, forward: &dyn Fn() -> Status) -> Status {
        use Allocator::{Device, Graph, Managed, Pinned, StreamOrdered, Variable};
        let found = books().table.holding(self.address);
        let is_for_host = self.call == "cuMemFreeHost";
        let suits = |allocator| match allocator {
            Pinned => is_for_host,
            Device | StreamOrdered => !is_for_host,
            Managed => !is_for_host && self.stream.is_none(),
            _ => false,
        };
        let status = match found {
            Some(it) if it.allocator == Graph => return forward(),
            Some(it) if it.is_freed || it.start != self.address || it.allocator == Variable => {
                INVALID_VALUE
            }
            Some(it) if suits(it.allocator) && outside_capture(|| self.hold(it)).is_ok() => {
                release_beyond(MOST_BYTES_IN_QUARANTINE);
                SUCCESS
            }
            // The driver is the judge of the rest.
            _ => {
                let status = forward();
                found.filter(|_| status == SUCCESS).inspect(|it| forget(it.start));
                status
            }
        };
        if status == INVALID_VALUE {
            command::tell(&Notice::BadFree {
                pid: process::id(),
                call: self.call.into(),
                address: self.address,
                start: found.map_or(0, |it| it.start),
                end: found.map_or(0, |it| it.end),
                state: found.map_or(0, |it| it.state()),
            });
        }
        status
    }

    /// Marks `allocation` as freed, once the work that may still use it is done.
    fn hold(&self, allocation: Allocation) -> Result<(), Status> {
        const WITHOUT_TIMING: u32 = 2;
        let mut event = None;
        let mut mark = |stream| {
            let mut books = books();
            // Two threads may free it at once.
            books.table.holding(allocation.start).filter(|it| !it.is_freed).ok_or(INVALID_VALUE)?;
            books.table.mark_freed(allocation.start, stream)?;
            if self.stream.is_some() {
                let reached = get(|it| real::cuEventCreate(it, WITHOUT_TIMING))?;
                event = real::cuEventRecord(reached, stream).map(|()| Some(reached))?;
            }
            books.held_bytes += allocation.end - allocation.start;
            books.quarantine.push_back(Held { allocation, event });
            Ok(())
        };
        match self.stream {
            Some(stream) => mark(stream),
            None => gpus::within(allocation.context, || {
                real::cuCtxSynchronize().and_then(|()| on_own_stream(mark))
            }),
        }
    }
}

/// Gives the driver what has been in quarantine for longest, until at most `bytes` are left.
fn release_beyond(bytes: u64) {
    let oldest = || {
        let mut books = books();
        let is_full =
            books.held_bytes > bytes || books.quarantine.len() > MOST_ALLOCATIONS_IN_QUARANTINE;
        let held = is_full.then(|| books.quarantine.pop_front())??;
        books.held_bytes -= held.allocation.end - held.allocation.start;
        Some(held)
    };
    for Held { allocation: Allocation { start, allocator, .. }, event } in
        std::iter::from_fn(oldest)
    {
        // The program was told long ago that this worked, and a failure only leaks the memory.
        let _ = outside_capture(|| {
            if let Some(event) = event {
                real::cuEventSynchronize(event).and(real::cuEventDestroy_v2(event))?;
            }
            forget(start);
            match allocator {
                Allocator::Pinned => real::cuMemFreeHost(start),
                _ => real::cuMemFree_v2(start),
            }
        });
    }
}

/// Makes a call that destroys a context, and with it memory that may be in quarantine.
pub fn end_context(forward: impl Fn() -> Status) -> Status {
    let watch = || {
        release_beyond(0);
        // With several GPUs, another context's heap may live on.
        if gpus::all().len() == 1 && get(real::cuCtxGetCurrent).is_ok_and(|it| it != 0) {
            let _ = real::cuCtxSynchronize().and_then(|()| on_own_stream(table::clear_heap));
        }
        forward()
    };
    watching(watch, &forward)
}
