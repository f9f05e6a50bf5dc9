//! Changed copies of a cubin.

mod attach;
mod follow;
mod moves;
mod resources;
mod write;

use std::{borrow::Cow, cell::OnceCell, collections::BTreeMap, fmt};

use sass_common::{ByteOffset, printable};

use self::{moves::Moves, resources::RaisedResources};
use crate::{Cubin, Function, SectionIndex, bytes::put};

/// The new contents of each section that changes.
type Contents<'a> = BTreeMap<SectionIndex, Cow<'a, [u8]>>;

const STEP: usize = ByteOffset::STEP as usize;

/// Why a function was left as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl Refusal {
    fn new(reason: impl fmt::Display) -> Self {
        Self(printable(&reason.to_string()).into_owned())
    }
}

/// Where one instruction of a function's old code has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// Where control that came to it now goes: to any code that was inserted before it, or to
    /// what follows if it was erased.
    pub entry: ByteOffset,
    /// Where it is itself, unless it was erased.
    pub instruction: Option<ByteOffset>,
}

/// A function's new code, in which instructions have moved.
///
/// The caller has fixed the offsets inside instructions, except those that relocations fill in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relayout<'a> {
    /// The whole section, with its padding.
    pub code: &'a [u8],
    /// One place for each instruction of the old section, padding included.
    pub places: &'a [Destination],
    /// The instructions that end the thread, and that the old code did not have.
    pub new_exits: &'a [ByteOffset],
    /// The `offset` of each operand `c[0x2][register + offset]`. A linker moves a device function's jump
    /// tables into its callers' banks, and only these offsets tell where they are.
    pub table_reads: &'a [i64],
    /// How many registers the code needs. A count is never lowered.
    pub registers: Option<u32>,
    /// How many more bytes of stack it needs.
    pub extra_stack: u32,
}

/// Collects edits, one for each function, and writes the changed cubin.
///
/// An edit that is refused changes nothing. Once any code has changed, the cubin's whole second
/// copy is removed, since a driver could rebuild the old code from it.
#[derive(Debug)]
pub struct Editor<'a> {
    cubin: &'a Cubin<'a>,
    contents: Contents<'a>,
    moves: BTreeMap<SectionIndex, Moves<'a>>,
    resources: RaisedResources,
    /// Whether the sections that all functions share can follow a move.
    movable: OnceCell<Result<(), Refusal>>,
}

impl<'a> Editor<'a> {
    /// An editor that has changed nothing.
    pub fn new(cubin: &'a Cubin<'a>) -> Self {
        Self {
            cubin,
            contents: Contents::new(),
            moves: BTreeMap::new(),
            resources: RaisedResources::default(),
            movable: OnceCell::new(),
        }
    }

    /// Stores `code`, which fills the slot and in which no instruction has moved.
    pub fn overwrite(&mut self, function: Function, code: &[u8]) -> Result<(), Refusal> {
        let slot = self.vacant_slot(function)?;
        if code.len() != function.code().len() {
            return Err(misfit(function, code));
        }
        if code != function.code() {
            self.contents.insert(slot, code.to_vec().into());
        }
        Ok(())
    }

    /// Puts `body` in place of all the function's code, and `filler` in the rest of the slot.
    ///
    /// The slot keeps its size, name and attributes, and loses its relocations. This works on any
    /// cubin, because nothing moves.
    pub fn replace(
        &mut self,
        function: Function,
        body: &[u8],
        filler: [u8; STEP],
    ) -> Result<(), Refusal> {
        let slot = self.vacant_slot(function)?;
        if body.len() > function.code().len() || !body.len().is_multiple_of(STEP) {
            return Err(misfit(function, body));
        }
        let code = body.iter().chain(filler.iter().cycle()).take(function.code().len());
        self.contents.insert(slot, code.copied().collect());
        let tables = function.attached().filter(|section| section.holds_relocations());
        self.contents.extend(tables.map(|table| (table.index, Cow::default())));
        Ok(())
    }

    /// Stores code of any length, and makes everything that refers to it follow. The code is
    /// borrowed, since that of a large cubin runs to hundreds of megabytes.
    pub fn relayout(&mut self, function: Function, new: &Relayout<'a>) -> Result<(), Refusal> {
        let slot = self.vacant_slot(function)?;
        let moves = Moves::new(function, new)?;
        self.movable.get_or_init(|| follow::check(self.cubin)).clone()?;
        let attributes = follow::attributes(function, &moves, new.new_exits)?;
        let table_entries = follow::tables(function, &moves, new.table_reads)?;
        self.resources.raise(function, new)?;

        self.contents.insert(slot, new.code.into());
        self.contents.extend(attributes.into_iter().map(|(index, data)| (index, data.into())));
        for follow::TableEntry { bank, position, target } in table_entries {
            let bank = self.contents.entry(bank.index).or_insert_with(|| bank.data.to_vec().into());
            put(bank.to_mut(), position, size_of_val(&target), target.into());
        }
        self.moves.insert(slot, moves);
        Ok(())
    }

    /// Whether [`finish`](Self::finish) will give anything but the bytes that were parsed.
    pub fn is_changed(&self) -> bool {
        !self.contents.is_empty()
    }

    /// The changed cubin. Where no code has moved, every section stays where it was in the file.
    pub fn finish(mut self) -> Vec<u8> {
        if !self.is_changed() {
            return self.cubin.bytes.to_vec();
        }
        if !self.moves.is_empty() {
            let shared = follow::shared(self.cubin, &self.moves, &mut self.contents);
            shared.expect("these sections were read once before the first move was accepted");
        }
        let mut tables = self.cubin.tables.clone();
        self.resources.store(self.cubin, &mut self.contents, &mut tables.sections);
        write::image(self.cubin, tables, &self.contents, !self.moves.is_empty())
    }

    fn vacant_slot(&self, function: Function) -> Result<SectionIndex, Refusal> {
        let slot = function.section().index;
        if !std::ptr::eq(function.cubin.bytes, self.cubin.bytes) {
            Err(Refusal::new("the function belongs to another cubin"))
        } else if self.contents.contains_key(&slot) {
            Err(Refusal::new("the function has been edited already"))
        } else {
            Ok(slot)
        }
    }
}

fn misfit(function: Function, code: &[u8]) -> Refusal {
    let (new, old) = (code.len(), function.code().len());
    Refusal::new(format_args!("{new} bytes of code do not suit a slot of {old}"))
}
