//! What each section is to an excerpt.

use object::{LittleEndian as LE, elf};
use sass_cubin::{Cubin, Section, SectionIndex};

use crate::headers::Headers;

/// The prefixes of the sections that all kernels use.
const SHARED: &[&str] = &[
    ".note.nv.",
    ".nv.callgraph",
    ".nv.compat",
    ".nv.constant",
    ".nv.info",
    ".nv.prototype",
    ".nv.rel.action",
    ".nv.shared.reserved.",
    ".nv_debug.shared",
];
/// The prefixes of debug information and of the second copy of the code.
const UNNEEDED: &[&str] = &[".debug_", ".nv_debug_", ".nv.capmerc.", ".nv.merc."];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The code in this section, or something that belongs to it.
    Function(SectionIndex),
    /// What all kernels use, so that every excerpt keeps it.
    Shared,
    /// The `__device__` variables.
    Variables,
    /// The table of source lines, which passes read.
    Lines,
    Unneeded,
    Unknown,
}

impl Role {
    /// The role of each section, by index. A table of relocations has the role of the section that it fills in.
    pub fn of_each(cubin: &Cubin, headers: &Headers) -> Vec<Self> {
        let role = |section: &Section| {
            let info = headers.section(section).sh_info.get(LE);
            match (headers.kind(section), cubin.sections().get(info as usize)) {
                _ if section.name.starts_with(".nv.merc.") => Self::Unneeded,
                (elf::SHT_REL | elf::SHT_RELA, Some(filled)) => Self::of(cubin, headers, filled),
                _ => Self::of(cubin, headers, section),
            }
        };
        cubin.sections().iter().map(role).collect()
    }

    fn of(cubin: &Cubin, headers: &Headers, section: &Section) -> Self {
        let starts_with = |starts: &[&str]| starts.iter().any(|it| section.name.starts_with(it));
        let owner = SectionIndex(headers.section(section).sh_info.get(LE));
        match headers.kind(section) {
            _ if cubin.function_in(section.index).is_some() => Self::Function(section.index),
            _ if section.index.0 == 0 => Self::Shared,
            elf::SHT_SYMTAB | elf::SHT_STRTAB => Self::Shared,
            elf::SHT_NULL | elf::SHT_SYMTAB_SHNDX => Self::Unneeded,
            _ if section.name == ".debug_line" => Self::Lines,
            _ if starts_with(UNNEEDED) => Self::Unneeded,
            _ if section.is_global_memory() => Self::Variables,
            _ if section.name.starts_with(".nv.") && cubin.function_in(owner).is_some() => {
                Self::Function(owner)
            }
            _ if starts_with(SHARED) => Self::Shared,
            _ => Self::Unknown,
        }
    }
}
