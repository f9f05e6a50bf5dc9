//! Makes room for fatbins that grew, in an executable or a shared library.
//!
//! Nothing can be inserted into linked code. But the CUDA runtime reaches each fatbin through one
//! pointer, in a wrapper, so their whole section can move to a new segment at the end of the file.

use std::{collections::HashMap, ops::Range};

use object::{
    LittleEndian as LE, ReadCache, elf,
    pod::{self, bytes_of},
    read::elf::{FileHeader, SectionHeader},
};

use super::splice::{Splice, splice};
use crate::{
    blob::{Blob, number},
    problem::{Problem, Result},
};

type Section = elf::SectionHeader64<LE>;
type Segment = elf::ProgramHeader64<LE>;

const FATBIN_SECTIONS: [&[u8]; 2] = [b".nv_fatbin", b"__nv_relfatbin"];
const WRAPPER_SECTION: &[u8] = b".nvFatBinSegment";
const WRAPPER_MAGIC: u64 = 0x4662_43b1;
/// The largest page size of the systems that CUDA runs on.
const PAGE: u64 = 64 << 10;

/// The tables of a linked ELF file.
pub(super) struct Linked {
    header: elf::FileHeader64<LE>,
    segments: Vec<Segment>,
    /// The index of a `PT_NOTE` segment. No loader needs it, so the new segment takes its entry.
    note: usize,
    /// The sections of fatbins, each with its index.
    movable: Vec<(usize, Section)>,
    wrappers: Section,
    relocations: Vec<Section>,
}

fn extent(section: &Section) -> Range<u64> {
    let start = section.sh_offset.get(LE);
    start..start.saturating_add(section.sh_size.get(LE))
}

/// A wrapper's pointer to its fatbin.
struct Pointer {
    target: u64,
    /// Where the file holds its value: in the wrapper, in a relocation, or in both.
    offsets: Vec<u64>,
}

impl Linked {
    /// The tables of `file`, if its fatbins can move.
    pub fn read(file: &Blob) -> Option<Self> {
        let cache = ReadCache::new(file.cursor());
        let header = *elf::FileHeader64::<LE>::parse(&cache).ok()?;
        header.endian().ok().filter(|_| header.e_shnum.get(LE) > 0)?;
        let (table, segments) =
            (header.sections(LE, &cache).ok()?, header.program_headers(LE, &cache).ok()?);
        let loaded = || {
            let is_loaded = |it: &Section| it.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0;
            let sections = table.iter().copied().enumerate();
            sections.filter(move |(_, it)| is_loaded(it) && extent(it).end <= file.len())
        };
        let name = |section: &Section| table.section_name(LE, section).unwrap_or_default();
        let relocations = loaded().map(|it| it.1).filter(|it| it.sh_type(LE) == elf::SHT_RELA);
        Some(Self {
            header,
            note: segments.iter().position(|it| it.p_type.get(LE) == elf::PT_NOTE)?,
            segments: segments.to_vec(),
            movable: loaded().filter(|(_, it)| FATBIN_SECTIONS.contains(&name(it))).collect(),
            wrappers: loaded().find(|(_, it)| name(it) == WRAPPER_SECTION)?.1,
            relocations: relocations.collect(),
        })
    }

    /// Whether the fatbin that takes `range` of the file may grow.
    pub fn can_move(&self, range: &Range<u64>) -> bool {
        self.movable.iter().any(|(_, section)| holds(section, range))
    }

    /// A copy of `file` with `parts` replaced. `images` are the offsets of all that it holds.
    pub fn rebuild(&self, file: &Blob, parts: &[Splice], images: &[u64]) -> Result<Blob> {
        let pointers = self.pointers(file)?;
        let (start, address) = (file.len().next_multiple_of(PAGE), self.free_address()?);
        let (mut edits, mut end) = (parts.to_vec(), start);
        edits.push((file.len()..file.len(), Blob::zeros(start - file.len())?));
        for (index, section) in &self.movable {
            let (inside, outside): (Vec<_>, _) = edits
                .into_iter()
                .partition(|(range, _)| !range.is_empty() && holds(section, range));
            let moved = Move::new(section, inside, address + (end - start));
            edits = outside;
            let contents = splice(&file.slice(extent(section)), &moved.parts)?;
            for &image in images.iter().filter(|at| extent(section).contains(at)) {
                edits.extend(moved.redirect(image, &pointers)?);
            }
            edits.push((extent(section), Blob::zeros(section.sh_size.get(LE))?));
            edits.push(self.section_edit(*index, *section, end, moved.address, contents.len()));
            let padding = Blob::zeros(contents.len().next_multiple_of(8) - contents.len())?;
            end += contents.len() + padding.len();
            edits.extend([contents, padding].map(|bytes| (file.len()..file.len(), bytes)));
        }
        edits.push(self.segments_edit(start..end, address));
        edits.sort_by_key(|(range, _)| range.start);
        splice(file, &edits)
    }

    fn free_address(&self) -> Result<u64> {
        let end = |it: &Segment| it.p_vaddr.get(LE).saturating_add(it.p_memsz.get(LE));
        let end = self.segments.iter().map(end).max().filter(|end| *end < 1 << 47);
        end.map(|end| end.next_multiple_of(PAGE))
            .ok_or_else(|| Problem::damaged("ELF file", "its segments leave no room"))
    }

    fn pointers(&self, file: &Blob) -> Result<Vec<Pointer>> {
        let (wrappers, mut pointers) = (file.slice(extent(&self.wrappers)), HashMap::new());
        let wrappers = wrappers.read_all()?;
        for at in (8..wrappers.len().saturating_sub(7)).step_by(8) {
            if number(&wrappers, at - 8, 4) == WRAPPER_MAGIC {
                let offsets = vec![extent(&self.wrappers).start + at as u64];
                let address = self.wrappers.sh_addr.get(LE).wrapping_add(at as u64);
                pointers.insert(address, Pointer { target: number(&wrappers, at, 8), offsets });
            }
        }
        for section in &self.relocations {
            let table = file.slice(extent(section));
            let table = table.read_all()?;
            let records = pod::slice_from_all_bytes::<elf::Rela64<LE>>(&table).unwrap_or_default();
            for (record, at) in records.iter().zip((extent(section).start..).step_by(24)) {
                if let Some(pointer) = pointers.get_mut(&record.r_offset.get(LE)) {
                    // Where a symbol decides, the pointer is not ours to move.
                    let is_relative = record.r_sym(LE, false) == 0;
                    pointer.target = if is_relative { record.r_addend.get(LE) as u64 } else { 0 };
                    pointer.offsets.push(at + 16);
                }
            }
        }
        Ok(pointers.into_values().collect())
    }

    fn section_edit(
        &self,
        index: usize,
        mut section: Section,
        at: u64,
        address: u64,
        len: u64,
    ) -> Splice {
        section.sh_offset.set(LE, at);
        section.sh_addr.set(LE, address);
        section.sh_size.set(LE, len);
        let entry = self.header.e_shoff.get(LE) + (index * size_of::<Section>()) as u64;
        overwrite(entry, bytes_of(&section))
    }

    fn segments_edit(&self, range: Range<u64>, address: u64) -> Splice {
        let mut segments = self.segments.clone();
        let mut new = segments.remove(self.note);
        new.p_type.set(LE, elf::PT_LOAD);
        new.p_flags.set(LE, elf::PF_R);
        new.p_offset.set(LE, range.start);
        new.p_vaddr.set(LE, address);
        new.p_paddr.set(LE, address);
        new.p_filesz.set(LE, range.end - range.start);
        new.p_memsz.set(LE, range.end - range.start);
        new.p_align.set(LE, PAGE);
        // Loaders want these in the order of their addresses.
        let last_load = segments.iter().rposition(|it| it.p_type.get(LE) == elf::PT_LOAD);
        segments.insert(last_load.map_or(0, |last| last + 1), new);
        overwrite(self.header.e_phoff.get(LE), pod::bytes_of_slice(&segments))
    }
}

fn holds(section: &Section, range: &Range<u64>) -> bool {
    extent(section).start <= range.start && range.end <= extent(section).end
}

fn overwrite(at: u64, bytes: &[u8]) -> Splice {
    (at..at + bytes.len() as u64, bytes.to_vec().into())
}

/// One section on its way to a new address.
struct Move<'a> {
    section: &'a Section,
    /// Its new parts, with ranges that count from its start.
    parts: Vec<Splice>,
    address: u64,
}

impl<'a> Move<'a> {
    fn new(section: &'a Section, parts: Vec<Splice>, address: u64) -> Self {
        let start = extent(section).start;
        let rebase = |(range, bytes): Splice| (range.start - start..range.end - start, bytes);
        Self { section, parts: parts.into_iter().map(rebase).collect(), address }
    }

    /// The edits that make the pointers to the image at file offset `image` follow it.
    fn redirect(&self, image: u64, pointers: &[Pointer]) -> Result<Vec<Splice>> {
        let offset = image - extent(self.section).start;
        let before = self.parts.iter().take_while(|(range, _)| range.start < offset);
        let growth: u64 =
            before.map(|(range, bytes)| bytes.len() - (range.end - range.start)).sum();
        let old = self.section.sh_addr.get(LE).wrapping_add(offset);
        let new = (self.address + offset + growth).to_le_bytes();
        let places = pointers.iter().filter(|it| it.target == old).flat_map(|it| &it.offsets);
        let edits: Vec<_> = places.map(|&at| overwrite(at, &new)).collect();
        if edits.is_empty() {
            let cause = format!("its fatbins grew, and no wrapper points to the one at {image:#x}");
            return Err(Problem::Unsupported(cause));
        }
        Ok(edits)
    }
}
