//! Zip archives, and with them wheels.

use std::{io, ops::Range};

use rawzip::{
    CompressionMethod, DataDescriptorOutput, ZipArchiveWriter, ZipFileHeaderRecord, ZipLocator,
    path::EntryPath, time::UtcDateTime,
};

use super::{Content, Parts, carve};
use crate::{
    blob::{Blob, Spool, number},
    coding::{Coding, Effort, Packed},
    limits::Budget,
    location::{Step, shortened},
    problem::{Problem, Result},
};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";
/// Nothing hides in a gap this short, which is the size of the longest data descriptor.
const HARMLESS_GAP: u64 = 24;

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
        93 => return Ok(Coding::Zstd),
        9 => "Deflate64".into(),
        12 => "bzip2".into(),
        14 => "LZMA".into(),
        95 => "xz".into(),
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
    method: CompressionMethod,
    is_encrypted: bool,
    is_utf8: bool,
    size: u64,
    crc: u32,
    mode: u32,
    modified: Option<UtcDateTime>,
}

impl Member {
    fn new(record: &ZipFileHeaderRecord, (start, end): (u64, u64)) -> Self {
        let time = record.last_modified_dos();
        let (hour, minute, second) = (time.hour(), time.minute(), time.second());
        let (year, month, day) = (time.year(), time.month(), time.day());
        Self {
            name: record.file_path().as_bytes().to_vec(),
            data: start..end,
            header_start: record.local_header_offset(),
            method: record.compression_method(),
            is_encrypted: record.flags().is_encrypted(),
            is_utf8: record.flags().is_utf8(),
            size: record.uncompressed_size_hint(),
            crc: record.crc32(),
            mode: record.mode().value(),
            modified: UtcDateTime::from_components(year, month, day, hour, minute, second, 0),
        }
    }

    pub fn packed(&self, archive: &Blob) -> Result<Packed> {
        let stored = archive.slice(self.data.clone());
        Ok(match coding(self.method.as_u16(), self.is_encrypted)? {
            Coding::Plain => Packed::plain(stored),
            coding => Packed { stored, coding, size: Some(self.size), crc: Some(self.crc) },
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

/// The header that stands before a member's bytes.
pub(super) struct LocalHeader {
    pub name: Step,
    pub len: u64,
    pub coding: Result<Coding>,
}

impl LocalHeader {
    const FIXED_LEN: u64 = 30;

    /// The header that `blob` starts with, unless only its magic number is there.
    pub fn read(blob: &Blob) -> Result<Option<Self>> {
        let head = blob.read(0, Self::FIXED_LEN as usize)?;
        let [version, flags, method, name_len, extra_len] =
            [4, 6, 8, 26, 28].map(|at| number(&head, at, 2));
        let name = blob.read(Self::FIXED_LEN, name_len.min(4096) as usize)?;
        let is_name = !name.is_empty() && !name.iter().any(u8::is_ascii_control);
        Ok((is_name && (10..=63).contains(&(version & 0xff)) && method < 100).then(|| Self {
            name: Step::member(&name),
            len: Self::FIXED_LEN + name_len + extra_len,
            coding: coding(method as u16, flags & 1 == 1),
        }))
    }
}

/// An archive of `members` of `archive`, some with new contents. The others are copied packed.
pub(crate) fn rebuild(archive: &Blob, members: &[(Member, Option<Blob>)]) -> Result<Blob> {
    let mut writer = ZipArchiveWriter::new(Spool::default());
    for (member, contents) in members {
        let old = member.packed(archive)?;
        let (stored, crc, size) = match contents {
            None => (old.stored, member.crc, member.size),
            Some(plain) => {
                let mut summed = flate2::CrcWriter::new(io::sink());
                plain.copy_to(&mut summed)?;
                (old.coding.pack(plain, Effort::Usual)?, summed.crc().sum(), plain.len())
            }
        };
        write_member(&mut writer, member, &stored, DataDescriptorOutput::new(crc, size))?;
    }
    Ok(writer.finish().map_err(problem)?.finish()?)
}

fn write_member(
    writer: &mut ZipArchiveWriter<Spool>,
    member: &Member,
    stored: &Blob,
    sums: DataDescriptorOutput,
) -> Result<()> {
    // Only a conformant path gets the flag that says it is UTF-8, and only a verbatim one stays as is.
    let path = match str::from_utf8(&member.name) {
        Ok(name) if member.is_utf8 && !name.is_ascii() => EntryPath::conformant(name),
        _ => EntryPath::verbatim(&member.name[..]),
    };
    let modified = member.modified.unwrap_or(UtcDateTime::from_unix(0));
    if member.name.ends_with(b"/") && member.size == 0 {
        let folder = writer.new_dir(path).last_modified(modified).unix_permissions(member.mode);
        return folder.create().map(drop).map_err(problem);
    }
    let file = writer.new_file(path).last_modified(modified).unix_permissions(member.mode);
    let (mut entry, _) = file.compression_method(member.method).start().map_err(problem)?;
    stored.copy_to(&mut entry)?;
    entry.finish(sums).map(drop).map_err(problem)
}
