//! The text of an op's operands: NVIDIA's syntax, changed so that MLIR can lex it.
//!
//! The C++ parser and printer deal with the SSA values. Here each is a bare `%`.
//!
//! | NVIDIA | dialect |
//! | --- | --- |
//! | `@!P0` | `guard(not %p)` |
//! | `R2`, where it is a pair | `(%lo, %hi)` |
//! | `R2.H0_H0` | `%x<H0_H0>` |
//! | `!P0`, `~R2` | `not %p`, `inv %x` |
//! | anything else that is no token, such as `{` | the same in quotes |

use std::fmt::Write;

use sass_isa::{Joint, Register, RegisterFile, Value, Word, parse_terms};

use crate::{Atom, Operands, Term};

/// Stands for SSA values in an instruction's terms. No architecture has this register.
pub const HOLE: Register = Register::new(RegisterFile::Uniform, 254);

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Splits the word at the start off `text`.
fn word(text: &str, is_part: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !is_part(letter)).unwrap_or(text.len()))
}

pub fn write(operands: &Operands) -> String {
    let mut text = String::new();
    if let Some(guard) = &operands.guard {
        text += "guard(";
        write_term(&mut text, guard);
        text += ") ";
    }
    for (index, term) in operands.sources.iter().enumerate() {
        text += match term.joint {
            _ if index == 0 => "",
            Joint::Comma => ", ",
            Joint::Space => " ",
            Joint::Plus => "+",
            Joint::Bracket => "",
        };
        write_term(&mut text, term);
    }
    text.truncate(text.trim_end().len());
    write_group(&mut text, " with(", operands.implicit);
    write_group(&mut text, " else(", operands.kept);
    text.trim_start().to_owned()
}

fn write_term(text: &mut String, term: &Term) {
    write_marks(text, &term.prefix);
    match term.atom {
        Atom::Values(1) => *text += "%",
        Atom::Values(count) => write_group(text, "(", count),
        Atom::Label(name) => text.extend(["@", &name]),
        Atom::Word(word) => *text += &word.to_string(),
        Atom::Literal(Value::Name(name)) if !name.starts_with(char::is_alphabetic) => {
            write_marks(text, &name);
        }
        Atom::Literal(value) => write_value(text, value),
    }
    write_marks(text, &term.suffix);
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
pub fn write_modifier(name: &str) -> String {
    name.bytes().fold(String::new(), |mut text, byte| {
        match is_word(byte.into()) {
            true => text.push(byte.into()),
            false => write!(text, "${byte:02x}").expect("a string takes any text"),
        }
        text
    })
}

/// Undoes [`write_modifier`].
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

/// Whether `name` can be that of a label.
pub fn is_label(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_word)
}

/// Reads what [`write`] writes. The error is a message for MLIR's parser to report.
pub fn read(syntax: &str) -> Result<Operands, String> {
    let mut text = syntax.trim();
    if let Some(word) = whole_word(text) {
        return Ok(Operands::of(Atom::Word(word)));
    }
    let mut operands = Operands::default();
    if let Some(rest) = text.strip_prefix("guard") {
        let (term, rest) =
            guard(rest).ok_or("expected guard(%p) or guard(not %p), with one predicate")?;
        (operands.guard, text) = (Some(term), rest);
    }
    (text, operands.kept) = last_group(text, "else");
    (text, operands.implicit) = last_group(text, "with");
    let mut assembly = Assembly::default();
    while !text.is_empty() {
        text = assembly.translate(text)?;
    }
    operands.sources = assembly.into_terms()?;
    Ok(operands)
}

/// A lone number with more digits than any operand has.
fn whole_word(text: &str) -> Option<Word> {
    let digits = text.strip_prefix("0x").filter(|digits| digits.len() > 16)?;
    u128::from_str_radix(digits, 16).ok().map(Word)
}

fn guard(text: &str) -> Option<(Term, &str)> {
    let (inside, rest) = text.trim_start().strip_prefix('(')?.split_once(')')?;
    let negated = inside.trim().strip_prefix("not");
    let predicate = match negated.unwrap_or(inside).trim() {
        "%" => Atom::Values(1),
        name => Atom::Literal(Value::Register(name.parse().ok()?)),
    };
    Some((Term::guard(predicate, negated.is_some()), rest.trim_start()))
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

/// Sources on their way to [`parse_terms`].
#[derive(Default)]
struct Assembly {
    /// NVIDIA's syntax, with [`HOLE`] for values and labels.
    text: String,
    /// What each hole stands for.
    holes: Vec<Atom>,
}

impl Assembly {
    fn into_terms(self) -> Result<Vec<Term>, String> {
        let terms = parse_terms(&self.text).map_err(|cause| cause.to_string())?;
        let is_hole = |term: &sass_isa::Term| term.register() == Some(HOLE);
        if terms.iter().filter(|term| is_hole(term)).count() != self.holes.len() {
            return Err("an operand stands where no register can".into());
        }
        let mut holes = self.holes.into_iter();
        let fill = |term| {
            let hole = is_hole(term).then(|| holes.next()).flatten();
            Term::around(hole.unwrap_or_else(|| Atom::literal(term.value)), term)
        };
        Ok(terms.iter().map(fill).collect())
    }

    fn add_hole(&mut self, atom: Atom) {
        write!(self.text, "{HOLE}").expect("a string takes any text");
        self.holes.push(atom);
    }

    /// Translates the start of `text`, and returns the rest.
    fn translate<'a>(&mut self, text: &'a str) -> Result<&'a str, String> {
        let (name, rest) = word(text, is_word);
        if !name.is_empty() {
            let mark = [("not", "!"), ("inv", "~")].into_iter().find(|&(word, _)| word == name);
            self.text += mark.map_or(name, |(_, mark)| mark);
            return Ok(if mark.is_some() { rest.trim_start() } else { rest });
        }
        let lone = text.strip_prefix('%').map(|rest| (1, rest));
        if let Some((width, rest)) = lone.or_else(|| group(text).filter(|_| text.starts_with('(')))
        {
            self.add_hole(Atom::Values(width));
            return Ok(rest);
        }
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        let until = |end| rest.split_once(end).ok_or_else(|| format!("expected `{end}`"));
        match first {
            "@" if is_label(rest) => {
                self.add_hole(Atom::Label(rest.into()));
                Ok("")
            }
            "@" => Err("a label must come last".into()),
            "<" => until('>').map(|(suffix, rest)| {
                self.text.extend([".", suffix.trim()]);
                rest
            }),
            "\"" => until('"').map(|(marks, rest)| {
                self.text += marks;
                rest
            }),
            _ => {
                self.text += first;
                Ok(rest)
            }
        }
    }
}
