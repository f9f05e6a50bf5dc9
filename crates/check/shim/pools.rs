//! Enters the slices of a program's own pools in the ledger.
//!
//! A pool is a hole in the allocation that it was made of, and only its slices may be accessed.

use std::{ops::Range, sync::Mutex};

use sass_pass_sdk::ledger::Allocator;
use sass_shim::{
    gpus,
    protocol::Status,
    real::{self, Handle},
};

use crate::{
    captures::unless_capturing,
    faults, lock,
    table::{self, Allocation, Table, table},
};

/// In the order of their opening, so that a nested pool comes after the one around it.
static POOLS: Mutex<Vec<Pool>> = Mutex::new(Vec::new());

#[derive(Clone)]
struct Pool {
    range: Range<u64>,
    /// The allocation or slice that it is part of, as that was with no hole in it.
    whole: Allocation,
}

/// Returns whether `range` is within one live allocation, and is now a pool.
pub fn open(range: Range<u64>) -> bool {
    let holds_all = |it: &Allocation| !it.is_freed && range.end <= it.end && !range.is_empty();
    let Some(piece) = table().holding(range.start).filter(holds_all) else { return false };
    let mut pools = lock(&POOLS);
    let whole = pools.iter().map(|it| it.whole).rfind(|whole| is_piece_of(&piece, whole));
    let rest = [Allocation { end: range.start, ..piece }, Allocation { start: range.end, ..piece }];
    let rest: Vec<_> = rest.into_iter().filter(|it| it.start < it.end).collect();
    let is_open = when_idle(piece.context, |table, it| table.replace(range.clone(), &rest, it));
    pools.extend(is_open.then(|| Pool { range, whole: whole.unwrap_or(piece) }));
    is_open
}

/// Gives the pool at `start` back to its allocation.
pub fn close(start: u64) {
    let mut pools = lock(&POOLS);
    let Some(index) = pools.iter().rposition(|it| it.range.start == start) else { return };
    let Pool { range, whole } = pools.remove(index);
    pools.extract_if(index.., |inner| range.contains(&inner.range.start)).for_each(drop);
    table::update(|table, stream| {
        let piece = |address| table.holding(address).filter(|it| is_piece_of(it, &whole));
        let start = piece(range.start - 1).map_or(range.start, |it| it.start);
        let end = piece(range.end).map_or(range.end, |it| it.end);
        table.replace(start..end, &[Allocation { start, end, ..whole }], stream)
    });
}

/// Frees all the slices of the pool at `start`.
pub fn reset(start: u64) {
    let pool = lock(&POOLS).iter().rfind(|it| it.range.start == start).cloned();
    if let Some(Pool { range, whole }) = pool {
        when_idle(whole.context, |table, stream| {
            let slices: Vec<_> = table.overlapping(range.start, range.end).collect();
            slices.iter().try_for_each(|slice| table.mark_freed(slice.start, stream))
        });
    }
}

/// Closes the pools in the allocation at `start`, which the program is about to free.
pub fn freeing(start: u64) {
    let is_in_it = |it: &&Pool| it.whole.start == start && it.whole.allocator != Allocator::Slice;
    let first = || lock(&POOLS).iter().find(is_in_it).map(|it| it.range.start);
    std::iter::from_fn(first).for_each(close);
}

pub fn add_slice(range: Range<u64>) {
    let is_inside = |it: &Pool| it.range.start <= range.start && range.end <= it.range.end;
    if range.is_empty() || !lock(&POOLS).iter().any(is_inside) {
        return;
    }
    // A live slice that overlaps the new one was freed during a capture, and its graph may still use
    // it. So the two are merged.
    let live = |it: &Allocation| !it.is_freed;
    table::update(|table, stream| {
        let others = table.overlapping(range.start, range.end).filter(live);
        let all =
            others.fold(range.clone(), |all, it| all.start.min(it.start)..all.end.max(it.end));
        table.replace(all.clone(), &[Allocation::new(Allocator::Slice, all)], stream)
    });
}

pub fn resize_slice(range: Range<u64>) {
    let Some(old) = live_slice(range.start) else { return };
    let new = Allocation { end: range.end.max(range.start + 1), ..old };
    let resize = |table: &mut Table, stream| table.replace(new.start..new.end, &[new], stream);
    if new.end < old.end { _ = when_idle(old.context, resize) } else { table::update(resize) }
}

pub fn free_slice(start: u64) {
    if let Some(slice) = live_slice(start) {
        when_idle(slice.context, |table, stream| table.mark_freed(start, stream));
    }
}

fn live_slice(start: u64) -> Option<Allocation> {
    table().holding(start).filter(|it| (it.start, it.state()) == (start, Allocator::Slice as u32))
}

fn is_piece_of(piece: &Allocation, whole: &Allocation) -> bool {
    piece.state() == whole.state() && whole.start <= piece.start && piece.end <= whole.end
}

/// Takes memory away once the kernels that were launched before have finished with it. During a
/// capture nothing may wait, so the memory stays, and this returns false.
fn when_idle(
    context: Handle,
    change: impl FnOnce(&mut Table, Handle) -> Result<(), Status>,
) -> bool {
    let waited = unless_capturing(|| gpus::within(context, real::cuCtxSynchronize));
    if let Some(Err(status)) = waited {
        faults::tell_of_gap("the kernels that use a pool could not be waited for", status);
    }
    waited.map(|_| table::update(change)).is_some()
}
