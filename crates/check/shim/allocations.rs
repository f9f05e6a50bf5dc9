//! Follows the program's allocations and frees.

use sass_pass_sdk::ledger::Allocator;
use sass_shim::{
    command, is_capturing,
    memory::on_own_stream,
    protocol::{INVALID_VALUE, OUT_OF_MEMORY, SUCCESS, Status},
    real::{self, Handle, get},
};

use crate::{
    faults, pools, quarantine,
    table::{self, Allocation, Table, table},
    watching,
};

/// Added to each allocation, so that a pointer just past one is never the start of the next.
const PADDING: usize = 4;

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
                quarantine::empty();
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
    let poison = command::settings().argument;
    if poison == 0 {
        return;
    }
    let words = size.div_ceil(4);
    let fill = |stream| real::cuMemsetD32Async(start, poison, words, stream);
    if allocator == Allocator::Pinned {
        // SAFETY: the driver has just made this host memory, with its padding, and aligned it.
        unsafe { std::slice::from_raw_parts_mut(start as *mut u32, words) }.fill(poison);
    } else if let Err(status) = stream.map_or_else(|| on_own_stream(fill), fill) {
        faults::tell_of_gap("new memory could not be marked as unwritten", status);
    }
}

/// Enters memory that the program has come by, each range as its start and its size.
pub fn adopt(allocator: Allocator, ranges: &[(u64, usize)]) {
    let allocation = |&(start, size): &(u64, usize)| {
        let end = start.checked_add(size as u64).filter(|_| start != 0 && size != 0)?;
        Some(Allocation::new(allocator, start..end))
    };
    let new: Vec<_> = ranges.iter().filter_map(allocation).collect();
    if !new.is_empty() {
        table::update(|table, stream| new.iter().try_for_each(|&it| enter(table, it, stream)));
    }
}

/// Enters `new`, and drops what it overlaps: that was freed out of our sight, as with its context or
/// its module. Only the allocations of graphs may share addresses, and those are merged.
fn enter(table: &mut Table, mut new: Allocation, stream: Handle) -> Result<(), Status> {
    let stale: Vec<_> = table.overlapping(new.start, new.end).collect();
    for old in stale.iter().filter(|old| [old.allocator, new.allocator] == [Allocator::Graph; 2]) {
        (new.start, new.end) = (new.start.min(old.start), new.end.max(old.end));
    }
    if stale == [new] { Ok(()) } else { table.replace(new.start..new.end, &[new], stream) }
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

/// Whether `cuPointerGetAttribute` is to answer with `address` itself, where the driver has failed.
///
/// The driver knows a graph's allocation only once that graph has run. Triton asks for the device
/// pointer of each tensor that it passes, and so could not be captured with the stream-ordered
/// allocator that `check` gives PyTorch.
pub fn vouches_for(attribute: u32, address: u64) -> bool {
    const DEVICE_POINTER: u32 = 3;
    attribute == DEVICE_POINTER
        && table().holding(address).is_some_and(|it| it.allocator == Allocator::Graph)
}

/// Drops the allocation at `start`, with no quarantine.
pub fn forget(start: u64) {
    table::update(|table, stream| table.replace(start..start + 1, &[], stream));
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
        pools::freeing(self.address);
        let found = table().holding(self.address);
        let found = found
            .map(|it| Allocation { is_freed: it.is_freed || quarantine::is_deferred(&it), ..it });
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
            Some(it) if suits(it.allocator) && quarantine::hold(it, self.stream).is_ok() => SUCCESS,
            // The driver is the judge of the rest.
            _ => {
                let status = forward();
                found.filter(|_| status == SUCCESS).inspect(|it| forget(it.start));
                status
            }
        };
        if status == INVALID_VALUE {
            faults::tell_of_call(self.call, self.address, found, None);
        }
        status
    }
}
