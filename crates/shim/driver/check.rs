//! What the shim does under `sass2mlir check`: it keeps the ledger, and hands in its faults.

pub mod allocations;
pub mod captures;
pub mod faults;
mod heap;
pub mod quarantine;
pub mod reservations;
mod table;
pub mod variables;

use std::{
    cell::Cell,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::{
    command,
    protocol::Status,
    real::{self, Device, Handle, get},
    state::outermost,
};

pub fn is_on() -> bool {
    command::settings().mode.checks()
}

#[inline]
pub fn before_launch() {
    if is_on()
        && let Ok(context @ 1..) = get(real::cuCtxGetCurrent)
    {
        heap::note_launch(context);
        variables::enter_libraries(context);
    }
}

/// Makes a call that destroys `context`, and with it memory that the ledger may list.
pub fn destroy_context(context: Handle, forward: impl Fn() -> Status) -> Status {
    let watch = || {
        captures::forget_context(context);
        quarantine::release_context(context);
        heap::forget_context(context);
        forward()
    };
    watching(watch, &forward)
}

/// Makes a call that destroys the primary context of `device`, if it has one.
pub fn reset_device(device: Device, forward: impl Fn() -> Status) -> Status {
    // To retain a context is the only way to its handle, but would make one where there is none.
    let is_inactive = || get(|it| real::cuDevicePrimaryCtxGetState(device, &mut 0, it)) == Ok(0);
    if is_on()
        && !is_inactive()
        && let Ok(context) = get(|it| real::cuDevicePrimaryCtxRetain(it, device))
    {
        let _ = real::cuDevicePrimaryCtxRelease_v2(device);
        return destroy_context(context, forward);
    }
    forward()
}

/// Runs `watch` under `check`, and otherwise `forward`.
fn watching(watch: impl FnOnce() -> Status, forward: impl FnOnce() -> Status) -> Status {
    thread_local!(static WATCHING: Cell<bool> = const { Cell::new(false) });
    if is_on() { outermost(&WATCHING, watch, forward) } else { forward() }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
