//! Writes a cubin that has only some of the sections and symbols of another.

use std::{collections::BTreeMap, iter};

use object::{LittleEndian as LE, elf, pod};
use sass_cubin::{Cubin, Relocation, RelocationKind, Section, SymbolIndex};

use crate::{
    headers::{
        FileHeader, Headers, SHT_CUDA_CALLGRAPH, SHT_CUDA_INFO, SHT_CUDA_PROTOTYPE, SectionHeader,
        Segment,
    },
    references,
};

/// In the header of a section of code, the bits of `sh_info` that hold its function's symbol.
const SYMBOL_BITS: u32 = 0xff_ffff;
/// From this bit on, `e_flags` holds the index of the note that describes the target, or zero.
const NOTE_SHIFT: u32 = 24;
const LARGEST_ALIGNMENT: u64 = 4096;

/// The sections and symbols to keep. A symbol is kept if its section is.
pub struct Selection<'a> {
    cubin: &'a Cubin<'a>,
    headers: Headers,
    sections: Vec<bool>,
    symbols: Vec<bool>,
    addresses: BTreeMap<SymbolIndex, u64>,
}

impl<'a> Selection<'a> {
    pub fn new(cubin: &'a Cubin, headers: Headers, is_kept: impl Fn(&Section) -> bool) -> Self {
        let sections: Vec<_> = cubin.sections().iter().map(is_kept).collect();
        let homes = cubin.symbols().iter().map(|symbol| symbol.section);
        let symbols = homes.map(|home| home.is_none_or(|it| sections[it.0 as usize])).collect();
        Self { cubin, headers, sections, symbols, addresses: BTreeMap::new() }
    }

    /// Keeps `symbol` as an undefined one, though its section is dropped.
    pub fn leave_undefined(&mut self, symbol: SymbolIndex) {
        self.symbols[symbol.0 as usize] = true;
    }

    /// Drops `symbol`, and puts `address` wherever a relocation names it.
    pub fn resolve(&mut self, symbol: SymbolIndex, address: u64) {
        self.symbols[symbol.0 as usize] = false;
        self.addresses.insert(symbol, address);
    }

    pub fn write(&self) -> Vec<u8> {
        let kept = self.cubin.sections().iter().filter(|it| self.sections[it.index.0 as usize]);
        let kept: Vec<_> = kept.collect();
        let empty = |section: &Section| match self.headers.kind(section) {
            elf::SHT_STRTAB => vec![0],
            _ => section.data.to_vec(),
        };
        let mut writer = Writer {
            from: self,
            sections: Numbering::of(&self.sections),
            symbols: Numbering::of(&self.symbols),
            contents: kept.iter().map(|it| (it.index.0, empty(it))).collect(),
        };
        kept.iter().for_each(|section| writer.renumber_contents(section));
        let headers = kept.iter().map(|section| writer.header(section)).collect();
        writer.lay_out(&kept, headers)
    }
}

/// The new index of each thing that is kept.
struct Numbering(Vec<Option<u32>>);

impl Numbering {
    fn of(kept: &[bool]) -> Self {
        let mut numbers = 0..;
        Self(kept.iter().map(|is_kept| is_kept.then(|| numbers.next()).flatten()).collect())
    }

    fn get(&self, old: u32) -> Option<u32> {
        *self.0.get(old as usize)?
    }
}

struct Writer<'a> {
    from: &'a Selection<'a>,
    sections: Numbering,
    symbols: Numbering,
    /// The new bytes of each section, by its old index.
    contents: BTreeMap<u32, Vec<u8>>,
}

impl Writer<'_> {
    fn renumber_contents(&mut self, section: &Section) {
        let renumber = |old| self.symbols.get(old);
        let data = match self.from.headers.kind(section) {
            elf::SHT_SYMTAB => self.symbol_table(section),
            elf::SHT_REL => self.relocations(section, false),
            elf::SHT_RELA => self.relocations(section, true),
            SHT_CUDA_INFO => references::attributes(section.data, &renumber),
            SHT_CUDA_CALLGRAPH => references::call_graph(section.data, &renumber),
            SHT_CUDA_PROTOTYPE => self.prototypes(section),
            _ => return,
        };
        self.contents.insert(section.index.0, data);
    }

    fn symbol_table(&mut self, table: &Section) -> Vec<u8> {
        let Selection { cubin, headers, symbols, .. } = self.from;
        let (names, mut data) = (headers.section(table).sh_link.get(LE), Vec::new());
        for symbol in cubin.symbols().iter().filter(|it| symbols[it.index.0 as usize]) {
            let mut raw = headers.symbols[symbol.index.0 as usize];
            raw.st_name.set(LE, add_name(&mut self.contents, names, symbol.name.as_bytes()));
            if let Some(home) = symbol.section {
                let home = self.sections.get(home.0);
                raw.st_shndx.set(LE, home.map_or(elf::SHN_UNDEF, |it| it as u16));
                raw.st_value.set(LE, home.map_or(0, |_| symbol.value));
            }
            data.extend(pod::bytes_of(&raw));
        }
        data
    }

    fn prototypes(&mut self, table: &Section) -> Vec<u8> {
        let Selection { cubin, headers, .. } = self.from;
        let symbols = headers.sections.iter().find(|it| it.sh_type.get(LE) == elf::SHT_SYMTAB);
        let names = symbols.map_or(0, |it| it.sh_link.get(LE));
        let keep = |place: u32| {
            let rest = cubin.sections()[names as usize].data.get(place as usize..);
            let text = rest.and_then(|it| it.split(|&byte| byte == 0).next());
            add_name(&mut self.contents, names, text.unwrap_or_default())
        };
        references::prototypes(table.data, &|old| self.symbols.get(old), keep)
    }

    /// The entries of `table` whose symbols are kept. Those of resolved symbols are applied to their section.
    /// The others are dropped: they belong to the line table's rows for functions that are left out.
    fn relocations(&mut self, table: &Section, has_addends: bool) -> Vec<u8> {
        let (filled, mut data) = (self.from.headers.section(table).sh_info.get(LE), Vec::new());
        for entry in table.data.as_chunks().0.chunks_exact(if has_addends { 3 } else { 2 }) {
            let [offset, info] = [entry[0], entry[1]].map(u64::from_le_bytes);
            let (symbol, kind) = (SymbolIndex((info >> 32) as u32), RelocationKind(info as u32));
            let addend = entry.get(2).map(|&bytes| i64::from_le_bytes(bytes));
            if let Some(new) = self.symbols.get(symbol.0) {
                let fields = [offset, u64::from(new) << 32 | u64::from(kind.0)];
                data.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
                data.extend(addend.iter().flat_map(|addend| addend.to_le_bytes()));
            } else if let Some(&address) = self.from.addresses.get(&symbol)
                && let Some(contents) = self.contents.get_mut(&filled)
                && let Some(place) = contents.get_mut(offset as usize..)
            {
                Relocation { offset, kind, symbol, addend }.fill(place, address, None);
            }
        }
        data
    }

    /// The header of `section`, but for its place in the file.
    fn header(&mut self, section: &Section) -> SectionHeader {
        let Selection { cubin, headers, symbols, .. } = self.from;
        let mut header = *headers.section(section);
        let (link, info) = (header.sh_link.get(LE), header.sh_info.get(LE));
        let info = if cubin.function_in(section.index).is_some() {
            self.symbols.get(info & SYMBOL_BITS).unwrap_or(0) | info & !SYMBOL_BITS
        } else if headers.kind(section) == elf::SHT_SYMTAB {
            // A symbol table's `sh_info` is the number of its local symbols.
            symbols.iter().take(info as usize).filter(|&&is_kept| is_kept).count() as u32
        } else {
            self.sections.get(info).unwrap_or(0)
        };
        let name = add_name(&mut self.contents, headers.names_index(), section.name.as_bytes());
        header.sh_name.set(LE, name);
        header.sh_info.set(LE, info);
        header.sh_link.set(LE, self.sections.get(link).unwrap_or(0));
        header
    }

    /// The sections stay in the order of the old file, which its segments rely on.
    fn lay_out(&self, kept: &[&Section], mut headers: Vec<SectionHeader>) -> Vec<u8> {
        let old = &self.from.headers;
        let mut image = vec![0; size_of::<FileHeader>()];
        let mut order: Vec<_> = iter::zip(kept, &mut headers).skip(1).collect();
        order.sort_by_key(|(_, header)| header.sh_offset.get(LE));
        let mut places = Vec::new();
        for (section, header) in order {
            let data = &self.contents[&section.index.0];
            let start = append(&mut image, header.sh_addralign.get(LE), data);
            places.push(Place { old: header.sh_offset.get(LE), start, end: image.len() as u64 });
            header.sh_offset.set(LE, start);
            if !section.data.is_empty() {
                header.sh_size.set(LE, data.len() as u64);
            }
        }
        // A file with very many sections keeps their count and its names' index here. An excerpt has few.
        headers[0].sh_size.set(LE, 0);
        headers[0].sh_link.set(LE, 0);

        let mut file = old.file;
        file.e_shoff.set(LE, append(&mut image, 8, pod::bytes_of_slice(&headers)));
        let flags = file.e_flags.get(LE);
        let note = self.sections.get(flags >> NOTE_SHIFT).unwrap_or(0);
        file.e_flags.set(LE, flags & !(u32::MAX << NOTE_SHIFT) | note << NOTE_SHIFT);
        file.e_shnum.set(LE, headers.len() as u16);
        file.e_shstrndx.set(LE, self.sections.get(old.names_index()).unwrap_or(0) as u16);
        let segments = self.segments(kept, &places, image.len() as u64);
        let start = append(&mut image, 8, pod::bytes_of_slice(&segments));
        file.e_phoff.set(LE, if segments.is_empty() { 0 } else { start });
        file.e_phnum.set(LE, segments.len() as u16);
        image[..size_of::<FileHeader>()].copy_from_slice(pod::bytes_of(&file));
        image
    }

    /// The old segments, each shrunk to the sections that are kept. Their table will start at `table_start`.
    fn segments(&self, kept: &[&Section], places: &[Place], table_start: u64) -> Vec<Segment> {
        let old = &self.from.headers;
        let is_table = |segment: &Segment| segment.p_offset == old.file.e_phoff;
        let without_bytes = kept.iter().filter(|it| it.is_loaded() && it.data.is_empty());
        let uninitialized = without_bytes.map(|it| it.size()).fold(0, u64::saturating_add);
        let (mut tables, mut others): (Vec<Segment>, Vec<Segment>) =
            old.segments.iter().partition(|it| is_table(it));
        others.retain_mut(|segment| {
            let (start, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
            let extra = if segment.p_memsz.get(LE) > size { uninitialized } else { 0 };
            let rest = &places[places.partition_point(|it| it.old < start)..];
            let last = rest.iter().take_while(|it| it.old - start < size).last();
            let start = rest.first().map_or(table_start, |first| first.start);
            move_segment(segment, start, last.map_or(0, |last| last.end - start), extra);
            segment.p_memsz.get(LE) > 0
        });
        let size = (size_of_val(&*tables) + size_of_val(&*others)) as u64;
        tables.iter_mut().for_each(|segment| move_segment(segment, table_start, size, 0));
        [tables, others].concat()
    }
}

/// Where a section started in the old file, and where it lies in the new one.
struct Place {
    old: u64,
    start: u64,
    end: u64,
}

fn move_segment(segment: &mut Segment, start: u64, size: u64, uninitialized: u64) {
    segment.p_offset.set(LE, start);
    segment.p_filesz.set(LE, size);
    segment.p_memsz.set(LE, size.saturating_add(uninitialized));
}

/// Returns where `data` starts.
fn append(image: &mut Vec<u8>, alignment: u64, data: &[u8]) -> u64 {
    let start = image.len().next_multiple_of(alignment.clamp(1, LARGEST_ALIGNMENT) as usize);
    image.resize(start, 0);
    image.extend(data);
    start as u64
}

/// Returns where `name` starts in the section `table`.
fn add_name(contents: &mut BTreeMap<u32, Vec<u8>>, table: u32, name: &[u8]) -> u32 {
    let Some(table) = contents.get_mut(&table).filter(|_| !name.is_empty()) else { return 0 };
    append(table, 1, &[name, &[0]].concat()) as u32
}
