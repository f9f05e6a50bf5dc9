//! How bytes are stored, and the way there and back.

mod unpack;

use std::{io, sync::Arc};

use flate2::{Compression, write};
use lzma_rust2::{XzOptions, XzWriter};

pub(crate) use self::unpack::Unpacked;
use crate::{
    Limits,
    blob::{Blob, Bytes, Spool},
    formats::squashfs,
    limits::Budget,
    problem::{Problem, Result},
};

/// How bytes are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Plain,
    Deflate,
    Zlib,
    Gzip,
    Bzip2,
    /// The `.lzma` format, which came before xz.
    Lzma,
    /// LZMA behind the shorter header that a zip gives it.
    ZipLzma,
    Xz,
    Zstd,
    /// One LZ4 block with no frame, as fatbins have.
    Lz4,
    Lz4Frame,
    /// A notation that only its own module reads, by its name.
    Other(&'static str),
}

/// How long compression may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    Usual,
    /// For bytes that must fit where others were.
    Utmost,
}

impl Coding {
    fn name(self) -> &'static str {
        match self {
            Self::Plain => "data",
            Self::Deflate => "deflate stream",
            Self::Zlib => "zlib stream",
            Self::Gzip => "gzip stream",
            Self::Bzip2 => "bzip2 stream",
            Self::Lzma | Self::ZipLzma => "LZMA stream",
            Self::Xz => "xz stream",
            Self::Zstd => "zstd stream",
            Self::Lz4 => "LZ4 block",
            Self::Lz4Frame => "LZ4 stream",
            Self::Other(name) => name,
        }
    }

    pub fn problem(self, error: io::Error) -> Problem {
        Problem::decoding(self.name(), error)
    }

    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Lzma | Self::ZipLzma | Self::Lz4Frame | Self::Other(_))
    }

    pub fn pack(self, plain: &Blob, effort: Effort) -> io::Result<Blob> {
        let mut packed = Spool::default();
        match self {
            Self::Plain => return Ok(plain.clone()),
            Self::Lz4 => return Ok(lz4_flex::block::compress(&plain.read_all()?).into()),
            Self::Deflate => {
                let mut encoder = write::DeflateEncoder::new(&mut packed, Compression::default());
                plain.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Self::Zlib => {
                let mut encoder = write::ZlibEncoder::new(&mut packed, Compression::default());
                plain.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Self::Gzip => {
                let mut encoder = write::GzEncoder::new(&mut packed, Compression::default());
                plain.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Self::Bzip2 => {
                let level = bzip2::Compression::best();
                let mut encoder = bzip2::write::BzEncoder::new(&mut packed, level);
                plain.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Self::Xz => {
                let mut encoder = XzWriter::new(&mut packed, XzOptions::with_preset(3))?;
                plain.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Self::Zstd => {
                let level = if effort == Effort::Utmost { 19 } else { 3 };
                let mut encoder = zstd::Encoder::new(&mut packed, level)?;
                // Those who unpack a frame in one call read its size from its header.
                encoder.set_pledged_src_size(Some(plain.len()))?;
                plain.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Self::Lzma | Self::ZipLzma | Self::Lz4Frame | Self::Other(_) => {
                return Err(io::Error::other(format!(
                    "this {} holds code to change, and cannot be written back; \
                     take the code out with `extract`, patch it, and pack it again",
                    self.name()
                )));
            }
        }
        packed.finish()
    }
}

/// Bytes as they are stored, and what their container says about them.
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    pub stored: Blob,
    pub coding: Coding,
    /// The unpacked size. Code that sets it for compressed bytes must charge it to the budget, since
    /// unpacking then does not.
    pub size: Option<u64>,
    pub crc: Option<u32>,
    pub source: Source,
}

/// Where the unpacked bytes come from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// The stored bytes, by their coding.
    Stored,
    /// They are at hand, since the search had to unpack them to find their end. With any damage that it met.
    Search(Arc<(Blob, Option<Problem>)>),
    Squashfs(Arc<squashfs::File>),
}

impl Packed {
    pub fn plain(stored: Blob) -> Self {
        Self { size: Some(stored.len()), ..Self::new(stored, Coding::Plain) }
    }

    pub fn new(stored: Blob, coding: Coding) -> Self {
        Self { stored, coding, size: None, crc: None, source: Source::Stored }
    }

    pub fn with_size(self, size: u64) -> Self {
        Self { size: Some(size), ..self }
    }

    /// The stored bytes of an image, and the most that they may unpack to.
    fn read_image(&self) -> Result<(Bytes, usize)> {
        let size = self.size.unwrap_or(Limits::IMAGE);
        Limits::check_image(size.max(self.stored.len()))?;
        Ok((self.stored.to_bytes()?, size as usize))
    }

    /// A hash of all that [`load`](Self::load) depends on, and a copy that is held in memory.
    pub fn hashed(&self) -> Result<(blake3::Hash, Self)> {
        let (stored, _) = self.read_image()?;
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{:?} {:?}\n", self.coding, self.size).as_bytes()).update(&stored);
        Ok((hasher.finalize(), Self { stored: stored.into(), ..self.clone() }))
    }

    /// Unpacks an image into memory, in one step.
    pub fn load(&self) -> Result<Bytes> {
        let (stored, size) = self.read_image()?;
        let bytes = match self.coding {
            Coding::Zstd => zstd::bulk::decompress(&stored, size),
            Coding::Lz4 => lz4_flex::block::decompress(&stored, size).map_err(io::Error::other),
            _ => return Ok(stored),
        };
        let bytes = bytes.map_err(|error| self.coding.problem(error))?;
        self.check_size(bytes.len() as u64)?;
        Ok(Bytes::new(bytes))
    }

    /// Unpacks a file of any size. What comes before any damage is still worth searching.
    pub fn unpack(&self, budget: &Budget) -> Result<(Blob, Option<Problem>)> {
        let (contents, problem) = match &self.source {
            Source::Stored if self.coding == Coding::Plain => (self.stored.clone(), None),
            Source::Stored => {
                let Unpacked { contents, len, problem } = self.unpack_streams(budget)?;
                (contents, problem.or_else(|| self.check_end(len).err()))
            }
            Source::Search(found) => (**found).clone(),
            Source::Squashfs(file) => file.unpack(budget)?,
        };
        match problem {
            Some(problem) if !problem.is_damage() => Err(problem),
            damage => Ok((contents, damage)),
        }
    }

    /// Fails if code could hide after the first `len` stored bytes. No search would see it there,
    /// since its container counts it as part of the stream.
    fn check_end(&self, len: u64) -> Result<()> {
        match self.stored.len().saturating_sub(self.stored.skip_zeros(len)?) {
            ..Limits::SHORTEST_CODE => Ok(()),
            rest => Err(Problem::damaged(
                self.coding.name(),
                format_args!("{rest} bytes follow its end"),
            )),
        }
    }

    fn check_size(&self, actual: u64) -> Result<()> {
        match self.size {
            Some(declared) if declared != actual => Err(Problem::damaged(
                self.coding.name(),
                format_args!("it does not unpack to the {declared} bytes declared"),
            )),
            _ => Ok(()),
        }
    }
}
