//! Fatbins: the same module for several targets, each entry packed by itself.

mod concatenated;

use std::borrow::Cow;

use sass_common::{Sm, Variant};

use crate::{
    ImageKind, Limits,
    blob::{Blob, number, set_number},
    coding::{Coding, Effort, Packed},
    image,
    limits::Budget,
    problem::{Problem, Result},
    selection::{self, Label},
};

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const HEADER_LEN: usize = 16;
const ENTRY_HEADER_LEN: usize = 64;
/// Entries from before compression end their header after the flags.
const SHORTEST_ENTRY_HEADER: u64 = 48;
const ENTRY_VERSION: u64 = 0x101;
/// The kind of entry that `nvFatbinAddReloc` writes.
const RELOCATABLE_PTX: u64 = 0x40;
/// Real fatbins have an entry or two for each target.
const MOST_ENTRIES: usize = 4096;

/// The offset and width of a header's field.
#[derive(Clone, Copy)]
struct Field(usize, usize);

impl Field {
    const FATBIN_VERSION: Self = Self(4, 2);
    const FATBIN_HEADER_LEN: Self = Self(6, 2);
    const FATBIN_BODY_LEN: Self = Self(8, 8);

    const KIND: Self = Self(0, 2);
    const VERSION: Self = Self(2, 2);
    const HEADER_LEN: Self = Self(4, 4);
    const PADDED_LEN: Self = Self(8, 8);
    const COMPRESSED_LEN: Self = Self(16, 4);
    /// Where in the header the data that is particular to the entry's kind starts.
    const EXTRA_OFFSET: Self = Self(20, 4);
    const FORMAT_VERSION: Self = Self(24, 4);
    const SM: Self = Self(28, 4);
    const FLAGS: Self = Self(40, 8);
    const UNPACKED_LEN: Self = Self(56, 8);

    fn get(self, header: &[u8]) -> u64 {
        number(header, self.0, self.1)
    }

    fn set(self, header: &mut [u8], value: u64) {
        if header.len() >= self.0 + self.1 {
            set_number(header, self.0, self.1, value);
        }
    }
}

mod flag {
    pub const LINUX_64_BIT: u64 = 0x11;
    pub const ZLIB: u64 = 0x1000;
    pub const LZ4: u64 = 0x2000;
    pub const LZ4_VARIANT: u64 = 0x4000;
    pub const ZSTD: u64 = 0x8000;
    pub const COMPRESSED: u64 = ZLIB | LZ4 | LZ4_VARIANT | ZSTD;
    pub const OBFUSCATED: u64 = 1 << 16;
    pub const SPECIFIC: u64 = 1 << 20;
    pub const FAMILY: u64 = 1 << 21;
}

/// A list of entries, to read, to change and to write again.
///
/// ```
/// # fn only_for_hopper(bytes: Vec<u8>) -> Result<Vec<u8>, sass_container::Problem> {
/// use sass_container::Fatbin;
///
/// let fatbin = Fatbin::parse(bytes)?;
/// let entries = fatbin.loaded_by(sass_common::Sm::new(90)).cloned().collect();
/// Fatbin { entries }.to_bytes()
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Fatbin {
    /// The entries, in order. One that overruns the fatbin is the last, and cannot be loaded.
    pub entries: Vec<Entry>,
}

impl Fatbin {
    /// The length of the fatbin that starts with `head`, if one does. Sixteen bytes are enough.
    pub fn declared_len(head: &[u8]) -> Option<u64> {
        let is_fatbin = head.starts_with(&MAGIC) && head.len() >= HEADER_LEN;
        let len =
            Field::FATBIN_BODY_LEN.get(head).saturating_add(Field::FATBIN_HEADER_LEN.get(head));
        is_fatbin.then_some(len)
    }

    /// Reads the fatbin that `bytes` start with. It unpacks only concatenated entries, to give each
    /// of their images an entry of its own.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Problem> {
        let (fatbin, damage) = Self::parse_readable(bytes);
        damage.map_or(Ok(fatbin), Err)
    }

    /// As [`parse`](Self::parse), with the entries that come before any damage.
    pub fn parse_readable(bytes: Vec<u8>) -> (Self, Option<Problem>) {
        let budget = Budget::new(Limits::default(), bytes.len() as u64);
        match Self::read(&bytes.into()) {
            Ok((fatbin, damage)) => (fatbin.unfolded(&budget), damage),
            Err(problem) => (Self::default(), Some(problem)),
        }
    }

    /// The entries up to any damage, as they are stored, and that damage.
    pub(crate) fn read(blob: &Blob) -> Result<(Self, Option<Problem>)> {
        let damaged = |cause: String| Some(Problem::damaged("fatbin", cause));
        let head = blob.read(0, HEADER_LEN)?;
        let (mut fatbin, mut at) = (Self::default(), Field::FATBIN_HEADER_LEN.get(&head));
        let Some(end) = Self::declared_len(&head).filter(|_| at >= HEADER_LEN as u64) else {
            return Ok((fatbin, damaged("its header is wrong or cut short".into())));
        };
        while at < end {
            if fatbin.entries.len() == MOST_ENTRIES {
                let limit = Problem::Limit(format!("{MOST_ENTRIES} entries in one fatbin"));
                return Ok((fatbin, Some(limit)));
            }
            let Some((entry, len)) = Entry::read(&blob.slice(at..end))? else {
                return Ok((fatbin, damaged(format!("no whole entry starts at byte {at:#x}"))));
            };
            fatbin.entries.push(entry);
            at = at.saturating_add(len);
        }
        Ok((fatbin, None))
    }

    /// Whether an entry follows the magic number that `blob` starts with. Programs that make or
    /// check fatbins hold the number alone.
    pub(crate) fn is_plausible(blob: &Blob) -> Result<bool> {
        let start = Field::FATBIN_HEADER_LEN.get(&blob.read(0, HEADER_LEN)?);
        let entry = blob.read(start, ENTRY_HEADER_LEN)?;
        let is_known = !matches!(kind(&entry), ImageKind::Unknown(_));
        let is_usual = is_known && start == HEADER_LEN as u64;
        Ok((is_usual || Field::VERSION.get(&entry) == ENTRY_VERSION)
            && Field::HEADER_LEN.get(&entry) >= SHORTEST_ENTRY_HEADER
            && Field::SM.get(&entry) < 1000)
    }

    /// The entries that the driver may pick for `gpu`: the newest cubins that run on it, or else
    /// the newest of each IR that compiles for it; and those of which we cannot tell.
    pub fn loaded_by(&self, gpu: Sm) -> impl Iterator<Item = &Entry> {
        let loaded = selection::loaded_by(gpu, &self.labels());
        self.entries.iter().zip(loaded).filter_map(|(entry, loaded)| loaded.then_some(entry))
    }

    pub(crate) fn labels(&self) -> Vec<Label> {
        self.entries.iter().map(|entry| entry.label).collect()
    }

    /// Lays the entries out as a fatbin. Each is copied as it is stored.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Problem> {
        self.to_bytes_of(self.len())
    }

    /// How many bytes [`to_bytes`](Self::to_bytes) gives.
    pub(crate) fn len(&self) -> u64 {
        HEADER_LEN as u64 + self.entries.iter().map(Entry::len).sum::<u64>()
    }

    /// As [`to_bytes`](Self::to_bytes), with the last entry padded to make `len` bytes. Tools step
    /// from one fatbin of a section to the next by its length, so a hole must be inside one.
    pub(crate) fn to_bytes_of(&self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = MAGIC.to_vec();
        bytes.resize(HEADER_LEN, 0);
        Field::FATBIN_VERSION.set(&mut bytes, 1);
        Field::FATBIN_HEADER_LEN.set(&mut bytes, HEADER_LEN as u64);
        Field::FATBIN_BODY_LEN.set(&mut bytes, len - HEADER_LEN as u64);
        for (index, entry) in self.entries.iter().enumerate() {
            let (start, is_last) = (bytes.len(), index + 1 == self.entries.len());
            let entry_len = if is_last { len - start as u64 } else { entry.len() };
            entry.header.copy_to(&mut bytes)?;
            Field::PADDED_LEN.set(&mut bytes[start..], entry_len - entry.header.len());
            entry.whole()?.copy_to(&mut bytes)?;
            bytes.resize(start + entry_len as usize, 0);
        }
        Ok(bytes)
    }
}

/// One image of a [`Fatbin`], with the header that describes it.
#[derive(Clone, Debug)]
pub struct Entry {
    label: Label,
    header: Blob,
    /// All after the header, padding included, or nothing where that overruns the fatbin.
    body: Option<Blob>,
    pub(crate) payload: Result<Packed>,
}

impl Entry {
    /// An uncompressed entry for `cubin`, whose target is `sm`.
    pub fn of_cubin(sm: Sm, cubin: Vec<u8>) -> Self {
        let letter = match sm.variant {
            Variant::Base => 0,
            Variant::Family => flag::FAMILY,
            Variant::Specific => flag::SPECIFIC,
        };
        let elf_abi = cubin.get(8).copied().map_or(0, u64::from);
        let mut header = vec![0; ENTRY_HEADER_LEN];
        Field::KIND.set(&mut header, 2);
        Field::VERSION.set(&mut header, ENTRY_VERSION);
        Field::HEADER_LEN.set(&mut header, ENTRY_HEADER_LEN as u64);
        Field::FORMAT_VERSION.set(&mut header, 1 << 16 | elf_abi);
        Field::SM.set(&mut header, sm.number.into());
        Field::FLAGS.set(&mut header, flag::LINUX_64_BIT | letter);
        Self::assemble(header, Packed::plain(cubin.into()))
    }

    /// The entry that `blob` starts with, and the length that it declares.
    fn read(blob: &Blob) -> Result<Option<(Self, u64)>> {
        let head = blob.read(0, ENTRY_HEADER_LEN)?;
        let header_len = Field::HEADER_LEN.get(&head);
        if !(SHORTEST_ENTRY_HEADER..=blob.len()).contains(&header_len) {
            return Ok(None);
        }
        let head = &head[..head.len().min(header_len as usize)];
        let len = header_len.saturating_add(Field::PADDED_LEN.get(head));
        let body = (len <= blob.len()).then(|| blob.slice(header_len..len));
        let payload = body.as_ref().ok_or_else(overrun).and_then(|body| payload(head, body));
        let header = blob.slice(0..header_len);
        Ok(Some((Self { label: label(head), header, body, payload }, len)))
    }

    fn assemble(mut header: Vec<u8>, packed: Packed) -> Self {
        let (flag, compressed, unpacked) = match (packed.coding, packed.size) {
            (Coding::Lz4, Some(size)) => (flag::LZ4, packed.stored.len(), size),
            (Coding::Zstd, Some(size)) => (flag::ZSTD, packed.stored.len(), size),
            _ => (0, 0, 0),
        };
        let flags = Field::FLAGS.get(&header) & !(flag::COMPRESSED | flag::OBFUSCATED) | flag;
        Field::FLAGS.set(&mut header, flags);
        Field::COMPRESSED_LEN.set(&mut header, compressed);
        Field::UNPACKED_LEN.set(&mut header, unpacked);
        let (label, body) = (label(&header), Some(packed.stored.clone()));
        Self { label, header: header.into(), body, payload: Ok(packed) }
    }

    /// What its header says that it is.
    pub fn kind(&self) -> ImageKind {
        self.label.kind
    }

    /// The target that its header names.
    pub fn sm(&self) -> Sm {
        self.label.sm
    }

    /// Whether it is PTX that is meant for a linker.
    pub fn is_relocatable(&self) -> bool {
        self.label.is_relocatable
    }

    /// Its bytes as they are stored, perhaps compressed or obfuscated: a cheap thing to hash.
    pub fn stored(&self) -> Result<Cow<'_, [u8]>, Problem> {
        Ok(self.whole()?.read_all()?)
    }

    /// Unpacks it. PTX comes without the zeros that end and pad it.
    pub fn load(&self) -> Result<Vec<u8>, Problem> {
        Ok(image::load(self.kind(), &self.payload)?.to_vec())
    }

    /// An entry with the same header that holds `image`, uncompressed.
    pub fn with_image(&self, image: Vec<u8>) -> Result<Self, Problem> {
        self.with_packed(&image.into(), Coding::Plain, Effort::Usual)
    }

    pub(crate) fn with_packed(&self, image: &Blob, coding: Coding, effort: Effort) -> Result<Self> {
        let can_compress = self.header.len() >= ENTRY_HEADER_LEN as u64;
        let coding = if can_compress { coding } else { Coding::Plain };
        let packed = Packed::new(coding.pack(image, effort)?, coding).with_size(image.len());
        Limits::check_image(self.header.len())?;
        Ok(Self::assemble(self.header.read_all()?.into_owned(), packed))
    }

    pub(crate) fn coding(&self) -> Coding {
        self.payload.as_ref().map_or(Coding::Plain, |packed| packed.coding)
    }

    /// Its header and its body, or `None` if its sizes could make a driver read past their end.
    pub(crate) fn contained(&self) -> Option<Vec<Blob>> {
        let body = self.body.clone()?;
        let is_contained = match &self.payload {
            Ok(_) => true,
            Err(Problem::Unsupported(_)) => {
                Field::COMPRESSED_LEN.get(&self.header.read(0, ENTRY_HEADER_LEN).ok()?)
                    <= body.len()
            }
            Err(_) => false,
        };
        is_contained.then(|| vec![self.header.clone(), body])
    }

    fn whole(&self) -> Result<&Blob> {
        self.body.as_ref().ok_or_else(overrun)
    }

    fn len(&self) -> u64 {
        (self.header.len() + self.body.as_ref().map_or(0, Blob::len)).next_multiple_of(8)
    }
}

/// An entry that overruns is reported, since the driver may still run it, with bytes from beyond its end.
fn overrun() -> Problem {
    Problem::Damaged("the entry overruns its declared size or its fatbin".into())
}

fn label(header: &[u8]) -> Label {
    let is_relocatable = Field::KIND.get(header) == RELOCATABLE_PTX;
    Label { kind: kind(header), sm: target(header), is_relocatable }
}

fn kind(header: &[u8]) -> ImageKind {
    match Field::KIND.get(header) {
        1 | RELOCATABLE_PTX => ImageKind::Ptx,
        2 => ImageKind::Cubin,
        8 => ImageKind::LtoIr,
        0x80 => ImageKind::TileIr,
        other => ImageKind::Unknown(other as u16),
    }
}

fn target(header: &[u8]) -> Sm {
    let variant = match Field::FLAGS.get(header) {
        flags if flags & flag::SPECIFIC != 0 => Variant::Specific,
        flags if flags & flag::FAMILY != 0 => Variant::Family,
        _ => Variant::Base,
    };
    Sm::new(Field::SM.get(header).try_into().unwrap_or(u16::MAX)).with(variant)
}

fn payload(header: &[u8], body: &Blob) -> Result<Packed> {
    let flags = Field::FLAGS.get(header);
    if flags & flag::OBFUSCATED != 0 {
        return Err(Problem::Unsupported("the entry is obfuscated".into()));
    }
    let coding = match flags & flag::COMPRESSED {
        0 => return Ok(Packed::plain(body.clone())),
        flag::LZ4 => Coding::Lz4,
        flag::ZSTD => Coding::Zstd,
        other => {
            return Err(Problem::Unsupported(format!("unknown compression, flags {other:#x}")));
        }
    };
    let (len, size) = (Field::COMPRESSED_LEN.get(header), Field::UNPACKED_LEN.get(header));
    if len > body.len() {
        return Err(overrun());
    }
    Limits::check_image(size)?;
    Ok(Packed::new(body.slice(0..len), coding).with_size(size))
}
