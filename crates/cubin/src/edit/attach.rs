//! Adds a section of our own, which no loader reads.

use object::{elf, pod};

use super::Refusal;
use crate::{Cubin, bytes::LE, header::SectionHeader};

/// The start of the names of such sections. They hold nothing that must follow moved code.
pub const OWN_PREFIX: &str = ".sass2mlir.";

impl Cubin<'_> {
    /// A copy in which the section `name`, which starts with `.sass2mlir.`, holds `data`.
    ///
    /// All that changes is appended, so everything else stays where it is.
    pub fn with_section(&self, name: &str, data: &[u8]) -> Result<Vec<u8>, Refusal> {
        let (mut tables, mut image) = (self.tables.clone(), self.bytes.to_vec());
        if !name.starts_with(OWN_PREFIX) || tables.sections.len() + 1 >= elf::SHN_LORESERVE.into() {
            return Err(Refusal::new(format_args!("the cubin cannot be given a section {name}")));
        }
        let mut append = |header: &mut SectionHeader, parts: &[&[u8]]| {
            let start = image.len();
            image.extend(parts.concat());
            header.sh_offset.set(LE, start as u64);
            header.sh_size.set(LE, (image.len() - start) as u64);
        };
        let index = self.section_named(name).map_or(tables.sections.len(), |it| it.index.get());
        if index == tables.sections.len() {
            let names = &self.sections[tables.names_index()];
            append(&mut tables.sections[names.index.get()], &[names.data, name.as_bytes(), b"\0"]);
            let mut header: SectionHeader =
                crate::bytes::records(&[0; size_of::<SectionHeader>()])[0];
            header.sh_name.set(LE, names.data.len() as u32);
            header.sh_type.set(LE, elf::SHT_PROGBITS);
            header.sh_addralign.set(LE, 1);
            tables.sections.push(header);
        }
        append(&mut tables.sections[index], &[data]);

        image.resize(image.len().next_multiple_of(size_of::<u64>()), 0);
        tables.file.e_shoff.set(LE, image.len() as u64);
        tables.file.e_shnum.set(LE, tables.sections.len() as u16);
        image.extend(pod::bytes_of_slice(&tables.sections));
        let header = pod::bytes_of(&tables.file);
        image[..header.len()].copy_from_slice(header);
        Ok(image)
    }
}
