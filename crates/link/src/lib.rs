//! Links a user's device function into kernels, and reads what it leaves.
//!
//! A [`Tool`] is that function with its callees and variables. [`Linked`] turns it into the text of a
//! routine, which the back end then schedules as any other. Its variables and its ring of records lie
//! at addresses that a [`Process`] gives: a live one, or a [`Manifest`] that travels in the cubin.
//! [`Results`] reads both. Nothing here prints.
#![forbid(unsafe_code)]

mod compile;
mod linked;
mod manifest;
mod records;
mod results;
pub mod ring;
mod routine;
mod tool;
mod variable;

use std::io;

use sass_common::{ByteOffset, Sm, printable};
use serde::{Deserialize, Serialize};

pub use self::{
    linked::Linked,
    manifest::Manifest,
    records::Records,
    results::{Report, Results},
    tool::Tool,
    variable::{Type, Variable},
};

/// What will run the linked code.
pub trait Process {
    /// The address of `variable`. All tools share the first of its name.
    fn place(&mut self, variable: &Variable) -> Result<u64>;

    /// The address of the [ring].
    fn ring(&mut self) -> Result<u64>;

    /// Numbers `sites` in a row, and returns the number of the first.
    fn number(&mut self, sites: Vec<Site>) -> Result<u32>;
}

/// An instruction at which a tool is called.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// The symbol of its function.
    pub function: String,
    /// Where it was before the pass.
    pub offset: ByteOffset,
    /// Its assembly.
    pub instruction: String,
    /// Its source file, if the cubin tells.
    pub file: Option<String>,
    /// Its line there.
    pub line: Option<u32>,
}

/// Why a tool cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message says what it is")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot run nvcc ({0}); put it on the PATH, set NVCC, or name a cubin")]
    NoCompiler(io::Error),
    #[error("nvcc failed for {0}: {1}")]
    Compiler(Sm, String),
    #[error("it is no .cu file, and {0}")]
    Cubin(#[from] sass_cubin::Error),
    #[error(transparent)]
    Table(#[from] sass_isa::CatalogError),
    #[error("the tool's cubin must be relocatable; build it with -cubin -rdc=true")]
    NotRelocatable,
    #[error("the tool is built for {built} and the kernel for {wanted}; name its .cu file")]
    Architecture { built: Sm, wanted: Sm },
    #[error("the tool has no single __device__ function of this name; it has: {}", printable(.0))]
    NoFunction(String),
    #[error("the tool's {} does not take the arguments, of {} bits", printable(.0), .1)]
    Parameters(String, String),
    #[error("the tool has no __device__ variable {}", printable(.0))]
    NoVariable(String),
    #[error("two variables of different sizes are named {}", printable(.0))]
    Namesakes(String),
    /// What a tool cannot do, as the end of a sentence.
    #[error("a tool cannot {}", printable(.0))]
    Unsupported(String),
    #[error("the function leaves too few {0} for the tool")]
    Crowded(&'static str),
    #[error("the tool's variables take more than {} MiB", variable::MOST_BYTES >> 20)]
    TooLarge,
    #[error("the cubin's manifest of tools cannot be read: {0}")]
    Manifest(String),
    /// Why a live process gave no memory.
    #[error("{0}")]
    Process(String),
}

/// What the functions of this crate give.
pub type Result<T> = std::result::Result<T, Error>;
