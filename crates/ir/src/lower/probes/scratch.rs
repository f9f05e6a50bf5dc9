//! Finds registers for a probe's `T0…` and `Q0…`. Where none is dead, live ones are borrowed.

use std::fmt::Write;

use sass_analysis::RegisterSet;
use sass_isa::{Guard, Register, RegisterFile};

use super::{Probe, below};
use crate::{
    Error, Result,
    lower::{allocate::Tiers, spill::SpillArea},
};

const MOST_GENERAL: usize = 8;
const MOST_PREDICATES: usize = 4;
const MOST_ARGUMENTS: usize = 8;

/// What a probe finds where it stands.
pub struct Room {
    pub tiers: Tiers,
    pub dead: RegisterSet,
    /// What cannot be had at any price.
    pub forbidden: RegisterSet,
    /// What could be had only by waiting.
    pub busy: RegisterSet,
    pub has_stack: bool,
    pub can_call: bool,
}

pub struct Scratch {
    general: Vec<Register>,
    predicates: Vec<Register>,
    borrowed: RegisterSet,
    area: SpillArea,
}

impl Scratch {
    /// No registers, as in a routine.
    pub fn none(area: SpillArea) -> Self {
        Self { general: Vec::new(), predicates: Vec::new(), borrowed: RegisterSet::default(), area }
    }

    pub fn choose(probe: &Probe, room: &Room, area: SpillArea) -> Result<Self> {
        let (mut general, mut predicates) = (0, if probe.has_handler() { 2 } else { 0 });
        let mut forbidden = room.forbidden;
        let texts = [probe.code.as_str(), probe.handler.as_deref().unwrap_or_default()];
        for (word, _) in texts.into_iter().flat_map(words) {
            match placeholder(word) {
                Some((b'T', number)) => general = general.max(number + 1),
                Some((b'Q', number)) => predicates = predicates.max(number + 1),
                Some((b'R', number)) => forbidden.extend(pair(number as u8)),
                Some((b'P', number)) => {
                    forbidden.insert(Register::new(RegisterFile::Predicate, number as u8));
                }
                _ => {}
            }
        }
        if general > MOST_GENERAL || predicates > MOST_PREDICATES {
            return Err(Error::new("a probe has T0 to T7 and Q0 to Q3"));
        }
        let mut scratch = Self::none(area);
        for _ in 0..predicates {
            let taken = scratch.take(RegisterFile::Predicate, 1, room, &mut forbidden)?;
            scratch.predicates.extend(taken);
        }
        // Predicates reach the stack through a register.
        let general = general.max(usize::from(!scratch.borrowed.is_empty()));
        // The last that is named may be the first of a pair.
        let general = general.next_multiple_of(2);
        while scratch.general.len() < general {
            let width = (general - scratch.general.len()).min(4) as u8;
            let taken = scratch.take(RegisterFile::General, width, room, &mut forbidden)?;
            scratch.general.extend(taken);
        }
        Ok(scratch)
    }

    /// Takes `width` aligned registers, the cheapest that there are.
    fn take(
        &mut self,
        file: RegisterFile,
        width: u8,
        room: &Room,
        forbidden: &mut RegisterSet,
    ) -> Result<impl Iterator<Item = Register> + use<>> {
        let Room { tiers: Tiers { allotted, reachable, present }, dead, busy, .. } = *room;
        let run = move |first: u8| {
            (first..first.saturating_add(width)).map(move |it| Register::new(file, it))
        };
        let fit = |free: RegisterSet| {
            let free = free - *forbidden;
            let starts = free.iter().filter(|it| it.file == file && it.index % width == 0);
            starts
                .map(|it| it.index)
                .find(|&first| run(first).filter(|&it| free.contains(it)).count() == width.into())
        };
        let (idle, present) = (dead - busy, present | (dead & reachable));
        let choices =
            [allotted & idle, reachable & idle, reachable & dead, present - busy, present];
        let first = choices.into_iter().find_map(fit);
        let first = first.ok_or_else(|| Error::new("no register can be borrowed for a probe"))?;
        forbidden.extend(run(first));
        self.borrowed.extend(run(first).filter(|&it| !dead.contains(it)));
        Ok(run(first))
    }

    /// `text`, with registers and places on the stack for its placeholders.
    pub fn fill_in(&self, text: &str) -> String {
        let mut filled = String::with_capacity(text.len() + text.len() / 4);
        for (word, end) in words(text) {
            let known = match placeholder(word) {
                Some((b'T', number)) => self.general.get(number).map(|it| write!(filled, "{it}")),
                Some((b'Q', number)) => {
                    self.predicates.get(number).map(|it| write!(filled, "{it}"))
                }
                Some((b'A', number @ ..MOST_ARGUMENTS)) => {
                    Some(filled.write_str(&self.area.address(below::ARGUMENTS - 4 * number as u32)))
                }
                _ => None,
            };
            filled.extend([if known.is_some() { "" } else { word }, end]);
        }
        filled
    }

    pub fn unless_first_predicate(&self) -> Guard {
        Guard { predicate: self.predicates[0], negated: true }
    }

    pub fn saves(&self) -> String {
        let mut text: String =
            self.on_stack().map(|(it, place)| format!("STL {place}, {it}\n")).collect();
        if let Some((carrier, mask, place)) = self.predicate_carrier() {
            text += &format!("P2R {carrier}, PR, RZ, {mask:#x}; STL {place}, {carrier}");
        }
        text
    }

    pub fn restores(&self) -> String {
        let predicates = self.predicate_carrier().map(|(carrier, mask, place)| {
            format!("LDL {carrier}, {place}; R2P PR, {carrier}, {mask:#x}\n")
        });
        let general = self.on_stack().map(|(it, place)| format!("LDL {it}, {place}\n"));
        predicates.into_iter().chain(general).collect()
    }

    fn on_stack(&self) -> impl Iterator<Item = (Register, String)> {
        let borrowed = self.general.iter().zip(0..).filter(|(it, _)| self.borrowed.contains(**it));
        borrowed.map(|(&register, nth)| (register, self.area.slot(below::BORROWED - 4 * nth)))
    }

    fn predicate_carrier(&self) -> Option<(Register, u8, String)> {
        let borrowed = self.predicates.iter().filter(|&&it| self.borrowed.contains(it));
        let mask = borrowed.fold(0, |mask, it| mask | 1 << it.index);
        (mask != 0).then(|| (self.general[0], mask, self.area.slot(below::PREDICATES)))
    }
}

/// A register that a probe names may be the first of a pair.
fn pair(first: u8) -> [Register; 2] {
    [first, first.saturating_add(1)].map(|index| Register::new(RegisterFile::General, index))
}

/// Each run of letters and digits, with the character that ends it.
fn words(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let pieces = text.split_inclusive(is_end);
    pieces.map(move |piece| piece.split_at(piece.trim_end_matches(is_end).len()))
}

/// The letter and the number of a word such as `T4`.
fn placeholder(word: &str) -> Option<(u8, usize)> {
    let letter = *word.as_bytes().first().filter(|letter| letter.is_ascii_uppercase())?;
    Some((letter, word[1..].parse::<u8>().ok()?.into()))
}
