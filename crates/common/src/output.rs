//! Output that appears whole or not at all, and never in the place of an input.
//!
//! `tempfile` names and renames the drafts. `atomic-write-file` would replace a link or a device
//! instead of writing through it, and it syncs each file and its folder, which `harvest` cannot
//! afford for thousands of files.

mod guard;
mod seal;

use std::{
    fs::{self, File, Permissions},
    io::{self, Seek, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use tempfile::NamedTempFile;

pub use self::{
    guard::{Protection, ensure_replaceable},
    seal::write_sealed,
};

const DRAFT_PREFIX: &str = ".sass2mlir-draft-";
const DRAFT_MODE: u32 = 0o666;
/// Without privileges, an `O_TMPFILE` can be given a name only by linking to its entry here.
const OPEN_FILES: &str = "/proc/self/fd";
/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// A file that takes its name only on [`commit`](Self::commit). Dropping it leaves nothing.
///
/// It follows links, keeps the mode of a file that it replaces, and replaces only what
/// [`ensure_replaceable`] allows. A device or a pipe is written to.
#[derive(Debug)]
pub struct AtomicFile {
    draft: Draft,
    path: PathBuf,
    /// The hash of a `.mlir` file with no seal that is known to hold no edit.
    unedited: Option<blake3::Hash>,
}

#[derive(Debug)]
enum Draft {
    /// An `O_TMPFILE`, which leaves nothing behind even if the process is killed.
    Nameless(File),
    /// For file systems that have no nameless files.
    Hidden(NamedTempFile),
    /// For a device or a pipe. The draft is copied to it, since a rename would replace it.
    ForStream(File),
}

impl AtomicFile {
    /// Starts a draft beside `path`, so that naming it stays on one file system.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::create_over(path, None)
    }

    fn create_over(path: &Path, unedited: Option<blake3::Hash>) -> io::Result<Self> {
        guard::ensure_replaceable_given(path, unedited)?;
        let Some(path) = regular_target(path)? else {
            let draft = Draft::ForStream(tempfile::tempfile()?);
            return Ok(Self { draft, path: path.into(), unedited });
        };
        let draft = match nameless_in(folder_of(&path)) {
            Ok(file) => Draft::Nameless(file),
            // The second error would name a draft, which means nothing to the user.
            Err(first) => Draft::Hidden(hidden_in(folder_of(&path)).map_err(|second| {
                if second.kind() == first.kind() { first } else { second.kind().into() }
            })?),
        };
        let mut output = Self { draft, path, unedited };
        // A hidden draft must not be more readable than the file that it will replace.
        output.inherit_access();
        Ok(output)
    }

    /// The draft, for writing, seeking, and setting the permissions that a new file gets.
    pub fn file(&mut self) -> &mut File {
        match &mut self.draft {
            Draft::Nameless(file) | Draft::ForStream(file) => file,
            Draft::Hidden(file) => file.as_file_mut(),
        }
    }

    /// Gives the draft its name, replacing any earlier file.
    pub fn commit(mut self) -> io::Result<()> {
        // The file may have been edited, or have become an input, while the draft was written.
        guard::ensure_replaceable_given(&self.path, self.unedited)?;
        self.inherit_access();
        let hidden = match self.draft {
            Draft::ForStream(mut file) => {
                file.rewind()?;
                let mut stream = File::options().append(true).open(&self.path)?;
                return io::copy(&mut file, &mut stream).map(drop);
            }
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

    /// Takes the group, owner and mode of the old file, as far as the user and the file system may.
    fn inherit_access(&mut self) {
        let Some(old) = fs::metadata(&self.path).ok().filter(|it| it.is_file()) else { return };
        let _ = fchown(&*self.file(), None, Some(old.gid()));
        let _ = self.file().set_permissions(Permissions::from_mode(old.mode() & 0o777));
        let _ = fchown(&*self.file(), Some(old.uid()), None);
    }
}

/// The regular file, old or new, that `path` leads to through any links. `None` for a stream.
fn regular_target(path: &Path) -> io::Result<Option<PathBuf>> {
    match fs::metadata(path) {
        Ok(it) if it.is_dir() => return Err(io::Error::other("it is a folder; name a file")),
        Ok(it) if !it.is_file() => return Ok(None),
        // Among these are a loop of links, and another user's link that Linux will not follow.
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(Some(path)) };
        // A link in /proc, to which /dev/stdout leads, stands for a file that is open already.
        if rustix::fs::statfs(folder_of(&path))?.f_type == rustix::fs::PROC_SUPER_MAGIC {
            return Ok(None);
        }
        path = folder_of(&path).join(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

/// Whether `path` is a device, a pipe or, as `/dev/stdout` is, a name for an open file.
pub fn is_stream(path: &Path) -> bool {
    matches!(regular_target(path), Ok(None))
}

/// A nameless file on the same disk as `output`, which is likelier to have room than the temporary folder.
pub fn scratch_for(output: &Path) -> io::Result<File> {
    match regular_target(output)? {
        Some(target) => tempfile::tempfile_in(folder_of(&target)),
        None => tempfile::tempfile(),
    }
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

/// Writes `bytes` to `path` through an [`AtomicFile`]. It is no error if the file cannot be
/// replaced and already holds just these.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let is_same = || {
        fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == bytes.len() as u64)
            && fs::read(path).is_ok_and(|old| old == bytes)
    };
    let mut output = match AtomicFile::create(path) {
        Err(_) if is_same() => return Ok(()),
        draft => draft?,
    };
    output.file().write_all(bytes)?;
    output.commit()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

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
        let mut output = AtomicFile { draft, path: path.clone(), unedited: None };
        output.file().write_all(b"third").unwrap();
        output.commit().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_folder_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        assert!(write_atomically(folder.path(), b"").is_err());
    }

    #[test]
    fn a_name_for_an_open_file_is_written_to() {
        let (folder, mut open) = (tempfile::tempdir().unwrap(), NamedTempFile::new().unwrap());
        open.write_all(b"some ").unwrap();
        let name = folder.path().join("stdout");
        symlink(format!("/dev/fd/{}", open.as_raw_fd()), &name).unwrap();
        write_atomically(&name, b"text").unwrap();
        assert!(name.is_symlink());
        assert_eq!(fs::read(open.path()).unwrap(), b"some text");
    }

    #[test]
    fn links_are_followed_and_the_mode_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second, real, circle] = ["a", "b", "c", "d"].map(|it| folder.path().join(it));
        for (target, link) in [("b", &first), ("c", &second), ("d", &circle)] {
            symlink(target, link).unwrap();
        }
        write_atomically(&first, b"new").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o710)).unwrap();
        write_atomically(&first, b"newer").unwrap();
        assert!(first.is_symlink() && second.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"newer");
        assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o710);
        assert!(write_atomically(&circle, b"").is_err() && circle.is_symlink());
    }

    #[test]
    fn a_file_that_is_edited_while_the_draft_is_written_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("k.mlir");
        write_sealed(&path, b"first\n", |_| false).unwrap();
        write_sealed(&path, b"second\n", |_| false).unwrap();
        let draft = AtomicFile::create(&path).unwrap();
        fs::write(&path, "mine").unwrap();
        assert!(draft.commit().is_err());
        assert_eq!(fs::read(&path).unwrap(), b"mine");
    }
}
