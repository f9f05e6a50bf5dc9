//! Write passes for sass2mlir.
//!
//! A pass is given one [`Function`] at a time, in SSA form, and may read it, report on it and edit
//! it. The host then assigns registers, schedules, lays the code out again and checks it.
//!
//! ```
//! use sass_pass_sdk::{Function, Options, Pass, Place, Result};
//!
//! struct Nap;
//!
//! impl Pass for Nap {
//!     const NAME: &str = "nap";
//!
//!     fn new(_: &Options) -> Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn run(&self, function: &mut Function) -> Result<()> {
//!         for fence in function.find("MEMBAR") {
//!             function.insert(Place::Before(fence), "NANOSLEEP 0x64", &[])?;
//!         }
//!         Ok(())
//!     }
//! }
//!
//! sass_pass_sdk::export_pass!(Nap);
//! ```

pub mod abi;
mod access;
mod arithmetic;
mod computation;
mod control;
mod edit;
mod export;
mod function;
mod host;
pub mod ledger;
mod operand;
mod options;
mod probe;
mod tool;

use std::fmt;

pub use access::{Access, Direction, Ordering, Space};
pub use arithmetic::{Arithmetic, Float, Operation};
pub use computation::{Computation, Source, Term};
pub use control::Control;
pub use edit::Place;
pub use export::descriptor;
pub use function::{Block, Finding, Function, Op, Role, Value};
pub use operand::{Address, Operand, OperandKind, Predicate, Register, RegisterFile};
pub use options::Options;

/// One `[[pass]]` of a config.
pub trait Pass: Sized + Send + Sync {
    /// What a config calls the pass.
    const NAME: &str;

    /// Reads the options. A key of the config that is not asked for here is an error.
    fn new(options: &Options) -> Result<Self>;

    /// Works on one function. Many threads call this at once.
    fn run(&self, function: &mut Function) -> Result<()>;

    /// A line to print after the last function.
    fn summary(&self) -> Option<String> {
        None
    }
}

/// Why a pass stops.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// This function stays as it was, the reason is printed, and the others go on.
    Refused(String),
    /// The whole run ends with this error, and nothing is written.
    Failed(String),
}

/// The result of a pass, or of an edit.
pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}
