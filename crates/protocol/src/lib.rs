//! What the shim and the command say to each other.
//!
//! Each conversation has a connection of its own, so threads and forks share nothing. The shim
//! opens with a [`Notice`], and answers each [`Order`] until the command says `Done`. Both ends
//! come from one build, so the format has no version.
//!
//! The loader's auditor has no standard library, and gets this crate with `--cfg names_only`.
#![cfg_attr(names_only, no_std)]
#![forbid(unsafe_code)]

#[cfg(not(names_only))]
mod messages;
pub mod names;
#[cfg(not(names_only))]
mod wire;

#[cfg(not(names_only))]
pub use messages::*;
