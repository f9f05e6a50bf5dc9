//! The code of one launch. An instruction is translated when a thread first reaches it.

use std::sync::OnceLock;

use sass_common::ByteOffset;
use sass_cubin::Function;
use sass_isa::Instruction;
use sass_meaning::Meaning;

use crate::{
    Cause, CodeLocation, Launch, Module,
    driver::Setup,
    module::Position,
    step::{self, Step},
};

pub(crate) type Steps<'a> = [OnceLock<Box<Result<Step<'a>, Cause>>>];

pub(crate) struct Program<'a> {
    pub module: &'a Module<'a>,
    pub kernel: Function<'a>,
    pub launch: &'a Launch,
    pub setup: &'a Setup,
    functions: Vec<OnceLock<Box<Steps<'a>>>>,
}

/// The bytes of a constant bank.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bank<'a> {
    pub bytes: &'a [u8],
    /// For each word from the start, whether we do not know what it holds.
    pub is_unknown: &'a [bool],
}

impl<'a> Program<'a> {
    pub fn new(
        module: &'a Module<'a>,
        kernel: Function<'a>,
        launch: &'a Launch,
        setup: &'a Setup,
    ) -> Self {
        let functions = module.cubin.functions().map(|_| OnceLock::new()).collect();
        Self { module, kernel, launch, setup, functions }
    }

    /// A place for the translation of each instruction in the function of `position`.
    pub fn steps(&self, position: Position) -> &Steps<'a> {
        self.functions[position.function as usize].get_or_init(|| {
            let count = self.module.function(position).code().len() / ByteOffset::STEP as usize;
            (0..count).map(|_| OnceLock::new()).collect()
        })
    }

    pub fn translate(&self, position: Position) -> Result<Step<'a>, Cause> {
        let instruction = self.instruction(position)?;
        let meaning = match instruction.guard.is_never() {
            true => Meaning::of(&instruction).unwrap_or_default(),
            false => Meaning::of(&instruction).map_err(Cause::UnknownMeaning)?,
        };
        step::translate(self, position, instruction.guard, &meaning)
    }

    pub fn instruction(&self, position: Position) -> Result<Instruction, Cause> {
        let word = self.module.word(position)?;
        self.module.table.decode(word, position.offset()).ok_or(Cause::UnknownWord)
    }

    /// The bank that the code at `position` reads as `c[number]`.
    pub fn bank(&self, position: Position, number: u8) -> Result<Bank<'a>, Cause> {
        if number == 0 {
            return Ok(Bank { bytes: &self.setup.bank, is_unknown: &self.setup.is_unknown });
        }
        let own = self.module.function(position).constant_bank(number);
        match own.or_else(|| self.kernel.constant_bank(number)) {
            Some(section) => Ok(Bank { bytes: self.module.relocated(section)?, is_unknown: &[] }),
            None => Ok(Bank::default()),
        }
    }

    pub fn site(&self, position: Position) -> CodeLocation {
        let text = match (self.instruction(position), self.module.word(position)) {
            (Ok(instruction), _) => instruction.to_string(),
            (_, Ok(word)) => format!("{:#034x}", word.0),
            _ => "an instruction".into(),
        };
        CodeLocation::new(self.module.function(position), position.offset(), text)
    }
}

impl Bank<'_> {
    /// So many bytes at `offset`, if all are in the bank. The error is the offset of an unknown word.
    pub fn read(&self, offset: u32, bytes: u32) -> Result<Option<&[u8]>, u32> {
        let (start, end) = (offset as usize, offset as usize + bytes as usize);
        match (start / 4..end.div_ceil(4)).find(|&word| self.is_unknown.get(word) == Some(&true)) {
            Some(word) => Err(4 * word as u32),
            None => Ok(self.bytes.get(start..end)),
        }
    }
}
