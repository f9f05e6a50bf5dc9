//! Paths that lead into files.

use std::{
    borrow::Cow,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// A file, and the way to something nested in it.
///
/// It displays as `a.whl!pkg/lib.so!.rodata+0x40!1.sm_90.cubin`. The names are the input's own, so
/// pass the text through [`sass_common::printable`] before it reaches a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location(Arc<Link>);

#[derive(Debug, PartialEq, Eq)]
enum Link {
    File(PathBuf),
    Inside(Location, Step),
}

/// One step into a container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// A file of an archive.
    Member(String),
    /// An offset in a file, or an entry of a fatbin.
    Place(String),
}

impl Step {
    pub fn member(name: &[u8]) -> Self {
        Self::Member(shortened(name).into())
    }

    pub fn name(&self) -> &str {
        let (Self::Member(name) | Self::Place(name)) = self;
        name
    }
}

impl Location {
    /// The file at `path` itself.
    pub fn of_file(path: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Link::File(path.into())))
    }

    pub(crate) fn join(&self, step: Step) -> Self {
        Self(Arc::new(Link::Inside(self.clone(), step)))
    }

    /// The outermost file.
    pub fn file(&self) -> &Path {
        match &*self.0 {
            Link::File(path) => path,
            Link::Inside(parent, _) => parent.file(),
        }
    }

    /// The innermost file, on disk or in an archive, that is or holds the thing.
    pub fn holder(&self) -> &Self {
        match &*self.0 {
            Link::Inside(parent, Step::Place(_)) => parent.holder(),
            _ => self,
        }
    }

    /// The names that lead from [`file`](Self::file) to the thing, outermost first.
    pub fn steps(&self) -> Vec<&str> {
        match &*self.0 {
            Link::File(_) => Vec::new(),
            Link::Inside(parent, step) => {
                let mut steps = parent.steps();
                steps.push(step.name());
                steps
            }
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Link::File(path) => path.display().fmt(f),
            Link::Inside(parent, step) => write!(f, "{parent}!{}", step.name()),
        }
    }
}

/// A name from a file. Real names are far shorter than the cut, which bounds memory.
pub(crate) fn shortened(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&name[..name.len().min(512)])
}
