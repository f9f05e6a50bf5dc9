//! Bytes that may be too many to hold in memory.

use std::{
    borrow::Cow,
    fmt,
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    ops::{Deref, Range},
    os::unix::fs::FileExt,
    sync::Arc,
};

/// The size of reads and writes: large enough to hide a system call, small enough for the cache.
pub(crate) const CHUNK: usize = 128 << 10;

/// Bytes in memory, shared with whatever else holds them.
#[derive(Clone)]
pub struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    /// The bytes of `owner`, such as a vector or a mapped file.
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner) }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        let start = self.range.start;
        Self { owner: self.owner.clone(), range: start + range.start..start + range.end }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({})", self.len())
    }
}

/// A stretch of memory or of a file. Cloning and slicing copy no bytes.
///
/// Files are read and not mapped: mapped pages count as resident, and a mapped file that someone
/// truncates kills the process.
#[derive(Clone, Debug)]
pub(crate) struct Blob {
    store: Store,
    range: Range<u64>,
}

#[derive(Clone, Debug)]
enum Store {
    Memory(Bytes),
    File(Arc<File>),
}

impl Blob {
    pub fn from_file(file: File) -> io::Result<Self> {
        let range = 0..file.metadata()?.len();
        Ok(Self { store: Store::File(file.into()), range })
    }

    pub fn zeros(len: u64) -> io::Result<Self> {
        let mut spool = Spool::default();
        io::copy(&mut io::repeat(0).take(len), &mut spool)?;
        spool.finish()
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// As much of `range` as there is.
    pub fn slice(&self, range: Range<u64>) -> Self {
        let [start, end] = [range.start, range.end].map(|at| self.range.start + at.min(self.len()));
        Self { store: self.store.clone(), range: start..end.max(start) }
    }

    /// All from `start` on.
    pub fn tail(&self, start: u64) -> Self {
        self.slice(start..u64::MAX)
    }

    /// The `len` bytes at `start`, or fewer where the blob ends first.
    pub fn read(&self, start: u64, len: usize) -> io::Result<Cow<'_, [u8]>> {
        let Range { start, end } = self.slice(start..start.saturating_add(len as u64)).range;
        match &self.store {
            Store::Memory(bytes) => Ok(bytes[start as usize..end as usize].into()),
            Store::File(file) => {
                let mut bytes = vec![0; (end - start) as usize];
                file.read_exact_at(&mut bytes, start)?;
                Ok(bytes.into())
            }
        }
    }

    pub fn read_all(&self) -> io::Result<Cow<'_, [u8]>> {
        self.read(0, usize::MAX)
    }

    /// All of it in memory, copied only if it is not there already.
    pub fn to_bytes(&self) -> io::Result<Bytes> {
        Ok(match &self.store {
            Store::Memory(bytes) => bytes.slice(self.range.start as usize..self.range.end as usize),
            Store::File(_) => Bytes::new(self.read_all()?.into_owned()),
        })
    }

    /// Fills as much of `buffer` as there are bytes from `start` on.
    pub fn read_into(&self, buffer: &mut [u8], start: u64) -> io::Result<usize> {
        let Range { start, end } = self.tail(start).range;
        let len = buffer.len().min((end - start) as usize);
        match &self.store {
            Store::Memory(bytes) => buffer[..len].copy_from_slice(&bytes[start as usize..][..len]),
            Store::File(file) => file.read_exact_at(&mut buffer[..len], start)?,
        }
        Ok(len)
    }

    /// The first place from `start` on that holds no zero, or else the end.
    pub fn skip_zeros(&self, start: u64) -> io::Result<u64> {
        let mut at = start;
        loop {
            let bytes = self.read(at, 4096)?;
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            at += zeros as u64;
            if zeros < 4096 {
                return Ok(at);
            }
        }
    }

    pub fn reader(&self) -> BufReader<Cursor> {
        let capacity = CHUNK.min(self.len() as usize);
        BufReader::with_capacity(capacity, self.cursor())
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { blob: self.clone(), position: 0 }
    }

    pub fn copy_to(&self, output: &mut (impl Write + ?Sized)) -> io::Result<()> {
        io::copy(&mut self.reader(), output).map(drop)
    }
}

impl From<Bytes> for Blob {
    fn from(bytes: Bytes) -> Self {
        Self { range: 0..bytes.len() as u64, store: Store::Memory(bytes) }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::new(bytes).into()
    }
}

/// Reads a [`Blob`] as a stream.
pub(crate) struct Cursor {
    blob: Blob,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.blob.read_into(buffer, self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::End(distance) => self.blob.len().saturating_add_signed(distance),
            SeekFrom::Current(distance) => self.position.saturating_add_signed(distance),
        };
        Ok(self.position)
    }
}

/// Collects a [`Blob`]: in memory while it is small, then in a temporary file that has no name.
#[derive(Default)]
pub(crate) struct Spool {
    buffer: Vec<u8>,
    file: Option<File>,
    spilled: u64,
}

impl Spool {
    const IN_MEMORY: usize = 4 << 20;

    pub fn len(&self) -> u64 {
        self.spilled + self.buffer.len() as u64
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
        (self.file, self.spilled) = (None, 0);
    }

    pub fn finish(mut self) -> io::Result<Blob> {
        if self.file.is_none() {
            return Ok(self.buffer.into());
        }
        self.spill()?;
        self.file.map_or(Ok(Vec::new().into()), Blob::from_file)
    }

    fn spill(&mut self) -> io::Result<()> {
        let end = self.len();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        // Zeros become a hole in the file, so that the usual decompression bomb takes no disk.
        if self.buffer.chunks(4096).all(|page| page == &[0; 4096][..page.len()]) {
            file.set_len(end)?;
        } else {
            file.write_all_at(&self.buffer, self.spilled)?;
        }
        self.buffer.clear();
        self.spilled = end;
        Ok(())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().min(Self::IN_MEMORY);
        self.buffer.extend_from_slice(&bytes[..len]);
        if self.buffer.len() >= Self::IN_MEMORY {
            self.spill().map_err(in_temporary_folder)?;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Holds any number of blobs, with little memory and few open files.
#[derive(Default)]
pub(crate) struct BlobStore {
    held: u64,
    file: Option<Arc<File>>,
}

impl BlobStore {
    /// The same bytes. Once a few megabytes are held, further blobs are moved to one temporary file.
    pub fn keep(&mut self, blob: &Blob) -> io::Result<Blob> {
        if self.held < Spool::IN_MEMORY as u64 {
            self.held += blob.len();
            return Ok(blob.clone());
        }
        self.append(blob).map_err(in_temporary_folder)
    }

    fn append(&mut self, blob: &Blob) -> io::Result<Blob> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?.into()),
        };
        let start = file.stream_position()?;
        blob.copy_to(file)?;
        Ok(Blob { store: Store::File(file.clone()), range: start..start + blob.len() })
    }
}

fn in_temporary_folder(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("writing to {}: {error}", std::env::temp_dir().display()))
}

/// The little-endian number of `width` bytes at `at`, or zero where `bytes` end first.
pub(crate) fn number(bytes: &[u8], at: usize, width: usize) -> u64 {
    let field = bytes.get(at..at + width).unwrap_or_default();
    field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Stores `value` where [`number`] finds it.
pub(crate) fn set_number(bytes: &mut [u8], at: usize, width: usize, value: u64) {
    bytes[at..at + width].copy_from_slice(&value.to_le_bytes()[..width]);
}
