//! Files that have to be in memory whole.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use sass_common::Source;
use sass_container::Limits;

use crate::{Error, Result, error::At};

/// The files of `folder` that have this extension, by name.
pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> = entries.at(folder.display())?;
    files.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension)));
    files.sort();
    Ok(files)
}

/// `paths`, with each folder replaced by its [`files_in`], of which it must have some.
pub fn expand_folders(paths: &[PathBuf], extension: &'static str) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for path in paths {
        let files = if path.is_dir() { files_in(path, extension)? } else { vec![path.clone()] };
        if files.is_empty() {
            return Err(Error::EmptyFolder { extension }.at(path.display()));
        }
        all.extend(files);
    }
    Ok(all)
}

/// `path`, where `-` stands for standard input.
pub fn resolve(path: &Path) -> &Path {
    if path.as_os_str() == "-" { Path::new("/dev/stdin") } else { path }
}

/// Reads a text file, and does not protect it from outputs.
pub(super) fn read_replaceable(path: &Path) -> Result<Source> {
    let name = path.display().to_string();
    let bytes = read_file(path).at(&name)?;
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
    // One byte under the limit, since `read_to_end` would double a buffer that is exactly full.
    let most = Limits::IMAGE - 1;
    if size > most {
        return Err(Error::TooLong);
    }
    let (mut input, mut bytes) = (input.take(most), Vec::with_capacity(size as usize));
    input.read_to_end(&mut bytes)?;
    let has_more = input.limit() == 0 && input.into_inner().read(&mut [0])? > 0;
    if has_more { Err(Error::TooLong) } else { Ok(bytes) }
}
