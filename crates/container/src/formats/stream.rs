//! Tells where a compressed stream ends when nothing around it says so.

use std::io::{self, BufReader, Read, Seek};

use flate2::bufread::{DeflateDecoder, GzDecoder};
use lzma_rust2::XzReader;

use crate::{
    blob::{Blob, CHUNK, number},
    coding::{Coding, Packed, XZ_MEMORY_KIB},
    limits::Budget,
    problem::{Problem, Result},
};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
pub(super) const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
pub(super) const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

/// What one small read costs, counted as unpacked bytes.
pub(super) const READ_COST: u64 = 4096;
/// Chance bytes after a magic number do not inflate to this many.
const CONVINCING: u64 = 64 << 10;

/// Whether `head` starts with a zstd frame, or with the skippable frame that may precede one.
pub(super) fn starts_zstd(head: &[u8]) -> bool {
    head.starts_with(ZSTD_MAGIC) || number(head, 0, 4) & !0xf == 0x184d_2a50
}

/// The zstd frame that `blob` starts with, and its declared size. It unpacks nothing.
pub(super) fn zstd_frame(blob: &Blob, budget: &Budget) -> Result<Option<(Blob, Option<u64>)>> {
    let head = blob.read(0, 18)?;
    let Ok(size) = zstd::zstd_safe::get_frame_content_size(&head) else { return Ok(None) };
    let descriptor = number(&head, 4, 1) as usize;
    let single_segment = descriptor >> 5 & 1;
    let size_len = [single_segment, 2, 4, 8][descriptor >> 6];
    let mut end = (6 - single_segment + [0, 1, 2, 4][descriptor & 3] + size_len) as u64;
    while end < blob.len() {
        budget.take_bytes(READ_COST)?;
        let block = number(&blob.read(end, 3)?, 0, 3);
        let (is_last, is_run) = (block & 1 == 1, block >> 1 & 3 == 1);
        end += 3 + if is_run { 1 } else { block >> 3 };
        if block >> 3 > 128 << 10 {
            return Ok(None);
        } else if is_last {
            let checksum_len = descriptor as u64 & 4;
            return Ok(Some((blob.slice(0..end + checksum_len), size)));
        }
    }
    Ok(Some((blob.clone(), size)))
}

/// The first `len` bytes that `packed` unpacks to, unless it is no such stream.
pub(super) fn peek(packed: &Packed, len: u64, budget: &Budget) -> Result<Option<Vec<u8>>> {
    // Even one byte takes a whole block.
    budget.take_bytes(packed.stored.len().min(CHUNK as u64) + CHUNK as u64)?;
    let mut head = Vec::new();
    match packed.decoder()?.take(len).read_to_end(&mut head) {
        Err(error) if error.raw_os_error().is_some() => Err(error.into()),
        outcome => Ok(outcome.ok().map(|_| head)),
    }
}

/// The gzip, deflate or xz stream that `blob` starts with. Only unpacking it finds its end.
pub(super) fn measured(blob: &Blob, coding: Coding, budget: &Budget) -> Result<Option<Packed>> {
    let mut input = BufReader::with_capacity(READ_COST as usize, blob.cursor());
    let mut size = 0;
    let outcome = match coding {
        Coding::Gzip => drain(GzDecoder::new(&mut input), coding, &mut size, budget),
        Coding::Xz => {
            let decoder = XzReader::new_mem_limit(&mut input, false, XZ_MEMORY_KIB);
            drain(decoder, coding, &mut size, budget)
        }
        _ => drain(DeflateDecoder::new(&mut input), coding, &mut size, budget),
    };
    let len = input.stream_position()?;
    budget.take_bytes(len + 8 * READ_COST)?;
    let packed = Packed::new(blob.slice(0..len), coding);
    match outcome {
        Ok(()) => Ok(Some(packed.with_size(size))),
        // Unpacking it again will meet the damage, and report it.
        Err(Problem::Damaged(_)) => Ok((size >= CONVINCING).then_some(packed)),
        Err(problem) => Err(problem),
    }
}

fn drain(mut decoder: impl Read, coding: Coding, size: &mut u64, budget: &Budget) -> Result<()> {
    loop {
        let step = io::copy(&mut (&mut decoder).take(CONVINCING), &mut io::sink());
        match step.map_err(|error| coding.problem(error))? {
            0 => return Ok(()),
            len => {
                budget.take_bytes(len)?;
                *size += len;
            }
        }
    }
}
