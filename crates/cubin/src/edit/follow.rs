//! Makes the offsets that are held outside the code follow it when it moves.
//!
//! Only what is listed as understood is rewritten or copied. Anything else might hold an offset,
//! and refuses the move.

mod attributes;
mod frames;
mod lines;
mod live_ranges;
mod references;
mod tables;
mod units;

use std::collections::{BTreeMap, HashMap};

use object::elf;

pub(super) use self::{
    attributes::attributes,
    tables::{TableEntry, tables},
};
use super::{
    Contents, Refusal,
    moves::{Cursor, Moves},
};
use crate::{Cubin, Section, SectionIndex, bytes::LE, section::SHT_CUDA_INFO};

/// Sections that hold no code offset, or hold each through a relocation.
const PLAIN_SECTIONS: &[&str] = &[
    ".debug_abbrev",
    ".debug_loc",
    ".debug_macinfo",
    ".debug_pubnames",
    ".debug_pubtypes",
    ".debug_ranges",
    ".debug_str",
    ".note.nv.cuinfo",
    ".note.nv.cuver",
    ".note.nv.tkinfo",
    ".nv.callgraph",
    ".nv.compat",
    ".nv.global.init",
    ".nv.metadata",
    ".nv.prototype",
    ".nv.rel.action",
    ".nv_debug_info_reg_type",
];
const PLAIN_PREFIXES: &[&str] =
    &[".nv.constant", ".nv.shared.", ".nv_debug_ptx_txt", super::attach::OWN_PREFIX];

/// How a section holds code offsets. Sections are rewritten in this order, since the last two kinds also
/// point into line tables, which change their length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Nothing,
    Attributes,
    Symbols,
    Frames,
    LiveRanges,
    Lines,
    Units,
    Relocations,
}

impl Holder {
    fn of(cubin: &Cubin, section: &Section) -> Result<Self, Refusal> {
        let is_code = cubin.function_in(section.index).is_some();
        let holder = match (section.kind(), section.name) {
            _ if section.data.is_empty() || cubin.is_second_copy(section) => Self::Nothing,
            (elf::SHT_STRTAB | elf::SHT_SYMTAB_SHNDX, _) => Self::Nothing,
            (elf::SHT_REL | elf::SHT_RELA, _) => Self::Relocations,
            (elf::SHT_SYMTAB, _) => Self::Symbols,
            (SHT_CUDA_INFO, _) => Self::Attributes,
            _ if is_code => Self::Nothing,
            (_, ".debug_frame") => Self::Frames,
            (_, ".debug_info") => Self::Units,
            (_, ".debug_line" | ".nv_debug_line_sass") => Self::Lines,
            (_, ".nv_debug_info_reg_sass") => Self::LiveRanges,
            (_, name) if PLAIN_SECTIONS.contains(&name) => Self::Nothing,
            (_, name) if PLAIN_PREFIXES.iter().any(|it| name.starts_with(it)) => Self::Nothing,
            _ => return Err(unreadable(section, "it is of an unknown kind")),
        };
        let is_debug =
            matches!(holder, Self::Frames | Self::LiveRanges | Self::Lines | Self::Units);
        if is_debug && cubin.section_named(section.name).map(|it| it.index) != Some(section.index) {
            return Err(unreadable(section, "it is the second of its name"));
        }
        if section.header.sh_addr.get(LE) != 0 {
            return Err(unreadable(section, "it has a fixed address"));
        }
        Ok(holder)
    }
}

fn unreadable(section: &Section, why: impl std::fmt::Display) -> Refusal {
    Refusal::new(format_args!("{section} may hold code offsets, and {why}"))
}

/// Whether [`shared`] can succeed. That does not depend on what has moved.
pub(super) fn check(cubin: &Cubin) -> Result<(), Refusal> {
    shared(cubin, &BTreeMap::new(), &mut Contents::new())
}

/// Rewrites the sections that functions share, once for all `moves`.
pub(super) fn shared(
    cubin: &Cubin,
    moves: &BTreeMap<SectionIndex, Moves>,
    contents: &mut Contents,
) -> Result<(), Refusal> {
    let mut moved = Moved { cubin, code: moves, lines: BTreeMap::new() };
    let holders = cubin.sections.iter().map(|it| Ok((Holder::of(cubin, it)?, it)));
    let mut holders = holders.collect::<Result<Vec<_>, _>>()?;
    holders.sort_by_key(|&(holder, _)| holder);
    for (holder, section) in holders {
        let data = match holder {
            Holder::Nothing => continue,
            Holder::Attributes => {
                attributes::check_shared(cubin, section)?;
                continue;
            }
            Holder::Symbols => Ok(references::symbols(&moved, section)),
            Holder::Frames => frames::follow(&moved, section),
            Holder::LiveRanges => live_ranges::follow(&moved, section),
            Holder::Lines => lines::follow(&moved, section).map(|(data, shifts)| {
                moved.lines.insert(section.index, shifts);
                data
            }),
            Holder::Units => units::follow(&moved, section),
            Holder::Relocations => {
                references::relocations(&moved, section, contents);
                continue;
            }
        };
        contents.insert(section.index, data.map_err(|why| unreadable(section, why))?.into());
    }
    Ok(())
}

/// Why a debug section cannot be followed.
#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("it is malformed: {0}")]
    Malformed(gimli::Error),
    #[error("it has an unknown {0}, {1:#x}")]
    Unknown(&'static str, u64),
}

impl From<gimli::Error> for Unreadable {
    fn from(error: gimli::Error) -> Self {
        Self::Malformed(error)
    }
}

type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

fn reader<'a>(section: &Section<'a>) -> Reader<'a> {
    Reader::new(section.data, gimli::LittleEndian)
}

/// Everything whose bytes have moved within their section.
struct Moved<'a> {
    cubin: &'a Cubin<'a>,
    code: &'a BTreeMap<SectionIndex, Moves<'a>>,
    /// Line tables, which change their length when their steps do.
    lines: BTreeMap<SectionIndex, lines::Shifts>,
}

impl<'a> Moved<'a> {
    /// The fields of `section` that relocations point at moved code, by their position.
    fn addresses_in(&self, section: &Section) -> Addresses<'a> {
        let addresses = self.cubin.relocations(section.index).filter_map(|relocation| {
            let (function, offset) = self.cubin.code_target(section.index, &relocation)?;
            let moves = self.code.get(&function.section().index)?;
            Some((relocation.offset, (moves, offset.0)))
        });
        Addresses(addresses.collect())
    }

    /// What a reference to `offset` in `section` has to become.
    fn address(&self, section: Option<SectionIndex>, offset: u64) -> u64 {
        let Some(section) = section else { return offset };
        match (self.code.get(&section), self.lines.get(&section), u32::try_from(offset)) {
            (Some(moves), _, Ok(offset)) => moves.address(offset).into(),
            (_, Some(shifts), _) => shifts.position(offset),
            _ => offset,
        }
    }

    /// Where the field at `offset` in `section` is now, unless its instruction was erased.
    fn field(&self, section: SectionIndex, offset: u64) -> Option<u64> {
        match self.code.get(&section) {
            Some(moves) => moves.instruction(offset.try_into().ok()?).map(u64::from),
            None => Some(self.address(Some(section), offset)),
        }
    }
}

struct Addresses<'a>(HashMap<u64, (&'a Moves<'a>, u32)>);

impl<'a> Addresses<'a> {
    /// A cursor at the moved code that the field at `position` points to, if it does.
    fn cursor(&self, position: usize) -> Option<Cursor<'a>> {
        self.0.get(&(position as u64)).map(|&(moves, offset)| Cursor::at(moves, offset))
    }
}
