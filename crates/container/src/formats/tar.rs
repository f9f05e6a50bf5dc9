//! Tar archives, and with them saved container images.
//!
//! The `tar` crate reads each header. Stepping from one to the next is ours, since the crate holds
//! a long name in memory whatever its size, and does not tell where the archive ends.

use std::{io::Write, ops::Range};

use tar::{EntryType, Header, PaxExtensions};

use super::{Content, Parts, carve};
use crate::{
    Limits,
    blob::{Blob, Spool},
    limits::Budget,
    location::Step,
    problem::{Problem, Result},
};

pub(super) const BLOCK: u64 = 512;
const CHECKSUM: Range<usize> = 148..156;
const LONGEST_EXTENSION: usize = 1 << 20;

pub(super) fn is_header(block: &[u8]) -> bool {
    let blanked = |(at, byte): (usize, &u8)| if CHECKSUM.contains(&at) { 32 } else { *byte as u32 };
    block.len() == BLOCK as usize
        && Header::from_byte_slice(block).cksum().ok()
            == Some(block.iter().enumerate().map(blanked).sum())
}

/// What the headers before a member's own say about it.
#[derive(Default)]
struct Extensions {
    name: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
}

impl Extensions {
    fn read_pax(&mut self, records: &[u8]) {
        for record in PaxExtensions::new(records).map_while(Result::ok) {
            match record.key_bytes() {
                b"path" => self.name = Some(record.value_bytes().to_vec()),
                b"size" => self.size = record.value().ok().and_then(|size| size.parse().ok()),
                key => self.is_sparse |= key.starts_with(b"GNU.sparse."),
            }
        }
    }
}

pub(super) fn list(parts: &mut Parts) -> Result<()> {
    let mut at = 0;
    let outcome = list_members(parts, &mut at);
    parts.salvage(outcome, at)
}

fn list_members(parts: &mut Parts, at: &mut u64) -> Result<()> {
    let (file, mut extensions) = (parts.file, Extensions::default());
    loop {
        let damaged = |cause| Problem::damaged("tar", format_args!("at byte {at:#x}, {cause}"));
        let block = file.read(*at, BLOCK as usize)?;
        if block.iter().all(|&byte| byte == 0) {
            return Ok(());
        } else if !is_header(&block) {
            return Err(damaged("a header is wrong or cut short"));
        }
        let (header, kind) = (Header::from_byte_slice(&block), EntryType::new(block[156]));
        let is_extension = matches!(kind.as_byte(), b'L' | b'K' | b'x' | b'g');
        let size = extensions.size.filter(|_| !is_extension).or(header.entry_size().ok());
        let size = size.ok_or_else(|| damaged("a size is no number"))?;
        let data = *at + BLOCK..(*at + BLOCK).saturating_add(size);
        if data.end > file.len() {
            return Err(damaged("a member is cut short"));
        }
        *at = data.end.next_multiple_of(BLOCK);
        if is_extension {
            carve::search(parts, data.clone())?;
            let body = file.slice(data);
            let body = body.read(0, LONGEST_EXTENSION)?;
            match kind {
                EntryType::XHeader => extensions.read_pax(&body),
                EntryType::GNULongName => {
                    extensions.name = body.split(|&byte| byte == 0).next().map(<[u8]>::to_vec);
                }
                _ => {}
            }
        } else {
            add_member(parts, header, std::mem::take(&mut extensions), data)?;
        }
    }
}

fn add_member(
    parts: &mut Parts,
    header: &Header,
    said: Extensions,
    data: Range<u64>,
) -> Result<()> {
    let name = said.name.unwrap_or_else(|| header.path_bytes().into_owned());
    if said.is_sparse || header.entry_type().is_gnu_sparse() {
        let problem = Problem::Unsupported("a sparse member cannot be opened".into());
        parts.add(Some(Step::member(&name)), data, Content::Unread(problem))
    } else if data.is_empty() {
        Ok(())
    } else {
        parts.add_member(&name, data)
    }
}

/// Whether `archive` is what `docker save` or an OCI tool writes.
pub(crate) fn is_container_image(archive: &Blob) -> Result<bool> {
    let budget = Budget::new(Limits::default(), archive.len());
    let mut parts = Parts::new(archive, &budget, 0);
    list_members(&mut parts, &mut 0)?;
    let names = || parts.found.iter().filter_map(|part| part.name.as_ref().map(Step::name));
    let has = |file| names().any(|name| name.trim_start_matches("./") == file);
    let is_layer = |name: &str| name.ends_with(".tar") || name.ends_with(".tar.gz");
    Ok(has("oci-layout") || has("manifest.json") && names().any(is_layer))
}

/// A copy of `archive` with other bytes for the members at some ranges, which are in order.
pub(crate) fn rebuild(archive: &Blob, members: &[(Range<u64>, Blob)]) -> Result<Blob> {
    let (mut copy, mut done) = (Spool::default(), 0);
    for (range, bytes) in members {
        let start = range.start.saturating_sub(BLOCK);
        let block = archive.read(start, BLOCK as usize)?;
        let mut header = Some(&block)
            .filter(|block| is_header(block))
            .map(|block| Header::from_byte_slice(block).clone())
            .filter(|header| header.entry_size().ok() == Some(range.end - range.start))
            .ok_or_else(|| Problem::Unsupported("no plain tar header gives its size".into()))?;
        if bytes.len() != range.end - range.start {
            header.set_size(bytes.len());
            header.set_cksum();
        }
        archive.slice(done..start).copy_to(&mut copy)?;
        copy.write_all(header.as_bytes())?;
        bytes.copy_to(&mut copy)?;
        copy.write_all(&vec![0; (bytes.len().next_multiple_of(BLOCK) - bytes.len()) as usize])?;
        done = range.end.next_multiple_of(BLOCK);
    }
    archive.tail(done).copy_to(&mut copy)?;
    Ok(copy.finish()?)
}
