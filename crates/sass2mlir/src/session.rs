//! What all calls share: tables, protected inputs, and who hears of their progress.

mod reading;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use sass_common::{Protection, Source};
use sass_isa::Catalog;

pub use self::reading::{expand_folders, files_in, read_all, read_file, resolve};
use crate::{Error, Result, scan};

/// Hears what a call has to say beside its result. It may be called from any thread.
#[allow(unused_variables)]
pub trait Observer: Send + Sync {
    /// This share of the inputs is done. The last call for some inputs has 1.
    fn progress(&self, done: f64) {}
    /// Something that the user should know.
    fn warning(&self, message: &dyn Display) {}
    /// Something could not be read, and the call goes on without it.
    fn error(&self, error: &Error) {}
    /// Whether the call is to end with [`Error::Cancelled`]. It is asked after each image of the inputs.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Hears nothing. A call's [`Status`] still tells whether it left something out.
impl Observer for () {}

/// What calls share. While it lives, no output can replace a file that one of them has read.
pub struct Session {
    /// The opcode tables.
    pub catalog: &'static Catalog,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) protection: Protection,
}

impl Default for Session {
    fn default() -> Self {
        Self::new(Arc::new(()))
    }
}

impl Session {
    /// One with the built-in tables.
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self { catalog: Catalog::builtin(), observer, protection: Protection::default() }
    }

    /// The tables in `folder`, and after them the built-in ones.
    pub fn read_tables(&self, folder: &Path) -> Result<Catalog> {
        files_in(folder, "table")?.iter().for_each(|path| self.protect(path));
        let files = table_files(folder)?;
        if files.is_empty() {
            return Err(Error::EmptyFolder { extension: "table" }.at(folder.display()));
        }
        Ok(Catalog::with_tables(files)?)
    }

    /// Reads and protects a text file that a person may have edited.
    pub fn read_source(&self, path: &Path) -> Result<Source> {
        self.protect(path);
        reading::read_replaceable(path)
    }

    /// Keeps every output from replacing this file.
    pub fn protect(&self, path: &Path) {
        self.protection.add_file(path);
    }

    /// Protects a file, or all of a folder, that will be searched for GPU code.
    pub fn protect_searched(&self, path: &Path) {
        match path.is_dir() {
            true => self.protection.add_folder(path, scan::is_report),
            false => self.protect(reading::resolve(path)),
        }
    }

    pub(crate) fn warn(&self, message: impl Display) {
        self.observer.warning(&message);
    }
}

/// The path and the text of each table in `folder`. `probe` may still replace them.
pub(crate) fn table_files(folder: &Path) -> Result<Vec<(String, String)>> {
    let read =
        |path: &PathBuf| reading::read_replaceable(path).map(|Source { name, text }| (name, text));
    files_in(folder, "table")?.iter().map(read).collect()
}

/// How a command ended. Of several outcomes, the greatest stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// All is well.
    Fine,
    /// No match, but something could not be analysed.
    Incomplete,
    /// An error.
    Failed,
    /// A match or a mismatch.
    Found,
    /// The exit code of a program that we ran.
    Child(u8),
}

impl From<Status> for u8 {
    fn from(status: Status) -> Self {
        match status {
            Status::Fine => 0,
            Status::Found => 1,
            Status::Failed => 2,
            Status::Incomplete => 3,
            Status::Child(code) => code,
        }
    }
}
