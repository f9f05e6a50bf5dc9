//! Turns the lines of probes into words. Most lines come again and again, so each is read once.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::RegisterSet;
use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Register, RegisterFile, Table, Word, semantics::Semantics};

use super::{Woven, writer::Pace};
use crate::{
    Error, Result,
    lower::{
        in_flight::Touch,
        spill::{STACK_POINTER, SpillArea},
    },
};

/// A place in the code of probes. The first is the start of the section.
pub type Mark = u32;
pub const SECTION_START: Mark = 0;

/// What an item of a probe is.
#[derive(Clone, Copy)]
pub enum Step {
    /// No code: a place.
    Mark(Mark),
    /// An instruction, but for its control.
    Word(Word),
    /// An instruction whose last term is the offset of `mark`.
    Placed { template: u32, mark: Mark },
}

/// An instruction, with what its timing depends on.
pub struct Line {
    pub step: Step,
    pub touch: Touch,
    pub guard: Register,
    pub pace: Pace,
    pub is_variable: bool,
    /// Whether a scoreboard has to wait for its results, and not just for its sources.
    pub has_results: bool,
    pub steers: bool,
}

pub struct Assembler<'a> {
    table: &'a Table,
    pub area: SpillArea,
    lines: FxHashMap<String, Rc<Line>>,
    routines: Vec<&'a str>,
    templates: Vec<Instruction>,
    marks: Mark,
    /// The labels that have been named and not yet placed.
    missing: FxHashSet<Mark>,
    touched: RegisterSet,
}

impl<'a> Assembler<'a> {
    pub fn new(table: &'a Table, area: SpillArea, routines: impl Iterator<Item = &'a str>) -> Self {
        let routines: Vec<_> = routines.collect();
        let marks = SECTION_START + routines.len() as Mark;
        let (lines, templates, missing, touched) = Default::default();
        Self { table, area, lines, routines, templates, marks, missing, touched }
    }

    pub fn new_mark(&mut self) -> Mark {
        self.marks += 1;
        self.marks
    }

    /// A mark that a text has to place.
    pub fn new_label(&mut self) -> Mark {
        let mark = self.new_mark();
        self.missing.insert(mark);
        mark
    }

    /// Returns whether this is the label's first place.
    pub fn place(&mut self, label: Mark) -> bool {
        self.missing.remove(&label)
    }

    pub fn routine(&self, name: &str) -> Result<Mark> {
        let position = self.routines.iter().position(|&known| known == name);
        let position =
            position.ok_or_else(|| Error::new(format_args!("no routine is `{name}`")))?;
        Ok(SECTION_START + 1 + position as Mark)
    }

    pub fn line(&mut self, text: &str) -> Result<Rc<Line>> {
        self.read(text, false)
    }

    /// A line whose last term is to be a place. Its step names the start of the section.
    pub fn placed(&mut self, text: &str) -> Result<Rc<Line>> {
        self.read(text, true)
    }

    fn read(&mut self, text: &str, is_placed: bool) -> Result<Rc<Line>> {
        let is_alike = |line: &&Rc<Line>| matches!(line.step, Step::Placed { .. }) == is_placed;
        if let Some(line) = self.lines.get(text).filter(is_alike) {
            return Ok(line.clone());
        }
        let instruction = self.table.assemble(text, Control::default(), ByteOffset(0));
        let instruction = instruction.map_err(Error::new)?;
        let mut line = self.describe(&instruction)?;
        if is_placed {
            line.step = Step::Placed { template: self.templates.len() as u32, mark: SECTION_START };
            self.templates.push(instruction);
        } else if line.steers || instruction.target().is_some() {
            return Err(Error::new(format_args!(
                "`{text}`: a probe has only its own BRA and CALL"
            )));
        }
        Ok(self.lines.entry(text.into()).insert_entry(line.into()).get().clone())
    }

    pub fn describe(&mut self, instruction: &Instruction) -> Result<Line> {
        let semantics = Semantics::of(instruction);
        let semantics = semantics
            .ok_or_else(|| Error::new(format_args!("`{instruction}` is not understood")))?;
        let word = self.table.encode(instruction, ByteOffset(0)).map_err(Error::new)?;
        let touch =
            Touch { reads: instruction.uses().collect(), writes: instruction.defs().collect() };
        self.touched = self.touched | touch.all();
        Ok(Line {
            step: Step::Word(word),
            touch,
            guard: instruction.guard.predicate,
            pace: Pace::of(instruction, touch),
            is_variable: semantics.variable_latency,
            // NVIDIA's life ranges show LDGSTS as writing the predicate that it reads.
            has_results: !touch.writes.is_empty() && instruction.mnemonic() != "LDGSTS",
            steers: semantics.transfers_control(),
        })
    }

    pub fn uses_stack(&self) -> bool {
        self.touched.contains(STACK_POINTER)
    }

    pub fn finish(self) -> Result<Woven> {
        if !self.missing.is_empty() {
            return Err(Error::new("a probe branches to a label that it does not have"));
        }
        let general = self.touched.iter().filter(|it| it.file == RegisterFile::General);
        Ok(Woven { templates: self.templates, highest_register: general.map(|it| it.index).max() })
    }
}
