//! The GPUs that this process sees.

use crate::{
    protocol::{NO_BINARY_FOR_GPU, Status},
    real::{self, Device, Handle, get},
};

/// All of them; none if the driver will not say.
pub fn all() -> Vec<Device> {
    let count = get(real::cuDeviceGetCount).unwrap_or(0);
    (0..count).filter_map(|ordinal| get(|it| real::cuDeviceGet(it, ordinal)).ok()).collect()
}

/// The one of the current context.
pub fn current() -> Option<Device> {
    get(real::cuCtxGetDevice).ok()
}

/// The current context, or zero.
pub fn current_context() -> Handle {
    get(real::cuCtxGetCurrent).unwrap_or_default()
}

/// Tells `context` from any other. A reset keeps a context's handle, and changes this.
pub fn context_id(context: Handle) -> u64 {
    get(|it| real::cuCtxGetId(context, it)).unwrap_or(context as u64)
}

/// Ten times the major compute capability plus the minor one.
pub fn sm(device: Device) -> Option<u16> {
    const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
    const COMPUTE_CAPABILITY_MINOR: u32 = 76;
    let attribute = |which| get(|it| real::cuDeviceGetAttribute(it, which, device)).ok();
    let number = attribute(COMPUTE_CAPABILITY_MAJOR)? * 10 + attribute(COMPUTE_CAPABILITY_MINOR)?;
    number.try_into().ok().filter(|&number| number != 0)
}

/// Runs `work` in a context on a GPU that is `wanted`, since libraries are loaded without one.
pub fn in_context<T>(
    wanted: impl Fn(Device) -> bool,
    work: impl FnOnce() -> Result<T, Status>,
) -> Result<T, Status> {
    if current().is_some_and(&wanted) {
        return work();
    }
    let device = all().into_iter().find(|&device| wanted(device)).ok_or(NO_BINARY_FOR_GPU)?;
    in_primary_context(device, work)
}

/// Runs `work` in the primary context of `device`, which is made if need be.
pub fn in_primary_context<T>(device: Device, work: impl FnOnce() -> T) -> T {
    let Ok(context) = get(|it| real::cuDevicePrimaryCtxRetain(it, device)) else {
        // The work then fails with the driver's own words, if it needs a context at all.
        return work();
    };
    let result = within(context, work);
    let _ = real::cuDevicePrimaryCtxRelease_v2(device);
    result
}

/// Runs `work` in `context`, or in the current one if that is null or cannot be pushed.
pub fn within<T>(context: Handle, work: impl FnOnce() -> T) -> T {
    let is_another = context != 0 && get(real::cuCtxGetCurrent) != Ok(context);
    let is_pushed = is_another && real::cuCtxPushCurrent_v2(context).is_ok();
    let result = work();
    if is_pushed {
        let _ = get(real::cuCtxPopCurrent_v2);
    }
    result
}
