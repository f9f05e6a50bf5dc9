//! Reads a blob from front to back with few system calls.

use std::{io, ops::Range};

use crate::blob::{Blob, CHUNK};

/// The piece of a blob that is being looked at.
pub(crate) struct Window {
    blob: Blob,
    bytes: Vec<u8>,
    start: u64,
    /// How many bytes of the blob it has read in all.
    pub total: u64,
}

impl Window {
    /// How many bytes a read gives at the least, where there are as many.
    pub const AHEAD: usize = 4096;

    pub fn new(blob: &Blob) -> Self {
        Self { blob: blob.clone(), bytes: Vec::new(), start: 0, total: 0 }
    }

    /// The first bytes of `range`, which lies in the blob.
    #[inline]
    pub fn read(&mut self, range: Range<u64>) -> io::Result<&[u8]> {
        let needed = range.end.min(range.start + Self::AHEAD as u64);
        if range.start < self.start || needed > self.start + self.bytes.len() as u64 {
            self.fill(range.start)?;
        }
        let end = self.bytes.len().min((range.end - self.start) as usize);
        Ok(&self.bytes[(range.start - self.start) as usize..end])
    }

    #[cold]
    fn fill(&mut self, start: u64) -> io::Result<()> {
        // Many windows are closed after a glance, so reads start small.
        let len = (2 * self.total).clamp(2 * Self::AHEAD as u64, CHUNK as u64);
        self.bytes.resize(len.min(self.blob.len() - start) as usize, 0);
        self.start = start;
        self.total += self.bytes.len() as u64;
        self.blob.read_into(&mut self.bytes, start).map(drop)
    }

    /// The first place in `range` that `find` finds, if what it looks for is at most `len` long.
    #[inline]
    pub fn find(
        &mut self,
        mut range: Range<u64>,
        len: usize,
        find: impl Fn(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<u64>> {
        loop {
            let bytes = self.read(range.clone())?;
            if let Some(at) = find(bytes) {
                return Ok(Some(range.start + at as u64));
            } else if range.start + bytes.len() as u64 == range.end {
                return Ok(None);
            }
            range.start += (bytes.len() + 1 - len) as u64;
        }
    }

    /// The first place in `range` whose byte fails `test`, or else its end.
    #[inline]
    pub fn skip(&mut self, range: Range<u64>, test: impl Fn(u8) -> bool) -> io::Result<u64> {
        let other = |bytes: &[u8]| bytes.iter().position(|&byte| !test(byte));
        Ok(self.find(range.clone(), 1, other)?.unwrap_or(range.end))
    }
}
