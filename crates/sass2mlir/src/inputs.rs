//! Opens what the user points a command at.

mod cubins;
mod images;
mod omissions;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Read,
    path::PathBuf,
};

use sass_common::{NameGlobs, Sm, SmGlobs, printable};
use sass_container::{Bytes, Found, Input, Limits, Location, Selection, Traced, Walk};
use sass_cubin::Header;

use self::omissions::{Omissions, Origin};
pub use self::{
    cubins::{OpenCubin, Parsed},
    images::{Contents, Skipped},
};
use crate::{Error, Result, Session, Status, error::At, session::resolve};

/// Where to look for GPU code, and which of it to take.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Files and folders. `-` is standard input.
    pub paths: Vec<PathBuf>,
    /// The bytes of those `paths` that are only names, and are not opened.
    pub in_memory: BTreeMap<PathBuf, Bytes>,
    /// Globs of the architectures to take. With none, all are taken.
    pub sm: Vec<String>,
    /// Takes only the code that one of these GPUs would load, whatever `sm` says.
    pub gpus: Vec<Sm>,
    /// How many bytes one file may unpack to, in place of the default.
    pub max_unpacked: Option<u64>,
}

impl Inputs {
    /// All the code in `paths`.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds a file that is in memory. Messages and reports call it `name`, which must differ from
    /// the other paths.
    pub fn add_bytes(
        &mut self,
        name: impl Into<PathBuf>,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) {
        let name = name.into();
        self.paths.push(name.clone());
        self.in_memory.insert(name, Bytes::new(bytes));
    }

    pub(crate) fn walk(&self) -> Result<Walk> {
        let selection = match (&self.gpus[..], &self.sm[..]) {
            (gpus @ [_, ..], _) => Selection::Gpus(gpus.into()),
            ([], []) => Selection::All,
            ([], globs) => Selection::Targets(SmGlobs::new(globs).at("--sm")?),
        };
        let mut walk = Walk { selection, ..Walk::default() };
        walk.limits.unpacked = self.max_unpacked;
        Ok(walk)
    }

    /// Calls `work` with all that `walk` finds, on all cores, and `consume` with its results, in
    /// order and on this thread.
    ///
    /// The result for an unselected image reaches `consume` only if nothing of its file is selected,
    /// or if one of `gpus` could run it: see [`Omissions`].
    pub(crate) fn run<R: Send>(
        &self,
        walk: &Walk,
        gpus: Vec<Sm>,
        session: &Session,
        work: impl Fn(Found) -> R + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let work = |traced| match traced {
            Traced::Found(found, _) => Some(work(found)),
            Traced::File(_) => None,
        };
        self.run_traced(walk, gpus, session, work, |result| result.map_or(Ok(()), &mut consume))
    }

    /// As [`run`](Self::run), but `work` also gets each file on disk.
    pub(crate) fn run_traced<R: Send>(
        &self,
        walk: &Walk,
        gpus: Vec<Sm>,
        session: &Session,
        work: impl Fn(Traced) -> R + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut omissions = Omissions::new(gpus);
        let work = |traced| match &traced {
            Traced::Found(found, _) => (Origin::of(found), work(traced)),
            Traced::File(_) => (None, work(traced)),
        };
        walk.run_traced(self.open(session), work, |(origin, result), done| {
            pass_on(omissions.add(origin, result), done, session, &mut consume)
        })?;
        pass_on(omissions.finish(), 1.0, session, consume)
    }

    fn open(&self, session: &Session) -> Vec<Input> {
        let open = |path: &PathBuf| {
            let bytes = self.in_memory.get(path).cloned().or_else(|| {
                session.protect_searched(path);
                map(&self.lone_cubin()?)
            });
            match bytes {
                Some(bytes) => Input::Bytes(Location::of_file(path), bytes),
                None => Input::Path(resolve(path).into()),
            }
        };
        self.paths.iter().map(open).collect()
    }

    /// The one input, if it is a bare cubin on disk.
    pub(crate) fn lone_cubin(&self) -> Option<File> {
        let ([path], true) = (&self.paths[..], self.in_memory.is_empty()) else { return None };
        let path = resolve(path);
        // Looking into a pipe would use it up.
        path.metadata().ok().filter(|it| it.is_file() && it.len() <= Limits::IMAGE)?;
        let (mut file, mut head) = (File::open(path).ok()?, [0; 64]);
        file.read_exact(&mut head).ok()?;
        Header::sniff(&head).map(|_| file)
    }

    /// The error for `patterns` that match no function of these inputs.
    pub(crate) fn no_function(&self, patterns: &[String]) -> Error {
        Error::NoFunction(printable(&patterns.join(" or ")).into()).at(describe(&self.paths))
    }

    /// What a message calls the selected architectures.
    pub(crate) fn selected(&self) -> String {
        let gpus = Vec::from_iter(self.gpus.iter().map(Sm::to_string));
        if gpus.is_empty() { &self.sm } else { &gpus }.join(" or ")
    }

    /// Warns of the `files` of whose GPU code nothing is selected.
    pub(crate) fn report_unselected(&self, files: BTreeSet<PathBuf>, session: &Session) -> Status {
        if files.is_empty() {
            return Status::Fine;
        }
        session.warn(Error::NoneSelected(self.selected()).at(describe(&Vec::from_iter(files))));
        Status::Incomplete
    }
}

/// Hands `results` to `consume`, and tells the observer that the share `done` of the inputs is read.
fn pass_on<R>(
    results: Vec<R>,
    done: f64,
    session: &Session,
    consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    results.into_iter().try_for_each(consume)?;
    session.observer.progress(done);
    if session.observer.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

/// Selects the functions that one of `patterns` matches, or all if there is no pattern.
pub fn function_globs(patterns: &[String]) -> Result<NameGlobs> {
    if patterns.is_empty() { Ok(NameGlobs::ALL) } else { NameGlobs::new(patterns).at("--fn") }
}

/// Maps a cubin. To read it into fresh pages would take a good part of the time of a scan.
fn map(file: &File) -> Option<Bytes> {
    // SAFETY: the mapping is only read. That nobody changes a file while a tool reads it is the
    // usual condition of mapping one, and only a file that the user named alone is mapped.
    unsafe { memmap2::Mmap::map(file) }.ok().map(Bytes::new)
}

/// What a message calls all of `paths`.
pub fn describe(paths: &[PathBuf]) -> String {
    match paths {
        [] | [_] => {
            paths.iter().map(|path| printable(&path.to_string_lossy()).into_owned()).collect()
        }
        [_, more @ ..] => format!("{} and {} more", describe(&paths[..1]), more.len()),
    }
}
