//! Copies a file with some ranges replaced.

use std::ops::Range;

use crate::{
    blob::{Blob, Spool},
    problem::{Problem, Result},
};

/// A range of a file, and the bytes that take its place.
pub(super) type Splice = (Range<u64>, Blob);

/// A copy of `file` with `edits` made, which are in order.
pub(super) fn splice(file: &Blob, edits: &[Splice]) -> Result<Blob> {
    let (mut copy, mut done) = (Spool::default(), 0);
    for (range, bytes) in edits {
        if range.start < done {
            return Err(Problem::Damaged("two places that must change overlap".into()));
        }
        file.slice(done..range.start).copy_to(&mut copy)?;
        bytes.copy_to(&mut copy)?;
        done = range.end;
    }
    file.tail(done).copy_to(&mut copy)?;
    Ok(copy.finish()?)
}

/// `blob` with `more` after it.
pub(super) fn extend(blob: &Blob, more: Blob) -> Result<Blob> {
    splice(blob, &[(blob.len()..blob.len(), more)])
}
