//! Takes one file apart, whatever it is.
//!
//! An archive is read by its own index. Every other file, and every byte of an archive that its
//! index leaves out, is searched for the magic numbers of what it might hold.

mod ar;
mod carve;
mod host;
pub(crate) mod ptx;
mod stream;
pub(crate) mod tar;
pub(crate) mod zip;

use std::ops::Range;

use sass_common::Sm;

use crate::{
    Fatbin, ImageKind,
    blob::Blob,
    coding::{Coding, Packed},
    limits::Budget,
    location::Step,
    problem::{Problem, Result},
};

/// How a file holds its parts, which is how it has to be put together again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Zip,
    Tar,
    /// Something unknown to us may point at each part, so none can move.
    Fixed,
}

/// Something that a file holds.
#[derive(Debug)]
pub(crate) struct Part {
    /// What to call it, unless it is the file itself.
    pub name: Option<Step>,
    /// The bytes of the file that it takes.
    pub range: Range<u64>,
    pub content: Content,
}

#[derive(Debug)]
pub(crate) enum Content {
    File(Packed),
    Fatbin(Fatbin),
    Image { kind: ImageKind, sm: Option<Sm>, payload: Result<Packed> },
    Unread(Problem),
}

/// The parts of one file, as they are found.
struct Parts<'a> {
    file: &'a Blob,
    budget: &'a Budget,
    found: Vec<Part>,
}

impl Parts<'_> {
    fn add(&mut self, name: Option<Step>, range: Range<u64>, content: Content) -> Result<()> {
        let inner = if let Content::Fatbin(fatbin) = &content { fatbin.entries.len() } else { 0 };
        self.budget.take_entries(1 + inner as u64)?;
        self.found.push(Part { name, range, content });
        Ok(())
    }

    fn add_whole(&mut self, content: Content) -> Result<()> {
        self.add(None, 0..self.file.len(), content)
    }

    fn add_member(&mut self, name: &[u8], range: Range<u64>) -> Result<()> {
        let content = Content::File(Packed::plain(self.file.slice(range.clone())));
        self.add(Some(Step::member(name)), range, content)
    }

    /// Records what an archive's reader met at `resume`, and searches the rest without its help.
    fn salvage(&mut self, outcome: Result<()>, resume: u64) -> Result<()> {
        match outcome {
            Err(problem) if problem.is_damage() => {
                self.add(None, 0..0, Content::Unread(problem))?
            }
            outcome => outcome?,
        }
        carve::search(self, resume..self.file.len())
    }
}

/// Formats that hide their contents from a search, and that we have no reader for.
const CLOSED: &[(&[u8], &str)] = &[
    (b"7z\xbc\xaf\x27\x1c", "7z"),
    (b"Rar!\x1a\x07", "RAR"),
    (b"\x04\x22\x4d\x18", "LZ4 frame"),
    (b"\x02\x21\x4c\x18", "LZ4 frame"),
    (b"LZIP\x01", "lzip"),
    (b"\x89LZO\0\r\n", "lzop"),
    (b"\x5d\0\0\x80\0", "LZMA"),
    (b"\x1f\x9d\x90", "compress (.Z)"),
    (b"\xff\x06\0\0sNaPpY", "Snappy"),
    (b"hsqs", "SquashFS"),
    (b"MSCF\0\0\0\0", "cabinet"),
    (b"!<thin>\n", "thin archive"),
];

/// Images that we only know by how their files start.
const IR: &[(&[u8], ImageKind)] =
    &[(b"\xed\x43\x4e\x7f", ImageKind::LtoIr), (b"\x7fTileIR\0", ImageKind::TileIr)];

fn closed(format: &str) -> Content {
    Content::Unread(Problem::Unsupported(format!("the {format} format cannot be opened")))
}

/// The parts of `file`, in order. Where the reading stops early, the last one says why.
pub(crate) fn open(file: &Blob, budget: &Budget) -> Result<(Format, Vec<Part>)> {
    let head = file.read(0, tar::BLOCK as usize)?;
    let mut parts = Parts { file, budget, found: Vec::new() };
    // A tar starts with a name, which could be any magic number. Its checksum is better evidence.
    let (format, outcome) = if tar::is_header(&head) {
        (Format::Tar, tar::list(&mut parts))
    } else if head.starts_with(zip::MAGIC) {
        (Format::Zip, zip::list(&mut parts))
    } else {
        (Format::Fixed, open_fixed(&mut parts, &head))
    };
    if let Err(problem) = outcome {
        parts.found.push(Part { name: None, range: 0..0, content: Content::Unread(problem) });
    }
    host::name_by_section(file, &mut parts.found);
    Ok((format, parts.found))
}

fn open_fixed(parts: &mut Parts, head: &[u8]) -> Result<()> {
    let whole = parts.file.clone();
    if head.starts_with(ar::MAGIC) {
        ar::list(parts)
    } else if head.starts_with(stream::GZIP_MAGIC) {
        parts.add_whole(Content::File(Packed::new(whole, Coding::Gzip)))
    } else if head.starts_with(stream::XZ_MAGIC) {
        parts.add_whole(Content::File(Packed::new(whole, Coding::Xz)))
    } else if stream::starts_zstd(head) {
        parts.add_whole(Content::File(Packed::new(whole, Coding::Zstd)))
    } else if let Some((_, format)) = CLOSED.iter().find(|(magic, _)| head.starts_with(magic)) {
        parts.add_whole(closed(format))
    } else if let Some(&(_, kind)) = IR.iter().find(|(magic, _)| head.starts_with(magic)) {
        parts.add_whole(Content::Image { kind, sm: None, payload: Ok(Packed::plain(whole)) })
    } else {
        carve::search(parts, 0..whole.len())
    }
}
