//! Writes zips with each member's sizes in its header. Package indexes refuse the data descriptors
//! that a streaming writer, such as rawzip's, puts after a member.

use std::io::{self, Write};

use crate::{
    blob::{Blob, Spool, number, set_number},
    coding::Effort,
    formats::zip::{MAGIC, Member},
    problem::{Problem, Result},
};

/// The fixed part of a member's record in the central directory, and the offsets of its fields.
const RECORD_LEN: usize = 46;
const VERSION_NEEDED: usize = 6;
const FLAGS: usize = 8;
const CRC: usize = 16;
const STORED_LEN: usize = 20;
const SIZE: usize = 24;
const EXTRA_LEN: usize = 30;
const COMMENT_LEN: usize = 32;
const DISK: usize = 34;
const HEADER_START: usize = 42;

const HAS_DATA_DESCRIPTOR: u64 = 1 << 3;
const ZIP64_VERSION: u64 = 45;
/// What a field holds when its value is in a zip64 record.
const ELSEWHERE: u64 = u32::MAX as u64;

/// An archive of `members` of `archive`, some with new contents. The others are copied packed.
pub(super) fn rebuild(archive: &Blob, members: &[(Member, Option<Blob>)]) -> Result<Blob> {
    let (mut copy, mut directory) = (Spool::default(), Spool::default());
    for (member, contents) in members {
        // Dropping its data descriptor would change the byte that its password is checked against.
        if member.is_encrypted {
            return Err(Problem::Unsupported("it has an encrypted member".into()));
        }
        let (stored, crc, size) = match contents {
            None => (archive.slice(member.data.clone()), member.crc, member.size),
            Some(plain) => {
                let mut summed = flate2::CrcWriter::new(io::sink());
                plain.copy_to(&mut summed)?;
                let stored = member.packed(archive)?.coding.pack(plain, Effort::Usual)?;
                (stored, summed.crc().sum(), plain.len())
            }
        };
        let mut record = [0; RECORD_LEN];
        archive.read_into(&mut record, member.record_start)?;
        set_number(&mut record, CRC, 4, crc.into());
        let (header, record) = headers(record, &member.name, [size, stored.len(), copy.len()]);
        copy.write_all(&header)?;
        stored.copy_to(&mut copy)?;
        directory.write_all(&record)?;
    }
    let end = end_records(members.len() as u64, directory.len(), copy.len());
    directory.finish()?.copy_to(&mut copy)?;
    copy.write_all(&end)?;
    Ok(copy.finish()?)
}

/// A member's local header and its new record, from its old `record`. `places` are its size, its
/// stored length and the start of its header.
fn headers(mut record: [u8; RECORD_LEN], name: &[u8], places: [u64; 3]) -> (Vec<u8>, Vec<u8>) {
    let is_large = places.iter().any(|&value| value >= ELSEWHERE);
    let [version, flags] = [VERSION_NEEDED, FLAGS].map(|at| number(&record, at, 2));
    set_number(
        &mut record,
        VERSION_NEEDED,
        2,
        version.max(if is_large { ZIP64_VERSION } else { 0 }),
    );
    set_number(&mut record, FLAGS, 2, flags & !HAS_DATA_DESCRIPTOR);
    set_number(&mut record, COMMENT_LEN, 2, 0);
    set_number(&mut record, DISK, 2, 0);
    for (at, value) in [SIZE, STORED_LEN, HEADER_START].into_iter().zip(places) {
        set_number(&mut record, at, 4, if is_large { ELSEWHERE } else { value });
    }
    let mut with_extra = |values: &[u64]| {
        let zip64 = [(1, 2), (8 * values.len() as u64, 2)]
            .into_iter()
            .chain(values.iter().map(|&it| (it, 8)));
        let extra = if is_large { fields(zip64) } else { Vec::new() };
        set_number(&mut record, EXTRA_LEN, 2, extra.len() as u64);
        (record, extra)
    };
    let (local, local_extra) = with_extra(&places[..2]);
    let (central, central_extra) = with_extra(&places);
    // A local header repeats a stretch of the record.
    let header = [MAGIC, &local[VERSION_NEEDED..COMMENT_LEN], name, &local_extra].concat();
    (header, [&central, name, &central_extra].concat())
}

/// What follows a central directory of `count` records and `len` bytes at `start`.
fn end_records(count: u64, len: u64, start: u64) -> Vec<u8> {
    let (few, short, near) = (count.min(u16::MAX.into()), len.min(ELSEWHERE), start.min(ELSEWHERE));
    let mut records = Vec::new();
    if few == u16::MAX.into() || short.max(near) == ELSEWHERE {
        records.extend(b"PK\x06\x06");
        records.extend(fields([(44, 8), (ZIP64_VERSION, 2), (ZIP64_VERSION, 2), (0, 8)]));
        records.extend(fields([count, count, len, start].map(|value| (value, 8))));
        records.extend(b"PK\x06\x07");
        records.extend(fields([(0, 4), (start + len, 8), (1, 4)]));
    }
    records.extend(b"PK\x05\x06");
    records.extend(fields([(0, 4), (few, 2), (few, 2), (short, 4), (near, 4), (0, 2)]));
    records
}

/// Little-endian numbers, each of its width.
fn fields(fields: impl IntoIterator<Item = (u64, usize)>) -> Vec<u8> {
    fields
        .into_iter()
        .flat_map(|(value, width)| value.to_le_bytes().into_iter().take(width))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::{os::unix::fs::FileExt, process::Command};

    use super::*;

    #[test]
    fn python_reads_a_member_that_lies_past_one_of_five_gibibytes() {
        let mut record = [0; RECORD_LEN];
        record[..4].copy_from_slice(b"PK\x01\x02");
        set_number(&mut record, 28, 2, 1);
        let (file, mut end, mut directory) =
            (tempfile::NamedTempFile::new().unwrap(), 0, Vec::new());
        // The large member is a hole in the file.
        for (name, len) in [(b"a", 5 << 30), (b"b", 0)] {
            let (header, record) = headers(record, name, [len, len, end]);
            file.as_file().write_all_at(&header, end).unwrap();
            end += header.len() as u64 + len;
            directory.extend(record);
        }
        directory.extend(end_records(2, directory.len() as u64, end));
        file.as_file().write_all_at(&directory, end).unwrap();
        let script = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); \
                      print(z.getinfo('a').file_size >> 30, z.open('a').read(1), z.read('b'))";
        let printed =
            sass_testkit::output_of(Command::new("python3").args(["-c", script]).arg(file.path()));
        assert_eq!(printed.trim(), r"5 b'\x00' b''");
    }
}
