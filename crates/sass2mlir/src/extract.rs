//! Writes out the cubins and other images that files hold.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use sass_common::{printable, write_atomically};
use sass_container::{Bytes, Found, Image, Problem, Unread};

use crate::{Error, Inputs, Result, Session, Status, error::At, inputs};

/// Leaves room for a number, a target and an extension within a file system's 255 bytes.
const LONGEST_STEM: usize = 160;

/// Tells `each` of every image in `inputs`. With a `folder`, it writes the image there first, and
/// also tells under which path.
pub fn extract(
    session: &Session,
    inputs: &Inputs,
    folder: Option<&Path>,
    mut each: impl FnMut(&Image, Option<&Path>) -> io::Result<()>,
) -> Result<Status> {
    let (mut status, mut count, mut unselected) = (Status::Fine, 0, BTreeSet::new());
    let unpack = |found: Found| {
        let mut image = found?;
        image.sm = image.target();
        match if folder.is_none() && image.size().is_some() {
            Ok(Bytes::new([]))
        } else {
            image.load()
        } {
            Ok(bytes) => Ok((image, bytes)),
            Err(problem) => Err(Unread { location: image.location, problem }),
        }
    };
    inputs.run(&inputs.walk()?, Vec::new(), session, unpack, |unpacked| {
        match unpacked {
            Ok((image, bytes)) => {
                count += 1;
                let path = folder.map(|folder| write(folder, count, &image, &bytes)).transpose()?;
                each(&image, path.as_deref())?;
            }
            Err(Unread { location, problem: Problem::Unselected }) => {
                unselected.insert(location.file().to_owned());
            }
            Err(unread @ Unread { problem: Problem::Unsupported(_), .. }) => {
                session.warn(unread);
                status = status.max(Status::Incomplete);
            }
            Err(unread) => {
                session.observer.error(&unread.into());
                status = Status::Failed;
            }
        }
        Ok(())
    })?;
    status = status.max(inputs.report_unselected(unselected, session));
    if count == 0 && status == Status::Fine {
        return Err(Error::NoCode.at(inputs::describe(&inputs.paths)));
    }
    Ok(status)
}

/// Gives the image with this `number`, from 1, a file of its own.
fn write(folder: &Path, number: usize, image: &Image, bytes: &[u8]) -> Result<PathBuf> {
    if number == 1 {
        fs::create_dir_all(folder).at(folder.display())?;
    }
    let path = folder.join(file_name(image, number));
    write_atomically(&path, bytes).at(printable(&path.to_string_lossy()))?;
    Ok(path)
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
