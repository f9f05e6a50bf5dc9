//! The registers that a word reads and writes, from the columns of `nvdisasm -plr`.

use std::collections::BTreeSet;

use sass_common::{ByteOffset, Sm};
use sass_isa::{Register, RegisterFile, Word};

use super::{Line, Nvdisasm, by_halves, in_shares, parse_line, silent, wrapper::wrap};
use crate::Error;

/// The analysis takes time that grows faster than a function's length.
const WORDS_PER_FUNCTION: usize = 64;
const SMALLEST_SHARE: usize = 4096;

/// The registers that one instruction is marked as reading and as writing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub reads: BTreeSet<Register>,
    pub writes: BTreeSet<Register>,
}

impl Marks {
    /// Reads the text of a line from [`Nvdisasm::life_ranges`].
    pub fn parse(text: &str) -> Self {
        let (reads, writes) = text.split_once('>').unwrap_or_default();
        let registers =
            |names: &str| names.split(' ').filter_map(|name| name.parse().ok()).collect();
        Self { reads: registers(reads), writes: registers(writes) }
    }
}

impl Nvdisasm {
    /// For each word, a line such as `R2 R3 > R8` with what it reads and what it writes.
    pub(crate) fn life_ranges(&self, sm: Sm, words: &[Word]) -> Result<Vec<Option<Line>>, Error> {
        in_shares(words, SMALLEST_SHARE, |share| self.life_ranges_of_share(sm, share))
    }

    /// Fails unless the disassembler takes a cubin for `sm`, as it does not for a former name.
    pub(crate) fn require_life_ranges(&self, sm: Sm) -> Result<(), Error> {
        let output = self.run(&["-plr"], &wrap(sm, [[].as_slice()].into_iter()))?;
        let why = || self.failure(&format!("it prints no life ranges for {sm}"));
        output.status.success().then_some(()).ok_or_else(why)
    }

    fn life_ranges_of_share(&self, sm: Sm, words: &[Word]) -> Result<Vec<Option<Line>>, Error> {
        let cubin = wrap(sm, words.chunks(WORDS_PER_FUNCTION));
        let output = self.run(&["-c", "-plr", "-lrm", "narrow"], &cubin)?;
        if !output.status.success() {
            return by_halves(words, |half| self.life_ranges_of_share(sm, half));
        }
        let mut lines = vec![None; words.len()];
        for section in String::from_utf8_lossy(&output.stdout).split(".section\t.text.k").skip(1) {
            let number =
                section.split_once(',').and_then(|(number, _)| number.parse::<usize>().ok());
            let slots = number.and_then(|number| lines.chunks_mut(WORDS_PER_FUNCTION).nth(number));
            read_section(section, slots.unwrap_or_default());
        }
        silent::borrow(sm, words, 0..words.len(), &mut lines, |sm, words| {
            self.life_ranges_of_share(sm, words)
        })?;
        Ok(lines)
    }
}

fn read_section(section: &str, slots: &mut [Option<Line>]) {
    let mut rows = section.lines().filter_map(|line| line.rsplit_once("// |"));
    let mut header = Vec::new();
    for (_, cells) in &mut rows {
        header.push(cells);
        if cells.contains('#') {
            break;
        }
    }
    let columns = columns(&header);
    for (statement, cells) in rows {
        let Some(slot) = parse_line(statement).and_then(|line| slots.get_mut(line.offset.index()))
        else {
            continue;
        };
        let marked = |marks: &[u8]| {
            let is_marked =
                |column: &usize| cells.as_bytes().get(*column).is_some_and(|it| marks.contains(it));
            let names = columns.iter().filter(|(column, _)| is_marked(column));
            names.map(|(_, register)| register.to_string()).collect::<Vec<_>>().join(" ")
        };
        let text = format!("{} > {}", marked(b"vx"), marked(b"^x")).into();
        *slot = Some(Line { offset: ByteOffset(0), text });
    }
}

/// The register of each column. The header names the files, then spells each number downwards.
fn columns(header: &[&str]) -> Vec<(usize, Register)> {
    let [title, rulers @ ..] = header else { return Vec::new() };
    let (mut columns, mut start) = (Vec::new(), 0);
    for cell in title.split('|') {
        let span = start..start + cell.len();
        start = span.end + 1;
        let file = match cell.trim() {
            "GPR" => RegisterFile::General,
            "PRED" => RegisterFile::Predicate,
            "UGPR" => RegisterFile::Uniform,
            "UPRED" => RegisterFile::UniformPredicate,
            _ => continue,
        };
        columns.extend(span.filter_map(|column| {
            let digits: String = rulers.iter().filter_map(|row| row.get(column..=column)).collect();
            Some((column, Register::new(file, digits.trim().parse().ok()?)))
        }));
    }
    columns
}
