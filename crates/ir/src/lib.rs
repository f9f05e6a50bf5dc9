//! Lifts SASS to the `sass` dialect of MLIR, and lowers it back.
//!
//! A [`Function`] comes from a cubin ([`Function::lift`]) or from text ([`Module::parse`]), may be
//! changed through an [`Editor`], and goes back as words ([`Function::encode`]) or as a [`Patch`]
//! for its cubin ([`Function::lower`]). Every word is encoded from the IR alone.

mod body;
mod context;
mod edit;
mod form;
mod function;
mod joins;
mod lift;
mod lower;
mod mlir;
mod needs;
#[forbid(unsafe_code)]
mod text;

use std::fmt;

pub use context::Context;
pub use edit::{BlockId, Editor, OpId, Role, Side, ValueId};
pub use function::Function;
pub use lower::Patch;
use sass_common::{ByteOffset, printable};
pub use text::Module;

/// IR that cannot be made, changed or encoded as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    message: String,
    /// The position of the op at fault among all ops of its function.
    op: Option<usize>,
    offset: Option<ByteOffset>,
    is_wrong_handle: bool,
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn new(message: impl fmt::Display) -> Self {
        let message = printable(&message.to_string()).into_owned();
        Self { message, op: None, offset: None, is_wrong_handle: false }
    }

    fn wrong_handle(message: &str) -> Self {
        Self { is_wrong_handle: true, ..Self::new(message) }
    }

    /// Whether an [`Editor`] was given a handle that names nothing, which no input can cause.
    pub fn is_wrong_handle(&self) -> bool {
        self.is_wrong_handle
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.offset.map_or(Ok(()), |offset| write!(f, "at {offset}: "))?;
        f.write_str(&self.message)
    }
}
