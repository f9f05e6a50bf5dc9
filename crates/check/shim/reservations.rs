//! Enters reserved address ranges in the ledger.
//!
//! A program grows a buffer by reserving the addresses right after it, so each run of adjacent
//! reservations is one allocation.

use std::{collections::BTreeMap, sync::Mutex};

use sass_pass_sdk::ledger::Allocator;

use crate::{lock, table, table::Allocation};

/// The end of each reservation, by its start.
static RESERVATIONS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub fn reserved(start: u64, size: usize) {
    let mut reservations = lock(&RESERVATIONS);
    reservations.insert(start, start + size as u64);
    enter_runs(&reservations, start, start + size as u64);
}

pub fn freed(start: u64) {
    let mut reservations = lock(&RESERVATIONS);
    if let Some(end) = reservations.remove(&start) {
        enter_runs(&reservations, start, end);
    }
}

/// Enters anew the runs that touch the range that has just come or gone.
fn enter_runs(reservations: &BTreeMap<u64, u64>, start: u64, end: u64) {
    let all: Vec<_> = reservations.iter().map(|(&start, &end)| start..end).collect();
    let runs =
        all.chunk_by(|a, b| a.end == b.start).map(|run| run[0].start..run[run.len() - 1].end);
    let touching = runs.filter(|run| run.start <= end && start <= run.end);
    let new: Vec<_> = touching.map(|run| Allocation::new(Allocator::Mapped, run)).collect();
    let whole = new.iter().fold(start..end, |it, run| it.start.min(run.start)..it.end.max(run.end));
    table::update(|table, stream| table.replace(whole, &new, stream));
}
