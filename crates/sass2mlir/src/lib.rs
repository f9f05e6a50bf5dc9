//! Does what each command of `sass2mlir` does, with a module for each.
//!
//! A call takes a [`Session`], prints nothing, and works on rayon's current pool. Any number of
//! calls may run at once, with one session or with several.
//!
//! ```no_run
//! use sass2mlir::{Inputs, Session, scan};
//!
//! let session = Session::default();
//! let scanner = scan::Criteria::default().load(&session)?;
//! let (inputs, options) = (Inputs::new(["kernels.whl"]), scan::Options::default());
//! let overview = scan::scan(&session, &inputs, &scanner, &options, |_records| Ok(()))?;
//! assert_eq!(overview.summary.matches, 0);
//! # Ok::<(), sass2mlir::Error>(())
//! ```
#![warn(clippy::print_stdout, clippy::print_stderr)]

pub mod apply;
pub mod assemble;
mod columns;
mod copy;
pub mod crosscheck;
pub mod decompile;
pub mod diff;
pub mod disasm;
mod error;
pub mod explain;
pub mod extract;
pub mod harvest;
mod inputs;
pub mod inspect;
pub mod intercept;
pub mod probe;
pub mod run;
pub mod scan;
mod session;
mod spool;

pub use error::{Error, Result, about};
pub use inputs::Inputs;
pub use sass_check as check;
pub use session::{Observer, Session, Status, read_all, read_file};
