//! Global memory: buffers with wide gaps between them, and the windows of the other memories.

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::Arc,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use sass_common::{counted, printable};

/// The generic addresses of shared and of local memory start here, and so do those of code.
pub(crate) const SHARED_WINDOW: u64 = 0x0100_0000_0000;
pub(crate) const LOCAL_WINDOW: u64 = 0x0200_0000_0000;
pub(crate) const CODE: u64 = 0x0300_0000_0000;
/// The size of the shared window, and of the local one.
pub(crate) const WINDOW: u64 = 1 << 24;
const FIRST_BUFFER: u64 = 0x1000_0000_0000;
/// The least distance between buffers. No 32-bit index into an array of words leads across it.
const GAP: u64 = 1 << 35;

/// The global memory of a GPU. It outlasts a launch.
#[derive(Debug, Default)]
pub struct Device {
    buffers: BTreeMap<u64, Buffer>,
    /// No address is given out twice, so a pointer to a buffer that is gone stays bad.
    given_out: u64,
    pub(crate) heap_bytes: u64,
}

#[derive(Debug)]
pub(crate) struct Buffer {
    name: String,
    pub address: u64,
    pub len: u64,
    /// Atomic, so that a race in the kernel is not undefined behaviour in the emulator.
    pub words: Words,
    pub kind: BufferKind,
}

#[derive(Debug)]
pub(crate) enum Words {
    Owned(Arc<[AtomicU32]>),
    Mapped(&'static [AtomicU32]),
}

impl Deref for Words {
    type Target = [AtomicU32];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU32] {
        match self {
            Self::Owned(words) => words,
            Self::Mapped(words) => words,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BufferKind {
    Plain,
    ReadOnly,
    /// From the kernel's own `malloc`.
    HeapObject,
}

impl Device {
    /// Adds a buffer that holds `bytes`, and returns its address. Messages call it `name`.
    pub fn allocate(&mut self, name: impl Into<String>, bytes: &[u8]) -> u64 {
        let address = self.add(name.into(), bytes.len() as u64, BufferKind::Plain);
        self.fill(address, bytes);
        address
    }

    /// Adds a buffer of `len` zeros, and returns its address.
    pub fn allocate_zeroed(&mut self, name: impl Into<String>, len: u64) -> u64 {
        self.add(name.into(), len, BufferKind::Plain)
    }

    /// Makes the caller's own `words` a buffer at `address`, which must be a multiple of 32. The
    /// other buffers get addresses from 2⁴⁴ up, 64 GiB apart, so leave room for them.
    pub fn map(&mut self, name: impl Into<String>, address: u64, words: &'static [AtomicU32]) {
        let (name, len, kind) = (name.into(), size_of_val(words) as u64, BufferKind::Plain);
        self.buffers
            .insert(address, Buffer { name, address, len, words: Words::Mapped(words), kind });
    }

    /// As [`map`](Self::map), for words that the device keeps alive.
    pub fn share(&mut self, name: impl Into<String>, address: u64, words: Arc<[AtomicU32]>) {
        let (name, len, kind) = (name.into(), size_of_val(&*words) as u64, BufferKind::Plain);
        self.buffers
            .insert(address, Buffer { name, address, len, words: Words::Owned(words), kind });
    }

    /// The bytes of the buffer that starts at `address`.
    pub fn contents(&self, address: u64) -> Option<Vec<u8>> {
        let buffer = self.buffers.get(&address)?;
        let bytes = buffer.words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
        Some(bytes.take(buffer.len as usize).collect())
    }

    pub(crate) fn add(&mut self, name: String, len: u64, kind: BufferKind) -> u64 {
        let address = FIRST_BUFFER.wrapping_add(self.given_out);
        self.given_out = self.given_out.wrapping_add(len.next_multiple_of(GAP) + GAP);
        let words = Words::Owned((0..len.div_ceil(4)).map(|_| AtomicU32::new(0)).collect());
        self.buffers.insert(address, Buffer { name, address, len, words, kind });
        address
    }

    /// Puts as much of `bytes` as fits at the start of the buffer at `address`.
    pub fn fill(&mut self, address: u64, bytes: &[u8]) {
        let words = self.buffers.get(&address).into_iter().flat_map(|it| it.words.iter());
        for (word, bytes) in words.zip(bytes.chunks(4)) {
            word.store(word_of(bytes), Relaxed);
        }
    }

    /// Removes the buffer that starts at `address`, if it is of this kind, and returns its length.
    pub(crate) fn remove(&mut self, address: u64, kind: BufferKind) -> Option<u64> {
        self.buffers.get(&address).filter(|buffer| buffer.kind == kind)?;
        self.buffers.remove(&address).map(|buffer| buffer.len)
    }

    /// The buffer that holds all of so many bytes at `address`.
    pub(crate) fn holding(&self, address: u64, bytes: u32) -> Option<&Buffer> {
        let (_, buffer) = self.buffers.range(..=address).next_back()?;
        buffer.holds(address, bytes).then_some(buffer)
    }

    /// Where an access that no buffer holds lies, as the end of a sentence.
    pub(crate) fn describe_miss(&self, address: u64) -> String {
        let nearby = address.saturating_sub(GAP / 2)..=address.saturating_add(GAP / 2);
        let before = self.buffers.range(..=address).next_back();
        let before = before.filter(|(start, buffer)| **start + buffer.len >= *nearby.start());
        match before.or_else(|| self.buffers.range(nearby).next()).map(|(_, buffer)| buffer) {
            Some(buffer) => {
                let offset = address.wrapping_sub(buffer.address).cast_signed();
                format!("is outside {}: its offset is {offset}", buffer.title())
            }
            None => "is in no buffer".into(),
        }
    }
}

impl Buffer {
    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u32) -> bool {
        let offset = address.wrapping_sub(self.address);
        offset < self.len && u64::from(bytes) <= self.len - offset
    }

    pub fn title(&self) -> String {
        format!("{}, which has {}", printable(&self.name), counted(self.len as usize, "byte"))
    }
}

/// The word whose lowest bytes are these, of which there are at most four.
pub(crate) fn word_of(bytes: &[u8]) -> u32 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))
}
