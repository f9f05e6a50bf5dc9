//! Files that have to be in memory whole.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use sass_common::Source;
use sass_container::Limits;

/// Reads a text file that a person may have edited.
pub fn read_source(path: &Path) -> Result<Source> {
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
