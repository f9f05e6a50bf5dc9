//! Lays a file out and writes it. NVIDIA's section types are beyond `object`'s ELF builder.

use std::ops::Range;

use object::{elf, pod};

use super::Contents;
use crate::{
    Cubin, Section,
    bytes::LE,
    header::{FileHeader, SectionHeader, Tables},
};

/// The file for `cubin` with new `contents` and without its second copy.
///
/// Unless `repack` is set, nothing may have grown, and all stays where it is.
pub(super) fn image(
    cubin: &Cubin,
    mut tables: Tables,
    contents: &Contents,
    repack: bool,
) -> Vec<u8> {
    let (removed, kept): (Vec<_>, Vec<_>) =
        cubin.sections.iter().partition(|section| cubin.is_second_copy(section));
    remove(&mut tables, &removed);
    let kept: Vec<_> = kept
        .into_iter()
        .map(|it| (it, contents.get(&it.index).map_or(it.data, AsRef::as_ref)))
        .collect();
    let layout = Layout::new(parts(cubin, &tables, &kept), repack);

    let mut image = vec![0; layout.len()];
    if !repack {
        keep_unclaimed_bytes(cubin, &mut image);
    }
    let mut place = |offset: u64, data: &[u8]| {
        if !data.is_empty() {
            image[offset as usize..][..data.len()].copy_from_slice(data);
        }
    };
    for (section, data) in kept.into_iter().filter(|(it, _)| it.kind() != elf::SHT_NULL) {
        let header = &mut tables.sections[section.index.get()];
        header.sh_offset.set(LE, layout.start(header.sh_offset.get(LE)));
        if !section.data.is_empty() {
            header.sh_size.set(LE, data.len() as u64);
            place(header.sh_offset.get(LE), data);
        }
    }
    if repack {
        move_segments(&mut tables, &layout);
    }
    for offset in [&mut tables.file.e_shoff, &mut tables.file.e_phoff] {
        offset.set(LE, layout.start(offset.get(LE)));
    }
    place(0, pod::bytes_of(&tables.file));
    place(tables.section_table().0, pod::bytes_of_slice(&tables.sections));
    place(tables.segment_table().0, pod::bytes_of_slice(&tables.segments));
    image
}

/// Blanks the headers of `removed`, so that no other section's index changes. The compiler puts
/// the second copy last, and then the table just ends sooner.
fn remove(tables: &mut Tables, removed: &[&Section]) {
    let blank = crate::bytes::records(&[0; size_of::<SectionHeader>()])[0];
    for section in removed.iter().rev().filter(|section| section.index.0 != 0) {
        tables.sections[section.index.get()] = blank;
        if section.index.get() + 1 == tables.sections.len() {
            tables.sections.pop();
        }
    }
    let count = tables.sections.len();
    if tables.file.e_shnum.get(LE) == 0 {
        tables.sections[0].sh_size.set(LE, count as u64);
    } else {
        tables.file.e_shnum.set(LE, count as u16);
    }
}

/// Copies what lies between and after the sections, so that a patch changes no more than it must.
fn keep_unclaimed_bytes(cubin: &Cubin, image: &mut Vec<u8>) {
    image.resize(image.len().max(cubin.bytes.len()), 0);
    image[..cubin.bytes.len()].copy_from_slice(cubin.bytes);
    let (start, size) = cubin.tables.section_table();
    let mut claimed: Vec<_> = cubin.sections.iter().map(Section::file_range).collect();
    claimed.push(start as usize..cubin.bytes.len().min((start + size) as usize));
    claimed.sort_by_key(|range| range.start);
    let mut cleared = 0;
    for Range { start, end } in claimed {
        let start = start.max(cleared);
        cleared = cleared.max(end);
        image[start..cleared.max(start)].fill(0);
    }
}

fn move_segments(tables: &mut Tables, layout: &Layout) {
    for segment in &mut tables.segments {
        let (offset, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
        let start = layout.start(offset);
        let end = if size == 0 { start } else { layout.end(offset.saturating_add(size)) };
        let uninitialised = segment.p_memsz.get(LE).saturating_sub(size);
        segment.p_offset.set(LE, start);
        segment.p_filesz.set(LE, end.saturating_sub(start));
        segment.p_memsz.set(LE, end.saturating_sub(start).saturating_add(uninitialised));
    }
}

/// A table or section with bytes in the file.
struct Part {
    old: Range<u64>,
    new: Range<u64>,
    alignment: u64,
}

fn parts(cubin: &Cubin, tables: &Tables, sections: &[(&Section, &[u8])]) -> Vec<Part> {
    let part = |(start, old_len): (u64, u64), new_len: u64, alignment: u64| Part {
        old: start..start + old_len,
        new: start..start + new_len,
        // At most the alignment that it had in the old file, so that a wild value cannot inflate the new one.
        alignment: alignment.clamp(1, 1 << start.trailing_zeros().min(12)),
    };
    let header = size_of::<FileHeader>() as u64;
    let mut parts = vec![
        part((0, header), header, 1),
        part(cubin.tables.section_table(), tables.section_table().1, 8),
        part(cubin.tables.segment_table(), tables.segment_table().1, 8),
    ];
    parts.extend(sections.iter().map(|(section, data)| {
        let old = (section.file_range().start as u64, section.data.len() as u64);
        part(old, data.len() as u64, section.header.sh_addralign.get(LE))
    }));
    parts.retain(|part| !part.old.is_empty());
    parts.sort_by_key(|part| part.old.start);
    parts
}

/// The parts of a file in their order, which never changes. The file header is the first.
struct Layout {
    parts: Vec<Part>,
    repacked: bool,
}

impl Layout {
    fn new(mut parts: Vec<Part>, repack: bool) -> Self {
        if repack {
            let mut end: u64 = 0;
            for part in &mut parts {
                let start = end.next_multiple_of(part.alignment);
                end = start + (part.new.end - part.new.start);
                part.new = start..end;
            }
        }
        Self { parts, repacked: repack }
    }

    fn len(&self) -> usize {
        self.parts.last().map_or(0, |last| last.new.end as usize)
    }

    /// Where something that started at `offset` starts now.
    fn start(&self, offset: u64) -> u64 {
        if !self.repacked {
            return offset;
        }
        let count = self.parts.partition_point(|part| part.old.start <= offset);
        self.after(count, offset)
    }

    /// Where something that ended at `offset`, which is not zero, ends now.
    fn end(&self, offset: u64) -> u64 {
        self.after(self.parts.partition_point(|part| part.old.start < offset), offset)
    }

    /// Where `offset` is now, which lay in or after the last of the first `count` parts.
    fn after(&self, count: usize, offset: u64) -> u64 {
        let Part { old, new, .. } = &self.parts[count - 1];
        if offset < old.end {
            return new.end.min(new.start + (offset - old.start));
        }
        let next = self.parts.get(count).map_or(new.end, |next| next.new.start);
        next.min(new.end.saturating_add(offset - old.end))
    }
}
