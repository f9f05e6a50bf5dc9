//! A copy of a file with some of its cubins replaced, as `apply` and `assemble` write it.

use std::{io, path::Path};

use sass_common::{AtomicFile, counted};
use sass_container::{Image, Limits, Patched};

use crate::{Error, Result, Session, error::At, spool::Spool};

/// The new cubins of a copy that is yet to be written.
pub struct PatchedCopy<'a> {
    input: &'a Path,
    output: &'a Path,
    spool: Spool,
}

impl<'a> PatchedCopy<'a> {
    /// Finds out whether `output` can be written, before the work takes its time.
    pub fn prepare(session: &Session, input: &'a Path, output: &'a Path) -> Result<Self> {
        if input.exists() && !input.is_file() {
            return Err(Error::NotRegular(input.into()).at(output.display()));
        }
        session.protect(input);
        let spool = AtomicFile::create(output).and_then(|_| Spool::beside(output));
        Ok(Self { input, output, spool: spool.at(output.display())? })
    }

    /// Has `new` take the place of each cubin whose bytes are `old`.
    pub fn replace(&self, old: &[u8], new: &[u8]) -> io::Result<()> {
        self.spool.insert(old, new)
    }

    /// Writes the copy, with all the guarantees of [`sass_container::patch`].
    pub fn write(&self, limits: Limits) -> Result<Patched> {
        let edit = |_: &Image, old: &[u8]| self.spool.get(old).at(self.output.display());
        sass_container::patch(self.input, self.output, limits, edit)
    }
}

/// A warning about the parts of a changed copy that could not be read, if it has any.
pub fn unread_warning(patched: &Patched) -> Option<String> {
    let first = patched.unread.first().filter(|_| !patched.replaced.is_empty())?;
    let parts = counted(patched.unread.len(), "part");
    Some(format!("{parts} copied unread, which may hold a changed function; first {first}"))
}
