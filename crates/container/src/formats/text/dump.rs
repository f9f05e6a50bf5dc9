//! Hex dumps with an offset before each line, as `xxd` and `hexdump -C` write them.

use std::{
    io::{self, Write},
    ops::Range,
    sync::LazyLock,
};

use memchr::{memchr, memmem::Finder};

use super::{Run, SHORTEST, leading_number};
use crate::{Limits, blob::Spool, window::Window};

/// The offset of the first line.
const START: &[u8] = b"00000000";
/// `xxd` puts at most 256 bytes on a line.
const LONGEST_LINE: usize = 1100;

pub(super) fn next(window: &mut Window, mut text: Range<u64>) -> io::Result<Option<Run>> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(START));
    while let Some(start) = window.find(text.clone(), START.len(), |it| FINDER.find(it))? {
        let mut bytes = Spool::default();
        let end = read(window, start..text.end, &mut bytes)?;
        if bytes.len() >= SHORTEST as u64 {
            return Ok(Some(Run { range: start..end, readings: vec![bytes.finish()?] }));
        }
        text.start = end.max(start + START.len() as u64);
    }
    Ok(None)
}

/// Decodes the lines that `text` starts with, and returns their end.
fn read(window: &mut Window, mut text: Range<u64>, bytes: &mut Spool) -> io::Result<u64> {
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
            let Some((offset, columns)) = split(line) else { break };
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
            let pairs = columns.split(|&byte| byte == b' ').flat_map(|group| group.chunks(2));
            let values = pairs.map(|pair| leading_number(pair, 16, 2)).take_while(|it| it.1 == 2);
            (row, is_repeated) = (values.map(|(value, _)| value as u8).collect(), false);
        }
        text.start += len as u64;
    }
    // One line alone is plain hex.
    if bytes.len() > 0 {
        bytes.write_all(&row)?;
    }
    Ok(text.start)
}

/// A line's offset, and what follows it.
fn split(line: &[u8]) -> Option<(u64, &[u8])> {
    let (offset, len) = leading_number(line, 16, START.len());
    match &line[len..] {
        [b':' | b' ', columns @ ..] | columns @ [] if len == START.len() => {
            Some((offset as u64, columns))
        }
        _ => None,
    }
}
