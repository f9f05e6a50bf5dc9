//! The MLIR C API as declarations only.
//!
//! This takes the place of the crate of the same name under melior, which links every dialect that
//! MLIR has. `sass-ir` links the few libraries that it needs.
#![allow(nonstandard_style, clippy::all)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
