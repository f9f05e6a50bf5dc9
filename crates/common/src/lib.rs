//! The vocabulary that all of sass2mlir's crates share: architectures, offsets, names, and the
//! reading and writing of the files that people edit.
#![forbid(unsafe_code)]

mod globs;
mod names;
mod offset;
mod output;
mod sm;
mod source;

pub use globs::{GlobError, NameGlobs, SmGlobs};
pub use names::{closest, counted, demangle, printable};
pub use offset::ByteOffset;
pub use output::{AtomicFile, ensure_apart, folder_of, is_stream, write_atomically};
pub use sm::{ParseSmError, Sm, Variant};
pub use source::{Diagnostic, OneOrMany, Source};
