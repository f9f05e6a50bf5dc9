//! SquashFS 4, which is also what an Apptainer image and a snap hold.

mod blocks;

use std::{collections::HashSet, io::Write, ops::Range, sync::Arc};

use self::blocks::{Block, Metadata, TableOffset, Volume};
use super::{Content, Part, Parts, carve, carve::Candidate, closed};
use crate::{
    blob::{Blob, Spool, number},
    coding::{Coding, Packed, Source},
    limits::Budget,
    location::Step,
    problem::{Problem, Result},
};

pub(super) const MAGIC: &[u8] = b"hsqs";
const SUPERBLOCK_LEN: usize = 96;
const NO_FRAGMENT: u64 = 0xffff_ffff;

fn damaged(cause: &str) -> Problem {
    Problem::damaged("SquashFS image", cause)
}

/// Whether `head` starts with a superblock of version 4.
pub(super) fn is_superblock(head: &[u8]) -> bool {
    let [block_len, block_bits, version] =
        [(12, 4), (22, 2), (28, 2)].map(|(at, width)| number(head, at, width));
    head.starts_with(MAGIC)
        && version == 4
        && (12..=20).contains(&block_bits)
        && block_len == 1 << block_bits
}

pub(super) fn recognize(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, SUPERBLOCK_LEN)?;
    if is_superblock(&head) {
        let image = at.bytes.slice(0..number(&head, 40, 8).max(SUPERBLOCK_LEN as u64));
        at.add(parts, image.len(), Content::File(Packed::plain(image)))
    } else if matches!(head.get(28..32), Some([2 | 3, 0, 0 | 1, 0])) {
        at.add(parts, 0, closed::content("old SquashFS"))
    } else {
        Ok(None)
    }
}

/// Adds each regular file, and searches the bytes that belong to none.
pub(super) fn list(parts: &mut Parts) -> Result<()> {
    let head = parts.file.read(0, SUPERBLOCK_LEN)?;
    let [root, len, inodes, directories, fragments] =
        [32, 40, 64, 72, 80].map(|at| number(&head, at, 8));
    let volume = Arc::new(Volume::new(parts.file, number(&head, 20, 2), number(&head, 12, 4))?);
    let metadata = Metadata::new(&volume, parts.budget);
    let mut tree = Tree {
        volume: &volume,
        budget: parts.budget,
        metadata,
        inodes,
        directories,
        fragments,
        used: Vec::new(),
    };
    let mut outcome = tree.walk(&mut parts.found, root);
    if len > parts.file.len() {
        outcome = Err(damaged("it is cut short"));
    }
    parts.note_damage(outcome)?;
    tree.used.sort_by_key(|range| range.start);
    let mut done = SUPERBLOCK_LEN as u64;
    for range in tree.used {
        carve::search(parts, done..range.start)?;
        done = done.max(range.end);
    }
    carve::search(parts, done..parts.file.len())
}

struct Tree<'a> {
    volume: &'a Arc<Volume>,
    budget: &'a Budget,
    metadata: Metadata<'a>,
    /// Where the three tables start.
    inodes: u64,
    directories: u64,
    fragments: u64,
    /// The bytes that files take.
    used: Vec<Range<u64>>,
}

impl Tree<'_> {
    /// Goes through the files in the order in which they were written, which keeps those that share
    /// a fragment together.
    fn walk(&mut self, found: &mut Vec<Part>, root: u64) -> Result<()> {
        let (mut waiting, mut seen) = (vec![(Vec::new(), root)], HashSet::new());
        while let Some((path, inode)) = waiting.pop() {
            // A hard link is read once, and a directory cannot hold itself.
            if !seen.insert(inode) {
                continue;
            }
            let mut at = TableOffset {
                block: self.inodes.saturating_add(inode >> 16),
                offset: inode & 0xffff,
            };
            let kind = number(&self.metadata.read(&mut at, 16)?, 0, 2);
            let mut fields = |len, places: [(usize, usize); 4]| -> Result<_> {
                let bytes = self.metadata.read(&mut at, len)?;
                Ok(places.map(|(at, width)| number(&bytes, at, width)))
            };
            // Each of the two has a basic and an extended form.
            match kind {
                1 | 8 => {
                    let [block, offset, len, _] = match kind {
                        1 => fields(16, [(0, 4), (10, 2), (8, 2), (0, 0)])?,
                        _ => fields(24, [(8, 4), (18, 2), (4, 4), (0, 0)])?,
                    };
                    let at = TableOffset { block: self.directories.saturating_add(block), offset };
                    waiting.extend(self.directory(&path, at, len)?.into_iter().rev());
                }
                2 | 9 => {
                    let inode = match kind {
                        2 => fields(16, [(0, 4), (12, 4), (4, 4), (8, 4)])?,
                        _ => fields(40, [(0, 8), (8, 8), (28, 4), (32, 4)])?,
                    };
                    let (range, content) = self.file(inode, at)?;
                    found.push(Part { name: Some(Step::member(&path)), range, content });
                }
                3..=14 => {}
                _ => return Err(damaged("an inode is of no known kind")),
            }
        }
        Ok(())
    }

    /// The path and the inode of each entry.
    fn directory(
        &mut self,
        path: &[u8],
        mut at: TableOffset,
        len: u64,
    ) -> Result<Vec<(Vec<u8>, u64)>> {
        // The length counts three bytes for `.` and `..`, which are not stored.
        let (mut entries, mut done) = (Vec::new(), 3);
        while done < len {
            let header = self.metadata.read(&mut at, 12)?;
            done += 12;
            for _ in 0..=number(&header, 0, 4) {
                self.budget.take_entries(1)?;
                let entry = self.metadata.read(&mut at, 8)?;
                let name = self.metadata.read(&mut at, number(&entry, 6, 2) + 1)?;
                done += 8 + name.len() as u64;
                let path = if path.is_empty() { name } else { [path, b"/", &name].concat() };
                let inode = number(&header, 4, 4) << 16 | number(&entry, 0, 2);
                entries.push((Step::member(&path).name().into(), inode));
            }
        }
        Ok(entries)
    }

    /// The regular file with these fields of its inode, whose list of blocks is at `at`.
    fn file(&mut self, inode: [u64; 4], mut at: TableOffset) -> Result<(Range<u64>, Content)> {
        let [start, size, fragment, offset] = inode;
        // Paying now refuses a bomb before any of it is unpacked.
        if let Err(problem) = self.budget.take_bytes(size) {
            return Ok((0..0, Content::Unread(problem)));
        }
        let block_len = self.volume.block_len;
        let (count, tail) = match fragment {
            NO_FRAGMENT => (size.div_ceil(block_len), None),
            _ => (size / block_len, Some((self.fragment(fragment)?, offset as usize))),
        };
        let list = self.metadata.read(&mut at, 4 * count)?;
        let (mut blocks, mut range) = (Vec::new(), start..start);
        for field in list.chunks(4) {
            let block = Block { start: range.end, size_field: number(field, 0, 4) as u32 };
            range.end = block.end();
            blocks.push(block);
        }
        self.used.push(range.clone());
        let stored = self.volume.image.slice(range.clone());
        let packed = Packed::new(stored, Coding::Other("file of a SquashFS image"));
        let source =
            Source::Squashfs(File { volume: self.volume.clone(), size, blocks, tail }.into());
        Ok((range, Content::File(Packed { source, ..packed })))
    }

    /// A block that holds the ends of several files.
    fn fragment(&mut self, index: u64) -> Result<Block> {
        const ENTRIES_IN_BLOCK: u64 = 512;
        let pointer = self.fragments.saturating_add(index / ENTRIES_IN_BLOCK * 8);
        let block = number(&self.volume.image.read(pointer, 8)?, 0, 8);
        let entry = self
            .metadata
            .read(&mut TableOffset { block, offset: index % ENTRIES_IN_BLOCK * 16 }, 16)?;
        let block = Block { start: number(&entry, 0, 8), size_field: number(&entry, 8, 4) as u32 };
        self.used.push(block.start..block.end());
        Ok(block)
    }
}

/// Where the bytes of a regular file are.
#[derive(Debug)]
pub(crate) struct File {
    volume: Arc<Volume>,
    size: u64,
    blocks: Vec<Block>,
    /// The fragment that holds what fills no block, and the offset there.
    tail: Option<(Block, usize)>,
}

impl File {
    /// Its bytes up to any problem, and that problem.
    pub fn unpack(&self, budget: &Budget) -> Result<(Blob, Option<Problem>)> {
        let mut contents = Spool::default();
        let problem = self.unpack_into(&mut contents, budget).err();
        Ok((contents.finish()?, problem))
    }

    fn unpack_into(&self, contents: &mut Spool, budget: &Budget) -> Result<()> {
        for &block in &self.blocks {
            let len = self.volume.block_len.min(self.size - contents.len());
            let is_hole = block.size_field == 0;
            let bytes =
                if is_hole { vec![0; len as usize] } else { self.volume.unpack(block, len)? };
            if bytes.len() as u64 != len {
                return Err(damaged("a block of this file is too short"));
            }
            contents.write_all(&bytes)?;
        }
        if let Some((block, offset)) = self.tail {
            let fragment = self.volume.fragment(block, budget)?;
            let tail = fragment.get(offset..offset + (self.size - contents.len()) as usize);
            contents
                .write_all(tail.ok_or_else(|| damaged("this file ends outside its fragment"))?)?;
        }
        Ok(())
    }
}
