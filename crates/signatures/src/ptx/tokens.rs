//! Cuts PTX into tokens where ptxas does.
//!
//! As in ptxas, a string has no escapes and may span lines, only a line feed ends a `//` comment,
//! and comments do not nest. What ptxas might cut elsewhere is [`Class::Unreadable`].

use memchr::{memchr, memmem};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// An opcode, or the name of a register, label, variable or function.
    Name,
    /// A modifier or a directive. Its text has no dot.
    Dotted,
    Number,
    /// Its text has no quotes.
    String,
    Mark(u8),
    Unreadable,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub class: Class,
    pub text: &'a [u8],
    pub offset: usize,
}

pub(super) struct Tokens<'a> {
    module: &'a [u8],
    offset: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(module: &'a [u8]) -> Self {
        Self { module, offset: 0 }
    }

    /// The token of `len` bytes that starts here.
    #[inline]
    fn take(&mut self, class: Class, len: usize) -> Token<'a> {
        let offset = self.offset;
        self.offset += len;
        let text = match class {
            Class::Dotted => offset + 1..self.offset,
            Class::String => offset + 1..self.offset - 1,
            _ => offset..self.offset,
        };
        Token { class, text: &self.module[text], offset }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let rest = &self.module[self.offset..];
            let (class, len) = match rest {
                [] => return None,
                [b' ' | b'\t' | b'\n' | b'\r' | b'\x0c', ..] => {
                    self.offset += 1;
                    continue;
                }
                [b'/', b'/', ..] => {
                    self.offset += memchr(b'\n', rest).unwrap_or(rest.len());
                    continue;
                }
                [b'/', b'*', comment @ ..] => match memmem::find(comment, b"*/") {
                    Some(len) => {
                        self.offset += len + 4;
                        continue;
                    }
                    None => (Class::Unreadable, rest.len()),
                },
                [b'"', string @ ..] => match memchr(b'"', string) {
                    Some(len) => (Class::String, len + 2),
                    None => (Class::Unreadable, rest.len()),
                },
                [b'.', word @ ..] => (Class::Dotted, 1 + dotted_len(word)),
                [b'0'..=b'9', ..] => number(rest),
                [b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'%', name @ ..] => {
                    (Class::Name, 1 + name_len(name))
                }
                [b'#' | b'\\' | b'\'' | b'`', ..] => (Class::Unreadable, 1),
                [mark, ..] if mark.is_ascii_punctuation() => (Class::Mark(*mark), 1),
                _ => (Class::Unreadable, 1),
            };
            return Some(self.take(class, len));
        }
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn name_len(text: &[u8]) -> usize {
    text.iter().position(|&byte| !is_in_name(byte)).unwrap_or(text.len())
}

/// A modifier may have several parts, as in `.L2::cache_hint`.
fn dotted_len(text: &[u8]) -> usize {
    let mut len = name_len(text);
    while let Some(part) = text[len..].strip_prefix(b"::") {
        len += 2 + name_len(part);
    }
    len
}

/// ptxas reads `3membar` as two tokens, so a number must have no letters but its own.
fn number(text: &[u8]) -> (Class, usize) {
    let len = text.iter().take_while(|&&byte| is_in_name(byte) || byte == b'.').count();
    let is_whole = match text[..len].strip_suffix(b"U").unwrap_or(&text[..len]) {
        [b'0', b'x' | b'X' | b'f' | b'F' | b'd' | b'D' | b'b' | b'B', digits @ ..] => {
            digits.iter().all(u8::is_ascii_hexdigit)
        }
        digits => digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E')),
    };
    (if is_whole { Class::Number } else { Class::Unreadable }, len)
}
