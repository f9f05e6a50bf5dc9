//! Zip archives, and with them wheels.

use std::{io, ops::Range};

use rawzip::{ZipFileHeaderRecord, ZipLocator};

use super::{Content, Parts, carve, carve::Candidate, stream};
use crate::{
    Limits,
    blob::{Blob, number},
    coding::{Coding, Packed},
    limits::Budget,
    location::{Step, shortened},
    problem::{Problem, Result},
};

pub(crate) const MAGIC: &[u8] = b"PK\x03\x04";
/// Nothing hides in a gap this short, which is the size of the longest data descriptor.
const HARMLESS_GAP: u64 = 24;
/// A member's own header, before its name and its extra field.
const HEADER_LEN: u64 = 30;

impl rawzip::ReaderAt for Blob {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_into(buffer, offset)
    }
}

fn problem(error: rawzip::Error) -> Problem {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => Problem::decoding("zip", error),
        kind => Problem::damaged("zip", kind),
    }
}

fn coding(method: u16, is_encrypted: bool) -> Result<Coding> {
    let name = match method {
        _ if is_encrypted => return Err(Problem::Unsupported("the member is encrypted".into())),
        0 => return Ok(Coding::Plain),
        8 => return Ok(Coding::Deflate),
        12 => return Ok(Coding::Bzip2),
        14 => return Ok(Coding::ZipLzma),
        93 => return Ok(Coding::Zstd),
        95 => return Ok(Coding::Xz),
        9 => "Deflate64".into(),
        other => format!("method {other}"),
    };
    Err(Problem::Unsupported(format!("a member compressed with {name} cannot be opened")))
}

/// What the central directory says about one file or folder.
#[derive(Debug)]
pub(crate) struct Member {
    pub name: Vec<u8>,
    /// Where its bytes are stored.
    pub data: Range<u64>,
    header_start: u64,
    /// Where its record in the central directory starts.
    pub record_start: u64,
    method: u16,
    pub is_encrypted: bool,
    pub size: u64,
    pub crc: u32,
}

impl Member {
    fn new(record: &ZipFileHeaderRecord, (start, end): (u64, u64)) -> Self {
        Self {
            name: record.file_path().as_bytes().to_vec(),
            data: start..end,
            header_start: record.local_header_offset(),
            record_start: record.central_directory_offset(),
            method: record.compression_method().as_u16(),
            is_encrypted: record.flags().is_encrypted(),
            size: record.uncompressed_size_hint(),
            crc: record.crc32(),
        }
    }

    pub fn packed(&self, archive: &Blob) -> Result<Packed> {
        let stored = archive.slice(self.data.clone());
        Ok(match coding(self.method, self.is_encrypted)? {
            Coding::Plain => Packed::plain(stored),
            coding => {
                Packed { crc: Some(self.crc), ..Packed::new(stored, coding).with_size(self.size) }
            }
        })
    }
}

/// Calls `visit` with each member of `archive`, in the order of its directory.
pub(crate) fn for_each_member(
    archive: &Blob,
    mut visit: impl FnMut(Member) -> Result<()>,
) -> Result<()> {
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let zip = ZipLocator::new().locate_in_reader(archive, &mut buffer, archive.len());
    let zip = zip.map_err(|(_, error)| problem(error))?;
    let mut records = zip.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(problem)? {
        let entry = zip.get_entry(record.wayfinder()).map_err(problem)?;
        visit(Member::new(&record, entry.compressed_data_range()))?;
    }
    Ok(())
}

pub(super) fn list(parts: &mut Parts) -> Result<()> {
    let members = match members_by_offset(parts.file, parts.budget) {
        Ok(members) => members,
        Err(problem) => return parts.salvage(Err(problem), 0),
    };
    let mut done = 0;
    for member in members {
        if member.header_start - done > HARMLESS_GAP {
            carve::search(parts, done..member.header_start)?;
        }
        // The name here need not be the directory's, so where the extra field starts is unknown.
        let name_and_extra = member.header_start + HEADER_LEN..member.data.start;
        if name_and_extra.end.saturating_sub(name_and_extra.start) > Limits::SHORTEST_CODE {
            carve::search(parts, name_and_extra)?;
        }
        done = member.data.end;
        if member.data.is_empty() {
            continue;
        }
        // Paying now refuses a bomb before any of it is unpacked.
        let packed = member.packed(parts.file).and_then(|packed| {
            parts.budget.take_bytes(if packed.coding == Coding::Plain {
                0
            } else {
                member.size
            })?;
            Ok(packed)
        });
        let content = packed.map_or_else(Content::Unread, Content::File);
        parts.add(Some(Step::member(&member.name)), member.data, content)?;
    }
    carve::search(parts, done..parts.file.len())
}

fn members_by_offset(archive: &Blob, budget: &Budget) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for_each_member(archive, |member| {
        budget.check_entries(members.len() as u64 + 1)?;
        members.push(Member { name: shortened(&member.name).as_bytes().to_vec(), ..member });
        Ok(())
    })?;
    members.sort_by_key(|member| member.header_start);
    if members.windows(2).any(|pair| pair[0].data.end > pair[1].header_start) {
        return Err(Problem::damaged("zip", "its members overlap"));
    } else if members.last().is_some_and(|last| last.data.end > archive.len()) {
        return Err(Problem::damaged("zip", "its last member is cut short"));
    }
    Ok(members)
}

/// A member of a zip that is embedded, or whose directory is lost or leaves the member out.
pub(super) fn lone_member(parts: &mut Parts, at: &Candidate) -> Result<Option<u64>> {
    let head = at.bytes.read(0, HEADER_LEN as usize)?;
    let [version, flags, method, name_len, extra_len] =
        [4, 6, 8, 26, 28].map(|at| number(&head, at, 2));
    let name = at.bytes.read(HEADER_LEN, name_len.min(4096) as usize)?;
    let is_name = !name.is_empty() && !name.iter().any(u8::is_ascii_control);
    if !(is_name && (10..=63).contains(&(version & 0xff)) && method < 100) {
        return Ok(None);
    }
    let (name, len) =
        (Some(Step::member(&name)), at.bytes.len().min(HEADER_LEN + name_len + extra_len));
    let data = Candidate { start: at.start + len, bytes: at.bytes.tail(len) };
    match coding(method as u16, flags & 1 == 1) {
        Ok(coding @ (Coding::Deflate | Coding::ZipLzma)) => {
            Ok(stream::add_embedded(parts, &data, name, coding)?.map(|stored| len + stored))
        }
        // The search sees what is in such a member by itself.
        Ok(_) => Ok(None),
        Err(problem) => {
            parts.add(name, data.start..data.start, Content::Unread(problem))?;
            Ok(Some(len))
        }
    }
}
