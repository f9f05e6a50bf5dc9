//! Files and folders on disk.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    Limits,
    blob::{Blob, Spool},
    problem::{Problem, Result},
};

/// A file this small is read in one call, and closed.
const SMALL_FILE: u64 = 64 << 10;
const LONGEST_PIPE: u64 = 64 << 30;

/// A path to open, which a user named or a folder holds.
#[derive(Debug)]
pub(crate) struct DiskEntry {
    pub path: PathBuf,
    /// The real path of the folder that the user named, if the entry was found in one.
    root: Option<Arc<Path>>,
}

pub(crate) enum Opened {
    File(Blob),
    /// The entries by name, each with its size.
    Folder(Vec<(DiskEntry, u64)>),
    /// It has no bytes of its own, or they are reached under another name.
    Nothing,
}

impl DiskEntry {
    pub fn named(path: PathBuf) -> Self {
        Self { path, root: None }
    }

    pub fn open(&self, limits: Limits) -> Result<Opened> {
        let Some(root) = &self.root else { return self.open_named(limits) };
        let kind = fs::symlink_metadata(&self.path)?.file_type();
        if kind.is_symlink() {
            self.open_link(root)
        } else if kind.is_dir() {
            list(&self.path, root)
        } else if kind.is_file() {
            open_file(&self.path)
        } else {
            Ok(Opened::Nothing)
        }
    }

    fn open_named(&self, limits: Limits) -> Result<Opened> {
        let kind = fs::metadata(&self.path)?.file_type();
        if kind.is_dir() {
            list(&self.path, &fs::canonicalize(&self.path)?.into())
        } else if kind.is_file() {
            open_file(&self.path)
        } else if kind.is_fifo() {
            drain(File::open(&self.path)?, limits.unpacked.unwrap_or(LONGEST_PIPE))
        } else {
            Err(Problem::Io("it is not a file, a folder or a pipe".into()))
        }
    }

    /// A link to a file outside is code that the folder's user would load. A link to a folder
    /// outside could lead anywhere, and back again.
    fn open_link(&self, root: &Path) -> Result<Opened> {
        match fs::canonicalize(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error.into()),
            Ok(target) if target.starts_with(root) => Ok(Opened::Nothing),
            Ok(target) if target.is_file() => open_file(&target),
            Ok(target) if target.is_dir() => {
                Err(Problem::Unsupported("a link to a folder elsewhere is not followed".into()))
            }
            _ => Ok(Opened::Nothing),
        }
    }
}

fn list(folder: &Path, root: &Arc<Path>) -> Result<Opened> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let size = entry.metadata().map_or(0, |metadata| metadata.len());
        entries.push((DiskEntry { path: entry.path(), root: Some(root.clone()) }, size));
    }
    entries.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    Ok(Opened::Folder(entries))
}

fn open_file(path: &Path) -> Result<Opened> {
    let blob = Blob::from_file(File::open(path)?)?;
    if blob.len() > SMALL_FILE {
        return Ok(Opened::File(blob));
    }
    Ok(Opened::File(blob.read_all()?.into_owned().into()))
}

fn drain(pipe: File, limit: u64) -> Result<Opened> {
    let mut spool = Spool::default();
    if io::copy(&mut pipe.take(limit.saturating_add(1)), &mut spool)? > limit {
        return Err(Problem::Limit(format!("{limit} bytes from a pipe")));
    }
    Ok(Opened::File(spool.finish()?))
}
