//! Hex dumps with an offset before each line, as `xxd`, `hexdump` and `od` write them.

use std::{
    io::{self, Write},
    ops::Range,
    sync::LazyLock,
};

use memchr::{memchr, memmem::Finder};

use super::{Run, SHORTEST, leading_number};
use crate::{Limits, blob::Spool, window::Window};

/// The offset of the first line, at its shortest.
const START: &[u8] = b"000000";
/// `xxd` puts at most 256 bytes on a line.
const LONGEST_LINE: usize = 1100;

pub(super) fn next(window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Run>> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(START));
    while let Some(start) = window.find(text.clone(), START.len(), |it| FINDER.find(it))? {
        text.start = window.skip(start..text.end, |byte| byte == b'0')?;
        let ([b':', b' ', columns @ ..] | [b' ', columns @ ..]) = window.read(text.clone())? else {
            continue;
        };
        // `hexdump` and `xxd -e` write little-endian words, which look like `xxd`'s groups.
        let has_words = leading_number(columns.trim_ascii_start(), 16, 4).1 == 4;
        for radix in [16, 10, 8] {
            let layout = Layout { digits: (text.start - start) as usize, radix, is_swapped: false };
            let (bytes, end) = read(window, start..text.end, layout)?;
            if bytes.len() >= SHORTEST as u64 {
                let mut readings = vec![bytes.finish()?];
                if has_words {
                    let layout = Layout { is_swapped: true, ..layout };
                    readings.push(read(window, start..end, layout)?.0.finish()?);
                }
                return Ok(Some(Run { range: start..end, readings }));
            }
        }
    }
    Ok(None)
}

#[derive(Clone, Copy)]
struct Layout {
    /// How many digits an offset has at the least.
    digits: usize,
    /// The base of the offsets.
    radix: u32,
    /// Whether each group has its last byte first.
    is_swapped: bool,
}

/// The bytes of the lines that `text` starts with, and their end.
fn read(window: &mut Window, mut text: Range<u64>, layout: Layout) -> io::Result<(Spool, u64)> {
    let mut bytes = Spool::default();
    // The column of characters may pass for more digits, so the next offset says how many count.
    let (mut row, mut is_repeated) = (Vec::new(), false);
    loop {
        let rest = window.read(text.clone())?;
        let rest = &rest[..rest.len().min(LONGEST_LINE)];
        let len = memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        let line = rest[..len].trim_ascii();
        if line == b"*" && !is_repeated && row.len() >= 16 {
            // The line before stands for all up to the next offset.
            is_repeated = true;
            row.truncate(16);
        } else {
            let Some((offset, columns)) = split(line, layout) else { break };
            let most = if is_repeated {
                Limits::IMAGE.saturating_sub(bytes.len())
            } else {
                row.len() as u64
            };
            let Some(count) = offset.checked_sub(bytes.len()).filter(|&it| it <= most) else {
                break;
            };
            for done in (0..count).step_by(row.len().max(1)) {
                bytes.write_all(&row[..row.len().min((count - done) as usize)])?;
            }
            (row, is_repeated) = (values(columns, layout), false);
        }
        text.start += len as u64;
    }
    // A single line is no dump. It is left to the reader of plain hex.
    if bytes.len() > 0 {
        bytes.write_all(&row)?;
    }
    Ok((bytes, text.start))
}

/// The bytes of the groups of digits that `columns` starts with.
fn values(columns: &[u8], layout: Layout) -> Vec<u8> {
    let is_hex =
        |group: &&[u8]| group.len().is_multiple_of(2) && group.iter().all(u8::is_ascii_hexdigit);
    let mut row = Vec::new();
    for group in columns.split(|&byte| byte == b' ').take_while(is_hex) {
        let start = row.len();
        row.extend(group.chunks(2).map(|pair| leading_number(pair, 16, 2).0 as u8));
        if layout.is_swapped {
            row[start..].reverse();
        }
    }
    row
}

/// A line's offset, and what follows it.
fn split(line: &[u8], layout: Layout) -> Option<(u64, &[u8])> {
    let (offset, len) = leading_number(line, layout.radix, 16);
    match &line[len..] {
        [b':' | b' ', columns @ ..] | columns @ [] if len >= layout.digits => {
            Some((offset as u64, columns))
        }
        _ => None,
    }
}
