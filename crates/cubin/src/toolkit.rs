//! Which release of CUDA built a cubin.

use std::fmt;

use memchr::memmem;

use crate::{Cubin, bytes::LE};

/// A release of the CUDA toolkit. It displays as `12.8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toolkit {
    /// The number before the point.
    pub major: u32,
    /// The number after it.
    pub minor: u32,
}

impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl Cubin<'_> {
    /// The toolkit that it says built it.
    pub fn toolkit(&self) -> Option<Toolkit> {
        // Before there was a note, the ELF version held ten times the major number plus the minor.
        let version = self.tables.file.e_version.get(LE);
        let in_header = Toolkit { major: version / 10, minor: version % 10 };
        let in_note = self.section_named(".note.nv.tkinfo").and_then(|note| release(note.data));
        in_note.or((2..100).contains(&in_header.major).then_some(in_header))
    }
}

/// Reads `Cuda compilation tools, release 13.0, V13.0.88`.
fn release(note: &[u8]) -> Option<Toolkit> {
    const BEFORE: &[u8] = b", release ";
    let rest = &note[memmem::find(note, BEFORE)? + BEFORE.len()..];
    let (major, minor) =
        str::from_utf8(&rest[..memchr::memchr(b',', rest)?]).ok()?.split_once('.')?;
    Some(Toolkit { major: major.parse().ok()?, minor: minor.parse().ok()? })
}
