//! Finds images, fatbins and compressed streams in any bytes, by their magic numbers.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind, packed};
use memchr::memmem;
use sass_cubin::Header;

use super::{
    Content, Parts, closed, ptx,
    stream::{self, READ_COST},
    zip,
};
use crate::{
    Fatbin, ImageKind, Limits,
    blob::{Blob, CHUNK, number},
    coding::{Coding, Packed},
    fatbin,
    problem::{Problem, Result},
};

/// Looks at the magic number that a candidate starts with. If it is real, adds what it is, and
/// returns how many bytes need no more searching.
type Recognizer = fn(&mut Parts, &Candidate) -> Result<Option<u64>>;

const ELF_MAGIC: &[u8] = b"\x7fELF";
const MAGICS: [(&[u8], Recognizer); 8] = [
    (&fatbin::MAGIC, fatbin),
    (ELF_MAGIC, cubin),
    (ptx::MAGIC, ptx),
    (stream::ZSTD_MAGIC, zstd),
    (stream::GZIP_MAGIC, gzip),
    (zip::MAGIC, zip_member),
    (stream::XZ_MAGIC, xz),
    (b"BZh", bzip2),
];
const LONGEST_MAGIC: u64 = 8;

/// A magic number, and all that follows it.
struct Candidate {
    start: u64,
    bytes: Blob,
}

impl Candidate {
    fn add(&self, parts: &mut Parts, len: u64, content: Content) -> Result<Option<u64>> {
        parts.add(None, self.start..self.start + len, content)?;
        Ok(Some(len))
    }
}

/// Adds all that `range` of the file holds.
pub(super) fn search(parts: &mut Parts, range: Range<u64>) -> Result<()> {
    let blob = parts.file.slice(0..range.end);
    let mut window = Window { blob: &blob, bytes: Vec::new(), start: 0 };
    let mut from = range.start;
    while let Some((start, recognize)) = window.next_magic(from)? {
        // A file of nothing but magic numbers must run out of budget, as a bomb does.
        parts.budget.take_bytes(READ_COST)?;
        let len = recognize(parts, &Candidate { start, bytes: blob.tail(start) })?;
        from = start + len.unwrap_or(0).max(1);
    }
    Ok(())
}

/// The piece of a blob that is being searched.
struct Window<'a> {
    blob: &'a Blob,
    bytes: Vec<u8>,
    start: u64,
}

impl Window<'_> {
    fn next_magic(&mut self, mut from: u64) -> Result<Option<(u64, Recognizer)>> {
        while from < self.blob.len() {
            if from >= self.end() {
                self.fill(from)?;
            }
            if let Some((at, index)) = find_magic(&self.bytes[(from - self.start) as usize..]) {
                return Ok(Some((from + at as u64, MAGICS[index].1)));
            } else if self.end() == self.blob.len() {
                break;
            }
            from = from.max(self.end() - LONGEST_MAGIC);
            self.fill(from)?;
        }
        Ok(None)
    }

    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn fill(&mut self, start: u64) -> Result<()> {
        self.bytes.resize(CHUNK.min((self.blob.len() - start) as usize), 0);
        self.blob.read_into(&mut self.bytes, start)?;
        self.start = start;
        Ok(())
    }
}

/// The offset of the first magic number in `bytes`, and its index in [`MAGICS`].
fn find_magic(bytes: &[u8]) -> Option<(usize, usize)> {
    static VECTORIZED: LazyLock<Option<packed::Searcher>> =
        LazyLock::new(|| packed::Searcher::new(MAGICS.map(|(magic, _)| magic)));
    static PORTABLE: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::DFA));
        builder.build(MAGICS.map(|(magic, _)| magic)).expect("a few short patterns fit")
    });
    let found = match &*VECTORIZED {
        Some(searcher) => searcher.find(bytes),
        None => PORTABLE.find(bytes),
    };
    found.map(|found| (found.start(), found.pattern().as_usize()))
}

fn fatbin(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    if at.start > 0 && !Fatbin::is_plausible(&at.bytes)? {
        return Ok(None);
    }
    let (fatbin, damage) = Fatbin::read(&at.bytes)?;
    let declared = Fatbin::declared_len(&at.bytes.read(0, 16)?).unwrap_or(0);
    // Past the entries that are whole, sizes cannot be trusted to say what to skip.
    let len = if damage.is_none() && fatbin.len() <= declared { declared } else { fatbin.len() };
    let len = len.min(at.bytes.len());
    at.add(parts, len, Content::Fatbin(fatbin))?;
    damage.map_or(Ok(Some(len)), |problem| at.add(parts, len, Content::Unread(problem)))
}

fn cubin(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, 64)?;
    let image = |payload, sm| Content::Image { kind: ImageKind::Cubin, sm: Some(sm), payload };
    let Some(Header { sm, .. }) = Header::sniff(&head) else {
        let is_cut_short = at.start == 0 && head.len() < 64 && number(&head, 0x12, 2) == 190;
        let problem = Problem::Damaged("truncated cubin: it ends inside its header".into());
        return if is_cut_short { at.add(parts, 0, Content::Unread(problem)) } else { Ok(None) };
    };
    match cubin_len(parts, &at.bytes, &head) {
        Ok(len) => at.add(parts, len, image(Ok(Packed::plain(at.bytes.slice(0..len))), sm)),
        Err(problem @ Problem::Io(_)) => Err(problem),
        Err(problem) => at.add(parts, 0, image(Err(problem), sm)),
    }
}

/// Compilers put a cubin's tables last, so their end is nearly always the cubin's.
fn cubin_len(parts: &Parts, bytes: &Blob, head: &[u8]) -> Result<u64> {
    let table_end = |offset, count, entry| {
        number(head, offset, 8).saturating_add(number(head, count, 2) * entry)
    };
    let mut len = table_end(0x28, 0x3c, 64).max(table_end(0x20, 0x38, 56)).max(64);
    if bytes.len().abs_diff(len) < 8 {
        return Ok(bytes.len());
    }
    loop {
        len = len.min(bytes.len());
        Limits::check_image(len)?;
        parts.budget.take_bytes(len)?;
        match sass_cubin::image_len(&bytes.read(0, len as usize)?) {
            Ok(len) => return Ok(len as u64),
            Err(sass_cubin::Error::Truncated { end, .. }) if len < bytes.len() => {
                len = end.max(len * 2);
            }
            Err(error) => return Err(Problem::Damaged(error.to_string())),
        }
    }
}

fn ptx(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let Some(sm) = ptx::target(&at.bytes.read(0, READ_COST as usize)?) else { return Ok(None) };
    let (len, has_code) = measure_text(&at.bytes)?;
    parts.budget.take_bytes(len)?;
    let is_first =
        at.start <= CHUNK as u64 && ptx::is_blank(&parts.file.read(0, at.start as usize)?);
    // Compilers hold headers with no code, to put before what they generate.
    if has_code || is_first {
        let range = if is_first { 0 } else { at.start }..at.start + len;
        let payload = Ok(Packed::plain(parts.file.slice(range.clone())));
        parts.add(None, range, Content::Image { kind: ImageKind::Ptx, sm: Some(sm), payload })?;
    }
    // The text runs up to a zero, and so may take in the first bytes of what follows it.
    Ok(Some(len.saturating_sub(2 * LONGEST_MAGIC)))
}

/// How many bytes come before the first zero, and whether they define a function.
fn measure_text(blob: &Blob) -> Result<(u64, bool)> {
    const STEP: usize = READ_COST as usize;
    let (mut len, mut has_code) = (0, false);
    loop {
        let bytes = blob.read(len, STEP + LONGEST_MAGIC as usize)?;
        let text = &bytes[..memchr::memchr(0, &bytes).unwrap_or(bytes.len())];
        has_code = has_code
            || [".entry", ".func"].iter().any(|it| memmem::find(text, it.as_bytes()).is_some());
        if text.len() <= STEP {
            return Ok((len + text.len() as u64, has_code));
        }
        len += STEP as u64;
    }
}

/// cuBLASLt keeps hundreds of cubins as bare frames, outside any fatbin.
fn zstd(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let Some((frame, size)) = stream::zstd_frame(&at.bytes, parts.budget)? else { return Ok(None) };
    let (len, packed) = (frame.len(), Packed::new(frame, Coding::Zstd));
    let Some(head) = stream::peek(&packed, 64, parts.budget)? else { return Ok(None) };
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

fn gzip(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let stream = stream::measured(&at.bytes, Coding::Gzip, parts.budget)?;
    stream.map_or(Ok(None), |packed| at.add(parts, packed.stored.len(), Content::File(packed)))
}

/// A member of a zip that is embedded, or whose directory is lost or leaves the member out.
fn zip_member(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let Some(header) = zip::LocalHeader::read(&at.bytes)? else { return Ok(None) };
    let content = match header.coding {
        Ok(Coding::Deflate) => {
            let data = at.bytes.tail(header.len);
            let stream = stream::measured(&data, Coding::Deflate, parts.budget)?;
            let Some(packed) = stream else { return Ok(None) };
            Content::File(packed)
        }
        // The search sees what is in such a member by itself.
        Ok(_) => return Ok(None),
        Err(problem) => Content::Unread(problem),
    };
    let len =
        header.len + if let Content::File(packed) = &content { packed.stored.len() } else { 0 };
    parts.add(Some(header.name), at.start + header.len..at.start + len, content)?;
    Ok(Some(len))
}

/// Many libraries of the Red Hat family keep their symbols in such a stream.
fn xz(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, 12)?;
    let mut crc = flate2::Crc::new();
    crc.update(head.get(6..8).unwrap_or_default());
    if u64::from(crc.sum()) != number(&head, 8, 4) {
        return Ok(None);
    }
    match stream::measured(&at.bytes, Coding::Xz, parts.budget)? {
        Some(packed) => at.add(parts, packed.stored.len(), Content::File(packed)),
        None => {
            let problem = Problem::damaged("xz stream", "only its header can be read");
            at.add(parts, 0, Content::Unread(problem))
        }
    }
}

fn bzip2(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, 10)?;
    let is_real = matches!(&*head, [_, _, _, b'1'..=b'9', block @ ..] if block == b"1AY&SY");
    if is_real { at.add(parts, 0, closed("bzip2")) } else { Ok(None) }
}
