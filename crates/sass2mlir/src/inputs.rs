//! Opens what the user points a command at.

mod cubins;
mod omissions;
mod progress;

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sass_common::{Sm, SmGlobs, printable};
use sass_container::{Bytes, Found, Input, Limits, Location, Selection, Walk};
use sass_cubin::Header;

use self::omissions::{Omissions, Origin};
pub use self::{cubins::OpenCubin, progress::Progress};
use crate::session::{self, Session, Status};

/// Passes hold a cubin, its new code and the new cubin at once.
const REWRITING_GROWTH: u64 = 4;

/// Which images of the inputs a command takes.
#[derive(Debug, Default, clap::Args)]
pub struct InputArgs {
    /// Take only code for these architectures, such as sm_90 or 'sm_1*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    sm: Vec<String>,
    /// Take only the code that this GPU would load, such as sm_90
    #[arg(long, value_name = "SM", conflicts_with = "sm")]
    gpu: Option<Sm>,
    #[command(flatten)]
    limits: LimitArgs,
    #[arg(skip)]
    is_for_rewriting: bool,
}

/// How much one file may cost.
#[derive(Debug, Default, clap::Args)]
pub struct LimitArgs {
    /// Let a file unpack to this much, such as 200G [default: 1 GiB plus 64 times its size]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_unpacked: Option<u64>,
}

impl LimitArgs {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.unpacked = self.max_unpacked;
        limits
    }
}

fn parse_size(text: &str) -> Result<u64, String> {
    let upper = text.to_ascii_uppercase();
    let digits = upper.trim_end_matches(|c: char| !c.is_ascii_digit());
    let unit = upper[digits.len()..].trim().trim_end_matches("IB").trim_end_matches('B');
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit);
    let size = digits.parse::<u64>().ok().zip(power);
    size.and_then(|(count, power)| count.checked_mul(1 << (10 * power)))
        .ok_or_else(|| "write a size such as 4096, 512M or 200G".into())
}

impl InputArgs {
    /// Every image, within `limits`, and few large ones at a time.
    pub fn for_rewriting(limits: &LimitArgs) -> Self {
        Self { limits: LimitArgs { ..*limits }, is_for_rewriting: true, ..Self::default() }
    }

    pub fn walk(&self) -> Result<Walk> {
        let selection = match (self.gpu, &self.sm[..]) {
            (Some(gpu), _) => Selection::Gpu(gpu),
            (None, []) => Selection::All,
            (None, globs) => Selection::Targets(SmGlobs::new(globs).context("--sm")?),
        };
        let growth = if self.is_for_rewriting { REWRITING_GROWTH } else { 1 };
        let window = Walk::default().window / growth;
        Ok(Walk { selection, limits: self.limits.limits(), window })
    }

    /// As [`run`], for what these arguments select.
    pub fn run<R: Send>(
        &self,
        paths: &[PathBuf],
        session: &Session,
        work: impl Fn(Found) -> R + Sync,
        consume: impl FnMut(R, &Progress) -> Result<()>,
    ) -> Result<()> {
        run(&self.walk()?, Vec::new(), paths, session, work, consume)
    }

    /// What a message calls the selected architectures.
    pub fn selected(&self) -> String {
        self.gpu.map_or_else(|| self.sm.join(" or "), |gpu| gpu.to_string())
    }

    /// Warns of the `files` of whose GPU code nothing is selected.
    pub fn report_unselected(&self, files: BTreeSet<PathBuf>) -> Status {
        if files.is_empty() {
            return Status::Fine;
        }
        session::warn(format!(
            "{}: none of its GPU code is for {}",
            describe(&Vec::from_iter(files)),
            self.selected()
        ));
        Status::Incomplete
    }
}

/// Calls `work` with all that `paths` hold, on all cores, and `consume` with its results, in order
/// and on this thread. A terminal shows progress meanwhile.
///
/// Of the images that are not selected, `consume` hears only what [`Omissions`] passes for `gpus`.
pub fn run<R: Send>(
    walk: &Walk,
    gpus: Vec<Sm>,
    paths: &[PathBuf],
    session: &Session,
    work: impl Fn(Found) -> R + Sync,
    mut consume: impl FnMut(R, &Progress) -> Result<()>,
) -> Result<()> {
    let (progress, mut omissions) = (Progress::new(session), Omissions::new(gpus));
    let mut consume_all = |results: Vec<R>, done| {
        results.into_iter().try_for_each(|result| consume(result, progress.at(done)))
    };
    let work = |found| (Origin::of(&found), work(found));
    walk.run(inputs(paths), work, |(origin, result), done| {
        consume_all(omissions.add(origin, result), done)
    })?;
    consume_all(omissions.finish(), 1.0)
}

fn inputs(paths: &[PathBuf]) -> Vec<Input> {
    match lone_cubin(paths).as_ref().and_then(map) {
        Some(bytes) => vec![Input::Bytes(Location::of_file(&paths[0]), bytes)],
        None => paths.iter().map(|path| Input::Path(resolve(path).into())).collect(),
    }
}

fn resolve(path: &Path) -> &Path {
    if path.as_os_str() == "-" { Path::new("/dev/stdin") } else { path }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        for (text, size) in [("4096", 4096), ("2k", 2048), ("3 MiB", 3 << 20), ("200GB", 200 << 30)]
        {
            assert_eq!(parse_size(text), Ok(size));
        }
        assert!(["", "G", "1.5G", "9X", "99999999999T"].iter().all(|it| parse_size(it).is_err()));
    }
}
