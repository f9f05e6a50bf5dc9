//! Relocations: places that the linker or the driver fills in.

use object::{LittleEndian, elf};
use sass_common::ByteOffset;

use crate::{
    Section, SymbolIndex,
    bytes::{LE, number, records},
};

/// How a [`Relocation`] is computed, and which bits it fills: an `R_CUDA_*` number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RelocationKind(pub u32);

impl RelocationKind {
    /// The size in bytes of a plain address in data, if that is what this kind fills in.
    pub(crate) fn data_width(self) -> Option<usize> {
        match self.0 {
            1 | 3 => Some(4),
            2 | 4 => Some(8),
            _ => None,
        }
    }
}

/// A place that gets a symbol's address at link or load time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Bytes from the start of the section that is filled in.
    pub offset: u64,
    /// What is filled in.
    pub kind: RelocationKind,
    /// Whose address it is. It is always in [`Cubin::symbols`](crate::Cubin::symbols).
    pub symbol: SymbolIndex,
    /// What is added to the address. Without one, the bits in place are added.
    pub addend: Option<i64>,
}

impl Relocation {
    /// The entries of a `.rel` or `.rela` section.
    pub(crate) fn all<'data>(table: &Section<'data>) -> impl Iterator<Item = Self> + use<'data> {
        let (plain, with_addends) = match table.kind() {
            elf::SHT_REL => (table.data, &[][..]),
            _ => (&[][..], table.data),
        };
        let plain = records::<elf::Rel64<LittleEndian>>(plain).iter();
        let with_addends = records::<elf::Rela64<LittleEndian>>(with_addends).iter();
        let plain = plain.map(|it| (it.r_offset, it.r_info, None));
        let with_addends = with_addends.map(|it| (it.r_offset, it.r_info, Some(it.r_addend)));
        plain.chain(with_addends).map(|(offset, info, addend)| Self {
            offset: offset.get(LE),
            kind: RelocationKind(info.get(LE) as u32),
            symbol: SymbolIndex((info.get(LE) >> 32) as u32),
            addend: addend.map(|addend| addend.get(LE)),
        })
    }

    /// Whether it fills in an operand of one 128-bit instruction. Other kinds store whole words.
    pub(crate) fn fills_operand(&self) -> bool {
        let is_operand = match self.kind.0 {
            // Addresses, function descriptors and offsets in constant banks.
            55..=66 | 74 | 75 | 100 | 112..=115 => true,
            // This pair lets a linker turn a YIELD into a NOP.
            68 => self.symbol.0 == 0 && self.addend == Some(0x118),
            69 => true,
            _ => false,
        };
        is_operand && self.offset.is_multiple_of(ByteOffset::STEP.into())
    }

    /// The addend, wherever it is kept. `data` is the section that is filled in.
    pub(crate) fn addend_in(&self, data: &[u8]) -> i64 {
        let in_place = || number(data, self.offset as usize, self.kind.data_width()?);
        self.addend.unwrap_or_else(|| in_place().unwrap_or(0) as i64)
    }
}
