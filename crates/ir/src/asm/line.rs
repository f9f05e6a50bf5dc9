//! The syntax of a line: its labels, its offset, its instruction and the fields after that.

use std::fmt::{self, Write};

use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Opcode, Table, Unprinted, Value, Word};

use super::{
    mistake::{Hint, Mistake, Result},
    places::is_name_part,
};

const FIELDS: [&str; 8] = ["stall", "yield", "wr", "rd", "wait", "reuse", "opcode", "symbol"];
const LAST_SCOREBOARD: u64 = 5;
const FOUR_BITS: u64 = 15;

/// `text` with spaces in place of its comments, or else the start of one that has no end. Offsets stay.
///
/// `/* */` nests, so that lines with their offsets can be put inside it.
pub fn without_comments(text: &str) -> std::result::Result<String, usize> {
    let (mut plain, mut at) = (text.as_bytes().to_vec(), 0);
    while let Some(found) = memchr::memchr2(b'/', b'#', &plain[at..]) {
        let (before, rest) = text.split_at(at + found);
        let until_next_line = || rest.find('\n').unwrap_or(rest.len());
        let is_first =
            || before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|it| it == '\n');
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => until_next_line(),
            [b'#', ..] if is_first() || rest[1..].starts_with(char::is_whitespace) => {
                until_next_line()
            }
            [b'/', b'*', ..] => {
                let follows_label = || before.trim_end_matches([' ', '\t']).ends_with(':');
                if let Some((_, after)) =
                    split_offset(rest).filter(|_| is_first() || follows_label())
                {
                    at = text.len() - after.len();
                    continue;
                }
                block_comment(rest).ok_or(before.len())?
            }
            _ => 0,
        };
        plain[before.len()..][..length]
            .iter_mut()
            .filter(|it| **it != b'\n')
            .for_each(|it| *it = b' ');
        at = before.len() + length.max(1);
    }
    Ok(String::from_utf8(plain).expect("whole characters were blanked"))
}

/// The length of the comment that `text` starts with.
fn block_comment(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0, 0);
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}

/// Splits off the `/*0010*/` that `text` starts with.
fn split_offset(text: &str) -> Option<(ByteOffset, &str)> {
    let rest = text.strip_prefix("/*")?;
    let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_hexdigit).count());
    let offset = u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() >= 4)?;
    offset
        .is_multiple_of(ByteOffset::STEP)
        .then_some((ByteOffset(offset), rest.strip_prefix("*/")?))
}

/// A line that holds an instruction.
pub struct Line<'t> {
    /// How many lines of its function stand before it.
    pub number: usize,
    /// The offset of the instruction of the target that it was.
    pub origin: Option<ByteOffset>,
    /// The instruction, without its semicolon.
    pub text: &'t str,
    /// What follows that.
    pub fields: &'t str,
}

impl<'t> Line<'t> {
    /// Gives the labels of a trimmed line to `labels`, and returns what is left, if anything is.
    pub fn read(number: usize, mut rest: &'t str, mut labels: impl FnMut(&'t str)) -> Option<Self> {
        let mut origin = None;
        loop {
            let (word, after) = rest.split_at(rest.find(|it| !is_name_part(it)).unwrap_or(0));
            rest = match (split_offset(rest), after.strip_prefix(':')) {
                (Some((offset, after)), _) => {
                    origin = Some(offset);
                    after.trim_start()
                }
                (None, Some(after)) if !word.is_empty() => {
                    labels(word);
                    after.trim_start()
                }
                _ => break,
            };
        }
        // `DEPBAR` has braces too, around numbers.
        let starts_fields =
            |&at: &usize| rest[at + 1..].trim_start().starts_with(char::is_lowercase);
        let brace = || rest.rfind('{').filter(starts_fields).unwrap_or(rest.len());
        let (text, fields) = rest.split_once(';').unwrap_or_else(|| rest.split_at(brace()));
        let (text, fields) = (
            text.trim_end(),
            fields.trim_matches(|it: char| it.is_whitespace() || "{};".contains(it)),
        );
        (!text.is_empty() || !fields.is_empty()).then_some(Self { number, origin, text, fields })
    }
}

/// What a word has beyond NVIDIA's text. It displays as it stands between braces.
#[derive(Clone, Default)]
pub struct Fields<'t> {
    /// Its `reuse` holds only the flags that no `.reuse` shows. With none, the line is to be scheduled.
    pub control: Option<Control>,
    pub unprinted: Vec<Unprinted>,
    /// Its row, where another would take the same operands first.
    pub opcode: Opcode,
    /// What a relocation fills in, where that cannot stand as an operand.
    pub symbol: Option<&'t str>,
}

impl<'t> Fields<'t> {
    pub fn read(text: &'t str) -> Result<'t, Self> {
        let (mut fields, mut previous) = (Self::default(), "");
        for item in
            text.split(|it: char| it.is_whitespace() || it == ',').filter(|it| !it.is_empty())
        {
            let (key, value) = match item.split_once('=') {
                Some(pair) => pair,
                None if previous == "wait" && item.starts_with(char::is_numeric) => {
                    (previous, item)
                }
                None => item.split_at(item.len()),
            };
            fields.set(key, value, text)?;
            previous = key;
        }
        Ok(fields)
    }

    fn set(&mut self, key: &'t str, value: &'t str, all: &'t str) -> Result<'t, ()> {
        let small = |most| number(value, most).map(|it| it as u8);
        match key {
            "stall" => self.control().stall = small(FOUR_BITS)?,
            "yield" => self.control().yields = value.is_empty() || small(1)? == 1,
            "wr" => self.control().write_barrier = Some(small(LAST_SCOREBOARD)?),
            "rd" => self.control().read_barrier = Some(small(LAST_SCOREBOARD)?),
            "wait" => self.control().wait_mask |= 1 << small(LAST_SCOREBOARD)?,
            "reuse" => self.control().reuse = small(FOUR_BITS)?,
            "opcode" => {
                let opcode = number(value, Opcode::COUNT as u64 - 1)?;
                self.opcode = Opcode::new(opcode as u16).unwrap_or_default();
            }
            "symbol" => self.symbol = Some(value),
            _ => match key.strip_prefix('b').map(str::parse) {
                Some(Ok(first_bit)) => {
                    self.unprinted.push(Unprinted { first_bit, value: number(value, u64::MAX)? });
                }
                _ if !all.contains('=') => return Err(Mistake::NoField.at(all)),
                _ => return Err(Mistake::UnknownField(Hint::new(key, &FIELDS)).at(key)),
            },
        }
        Ok(())
    }

    fn control(&mut self) -> &mut Control {
        self.control.get_or_insert_default()
    }

    /// Gives `instruction`, as it was parsed, what the fields say.
    pub fn complete(&self, instruction: &mut Instruction) {
        instruction.row.opcode = self.opcode;
        instruction.unprinted.clone_from(&self.unprinted);
        instruction.control = self.control.unwrap_or_default();
        if self.control.is_none() {
            instruction.terms.iter_mut().for_each(|term| term.reuse = None);
        }
    }
}

impl fmt::Display for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.control.map_or(Ok(()), |control| control.fmt(f))?;
        for Unprinted { first_bit, value } in &self.unprinted {
            write!(f, " b{first_bit}={value:#x}")?;
        }
        if self.opcode != Opcode::ANY {
            write!(f, " opcode={}", self.opcode)?;
        }
        self.symbol.map_or(Ok(()), |symbol| write!(f, " symbol={symbol}"))
    }
}

/// The word of a [completed](Fields::complete) instruction, with the flags that its `.reuse` marks mean.
pub fn try_encode(table: &Table, instruction: &Instruction, offset: ByteOffset) -> Option<Word> {
    let (word, control) = (table.try_encode(instruction, offset)?, instruction.control);
    let reuse = control.reuse | table.reuse_flags(word, instruction)?;
    Some(Word(word.0 | Control { reuse, ..control }.bits()?))
}

/// As [`try_encode`], for an instruction with a zero where a relocation at `origin` fills in a symbol.
/// A word that holds a distance has that zero where its target is the next instruction.
pub fn try_encode_relocated(
    table: &Table,
    instruction: &Instruction,
    offset: ByteOffset,
    origin: ByteOffset,
) -> Option<Word> {
    let word = try_encode(table, instruction, offset)?;
    if table.decode(word, offset)?.target().is_none() {
        return Some(word);
    }
    let mut instruction = instruction.clone();
    instruction.terms.last_mut()?.value = Value::Target(origin.next().0.into());
    try_encode(table, &instruction, offset)
}

/// Why [`try_encode`] fails for the instruction that was written as `text`.
pub fn explain(
    table: &Table,
    text: &str,
    instruction: &Instruction,
    offset: ByteOffset,
) -> Mistake {
    match table.encode(instruction, offset) {
        Err(cause) => Mistake::Unencodable(cause.to_string().replacen(
            &format!("`{instruction}`"),
            &format!("`{text}`"),
            1,
        )),
        Ok(_) if instruction.control.yields => Mistake::ReuseWithYield,
        Ok(_) => Mistake::NoReuse,
    }
}

/// A number in decimal or hexadecimal, up to `most`.
pub fn number(text: &str, most: u64) -> Result<'_, u64> {
    let parsed =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |it| u64::from_str_radix(it, 16));
    match parsed {
        Ok(number) if number <= most => Ok(number),
        _ if most > u16::MAX.into() => Err(Mistake::Expected("a number").at(text)),
        _ => Err(Mistake::OutOfRange(most).at(text)),
    }
}

/// Appends a line, with its mnemonic and its braces in the columns of all others.
pub fn write(offset: ByteOffset, text: &str, fields: &Fields, out: &mut String) -> fmt::Result {
    const GUARD_WIDTH: usize = "@!UP0 ".len();
    const BRACE_COLUMN: usize = 68;
    let start = out.len();
    let guard = text.find(' ').filter(|_| text.starts_with('@')).map_or(0, |end| end + 1);
    write!(out, "  /*{:04x}*/ ", offset.0)?;
    out.extend(std::iter::repeat_n(' ', GUARD_WIDTH.saturating_sub(guard)));
    out.extend([text, " ;"]);
    if fields.control.is_none() {
        return Ok(());
    }
    out.extend(std::iter::repeat_n(' ', (start + BRACE_COLUMN).saturating_sub(out.len())));
    write!(out, " {{{fields}}}")
}
