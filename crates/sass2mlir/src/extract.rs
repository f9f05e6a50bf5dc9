//! `sass2mlir extract`.

use std::{collections::BTreeSet, fs, io::Write, path::PathBuf};

use anyhow::{Context, Result, bail};
use sass_common::{printable, write_atomically};
use sass_container::{Bytes, Found, Image, Problem, Unread};

use crate::{
    inputs::{self, InputArgs},
    session::{self, Session, Status, Stdout},
};

/// Leaves room for a number, a target and an extension within a file system's 255 bytes.
const LONGEST_STEM: usize = 160;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files or folders: wheels, archives, libraries, executables, fatbins
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write the images to this folder
    #[arg(short, long, value_name = "DIR", required_unless_present = "list")]
    output: Option<PathBuf>,
    /// Only list the images: kind, target, size and nested path
    #[arg(short, long, conflicts_with = "output")]
    list: bool,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run(args: Args, session: &Session) -> Result<Status> {
    let mut folder = args.output.clone().map(|path| Folder { path, count: 0 });
    let (mut status, mut count, mut unselected) = (Status::Fine, 0, BTreeSet::new());
    let unpack = |found: Found| {
        let mut image = found?;
        image.sm = image.target();
        match if args.list && image.size().is_some() { Ok(Bytes::new([])) } else { image.load() } {
            Ok(bytes) => Ok((image, bytes)),
            Err(problem) => Err(Unread { location: image.location, problem }),
        }
    };
    args.inputs.run(&args.paths, session, unpack, |unpacked, progress| {
        let line = match (unpacked, &mut folder) {
            (Ok((image, bytes)), Some(folder)) => folder.write(&image, &bytes)?,
            (Ok((image, _)), None) => describe(&image),
            (Err(Unread { location, problem: Problem::Unselected }), _) => {
                unselected.insert(location.file().to_owned());
                return Ok(());
            }
            (Err(unread), _) => {
                status = status.max(progress.hidden(|| report(unread)));
                return Ok(());
            }
        };
        count += 1;
        Ok(progress.hidden(|| writeln!(Stdout, "{line}"))?)
    })?;
    status = status.max(args.inputs.report_unselected(unselected));
    if count == 0 && status == Status::Fine {
        bail!("{}: no GPU code is inside", inputs::describe(&args.paths));
    }
    Ok(status)
}

fn report(unread: Unread) -> Status {
    if matches!(unread.problem, Problem::Unsupported(_)) {
        session::warn(unread);
        Status::Incomplete
    } else {
        session::report_error(&unread.into());
        Status::Failed
    }
}

fn describe(image: &Image) -> String {
    let target = image.sm.map_or("-".into(), |sm| sm.to_string());
    let (kind, size) = (image.kind.extension(), image.size().unwrap_or(0));
    format!("{kind}\t{target}\t{size}\t{}", printable(&image.location.to_string()))
}

/// Gives each image a file of its own.
struct Folder {
    path: PathBuf,
    count: usize,
}

impl Folder {
    /// Writes one image, and returns a line that says which went where.
    fn write(&mut self, image: &Image, bytes: &[u8]) -> Result<String> {
        if self.count == 0 {
            fs::create_dir_all(&self.path).with_context(|| self.path.display().to_string())?;
        }
        self.count += 1;
        let path = self.path.join(file_name(image, self.count));
        let name = printable(&path.to_string_lossy()).into_owned();
        write_atomically(&path, bytes).with_context(|| name.clone())?;
        Ok(format!("{name}\t{}", printable(&image.location.to_string())))
    }
}

/// A name such as `libcurand.so.10.7.sm_90.cubin`. Of the input's own names only letters, digits
/// and harmless marks get through, and `number` alone makes it unique.
fn file_name(image: &Image, number: usize) -> String {
    let holder = image.location.holder();
    let file = holder.file().to_string_lossy();
    let holder = holder.steps().pop().unwrap_or(&file);
    let tame = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let base = holder.rsplit('/').next().unwrap_or_default().trim_start_matches(['.', '-']);
    let stem: String = base.chars().map(tame).take(LONGEST_STEM).collect();
    let stem = if stem.is_empty() { "image" } else { &stem };
    let target = image.sm.map_or(String::new(), |sm| format!(".{sm}"));
    format!("{stem}.{number}{target}.{}", image.kind.extension())
}
