//! Translates between NVIDIA's operand syntax and one that MLIR can lex.
//!
//! | NVIDIA | dialect |
//! | --- | --- |
//! | `@!P0` | `guard(not %p)` |
//! | `R2`, where it is a pair | `(%lo, %hi)` |
//! | `R2.H0_H0` | `%x<H0_H0>` |
//! | `!P0`, `~R2` | `not %p`, `inv %x` |
//! | anything else that is no token, such as `{` | the same in quotes |

use std::fmt::Write;

use sass_isa::{Guard, Joint, Register, RegisterFile, Value};

use super::{Reference, Shape};
use crate::{Error, Result};

/// Stands for operands while the text is parsed. No architecture has this register.
pub const HOLE: Register = Register::new(RegisterFile::Uniform, 254);

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Splits the word at the start off `text`.
fn word(text: &str, is_part: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !is_part(letter)).unwrap_or(text.len()))
}

pub fn write(shape: &Shape) -> String {
    let mut text = String::new();
    let guard = shape.instruction.guard;
    if !guard.is_always() {
        text += if guard.negated { "guard(not " } else { "guard(" };
        match guard.predicate.is_constant() {
            true => text += &guard.predicate.to_string(),
            false => text += "%",
        }
        text += ") ";
    }
    let sources = shape.sources();
    for (index, term) in sources.iter().enumerate() {
        text += match term.joint {
            _ if index == 0 => "",
            Joint::Comma => ", ",
            Joint::Space => " ",
            Joint::Plus => "+",
            Joint::Bracket => "",
        };
        write_marks(&mut text, &term.prefix);
        match (term.value, Shape::width(term), shape.reference) {
            (.., Reference::Label(place)) if index + 1 == sources.len() => {
                text += &format!("@L{:x}", place.0);
            }
            (_, 1, _) => text += "%",
            (_, width @ 2.., _) => write_group(&mut text, "(", width),
            (Value::Name(name), ..) if !name.starts_with(char::is_alphabetic) => {
                write_marks(&mut text, &name);
            }
            (value, ..) => write_value(&mut text, value),
        }
        write_marks(&mut text, &term.suffix);
    }
    text.truncate(text.trim_end().len());
    write_group(&mut text, " with(", shape.with);
    write_group(&mut text, " else(", shape.otherwise);
    text.trim_start().to_owned()
}

fn write_group(text: &mut String, opening: &str, count: usize) {
    if count > 0 {
        *text += opening;
        text.extend(std::iter::repeat_n("%, ", count - 1).chain(["%)"]));
    }
}

fn write_value(text: &mut String, value: Value) {
    let printed = format!("{value:#}");
    match printed.trim() {
        plain if plain.chars().all(|it| is_word(it) || ".+-()".contains(it)) => *text += plain,
        odd => write_marks(text, odd),
    }
}

fn write_marks(text: &mut String, mut marks: &str) {
    while let Some(mark) = marks.chars().next() {
        marks = &marks[mark.len_utf8()..];
        match mark {
            '!' => *text += "not ",
            '~' => *text += "inv ",
            '.' if marks.starts_with(is_word) => {
                let (suffix, rest) = word(marks, is_word);
                text.extend(["<", suffix, ">"]);
                marks = rest;
            }
            _ if is_word(mark) || "[]|+-,".contains(mark) => text.push(mark),
            _ => text.extend(['"', mark, '"']),
        }
    }
}

/// A modifier as part of an op's name, with `$` and two digits for what a name cannot hold.
pub fn modifier(name: &str) -> String {
    name.bytes().fold(String::new(), |mut text, byte| {
        match is_word(byte.into()) {
            true => text.push(byte.into()),
            false => write!(text, "${byte:02x}").expect("a string takes any text"),
        }
        text
    })
}

pub fn read_modifier(text: &str) -> String {
    let mut pieces = text.split('$');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |name, piece| {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => format!("{name}{}{}", char::from(byte), &piece[2..]),
            None => format!("{name}${piece}"),
        }
    })
}

/// The name in `@name`, where that is all of `text`.
pub fn label(text: &str) -> Option<&str> {
    text.strip_prefix('@').filter(|name| !name.is_empty() && name.chars().all(is_word))
}

/// An op's syntax, taken apart.
#[derive(Default)]
pub struct Read<'a> {
    pub guard: Guard,
    /// The sources as NVIDIA writes them, with [`HOLE`] for operands and `0x0` for the label.
    pub assembly: String,
    /// The number of operands in each hole.
    pub widths: Vec<usize>,
    pub label: Option<&'a str>,
    pub with: usize,
    pub otherwise: usize,
}

pub fn read(syntax: &str) -> Result<Read<'_>> {
    let mut read = Read::default();
    let mut text = syntax.trim();
    if let Some(rest) = text.strip_prefix("guard") {
        (read.guard, text) = guard(rest)
            .ok_or_else(|| Error::new("expected guard(%p) or guard(not %p), with one predicate"))?;
    }
    (text, read.otherwise) = last_group(text, "else");
    (text, read.with) = last_group(text, "with");
    while !text.is_empty() {
        text = read.token(text)?;
    }
    Ok(read)
}

fn guard(text: &str) -> Option<(Guard, &str)> {
    let (inside, rest) = text.trim_start().strip_prefix('(')?.split_once(')')?;
    let negated = inside.trim().strip_prefix("not");
    let predicate = match negated.unwrap_or(inside).trim() {
        "%" => HOLE,
        name => name.parse().ok().filter(|it: &Register| it.is_constant())?,
    };
    Some((Guard { predicate, negated: negated.is_some() }, rest.trim_start()))
}

/// The number of operands in the `(%, %)` that `text` starts with, and what follows it.
fn group(text: &str) -> Option<(usize, &str)> {
    let (inside, rest) = text.trim_start().strip_prefix('(')?.split_once(')')?;
    let items = inside.split(',').map(str::trim);
    items.clone().all(|item| item == "%").then(|| (items.count(), rest))
}

/// Takes `keyword(%, %)` off the end of `text`.
fn last_group<'a>(text: &'a str, keyword: &str) -> (&'a str, usize) {
    match text.rsplit_once(keyword).and_then(|(before, after)| Some((before, group(after)?))) {
        Some((before, (count, ""))) => (before.trim_end(), count),
        _ => (text, 0),
    }
}

impl<'a> Read<'a> {
    /// Translates the start of `text`, and returns the rest.
    fn token(&mut self, text: &'a str) -> Result<&'a str> {
        let (name, rest) = word(text, is_word);
        if !name.is_empty() {
            let mark = [("not", "!"), ("inv", "~")].into_iter().find(|&(word, _)| word == name);
            self.assembly += mark.map_or(name, |(_, mark)| mark);
            return Ok(if mark.is_some() { rest.trim_start() } else { rest });
        }
        let lone = text.strip_prefix('%').map(|rest| (1, rest));
        if let Some((width, rest)) = lone.or_else(|| group(text).filter(|_| text.starts_with('(')))
        {
            self.assembly += &HOLE.to_string();
            self.widths.push(width);
            return Ok(rest);
        }
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        let until =
            |end| rest.split_once(end).ok_or_else(|| Error::new(format!("expected `{end}`")));
        match first {
            "@" => {
                self.label = Some(label(text).ok_or_else(|| Error::new("a label must come last"))?);
                self.assembly += "0x0";
                Ok("")
            }
            "<" => until('>').map(|(suffix, rest)| {
                self.assembly.extend([".", suffix.trim()]);
                rest
            }),
            "\"" => until('"').map(|(marks, rest)| {
                self.assembly += marks;
                rest
            }),
            _ => {
                self.assembly += first;
                Ok(rest)
            }
        }
    }
}
