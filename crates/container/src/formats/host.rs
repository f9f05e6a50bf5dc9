//! Names places in executables, libraries and objects by their sections.

use std::ops::Range;

use object::{
    Endianness, ReadCache,
    elf::FileHeader64,
    read::elf::{FileHeader, SectionHeader},
};

use super::Part;
use crate::{
    blob::Blob,
    location::{Step, shortened},
};

/// Names each nameless part of `file` by its place: `.rodata+0x40`, or else `+0x1040`.
///
/// Sections only give names. A file that lies about them hides nothing.
pub(super) fn name_by_section(file: &Blob, parts: &mut [Part]) {
    // What a file starts with is what the file is.
    let mut nameless =
        parts.iter_mut().filter(|it| it.name.is_none() && it.range.start > 0).peekable();
    if nameless.peek().is_none() {
        return;
    }
    let sections = sections(file).unwrap_or_default();
    for part in nameless {
        let at = part.range.start;
        let before = &sections[..sections.partition_point(|(range, _)| range.start <= at)];
        part.name =
            Some(Step::Place(match before.last().filter(|(range, _)| range.contains(&at)) {
                Some((range, name)) => format!("{name}+{:#x}", at - range.start),
                None => format!("+{at:#x}"),
            }));
    }
}

/// The sections that take bytes of the file, in order.
pub(crate) fn sections(file: &Blob) -> Option<Vec<(Range<u64>, String)>> {
    let cache = ReadCache::new(file.cursor());
    let header = FileHeader64::<Endianness>::parse(&cache).ok()?;
    let endian = header.endian().ok()?;
    if header.shnum(endian, &cache).ok()? > usize::from(u16::MAX) {
        return None;
    }
    let table = header.sections(endian, &cache).ok()?;
    let mut sections: Vec<_> = table
        .iter()
        .filter_map(|section| {
            let (start, size) = section.file_range(endian).filter(|(_, size)| *size > 0)?;
            let name = shortened(table.section_name(endian, section).ok()?).into_owned();
            Some((start..start.checked_add(size)?, name))
        })
        .collect();
    sections.sort_by_key(|(range, _)| range.start);
    Some(sections)
}
