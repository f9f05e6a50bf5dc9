//! `sass2mlir._native`, which the Python package in `python/` wraps.
//!
//! Results cross as the JSON that the commands print, so Python has the same fields as the manual.
//! Rust exports no symbol of the C++ that it links, so the MLIR in here meets no other in the process.
#![deny(unsafe_code)]

mod apply;
mod call;
mod compare;
mod decompile;
mod errors;
mod listing;
mod passes;
mod request;
mod run;
mod scan;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        apply::apply,
        compare::{diff, inspect},
        decompile::decompile,
        listing::Listing,
        passes::{BlockHandle, OpHandle, Subject, ValueHandle},
        run::{Memory, run},
        scan::Scan,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
