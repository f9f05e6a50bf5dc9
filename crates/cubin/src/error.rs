//! Why a file cannot be read.

use sass_common::Sm;

/// The bytes are no cubin that we can vouch for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// They do not start as an ELF file for a GPU does.
    #[error("not a cubin: it does not start with the header of an ELF file for a CUDA GPU")]
    NotACubin,
    /// They are in the 32-bit format, which no GPU from sm_75 on loads.
    #[error("a 32-bit cubin for {0} is not supported")]
    Elf32(Sm),
    /// They end before something that they declare.
    #[error("truncated cubin: {what} ends at byte {end:#x}, and the file at {len:#x}")]
    Truncated {
        /// What was cut off.
        what: String,
        /// Where it should end.
        end: u64,
        /// Where the file ends.
        len: usize,
    },
    /// They contradict themselves, or could mean different code to different readers.
    #[error("damaged cubin: {place}: {cause}")]
    Damaged {
        /// The header, section or symbol at fault.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl Error {
    pub(crate) fn damaged(place: impl ToString, cause: impl ToString) -> Self {
        Self::Damaged { place: place.to_string(), cause: cause.to_string() }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
