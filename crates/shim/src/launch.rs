//! Tells the command of launches, gives them substitutes, and fails those of blocked kernels.

use std::{cell::Cell, process, slice, sync::Arc};

use crate::{
    command,
    kernels::{self, Kernel},
    protocol::{NOT_PERMITTED, Notice, SUCCESS, Status},
    real::{self, Handle, checked, get, status_of},
    state::outermost,
    substitute::permit_original,
    tool::tool,
};

/// `CU_STREAM_PER_THREAD`, which names another stream in each thread.
pub const PER_THREAD_STREAM: Handle = 2;

/// Makes the call that launches `function` into `stream`. `forward` takes the function to launch.
#[inline]
pub fn launch(
    call: &str,
    function: Handle,
    stream: Handle,
    forward: impl Fn(Handle) -> Status,
) -> Status {
    match kernels::notable(function) {
        None => {
            tool().before_launch();
            forward(function)
        }
        Some(kernel) => launch_kernel(call, function, kernel, stream, &forward),
    }
}

fn launch_kernel(
    call: &str,
    function: Handle,
    kernel: Arc<Kernel>,
    stream: Handle,
    forward: &dyn Fn(Handle) -> Status,
) -> Status {
    let stream = stream_of(call, stream);
    let run = || {
        // A graph keeps the program's function until it is made executable.
        let Some(substitutes) = kernel.substitutes.as_ref().filter(|_| !is_capturing(stream))
        else {
            tool().before_launch();
            return checked(forward(function));
        };
        let context = || get(|it| real::cuStreamGetCtx(stream, it)).ok();
        let substitute = substitutes.get(call, function, context)?;
        tool().before_launch();
        let result = checked(forward(substitute.unwrap_or(function)));
        let (Some(_), Err(status)) = (substitute, result) else { return result };
        // If the program's own kernel fails too, the mistake is the program's.
        permit_original().or(result).and_then(|()| checked(forward(function)))?;
        substitutes.bypass(&format!("the driver did not launch it as rewritten (error {status})"))
    };
    let kernels = if kernel.is_quiet() { &[] } else { slice::from_ref(&kernel) };
    launch_notable(call, kernels, stream, &|| status_of(run()), &|| forward(function))
}

/// Makes an obsolete call that launches `functions`, with state that a substitute would lack.
pub fn launch_directly(
    call: &str,
    functions: &[Handle],
    stream: Handle,
    forward: impl Fn() -> Status,
) -> Status {
    let kernels: Vec<_> =
        functions.iter().filter_map(|&it| Some((it, kernels::notable(it)?))).collect();
    let run = || {
        for (function, kernel) in &kernels {
            if let Some(substitutes) = &kernel.substitutes
                && substitutes.get(call, *function, || None)?.is_some()
            {
                substitutes.bypass(&format!("{call} needs `--rewrite at-load`"))?;
            }
        }
        tool().before_launch();
        checked(forward())
    };
    let notable = kernels.iter().map(|(_, kernel)| kernel.clone()).filter(|it| !it.is_quiet());
    launch_notable(call, &notable.collect::<Vec<_>>(), stream, &|| status_of(run()), &forward)
}

/// Launches `kernels` with `run` and tells the command, or fails if one is blocked. Where the driver
/// has re-entered us from within such a launch, this only calls `forward`.
pub fn launch_notable(
    call: &str,
    kernels: &[Arc<Kernel>],
    stream: Handle,
    run: &dyn Fn() -> Status,
    forward: &dyn Fn() -> Status,
) -> Status {
    thread_local!(static LAUNCHING: Cell<bool> = const { Cell::new(false) });
    let watch = || {
        if kernels.iter().any(|kernel| kernel.blocked) {
            kernels.iter().filter(|kernel| kernel.blocked).for_each(|kernel| tell(call, kernel));
            return NOT_PERMITTED;
        }
        let status = run();
        // A captured launch runs, and is told, when its graph is launched.
        if status == SUCCESS && !kernels.is_empty() && !is_capturing(stream_of(call, stream)) {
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

/// `stream` as any other call would name it: to a `_ptsz` call, null is the thread's own stream.
pub fn stream_of(call: &str, stream: Handle) -> Handle {
    if stream == 0 && call.ends_with("_ptsz") { PER_THREAD_STREAM } else { stream }
}

/// Whether work that goes into `stream` is put in a graph, and does not run now.
pub fn is_capturing(stream: Handle) -> bool {
    const ACTIVE: u32 = 1;
    stream != 0 && get(|it| real::cuStreamIsCapturing(stream, it)) == Ok(ACTIVE)
}
