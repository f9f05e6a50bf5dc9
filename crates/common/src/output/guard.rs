//! The files that no output of this process may replace.
//!
//! They are kept for the whole process, and every [`AtomicFile`](super::AtomicFile) looks here, so
//! that no writer can forget to. A file is known by its device and inode, whatever names it has.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use blake3::Hash;

use super::seal;
use crate::printable;

type Identity = (u64, u64);

struct Inputs {
    files: BTreeSet<Identity>,
    folders: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    is_own_output: fn(&Path) -> bool,
    /// Listed only once an output turns out to exist.
    files: Option<BTreeSet<Identity>>,
}

fn inputs() -> MutexGuard<'static, Inputs> {
    static INPUTS: Mutex<Inputs> =
        Mutex::new(Inputs { files: BTreeSet::new(), folders: Vec::new() });
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}

/// Keeps every later output from replacing `path`, if that is a regular file.
pub fn protect_file(path: &Path) {
    let file = fs::metadata(path).ok().filter(Metadata::is_file);
    inputs().files.extend(file.as_ref().map(identity));
}

/// Keeps every later output from replacing a file that `folder` holds or links to, at any depth.
///
/// A command that writes into the folder that it reads must work a second time. So a file stays
/// replaceable if it is empty, is sealed and unedited, or passes `is_own_output`.
pub fn protect_folder(folder: &Path, is_own_output: fn(&Path) -> bool) {
    inputs().folders.push(Folder { path: folder.to_owned(), is_own_output, files: None });
}

/// Fails if `path` is a file that must not be written to.
pub fn ensure_replaceable(path: &Path) -> io::Result<()> {
    ensure_replaceable_given(path, None)
}

/// As [`ensure_replaceable`], where a `.mlir` file with the hash `unedited` needs no seal.
pub(super) fn ensure_replaceable_given(path: &Path, unedited: Option<Hash>) -> io::Result<()> {
    let Some(file) = fs::metadata(path).ok().filter(Metadata::is_file) else { return Ok(()) };
    let refuse = |why: &str| Err(io::Error::other(why));
    if inputs().files.contains(&identity(&file)) {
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
    for folder in &mut inputs().folders {
        let files = folder.files.get_or_insert_with(|| files_under(&folder.path));
        if files.contains(&identity(&file)) && !(folder.is_own_output)(path) {
            let folder = printable(&folder.path.to_string_lossy()).into_owned();
            return refuse(&format!("the output would replace an input, found in {folder}"));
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
