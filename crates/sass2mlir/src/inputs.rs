//! Opens what the user points a command at.

mod cubins;
mod omissions;

use std::{collections::BTreeSet, fs::File, io::Read, path::PathBuf};

use sass_common::{NameGlobs, Sm, SmGlobs, printable};
use sass_container::{Bytes, Found, Input, Limits, Location, Selection, Walk};
use sass_cubin::Header;

pub use self::cubins::OpenCubin;
use self::omissions::{Omissions, Origin};
use crate::{Error, Result, Session, Status, error::At, session::resolve};

/// Where to look for GPU code, and which of it to take.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Files and folders. `-` is standard input.
    pub paths: Vec<PathBuf>,
    /// Globs of the architectures to take. With none, all are taken.
    pub sm: Vec<String>,
    /// Takes only the code that this GPU would load, whatever `sm` says.
    pub gpu: Option<Sm>,
    /// How many bytes one file may unpack to, in place of the default.
    pub max_unpacked: Option<u64>,
}

impl Inputs {
    /// All the code in `paths`.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn walk(&self) -> Result<Walk> {
        let selection = match (self.gpu, &self.sm[..]) {
            (Some(gpu), _) => Selection::Gpu(gpu),
            (None, []) => Selection::All,
            (None, globs) => Selection::Targets(SmGlobs::new(globs).at("--sm")?),
        };
        let mut walk = Walk { selection, ..Walk::default() };
        walk.limits.unpacked = self.max_unpacked;
        Ok(walk)
    }

    /// Calls `work` with all that `walk` finds, on all cores, and `consume` with its results, in
    /// order and on this thread.
    ///
    /// Of the images that are not selected, `consume` hears only what [`Omissions`] passes for `gpus`.
    pub(crate) fn run<R: Send>(
        &self,
        walk: &Walk,
        gpus: Vec<Sm>,
        session: &Session,
        work: impl Fn(Found) -> R + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut omissions = Omissions::new(gpus);
        let work = |found| (Origin::of(&found), work(found));
        walk.run(self.open(session), work, |(origin, result), done| {
            pass_on(omissions.add(origin, result), done, session, &mut consume)
        })?;
        pass_on(omissions.finish(), 1.0, session, consume)
    }

    fn open(&self, session: &Session) -> Vec<Input> {
        self.paths.iter().for_each(|path| session.protect_searched(path));
        match lone_cubin(&self.paths).as_ref().and_then(map) {
            Some(bytes) => vec![Input::Bytes(Location::of_file(&self.paths[0]), bytes)],
            None => self.paths.iter().map(|path| Input::Path(resolve(path).into())).collect(),
        }
    }

    /// The error for `patterns` that match no function of these inputs.
    pub(crate) fn no_function(&self, patterns: &[String]) -> Error {
        Error::NoFunction(printable(&patterns.join(" or ")).into()).at(describe(&self.paths))
    }

    /// What a message calls the selected architectures.
    pub(crate) fn selected(&self) -> String {
        self.gpu.map_or_else(|| self.sm.join(" or "), |gpu| gpu.to_string())
    }

    /// Warns of the `files` of whose GPU code nothing is selected.
    pub(crate) fn report_unselected(&self, files: BTreeSet<PathBuf>, session: &Session) -> Status {
        if files.is_empty() {
            return Status::Fine;
        }
        session.warn(format!(
            "{}: none of its GPU code is for {}",
            describe(&Vec::from_iter(files)),
            self.selected()
        ));
        Status::Incomplete
    }
}

fn pass_on<R>(
    results: Vec<R>,
    done: f64,
    session: &Session,
    consume: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    results.into_iter().try_for_each(consume)?;
    session.observer.progress(done);
    Ok(())
}

/// Selects the functions that one of `patterns` matches, or all if there is no pattern.
pub fn function_globs(patterns: &[String]) -> Result<NameGlobs> {
    if patterns.is_empty() { Ok(NameGlobs::ALL) } else { NameGlobs::new(patterns).at("--fn") }
}

/// The one input, if it is a bare cubin.
pub fn lone_cubin(paths: &[PathBuf]) -> Option<File> {
    let [path] = paths else { return None };
    let path = resolve(path);
    // Looking into a pipe would use it up.
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= Limits::IMAGE)?;
    let (mut file, mut head) = (File::open(path).ok()?, [0; 64]);
    file.read_exact(&mut head).ok()?;
    Header::sniff(&head).map(|_| file)
}

/// Copying a cubin into fresh pages takes a good part of the time that scanning it does.
fn map(file: &File) -> Option<Bytes> {
    // SAFETY: the mapping is only read. That nobody changes a file while a tool reads it is the
    // usual condition of mapping one, and only a file that the user named alone is mapped.
    unsafe { memmap2::MmapOptions::new().populate().map(file) }.ok().map(Bytes::new)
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
