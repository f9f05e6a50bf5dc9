//! Takes one file apart, whatever it is.
//!
//! An archive is read by its own index. Every other file, and every byte of an archive that its
//! index leaves out, is searched for the magic numbers of what it might hold, and for text that
//! spells bytes.

mod ar;
mod bitcode;
mod carve;
mod closed;
pub(crate) mod host;
mod module;
mod pickle;
pub(crate) mod ptx;
mod sieve;
pub(crate) mod squashfs;
mod stream;
pub(crate) mod tar;
mod text;
pub(crate) mod zip;

use std::ops::Range;

use sass_common::Sm;

use self::carve::Candidate;
use crate::{
    Fatbin, ImageKind,
    blob::{Blob, BlobStore},
    coding::{Coding, Packed, Source},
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
    /// How many containers lie around the file.
    depth: u32,
    /// Whether the bytes were decoded on a guess, so that even their first ones may be chance.
    is_guess: bool,
    store: BlobStore,
    found: Vec<Part>,
}

impl<'a> Parts<'a> {
    fn new(file: &'a Blob, budget: &'a Budget, depth: u32) -> Self {
        Self {
            file,
            budget,
            depth,
            is_guess: false,
            store: BlobStore::default(),
            found: Vec::new(),
        }
    }

    /// Whether the file starts with the candidate, and so is meant to be one.
    fn starts_file(&self, at: &Candidate) -> bool {
        at.start == 0 && !self.is_guess
    }

    /// Whether bytes that were decoded on a guess hold anything. Most hold nothing, and are dropped
    /// before they count as entries or their chance magic numbers as damage.
    fn is_worth_opening(&self, contents: &Blob) -> Result<bool> {
        if contents.len() < text::SHORTEST as u64 {
            return Ok(false);
        } else if self.budget.check_depth(self.depth + 1).is_err() {
            // Opening them will report the limit.
            return Ok(true);
        }
        self.budget.take_bytes(contents.len())?;
        let mut inner =
            Parts { is_guess: true, ..Parts::new(contents, self.budget, self.depth + 1) };
        search(&mut inner, &contents.read(0, stream::HEAD)?)?;
        Ok(!inner.found.is_empty())
    }

    /// Adds a file that had to be unpacked to be found.
    fn add_unpacked(
        &mut self,
        name: Option<Step>,
        range: Range<u64>,
        coding: Coding,
        contents: &Blob,
        problem: Option<Problem>,
    ) -> Result<()> {
        let source = Source::Search((self.store.keep(contents)?, problem).into());
        let packed = Packed { source, ..Packed::new(self.file.slice(range.clone()), coding) };
        self.add(name, range, Content::File(packed))
    }

    fn add(&mut self, name: Option<Step>, range: Range<u64>, content: Content) -> Result<()> {
        let inner = if let Content::Fatbin(fatbin) = &content { fatbin.entries.len() } else { 0 };
        self.budget.take_entries(1 + inner as u64)?;
        self.found.push(Part { name, range, content });
        Ok(())
    }

    fn add_member(&mut self, name: &[u8], range: Range<u64>) -> Result<()> {
        let content = Content::File(Packed::plain(self.file.slice(range.clone())));
        self.add(Some(Step::member(name)), range, content)
    }

    /// Records what an archive's reader met at `resume`, and searches the rest without its help.
    fn salvage(&mut self, outcome: Result<()>, resume: u64) -> Result<()> {
        self.note_damage(outcome)?;
        carve::search(self, resume..self.file.len())
    }

    fn note_damage(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(problem) if problem.is_damage() => self.add(None, 0..0, Content::Unread(problem)),
            outcome => outcome,
        }
    }
}

const LTO_IR_MAGIC: &[u8] = b"\xed\x43\x4e\x7f";
const TILE_IR_MAGIC: &[u8] = b"\x7fTileIR\0";

/// Images that we only know by how their files start.
const IR: &[(&[u8], ImageKind)] =
    &[(LTO_IR_MAGIC, ImageKind::LtoIr), (TILE_IR_MAGIC, ImageKind::TileIr)];

/// The parts of `file`, in order. Where the reading stops early, the last one says why.
pub(crate) fn open(file: &Blob, budget: &Budget, depth: u32) -> Result<(Format, Vec<Part>)> {
    let head = file.read(0, tar::BLOCK as usize)?;
    let mut parts = Parts::new(file, budget, depth);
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
    if head.starts_with(ar::MAGIC) {
        ar::list(parts)
    } else if squashfs::is_superblock(head) {
        squashfs::list(parts)
    } else if let Some(coding) = stream::of_file(head) {
        let end = stream::add_whole(parts, coding)?;
        carve::search(parts, end..parts.file.len())
    } else if let Some(format) = closed::of_file(head) {
        parts.add(None, 0..0, closed::content(format))?;
        carve::search(parts, 1..parts.file.len())
    } else {
        search(parts, head)
    }
}

/// Searches a file that has no index.
fn search(parts: &mut Parts, head: &[u8]) -> Result<()> {
    let whole = parts.file.clone();
    if let Some(&(_, kind)) = IR.iter().find(|(magic, _)| head.starts_with(magic)) {
        let image = Content::Image { kind, sm: None, payload: Ok(Packed::plain(whole)) };
        return parts.add(None, 0..parts.file.len(), image);
    }
    let at = Candidate { start: 0, bytes: whole.clone() };
    let taken = match stream::unusual_header(head) {
        Some(coding) => stream::add_embedded(parts, &at, None, coding)?.map(|len| len.max(1)),
        None if pickle::is_whole(&whole, head)? => pickle::recognize(parts, &at)?,
        None => None,
    };
    carve::search(parts, taken.unwrap_or(0)..whole.len())
}
