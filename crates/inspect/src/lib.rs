//! The figures of one function: its [`Resources`], the [`Occupancy`] that they allow, and the
//! [`Profile`] of its code.
//!
//! All are plain values that serde can write. Nothing here knows files or the terminal.
#![forbid(unsafe_code)]

mod occupancy;
mod profile;
mod resources;

pub use occupancy::{Demand, Launch, Limit, Multiprocessor, Occupancy};
pub use profile::{Count, Loop, Profile};
pub use resources::{LaunchBounds, Parameter, Resources, Spills};
