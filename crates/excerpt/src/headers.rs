//! The headers of a cubin as they are stored, since an excerpt copies most of their fields.

use object::{
    LittleEndian as LE, elf,
    pod::{self, Pod},
};
use sass_cubin::{Cubin, Section};

pub type FileHeader = elf::FileHeader64<LE>;
pub type SectionHeader = elf::SectionHeader64<LE>;
pub type Segment = elf::ProgramHeader64<LE>;
pub type RawSymbol = elf::Sym64<LE>;

pub const SHT_CUDA_INFO: u32 = 0x7000_0000;
pub const SHT_CUDA_CALLGRAPH: u32 = 0x7000_0001;
pub const SHT_CUDA_PROTOTYPE: u32 = 0x7000_0002;

pub struct Headers {
    pub file: FileHeader,
    pub sections: Vec<SectionHeader>,
    pub segments: Vec<Segment>,
    pub symbols: Vec<RawSymbol>,
}

impl Headers {
    pub fn of(cubin: &Cubin) -> Self {
        let (bytes, count) = (cubin.bytes(), cubin.sections().len());
        let file = table::<FileHeader>(bytes, 0, 1)[0];
        let sections = table::<SectionHeader>(bytes, file.e_shoff.get(LE), count);
        let symbols = sections.iter().find(|it| it.sh_type.get(LE) == elf::SHT_SYMTAB);
        let symbols = symbols.map_or(0, |it| it.sh_offset.get(LE));
        Self {
            segments: table(bytes, file.e_phoff.get(LE), file.e_phnum.get(LE).into()),
            symbols: table(bytes, symbols, cubin.symbols().len()),
            file,
            sections,
        }
    }

    pub fn section(&self, section: &Section) -> &SectionHeader {
        &self.sections[section.index.0 as usize]
    }

    pub fn kind(&self, section: &Section) -> u32 {
        self.section(section).sh_type.get(LE)
    }

    /// The index of the section that holds the sections' names.
    pub fn names_index(&self) -> u32 {
        match self.file.e_shstrndx.get(LE) {
            elf::SHN_XINDEX => self.sections[0].sh_link.get(LE),
            index => index.into(),
        }
    }
}

/// The `count` records at `offset`. `Cubin::parse` has checked their bounds, but accepts a file that
/// lacks its last byte, so a short table is padded.
fn table<T: Pod>(bytes: &[u8], offset: u64, count: usize) -> Vec<T> {
    let (rest, size) = (bytes.get(offset as usize..).unwrap_or_default(), count * size_of::<T>());
    let mut table = rest[..size.min(rest.len())].to_vec();
    table.resize(size, 0);
    pod::slice_from_all_bytes(&table).expect("its fields need no alignment").to_vec()
}
