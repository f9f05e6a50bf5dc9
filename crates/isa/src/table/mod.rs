//! One architecture's instructions.

mod advice;
mod decode;
mod encode;
mod filter;
mod form;
mod parse;
mod print;
mod recognizer;
mod reserved;
mod sieve;
mod solver;
mod splitter;
mod stencil;
mod vocabulary;

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    str::FromStr,
    sync::{Mutex, OnceLock, PoisonError},
};

use memchr::memmem;
use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;
use sass_common::{ByteOffset, Sm, printable};

pub(crate) use self::parse::lines;
pub use self::{encode::EncodeError, print::Texts};
use self::{
    form::Form,
    parse::{BadLine, Lists, parse_forms},
    recognizer::{ParsedLines, Recognizer},
    sieve::Sieve,
    splitter::Splitter,
};
use crate::{
    CatalogError, Opcode, RegisterFile, Symbol, Word, encoding::FORMAT_VERSION,
    semantics::MnemonicId,
};

/// The name of a table row. It displays and parses as `IADD3_0x810`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowId {
    /// The name of the operation.
    pub mnemonic: Symbol,
    /// Its opcode, which a few mnemonics share.
    pub opcode: Opcode,
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.mnemonic, self.opcode)
    }
}

impl FromStr for RowId {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let (mnemonic, number) = name.rsplit_once("_0x").ok_or(())?;
        let opcode = u16::from_str_radix(number, 16).ok().and_then(Opcode::new).ok_or(())?;
        Ok(Self { mnemonic: mnemonic.into(), opcode })
    }
}

/// All encodings of one mnemonic under one opcode.
#[derive(Debug)]
pub struct Row {
    /// Its name.
    pub id: RowId,
    index: u16,
    /// Where its forms stand in the table's text.
    span: Range<usize>,
    mnemonic: Option<MnemonicId>,
    recognizer: OnceLock<Recognizer>,
    forms: OnceLock<Vec<Form>>,
    splitter: OnceBox<Splitter>,
}

/// A word, and what NVIDIA's disassembler printed for it at [`Vector::OFFSET`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector<'a> {
    /// The word.
    pub word: Word,
    /// Its text.
    pub text: &'a str,
}

impl Vector<'_> {
    /// Where the word stood.
    pub const OFFSET: ByteOffset = ByteOffset(0);
}

/// The instructions of the architectures that share an encoding.
///
/// A program uses few of the rows, so each is parsed when it is first needed.
#[derive(Debug)]
pub struct Table {
    name: String,
    text: Cow<'static, str>,
    header: Header,
    lists: Lists,
    parsed_lines: Mutex<ParsedLines>,
    rows: Vec<Row>,
    /// Quick tests for each opcode's first row, made from the first words met. There are two, since a
    /// sieve that avoids a reserved value may also leave out common neighbours of that value.
    sieves: Box<[[OnceBox<Sieve>; 2]; Opcode::COUNT]>,
    /// For each opcode, the indices of its first row and of the one after its last.
    by_opcode: Box<[[u16; 2]; Opcode::COUNT]>,
    /// The indices of the rows of each mnemonic, once text has been assembled.
    by_mnemonic: OnceLock<FxHashMap<Symbol, Vec<u16>>>,
}

/// What a table says before its lists and rows.
#[derive(Debug)]
pub(crate) struct Header {
    pub targets: Vec<Sm>,
    uniform_registers: u8,
}

impl Header {
    pub fn parse(name: &str, text: &str) -> Result<Self, CatalogError> {
        let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut value = |key| lines.next()?.strip_prefix(key)?.strip_prefix(' ');
        let damaged = |why: &str| CatalogError::Damaged(format!("{}: {why}", printable(name)));
        match value("sass2mlir-table").map(str::parse) {
            Some(Ok(FORMAT_VERSION)) => {}
            Some(Ok(version)) => {
                return Err(damaged(&format!(
                    "this release reads table format {FORMAT_VERSION}, not {version}"
                )));
            }
            _ => return Err(damaged("it does not start with `sass2mlir-table` and a version")),
        }
        let targets =
            value("targets").and_then(|it| it.split(' ').map(|sm| sm.parse().ok()).collect());
        let targets = targets.ok_or_else(|| damaged("`targets sm_…` must follow the version"))?;
        let uniform_registers = value("uniform-registers").and_then(|count| count.parse().ok());
        let uniform_registers = uniform_registers
            .ok_or_else(|| damaged("`uniform-registers` and a count must follow the targets"))?;
        Ok(Self { targets, uniform_registers })
    }
}

impl Table {
    /// Reads a table, and checks all of it. Messages call it `name`.
    pub fn parse(name: &str, text: String) -> Result<Self, CatalogError> {
        let starts: Vec<_> =
            memmem::find_iter(text.as_bytes(), "\nrow ").map(|at| at + 1).collect();
        let line = |&start: &usize| text[start..].lines().next().unwrap_or_default().to_owned();
        let lines: Vec<_> = starts.iter().map(line).collect();
        let table = Self::index(name, text.into(), &starts, lines.iter().map(String::as_str))?;
        for row in &table.rows {
            let forms = table.parse_row(row)?;
            row.forms.get_or_init(|| forms);
        }
        Ok(table)
    }

    /// Lists the rows without parsing their forms. Their `row` lines are at the offsets `starts`, and
    /// `lines` are copies of them.
    pub(crate) fn index<'a>(
        name: &str,
        text: Cow<'static, str>,
        starts: &[usize],
        lines: impl Iterator<Item = &'a str>,
    ) -> Result<Self, CatalogError> {
        let header = Header::parse(name, &text)?;
        let lists = Lists::find(&text[..starts.first().copied().unwrap_or(text.len())]);
        let mut rows: Vec<Row> = Vec::with_capacity(starts.len());
        for (index, (&start, line)) in starts.iter().zip(lines).enumerate() {
            let end = starts.get(index + 1).copied().unwrap_or(text.len());
            let in_order = |id: &RowId| rows.last().is_none_or(|last| last.id.opcode <= id.opcode);
            let id = line["row ".len()..].parse().ok().filter(in_order);
            let id = id.filter(|_| index < u16::MAX.into());
            let id =
                id.ok_or_else(|| bad_line(name, &text, BadLine(&text[start..][..line.len()])))?;
            let (span, mnemonic) = (start + line.len()..end, MnemonicId::of(id.mnemonic));
            rows.push(Row {
                id,
                index: index as u16,
                span,
                mnemonic,
                recognizer: OnceLock::new(),
                forms: OnceLock::new(),
                splitter: OnceBox::new(),
            });
        }
        let mut by_opcode = for_each_opcode::<[u16; 2]>();
        for same in rows.chunk_by(|row, next| row.id.opcode == next.id.opcode) {
            by_opcode[same[0].id.opcode.index()] = [same[0].index, same[same.len() - 1].index + 1];
        }
        let name = printable(name).into_owned();
        let (parsed_lines, by_mnemonic) = Default::default();
        let sieves = for_each_opcode();
        Ok(Self { name, text, header, lists, parsed_lines, rows, sieves, by_opcode, by_mnemonic })
    }

    /// The architectures that it serves, without the letters of their variants.
    pub fn targets(&self) -> &[Sm] {
        &self.header.targets
    }

    /// The text that it was read from.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Every row, by opcode. Listing them parses no row's forms.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// How many registers of `file` an instruction can name, the constant one aside.
    pub fn registers(&self, file: RegisterFile) -> u8 {
        match file {
            RegisterFile::General => 255,
            RegisterFile::Uniform => self.header.uniform_registers,
            RegisterFile::Predicate | RegisterFile::UniformPredicate => 7,
        }
    }

    /// The test vector of each of the row's forms.
    pub fn vectors(&self, row: &Row) -> impl Iterator<Item = Vector<'_>> {
        self.text[row.span.clone()].lines().filter_map(|line| {
            let (word, text) = line.strip_prefix("form 0x")?.split_once(' ')?;
            Some(Vector { word: Word(u128::from_str_radix(word, 16).ok()?), text })
        })
    }

    #[inline]
    fn rows_of(&self, opcode: Opcode) -> &[Row] {
        let [first, end] = self.by_opcode[opcode.index()];
        &self.rows[first.into()..end.into()]
    }

    #[inline]
    fn forms<'a>(&self, row: &'a Row) -> &'a [Form] {
        row.forms.get_or_init(|| self.parse_row(row).expect("the tests parse every built-in row"))
    }

    #[inline]
    fn recognizer<'a>(&self, row: &'a Row) -> &'a Recognizer {
        row.recognizer.get_or_init(|| {
            let list = |name: &str| self.lists.get(&self.text, name);
            let mut known = self.parsed_lines.lock().unwrap_or_else(PoisonError::into_inner);
            Recognizer::parse(&self.text[row.span.clone()], row.id.opcode, &list, &mut known)
                .expect("the whole row has parsed, here or in the tests")
        })
    }

    fn parse_row(&self, row: &Row) -> Result<Vec<Form>, CatalogError> {
        let list = |name: &str| self.lists.get(&self.text, name);
        parse_forms(&self.text[row.span.clone()], row.id.opcode, &list)
            .map_err(|line| bad_line(&self.name, &self.text, line))
    }
}

/// A default for each opcode. `Box::new` would first build them on the stack, a page fault at a time.
fn for_each_opcode<T: Default>() -> Box<[T; Opcode::COUNT]> {
    let all: Box<[T]> = Opcode::all().map(|_| T::default()).collect();
    all.try_into().ok().expect("there are so many opcodes")
}

fn bad_line(name: &str, text: &str, BadLine(line): BadLine<'_>) -> CatalogError {
    let before = line.as_ptr().addr() - text.as_ptr().addr();
    let number = text[..before].matches('\n').count() + 1;
    let (name, start) = (printable(name), &line[..line.floor_char_boundary(60)]);
    CatalogError::Damaged(format!("{name}:{number}: this line is wrong or out of order: {start:?}"))
}
