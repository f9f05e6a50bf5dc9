//! Lends a borrowed function to Python, whose objects have no lifetimes: the only `unsafe` of this crate.

use std::{
    ptr::NonNull,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, ThreadId},
};

use sass_pass_sdk::Function;

/// A function that can be used on one thread, until the loan ends.
#[derive(Clone)]
pub struct Loan(Arc<Mutex<Option<Lent>>>);

struct Lent {
    function: NonNull<Function<'static>>,
    thread: ThreadId,
}

// SAFETY: other threads only compare `thread` with their own.
unsafe impl Send for Lent {}

/// Ends a loan, also on a panic.
struct End(Loan);

impl Drop for End {
    fn drop(&mut self) {
        *self.0.lent() = None;
    }
}

impl Loan {
    /// Lends `function` for as long as `work` runs.
    pub fn during<T>(function: &mut Function, work: impl FnOnce(Self) -> T) -> T {
        let lent =
            Lent { function: NonNull::from(function).cast(), thread: thread::current().id() };
        let end = End(Self(Arc::new(Mutex::new(Some(lent)))));
        work(end.0.clone())
    }

    /// What `work` makes of the function, unless the loan has ended or is another thread's.
    pub fn with<T>(&self, work: impl FnOnce(&mut Function) -> T) -> Option<T> {
        let mut lent = self.lent();
        let lent = lent.as_mut().filter(|it| it.thread == thread::current().id())?;
        // SAFETY: `during` still holds the exclusive borrow, on this thread, and the lock keeps this
        // the only reference. `work` takes any lifetime, so it cannot keep the one that is made up.
        Some(work(unsafe { lent.function.as_mut() }))
    }

    fn lent(&self) -> MutexGuard<'_, Option<Lent>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
