//! Registers that have a name and no number yet: `%sum`, and `R?`, whose name is its file's.
//!
//! A name may stand for several registers, and `%sum#1` is its second. Each line is first encoded with
//! register 0 for each name, which tells how many it reads and writes there.

use std::fmt::Write;

use sass_analysis::{Code, RegisterSet};
use sass_dialect::HOLE;
use sass_isa::{Instruction, Origin, Register, RegisterFile, Value};

use super::mistake::Mistake;
use crate::{lift::OpenRegisters, skeleton::Shape};

/// While a line is parsed, its names are the uniform predicates from this one on, which do not exist.
const FIRST_MARKER: u8 = 128;
/// No instruction has more results, and each new name multiplies the files to try by four.
const MOST_NEW_NAMES: usize = 4;

/// A name where it stands in a line.
#[derive(Clone)]
pub struct Mention {
    name: String,
    nth: u8,
}

/// Which name a register is, if any, and how far into that.
type Use = Option<(usize, u8)>;

struct Name {
    text: String,
    file: RegisterFile,
}

/// The names of one function.
#[derive(Default)]
pub struct Names {
    names: Vec<Name>,
    /// The index of each instruction with a name, and what each of its registers is, constant ones aside.
    uses: Vec<(usize, Vec<Use>)>,
}

/// `text` with a register that parses for each name, and those names in order.
pub fn mark(text: &str) -> (String, Vec<Mention>) {
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "_%?#".contains(letter);
    let (mut marked, mut mentions) = (String::new(), Vec::new());
    for piece in text.split_inclusive(|letter| !is_part(letter)) {
        let (word, end) = piece.split_at(piece.trim_end_matches(|letter| !is_part(letter)).len());
        let (name, nth) =
            word.split_once('#').map_or((word, Ok(0)), |(name, nth)| (name, nth.parse()));
        let is_name = file_of(name).is_some() || (name.len() > 1 && name.starts_with('%'));
        match (nth, u8::try_from(mentions.len() + usize::from(FIRST_MARKER))) {
            (Ok(nth @ ..FIRST_MARKER), Ok(marker)) if is_name => {
                write!(marked, "UP{marker}{end}").expect("a string takes any text");
                mentions.push(Mention { name: name.to_owned(), nth });
            }
            _ => marked.push_str(piece),
        }
    }
    (marked, mentions)
}

/// The file of a name such as `R?`.
fn file_of(name: &str) -> Option<RegisterFile> {
    RegisterFile::ALL.into_iter().find(|file| name.strip_suffix('?') == Some(file.prefix()))
}

/// The guard and the terms of `instruction` that are registers, and not constant ones.
fn registers(instruction: &mut Instruction) -> impl Iterator<Item = &mut Register> {
    let terms = instruction.terms.iter_mut().filter_map(|term| match &mut term.value {
        Value::Register(register) => Some(register),
        _ => None,
    });
    std::iter::once(&mut instruction.guard.predicate).chain(terms).filter(|it| !it.is_constant())
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Whether the instruction at `index` has a name.
    pub fn is_in(&self, index: usize) -> bool {
        self.uses.binary_search_by_key(&index, |it| it.0).is_ok()
    }

    /// Puts register 0 in place of each [`mark`] of the instruction at `index`. A new name gets the first
    /// file with which the instruction `fits`.
    pub fn bind(
        &mut self,
        index: usize,
        instruction: &mut Instruction,
        mentions: &[Mention],
        fits: impl Fn(&Instruction) -> bool,
    ) -> Result<(), Mistake> {
        let known = self.names.len();
        let mention = |register: &mut Register| {
            let nth = register.index.checked_sub(FIRST_MARKER);
            let nth = nth.filter(|_| register.file == RegisterFile::UniformPredicate)?;
            mentions.get(usize::from(nth)).map(|it| (self.number(&it.name), it.nth))
        };
        let uses: Vec<_> = registers(instruction).map(mention).collect();
        let open: Vec<_> = (known..self.names.len())
            .filter(|&it| file_of(&self.names[it].text).is_none())
            .collect();
        if self.names.len() > RegisterSet::all().len() {
            return Err(Mistake::TooManyNames);
        }
        // If no choice of files fits, end on the first again, so that the error is explained with
        // that one.
        let choices = RegisterFile::ALL.len().pow(open.len().min(MOST_NEW_NAMES) as u32);
        for mut choice in (0..choices).chain([0]) {
            for &name in open.iter().rev() {
                self.names[name].file = RegisterFile::ALL[choice % RegisterFile::ALL.len()];
                choice /= RegisterFile::ALL.len();
            }
            for (register, name) in registers(instruction).zip(&uses) {
                name.inspect(|&(name, _)| *register = Register::new(self.names[name].file, 0));
            }
            if fits(instruction) {
                break;
            }
        }
        self.uses.push((index, uses));
        Ok(())
    }

    fn number(&mut self, text: &str) -> usize {
        self.names.iter().position(|name| name.text == text).unwrap_or_else(|| {
            let file = file_of(text).unwrap_or(RegisterFile::General);
            self.names.push(Name { text: text.to_owned(), file });
            self.names.len() - 1
        })
    }

    /// Gives each name stand-ins that `code` does not use. A mistake comes with its instruction's index.
    pub fn stand_ins(&self, code: &dyn Code) -> Result<StandIns, (usize, Mistake)> {
        let mut stand_ins = StandIns::default();
        let Some(&(first_use, _)) = self.uses.first() else { return Ok(stand_ins) };
        let decode = |index| code.instruction(index, &mut Instruction::default()).cloned();
        let decoded = || self.uses.iter().filter_map(|(at, uses)| Some((*at, decode(*at)?, uses)));
        let mut widths = vec![1; self.names.len()];
        for (_, instruction, uses) in decoded() {
            for (effect, &(name, nth)) in
                instruction.effects().zip(uses).filter_map(|(it, name)| Some((it, name.as_ref()?)))
            {
                widths[name] = widths[name]
                    .max(nth.saturating_add(effect.access.reads.max(effect.access.writes)));
            }
        }
        let mut free = unused(code);
        for (name, width) in self.names.iter().zip(widths) {
            let run = |first: Register| (0..width).map(move |nth| plus(first, nth));
            let first = free.iter().find(|&it| run(it).all(|it| free.contains(it)));
            let first = first.ok_or((first_use, Mistake::TooManyNames))?;
            free = free - run(first).collect();
            stand_ins.open.files.extend(run(first).map(|it| (it, name.file)));
            stand_ins.names.push((name.text.clone(), first, width));
        }
        let mut written = RegisterSet::default();
        for (index, instruction, uses) in decoded() {
            stand_ins.add(index, instruction, uses, &mut written).map_err(|it| (index, it))?;
        }
        Ok(stand_ins)
    }
}

/// The registers that hold the places of names while their function is lifted.
#[derive(Default)]
pub struct StandIns {
    pub open: OpenRegisters,
    /// Each name, with its first register and their number.
    names: Vec<(String, Register, u8)>,
}

impl StandIns {
    /// `written` has the stand-ins that earlier lines write.
    fn add(
        &mut self,
        index: usize,
        mut instruction: Instruction,
        uses: &[Use],
        written: &mut RegisterSet,
    ) -> Result<(), Mistake> {
        for (register, name) in registers(&mut instruction).zip(uses) {
            name.inspect(|&(name, nth)| *register = plus(self.names[name].1, nth));
        }
        let destinations = Shape::of(&instruction).destinations;
        let writes = instruction
            .effects()
            .filter(|it| it.access.writes > 0 && self.open.files.contains_key(&it.first));
        let writes: Vec<_> = writes.collect();
        if writes
            .iter()
            .any(|it| !matches!(it.origin, Origin::Term(at) if usize::from(at) < destinations))
        {
            return Err(Mistake::NameWrittenLate);
        }
        let results: RegisterSet = writes.iter().flat_map(|it| it.writes()).collect();
        if !results.is_empty() && (results & *written).is_empty() {
            self.open.first_writes.insert(index);
        }
        *written = *written | results;
        self.open.instructions.insert(index, instruction);
        Ok(())
    }

    /// The name of which `register` is a part, and the first instruction that needs its value.
    pub fn first_read(&self, register: Register) -> Option<(usize, String)> {
        let is_part = |(_, first, width): &&(_, Register, u8)| {
            (0..*width).any(|it| plus(*first, it) == register)
        };
        let (name, first, _) = self.names.iter().find(is_part)?;
        let reads = |it: &Instruction| it.uses().any(|it| it == register);
        let index = self.open.instructions.iter().filter(|it| reads(it.1)).map(|it| *it.0).min();
        let index = index.or_else(|| self.open.instructions.keys().copied().max())?;
        Some(match register.index - first.index {
            0 => (index, name.clone()),
            nth => (index, format!("{name}#{nth}")),
        })
    }
}

fn plus(first: Register, nth: u8) -> Register {
    Register::new(first.file, first.index.saturating_add(nth))
}

/// The general and uniform registers that `code` does not touch, whether its architecture has them or not.
fn unused(code: &dyn Code) -> RegisterSet {
    let all = RegisterSet::all().iter().filter(|it| !it.file.is_predicate() && *it != HOLE);
    let (mut free, mut scratch) = (RegisterSet::from_iter(all), Instruction::default());
    for index in 0..code.count() {
        let touched = code.instruction(index, &mut scratch).map(|it| it.uses().chain(it.defs()));
        touched.into_iter().flatten().for_each(|register| free.remove(register));
    }
    free
}
