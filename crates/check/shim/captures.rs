//! Follows stream captures. To wait for a whole context while one is under way would spoil it.

use std::{
    sync::{PoisonError, RwLock, RwLockWriteGuard},
    thread::{self, ThreadId},
};

use sass_shim::{
    PER_THREAD_STREAM, gpus,
    protocol::{SUCCESS, Status},
    real::{self, Handle, get},
};

use crate::{quarantine, watching};

/// Held for reading during each wait, so that no capture begins meanwhile.
static CAPTURES: RwLock<Vec<Capture>> = RwLock::new(Vec::new());

struct Capture {
    stream: Handle,
    thread: ThreadId,
    context: Handle,
}

impl Capture {
    fn is_of(&self, stream: Handle) -> bool {
        self.stream == stream
            && (stream != PER_THREAD_STREAM || self.thread == thread::current().id())
    }
}

fn captures() -> RwLockWriteGuard<'static, Vec<Capture>> {
    CAPTURES.write().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `wait`, unless a stream is being captured. It must not call this function again.
pub fn unless_capturing<T>(wait: impl FnOnce() -> T) -> Option<T> {
    let captures = CAPTURES.read().unwrap_or_else(PoisonError::into_inner);
    captures.is_empty().then(wait)
}

/// Makes a call that begins to capture `stream`.
pub fn begin(stream: Handle, forward: impl Fn() -> Status) -> Status {
    let watch = || {
        let mut captures = captures();
        let status = forward();
        if status == SUCCESS {
            let context = gpus::current_context();
            captures.push(Capture { stream, thread: thread::current().id(), context });
        }
        status
    };
    watching(watch, &forward)
}

/// Makes a call that ends the capture of `stream`.
pub fn end(stream: Handle, forward: impl Fn() -> Status) -> Status {
    const NOT_CAPTURING: u32 = 0;
    let watch = || {
        let status = forward();
        // Some errors end the capture too, and others do not.
        if status == SUCCESS || get(|it| real::cuStreamIsCapturing(stream, it)) == Ok(NOT_CAPTURING)
        {
            forget_stream(stream);
            quarantine::catch_up();
        }
        status
    };
    watching(watch, &forward)
}

pub fn forget_stream(stream: Handle) {
    // Most streams that are destroyed were never captured, and need not wait for the write lock.
    if unless_capturing(|| ()).is_none() {
        captures().retain(|capture| !capture.is_of(stream));
    }
}

pub fn forget_context(context: Handle) {
    captures().retain(|capture| capture.context != context);
}
