//! Refuses a file that could show one code to us and another to the driver.

use std::{fmt, ops::Range};

use object::elf;

use crate::{
    Cubin, Error, Relocation, Section, SectionIndex, attribute::Attributes, bytes::LE,
    error::Result, header::FileHeader, section::SHT_CUDA_INFO,
};

/// The first architecture whose instructions have 128 bits.
const VOLTA: u16 = 70;

impl Cubin<'_> {
    pub(crate) fn check(&self) -> Result<()> {
        // This comes first, since it bounds the work of the rest by the size of the file.
        self.check_layout()?;
        self.check_second_copy()?;
        for section in &self.sections {
            if section.kind() == SHT_CUDA_INFO {
                check_attributes(section)?;
            } else if section.holds_relocations() {
                self.check_relocations(section)?;
            }
        }
        Ok(())
    }

    /// Refuses sections that share bytes, and code that no section accounts for.
    fn check_layout(&self) -> Result<()> {
        let range = |(start, size): (u64, u64)| start as usize..(start + size) as usize;
        let mut parts = Vec::<(_, &dyn fmt::Display)>::with_capacity(3 + self.sections.len());
        parts.extend([
            (0..size_of::<FileHeader>(), &"the header" as _),
            (range(self.tables.section_table()), &"the section table" as _),
            (range(self.tables.segment_table()), &"the segment table" as _),
        ]);
        // The data sections of the second copy share their bytes with those of the first.
        let own = self.sections.iter().filter(|section| !self.is_second_copy(section));
        parts.extend(own.map(|section| (section.file_range(), section as _)));
        parts.retain(|(range, _)| !range.is_empty());
        parts.sort_by_key(|(range, _)| range.start);
        let mut gaps = Vec::new();
        for [(first, first_name), (second, second_name)] in parts.array_windows() {
            if second.start < first.end {
                return Err(Error::damaged(second_name, format!("it overlaps {first_name}")));
            }
            gaps.extend(Some(first.end..second.start).filter(|gap| !gap.is_empty()));
        }
        gaps.extend(parts.last().map(|(last, _)| last.end..self.bytes.len()));
        self.check_segments(&gaps)
    }

    fn check_segments(&self, gaps: &[Range<usize>]) -> Result<()> {
        let executable =
            self.tables.segments.iter().filter(|it| it.p_flags.get(LE) & elf::PF_X != 0);
        let mut segments: Vec<_> = executable
            .map(|it| (it.p_offset.get(LE) as usize, it.p_filesz.get(LE) as usize))
            .collect();
        segments.sort_unstable();
        let mut checked = 0;
        for (start, size) in segments {
            let (start, end) = (start.max(checked), start.saturating_add(size));
            let after_start = &gaps[gaps.partition_point(|gap| gap.end <= start)..];
            for gap in after_start.iter().take_while(|gap| gap.start < end) {
                let inside = gap.start.max(start)..gap.end.min(end);
                if self.bytes.get(inside.clone()).is_some_and(|it| it.iter().any(|&it| it != 0)) {
                    let place = format!("bytes {:#x} to {:#x}", inside.start, inside.end);
                    return Err(Error::damaged(place, "they are executable, but in no section"));
                }
            }
            checked = checked.max(end);
        }
        Ok(())
    }

    /// A patch removes the second copy, so nothing else may depend on it.
    fn check_second_copy(&self) -> Result<()> {
        let homes = self.symbols.iter().filter_map(|symbol| symbol.section);
        let tables =
            self.sections.iter().filter(|it| it.holds_relocations() && !it.data.is_empty());
        let needed = homes.chain(tables.map(|table| SectionIndex(table.info())));
        let mut needed = needed.filter_map(|index| self.sections.get(index.get()));
        if let Some(section) = needed.find(|section| self.is_second_copy(section)) {
            return Err(section.damaged("it is in the second copy, but the first refers to it"));
        }
        Ok(())
    }

    fn check_relocations(&self, table: &Section) -> Result<()> {
        let filled = SectionIndex(table.info());
        let section = self.sections.get(filled.get());
        let is_code = self.function_in(filled).is_some() && self.sm().number >= VOLTA;
        for relocation in Relocation::all(table) {
            let cause = if self.symbol(relocation.symbol).is_none() {
                format!("its symbol {} does not exist", relocation.symbol.0)
            } else if relocation.offset >= section.map_or(0, Section::size) {
                "it lies outside its section".to_owned()
            } else if section.is_some_and(Section::is_table) {
                "it changes a table that describes the file".to_owned()
            } else if is_code && !relocation.fills_operand() {
                format!("its type {} may put any instruction in the code", relocation.kind.0)
            } else {
                continue;
            };
            return Err(table.damaged(format!("relocation at {:#x}: {cause}", relocation.offset)));
        }
        Ok(())
    }
}

fn check_attributes(section: &Section) -> Result<()> {
    let mut attributes = Attributes { rest: section.data };
    attributes.by_ref().for_each(drop);
    if attributes.rest.iter().any(|&byte| byte != 0) {
        let offset = section.data.len() - attributes.rest.len();
        return Err(section.damaged(format!("the attribute at {offset:#x} is malformed")));
    }
    Ok(())
}
