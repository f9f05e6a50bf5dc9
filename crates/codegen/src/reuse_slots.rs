//! Which source each reuse flag stands for.

use sass_common::ByteOffset;
use sass_isa::{Control, Instruction, Table, Word};

/// For each bit of [`Control::reuse`], the index of the term of `instruction` that it flags.
pub fn reuse_slots(table: &Table, instruction: &Instruction) -> [Option<u8>; 4] {
    let plain = Instruction { control: Control::default(), ..instruction.clone() };
    let Ok(word) = table.encode(&plain, ByteOffset(0)) else { return [None; _] };
    std::array::from_fn(|slot| {
        let control = Control { reuse: 1 << slot, ..Control::default() }.bits()?;
        let flagged = table.decode(Word(word.0 | control), ByteOffset(0))?;
        flagged.terms.iter().position(|term| term.reuse.is_some()).map(|term| term as u8)
    })
}
