//! Forgets what a context held, before it is destroyed.

use sass_shim::{
    protocol::Status,
    real::{self, Device, Handle, get},
};

use crate::{captures, heap, quarantine, watching};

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
    if !is_inactive()
        && let Ok(context) = get(|it| real::cuDevicePrimaryCtxRetain(it, device))
    {
        let _ = real::cuDevicePrimaryCtxRelease_v2(device);
        return destroy_context(context, forward);
    }
    forward()
}
