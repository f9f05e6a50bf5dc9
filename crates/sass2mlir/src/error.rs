//! Why a call failed.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use sass_container::{ImageKind, Limits};

/// What a call of this library returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It displays as the whole message for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message or type says what it is")]
pub enum Error {
    /// `cause` is about `place`: a file, a function or an option. [`Error::root`] looks past it.
    #[error("{place}: {cause}")]
    At { place: String, cause: Box<Error> },
    /// Some images could not be read. `first` is why for one, and `more` counts the others.
    #[error("{first}; `sass2mlir scan` lists {more} more that were skipped")]
    Skipped { first: Box<Error>, more: usize },
    #[error("the call was cancelled")]
    Cancelled,
    #[error("over the limit of {} MiB", Limits::IMAGE >> 20)]
    TooLong,
    #[error("no .{extension} file is in this folder")]
    EmptyFolder { extension: &'static str },
    #[error("{} is no regular file to copy", .0.display())]
    NotRegular(PathBuf),
    #[error("no GPU code is inside")]
    NoCode,
    #[error("none of its GPU code is for {0}")]
    NoneSelected(String),
    #[error("not a cubin, and no cubin is inside")]
    NoCubin,
    #[error("no cubin, only {0}, which is not machine code yet")]
    Uncompiled(ImageKind),
    #[error("no function matches --fn {0}")]
    NoFunction(String),
    #[error("{0} is no architecture that we know")]
    UnknownArchitecture(String),
    #[error("the two have no target in common: the old has {old}, and the new has {new}")]
    NoCommonTarget { old: String, new: String },
    #[error("{0} has no reference to compare with")]
    NoReference(String),
    /// A scan could not read something, for this reason.
    #[error("{0}")]
    Damaged(String),
    #[error("entries can be added only to a list in UTF-8; save it so")]
    NotUtf8,
    #[error("`--version` ended with {0}")]
    Ptxas(std::process::ExitStatus),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Text(#[from] sass_common::Diagnostic),
    #[error(transparent)]
    Glob(#[from] sass_common::GlobError),
    #[error(transparent)]
    Rules(#[from] sass_signatures::RulesError),
    #[error(transparent)]
    Table(#[from] sass_isa::CatalogError),
    #[error(transparent)]
    Unread(#[from] sass_container::Unread),
    #[error(transparent)]
    Image(#[from] sass_container::Problem),
    #[error(transparent)]
    Patch(#[from] sass_container::PatchError),
    #[error(transparent)]
    Cubin(#[from] sass_cubin::Error),
    #[error(transparent)]
    Ir(#[from] sass_ir::Error),
    #[error(transparent)]
    Rewrite(#[from] sass_rewrite::Error),
    #[error(transparent)]
    Probe(#[from] sass_probe::Error),
    #[error(transparent)]
    Assemble(#[from] crate::assemble::Error),
    #[error(transparent)]
    Run(#[from] crate::run::Error),
}

impl Error {
    /// What went wrong, wherever it was.
    pub fn root(&self) -> &Self {
        match self {
            Self::At { cause, .. } | Self::Skipped { first: cause, .. } => cause.root(),
            other => other,
        }
    }

    pub(crate) fn at(self, place: impl Display) -> Self {
        Self::At { place: place.to_string(), cause: Box::new(self) }
    }
}

/// Says which place an error is about.
pub trait At<T> {
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> At<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|error| error.into().at(place))
    }
}

/// `error` with the name of the file that it is about.
pub fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
