//! Static libraries, and Debian's packages.

use object::{ReadCache, read::archive::ArchiveFile};

use super::Parts;
use crate::problem::{Problem, Result};

pub(super) const MAGIC: &[u8] = b"!<arch>\n";

pub(super) fn list(parts: &mut Parts) -> Result<()> {
    let mut end = 0;
    let outcome = list_members(parts, &mut end);
    parts.salvage(outcome, end)
}

fn list_members(parts: &mut Parts, end: &mut u64) -> Result<()> {
    let damaged = |error: object::Error| Problem::damaged("archive", error);
    let cache = ReadCache::new(parts.file.cursor());
    for member in ArchiveFile::parse(&cache).map_err(damaged)?.members() {
        let member = member.map_err(damaged)?;
        let (start, size) = member.file_range();
        if start.saturating_add(size) > parts.file.len() {
            return Err(Problem::damaged("archive", "its last member is cut short"));
        }
        *end = start + size;
        parts.add_member(member.name(), start..*end)?;
    }
    // The reader takes an index that is cut short for an empty archive.
    if *end == 0 && parts.file.len() > MAGIC.len() as u64 {
        return Err(Problem::damaged("archive", "no member follows its index"));
    }
    Ok(())
}
