//! What the shim does under `sass2mlir check`: it keeps the ledger, and hands in its faults.

pub mod allocations;
pub mod faults;
mod table;
pub mod variables;

use std::cell::Cell;

use crate::{command, protocol::Status, state::outermost};

pub fn is_on() -> bool {
    command::settings().mode.checks()
}

/// Runs `watch` under `check`, and otherwise `forward`.
fn watching(watch: impl FnOnce() -> Status, forward: impl FnOnce() -> Status) -> Status {
    thread_local!(static WATCHING: Cell<bool> = const { Cell::new(false) });
    if is_on() { outermost(&WATCHING, watch, forward) } else { forward() }
}
