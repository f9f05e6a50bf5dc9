//! Output that appears whole or not at all.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".sass2mlir-draft-";
const DRAFT_MODE: u32 = 0o666;
/// The only way for an ordinary user to name a nameless file leads through here.
const OPEN_FILES: &str = "/proc/self/fd";

/// A file that takes its name only on [`commit`](Self::commit). Dropping it leaves nothing.
#[derive(Debug)]
pub struct AtomicFile {
    draft: Draft,
    path: PathBuf,
}

#[derive(Debug)]
enum Draft {
    /// Not even a kill leaves anything of it.
    Nameless(File),
    /// For file systems that have no nameless files.
    Hidden(NamedTempFile),
}

impl AtomicFile {
    /// Starts a draft beside `path`, so that naming it stays on one file system.
    pub fn create(path: &Path) -> io::Result<Self> {
        // Renaming over a stream would replace it, not write to it.
        if path.is_dir() || is_stream(path) {
            return Err(io::Error::other("it exists and is not a regular file"));
        }
        let draft = match nameless_in(folder_of(path)) {
            Ok(file) => Draft::Nameless(file),
            // The second error would name a draft, which means nothing to the user.
            Err(first) => Draft::Hidden(hidden_in(folder_of(path)).map_err(|second| {
                if second.kind() == first.kind() { first } else { second.kind().into() }
            })?),
        };
        Ok(Self { draft, path: path.to_owned() })
    }

    /// The draft, for writing, seeking and setting permissions.
    pub fn file(&mut self) -> &mut File {
        match &mut self.draft {
            Draft::Nameless(file) => file,
            Draft::Hidden(file) => file.as_file_mut(),
        }
    }

    /// Gives the draft its name, replacing any earlier file.
    pub fn commit(self) -> io::Result<()> {
        let hidden = match self.draft {
            Draft::Hidden(file) => file.into_temp_path(),
            Draft::Nameless(file) => match link(&file, &self.path) {
                // Only a rename replaces a file in one step.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => drafts()
                    .make_in(folder_of(&self.path), |name| link(&file, name))?
                    .into_temp_path(),
                outcome => return outcome,
            },
        };
        hidden.persist(&self.path).map_err(|failure| failure.error)
    }
}

/// Whether `path` is a device, a pipe or, as `/dev/stdout` is, a name for an open file.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
        || fs::read_link(path).is_ok_and(|target| target.starts_with(OPEN_FILES))
}

/// Fails if `output` is one of `inputs`, under whatever name.
pub fn ensure_apart(
    output: &Path,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> io::Result<()> {
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    let Some(old) = identity(output) else { return Ok(()) };
    if inputs.into_iter().any(|input| identity(input.as_ref()) == Some(old)) {
        return Err(io::Error::other("the output would replace an input"));
    }
    Ok(())
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn drafts() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX);
    builder
}

fn nameless_in(folder: &Path) -> io::Result<File> {
    static CAN_LINK: LazyLock<bool> = LazyLock::new(|| Path::new(OPEN_FILES).exists());
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = rustix::fs::open(folder, flags, Mode::from_raw_mode(DRAFT_MODE))?;
    if *CAN_LINK { Ok(file.into()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

fn hidden_in(folder: &Path) -> io::Result<NamedTempFile> {
    drafts().permissions(Permissions::from_mode(DRAFT_MODE)).tempfile_in(folder)
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    let open = format!("{OPEN_FILES}/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, open, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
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
    fn either_kind_of_draft_replaces_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write_atomically(&path, b"first").unwrap();
        write_atomically(&path, b"second").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"second");
        let draft = Draft::Hidden(hidden_in(folder.path()).unwrap());
        let mut output = AtomicFile { draft, path: path.clone() };
        output.file().write_all(b"third").unwrap();
        output.commit().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn only_regular_files_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        assert!(write_atomically(folder.path(), b"").is_err());
    }

    #[test]
    fn a_name_for_an_open_file_is_not_replaced() {
        let (folder, open) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
        let name = folder.path().join("stdout");
        std::os::unix::fs::symlink(format!("{OPEN_FILES}/{}", open.as_raw_fd()), &name).unwrap();
        assert!(write_atomically(&name, b"text").is_err() && name.is_symlink());
    }
}
