//! Why something could not be read.

use std::io;

/// Why a file or an image could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The system refused: a missing file, no permission, a full disk.
    #[error("{0}")]
    Io(String),
    /// The bytes contradict themselves or end too early.
    #[error("{0}")]
    Damaged(String),
    /// The format is known, and we cannot open it.
    #[error("{0}")]
    Unsupported(String),
    /// Going on would pass one of the [`Limits`](crate::Limits).
    #[error("over the limit of {0}")]
    Limit(String),
    /// The [`Selection`](crate::Selection) does not take the image.
    #[error("--sm or --gpu leaves it out")]
    Unselected,
}

pub(crate) type Result<T, E = Problem> = std::result::Result<T, E>;

impl Problem {
    pub(crate) fn damaged(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::Damaged(format!("damaged {what}: {cause}"))
    }

    /// An error from a decoder of `what`, which passes on the system's errors among its own.
    pub(crate) fn decoding(what: &str, error: io::Error) -> Self {
        // zstd's errors are only text.
        let wants_memory = error.kind() == io::ErrorKind::OutOfMemory
            || error.to_string().contains("requires too much memory");
        match error.raw_os_error() {
            Some(_) => error.into(),
            None if wants_memory => crate::Limits::window_passed(),
            None => Self::damaged(what, error),
        }
    }

    /// Whether the fault is in the bytes. What only looked like a format has such a fault.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}
