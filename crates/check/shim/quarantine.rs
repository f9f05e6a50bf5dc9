//! Keeps freed memory from the driver for a while, so that no new allocation takes its addresses
//! and a late use is known for what it is.

use std::{collections::VecDeque, iter, mem, sync::Mutex};

use sass_pass_sdk::ledger::Allocator;
use sass_shim::{
    gpus,
    memory::{on_own_stream, outside_capture},
    protocol::{INVALID_VALUE, Status},
    real::{self, Handle, get},
};

use crate::{
    allocations,
    captures::unless_capturing,
    faults, lock,
    table::{Allocation, table},
};

const MOST_BYTES: u64 = 256 << 20;
const MOST_ALLOCATIONS: usize = 4096;

static QUARANTINE: Mutex<Quarantine> =
    Mutex::new(Quarantine { held: VecDeque::new(), bytes: 0, deferred: Vec::new() });

struct Quarantine {
    /// The oldest first.
    held: VecDeque<Held>,
    bytes: u64,
    /// Freed during a stream capture, when we could not wait for the kernels that may use them.
    deferred: Vec<Allocation>,
}

struct Held {
    allocation: Allocation,
    /// The context that was current when it was freed.
    context: Handle,
    /// Tells that the stream has reached a stream-ordered free.
    event: Option<Handle>,
}

/// Marks `allocation` as freed, after the work in `stream`, or with none, in its whole context.
pub fn hold(allocation: Allocation, stream: Option<Handle>) -> Result<(), Status> {
    let held = match stream {
        Some(stream) => Some(outside_capture(|| mark_freed(allocation, stream, true))),
        None => unless_capturing(|| mark_freed_when_idle(allocation)),
    };
    match held {
        Some(result) => result?,
        None => lock(&QUARANTINE).deferred.push(allocation),
    }
    catch_up();
    Ok(())
}

pub fn is_deferred(allocation: &Allocation) -> bool {
    lock(&QUARANTINE).deferred.contains(allocation)
}

/// Does what has to wait for the GPU, unless a stream capture forbids that for now.
pub fn catch_up() {
    release_beyond(MOST_BYTES);
}

/// Gives the driver all that it can have now.
pub fn empty() {
    release_beyond(0);
}

/// Gives the driver what `context` allocated or freed, since that is about to be destroyed.
pub fn release_context(context: Handle) {
    let is_its = |held: &Held| held.context == context || held.allocation.context == context;
    catch_up();
    let mut quarantine = lock(&QUARANTINE);
    let (its, others): (VecDeque<_>, _) = quarantine.held.drain(..).partition(is_its);
    quarantine.held = others;
    quarantine.bytes -= its.iter().map(Held::size).sum::<u64>();
    quarantine.deferred.retain(|allocation| allocation.context != context);
    drop(quarantine);
    // During a capture, the driver is left to free the memory along with its context.
    unless_capturing(|| its.into_iter().for_each(Held::release));
}

fn release_beyond(bytes: u64) {
    let oldest = || {
        let mut quarantine = lock(&QUARANTINE);
        let is_full = quarantine.bytes > bytes || quarantine.held.len() > MOST_ALLOCATIONS;
        let held = is_full.then(|| quarantine.held.pop_front())??;
        quarantine.bytes -= held.size();
        Some(held)
    };
    unless_capturing(|| {
        let deferred = mem::take(&mut lock(&QUARANTINE).deferred);
        if let Err(status) = deferred.into_iter().try_for_each(mark_freed_when_idle) {
            faults::tell_of_gap(
                "memory that was freed during a capture still counts as live",
                status,
            );
        }
        iter::from_fn(oldest).for_each(Held::release);
    });
}

fn mark_freed_when_idle(allocation: Allocation) -> Result<(), Status> {
    gpus::within(allocation.context, || {
        real::cuCtxSynchronize()?;
        on_own_stream(|stream| mark_freed(allocation, stream, false))
    })
}

fn mark_freed(allocation: Allocation, stream: Handle, is_ordered: bool) -> Result<(), Status> {
    const WITHOUT_TIMING: u32 = 2;
    let mut table = table();
    // Two threads may free it at once.
    table.holding(allocation.start).filter(|it| *it == allocation).ok_or(INVALID_VALUE)?;
    table.mark_freed(allocation.start, stream)?;
    drop(table);
    let event =
        is_ordered.then(|| get(|it| real::cuEventCreate(it, WITHOUT_TIMING))).transpose()?;
    event.into_iter().try_for_each(|event| real::cuEventRecord(event, stream))?;
    let context = gpus::current_context();
    let held = Held { allocation: Allocation { is_freed: true, ..allocation }, context, event };
    let mut quarantine = lock(&QUARANTINE);
    quarantine.bytes += held.size();
    quarantine.held.push_back(held);
    Ok(())
}

impl Held {
    fn size(&self) -> u64 {
        self.allocation.end - self.allocation.start
    }

    /// The program was told long ago that its free worked, and a failure only leaks the memory.
    fn release(self) {
        let Allocation { start, allocator, .. } = self.allocation;
        // If the driver has freed it out of our sight, the address may be another allocation's.
        if table().holding(start) != Some(self.allocation) {
            return;
        }
        let _ = gpus::within(self.context, || {
            if let Some(event) = self.event {
                real::cuEventSynchronize(event).and(real::cuEventDestroy_v2(event))?;
            }
            allocations::forget(start);
            match allocator {
                Allocator::Pinned => real::cuMemFreeHost(start),
                _ => real::cuMemFree_v2(start),
            }
        });
    }
}
