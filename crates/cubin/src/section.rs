//! Sections.

use std::{fmt, ops::Range};

use object::elf;
use sass_common::printable;

use crate::{
    Error,
    bytes::{LE, Names, collect_exact},
    error::Result,
    header::{SectionHeader, Tables, section_data},
};

pub(crate) const SHT_CUDA_INFO: u32 = 0x7000_0000;
pub(crate) const SHT_CUDA_CALLGRAPH: u32 = 0x7000_0001;
const SHT_CUDA_GLOBAL: u32 = 0x7000_0007;
const SHT_CUDA_LOCAL: u32 = 0x7000_0009;
const SHT_CUDA_SHARED: u32 = 0x7000_000a;
const SHT_CUDA_RESERVED_SHARED: u32 = 0x7000_0015;
const SHT_CUDA_CAPSULE: u32 = 0x7000_0016;
/// Marks the sections of the second form of the code, which cubins hold from sm_100 on.
const SHF_SECOND_COPY: u64 = 0x1000_0000;

/// Whether sections of this type have contents, and not just a size.
pub(crate) fn occupies_file(kind: u32) -> bool {
    !matches!(
        kind,
        elf::SHT_NULL
            | elf::SHT_NOBITS
            | SHT_CUDA_GLOBAL
            | SHT_CUDA_LOCAL
            | SHT_CUDA_SHARED
            | SHT_CUDA_RESERVED_SHARED
    )
}

/// A position in the section table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionIndex(pub u32);

impl SectionIndex {
    pub(crate) fn get(self) -> usize {
        self.0 as usize
    }
}

/// One section. It displays as messages name it: `section 14 (.text.scale)`.
#[derive(Clone, Copy)]
pub struct Section<'data> {
    /// Its position in the table.
    pub index: SectionIndex,
    /// Its name, which need not be unique.
    pub name: &'data str,
    /// Its contents, which are empty for memory that starts uninitialised.
    pub data: &'data [u8],
    pub(crate) header: SectionHeader,
}

impl<'data> Section<'data> {
    pub(crate) fn parse_all(bytes: &'data [u8], tables: &Tables) -> Result<Vec<Self>> {
        let names_index = tables.names_index();
        let names = tables.sections.get(names_index);
        let names = names.filter(|it| it.sh_type.get(LE) == elf::SHT_STRTAB).ok_or_else(|| {
            Error::damaged("header", format!("section {names_index} is no table of names"))
        })?;
        let names = Names::new(section_data(bytes, names_index, names)?);
        let parse = |(index, &header): (usize, &SectionHeader)| {
            let name = names.get(header.sh_name.get(LE));
            Ok(Self {
                index: SectionIndex(index as u32),
                name: name.map_err(|cause| Error::damaged(format!("section {index}"), cause))?,
                data: section_data(bytes, index, &header)?,
                header,
            })
        };
        collect_exact(tables.sections.iter().enumerate().map(parse))
    }

    /// How many bytes it takes once loaded.
    pub fn size(&self) -> u64 {
        self.header.sh_size.get(LE)
    }

    /// Where [`data`](Self::data) lies in the file.
    pub fn file_range(&self) -> Range<usize> {
        let start = if self.data.is_empty() { 0 } else { self.header.sh_offset.get(LE) as usize };
        start..start + self.data.len()
    }

    /// The number that instructions name it by, as in `c[0x2][…]`, if it is a constant bank.
    pub fn constant_bank(&self) -> Option<u8> {
        self.name.strip_prefix(".nv.constant")?.split('.').next()?.parse().ok()
    }

    /// Whether the driver puts it into memory.
    pub fn is_loaded(&self) -> bool {
        self.has_flag(elf::SHF_ALLOC)
    }

    /// Whether it holds `__device__` variables.
    pub fn is_global_memory(&self) -> bool {
        matches!(self.name, ".nv.global" | ".nv.global.init")
    }

    pub(crate) fn kind(&self) -> u32 {
        self.header.sh_type.get(LE)
    }

    pub(crate) fn link(&self) -> SectionIndex {
        SectionIndex(self.header.sh_link.get(LE))
    }

    pub(crate) fn info(&self) -> u32 {
        self.header.sh_info.get(LE)
    }

    pub(crate) fn has_flag(&self, flag: impl Into<u64>) -> bool {
        self.header.sh_flags.get(LE) & flag.into() != 0
    }

    /// Whether its flags or its name say that it holds code.
    pub(crate) fn claims_code(&self) -> bool {
        self.has_flag(elf::SHF_EXECINSTR) || self.name == ".text" || self.name.starts_with(".text.")
    }

    pub(crate) fn holds_relocations(&self) -> bool {
        matches!(self.kind(), elf::SHT_REL | elf::SHT_RELA)
    }

    /// Whether it is one of the tables that describe the other sections.
    pub(crate) fn is_table(&self) -> bool {
        let holds_names =
            matches!(self.kind(), elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB);
        holds_names || self.holds_relocations() || self.kind() == SHT_CUDA_INFO
    }

    /// Whether its flags, its type or its name say that it is part of the second copy.
    pub(crate) fn claims_second_copy(&self) -> bool {
        let is_marked = self.has_flag(SHF_SECOND_COPY)
            || self.kind() == SHT_CUDA_CAPSULE
            || self.name.starts_with(".nv.capmerc.")
            || self.name.starts_with(".nv.merc.");
        is_marked && !self.is_table()
    }

    pub(crate) fn damaged(&self, cause: impl ToString) -> Error {
        Error::damaged(self, cause)
    }
}

impl fmt::Display for Section<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "section {} ({})", self.index.0, printable(self.name))
    }
}

impl fmt::Debug for Section<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
