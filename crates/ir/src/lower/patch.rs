//! New code for a cubin, with what the cubin needs in order to follow it.

use sass_analysis::Cfg;
use sass_common::ByteOffset;
use sass_cubin::{Editor, Place, Refusal, Relayout};
use sass_isa::{Control, RegisterFile, Table, Word, semantics};

use super::{
    Lowering,
    allocate::RESERVED_REGISTERS,
    emit::{self, Code, Item, Layout},
    original::Original,
};
use crate::{Error, Result, body::Body, form::Kind, lift::places::Places};

/// Sections of code are multiples of this.
const ALIGNMENT: usize = 128;

/// A function's new code.
#[derive(Debug)]
pub struct Patch {
    /// The whole section.
    code: Vec<u8>,
    length: usize,
    fit: Fit,
}

#[derive(Debug)]
enum Fit {
    /// Every instruction is where it was.
    InPlace,
    /// Nothing of the old code is left, and the slot keeps its size.
    Replacement,
    Moved {
        places: Vec<Place>,
        exits: Vec<ByteOffset>,
        table_reads: Vec<i64>,
        registers: Option<u32>,
        extra_stack: u32,
    },
}

impl Patch {
    pub(super) fn new(lowering: &Lowering, source: sass_cubin::Function) -> Result<Self> {
        let &Lowering { table, ref body, ref original, ref items, extra_stack, ref woven } =
            lowering;
        let (ref layout, Code { words, table_reads }) = lowering.encode()?;
        let mut code = Vec::with_capacity((words.len() * Word::BYTES).next_multiple_of(ALIGNMENT));
        code.extend(words.iter().flat_map(|word| word.to_bytes()));
        let (length, slot) = (words.len(), source.code().len());
        let registers = registers_needed(table, source, body, woven.highest_register);
        let places = places(body, items, layout, original);
        let stays = |(index, place): (usize, &Place)| {
            place.instruction == Some(ByteOffset::of_index(index))
        };
        let (fit, size) = if original.is_replaced && registers.is_none() && code.len() <= slot {
            (Fit::Replacement, slot)
        } else if original.is_replaced {
            return Err(Error::new(
                "the new body needs more room or registers than the old one had",
            ));
        } else if code.len() == slot && registers.is_none() && places.iter().enumerate().all(stays)
        {
            (Fit::InPlace, slot)
        } else {
            require_movable(table, source)?;
            let is_new_exit = |&op: &usize| {
                body.ops[op].form.is(semantics::Kind::Exit) && original.claim(op).is_none()
            };
            let exits = (0..body.ops.len()).filter(is_new_exit).map(|op| layout.ops[op]).collect();
            (
                Fit::Moved { places, exits, table_reads, registers, extra_stack },
                code.len().next_multiple_of(ALIGNMENT),
            )
        };
        if code.len() < size {
            // As the compiler pads.
            let filler =
                emit::nop(table, Control { stall: 0, yields: true, ..Control::default() })?;
            code.extend(filler.to_bytes().iter().cycle().take(size - code.len()));
        }
        Ok(Self { code, length, fit })
    }

    /// The new section, with its padding.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The number of instructions that were encoded, which leaves out the padding.
    pub fn instructions(&self) -> usize {
        self.length
    }

    /// Whether the cubin's symbols, attributes and tables have to follow.
    pub fn moves_code(&self) -> bool {
        matches!(self.fit, Fit::Moved { .. })
    }

    /// Where the instruction that was at `old` is now, unless it is gone.
    pub fn follow(&self, old: ByteOffset) -> Option<ByteOffset> {
        match &self.fit {
            Fit::InPlace => Some(old),
            Fit::Replacement => None,
            Fit::Moved { places, .. } => places.get(old.index())?.instruction,
        }
    }

    /// Puts the code in the place of `function`, which it was lowered for.
    pub fn store<'a>(
        &'a self,
        editor: &mut Editor<'a>,
        function: sass_cubin::Function,
    ) -> Result<(), Refusal> {
        let code = &self.code;
        match &self.fit {
            Fit::InPlace => editor.overwrite(function, code),
            Fit::Replacement => editor.replace(function, code, [0; Word::BYTES]),
            &Fit::Moved {
                ref places,
                exits: ref new_exits,
                ref table_reads,
                registers,
                extra_stack,
            } => {
                let new = Relayout { code, places, new_exits, table_reads, registers, extra_stack };
                editor.relayout(function, &new)
            }
        }
    }
}

fn require_movable(table: &Table, source: sass_cubin::Function) -> Result<()> {
    let view = sass_load::function(source, table);
    let all: Vec<_> = (0..view.code.count()).collect();
    match Places::new(&view, &Cfg::new(&view), source.index(), &all).obstacle {
        None => Ok(()),
        Some((offset, cause)) => Err(Error {
            offset: Some(offset),
            ..Error::new(format_args!("{cause}, so no code can move"))
        }),
    }
}

/// The register count, where the new code goes beyond both the old code and the old count.
fn registers_needed(
    table: &Table,
    source: sass_cubin::Function,
    body: &Body,
    of_probes: Option<u8>,
) -> Option<u32> {
    let general = body.slots.iter().filter(|slot| slot.file == RegisterFile::General);
    let highest = general.filter_map(|slot| slot.index).chain(of_probes).max()?;
    let needed = u32::from(highest) + 1 + RESERVED_REGISTERS;
    let reaches_as_high = |(index, word)| {
        table.decode(word, ByteOffset::of_index(index)).is_none_or(|old| {
            old.uses()
                .chain(old.defs())
                .any(|it| it.file == RegisterFile::General && it.index >= highest)
        })
    };
    let fits = source.register_count().is_some_and(|count| needed <= count)
        || Word::all(source.code()).enumerate().any(reaches_as_high);
    (!fits).then_some(needed.min(u8::MAX.into()))
}

/// Where each old instruction has gone, and where control that came to it goes.
fn places(body: &Body, items: &[Item], layout: &Layout, original: &Original) -> Vec<Place> {
    let old = &original.instructions;
    let mut entries = vec![None; old.len()];
    // What is inserted before an instruction runs first, back to the instruction before or to the
    // start of the block.
    let (mut entry, mut block) = (ByteOffset(0), 0);
    for item in items.iter().filter(|item| !item.is_filler) {
        if item.op == body.blocks[block].ops.end {
            block += 1;
            entry = layout.block(body, block);
        }
        if let Some(claim) = original.claim(item.op).filter(|&claim| old[claim].is_intact) {
            entries[claim] = Some(std::mem::replace(&mut entry, layout.ops[item.op].next()));
        }
    }
    let mut next = layout.end;
    for entry in entries.iter_mut().rev() {
        next = *entry.get_or_insert(next);
    }
    // A label holds its place even where all the instructions after it have been replaced.
    for (index, op) in body.ops.iter().enumerate().filter(|(_, op)| op.form.kind == Kind::Label) {
        if let Some(entry) = op.origin.and_then(|origin| entries.get_mut(origin.index())) {
            *entry = Some(layout.ops[index]);
        }
    }
    entries.iter_mut().take(1).for_each(|first| *first = Some(ByteOffset(0)));
    let place = |(entry, old): (Option<_>, &super::original::Old)| Place {
        entry: entry.unwrap_or(layout.end),
        instruction: old.heir.map(|op| layout.ops[op]),
    };
    entries.into_iter().zip(old).map(place).collect()
}
