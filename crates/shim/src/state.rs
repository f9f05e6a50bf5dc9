//! All that the shim remembers, under one lock.

use std::{
    cell::Cell,
    collections::HashMap,
    hash::{BuildHasherDefault, Hasher},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::LocalKey,
};

use crate::{
    graph::Launched,
    kernels::{Image, Kernel},
    real::Handle,
    system,
};

pub type ByHandle<T> = HashMap<Handle, T, BuildHasherDefault<HandleHasher>>;

pub struct State {
    /// By module or library.
    pub images: ByHandle<Arc<Image>>,
    /// By function or kernel.
    pub kernels: ByHandle<Arc<Kernel>>,
    /// The context of each module and function. Libraries and their kernels have none.
    pub contexts: ByHandle<Handle>,
    /// What each executable graph launches that the command may want to hear of.
    pub graphs: ByHandle<Vec<Launched>>,
    /// The bodies of each conditional node, which the driver names only once.
    pub bodies: ByHandle<Vec<Handle>>,
}

const fn empty<T>() -> ByHandle<T> {
    HashMap::with_hasher(BuildHasherDefault::new())
}

pub fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        images: empty(),
        kernels: empty(),
        contexts: empty(),
        graphs: empty(),
        bodies: empty(),
    });
    lock(&STATE)
}

/// Locks `mutex`. A shim aborts on a panic, so no lock is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the lock around each `fork`. Otherwise a child could find it held by a thread that it lacks.
pub fn keep_across_forks() {
    thread_local!(static HELD: Cell<Option<MutexGuard<'static, State>>> = const { Cell::new(None) });
    // `try_with` fails only in a thread that is ending, whose fork then goes unguarded.
    extern "C" fn lock() {
        let _ = HELD.try_with(|held| held.set(Some(state())));
    }
    extern "C" fn unlock() {
        let _ = HELD.try_with(Cell::take);
    }
    system::pthread_atfork(lock, unlock, unlock);
}

/// Runs `watch`, unless this thread is already inside it; then `forward`.
///
/// A driver may build one exported call on another, which comes back through the shim.
pub fn outermost<T>(
    inside: &'static LocalKey<Cell<bool>>,
    watch: impl FnOnce() -> T,
    forward: impl FnOnce() -> T,
) -> T {
    if inside.replace(true) {
        return forward();
    }
    let result = watch();
    inside.set(false);
    result
}

/// Hashes with one multiplication, since each launch looks up a handle.
#[derive(Default)]
pub struct HandleHasher(u64);

impl Hasher for HandleHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    fn write_usize(&mut self, handle: usize) {
        self.0 = (self.0 ^ handle as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
