//! Finds where a zlib or LZMA stream with unusual settings may start.
//!
//! These have no magic number to search for: `48 89` is a zlib header, and x86's commonest
//! instruction too. So each place is tested along with the bytes after it, first without branches,
//! which compilers vectorize, and then closely.

use crate::blob::number;

/// How many bytes the tests look at.
const HEAD: usize = 24;
type Head = [u8; HEAD];

/// How many places are tested at once.
const BLOCK: usize = 32;

/// The first place in `bytes`, before `end`, that passes the tests here and then `is_header`.
pub(super) fn find(bytes: &[u8], end: usize, is_header: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let passes = |&at: &usize| {
        bytes[at..].first_chunk().is_some_and(|head| {
            (may_be_zlib(head) && has_whole_code(head) || may_be_lzma(head) && is_like_lzma(head))
                && is_header(&bytes[at..])
        })
    };
    (0..end)
        .step_by(BLOCK)
        .filter(|&start| bytes[start..].first_chunk().is_none_or(any_may_pass))
        .find_map(|start| (start..end.min(start + BLOCK)).find(passes))
}

fn any_may_pass(block: &[u8; BLOCK + HEAD]) -> bool {
    let mut is_found = false;
    for at in 0..BLOCK {
        let head = block[at..].first_chunk().expect("a head follows the last place");
        is_found |= may_be_zlib(head) | may_be_lzma(head);
    }
    is_found
}

#[inline(always)]
fn may_be_zlib(head: &Head) -> bool {
    let (method, flags, block_type) = (head[0], head[1], head[2] & 6);
    // The two bytes must be a multiple of 31. This has their remainder, and fits in a byte.
    let sum = (method >> 2) + (flags >> 6 << 1) + (flags & 31);
    let is_header = (method & 0x8f == 8) & (flags & 0x20 == 0) & ((sum == 31) | (sum == 62));
    let is_stored = (block_type == 0) & (head[3] ^ head[5] == 0xff);
    // Nearly any bytes pass for fixed codes, so those cannot be told from x86's `mov`.
    let is_fixed = (block_type == 2) & ((method != 0x48) | (flags < 0x80));
    // One of 30 distance codes has at most 4 bits, and the header lists that length twelfth.
    let is_dynamic = (block_type == 4) & (head[4] & 1 == 1);
    is_header & (is_stored | is_fixed | is_dynamic)
}

/// Whether the Huffman code that a dynamic block starts with is complete, if the block is one.
fn has_whole_code(head: &Head) -> bool {
    let count = 4 + (number(head, 3, 2) >> 5 & 15);
    let lengths = (0..count).map(|index| number(head, 4, 8) >> (1 + 3 * index) & 7);
    head[2] & 6 != 4 || lengths.filter(|&it| it > 0).map(|it| 128 >> it).sum::<u32>() == 128
}

#[inline(always)]
fn may_be_lzma(head: &Head) -> bool {
    // The window's low byte and the range coder's first are zero. The size is small, or all ones.
    let is_header =
        (head[1] | head[13] | (head[10] ^ head[12]) == 0) & (head[2] | head[3] | head[4] != 0);
    // Tables of small numbers go on with zeros in a row, and compressed bytes do not.
    let is_dense =
        (head[16] | head[17] != 0) & (head[18] | head[19] != 0) & (head[20] | head[21] != 0);
    is_header & is_dense
}

fn is_like_lzma(head: &Head) -> bool {
    // As in xz, `lc + lp` is at most 4. More would take megabytes of tables for each try.
    let (lc, lp) = (head[0] % 9, head[0] / 9 % 5);
    lc + lp <= 4 && memchr::memchr_iter(0, &head[16..]).count() <= 2
}
