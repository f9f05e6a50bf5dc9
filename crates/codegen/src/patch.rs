//! New code for a cubin, with what the cubin needs in order to follow it.

use sass_common::ByteOffset;
use sass_cubin::{Destination, Editor, Refusal, Relayout};
use sass_isa::{Control, Origin, RegisterFile, Word, abi::RESERVED_REGISTERS, semantics};

use crate::{
    emit::{self, Code},
    error::{Cause, Result},
    function::{BlockKind, Function},
    op::{Claim, Kind, Op, Scratch},
    original::Original,
    repairs::Repairs,
};

/// Sections of code are multiples of this.
const ALIGNMENT: usize = 128;

/// A function's new code.
#[derive(Debug)]
pub struct Patch {
    /// The whole section.
    code: Vec<u8>,
    /// One for each instruction but the padding.
    notes: Vec<Note>,
    repairs: Repairs,
    fit: Fit,
}

/// What the word of an instruction does not tell.
#[derive(Debug)]
struct Note {
    position: u32,
    scratch: Scratch,
    is_stated: bool,
    is_same: bool,
}

#[derive(Debug)]
enum Fit {
    /// Every instruction is where it was.
    InPlace,
    /// Nothing of the old code is left, and the slot keeps its size.
    Replacement,
    Moved {
        places: Vec<Destination>,
        exits: Vec<ByteOffset>,
        table_reads: Vec<i64>,
        registers: Option<u32>,
        extra_stack: u32,
    },
}

impl Patch {
    pub(crate) fn new(
        function: &Function,
        original: &Original,
        source: sass_cubin::Function,
        extra_stack: u32,
    ) -> Result<Self> {
        let Code { words, table_reads } = emit::encode(function, original)?;
        let mut code = Vec::with_capacity((words.len() * Word::BYTES).next_multiple_of(ALIGNMENT));
        code.extend(words.iter().flat_map(|word| word.to_bytes()));
        let ops = || function.layout().flat_map(|(_, it)| &it.ops).filter(|op| op.has_code());
        let (slot, registers) = (source.code().len(), registers_needed(function, source));
        let places = places(function, original);
        let stays = |(index, place): (usize, &Destination)| {
            place.instruction == Some(ByteOffset::of_index(index))
        };
        let (fit, size) = if original.is_replaced && registers.is_none() && code.len() <= slot {
            (Fit::Replacement, slot)
        } else if original.is_replaced {
            return Err(Cause::ReplacementTooLarge.into());
        } else if code.len() == slot && registers.is_none() && places.iter().enumerate().all(stays)
        {
            (Fit::InPlace, slot)
        } else {
            let new = ops().enumerate().filter(|(_, op)| op.replaces.is_none());
            let exits = new.filter(|(_, op)| op.is(semantics::Kind::Exit));
            let exits = exits.map(|(index, _)| ByteOffset::of_index(index)).collect();
            let size = code.len().next_multiple_of(ALIGNMENT);
            (Fit::Moved { places, exits, table_reads, registers, extra_stack }, size)
        };
        if code.len() < size {
            // As the compiler pads.
            let control = Control { stall: 0, yields: true, ..Control::default() };
            let nop = function.table.assemble("NOP", control, ByteOffset(0))?;
            let nop = function.table.encode(&nop, ByteOffset(0))?;
            code.extend(nop.to_bytes().iter().cycle().take(size - code.len()));
        }
        let note = |op: &Op| Note {
            position: op.position,
            scratch: op.scratch,
            is_stated: op.claim == Claim::Stated,
            is_same: op.is_same,
        };
        Ok(Self { code, notes: ops().map(note).collect(), repairs: function.repairs, fit })
    }

    /// The new section, with its padding.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The number of instructions that were encoded, which leaves out the padding.
    pub fn instructions(&self) -> usize {
        self.notes.len()
    }

    /// Whether the back end chose the registers of this part of the instruction at `offset`. Otherwise
    /// the compiler or a pass named them.
    pub fn is_scratch(&self, offset: ByteOffset, origin: Origin) -> bool {
        self.notes.get(offset.index()).is_some_and(|it| it.scratch.contains(origin))
    }

    /// Whether the user stated the control of the instruction at `offset`.
    pub fn is_stated(&self, offset: ByteOffset) -> bool {
        self.notes.get(offset.index()).is_some_and(|it| it.is_stated)
    }

    /// Whether the instruction at `offset` is one of the old code, on the same registers.
    pub fn is_same(&self, offset: ByteOffset) -> bool {
        self.notes.get(offset.index()).is_some_and(|it| it.is_same)
    }

    /// The [position](Op::position) of the op that the instruction at `offset` is, or was added for.
    pub fn position(&self, offset: ByteOffset) -> Option<u32> {
        self.notes.get(offset.index()).map(|it| it.position)
    }

    /// How much inherited control had to change.
    pub fn repairs(&self) -> Repairs {
        self.repairs
    }

    /// Whether the cubin's symbols, attributes and tables have to follow.
    pub fn moves_code(&self) -> bool {
        matches!(self.fit, Fit::Moved { .. })
    }

    /// Whether nothing of the old code is left.
    pub fn replaces_body(&self) -> bool {
        matches!(self.fit, Fit::Replacement)
    }

    /// Where the instruction that was at `old` is now, unless it is gone.
    pub fn follow(&self, old: ByteOffset) -> Option<ByteOffset> {
        match &self.fit {
            Fit::InPlace => Some(old),
            Fit::Replacement => None,
            Fit::Moved { places, .. } => places.get(old.index())?.instruction,
        }
    }

    /// Puts the code in the place of `function`, which it was made for.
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

/// The register count, where the new code goes beyond both the old code and the old count.
fn registers_needed(function: &Function, source: sass_cubin::Function) -> Option<u32> {
    let lasts = function.ops().flat_map(|op| &op.operands).filter_map(|it| it.registers().last());
    let highest = lasts.filter(|it| it.file == RegisterFile::General).map(|it| it.index).max()?;
    let needed = u32::from(highest) + 1 + RESERVED_REGISTERS;
    let reaches_as_high = |(index, word)| {
        function.table.decode(word, ByteOffset::of_index(index)).is_none_or(|old| {
            let mut registers = old.uses().chain(old.defs());
            registers.any(|it| it.file == RegisterFile::General && it.index >= highest)
        })
    };
    let fits = source.register_count().is_some_and(|count| needed <= count)
        || Word::all(source.code()).enumerate().any(reaches_as_high);
    (!fits).then_some(needed.min(u8::MAX.into()))
}

/// Where each old instruction has gone, and where control that came to it goes.
fn places(function: &Function, original: &Original) -> Vec<Destination> {
    let count = original.instructions.len();
    let (mut entries, mut moved, mut labels) = (vec![None; count], vec![None; count], Vec::new());
    // What is inserted before an instruction runs first, back to the instruction before or to the
    // start of the block.
    let (mut offset, mut entry) = (ByteOffset(0), ByteOffset(0));
    for (_, block) in function.layout() {
        entry = if block.kind == BlockKind::Given { offset } else { entry };
        for op in &block.ops {
            if let (Kind::Label(_), Some(origin), true) = (&op.kind, op.origin, op.is_intact) {
                labels.push((origin.index(), offset));
            }
            if let Some(old) = op.replaces.map(|it| it as usize) {
                moved[old] = Some(offset);
                entries[old] = op.is_intact.then(|| std::mem::replace(&mut entry, offset.next()));
            }
            offset = if op.has_code() { offset.next() } else { offset };
        }
    }
    let mut next = offset;
    let mut entries: Vec<_> = (entries.into_iter().rev())
        .map(|entry| {
            next = entry.unwrap_or(next);
            next
        })
        .collect();
    entries.reverse();
    // A label holds its place even where all the instructions after it have been replaced.
    for (old, offset) in labels.into_iter().chain([(0, ByteOffset(0))]) {
        entries.get_mut(old).into_iter().for_each(|entry| *entry = offset);
    }
    entries
        .into_iter()
        .zip(moved)
        .map(|(entry, instruction)| Destination { entry, instruction })
        .collect()
}
