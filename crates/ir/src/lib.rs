//! Lifts SASS to the `sass` dialect of MLIR, and lowers it back.
//!
//! A [`Function`] comes from a cubin ([`Function::lift`]) or from text ([`Module::parse`]), may be
//! changed through an [`Editor`], and goes back as words ([`Function::encode`]) or as a [`Patch`]
//! for its cubin ([`Function::lower`]). Every word is encoded from the IR alone.
//! An [`Assembly`] is the same IR, spelt as plain SASS.

#[forbid(unsafe_code)]
mod asm;
mod body;
mod context;
mod control;
mod edit;
mod error;
mod function;
mod joins;
mod labels;
mod lift;
mod lower;
mod mlir;
mod needs;
mod skeleton;
#[forbid(unsafe_code)]
mod text;

pub use asm::{Assembled, Assembly, Digest, Header, Printer};
pub use context::Context;
pub use edit::{BlockId, Editor, OpId, Role, Side, ValueId};
pub use error::{Cause, Error};
pub use function::Function;
pub use sass_codegen::{Patch, Repairs};
pub use text::{Format, Module};

type Result<T, E = Error> = std::result::Result<T, E>;
