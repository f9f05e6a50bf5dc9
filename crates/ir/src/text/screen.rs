//! A look at the text before MLIR's parser, which trusts its input: it recurses without a limit,
//! and allocates for whatever number it is given.

use std::ops::Range;

use sass_common::{Diagnostic, Sm, Source};

/// About how much text one op takes.
pub const BYTES_PER_OP: usize = 128;

const DEEPEST: usize = 32;
/// More results than any op has registers for.
const MOST_RESULTS: u32 = 1024;
/// A word has 32 hexadecimal digits.
const LONGEST_NUMBER: usize = 64;
/// An alias nests others without any bracket. `mlir-opt` writes two levels, for locations.
const DEEPEST_ALIAS: usize = 16;
/// Attributes that the dialect has no use for, and that recurse or allocate without brackets.
const FOREIGN: [&str; 6] =
    ["affine_map", "affine_set", "dense", "dense_resource", "sparse", "opaque"];

/// What a text names, each thing where it first does.
#[derive(Default)]
pub struct Names {
    pub targets: Vec<(Range<usize>, Sm)>,
    /// The words that start with `sass.`, without their modifiers.
    pub ops: Vec<Range<usize>>,
}

/// Checks that the text is safe to parse, and returns what it names.
pub fn names(source: &Source) -> Result<Names, Diagnostic> {
    let text = source.text.as_str();
    if let Some(at) = text.find('\0') {
        return Err(source.error(at..at + 1, "this is not text; MLIR's bytecode is not read"));
    }
    let mut screen = Screen::default();
    for span in tokens(text) {
        screen.see(text, span.clone()).map_err(|cause| source.error(span, cause))?;
    }
    Ok(screen.names)
}

#[derive(Default)]
struct Screen<'a> {
    depth: usize,
    previous: [&'a str; 2],
    names: Names,
    ops: rustc_hash::FxHashSet<&'a str>,
    /// How deep each alias reaches through others, and the one being defined.
    aliases: rustc_hash::FxHashMap<&'a str, usize>,
    defining: Option<&'a str>,
}

impl<'a> Screen<'a> {
    fn see(&mut self, text: &'a str, span: Range<usize>) -> Result<(), String> {
        let token = &text[span.clone()];
        let starts_op =
            matches!(token.trim_matches('"'), "module" | "builtin.module" | "sass.func");
        self.defining.take_if(|_| starts_op && self.depth == 0 && self.previous[1] != "=");
        self.see_op(text, token.trim_matches('"'));
        match token.as_bytes() {
            b"(" | b"[" | b"{" | b"<" => self.depth += 1,
            b")" | b"]" | b"}" | b">" => self.depth = self.depth.saturating_sub(1),
            [b'"', .., b'"'] if matches!(self.previous, [_, "for"] | ["sm", "="]) => {
                let sm = token.trim_matches('"').parse().map_err(|cause| format!("{cause}"))?;
                if self.names.targets.iter().all(|(_, seen)| *seen != sm) {
                    self.names.targets.push((span, sm));
                }
            }
            [b'#', b'0'..=b'9', ..]
                if !token[1..].parse().is_ok_and(|it: u32| it < MOST_RESULTS) =>
            {
                return Err("no op has so many results".into());
            }
            [b'#' | b'!', ..] if !token.starts_with("!sass.") => {
                self.see_alias(token, &text[span.end..])?
            }
            [b'0'..=b'9', ..] if token.len() > LONGEST_NUMBER => {
                return Err("this number is too long".into());
            }
            [b'i' | b's' | b'u', ..] if is_wide_integer_type(token) => {
                return Err("this type is too wide".into());
            }
            _ if FOREIGN.contains(&token) => return Err(format!("the dialect has no {token}")),
            _ => {}
        }
        self.previous = [self.previous[1], token];
        if self.depth > DEEPEST {
            Err(format!("brackets nest deeper than {DEEPEST}"))
        } else {
            Ok(())
        }
    }

    fn see_op(&mut self, text: &str, word: &'a str) {
        let Some(rest) = word.strip_prefix("sass.") else { return };
        let name = &word[..word.len() - rest.len() + rest.find('.').unwrap_or(rest.len())];
        if self.ops.insert(name) {
            self.names.ops.push(super::span_in(text, name));
        }
    }

    fn see_alias(&mut self, name: &'a str, rest: &str) -> Result<(), String> {
        if self.depth == 0 && rest.trim_start().starts_with('=') {
            self.defining = Some(name);
            self.aliases.insert(name, 0);
        } else if let (Some(outer), Some(&inner)) = (self.defining, self.aliases.get(name)) {
            // Weights add up, since an alias that is used twice doubles what a message prints.
            let weight = self.aliases.entry(outer).or_default();
            *weight += inner + 1;
            if *weight > DEEPEST_ALIAS {
                return Err("aliases nest too deeply".into());
            }
        }
        Ok(())
    }
}

fn is_wide_integer_type(token: &str) -> bool {
    let digits = token.trim_start_matches(['s', 'u']).strip_prefix('i').unwrap_or_default();
    digits.len() > 3 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Splits as MLIR's lexer does, as far as the checks need. Comments are left out.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$.".contains(byte);
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (at, bytes.get(at + 1..)?);
            let until =
                |is_end: &dyn Fn(&u8) -> bool| rest.iter().position(is_end).unwrap_or(rest.len());
            at += 1 + match (bytes[start], rest.first()) {
                (b'/', Some(b'/')) => until(&|&byte| byte == b'\n'),
                (b'-', Some(b'>')) => 1,
                (b'"', _) => rest_of_string(rest),
                (b'#' | b'!' | b'%' | b'^' | b'@', _) => until(&|byte| !is_word(byte)),
                (first, _) if is_word(&first) => until(&|byte| !is_word(byte)),
                (0x80.., _) => until(&|&byte| byte < 0x80),
                _ => 0,
            };
            if !bytes[start].is_ascii_whitespace() && !bytes[start..].starts_with(b"//") {
                return Some(start..at);
            }
        }
    })
}

/// The number of bytes up to and with the closing quote.
fn rest_of_string(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

/// The text with spaces in place of each `loc(…)` that follows an op or an argument.
pub fn without_locations(text: &str) -> String {
    let mut plain = text.as_bytes().to_vec();
    let (mut start, mut depth, mut previous) = (None, 0, "");
    for span in tokens(text) {
        let token = &text[span.clone()];
        match (token, start) {
            ("loc", None) if previous != "=" => (start, depth) = (Some(span.start), 0),
            ("(", Some(_)) => depth += 1,
            (")", Some(first)) if depth <= 1 => {
                plain[first..span.end]
                    .iter_mut()
                    .filter(|it| **it != b'\n')
                    .for_each(|it| *it = b' ');
                start = None;
            }
            (")", Some(_)) => depth -= 1,
            _ => {}
        }
        previous = token;
    }
    String::from_utf8_lossy(&plain).into_owned()
}

/// The token at a line and column, both from one; or the start of the text.
pub fn span(text: &str, position: Option<(usize, usize)>) -> Range<usize> {
    let (line, column) = position.unwrap_or((1, 1));
    let before: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let start = text.floor_char_boundary(before + column.saturating_sub(1));
    let rest = text[start..].lines().next().unwrap_or_default();
    start..start + tokens(rest).next().map_or(0, |token| token.end)
}
