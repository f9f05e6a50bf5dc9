//! Tells the command of launches, and fails those of blocked kernels.

use std::{cell::Cell, process, sync::Arc};

use crate::{
    command,
    kernels::{self, Kernel},
    protocol::{NOT_PERMITTED, Notice, SUCCESS, Status},
    real::{self, Handle, get},
    state::outermost,
    tool::tool,
};

/// `CU_STREAM_PER_THREAD`, which names another stream in each thread.
pub const PER_THREAD_STREAM: Handle = 2;

/// Makes the call that launches `function` into `stream`.
#[inline]
pub fn launch(
    call: &str,
    function: Handle,
    stream: Handle,
    forward: impl Fn() -> Status,
) -> Status {
    tool().before_launch();
    match kernels::notable(function) {
        None => forward(),
        Some(kernel) => launch_notable(call, &[kernel], stream, &forward),
    }
}

/// Makes a call that launches `kernels`, of which the command wants to hear.
#[cold]
pub fn launch_notable(
    call: &str,
    kernels: &[Arc<Kernel>],
    stream: Handle,
    forward: &dyn Fn() -> Status,
) -> Status {
    thread_local!(static LAUNCHING: Cell<bool> = const { Cell::new(false) });
    let watch = || {
        if kernels.iter().any(|kernel| kernel.blocked) {
            kernels.iter().filter(|kernel| kernel.blocked).for_each(|kernel| tell(call, kernel));
            return NOT_PERMITTED;
        }
        let status = forward();
        // A captured launch runs, and is told, when its graph is launched.
        if status == SUCCESS && !is_capturing(stream_of(call, stream)) {
            kernels.iter().for_each(|kernel| tell(call, kernel));
        }
        status
    };
    outermost(&LAUNCHING, watch, forward)
}

fn tell(call: &str, kernel: &Kernel) {
    kernel.note_launch();
    command::tell(&Notice::Launch {
        pid: process::id(),
        call: call.into(),
        load: kernel.load,
        kernel: kernel.name.clone(),
        blocked: kernel.blocked,
    });
}

/// The handle by which any call knows the `stream` that `call` was given.
pub fn stream_of(call: &str, stream: Handle) -> Handle {
    if stream == 0 && call.ends_with("_ptsz") { PER_THREAD_STREAM } else { stream }
}

/// Whether work that goes into `stream` is put in a graph, and does not run now.
pub fn is_capturing(stream: Handle) -> bool {
    const ACTIVE: u32 = 1;
    stream != 0 && get(|it| real::cuStreamIsCapturing(stream, it)) == Ok(ACTIVE)
}
