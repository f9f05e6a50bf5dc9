//! Unpacks compressed streams within a budget, and finds where they end.

use std::io::{BufRead, BufReader, Read, Seek, Write};

use flate2::{Crc, bufread};
use lzma_rust2::{LzmaReader, XzReader};

use super::{Coding, Packed};
use crate::{
    Limits,
    blob::{Blob, CHUNK, Cursor, Spool, number},
    limits::Budget,
    problem::{Problem, Result},
};

/// What came of unpacking.
pub(crate) struct Unpacked {
    /// All up to the problem, if there is one.
    pub contents: Blob,
    /// How many stored bytes were read.
    pub len: u64,
    pub problem: Option<Problem>,
}

type Input = BufReader<Cursor>;

impl Coding {
    /// Whether `head` starts with this coding's magic number. Streams that follow each other unpack as
    /// one file, which is how parallel compressors write theirs.
    pub fn starts(self, head: &[u8]) -> bool {
        let is_skippable_frame = number(head, 0, 4) & !0xf == 0x184d_2a50;
        match self {
            Self::Gzip => head.starts_with(Self::GZIP_MAGIC),
            Self::Bzip2 => head.starts_with(Self::BZIP2_MAGIC),
            Self::Xz => head.starts_with(Self::XZ_MAGIC),
            Self::Zstd => head.starts_with(Self::ZSTD_MAGIC) || is_skippable_frame,
            Self::Lz4Frame => {
                head.starts_with(Self::LZ4_MAGIC) || head.starts_with(Self::OLD_LZ4_MAGIC)
            }
            _ => false,
        }
    }

    pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
    pub const BZIP2_MAGIC: &[u8] = b"BZh";
    pub const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
    pub const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
    pub const LZ4_MAGIC: &[u8] = b"\x04\x22\x4d\x18";
    pub const OLD_LZ4_MAGIC: &[u8] = b"\x02\x21\x4c\x18";

    /// The work that a decoder may do before its first byte, counted as unpacked bytes.
    pub fn setup_cost(self) -> u64 {
        match self {
            Self::Bzip2 | Self::Lz4Frame => 8 * Budget::READ,
            _ => Budget::READ,
        }
    }
}

impl Packed {
    /// Unpacks the streams that the stored bytes start with. Only the system's errors are errors.
    pub fn unpack_streams(&self, budget: &Budget) -> Result<Unpacked> {
        let chunk = vec![0; self.size.unwrap_or(u64::MAX).clamp(1, CHUNK as u64) as usize];
        let mut output =
            Output { packed: self, budget, chunk, spool: Spool::default(), crc: Crc::new() };
        let mut input = self.stored.reader();
        let problem = match output.streams(&mut input) {
            Err(problem @ Problem::Io(_)) => return Err(problem),
            outcome => outcome.err(),
        };
        Ok(Unpacked { contents: output.spool.finish()?, len: input.stream_position()?, problem })
    }
}

/// Where the unpacked bytes go.
struct Output<'a> {
    packed: &'a Packed,
    budget: &'a Budget,
    chunk: Vec<u8>,
    spool: Spool,
    crc: Crc,
}

impl Output<'_> {
    fn streams(&mut self, input: &mut Input) -> Result<()> {
        let Packed { stored, coding, crc, .. } = self.packed;
        loop {
            self.stream(input)?;
            let end = input.stream_position()?;
            // xz allows zeros between its streams.
            let next = if *coding == Coding::Xz { stored.skip_zeros(end)? } else { end };
            if !coding.starts(&stored.read(next, 8)?) {
                break;
            }
            self.budget.take_bytes(coding.setup_cost())?;
            input.seek_relative((next - end) as i64)?;
        }
        self.packed.check_size(self.spool.len())?;
        if crc.is_some_and(|declared| declared != self.crc.sum()) {
            return Err(Problem::damaged(coding.name(), "its checksum is wrong"));
        }
        Ok(())
    }

    /// Unpacks one stream, and leaves `input` at its end.
    fn stream(&mut self, input: &mut Input) -> Result<()> {
        match self.packed.coding {
            Coding::Deflate => self.drain(bufread::DeflateDecoder::new(input)),
            Coding::Zlib => self.zlib(input),
            Coding::Gzip => self.drain(bufread::GzDecoder::new(input)),
            Coding::Bzip2 => self.drain(bzip2::bufread::BzDecoder::new(input)),
            Coding::Lzma | Coding::ZipLzma => self.lzma(input),
            Coding::Xz => {
                // The decoder counts its own tables along with the window.
                let memory_kib = (Limits::WINDOW >> 10) + 1024;
                self.drain(XzReader::new_mem_limit(input, false, memory_kib))
            }
            Coding::Zstd => self.drain(zstd::Decoder::with_buffer(input)?.single_frame()),
            Coding::Lz4Frame => self.lz4_frame(input),
            Coding::Plain | Coding::Lz4 | Coding::Other(_) => unreachable!("it is no stream"),
        }
    }

    fn drain(&mut self, mut decoder: impl Read) -> Result<()> {
        loop {
            match decoder
                .read(&mut self.chunk)
                .map_err(|error| self.packed.coding.problem(error))?
            {
                0 => return Ok(()),
                len => self.keep(len)?,
            }
        }
    }

    /// Keeps the first `len` bytes of the chunk.
    fn keep(&mut self, len: usize) -> Result<()> {
        let total = self.spool.len() + len as u64;
        match self.packed.size {
            None => self.budget.take_bytes(len as u64)?,
            Some(paid) if total > paid => self.packed.check_size(total)?,
            Some(_) => {}
        }
        if self.packed.crc.is_some() {
            self.crc.update(&self.chunk[..len]);
        }
        Ok(self.spool.write_all(&self.chunk[..len])?)
    }

    fn zlib(&mut self, input: &mut Input) -> Result<()> {
        let mut decoder = bufread::ZlibDecoder::new(input);
        let outcome = self.drain(&mut decoder);
        // A read that fails on the checksum has still unpacked its bytes into the chunk, so keep them.
        if outcome.as_ref().is_err_and(Problem::is_damage) {
            self.keep((decoder.total_out() - self.spool.len()) as usize)?;
        }
        outcome
    }

    fn lzma(&mut self, input: &mut Input) -> Result<()> {
        let coding = self.packed.coding;
        let mut header = [0; 13];
        let (header, size) = if coding == Coding::ZipLzma {
            input.read_exact(&mut header[..9]).map_err(|error| coding.problem(error))?;
            (&header[4..], self.packed.size.unwrap_or(u64::MAX))
        } else {
            input.read_exact(&mut header).map_err(|error| coding.problem(error))?;
            (&header[..], number(&header, 5, 8))
        };
        // A window is often far larger than its stream, and counts only as far as it is used.
        let window = number(header, 1, 4) as u32;
        let decoder = LzmaReader::new_with_props(
            &mut *input,
            size,
            header[0],
            window.min(Limits::WINDOW),
            None,
        );
        let mut decoder = decoder.map_err(|error| coding.problem(error))?;
        decoder.set_defer_errors(true);
        let outcome = self.drain(&mut decoder);
        let (input, unused) = decoder.into_parts();
        input.seek_relative(-(unused.len() as i64))?;
        let is_cramped = window > Limits::WINDOW && self.spool.len() >= Limits::WINDOW.into();
        outcome
            .map_err(|it| if is_cramped && it.is_damage() { Limits::window_passed() } else { it })
    }

    /// The decoder takes an empty block or a cut between blocks for the end, and reads past the end
    /// of an old frame, so the blocks are counted first.
    fn lz4_frame(&mut self, input: &mut Input) -> Result<()> {
        let bytes = self.packed.stored.tail(input.stream_position()?);
        let len = lz4_frame_len(&bytes, self.budget)?;
        let mut decoder = lz4_flex::frame::FrameDecoder::new(input.take(len));
        while !decoder.get_mut().fill_buf()?.is_empty() {
            self.drain(&mut decoder)?;
        }
        if len > bytes.len() {
            return Err(Problem::damaged(Coding::Lz4Frame.name(), "it is cut short"));
        }
        Ok(())
    }
}

/// The length of the LZ4 frame that `bytes` start with, or more than they have if it is cut short.
fn lz4_frame_len(bytes: &Blob, budget: &Budget) -> Result<u64> {
    /// An old frame has no end mark. Its blocks hold 8 MiB, and so cannot be longer than this.
    const LONGEST_OLD_BLOCK: u64 = 8_421_520;
    let head = bytes.read(0, 5)?;
    let is_old = head.starts_with(Coding::OLD_LZ4_MAGIC);
    let flags = if is_old { 0 } else { number(&head, 4, 1) };
    let [dictionary_id, checksum, content_size, block_checksum] =
        [(0, 4), (2, 4), (3, 8), (4, 4)].map(|(bit, len)| (flags >> bit & 1) * len);
    let mut end = if is_old { 4 } else { 7 + content_size + dictionary_id };
    while end <= bytes.len() {
        budget.take_bytes(Budget::READ)?;
        match number(&bytes.read(end, 4)?, 0, 4) {
            len if is_old && !(1..=LONGEST_OLD_BLOCK).contains(&len) => break,
            0 => return Ok(end + 4 + checksum),
            len => end += 4 + (len & 0x7fff_ffff) + block_checksum,
        }
    }
    Ok(end)
}
