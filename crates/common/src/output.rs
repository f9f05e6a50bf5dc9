//! Output that appears whole or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// A file that takes its name only on [`commit`](Self::commit). Dropping it leaves nothing.
#[derive(Debug)]
pub struct AtomicFile {
    draft: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts a draft beside `path`, so that the final rename stays on one file system.
    pub fn create(path: &Path) -> io::Result<Self> {
        // Renaming over a device or a pipe would replace it, not write to it.
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let draft = tempfile::Builder::new()
            .prefix(".sass2mlir-draft-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder.unwrap_or(Path::new(".")))?;
        Ok(Self { draft, path: path.to_owned() })
    }

    /// The draft, for writing, seeking and setting permissions.
    pub fn file(&mut self) -> &mut File {
        self.draft.as_file_mut()
    }

    /// Gives the draft its name, replacing any earlier file.
    pub fn commit(self) -> io::Result<()> {
        self.draft.persist(&self.path).map(drop).map_err(|failure| failure.error)
    }
}

/// Writes `bytes` to `path` through an [`AtomicFile`].
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut output = AtomicFile::create(path)?;
    output.file().write_all(bytes)?;
    output.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abandoned_draft_leaves_the_old_file_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write_atomically(&path, b"old").unwrap();
        AtomicFile::create(&path).unwrap().file().write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn only_regular_files_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        assert!(write_atomically(folder.path(), b"").is_err());
    }
}
