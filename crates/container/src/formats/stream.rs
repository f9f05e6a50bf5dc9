//! Compressed streams at any offset, where nothing around one says that it is there or where it ends.

use std::{cell::RefCell, io::Read};

use flate2::{Decompress, FlushDecompress};
use sass_cubin::Header;

use super::{Content, Parts, carve::Candidate};
use crate::{
    ImageKind,
    blob::{Blob, CHUNK, number},
    coding::{Coding, Packed, Unpacked},
    limits::Budget,
    location::Step,
    problem::Result,
};

/// How many bytes it takes to judge a header.
pub(super) const HEAD: usize = 32;

/// The coding of the stream that a file with this `head` is.
pub(super) fn of_file(head: &[u8]) -> Option<Coding> {
    let by_magic = [Coding::Gzip, Coding::Xz, Coding::Zstd, Coding::Lz4Frame];
    // Text can start like zlib, with `x^`, so that one is left to the search.
    let by_header = || short_header(head).filter(|_| !head.starts_with(b"x^"));
    by_magic.into_iter().find(|coding| coding.starts(head)).or_else(by_header)
}

/// Adds the stream that the file starts with, and returns where the rest of the file starts.
pub(super) fn add_whole(parts: &mut Parts, coding: Coding) -> Result<u64> {
    let file = parts.file;
    let Unpacked { contents, len, problem } =
        Packed::new(file.clone(), coding).unpack_streams(parts.budget)?;
    // Zeros are padding, and past a problem nothing says where the stream ends.
    let is_all = problem.is_some() || file.skip_zeros(len)? == file.len();
    let len = if is_all { file.len() } else { len };
    parts.add_unpacked(None, 0..len, coding, &contents, problem)?;
    Ok(len)
}

/// The coding that `head` starts with, if it has one of the zlib windows or LZMA settings that have
/// no magic number.
pub(super) fn unusual_header(head: &[u8]) -> Option<Coding> {
    let coding =
        if is_lzma(head) { Some(Coding::Lzma) } else { is_zlib(head).then_some(Coding::Zlib) };
    coding.filter(|_| short_header(head).is_none())
}

/// The coding whose short magic number `head` starts with, if the next bytes agree.
pub(super) fn short_header(head: &[u8]) -> Option<Coding> {
    match head {
        [0x78, ..] if is_zlib(head) => Some(Coding::Zlib),
        [0x5d, 0, ..] if is_lzma(head) => Some(Coding::Lzma),
        [0x1f, 0x8b, 8, ..0x20, ..] => Some(Coding::Gzip),
        [b'B', b'Z', b'h', b'1'..=b'9', block @ ..] if block.starts_with(b"1AY&SY") => {
            Some(Coding::Bzip2)
        }
        _ => None,
    }
}

fn is_zlib(head: &[u8]) -> bool {
    thread_local!(static INFLATER: RefCell<Decompress> = Decompress::new(true).into());
    let &[method, flags, block, ..] = head else { return false };
    let is_header = method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31);
    // Machine code is full of `78 01 00 00`, which would start a stored block.
    let is_bad_block = block & 6 == 0 && number(head, 3, 2) ^ number(head, 5, 2) != 0xffff;
    is_header
        && !is_bad_block
        && INFLATER.with_borrow_mut(|inflater| {
            inflater.reset(true);
            let head = &head[..head.len().min(HEAD)];
            inflater.decompress(head, &mut [0; 256], FlushDecompress::None).is_ok()
        })
}

fn is_lzma(head: &[u8]) -> bool {
    let (window, size) = (number(head, 1, 4), number(head, 5, 8));
    // Encoders round the window to 2^n or 3 * 2^n, and xz takes no other for a `.lzma` file.
    window >= 4096
        && matches!(window >> window.trailing_zeros(), 1 | 3)
        && head[0] < 225
        && (size == u64::MAX || (64..1 << 38).contains(&size))
        // The range coder starts with one zero, and tables of small numbers go on with more.
        && number(head, 13, 1) == 0
        && number(head, 14, 4) != 0
}

pub(super) fn short(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let coding = short_header(&at.bytes.read(0, HEAD)?);
    coding.map_or(Ok(None), |coding| add_embedded(parts, at, None, coding))
}

pub(super) fn unusual(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let coding = unusual_header(&at.bytes.read(0, HEAD)?);
    coding.map_or(Ok(None), |coding| add_embedded(parts, at, None, coding))
}

pub(super) fn lz4(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    add_embedded(parts, at, None, Coding::Lz4Frame)
}

/// Many libraries of the Red Hat family keep their symbols in such a stream.
pub(super) fn xz(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, 12)?;
    let mut crc = flate2::Crc::new();
    crc.update(head.get(6..8).unwrap_or_default());
    if head.len() < 12 || u64::from(crc.sum()) != number(&head, 8, 4) {
        return Ok(None);
    }
    add_embedded(parts, at, None, Coding::Xz)
}

/// Adds the stream at a candidate, unless its magic number is there by chance. Only unpacking it can tell
/// that, or find its end.
pub(super) fn add_embedded(
    parts: &mut Parts,
    at: &Candidate,
    name: Option<Step>,
    coding: Coding,
) -> Result<Option<u64>> {
    let Unpacked { contents, len, problem } =
        Packed::new(at.bytes.clone(), coding).unpack_streams(parts.budget)?;
    parts.budget.take_bytes(len + coding.setup_cost())?;
    let is_sure = match (coding, &problem) {
        (_, Some(problem)) if !problem.is_damage() => true,
        // Their headers come about by chance, and PNG files cut whole zlib streams into pieces.
        (Coding::Zlib | Coding::Lzma, _) => false,
        // Nothing checks the blocks of an old frame.
        (Coding::Lz4Frame, _) if at.bytes.read(0, 4)? == Coding::OLD_LZ4_MAGIC => false,
        (_, None) | (Coding::Xz, _) => true,
        // bzip2 gives no output until a block is whole, so go by its input: chance bytes fail sooner than this.
        (Coding::Bzip2, _) => len >= 256,
        // Chance bytes after a magic number do not unpack to this many.
        _ => contents.len() >= 64 << 10,
    };
    if is_sure || parts.is_worth_opening(&contents)? {
        // A damaged stream may have run on into something else, so its bytes are searched too.
        let searched = if problem.is_none() { len } else { 0 };
        parts.add_unpacked(name, at.start..at.start + len, coding, &contents, problem)?;
        return Ok(Some(searched));
    }
    Ok((coding == Coding::Zlib && problem.is_none()).then_some(len))
}

/// cuBLASLt keeps hundreds of cubins as bare frames, outside any fatbin. A frame tells its length
/// without being unpacked.
pub(super) fn zstd(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let Some((frame, size)) = zstd_frame(&at.bytes, parts.budget)? else { return Ok(None) };
    let Some(head) = zstd_head(&frame, parts.budget)? else { return Ok(None) };
    let (len, packed) = (frame.len(), Packed::new(frame, Coding::Zstd));
    let content = match (Header::sniff(&head), size) {
        // As an image it is unpacked only if it is selected.
        (Some(Header { sm, .. }), Some(size)) => {
            let payload = Ok(packed.with_size(size));
            Content::Image { kind: ImageKind::Cubin, sm: Some(sm), payload }
        }
        _ => Content::File(packed),
    };
    at.add(parts, len, content)
}

/// The zstd frame that `blob` starts with, and its declared size. It unpacks nothing.
fn zstd_frame(blob: &Blob, budget: &Budget) -> Result<Option<(Blob, Option<u64>)>> {
    let head = blob.read(0, 18)?;
    let Ok(size) = zstd::zstd_safe::get_frame_content_size(&head) else { return Ok(None) };
    let descriptor = number(&head, 4, 1) as usize;
    let single_segment = descriptor >> 5 & 1;
    let size_len = [single_segment, 2, 4, 8][descriptor >> 6];
    let mut end = (6 - single_segment + [0, 1, 2, 4][descriptor & 3] + size_len) as u64;
    while end < blob.len() {
        budget.take_bytes(Budget::READ)?;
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

/// As much of what `frame` unpacks to as a cubin's header takes, unless it is no frame.
fn zstd_head(frame: &Blob, budget: &Budget) -> Result<Option<Vec<u8>>> {
    // Even one byte takes a whole block.
    budget.take_bytes(frame.len().min(CHUNK as u64) + CHUNK as u64)?;
    let mut decoder = zstd::Decoder::with_buffer(frame.reader())?;
    // One block touches little of a window, and a frame past the limit must still be reported.
    decoder.window_log_max(31)?;
    let mut head = Vec::new();
    match decoder.take(64).read_to_end(&mut head) {
        Err(error) if error.raw_os_error().is_some() => Err(error.into()),
        outcome => Ok(outcome.ok().map(|_| head)),
    }
}
