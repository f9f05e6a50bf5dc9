//! What can go wrong before the program starts.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a program could not be watched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, a folder or the program itself is not usable.
    #[error("{}: {cause}", path.display())]
    Path {
        /// Which.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// The program would run without the shim.
    #[error("{} cannot be watched, and was not started: {cause}", program.display())]
    Unwatchable {
        /// Its file, or its interpreter's.
        program: PathBuf,
        /// Why.
        cause: String,
    },
    /// A pattern for kernels is no glob.
    #[error("--fn: {0}")]
    Pattern(sass_common::GlobError),
    /// The loader would take only one of the two shims.
    #[error("this process is already being watched by `sass2mlir intercept` or `check`")]
    Nested,
}

impl Error {
    pub(crate) fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Path { path: path.as_ref().to_owned(), cause }
    }
}
