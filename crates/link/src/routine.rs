//! Fits a linked tool into one function.
//!
//! The back end saves the general registers and predicates that a routine writes. A warp's threads
//! share its uniform registers and convergence barriers, so those cannot be saved where it has diverged.
//! The tool gets ones that the function never uses instead.

use std::collections::{BTreeMap, BTreeSet};

use sass_common::ByteOffset;
use sass_cubin::{Function, FunctionKind};
use sass_isa::{Register, RegisterFile, Table, Value, Word};

use crate::{Error, Linked, Result};

const BARRIERS: u8 = 16;
const STACK_ALIGNMENT: u32 = 16;
const STACK_POINTER: Register = Register::new(RegisterFile::General, 1);
/// The registers below this carry arguments, or serve the back end.
const FIRST_SPARE: u8 = 16;

impl Linked {
    /// The text of a routine for `caller`. It runs `prologue`, and then the tool in the threads in which
    /// that sets `P0`. The tool's stack starts `floor` bytes below the stack pointer.
    pub fn routine(
        &self,
        caller: Function,
        table: &Table,
        prologue: &str,
        floor: u32,
    ) -> Result<String> {
        let taken = Taken::by(caller, table);
        let barriers =
            Vec::from_iter((0..BARRIERS).rev().filter(|it| !taken.barriers.contains(it)));
        let &outer = barriers.get(self.barriers).ok_or(Error::Crowded("convergence barriers"))?;
        let mut registers = self.uniform_registers(&taken, table)?;

        // The tool gets a stack pointer of its own. The store at the bottom of its stack makes the
        // back end put its slots further down, since it keeps below every `[R1+-…]` in the code.
        let general = |index| Register::new(RegisterFile::General, index);
        let mut frame = String::new();
        if self.registers.contains(&STACK_POINTER) {
            let spare = (FIRST_SPARE..u8::MAX).map(general).find(|it| !self.registers.contains(it));
            let spare = spare.ok_or(Error::Crowded("registers"))?;
            let floor = floor.next_multiple_of(STACK_ALIGNMENT);
            let deepest = floor.saturating_add(self.stack.max(STACK_ALIGNMENT));
            frame =
                format!("STL [R1+-{deepest:#x}], RZ; IADD3 {spare}, PT, PT, R1, -{floor:#x}, RZ");
            registers.insert(STACK_POINTER, spare);
        }
        let all = self.registers.iter().chain(registers.values());
        let highest = all.filter(|it| it.file == RegisterFile::General).map(|it| it.index).max();
        let body = rename(&self.text, |word| match barrier(word) {
            Some(number) => Some(format!("B{}", barriers[usize::from(number)])),
            None => registers.get(&word.parse().ok()?).map(Register::to_string),
        });
        let count = highest.map_or(0, |it| it + 1);
        Ok(format!(
            "REGISTERS {count}
            {prologue}
            {frame}
            BSSY B{outer}, `(tool_over); @!P0 BRA tool_join
            {body}
            tool_join:; BSYNC B{outer}; tool_over:"
        ))
    }

    /// Moves the tool's uniform registers in aligned groups, so that wide operands stay whole.
    fn uniform_registers(
        &self,
        taken: &Taken,
        table: &Table,
    ) -> Result<BTreeMap<Register, Register>> {
        let mut moved = BTreeMap::new();
        let widest = self.widest_uniform.next_power_of_two();
        for (file, width) in [(RegisterFile::Uniform, widest), (RegisterFile::UniformPredicate, 1)]
        {
            let group = move |nth: u8| {
                (nth * width..(nth + 1) * width).map(move |it| Register::new(file, it))
            };
            let is_free = |&nth: &u8| !group(nth).any(|it| taken.registers.contains(&it));
            let mut free = (0..table.registers(file) / width).rev().filter(is_free);
            let own = self.registers.iter().filter(|it| it.file == file);
            for old in BTreeSet::from_iter(own.map(|it| it.index / width)) {
                let new = free.next().ok_or(Error::Crowded("uniform registers"))?;
                moved.extend(group(old).zip(group(new)));
            }
        }
        Ok(moved)
    }
}

/// The uniform registers and convergence barriers that may hold a value while a function runs.
#[derive(Default)]
struct Taken {
    registers: BTreeSet<Register>,
    barriers: BTreeSet<u8>,
}

impl Taken {
    /// Threads of the warp may be anywhere else in the kernel, or in any function that it calls.
    fn by(function: Function, table: &Table) -> Self {
        let callees = function.cubin().functions().filter(|it| it.kind() != FunctionKind::Kernel);
        let all = callees.chain(function.calling_kernels()).chain([function]);
        let mut taken = Self::default();
        for word in all.flat_map(|it| Word::all(it.code())) {
            let Some(instruction) = table.decode(word, ByteOffset(0)) else { continue };
            let effects = instruction.effects().filter(|it| it.first.file.is_uniform());
            taken.registers.extend(effects.flat_map(|it| it.reads().chain(it.writes())));
            taken.barriers.extend(instruction.terms.iter().filter_map(|term| match term.value {
                Value::Name(name) => barrier(name.as_str()),
                _ => None,
            }));
        }
        taken
    }
}

/// The number of the convergence barrier that `word` names.
pub fn barrier(word: &str) -> Option<u8> {
    word.strip_prefix('B')?.parse().ok()
}

/// `text` with each word for which `new` has another. A word after a dot is a suffix, and stays.
pub fn rename(text: &str, mut new: impl FnMut(&str) -> Option<String>) -> String {
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let mut renamed = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_end) {
        let (word, end) = piece.split_at(piece.trim_end_matches(is_end).len());
        let other = if renamed.ends_with('.') { None } else { new(word) };
        renamed.extend([other.as_deref().unwrap_or(word), end]);
    }
    renamed
}
