//! Finds the data races in a [trace](sass_trace) of kernels' accesses, while the kernels write it.
//!
//! Each thread has a vector clock of the accesses that happen before its next one. Barriers join
//! clocks, and fences pass them on through the flags that follow. Shadow memory holds a few earlier
//! accesses of each word, and a new access races with those that its thread's clock lacks.
//!
//! Where the trace leaves a doubt, more is taken to be ordered and less is remembered. Either can hide
//! a race, and neither can make one up.

mod block;
mod clock;
mod launch;
mod outcome;
mod reader;
mod record;
mod shadow;
mod system;
mod warp;

pub use outcome::{Divergence, Gap, Lack, Operation, Outcome, Party, Point, Race, Scope, Space};
pub use reader::analyse;
pub use system::{Trace, shadow_budget};

/// The shim that makes a trace, as a shared library. Its source is in `shim/`.
pub const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

const LANES: usize = 32;
/// The most warps that a block has.
const WARPS: usize = 32;

/// A bit for each lane of a warp.
type Mask = u32;

/// The numbers of the bits that are set in `mask`, from the lowest.
fn lanes_of(mask: Mask) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(mask), |&rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize % LANES)
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
