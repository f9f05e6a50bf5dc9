//! Formats that hide their contents from a search, and that we have no reader for.

use super::{Content, LTO_IR_MAGIC, Parts, TILE_IR_MAGIC, carve::Candidate};
use crate::{
    blob::number,
    problem::{Problem, Result},
};

/// Tells a header from the bare magic number that a program which reads the format holds.
type Check = fn(&[u8]) -> bool;

/// Formats whose magic number is evidence enough where a file starts with it.
const ARCHIVES: [(&[u8], &str, Check); 7] = [
    (b"7z\xbc\xaf\x27\x1c", "7z", |head| matches!(head[6..], [0, 2..=4, ..])),
    (b"Rar!\x1a\x07", "RAR", is_rar),
    (b"LZIP\x01", "lzip", |head| (12..=29).contains(&(head[5] & 31)) && head[6] == 0),
    (b"\x89LZO\0\r\n\x1a\n", "lzop", |head| {
        matches!(head[9], 0x09..=0x11) && matches!(head[15], 1..=3)
    }),
    (b"\xff\x06\0\0sNaPpY", "Snappy", |head| {
        head[10] <= 1 && (5..1 << 17).contains(&number(head, 11, 3))
    }),
    (b"MSCF\0\0\0\0", "cabinet", |head| head[20..26] == [0, 0, 0, 0, 3, 1]),
    (b"LUKS\xba\xbe", "LUKS", is_luks),
];

/// Formats whose header is checked wherever it stands.
const CHECKED: [(&[u8], &str, Check); 7] = [
    // Where a file starts with one of these two, it is an image. Elsewhere its end is unknown.
    (LTO_IR_MAGIC, "LTO IR", |head| {
        matches!(head[4..], [1..=9, _, _, _, _, _, _, _, 24..=0xff, 0, ..])
    }),
    (TILE_IR_MAGIC, "Tile IR", |head| matches!(head[8..], [13..32, ..32, _, 0, ..])),
    (b"\xe2\xe1\xf5\xe0", "EROFS", is_erofs),
    // zisofs compresses each file of an ISO image by itself, and these start one.
    (b"\x37\xe4\x53\x96\xc9\xdb\xd6\x07", "compressed ISO", |head| {
        matches!(head[12..], [4, 15..=17, ..])
    }),
    (b"\xef\x22\x55\xa1\xbc\x1b\x95\xa0", "compressed ISO", |head| {
        matches!(head[9..], [6, _, 15..=20, ..])
    }),
    (b"CISO", "compressed ISO", is_cso),
    (b"ZISO", "compressed ISO", is_cso),
];

/// Formats that have nothing to check, and so count only where a file starts with them.
const UNCHECKED: [(&[u8], &str); 3] = [
    (b"\x1f\x9d\x90", "compress (.Z)"),
    (b"!<thin>\n", "thin archive"),
    (b"sqsh", "big-endian SquashFS"),
];

fn is_rar(head: &[u8]) -> bool {
    // The first block is the archive's own, in versions 4 and 5.
    matches!(head[6..], [0, _, _, 0x73, _, _, 13, 0, ..] | [1, 0, _, _, _, _, 3..=0x7f, 1 | 4, ..])
}

/// What an encrypted Apptainer image holds in place of its SquashFS.
fn is_luks(head: &[u8]) -> bool {
    matches!(head[6..], [0, 1, b'a'..=b'z', ..] | [0, 2, 0, 0, 0, 0, 0, _, _, 0, ..])
}

fn is_erofs(head: &[u8]) -> bool {
    let [block_bits, inodes, nanoseconds, blocks] =
        [(12, 1), (16, 8), (32, 4), (36, 4)].map(|(at, width)| number(head, at, width));
    (9..=16).contains(&block_bits) && inodes < 1 << 32 && nanoseconds < 1_000_000_000 && blocks > 0
}

fn is_cso(head: &[u8]) -> bool {
    let block = number(head, 16, 4);
    matches!(number(head, 4, 4), 0 | 24)
        && block >= 2048
        && block.is_power_of_two()
        && head[20] <= 2
}

pub(super) fn magics() -> impl Iterator<Item = &'static [u8]> {
    ARCHIVES.iter().chain(&CHECKED).map(|(magic, ..)| *magic)
}

pub(super) fn content(format: &str) -> Content {
    Content::Unread(Problem::Unsupported(format!("the {format} format cannot be opened")))
}

/// The format that a file with this `head` is in.
pub(super) fn of_file(head: &[u8]) -> Option<&'static str> {
    let mut formats = ARCHIVES.iter().map(|&(magic, format, _)| (magic, format)).chain(UNCHECKED);
    formats.find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| format)
}

/// Reports the format and skips no bytes, since some of its files may be stored uncompressed.
pub(super) fn recognize(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let mut head = [0; 40];
    at.bytes.read_into(&mut head, 0)?;
    let mut formats = ARCHIVES.iter().chain(&CHECKED);
    match formats.find(|(magic, _, check)| head.starts_with(magic) && check(&head)) {
        Some((_, format, _)) => at.add(parts, 0, content(format)),
        None => Ok(None),
    }
}
