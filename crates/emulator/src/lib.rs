//! Runs a kernel's machine code on the CPU.
//!
//! It names no instruction: each is translated from its [`Meaning`](sass_meaning::Meaning) when it is
//! first reached, and then runs for a warp's 32 lanes at once. Every access is checked, and time is
//! bounded, so hostile code can do no more than end its own launch. Nothing here reads files.
//!
//! ```no_run
//! # use sass_emulator::{Device, Launch, Module};
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let bytes = Vec::new();
//! let cubin = sass_cubin::Cubin::parse(&bytes)?;
//! let table = sass_isa::Catalog::builtin().table(cubin.sm())?;
//! let mut device = Device::default();
//! let module = Module::load(&cubin, table, &mut device)?;
//! let cells = device.allocate("cells", &[0; 1024]);
//! let launch = Launch::new([2, 1, 1], [128, 1, 1], vec![cells.to_le_bytes().into()]);
//! module.launch(cubin.function(0).unwrap(), &launch, &mut device, &())?;
//! let results = device.contents(cells);
//! # Ok(()) }
//! ```

mod block;
mod device;
mod driver;
mod error;
mod grid;
mod launch;
mod module;
mod program;
mod runtime;
mod step;
mod warp;

pub use device::Device;
pub use error::{BadAccess, Cause, CodeLocation, Error, Fault};
pub use launch::{Heap, Host, Launch, Statistics, Thread, Traced};
pub use module::Module;
use sass_meaning::LANES;

/// One word for each lane of a warp.
type Lanes = [u32; LANES];

/// A bit for each lane of a warp.
type Mask = u32;

/// The numbers of the bits that are set in `mask`, from the lowest.
#[inline(always)]
fn members(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES)?;
        mask &= mask - 1;
        Some(lowest)
    })
}

/// The lowest lane of a mask that has one.
#[inline(always)]
fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % LANES
}

/// All ones if `lane` is in `mask`, and else zero.
#[inline(always)]
fn spread(mask: Mask, lane: usize) -> u32 {
    (mask >> lane & 1).wrapping_neg()
}

/// The lanes that pass `test`.
#[inline(always)]
fn lanes_where(test: impl Fn(usize) -> bool) -> Mask {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= u32::from(test(lane)) << lane;
    }
    mask
}
