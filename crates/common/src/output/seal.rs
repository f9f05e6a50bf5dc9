//! The last line of a `.mlir` file, a comment that tells whether anyone has edited the file.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use super::AtomicFile;

/// Writes `text`, which ends with a line end, and a seal. A later output may replace the file only
/// while that seal is intact.
///
/// An old file with no intact seal is replaced only if `is_unedited` vouches for its contents.
pub fn write_sealed(path: &Path, text: &[u8], is_unedited: fn(&[u8]) -> bool) -> io::Result<()> {
    let mut output = AtomicFile::create(path).or_else(|refusal| {
        let old = path.is_file().then(|| fs::read(path).ok()).flatten();
        let old = old.filter(|old| old == text || is_unedited(old)).ok_or(refusal)?;
        AtomicFile::create_over(path, Some(blake3::hash(&old)))
    })?;
    output.file().write_all(text)?;
    output.file().write_all(seal(blake3::hash(text)).as_bytes())?;
    output.commit()
}

/// Whether the file is as [`write_sealed`] left it.
pub(super) fn is_intact(path: &Path) -> io::Result<bool> {
    let (mut file, mut hasher) = (File::open(path)?, blake3::Hasher::new());
    let text_len = file.metadata()?.len().saturating_sub(seal(hasher.finalize()).len() as u64);
    hasher.update_reader((&mut file).take(text_len))?;
    let mut last_line = Vec::new();
    file.read_to_end(&mut last_line)?;
    Ok(last_line == seal(hasher.finalize()).as_bytes())
}

fn seal(hash: blake3::Hash) -> String {
    format!("// Once edited, this file is never overwritten. Checksum 1:{}\n", &hash.to_hex()[..16])
}
