//! Packs new contents into the room that the old ones leave.

use rayon::prelude::*;

use super::splice::extend;
use crate::{
    Entry, Fatbin,
    blob::Blob,
    coding::{Coding, Effort, Packed},
    problem::{Problem, Result},
};

/// How many bytes a thing may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SizeLimit {
    Any,
    Exactly(u64),
    /// It is padded to this. It may take more, but its whole section must then move.
    AtLeast(u64),
}

fn too_large(needed: u64, room: u64) -> Problem {
    Problem::Unsupported(format!("it now needs {needed} bytes, and its place has {room}"))
}

/// A fatbin of `entries`, some with new cubins, packed as lightly as fits.
pub(super) fn fatbin(entries: &[(&Entry, Option<Blob>)], room: SizeLimit) -> Result<Vec<u8>> {
    let build = |coding: Option<Coding>, effort| -> Result<Fatbin> {
        let entry = |(entry, cubin): &(&Entry, Option<Blob>)| match cubin {
            Some(cubin) => entry.with_packed(cubin, coding.unwrap_or(entry.coding()), effort),
            None => Ok(Entry::clone(entry)),
        };
        Ok(Fatbin {
            entries: entries.par_iter().with_max_len(1).map(entry).collect::<Result<_>>()?,
        })
    };
    let mut fatbin = build(None, Effort::Usual)?;
    let (SizeLimit::Exactly(len) | SizeLimit::AtLeast(len)) = room else {
        return fatbin.to_bytes();
    };
    let can_move = room == SizeLimit::AtLeast(len);
    // Every driver reads LZ4. Only newer ones read zstd, so it comes last unless it was there.
    let has_zstd = entries.iter().any(|(entry, _)| entry.coding() == Coding::Zstd);
    if fatbin.len() > len && !has_zstd {
        fatbin = build(Some(Coding::Lz4), Effort::Utmost)?;
    }
    // The utmost effort is slow, and gains little over the usual one.
    let is_within_reach = has_zstd && fatbin.len() <= len + len / 4;
    if fatbin.len() > len && (is_within_reach || !can_move) {
        fatbin = build(Some(Coding::Zstd), Effort::Utmost)?;
    }
    if fatbin.len() > len && !can_move {
        return Err(too_large(fatbin.len(), len));
    }
    fatbin.to_bytes_of(len.max(fatbin.len()))
}

/// A cubin that is in no fatbin, stored as the `old` one was.
pub(super) fn cubin(cubin: Blob, old: &Packed, room: SizeLimit) -> Result<Blob> {
    // The program may hold the cubin's size, and a cubin does not mind zeros after it.
    let size = old.size.filter(|_| room != SizeLimit::Any).unwrap_or(cubin.len());
    let spare = size.checked_sub(cubin.len()).ok_or_else(|| too_large(cubin.len(), size))?;
    stream(&extend(&cubin, Blob::zeros(spare)?)?, old.coding, room)
}

/// `plain`, packed. Only zstd has a way to fill room that is left over.
pub(super) fn stream(plain: &Blob, coding: Coding, room: SizeLimit) -> Result<Blob> {
    const SKIPPABLE_FRAME: u32 = 0x184d_2a50;
    let SizeLimit::Exactly(room) = room else { return Ok(coding.pack(plain, Effort::Usual)?) };
    let stored = coding.pack(plain, Effort::Utmost)?;
    match (room.checked_sub(stored.len()).and_then(|spare| u32::try_from(spare).ok()), coding) {
        (Some(0), _) => Ok(stored),
        (Some(spare @ 8..), Coding::Zstd) => {
            let mut filler = [SKIPPABLE_FRAME, spare - 8].map(u32::to_le_bytes).concat();
            filler.resize(spare as usize, 0);
            extend(&stored, filler.into())
        }
        (Some(_), _) => Err(Problem::Unsupported(
            "the stream would get shorter, and what holds it may know its length".into(),
        )),
        (None, _) => Err(too_large(stored.len(), room)),
    }
}
