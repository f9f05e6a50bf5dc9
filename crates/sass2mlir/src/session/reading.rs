//! Files that have to be in memory whole.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use sass_common::{Source, protect_file};
use sass_container::Limits;

/// The files of `folder` that have this extension, by name.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> = entries.with_context(|| folder.display().to_string())?;
    files.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension)));
    files.sort();
    Ok(files)
}

/// `paths`, with each folder replaced by its [`files_in`], of which it must have some.
pub fn expand_folders(paths: &[PathBuf], extension: &str) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        let files = if path.is_dir() { files_in(path, extension)? } else { vec![path.clone()] };
        ensure!(!files.is_empty(), "{}: no .{extension} file is in this folder", path.display());
        all.extend(files);
    }
    Ok(all)
}

/// Reads a text file that a person may have edited. No output can replace it afterwards.
pub fn read_source(path: &Path) -> Result<Source> {
    protect_file(path);
    read_replaceable(path)
}

pub(super) fn read_replaceable(path: &Path) -> Result<Source> {
    let name = path.display().to_string();
    let bytes = read_file(path).with_context(|| name.clone())?;
    Ok(Source::decode(name, &bytes)?)
}

/// Reads a file of any kind.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    read_all(file, size)
}

/// Reads up to a limit, since a device or a pipe may never end. `size` is what to expect.
pub fn read_all(input: impl Read, size: u64) -> Result<Vec<u8>> {
    let too_long = || anyhow!("over the limit of {} MiB", Limits::IMAGE >> 20);
    // A buffer that is filled to its last byte would be doubled.
    let most = Limits::IMAGE - 1;
    ensure!(size <= most, too_long());
    let (mut input, mut bytes) = (input.take(most), Vec::with_capacity(size as usize));
    input.read_to_end(&mut bytes)?;
    ensure!(input.limit() > 0 || input.into_inner().read(&mut [0])? == 0, too_long());
    Ok(bytes)
}
