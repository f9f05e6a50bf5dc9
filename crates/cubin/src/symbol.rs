//! Symbols.

use object::{LittleEndian, elf};

use crate::{
    Section, SectionIndex,
    bytes::{LE, Names, collect_exact, number, records},
    error::Result,
};

pub(crate) type RawSymbol = elf::Sym64<LittleEndian>;

/// Set in `st_other` for a function that the host can launch.
const STO_CUDA_ENTRY: u8 = 0x10;
/// Set in `st_other` for a `__managed__` variable.
const STO_CUDA_MANAGED: u8 = 0x04;
/// The bits of `st_other` that name a variable's memory, before it is linked.
const STO_CUDA_SPACE: u8 = 0xe0;
const STO_CUDA_SHARED: u8 = 0x40;
/// The type of a variable that is not linked yet.
const STT_CUDA_OBJECT: u8 = 13;

/// A position in the symbol table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolIndex(pub u32);

/// A name for code or data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'data> {
    /// Its position in the table.
    pub index: SymbolIndex,
    /// Its name, mangled where the source is C++.
    pub name: &'data str,
    /// The section that it lies in, or `None` where another module or the driver defines it.
    pub section: Option<SectionIndex>,
    /// Bytes from the start of that section.
    pub value: u64,
    /// How many bytes it covers.
    pub size: u64,
    info: u8,
    other: u8,
}

impl<'data> Symbol<'data> {
    pub(crate) fn parse_all(table: &Section<'data>, all: &[Section<'data>]) -> Result<Vec<Self>> {
        if table.header.sh_entsize.get(LE) != size_of::<RawSymbol>() as u64 {
            return Err(table.damaged("its entries have the wrong size"));
        }
        let names = all.get(table.link().get()).filter(|names| names.kind() == elf::SHT_STRTAB);
        let names = Names::new(names.ok_or_else(|| table.damaged("it has no names"))?.data);
        let wide_indices = all
            .iter()
            .find(|it| it.kind() == elf::SHT_SYMTAB_SHNDX && it.link() == table.index)
            .map_or(&[][..], |section| section.data);
        let parse = |(index, raw): (usize, &RawSymbol)| {
            let damaged = |cause| table.damaged(format!("symbol {index}: {cause}"));
            let section = match raw.st_shndx.get(LE) {
                elf::SHN_UNDEF | elf::SHN_ABS | elf::SHN_COMMON => None,
                elf::SHN_XINDEX => Some(number(wide_indices, 4 * index, 4).unwrap_or(u64::MAX)),
                section => Some(section.into()),
            };
            if section.is_some_and(|section| section >= all.len() as u64) {
                return Err(damaged("its section does not exist"));
            }
            Ok(Self {
                index: SymbolIndex(index as u32),
                name: names.get(raw.st_name.get(LE)).map_err(damaged)?,
                section: section.map(|section| SectionIndex(section as u32)),
                value: raw.st_value.get(LE),
                size: raw.st_size.get(LE),
                info: raw.st_info,
                other: raw.st_other,
            })
        };
        collect_exact(records(table.data).iter().enumerate().map(parse))
    }

    /// Whether it names code.
    pub fn is_function(&self) -> bool {
        self.info & 0xf == elf::STT_FUNC || self.is_kernel()
    }

    /// Whether it names code that the host can launch.
    pub fn is_kernel(&self) -> bool {
        self.other & STO_CUDA_ENTRY != 0
    }

    /// Whether it names a variable that the host can use as well.
    pub fn is_managed(&self) -> bool {
        self.other & STO_CUDA_MANAGED != 0
    }

    /// Whether it names a variable in shared memory that a linker has yet to place. Its value is
    /// then its alignment, and it has no section if it is the dynamic array.
    pub fn awaits_shared_memory(&self) -> bool {
        self.info & 0xf == STT_CUDA_OBJECT && self.other & STO_CUDA_SPACE == STO_CUDA_SHARED
    }

    /// Whether it names a variable in global or constant memory that another module must define.
    pub fn is_imported_variable(&self) -> bool {
        self.info & 0xf == STT_CUDA_OBJECT && self.section.is_none() && !self.awaits_shared_memory()
    }

    /// Whether other modules can refer to it.
    pub fn is_exported(&self) -> bool {
        self.info >> 4 != elf::STB_LOCAL && self.section.is_some()
    }
}
