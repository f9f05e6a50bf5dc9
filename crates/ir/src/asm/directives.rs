//! The directives that say which function and architecture the lines after them belong to.

use std::{
    fmt::{self, Write},
    ops::Range,
};

use sass_common::Sm;

use super::{
    line::number,
    mistake::{Hint, Mistake, Result},
    places::{escaped, unescaped},
};
use crate::{needs, text::span_in};

pub const VERSION: u64 = 1;
const DIRECTIVES: [&str; 7] =
    [".sass_version", ".target", ".function", ".namesake", ".original", ".shared", ".stack"];
/// It looks like a directive, and stands for an instruction.
pub const WORD: &str = ".word";

/// A hash that tells apart functions with the same name. It is too short to recover any code from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(u64);

impl Digest {
    /// The digest of a section's bytes.
    pub fn of(code: &[u8]) -> Self {
        Self(u64::from_be_bytes(blake3::hash(code).as_bytes().as_chunks().0[0]))
    }
}

/// What an [`Assembly`](super::Assembly) says of a function, beside its instructions.
#[derive(Clone, Debug)]
pub struct Header {
    /// Its symbol.
    pub name: String,
    /// Its architecture.
    pub sm: Sm,
    /// Which section of its name it is, where a cubin has [several](sass_cubin::Function::namesake).
    pub namesake: Option<usize>,
    /// The code that it was printed from.
    pub original: Option<Digest>,
    /// The attributes that give its shared memory and stack.
    pub(super) sizes: Vec<(&'static str, i64)>,
    /// Its `.function` line, and that line's number.
    pub(super) title: Range<usize>,
    pub(super) line: usize,
    /// All its lines, from that one on.
    pub(super) span: Range<usize>,
}

pub fn write_start(sm: Sm, out: &mut String) -> fmt::Result {
    writeln!(out, ".sass_version {VERSION}\n.target {sm}")
}

pub fn write_function(function: sass_cubin::Function, out: &mut String) -> fmt::Result {
    writeln!(out, ".function {}", escaped(function.name()))?;
    function.namesake().map_or(Ok(()), |number| writeln!(out, ".namesake {number}"))?;
    writeln!(out, ".original {:#018x}", Digest::of(function.code()).0)?;
    needs::sizes(function).try_for_each(|(it, bytes)| writeln!(out, "{} {bytes}", of_attribute(it)))
}

/// The directive for an attribute of the dialect: `.shared` for `sass.shared`.
pub fn of_attribute(attribute: &'static str) -> &'static str {
    attribute.trim_start_matches("sass")
}

/// The name and the value of a directive, if this trimmed line is one.
pub fn split(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('.')?;
    let (name, value) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
    (name != WORD && !name.contains(':')).then(|| (name, value.trim_start()))
}

/// The header of each function of a text that has no comments.
pub fn read(text: &str) -> Result<'_, Vec<Header>> {
    let (mut headers, mut sm) = (Vec::<Header>::new(), None);
    for (line, number_of_line) in text.lines().map(str::trim).zip(1..) {
        let span = span_in(text, line);
        match (split(line), headers.last_mut()) {
            _ if line.is_empty() => {}
            (Some((".sass_version", value)), _) if number(value, u64::MAX)? == VERSION => {}
            (Some((".sass_version", value)), _) => return Err(Mistake::OtherVersion.at(value)),
            (Some((".target", value)), _) => {
                sm = Some(value.parse().map_err(|cause| Mistake::Target(cause).at(value))?);
            }
            (Some((".function", name)), _) => headers.push(Header {
                name: unescaped(name).ok_or(Mistake::Expected("one name").at(name))?,
                sm: sm.ok_or(Mistake::NoTarget.at(line))?,
                namesake: None,
                original: None,
                sizes: Vec::new(),
                title: span.clone(),
                line: number_of_line,
                span,
            }),
            (Some((name, _)), _) if !DIRECTIVES.contains(&name) => {
                return Err(Mistake::UnknownDirective(Hint::new(name, &DIRECTIVES)).at(name));
            }
            (_, None) => return Err(Mistake::OutsideFunction.at(line)),
            (Some((name, value)), Some(header)) => header.set(name, value)?,
            (None, Some(header)) => header.span.end = span.end,
        }
    }
    if headers.is_empty() { Err(Mistake::NoFunction.at(&text[..0])) } else { Ok(headers) }
}

impl Header {
    fn set<'t>(&mut self, name: &str, value: &'t str) -> Result<'t, ()> {
        match name {
            ".namesake" => self.namesake = Some(number(value, u32::MAX.into())? as usize),
            ".original" => self.original = Some(Digest(number(value, u64::MAX)?)),
            _ => {
                let bytes = number(value, i64::MAX.cast_unsigned())?.cast_signed();
                let attribute = needs::attributes().find(|&it| of_attribute(it) == name);
                self.sizes.extend(attribute.map(|it| (it, bytes)));
            }
        }
        Ok(())
    }
}
