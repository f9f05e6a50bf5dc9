//! The file header, and the tables that it points to.

use object::{
    LittleEndian, elf,
    pod::{self, Pod},
};
use sass_common::{Sm, Variant};

use crate::{
    Error,
    bytes::{LE, number, records, slice},
    error::Result,
    section::occupies_file,
};

pub(crate) type FileHeader = elf::FileHeader64<LittleEndian>;
pub(crate) type SectionHeader = elf::SectionHeader64<LittleEndian>;
pub(crate) type ProgramHeader = elf::ProgramHeader64<LittleEndian>;

const EM_CUDA: u64 = 190;
/// The OS ABI of cubins that keep their target in the second byte of `e_flags`, and not the first.
const NEW_OS_ABI: u8 = 0x41;
/// The first target with an `a` variant. In older cubins the same flag means something else.
const FIRST_SPECIFIC: u16 = 90;

/// What the first 64 bytes of a cubin say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The target. From CUDA 13 on its letter is stored elsewhere: see [`Cubin::sm`].
    ///
    /// [`Cubin::sm`]: crate::Cubin::sm
    pub sm: Sm,
    /// The version of NVIDIA's ELF ABI: 7 or 8, or 2 for code with no calling convention.
    pub abi: u8,
    /// Whether the cubin still has to be linked, as after `-rdc=true`.
    pub relocatable: bool,
}

impl Header {
    /// The header of the cubin that `bytes` start with, if they start with one.
    pub fn sniff(bytes: &[u8]) -> Option<Self> {
        let head = bytes.first_chunk::<64>().filter(|head| head.starts_with(&elf::ELFMAG))?;
        if head[5] != elf::ELFDATA2LSB || number(head, 0x12, 2)? != EM_CUDA {
            return None;
        }
        let flags = number(head, if head[4] == elf::ELFCLASS32 { 0x24 } else { 0x30 }, 4)?;
        let abi = head[8];
        let is_old = head[7] != NEW_OS_ABI && abi < 8;
        let (sm, specific) = if is_old { (flags, flags & 0x800) } else { (flags >> 8, flags & 8) };
        let target = u16::from(sm as u8);
        let is_specific = specific != 0 && target >= FIRST_SPECIFIC;
        let variant = if is_specific { Variant::Specific } else { Variant::Base };
        Some(Self {
            sm: Sm::new(target).with(variant),
            abi,
            relocatable: number(head, 0x10, 2)? == u64::from(elf::ET_REL),
        })
    }

    /// Whether R1 points to a stack. With no calling convention it is a register like any other.
    pub fn has_stack_pointer(self) -> bool {
        self.abi >= 7
    }
}

/// The length of the cubin that `bytes` start with: up to the end of its last table or section.
///
/// It reads the headers alone, so [`Cubin::parse`](crate::Cubin::parse) may still refuse the image.
pub fn image_len(bytes: &[u8]) -> std::result::Result<usize, Error> {
    let tables = Tables::parse(bytes)?;
    let mut len = size_of::<FileHeader>() as u64;
    for (start, size) in [tables.section_table(), tables.segment_table()] {
        len = len.max(start + size);
    }
    for (index, section) in tables.sections.iter().enumerate() {
        let data = section_data(bytes, index, section)?;
        if !data.is_empty() {
            len = len.max(section.sh_offset.get(LE) + data.len() as u64);
        }
    }
    Ok(bytes.len().min(len as usize))
}

/// The headers of a file, its sections and its segments.
#[derive(Clone, Debug)]
pub(crate) struct Tables {
    pub header: Header,
    pub file: FileHeader,
    pub sections: Vec<SectionHeader>,
    pub segments: Vec<ProgramHeader>,
}

impl Tables {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let header = Header::sniff(bytes).ok_or(Error::NotACubin)?;
        let (&file, _) = pod::from_bytes::<FileHeader>(bytes).map_err(|()| Error::NotACubin)?;
        match file.e_ident.class {
            elf::ELFCLASS64 => {}
            elf::ELFCLASS32 => return Err(Error::Elf32(header.sm)),
            class => return Err(Error::damaged("header", format!("unknown ELF class {class}"))),
        }
        let section_table = |count| {
            table(bytes, "section table", file.e_shoff.get(LE), file.e_shentsize.get(LE), count)
        };
        // A count too large for the header stands in the first section's size.
        let count = match (file.e_shoff.get(LE), file.e_shnum.get(LE)) {
            (0, _) => 0,
            (_, 0) => section_table(1)?.first().map_or(0, |it: &SectionHeader| it.sh_size.get(LE)),
            (_, count) => count.into(),
        };
        if count == 0 {
            return Err(Error::damaged("header", "there is no section table"));
        }
        let (offset, entry) = (file.e_phoff.get(LE), file.e_phentsize.get(LE));
        let segments = table(bytes, "segment table", offset, entry, file.e_phnum.get(LE).into())?;
        let sections: Vec<SectionHeader> = section_table(count)?;
        if sections[0].sh_type.get(LE) != elf::SHT_NULL {
            return Err(Error::damaged("section table", "its first entry is not empty"));
        }
        Ok(Self { header, file, sections, segments })
    }

    /// The index of the section that holds the sections' names.
    pub fn names_index(&self) -> usize {
        match self.file.e_shstrndx.get(LE) {
            elf::SHN_XINDEX => self.sections[0].sh_link.get(LE) as usize,
            index => index.into(),
        }
    }

    /// The offset and size of the section table.
    pub fn section_table(&self) -> (u64, u64) {
        (self.file.e_shoff.get(LE), size_of_val(&*self.sections) as u64)
    }

    /// The offset and size of the segment table, which are zero where there is none.
    pub fn segment_table(&self) -> (u64, u64) {
        let offset = if self.segments.is_empty() { 0 } else { self.file.e_phoff.get(LE) };
        (offset, size_of_val(&*self.segments) as u64)
    }
}

fn table<T: Pod>(bytes: &[u8], name: &str, offset: u64, entry: u16, count: u64) -> Result<Vec<T>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    if usize::from(entry) != size_of::<T>() {
        return Err(Error::damaged(name, format!("its entries have {entry} bytes")));
    }
    let size = count.saturating_mul(entry.into());
    if let Some(whole) = slice(bytes, offset, size) {
        return Ok(records(whole).to_vec());
    }
    // CuPy takes a cubin's last byte, which is zero, for the end of a string and drops it.
    let short = slice(bytes, offset, size - 1)
        .ok_or_else(|| truncated(bytes, format!("the {name}"), offset, size))?;
    Ok(records(&[short, &[0]].concat()).to_vec())
}

/// The bytes of the file that a section holds.
pub(crate) fn section_data<'data>(
    bytes: &'data [u8],
    index: usize,
    header: &SectionHeader,
) -> Result<&'data [u8]> {
    let (offset, size) = (header.sh_offset.get(LE), header.sh_size.get(LE));
    if size == 0 || !occupies_file(header.sh_type.get(LE)) {
        return Ok(&[]);
    }
    slice(bytes, offset, size)
        .ok_or_else(|| truncated(bytes, format!("section {index}"), offset, size))
}

fn truncated(bytes: &[u8], what: String, offset: u64, size: u64) -> Error {
    Error::Truncated { what, end: offset.saturating_add(size), len: bytes.len() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_target_before_hopper_has_a_letter() {
        for (flags, expected) in
            [(0x3c_0d3c_u32, "sm_60"), (0x5a_0d5a, "sm_90a"), (0x5a_055a, "sm_90")]
        {
            let mut head = [0; 64];
            head[..9].copy_from_slice(b"\x7fELF\x02\x01\x01\x33\x07");
            head[0x12] = EM_CUDA as u8;
            head[0x30..0x34].copy_from_slice(&flags.to_le_bytes());
            assert_eq!(Header::sniff(&head).unwrap().sm.to_string(), expected);
        }
    }
}
