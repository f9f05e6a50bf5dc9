//! Finds where an image ends, since the load calls take a pointer and no size.

use std::{ffi::CStr, iter};

use crate::{
    protocol::{LONGEST_FIELD, TILE_IR_MAGIC},
    system::readable,
};

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const FATBIN_MAGIC: u32 = 0xba55_ed50;
const ELF_MAGIC: u32 = u32::from_le_bytes(*b"\x7fELF");

/// What the runtime passes in place of a fatbin.
#[repr(C)]
#[derive(Clone, Copy)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: *const u8,
    /// In version 2, a null-terminated list of relocatable fatbins.
    prelinked: *const *const u8,
}

/// An image as the program gave it.
pub struct Given<'a> {
    pub bytes: &'a [u8],
    pub prelinked: Vec<&'a [u8]>,
    pub wrapped: bool,
}

impl<'a> Given<'a> {
    pub fn bare(bytes: &'a [u8]) -> Self {
        Self { bytes, prelinked: Vec::new(), wrapped: false }
    }

    /// The image at `start`, or None if it claims memory that cannot be read.
    ///
    /// # Safety
    /// `start` is the argument of a load call that has not yet returned.
    pub unsafe fn at(start: *const u8) -> Option<Self> {
        // SAFETY: the caller's promise covers what the image points to. The wrapper is read only
        // once its memory proved readable.
        unsafe {
            if magic(start)? != WRAPPER_MAGIC {
                return extent(start).map(Self::bare);
            }
            let wrapper = readable(start, size_of::<Wrapper>())?;
            let wrapper = wrapper.as_ptr().cast::<Wrapper>().read_unaligned();
            let mut prelinked = Vec::new();
            while wrapper.version == 2 && !wrapper.prelinked.is_null() {
                let item = wrapper.prelinked.wrapping_add(prelinked.len());
                match number(readable(item.cast(), 8)?, 0, 8) {
                    0 => break,
                    // One that cannot be read fails in the linker, if it is needed at all.
                    address => prelinked.push(extent(address as *const u8).unwrap_or_default()),
                }
            }
            Some(Self { bytes: extent(wrapper.fatbin)?, prelinked, wrapped: true })
        }
    }
}

/// The little-endian number of `size` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// # Safety
/// As for [`Given::at`].
unsafe fn magic(start: *const u8) -> Option<u32> {
    // SAFETY: passed on. Text may be shorter than a magic number.
    unsafe {
        readable(start, 1)?;
        Some(readable(start, 4).map_or(0, |bytes| number(bytes, 0, 4) as u32))
    }
}

/// # Safety
/// As for [`Given::at`].
unsafe fn extent<'a>(start: *const u8) -> Option<&'a [u8]> {
    let read = |offset: u64, size: u64| {
        offset.checked_add(size).filter(|&end| end <= LONGEST_FIELD)?;
        // SAFETY: passed on.
        unsafe { readable(start.wrapping_add(offset as usize), size as usize) }
    };
    // SAFETY: passed on.
    match unsafe { magic(start) }? {
        FATBIN_MAGIC => read(0, fatbin_size(read)?),
        ELF_MAGIC => read(0, elf_size(read)?),
        _ if read(0, TILE_IR_MAGIC.len() as u64) == Some(TILE_IR_MAGIC) => {
            read(0, tile_ir_size(read)?)
        }
        // SAFETY: the driver takes anything else for PTX, which the program must terminate.
        _ => Some(unsafe { CStr::from_ptr(start.cast()) }.to_bytes()),
    }
}

/// The size that a fatbin declares. If that cannot be read, the size of its whole entries, since a
/// match in those still counts.
fn fatbin_size<'a>(read: impl Fn(u64, u64) -> Option<&'a [u8]>) -> Option<u64> {
    const ENTRY_VERSION: u64 = 0x101;
    let header = read(0, 16)?;
    let header_size = number(header, 6, 2);
    let declared = header_size.saturating_add(number(header, 8, 8));
    if read(0, declared).is_some() {
        return Some(declared);
    }
    let after_entry = |&start: &u64| {
        let entry = read(start, 16).filter(|entry| number(entry, 2, 2) == ENTRY_VERSION)?;
        let size = number(entry, 4, 4).checked_add(number(entry, 8, 8)).filter(|&it| it > 0)?;
        read(start, size).map(|_| start + size)
    };
    iter::successors(Some(header_size), after_entry).last()
}

/// Tile IR is a header, sections and a zero byte. A section is an id, its length, perhaps an
/// alignment with padding up to that, and its data. The numbers are in LEB128.
fn tile_ir_size<'a>(read: impl Fn(u64, u64) -> Option<&'a [u8]>) -> Option<u64> {
    const HEADER: u64 = 12;
    const IS_ALIGNED: u8 = 0x80;
    let byte = |offset: &mut u64| {
        let byte = read(*offset, 1)?[0];
        *offset += 1;
        Some(byte)
    };
    let leb128 = |offset: &mut u64| {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = byte(offset)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    };
    let mut offset = HEADER;
    while let id @ 1.. = byte(&mut offset)? {
        let length = leb128(&mut offset)?;
        let alignment = if id & IS_ALIGNED == 0 { 1 } else { leb128(&mut offset)? };
        offset = offset.checked_next_multiple_of(alignment)?.checked_add(length)?;
    }
    Some(offset)
}

/// The furthest byte that a 64-bit ELF file's headers, sections or segments reach.
fn elf_size<'a>(read: impl Fn(u64, u64) -> Option<&'a [u8]>) -> Option<u64> {
    const HEADER: u64 = 64;
    const SECTION: u64 = 64;
    const SEGMENT: u64 = 56;
    // SHT_NOBITS, and NVIDIA's kinds for global, local, shared and reserved shared memory, which
    // relocatable cubins use: their size is one in the GPU's memory.
    const WITHOUT_BYTES: [u64; 5] = [8, 0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];

    let header = read(0, HEADER)?;
    let (segments_at, sections_at) = (number(header, 0x20, 8), number(header, 0x28, 8));
    let section_count = match number(header, 0x3c, 2) {
        0 if sections_at != 0 => number(read(sections_at, SECTION)?, 0x20, 8),
        count => count,
    };
    let sections = read(sections_at, section_count.checked_mul(SECTION)?)?;
    let segments = read(segments_at, number(header, 0x38, 2) * SEGMENT)?;
    let tables = [(sections_at, sections.len() as u64), (segments_at, segments.len() as u64)];
    let sections = (sections.chunks(SECTION as usize).skip(1))
        .filter(|section| !WITHOUT_BYTES.contains(&number(section, 4, 4)))
        .map(|section| (number(section, 0x18, 8), number(section, 0x20, 8)));
    let segments = (segments.chunks(SEGMENT as usize))
        .map(|segment| (number(segment, 8, 8), number(segment, 0x20, 8)));
    let pieces = tables.into_iter().chain(sections).chain(segments);
    pieces
        .filter(|&(_, size)| size != 0)
        .try_fold(HEADER, |end, (offset, size)| Some(end.max(offset.checked_add(size)?)))
}

/// An image from the command, in memory that the program does not know of.
pub struct Staged {
    bytes: Vec<u8>,
    wrapper: Option<Box<Wrapper>>,
}

// SAFETY: the wrapper points only into `bytes`, and neither changes after construction.
unsafe impl Send for Staged {}
// SAFETY: as above.
unsafe impl Sync for Staged {}

impl Staged {
    /// Stages `bytes`; a fatbin goes in a wrapper if the program's was `wrapped`.
    pub fn new(mut bytes: Vec<u8>, wrapped: bool) -> Self {
        // Text needs a terminator, and some cubins end a byte short of what they declare.
        bytes.extend([0; 8]);
        let wrapper = (wrapped && bytes.starts_with(&FATBIN_MAGIC.to_le_bytes())).then(|| {
            let (fatbin, prelinked) = (bytes.as_ptr(), std::ptr::null());
            Box::new(Wrapper { magic: WRAPPER_MAGIC, version: 1, fatbin, prelinked })
        });
        Self { bytes, wrapper }
    }

    /// What the driver is given.
    pub fn as_ptr(&self) -> *const u8 {
        self.wrapper.as_deref().map_or(self.bytes.as_ptr(), |it| std::ptr::from_ref(it).cast())
    }
}
