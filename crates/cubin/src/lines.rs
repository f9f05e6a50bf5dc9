//! Source files and lines, from the DWARF line table that `-lineinfo` and `-G` leave.

use std::{collections::HashMap, fmt};

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, EndianSlice, IncompleteLineProgram, LittleEndian,
    Reader as _,
};
use sass_common::{ByteOffset, printable};

use crate::{Cubin, Function, Section};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Many files may share one long folder, so a path is cut at a length that no real one has.
const LONGEST_PATH: usize = 1024;
/// A byte of a table can cost hundreds in memory. These limits allow for sixteen million rows.
const LONGEST_HEADER: usize = 4 << 20;
const MOST_MEMORY: usize = 256 << 20;

/// A line of source. It displays as `file:line`, safe for a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation<'a> {
    /// The file's path on the machine that compiled it.
    pub file: &'a str,
    /// The line, from one.
    pub line: u32,
}

impl fmt::Display for SourceLocation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(self.file), self.line)
    }
}

impl<'a> Function<'a> {
    /// The line that the instruction at `offset` came from; for inlined code, the innermost.
    ///
    /// The first call reads the cubin's line table. A damaged table gives lines up to the damage.
    pub fn source_location(self, offset: ByteOffset) -> Option<SourceLocation<'a>> {
        let lines = self.cubin.lines.get_or_init(|| Lines::read(self.cubin));
        let wanted = address(self.index, offset);
        let row = lines.rows[..lines.rows.partition_point(|row| row.address <= wanted)].last()?;
        let file = lines.files.get(row.file as usize)?;
        let in_function = row.address >= address(self.index, ByteOffset(0));
        (in_function && row.line != 0).then_some(SourceLocation { file, line: row.line })
    }
}

/// All sections start at address zero, so each function is given a range of its own.
fn address(function: usize, offset: ByteOffset) -> u64 {
    (function as u64 + 1) << 32 | u64::from(offset.0)
}

/// The program at `offset` in a section of line programs.
pub(crate) fn program_at(
    data: &[u8],
    offset: usize,
) -> gimli::Result<IncompleteLineProgram<Reader<'_>>> {
    let mut head = Reader::new(data, LittleEndian);
    head.skip(offset)?;
    let (_, format) = head.read_initial_length()?;
    let version = head.read_u16()?;
    if version > 4 {
        return Err(gimli::Error::UnknownVersion(version.into()));
    }
    if head.read_length(format)? > LONGEST_HEADER {
        return Err(gimli::Error::BadLength);
    }
    DebugLine::new(data, LittleEndian).program(DebugLineOffset(offset), 8, None, None)
}

/// The rows of a cubin's line table, by address.
#[derive(Debug, Default)]
pub(crate) struct Lines {
    rows: Vec<Row>,
    files: Vec<String>,
    /// About how much memory the two take.
    size: usize,
}

#[derive(Debug)]
struct Row {
    address: u64,
    file: u32,
    /// Zero where the code has no line.
    line: u32,
}

impl Lines {
    fn read(cubin: &Cubin) -> Self {
        let mut lines = Self::default();
        let Some(section) = cubin.section_named(".debug_line") else { return lines };
        let data = relocated(cubin, section);
        let mut offset = 0;
        while let Ok(length) = program_at(&data, offset).and_then(|it| lines.add(it)) {
            offset += length;
        }
        // Where one sequence ends and another starts, the start must win.
        lines.rows.sort_by_key(|row| (row.address, row.line != 0));
        lines
    }

    /// Adds the rows of `program`, and returns its length.
    fn add(&mut self, program: IncompleteLineProgram<Reader>) -> gimli::Result<usize> {
        let (mut rows, mut files) = (program.rows(), HashMap::new());
        while let Some((header, row)) = rows.next_row()? {
            let file = *files.entry(row.file_index()).or_insert_with(|| {
                let Some(file) = row.file(header) else { return u32::MAX };
                let path = path(file.directory(header), file.path_name());
                self.size += size_of::<String>() + path.len();
                self.files.push(path);
                self.files.len() as u32 - 1
            });
            let line = row.line().filter(|_| !row.end_sequence()).map_or(0, |it| it.get() as u32);
            self.rows.push(Row { address: row.address(), file, line });
            self.size += size_of::<Row>();
            if self.size > MOST_MEMORY {
                return Err(gimli::Error::BadLength);
            }
        }
        let header = rows.header();
        Ok(usize::from(header.format().initial_length_size()) + header.unit_length())
    }
}

fn relocated(cubin: &Cubin, section: &Section) -> Vec<u8> {
    let mut data = section.data.to_vec();
    for relocation in cubin.relocations(section.index) {
        if let Some((function, offset)) = cubin.code_target(section.index, &relocation)
            && let Some(field) = data.get_mut(relocation.offset as usize..)
            && let Some(field) = field.first_chunk_mut()
        {
            *field = address(function.index, offset).to_le_bytes();
        }
    }
    data
}

fn path(folder: Option<AttributeValue<Reader>>, name: AttributeValue<Reader>) -> String {
    let text = |value| match value {
        AttributeValue::<Reader>::String(text) => {
            String::from_utf8_lossy(&text[text.len().saturating_sub(LONGEST_PATH)..]).into_owned()
        }
        _ => String::new(),
    };
    let (folder, name) = (folder.map(text).unwrap_or_default(), text(name));
    if folder.is_empty() || name.starts_with('/') { name } else { format!("{folder}/{name}") }
}
