//! Compression, in both directions.

use std::io::{self, Read, Write};

use flate2::{Compression, Crc, bufread, write};
use lzma_rust2::{XzOptions, XzReader, XzWriter};

use crate::{
    Limits,
    blob::{Blob, Bytes, CHUNK, Spool},
    limits::Budget,
    problem::{Problem, Result},
};

/// Twice what `xz -9` asks of a reader. zstd bounds its window likewise by itself.
pub(crate) const XZ_MEMORY_KIB: u32 = 128 << 10;

/// How bytes are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Plain,
    Deflate,
    Gzip,
    Xz,
    Zstd,
    /// One LZ4 block with no frame, as only fatbins have.
    Lz4,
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
            Self::Gzip => "gzip stream",
            Self::Xz => "xz stream",
            Self::Zstd => "zstd stream",
            Self::Lz4 => "LZ4 block",
        }
    }

    pub fn problem(self, error: io::Error) -> Problem {
        Problem::decoding(self.name(), error)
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
            Self::Gzip => {
                let mut encoder = write::GzEncoder::new(&mut packed, Compression::default());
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
        }
        packed.finish()
    }
}

/// Bytes as they are stored, and what their container says about them.
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    pub stored: Blob,
    pub coding: Coding,
    /// The unpacked size. Whoever sets it for compressed bytes pays the budget for it.
    pub size: Option<u64>,
    pub crc: Option<u32>,
}

impl Packed {
    pub fn plain(stored: Blob) -> Self {
        Self { size: Some(stored.len()), ..Self::new(stored, Coding::Plain) }
    }

    pub fn new(stored: Blob, coding: Coding) -> Self {
        Self { stored, coding, size: None, crc: None }
    }

    pub fn with_size(self, size: u64) -> Self {
        Self { size: Some(size), ..self }
    }

    pub fn decoder(&self) -> io::Result<Box<dyn Read>> {
        let reader = self.stored.reader();
        Ok(match self.coding {
            Coding::Plain => Box::new(reader),
            Coding::Deflate => Box::new(bufread::DeflateDecoder::new(reader)),
            Coding::Gzip => Box::new(bufread::MultiGzDecoder::new(reader)),
            Coding::Xz => Box::new(XzReader::new_mem_limit(reader, true, XZ_MEMORY_KIB)),
            Coding::Zstd => Box::new(zstd::Decoder::with_buffer(reader)?),
            Coding::Lz4 => return Err(io::Error::other("it cannot be read as a stream")),
        })
    }

    /// Unpacks an image into memory, in one step.
    pub fn load(&self) -> Result<Bytes> {
        let size = self.size.unwrap_or(Limits::IMAGE);
        Limits::check_image(size.max(self.stored.len()))?;
        let (stored, size) = (self.stored.to_bytes()?, size as usize);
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
        if self.coding == Coding::Plain {
            return Ok((self.stored.clone(), None));
        }
        let mut spool = Spool::default();
        let damage = match self.unpack_into(&mut spool, budget) {
            Err(problem) if !problem.is_damage() => return Err(problem),
            outcome => outcome.err(),
        };
        Ok((spool.finish()?, damage))
    }

    fn unpack_into(&self, spool: &mut Spool, budget: &Budget) -> Result<()> {
        // One byte more than was paid for shows a lie.
        let paid = self.size.map_or(u64::MAX, |size| size.saturating_add(1));
        let mut decoder = self.decoder()?.take(paid);
        let (mut chunk, mut crc) = (vec![0; paid.min(CHUNK as u64) as usize], Crc::new());
        loop {
            let len = decoder.read(&mut chunk).map_err(|error| self.coding.problem(error))?;
            if len == 0 {
                break;
            }
            if self.size.is_none() {
                budget.take_bytes(len as u64)?;
            }
            if self.crc.is_some() {
                crc.update(&chunk[..len]);
            }
            spool.write_all(&chunk[..len])?;
        }
        self.check_size(spool.len())?;
        if self.crc.is_some_and(|declared| declared != crc.sum()) {
            return Err(Problem::damaged(self.coding.name(), "its checksum is wrong"));
        }
        Ok(())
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
