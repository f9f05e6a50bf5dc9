//! A whole cubin, checked and indexed.

use std::{fmt, sync::OnceLock};

use object::elf;
use sass_common::{ByteOffset, Sm, Variant};

use crate::{
    Error, Function, Header, Relocation, Section, SectionIndex, Symbol, SymbolIndex,
    attribute::Attributes, calls::Calls, function::Slot, header::Tables, kernel::Resources,
    lines::Lines, section::SHT_CUDA_INFO,
};

/// The record of `.nv.compat` that is set for an `a` target.
const COMPAT_SPECIFIC_TARGET: u8 = 9;

/// A cubin that lends slices of the caller's bytes.
///
/// Every byte that is marked as code in any way belongs to exactly one [`Function`]. A file for
/// which that cannot be made true is refused.
pub struct Cubin<'data> {
    pub(crate) bytes: &'data [u8],
    pub(crate) tables: Tables,
    pub(crate) sections: Vec<Section<'data>>,
    pub(crate) symbols: Vec<Symbol<'data>>,
    /// Sorted pairs of an owner and a section whose `sh_info` names that owner.
    attachments: Vec<(SectionIndex, SectionIndex)>,
    /// The constant banks that all functions share.
    pub(crate) shared_banks: Vec<(u8, SectionIndex)>,
    pub(crate) slots: Vec<Slot<'data>>,
    pub(crate) lines: OnceLock<Lines>,
    pub(crate) resources: OnceLock<Vec<Resources>>,
    /// The index of each function, by name and then in order.
    by_name: OnceLock<Vec<usize>>,
    calls: OnceLock<Calls>,
    pub(crate) first_targets: OnceLock<Vec<(ByteOffset, usize)>>,
    sm: Sm,
}

impl<'data> Cubin<'data> {
    /// Checks and indexes the cubin that `bytes` start with.
    pub fn parse(bytes: &'data [u8]) -> Result<Self, Error> {
        let tables = Tables::parse(bytes)?;
        let sections = Section::parse_all(bytes, &tables)?;
        let mut symbol_tables = sections.iter().filter(|it| it.kind() == elf::SHT_SYMTAB);
        let symbols = match (symbol_tables.next(), symbol_tables.next()) {
            (_, Some(second)) => return Err(second.damaged("it is a second symbol table")),
            (Some(table), None) => Symbol::parse_all(table, &sections)?,
            (None, None) => Vec::new(),
        };
        let slots = Slot::find_all(&sections, &symbols)?;
        let cubin = Self {
            bytes,
            sm: target(tables.header.sm, &sections),
            attachments: attachments(&sections),
            shared_banks: shared_banks(&sections),
            tables,
            sections,
            symbols,
            slots,
            lines: OnceLock::new(),
            resources: OnceLock::new(),
            by_name: OnceLock::new(),
            calls: OnceLock::new(),
            first_targets: OnceLock::new(),
        };
        cubin.check()?;
        Ok(cubin)
    }

    /// The bytes that it was parsed from.
    pub fn bytes(&self) -> &'data [u8] {
        self.bytes
    }

    /// What its file header says.
    pub fn header(&self) -> Header {
        self.tables.header
    }

    /// The target that it was compiled for, with its letter.
    pub fn sm(&self) -> Sm {
        self.sm
    }

    /// Every section, by index.
    pub fn sections(&self) -> &[Section<'data>] {
        &self.sections
    }

    /// The first section called `name`.
    pub fn section_named(&self, name: &str) -> Option<&Section<'data>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// Every symbol, by index.
    pub fn symbols(&self) -> &[Symbol<'data>] {
        &self.symbols
    }

    /// The symbol at `index`.
    pub fn symbol(&self, index: SymbolIndex) -> Option<&Symbol<'data>> {
        self.symbols.get(index.0 as usize)
    }

    /// Every section of code, in the order of the section table. Names may repeat.
    pub fn functions(
        &self,
    ) -> impl ExactSizeIterator<Item = Function<'_>> + DoubleEndedIterator + Clone {
        (0..self.slots.len()).map(|index| Function { cubin: self, index })
    }

    /// The function whose [`index`](Function::index) this is.
    pub fn function(&self, index: usize) -> Option<Function<'_>> {
        (index < self.slots.len()).then_some(Function { cubin: self, index })
    }

    /// The [indices](Function::index) of the functions called `name`, in order.
    pub fn indices_named(&self, name: &str) -> &[usize] {
        let name_of = |&index: &usize| Function { cubin: self, index }.name();
        let all = self.by_name.get_or_init(|| {
            let mut all = Vec::from_iter(0..self.slots.len());
            all.sort_by_key(name_of);
            all
        });
        let rest = &all[all.partition_point(|index| name_of(index) < name)..];
        &rest[..rest.partition_point(|index| name_of(index) == name)]
    }

    /// The function whose code is `section`.
    pub fn function_in(&self, section: SectionIndex) -> Option<Function<'_>> {
        self.function(self.slots.binary_search_by_key(&section, |slot| slot.section).ok()?)
    }

    /// The relocations that fill in `section`, in no particular order.
    pub fn relocations(&self, section: SectionIndex) -> impl Iterator<Item = Relocation> {
        self.attached_to(section).filter(|it| it.holds_relocations()).flat_map(Relocation::all)
    }

    /// The place in this cubin's code that a relocation of `section` points to, if it does.
    pub fn code_target(
        &self,
        section: SectionIndex,
        relocation: &Relocation,
    ) -> Option<(Function<'_>, ByteOffset)> {
        let symbol = self.symbol(relocation.symbol)?;
        let addend = relocation.addend_in(self.sections.get(section.get())?.data);
        let offset = u32::try_from(symbol.value.checked_add_signed(addend)?).ok()?;
        Some((self.function_in(symbol.section?)?, ByteOffset(offset)))
    }

    /// Whether it holds a second form of its code, as cubins do from sm_100 on.
    pub fn has_second_copy(&self) -> bool {
        self.sections.iter().any(|section| self.is_second_copy(section))
    }

    pub(crate) fn is_second_copy(&self, section: &Section) -> bool {
        section.claims_second_copy() && self.function_in(section.index).is_none()
    }

    pub(crate) fn calls(&self) -> &Calls {
        self.calls.get_or_init(|| Calls::read(self))
    }

    /// The sections that belong to `section`: its relocations, attributes, banks and memory.
    pub(crate) fn attached_to(
        &self,
        section: SectionIndex,
    ) -> impl Iterator<Item = &Section<'data>> + Clone {
        let start = self.attachments.partition_point(|&(owner, _)| owner < section);
        let run = self.attachments[start..].iter().take_while(move |&&(owner, _)| owner == section);
        run.map(|(_, attached)| &self.sections[attached.get()])
    }
}

impl fmt::Debug for Cubin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cubin({}, {} functions)", self.sm, self.slots.len())
    }
}

/// CUDA 13 keeps an `a` in `.nv.compat`, and an `f` only in its note of the compiler's flags.
fn target(sm: Sm, sections: &[Section]) -> Sm {
    let data = |name| sections.iter().find(|it| it.name == name).map_or(&[][..], |it| it.data);
    let mut compat = Attributes { rest: data(".nv.compat") };
    let family = format!("-arch sm_{}f", sm.number);
    if compat.any(|it| it.kind.0 == COMPAT_SPECIFIC_TARGET && it.value == [1]) {
        sm.with(Variant::Specific)
    } else if memchr::memmem::find(data(".note.nv.tkinfo"), family.as_bytes()).is_some() {
        sm.with(Variant::Family)
    } else {
        sm
    }
}

fn attachments(sections: &[Section]) -> Vec<(SectionIndex, SectionIndex)> {
    // Older compilers do not set `SHF_INFO_LINK`, so go by what a section is.
    let attaches = |section: &&Section| {
        section.info() != 0
            && (section.holds_relocations()
                || section.kind() == SHT_CUDA_INFO
                || section.name.starts_with(".nv.") && !section.claims_second_copy())
    };
    let mut pairs = Vec::with_capacity(sections.len());
    pairs.extend(sections.iter().filter(attaches).map(|it| (SectionIndex(it.info()), it.index)));
    pairs.sort_unstable();
    pairs
}

fn shared_banks(sections: &[Section]) -> Vec<(u8, SectionIndex)> {
    let shared = sections.iter().filter(|section| section.info() == 0);
    let mut banks: Vec<_> = shared.filter_map(|it| Some((it.constant_bank()?, it.index))).collect();
    banks.sort_unstable();
    banks.dedup_by_key(|(bank, _)| *bank);
    banks
}
