//! Writes out the cubins and other images that files hold.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use sass_common::{NameGlobs, printable, write_atomically};
use sass_container::{Bytes, Found, Image, ImageKind, Problem, Unread};
use sass_cubin::Cubin;

use crate::{Error, Inputs, Result, Session, Status, error::At, inputs};

/// Leaves room for a number, a target and an extension within a file system's 255 bytes.
const LONGEST_STEM: usize = 160;

/// Tells `each` of every image in `inputs`. With a `folder`, it writes the image there first, and
/// also tells under which path. With globs of `functions`, it takes only the images that hold one.
pub fn extract(
    session: &Session,
    inputs: &Inputs,
    functions: &[String],
    folder: Option<&Path>,
    mut each: impl FnMut(&Image, Option<&Path>) -> io::Result<()>,
) -> Result<Status> {
    let (mut status, mut count, mut unselected) = (Status::Fine, 0, BTreeSet::new());
    let (globs, mut taken) = (inputs::function_globs(functions)?, 0);
    let unpack = |found: Found| {
        let mut image = found?;
        image.sm = image.target();
        // A plain list needs only the size, which a container mostly states.
        let needs_bytes = folder.is_some() || !functions.is_empty() || image.size().is_none();
        match if needs_bytes { image.load() } else { Ok(Bytes::new([])) } {
            Ok(bytes) => {
                let is_taken =
                    if functions.is_empty() { Ok(true) } else { holds(&image, &bytes, &globs) };
                Ok((image, bytes, is_taken))
            }
            Err(problem) => Err(Unread { location: image.location, problem }),
        }
    };
    inputs.run(&inputs.walk()?, Vec::new(), session, unpack, |unpacked| {
        match unpacked {
            // An image keeps its number, whichever others are taken.
            Ok((_, _, Ok(false))) => count += 1,
            Ok((image, _, Err(error))) => {
                session.warn(error.at(printable(&image.location.to_string())));
                (status, count) = (status.max(Status::Incomplete), count + 1);
            }
            Ok((image, bytes, Ok(true))) => {
                (count, taken) = (count + 1, taken + 1);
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
    if taken == 0 && count > 0 && status != Status::Failed {
        return Err(inputs.no_function(functions));
    }
    Ok(status)
}

/// Whether `image` defines a function that `globs` match. Other IR than PTX shows no names.
fn holds(image: &Image, bytes: &[u8], globs: &NameGlobs) -> Result<bool> {
    Ok(match image.kind {
        ImageKind::Cubin => Cubin::parse(bytes)?.functions().any(|it| globs.matches(it.name())),
        ImageKind::Ptx => {
            ptx_functions(&String::from_utf8_lossy(bytes)).any(|it| globs.matches(it))
        }
        _ => false,
    })
}

/// The name after each `.entry` and `.func` that is not `.extern`. A result may stand before the name.
fn ptx_functions(text: &str) -> impl Iterator<Item = &str> {
    let starts = [".entry", ".func"].into_iter().flat_map(|it| text.match_indices(it));
    starts.filter(|&(at, _)| !text[..at].trim_end().ends_with(".extern")).filter_map(
        |(at, word)| {
            let rest = text[at + word.len()..].strip_prefix(char::is_whitespace)?.trim_start();
            let rest =
                rest.strip_prefix('(').map_or(Some(rest), |it| Some(it.split_once(')')?.1))?;
            rest.trim_start()
                .split(|it: char| !it.is_ascii_alphanumeric() && !"_$%".contains(it))
                .next()
        },
    )
}

/// Gives the image with this `number`, from 1, a file of its own.
fn write(folder: &Path, number: usize, image: &Image, bytes: &[u8]) -> Result<PathBuf> {
    fs::create_dir_all(folder).at(folder.display())?;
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
    let sanitize = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let base = holder.rsplit('/').next().unwrap_or_default().trim_start_matches(['.', '-']);
    let stem: String = base.chars().map(sanitize).take(LONGEST_STEM).collect();
    let stem = if stem.is_empty() { "image" } else { &stem };
    let target = image.sm.map_or(String::new(), |sm| format!(".{sm}"));
    format!("{stem}.{number}{target}.{}", image.kind.extension())
}
