//! Finds images, fatbins and compressed streams in any bytes, by their magic numbers.

use std::{ops::Range, sync::LazyLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind, packed};
use sass_cubin::Header;

use super::{
    Content, Parts, bitcode, closed, module, pickle, ptx, sieve, squashfs, stream, text, zip,
};
use crate::{
    Fatbin, ImageKind, Limits,
    blob::{Blob, number},
    coding::{Coding, Packed},
    fatbin,
    limits::Budget,
    problem::{Problem, Result},
    window::Window,
};

/// Looks at the magic number that a candidate starts with. If it is real, adds what it is, and
/// returns how many bytes need no more searching.
type Recognizer = fn(&mut Parts, &Candidate) -> Result<Option<u64>>;

const RECOGNIZERS: [(&[u8], Recognizer); 11] = [
    (&fatbin::MAGIC, fatbin),
    (b"\x7fELF", cubin),
    (ptx::MAGIC, module::recognize),
    (Coding::ZSTD_MAGIC, stream::zstd),
    (Coding::XZ_MAGIC, stream::xz),
    (Coding::LZ4_MAGIC, stream::lz4),
    (Coding::OLD_LZ4_MAGIC, stream::lz4),
    (zip::MAGIC, zip::lone_member),
    (squashfs::MAGIC, squashfs::recognize),
    (pickle::MAGIC, pickle::recognize),
    (bitcode::MAGIC, bitcode::recognize),
];

/// Magic numbers so short that any file is full of them. They would slow the search for the
/// others, and each must pass [`stream::short_header`] before it costs anything.
const SHORT: [&[u8]; 7] = [
    b"\x78\x01",
    b"\x78\x5e",
    b"\x78\x9c",
    b"\x78\xda",
    b"\x5d\0",
    Coding::GZIP_MAGIC,
    Coding::BZIP2_MAGIC,
];

/// A magic number, and all that follows it.
pub(super) struct Candidate {
    pub start: u64,
    pub bytes: Blob,
}

impl Candidate {
    pub fn add(&self, parts: &mut Parts, len: u64, content: Content) -> Result<Option<u64>> {
        parts.add(None, self.start..self.start + len, content)?;
        Ok(Some(len))
    }
}

/// Adds all that `range` of the file holds.
pub(super) fn search(parts: &mut Parts, range: Range<u64>) -> Result<()> {
    let blob = parts.file.slice(0..range.end);
    let (mut window, start) = (Window::new(&blob), range.start.min(blob.len()));
    let (mut from, mut unclaimed, first) = (start, start, parts.found.len());
    while let Some((start, recognize)) = next_magic(&mut window, from..blob.len())? {
        // A file of nothing but magic numbers must run out of budget, as a bomb does.
        parts.budget.take_bytes(Budget::READ)?;
        let len = recognize(parts, &Candidate { start, bytes: blob.tail(start) })?.unwrap_or(0);
        from = start + len.max(1);
        if len > 0 {
            text::search(parts, &mut window, unclaimed..start)?;
            unclaimed = from;
        }
    }
    text::search(parts, &mut window, unclaimed..blob.len())?;
    parts.found[first..].sort_by_key(|part| part.range.start);
    Ok(())
}

fn next_magic(window: &mut Window, mut range: Range<u64>) -> Result<Option<(u64, Recognizer)>> {
    /// The search for long numbers starts again after each short one, so it takes small steps.
    const STEP: usize = 16 << 10;
    while !range.is_empty() {
        let bytes = window.read(range.clone())?;
        let bytes = &bytes[..bytes.len().min(STEP)];
        let is_last = range.start + bytes.len() as u64 == range.end;
        let len = if is_last { bytes.len() } else { bytes.len() - stream::HEAD };
        let magic = find_magic(bytes, len);
        let is_unusual = |head: &[u8]| stream::unusual_header(head).is_some();
        let unusual = sieve::find(bytes, magic.map_or(len, |(at, _)| at), is_unusual);
        if let Some((at, recognize)) = unusual.map(|at| (at, stream::unusual as _)).or(magic) {
            return Ok(Some((range.start + at as u64, recognize)));
        }
        range.start += len as u64;
    }
    Ok(None)
}

/// The first magic number that starts in the first `len` of `bytes`.
fn find_magic(bytes: &[u8], len: usize) -> Option<(usize, Recognizer)> {
    static SEARCHERS: LazyLock<[Searcher; 2]> = LazyLock::new(|| {
        let long = RECOGNIZERS.iter().map(|(magic, _)| *magic).chain(closed::magics());
        [Searcher::new(&Vec::from_iter(long)), Searcher::new(&SHORT)]
    });
    // A lone image needs no searchers, and building them takes a hundredth of its scan.
    if let Some(&(_, recognize)) = RECOGNIZERS.iter().find(|it| len > 0 && bytes.starts_with(it.0))
    {
        return Some((0, recognize));
    }
    let [long, short] = &*SEARCHERS;
    let long = long.find(bytes).filter(|(at, _)| *at < len);
    let (mut from, end) = (0, long.map_or(len, |(at, _)| at));
    let before = &bytes[..bytes.len().min(end + 2)];
    while let Some((at, _)) = short.find(&before[from..]).filter(|(at, _)| from + at < end) {
        from += at + 1;
        if stream::short_header(&bytes[from - 1..]).is_some() {
            return Some((from - 1, stream::short));
        }
    }
    long.map(|(at, index)| (at, RECOGNIZERS.get(index).map_or(closed::recognize as _, |it| it.1)))
}

enum Searcher {
    Vectorized(packed::Searcher),
    Portable(AhoCorasick),
}

impl Searcher {
    fn new(patterns: &[&[u8]]) -> Self {
        packed::Searcher::new(patterns).map(Self::Vectorized).unwrap_or_else(|| {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::DFA));
            Self::Portable(builder.build(patterns).expect("a few short patterns fit"))
        })
    }

    /// The offset of the first pattern in `bytes`, and its index.
    fn find(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        let found = match self {
            Self::Vectorized(searcher) => searcher.find(bytes),
            Self::Portable(searcher) => searcher.find(bytes),
        };
        found.map(|found| (found.start(), found.pattern().as_usize()))
    }
}

fn fatbin(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    if !parts.starts_file(at) && !Fatbin::is_plausible(&at.bytes)? {
        return Ok(None);
    }
    let (fatbin, damage) = Fatbin::read(&at.bytes)?;
    let declared = Fatbin::declared_len(&at.bytes.read(0, 16)?).unwrap_or(0);
    // The declared length of a damaged fatbin may cover other code, so only its whole entries are skipped.
    let len = if damage.is_none() && fatbin.len() <= declared { declared } else { fatbin.len() };
    let len = len.min(at.bytes.len());
    at.add(parts, len, Content::Fatbin(fatbin))?;
    damage.map_or(Ok(Some(len)), |problem| at.add(parts, len, Content::Unread(problem)))
}

fn cubin(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, 64)?;
    let image = |payload, sm| Content::Image { kind: ImageKind::Cubin, sm: Some(sm), payload };
    let Some(Header { sm, .. }) = Header::sniff(&head) else {
        let is_cut_short =
            parts.starts_file(at) && head.len() < 64 && number(&head, 0x12, 2) == 190;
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
