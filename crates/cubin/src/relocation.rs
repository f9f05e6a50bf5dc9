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
    pub fn data_width(self) -> Option<usize> {
        match self.0 {
            1 | 3 => Some(4),
            2 | 4 => Some(8),
            _ => None,
        }
    }

    /// The bits of a 128-bit instruction that this kind fills in, unless it may store all of them.
    pub fn instruction_bits(self) -> Option<u128> {
        let bits = |first: u32, count: u32| ((1 << count) - 1) << first;
        Some(match self.0 {
            // Addresses and function descriptors, whole or in halves.
            55..=57 | 61..=63 | 112 | 113 => bits(32, 32),
            59 => bits(32, 16),
            60 => bits(32, 24),
            74 => bits(40, 24),
            100 => bits(44, 20),
            // The targets of calls.
            58 => bits(34, 47),
            75 => bits(16, 8) | bits(34, 47),
            114 => bits(16, 8) | bits(34, 48),
            // Places in constant banks.
            64 => bits(40, 19),
            65 => bits(40, 14),
            66 => bits(38, 21),
            115 => bits(37, 22),
            // This pair lets a linker turn a YIELD into a NOP.
            Self::YIELD_OPCODE => bits(0, 9),
            69 => bits(87, 4),
            _ => return None,
        })
    }

    /// Whether it fills an instruction with the upper word of an address.
    pub fn is_upper_half(self) -> bool {
        matches!(self.0, 57 | 63 | 113)
    }

    /// Whether it takes a generic address, also of a variable that is not in global memory.
    pub fn is_generic(self) -> bool {
        matches!(self.0, 3 | 4)
    }

    /// How `nvdisasm` writes the half of an address that this kind takes, unless it takes all.
    pub fn half(self) -> Option<&'static str> {
        match self.0 {
            56 | 62 | 112 => Some("32@lo"),
            57 | 63 | 113 => Some("32@hi"),
            _ => None,
        }
    }

    /// The mask of the bits that a loader fills in, and the number that goes into them for `address`.
    fn field(self, address: u64, bank: u8) -> Option<(u128, u64)> {
        let in_bank = |offset: u64, bits: u32| offset | u64::from(bank) << bits;
        let number = match self.0 {
            1 | 3 => return Some((u32::MAX.into(), address)),
            // The last two are function pointers.
            2 | 4 | 35 | 102 => return Some((u64::MAX.into(), address)),
            // A loader leaves a YIELD as it is.
            Self::YIELD_OPCODE | 69 => return Some((0, 0)),
            _ if self.is_upper_half() => address >> 32,
            58 | 65 | 75 | 114 => address / 4,
            64 => in_bank(address / 4, 14),
            66 => in_bank(address, 16),
            115 => in_bank(address, 17),
            _ => address,
        };
        Some((self.instruction_bits()?, number))
    }

    const YIELD_OPCODE: u32 = 68;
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

    /// Fills in `place`, which starts at its offset, for a symbol at `address`. `bank` is the constant
    /// bank that holds the symbol, if any does. Gives `None` for a kind that we do not know.
    pub fn fill(&self, place: &mut [u8], address: u64, bank: Option<u8>) -> Option<()> {
        let address = address.wrapping_add_signed(self.addend.unwrap_or(0));
        let (field, mut number) = self.kind.field(address, bank.unwrap_or(0))?;
        let mut carry = false;
        for bit in (0..u128::BITS).filter(|bit| field >> bit & 1 == 1) {
            let (byte, mask) = (place.get_mut(bit as usize / 8)?, 1 << (bit % 8));
            let (old, new) = (self.addend.is_none() && *byte & mask != 0, number & 1 == 1);
            *byte = if old ^ new ^ carry { *byte | mask } else { *byte & !mask };
            (carry, number) = (old & new | carry & (old ^ new), number >> 1);
        }
        Some(())
    }

    /// Whether it fills in an operand of one 128-bit instruction. Other kinds store whole words.
    pub(crate) fn fills_operand(&self) -> bool {
        let makes_nop = self.symbol.0 == 0 && self.addend == Some(0x118);
        self.kind.instruction_bits().is_some()
            && (self.kind.0 != RelocationKind::YIELD_OPCODE || makes_nop)
            && self.offset.is_multiple_of(ByteOffset::STEP.into())
    }

    /// The addend, wherever it is kept. `data` is the section that is filled in.
    pub fn addend_in(&self, data: &[u8]) -> i64 {
        let in_place = || number(data, self.offset as usize, self.kind.data_width()?);
        self.addend.unwrap_or_else(|| in_place().unwrap_or(0) as i64)
    }
}
