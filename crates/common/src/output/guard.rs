//! The files that no output of this process may replace.
//!
//! Every [`AtomicFile`](super::AtomicFile) looks at every live [`Protection`], so that no writer can
//! forget to. A file is known by its device and inode, whatever names it has.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::SystemTime,
};

use blake3::Hash;

use super::seal;
use crate::printable;

/// A file's device, inode and time of birth. The last tells a file from a deleted one whose inode it has taken.
type Identity = (u64, u64, Option<SystemTime>);

/// Keeps some files from being replaced by any output of any thread, until it is dropped.
#[derive(Debug)]
pub struct Protection(Arc<Mutex<Inputs>>);

static PROTECTIONS: Mutex<Vec<Weak<Mutex<Inputs>>>> = Mutex::new(Vec::new());

#[derive(Debug, Default)]
struct Inputs {
    files: BTreeSet<Identity>,
    folders: Vec<Folder>,
}

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    is_own_output: fn(&Path) -> bool,
    /// Listed only once an output turns out to exist.
    files: Option<BTreeSet<Identity>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino(), file.created().ok())
}

impl Default for Protection {
    fn default() -> Self {
        let (inputs, mut all) = (Arc::default(), lock(&PROTECTIONS));
        all.retain(|it| it.strong_count() > 0);
        all.push(Arc::downgrade(&inputs));
        Self(inputs)
    }
}

impl Protection {
    /// Protects `path`, if that is a regular file.
    pub fn add_file(&self, path: &Path) {
        let file = fs::metadata(path).ok().filter(Metadata::is_file);
        lock(&self.0).files.extend(file.as_ref().map(identity));
    }

    /// Protects each file that `folder` holds or links to, at any depth.
    ///
    /// A command that writes into the folder that it reads must work a second time. So a file stays
    /// replaceable if it is empty, is sealed and unedited, or passes `is_own_output`.
    pub fn add_folder(&self, folder: &Path, is_own_output: fn(&Path) -> bool) {
        let folders = &mut lock(&self.0).folders;
        if folders.iter().all(|known| known.path != folder) {
            folders.push(Folder { path: folder.to_owned(), is_own_output, files: None });
        }
    }
}

/// Fails if `path` is a file that must not be written to.
pub fn ensure_replaceable(path: &Path) -> io::Result<()> {
    ensure_replaceable_given(path, None)
}

/// As [`ensure_replaceable`], where a `.mlir` file with the hash `unedited` needs no seal.
pub(super) fn ensure_replaceable_given(path: &Path, unedited: Option<Hash>) -> io::Result<()> {
    let Some(file) = fs::metadata(path).ok().filter(Metadata::is_file) else { return Ok(()) };
    let refuse = |why: &str| Err(io::Error::other(why));
    let live: Vec<_> = lock(&PROTECTIONS).iter().filter_map(Weak::upgrade).collect();
    if live.iter().any(|inputs| lock(inputs).files.contains(&identity(&file))) {
        return refuse("the output would replace an input");
    }
    if file.len() == 0 {
        return Ok(());
    }
    if is_mlir(path) || is_mlir(&fs::canonicalize(path)?) {
        let is_vouched_for = |hash| fs::read(path).is_ok_and(|text| blake3::hash(&text) == hash);
        return match seal::is_intact(path)? || unedited.is_some_and(is_vouched_for) {
            true => Ok(()),
            false => refuse("this file may hold edits; move it away, or write somewhere else"),
        };
    }
    for inputs in &live {
        for folder in &mut lock(inputs).folders {
            let files = folder.files.get_or_insert_with(|| files_under(&folder.path));
            if files.contains(&identity(&file)) && !(folder.is_own_output)(path) {
                let folder = printable(&folder.path.to_string_lossy()).into_owned();
                return refuse(&format!("the output would replace an input, found in {folder}"));
            }
        }
    }
    Ok(())
}

fn is_mlir(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mlir"))
}

/// As in a scan, a link to a file is followed and a link to a folder is not.
fn files_under(root: &Path) -> BTreeSet<Identity> {
    let (mut files, mut folders) = (BTreeSet::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => folders.push(entry.path()),
                false => files.extend(fs::metadata(entry.path()).as_ref().map(identity)),
            }
        }
    }
    files
}
