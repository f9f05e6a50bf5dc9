//! Bounds-checked reads of little-endian data.
//!
//! `byteorder` panics on a short slice, so the bounds are checked here first.

use std::cell::Cell;

use byteorder::{ByteOrder, LittleEndian};
use object::pod::{self, Pod};

pub(crate) const LE: object::LittleEndian = object::LittleEndian;

/// The `len` bytes at `offset`. `object`'s `ReadRef` would let an empty section lie outside the file.
pub(crate) fn slice(bytes: &[u8], offset: u64, len: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(len).ok()?)
}

/// The whole records at the start of `bytes`.
pub(crate) fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

/// All `parsed` records, or the first error. `collect` would not know their number, and would copy
/// a table of thousands again each time that it doubles.
pub(crate) fn collect_exact<T, E>(
    mut parsed: impl ExactSizeIterator<Item = Result<T, E>>,
) -> Result<Vec<T>, E> {
    let mut all = Vec::with_capacity(parsed.len());
    parsed.try_for_each(|record| record.map(|it| all.push(it))).map(|()| all)
}

/// The whole 32-bit words at the start of `bytes`.
pub(crate) fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u32> + Clone + '_ {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

/// The unsigned number of `width` bytes, from one to eight, at `offset`.
pub(crate) fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    Some(LittleEndian::read_uint(bytes.get(offset..)?.get(..width)?, width))
}

/// Stores the low `width` bytes of `value` at `offset`, if they fit in `bytes`.
pub(crate) fn put(bytes: &mut [u8], offset: usize, width: usize, value: u64) {
    if let Some(field) = bytes.get_mut(offset..).and_then(|rest| rest.get_mut(..width)) {
        field.copy_from_slice(&value.to_le_bytes()[..width]);
    }
}

/// A table of names that end in a zero byte.
pub(crate) struct Names<'data> {
    table: &'data [u8],
    /// The table, if all of it is UTF-8. One check of it is quicker than one of each name.
    text: Option<&'data str>,
    /// How many more bytes of names may be read. Names may share their tails, so without a limit their
    /// total length could be quadratic in the table's.
    allowance: Cell<usize>,
}

impl<'data> Names<'data> {
    const MOST_SHARING: usize = 32;

    pub fn new(table: &'data [u8]) -> Self {
        let allowance = Cell::new(table.len() * Self::MOST_SHARING + (1 << 24));
        Self { table, text: str::from_utf8(table).ok(), allowance }
    }

    pub fn get(&self, offset: u32) -> Result<&'data str, &'static str> {
        if offset == 0 {
            return Ok("");
        }
        let rest = self.table.get(offset as usize..).ok_or("its name is outside the table")?;
        let len = memchr::memchr(0, rest).ok_or("its name has no end")?;
        let left = self.allowance.get().checked_sub(len);
        self.allowance.set(left.ok_or("the names are far longer than the table that holds them")?);
        let checked = self.text.and_then(|text| text.get(offset as usize..)?.get(..len));
        checked.or_else(|| str::from_utf8(&rest[..len]).ok()).ok_or("its name is not UTF-8")
    }
}
