//! The map from a function's old offsets to its new ones.

use sass_common::ByteOffset;

use super::{Destination, Refusal, Relayout, STEP};
use crate::Function;

/// A validated [`Relayout::places`]. Its methods take any offset that a file may hold, also one that is
/// unaligned or past the end.
#[derive(Debug)]
pub(super) struct Moves<'a> {
    places: &'a [Destination],
    old_len: u32,
    new_len: u32,
}

impl<'a> Moves<'a> {
    pub fn new(function: Function, new: &Relayout<'a>) -> Result<Self, Refusal> {
        let (old_len, places) = (function.code().len(), new.places.len());
        if places == 0 || places * STEP != old_len {
            return Err(Refusal::new(format_args!("{places} places for {old_len} bytes of code")));
        }
        let new_len = u32::try_from(new.code.len()).unwrap_or(u32::MAX);
        if new_len == 0 || !new_len.is_multiple_of(ByteOffset::STEP) {
            return Err(Refusal::new(format_args!("{new_len} bytes are no whole instructions")));
        }
        let instructions = new.places.iter().filter_map(|place| place.instruction);
        let instructions = instructions.chain(new.new_exits.iter().copied());
        let entries = new.places.iter().map(|place| place.entry).filter(|entry| entry.0 != new_len);
        let mut offsets = instructions.chain(entries);
        if let Some(stray) = offsets.find(|it| it.0 >= new_len || it.0 % ByteOffset::STEP != 0) {
            return Err(Refusal::new(format_args!("the new code has no instruction at {stray}")));
        }
        let moves = Self { places: new.places, old_len: old_len as u32, new_len };
        match function.subroutines().find(|it| !(1..new_len).contains(&moves.entry(it.offset.0))) {
            Some(lost) => Err(Refusal::new(format_args!("subroutine {} has no code", lost.name))),
            None => Ok(moves),
        }
    }

    fn place(&self, offset: u32) -> Option<&Destination> {
        self.places.get(ByteOffset(offset).index())
    }

    /// Whether `offset` was in the old code.
    pub fn covers(&self, offset: u32) -> bool {
        offset < self.old_len
    }

    /// Where the byte of an instruction at `offset` is now, unless it was erased.
    pub fn instruction(&self, offset: u32) -> Option<u32> {
        Some(self.place(offset)?.instruction?.0 + offset % ByteOffset::STEP)
    }

    /// Where a branch to `offset` goes now. What lay past the old end lies past the new one.
    pub fn entry(&self, offset: u32) -> u32 {
        match self.place(offset) {
            Some(place) => place.entry.0 + offset % ByteOffset::STEP,
            None => self.new_len.wrapping_add(offset - self.old_len),
        }
    }

    /// As [`entry`](Self::entry), except that a function starts where its section does.
    pub fn address(&self, offset: u32) -> u32 {
        if offset == 0 { 0 } else { self.entry(offset) }
    }
}

/// Follows a table that steps through the code by differences, as DWARF's tables do.
#[derive(Debug)]
pub(super) struct Cursor<'a> {
    moves: &'a Moves<'a>,
    old: u32,
    new: u32,
}

impl<'a> Cursor<'a> {
    pub fn at(moves: &'a Moves, offset: u32) -> Self {
        Self { moves, old: offset, new: moves.address(offset) }
    }

    /// Takes a step in the old code, and returns the step in the new. A forward step never turns backward,
    /// even where blocks have changed their order.
    pub fn advance(&mut self, step: i32) -> i32 {
        self.old = self.old.wrapping_add_signed(step);
        let new_step = self.moves.address(self.old).wrapping_sub(self.new) as i32;
        let new_step = if step >= 0 { new_step.max(0) } else { new_step };
        self.new = self.new.wrapping_add_signed(new_step);
        new_step
    }
}
