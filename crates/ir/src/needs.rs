//! Whether a cubin gives a function what its code needs.
//!
//! The driver sizes parameters, shared memory and the stack from the cubin, and never from the
//! code. Code that outgrows them reads or overwrites other data, and nothing faults.

use sass_common::ByteOffset;
use sass_cubin::FunctionKind;
use sass_isa::{
    Instruction, OperandKind, RegisterFile, Table, Value, Word,
    semantics::{Kind, Semantics, Space},
};

use crate::{Cause, Function, Patch, Result};

const PARAMETER_BANK: u8 = 0;
const REGISTER_BYTES: i64 = 4;

/// A size that the code does not show, since it computes its addresses.
struct Size {
    attribute: &'static str,
    noun: &'static str,
    of: fn(sass_cubin::Function) -> u64,
}

const SIZES: [Size; 2] = [
    Size { attribute: "sass.shared", noun: "shared memory", of: |it| it.shared_memory_size() },
    Size {
        attribute: "sass.stack",
        noun: "stack",
        of: |it| it.stack_size().or(it.frame_size()).unwrap_or(0).into(),
    },
];

/// The names of the attributes that hold sizes.
pub fn attributes() -> impl Iterator<Item = &'static str> {
    SIZES.into_iter().map(|size| size.attribute)
}

/// Each size of `source` that is not zero, with its attribute.
pub fn sizes(source: sass_cubin::Function) -> impl Iterator<Item = (&'static str, i64)> {
    let bytes = move |size: Size| Some((size.attribute, i64::try_from((size.of)(source)).ok()?));
    SIZES.into_iter().filter_map(bytes).filter(|&(_, bytes)| bytes > 0)
}

impl Function<'_> {
    /// Records the sizes that `source` is given, so that its text carries them to any other cubin.
    pub(crate) fn record_sizes(&mut self, source: sass_cubin::Function) {
        sizes(source).for_each(|(attribute, bytes)| self.set_number(attribute, bytes));
    }

    /// Fails if the function, lowered as `patch`, needs more than `target` is given.
    pub fn ensure_fits(&self, patch: &Patch, target: sass_cubin::Function) -> Result<()> {
        for Size { attribute, noun, of } in SIZES {
            let (needed, given) = (self.number(attribute).unwrap_or(0), of(target));
            if needed > given {
                return Err(Cause::NeedsMemory { noun, attribute, needed, given }.into());
            }
        }
        if patch.code() == target.code() || target.kind() != FunctionKind::Kernel {
            return Ok(());
        }
        let (new, old) =
            (Extent::of(self.table, patch.code()), Extent::of(self.table, target.code()));
        let bank = target.constant_bank(PARAMETER_BANK).map(|bank| bank.size().next_multiple_of(4));
        if let Some(end) = bank.filter(|&end| new.parameters > end.max(old.parameters)) {
            return Err(Cause::NeedsParameters { needed: new.parameters, given: end }.into());
        }
        let given = target.shared_memory_size();
        let usable = given.saturating_sub(old.base_in_registers(target));
        // Dynamic shared memory is sized at launch, so its limit is unknown. The check is skipped
        // if the old code may use some: if it goes beyond the static size, or cannot be read.
        if new.shared > usable && old.shared <= usable && old.is_readable {
            return Err(Cause::ReachesPastShared { needed: new.shared, given: usable }.into());
        }
        Ok(())
    }
}

/// How far the constant offsets of some code reach, in bytes.
struct Extent {
    parameters: u64,
    shared: u64,
    is_readable: bool,
}

impl Extent {
    fn of(table: &Table, code: &[u8]) -> Self {
        let mut extent = Self { parameters: 0, shared: 0, is_readable: true };
        let mut instruction = Instruction::default();
        for (index, word) in Word::all(code).enumerate() {
            let is_known = table.decode_into(word, ByteOffset::of_index(index), &mut instruction);
            match Semantics::of(&instruction).filter(|_| is_known) {
                Some(semantics) => extent.include(&instruction, &semantics),
                None => extent.is_readable = false,
            }
        }
        extent
    }

    fn include(&mut self, instruction: &Instruction, semantics: &Semantics) {
        let end = |offset: i64, bytes: i64| u64::try_from(offset + bytes).unwrap_or(0);
        for operand in instruction.operands() {
            if let OperandKind::Constant(it) = operand.kind()
                && it.bank == Value::Integer(PARAMETER_BANK.into())
            {
                let is_data = |file| matches!(file, RegisterFile::General | RegisterFile::Uniform);
                let loaded = instruction.defs().filter(|it| is_data(it.file)).count() as i64;
                let is_wide = semantics.is(Kind::Constant) && loaded > 1;
                let bytes = if is_wide { loaded * REGISTER_BYTES } else { 1 };
                self.parameters = self.parameters.max(end(it.offset, bytes));
            }
        }
        // In a copy from global memory, the shared address comes first.
        let address = instruction.addresses().next().filter(|it| it.space.is_empty());
        if let Some(address) = address.filter(|_| semantics.spaces().contains(Space::Shared)) {
            self.shared = self.shared.max(end(address.offset, 1));
        }
    }

    /// The size of the reserved start of shared memory if the code adds it in a register, and else
    /// zero. An offset that lies within the reserved bytes shows that the code does so.
    fn base_in_registers(&self, function: sass_cubin::Function) -> u64 {
        let reserved = function.cubin().reserved_shared_memory();
        if self.shared <= reserved && !function.cubin().header().relocatable { reserved } else { 0 }
    }
}
