//! Finds where a PTX module ends, among whatever follows it in a program, a script or a pickle.

use std::{io, ops::Range};

use memchr::{memchr, memmem};

use super::{Content, Parts, carve::Candidate, ptx};
use crate::{ImageKind, blob::CHUNK, coding::Packed, problem::Result, window::Window};

pub(super) fn recognize(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let Some(sm) = ptx::target(&at.bytes.read(0, Window::AHEAD)?) else { return Ok(None) };
    let mut text = Text { window: Window::new(&at.bytes), end: at.bytes.len(), has_code: false };
    let (sound, len) = text.measure()?;
    // This header may itself stand in a comment, and so make the real one look like part of a comment. The
    // search therefore resumes at the next `.version`, also inside this module.
    let next =
        text.window.find(1..sound.max(1), ptx::MAGIC.len(), |it| memmem::find(it, ptx::MAGIC))?;
    parts.budget.take_bytes(text.window.total)?;
    let is_first =
        at.start <= CHUNK as u64 && ptx::is_blank(&parts.file.read(0, at.start as usize)?);
    // Compilers hold headers with no code, to put before what they generate.
    if text.has_code || is_first {
        let range = if is_first { 0 } else { at.start }..at.start + len;
        let payload = Ok(Packed::plain(parts.file.slice(range.clone())));
        parts.add(None, range, Content::Image { kind: ImageKind::Ptx, sm: Some(sm), payload })?;
    }
    Ok(Some(next.unwrap_or(sound)))
}

struct Text {
    window: Window,
    end: u64,
    has_code: bool,
}

impl Text {
    /// How far the text is a list of whole statements, and how far it must be taken for the module.
    ///
    /// Where functions follow what we do not know as a statement, a compiler may know it. The
    /// module then takes in all up to a zero, so that no function is left out. It stops at the next
    /// module too if what follows closes a literal, or is not ASCII.
    fn measure(&mut self) -> io::Result<(u64, u64)> {
        let mut sound = 0;
        loop {
            sound = self.skip_blanks(sound)?;
            match self.statement_end(sound)? {
                Some(end) => sound = end,
                None => break,
            }
        }
        let rest = self.window.read(sound..self.end)?;
        let is_closed = sound > 0 && rest.starts_with(ptx::MAGIC)
            || matches!(rest, [b'"' | b'\'' | b'`' | b')' | 0x80.., ..]);
        let boundary = |bytes: &[u8]| {
            let text = &bytes[..memchr(0, bytes).unwrap_or(bytes.len())];
            let mut headers = memmem::find_iter(text, ptx::MAGIC);
            let header = headers.find(|&at| is_closed && ptx::after_version(&text[at..]).is_some());
            header.or((text.len() < bytes.len()).then_some(text.len()))
        };
        let rest = sound.max(1)..self.end;
        let limit = self.window.find(rest, 2 * ptx::MAGIC.len(), boundary)?.unwrap_or(self.end);
        let goes_on = self.defines_function(sound..limit)?;
        self.has_code = goes_on || self.defines_function(0..sound)?;
        Ok((sound, if goes_on || sound == 0 { limit } else { sound }))
    }

    fn defines_function(&mut self, range: Range<u64>) -> io::Result<bool> {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let find = |bytes: &[u8]| {
            [".entry", ".func"].iter().find_map(|directive| {
                let mut places = memmem::find_iter(bytes, directive.as_bytes());
                places.find(|at| bytes.get(at + directive.len()).is_some_and(|it| !is_in_name(it)))
            })
        };
        Ok(self.window.find(range, 8, find)?.is_some())
    }

    /// Skips white space, and comments that end.
    fn skip_blanks(&mut self, mut at: u64) -> io::Result<u64> {
        loop {
            at = self.window.skip(at..self.end, |byte| byte.is_ascii_whitespace())?;
            match self.window.read(at..self.end)? {
                [b'/', b'/', ..] => at = self.skip_to(at, b'\n')?,
                [b'/', b'*', ..] => {
                    let closing = |bytes: &[u8]| memmem::find(bytes, b"*/");
                    let Some(end) = self.window.find(at + 2..self.end, 2, closing)? else {
                        return Ok(at);
                    };
                    at = end + 2;
                }
                _ => return Ok(at),
            }
        }
    }

    /// The place of the next `stop`, end of line or zero.
    fn skip_to(&mut self, at: u64, stop: u8) -> io::Result<u64> {
        let find = |bytes: &[u8]| memchr::memchr3(stop, b'\n', 0, bytes);
        Ok(self.window.find(at..self.end, 1, find)?.unwrap_or(self.end))
    }

    /// The end of the statement of the top level at `start`, if a whole one of this module is there.
    fn statement_end(&mut self, start: u64) -> io::Result<Option<u64>> {
        let head = self.window.read(start..self.end)?;
        let is_next_module = start > 0 && head.starts_with(ptx::MAGIC);
        if is_next_module || !matches!(head, [b'.', b'a'..=b'z', ..] | [b';', ..]) {
            return Ok(None);
        }
        // This directive alone ends with no semicolon or brace, and may be a module's last.
        let is_file = head.starts_with(b".file");
        let (mut at, mut depth) = (start, 0_u64);
        loop {
            at = self.window.skip(at..self.end, |byte| !b"\0\"/;{}".contains(&byte))?;
            let Some(&byte) = self.window.read(at..self.end)?.first() else { return Ok(None) };
            at += 1;
            match byte {
                b'"' => {
                    let last = self.skip_to(at, b'"')? - 1;
                    // A compiler may take an escaped quote or a broken line otherwise than we would.
                    if !matches!(self.window.read(last..self.end)?, [byte, b'"', ..] if *byte != b'\\')
                    {
                        return Ok(None);
                    }
                    at = last + 2;
                    if is_file {
                        let is_in_numbers =
                            |byte: u8| b" \t,x".contains(&byte) || byte.is_ascii_digit();
                        return self.window.skip(at..self.end, is_in_numbers).map(Some);
                    }
                }
                b'/' if matches!(self.window.read(at..self.end)?, [b'/' | b'*', ..]) => {
                    match self.skip_blanks(at - 1)? {
                        end if end < at => return Ok(None),
                        end => at = end,
                    }
                }
                b'/' => {}
                b'{' => depth += 1,
                b'}' if depth > 1 => depth -= 1,
                b';' if depth > 0 => {}
                0 => return Ok(None),
                _ => return Ok(Some(at)),
            }
        }
    }
}
