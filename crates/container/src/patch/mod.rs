//! Writes a copy of a file with some of its cubins replaced.
//!
//! The first pass offers every cubin for editing, and learns which functions changed. The second
//! puts each container together again, without the images that still hold one of them unchanged.

mod changes;
mod fit;
mod linked;
mod rebuild;
mod splice;
mod wheel;
mod zip;

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use sass_common::{AtomicFile, Protection, printable};

use self::{changes::Edits, rebuild::Rebuilder};
use crate::{Image, Limits, Location, Unread, Walk, blob::Blob, node::Node};

/// What [`patch`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Patched {
    /// The cubins that were replaced.
    pub replaced: Vec<Location>,
    /// The fatbin entries that were left out. GPUs that needed one cannot load its module now.
    pub removed: Vec<Removed>,
    /// What was copied without being read, and so may hold anything.
    pub unread: Vec<Unread>,
}

/// A fatbin entry that would have brought a changed function back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// Where it was.
    pub location: Location,
    /// One of the functions that it held, or may have held.
    pub function: String,
}

/// No copy was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: cannot write a patched copy: {}", printable(&location.to_string()), printable(cause))]
#[non_exhaustive]
pub struct PatchError {
    /// The place at fault.
    pub location: Location,
    /// What is wrong there.
    pub cause: String,
}

fn refuse(location: &Location, cause: impl ToString) -> PatchError {
    PatchError { location: location.clone(), cause: cause.to_string() }
}

/// Copies the file `input` to `output`, with each cubin replaced by what `edit` makes of it.
///
/// `edit` sees every cubin that can be unpacked, in order, and returns `None` to keep one. No
/// runnable version of a function that it changed is left as it was: a fatbin loses the PTX, IR
/// and other cubins that hold one, and where that cannot be done nothing is written. Wheels get a
/// new `RECORD`. The output appears whole or not at all, with the input's permissions.
pub fn patch<E: From<PatchError>>(
    input: &Path,
    output: &Path,
    limits: Limits,
    mut edit: impl FnMut(&Image, &[u8]) -> Result<Option<Vec<u8>>, E>,
) -> Result<Patched, E> {
    let (location, protection) = (Location::of_file(input), Protection::default());
    protection.add_file(input);
    let (blob, permissions) = open(input).map_err(|error| refuse(&location, error))?;
    let unwritable = |error| refuse(&Location::of_file(output), error);
    let mut draft = AtomicFile::create(output).map_err(unwritable)?;
    let root = || Node::outermost(location.clone(), blob.clone(), limits);

    let (mut edits, mut patched) = (Edits::default(), Patched::default());
    let mut serial = 0;
    for found in (Walk { limits, ..Walk::default() }).iter_from(root()) {
        serial += usize::from(found.is_ok());
        match found.and_then(changes::load_cubin) {
            Ok(Some((image, old))) => {
                if let Some(new) = edit(&image, &old)?.filter(|new| **new != *old) {
                    edits.record(serial, &image, &old, &new)?;
                    patched.replaced.push(image.location);
                }
            }
            Ok(None) => {}
            Err(unread) => patched.unread.push(unread),
        }
    }

    let mut copy = blob.clone();
    if !patched.replaced.is_empty() {
        let changes = edits.finish().map_err(|error| refuse(&location, error))?;
        copy = Rebuilder::new(&changes, &mut patched).outermost(root())?.unwrap_or(copy);
    }
    copy.copy_to(draft.file()).map_err(unwritable)?;
    draft.file().set_permissions(permissions).map_err(unwritable)?;
    draft.commit().map_err(unwritable)?;
    Ok(patched)
}

fn open(input: &Path) -> io::Result<(Blob, Permissions)> {
    let metadata = fs::metadata(input)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // The copy may get another owner, so it must not keep a set-user-ID bit.
    Ok((Blob::from_file(File::open(input)?)?, Permissions::from_mode(metadata.mode() & 0o777)))
}
