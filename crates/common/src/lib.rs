//! The vocabulary that all of sass2mlir's crates share: architectures, offsets, names, and the
//! reading and writing of the files that people edit.
#![forbid(unsafe_code)]

mod globs;
mod json;
mod names;
mod offset;
mod output;
mod sm;
mod source;

pub use globs::{GlobError, NameGlobs, SmGlobs};
pub use json::inert_json;
pub use names::{byte_size, closest, counted, demangle, family, printable, stable_name};
pub use offset::ByteOffset;
pub use output::{
    AtomicFile, Protection, ensure_replaceable, folder_of, is_stream, scratch_for,
    write_atomically, write_sealed,
};
pub use sm::{ParseSmError, Sm, Variant};
pub use source::{Diagnostic, OneOrMany, Source, decode_text};
