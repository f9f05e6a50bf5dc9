//! The compressed blocks that a SquashFS image keeps its files and its tables in.

use std::{
    collections::{HashMap, VecDeque},
    io,
    sync::{Arc, Mutex, PoisonError},
};

use super::damaged;
use crate::{
    blob::{Blob, number},
    coding::{Coding, Packed},
    limits::Budget,
    problem::{Problem, Result},
};

/// Where a block is stored, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Block {
    pub start: u64,
    /// How many bytes of the image it takes, and a bit that says that they are not compressed.
    pub size_field: u32,
}

impl Block {
    const UNCOMPRESSED: u32 = 1 << 24;

    fn len(self) -> u64 {
        (self.size_field & (Self::UNCOMPRESSED - 1)).into()
    }

    pub fn end(self) -> u64 {
        self.start.saturating_add(self.len())
    }
}

#[derive(Clone, Copy, Debug)]
enum Compressor {
    Stream(Coding),
    Lz4,
    Lzo,
}

/// An image, and the fragments that were last unpacked from it.
#[derive(Debug)]
pub(super) struct Volume {
    pub image: Blob,
    pub block_len: u64,
    compressor: Compressor,
    fragments: Mutex<VecDeque<(Block, Arc<[u8]>)>>,
}

impl Volume {
    pub fn new(image: &Blob, compressor: u64, block_len: u64) -> Result<Self> {
        let compressor = match compressor {
            1 => Compressor::Stream(Coding::Zlib),
            2 => Compressor::Stream(Coding::Lzma),
            3 => Compressor::Lzo,
            4 => Compressor::Stream(Coding::Xz),
            5 => Compressor::Lz4,
            6 => Compressor::Stream(Coding::Zstd),
            other => {
                return Err(Problem::Unsupported(format!(
                    "SquashFS with compressor {other} cannot be opened"
                )));
            }
        };
        Ok(Self { image: image.clone(), block_len, compressor, fragments: Mutex::default() })
    }

    /// What `block` unpacks to, which is `most` bytes at most. The caller pays for it.
    pub fn unpack(&self, block: Block, most: u64) -> Result<Vec<u8>> {
        let stored = self.image.slice(block.start..block.end());
        // A block that compression would lengthen is stored as it is.
        if stored.len() != block.len() || stored.len() > most {
            return Err(damaged("a block is too long or cut short"));
        } else if block.size_field & Block::UNCOMPRESSED != 0 {
            return Ok(stored.read_all()?.into());
        }
        let most = most as usize;
        let bytes = match self.compressor {
            Compressor::Lz4 => {
                lz4_flex::block::decompress(&stored.read_all()?, most).map_err(io::Error::other)
            }
            Compressor::Lzo => lzo::decompress(&stored.read_all()?, most).map_err(io::Error::other),
            Compressor::Stream(coding) => {
                let unpacked =
                    Packed::new(stored, coding).unpack_streams(&Budget::of_bytes(most as u64))?;
                match unpacked.problem {
                    None => Ok(unpacked.contents.read_all()?.into()),
                    Some(_) => Err(io::Error::other("a block cannot be unpacked")),
                }
            }
        };
        bytes.map_err(|error| damaged(&error.to_string()))
    }

    /// As [`unpack`](Self::unpack), for a block that several files share.
    pub fn fragment(&self, block: Block, budget: &Budget) -> Result<Arc<[u8]>> {
        const CACHED_BYTES: u64 = 32 << 20;
        let mut cache = self.fragments.lock().unwrap_or_else(PoisonError::into_inner);
        let fragment = match cache.iter().position(|(key, _)| *key == block) {
            Some(index) => cache.remove(index).expect("it was just found").1,
            None => {
                budget.take_bytes(self.block_len)?;
                self.unpack(block, self.block_len)?.into()
            }
        };
        cache.push_front((block, fragment.clone()));
        cache.truncate((CACHED_BYTES / self.block_len).min(256) as usize);
        Ok(fragment)
    }
}

/// A place in a table: the start of a block in the image, and an offset in what it unpacks to.
#[derive(Clone, Copy)]
pub(super) struct TableOffset {
    pub block: u64,
    pub offset: u64,
}

/// Reads the tables, which are chains of small blocks.
pub(super) struct Metadata<'a> {
    volume: &'a Volume,
    budget: &'a Budget,
    /// The bytes of each block that was read lately, and the start of the next.
    cache: HashMap<u64, (Vec<u8>, u64)>,
}

impl<'a> Metadata<'a> {
    const BLOCK_LEN: u64 = 8192;
    const CACHED_BLOCKS: usize = 1024;

    pub fn new(volume: &'a Volume, budget: &'a Budget) -> Self {
        Self { volume, budget, cache: HashMap::new() }
    }

    /// The `len` bytes at a place, which moves past them.
    pub fn read(&mut self, at: &mut TableOffset, len: u64) -> Result<Vec<u8>> {
        self.budget.take_bytes(len)?;
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < len {
            let (block, next) = self.block(at.block)?;
            let rest = block.get(at.offset as usize..).filter(|rest| !rest.is_empty());
            let rest = rest.ok_or_else(|| damaged("a table points past the end of a block"))?;
            let taken = rest.len().min(len as usize - bytes.len());
            bytes.extend(&rest[..taken]);
            at.offset += taken as u64;
            if taken == rest.len() {
                *at = TableOffset { block: *next, offset: 0 };
            }
        }
        Ok(bytes)
    }

    fn block(&mut self, start: u64) -> Result<&(Vec<u8>, u64)> {
        if !self.cache.contains_key(&start) {
            self.budget.take_bytes(Self::BLOCK_LEN)?;
            let header = number(&self.volume.image.read(start, 2)?, 0, 2) as u32;
            let flag = if header & 0x8000 != 0 { Block::UNCOMPRESSED } else { 0 };
            let block =
                Block { start: start.saturating_add(2), size_field: header & 0x7fff | flag };
            let bytes = self.volume.unpack(block, Self::BLOCK_LEN)?;
            if self.cache.len() == Self::CACHED_BLOCKS {
                self.cache.clear();
            }
            self.cache.insert(start, (bytes, block.end()));
        }
        Ok(&self.cache[&start])
    }
}
