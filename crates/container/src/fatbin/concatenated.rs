//! Entries that hold several images in one compressed frame, as `nvcc --concat` writes them.
//!
//! Such an entry's header points to a table: a count, the table's length, and an ordinary entry
//! header for each image. Where that would give its own length, it gives the image's offset in the
//! unpacked frame.

use super::{ENTRY_HEADER_LEN, Entry, Fatbin, Field, MOST_ENTRIES, label, payload};
use crate::{
    ImageKind,
    blob::{Blob, number},
    limits::Budget,
    problem::{Problem, Result},
};

const KIND: ImageKind = ImageKind::Unknown(0x100);
const TABLE_HEADER_LEN: usize = 8;

impl Fatbin {
    /// The same fatbin with an ordinary entry for each concatenated image. An entry that
    /// cannot be unfolded stays, and tells why when it is loaded.
    pub(crate) fn unfolded(&self, budget: &Budget) -> Self {
        let mut entries = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            let room = MOST_ENTRIES.saturating_sub(entries.len());
            match (entry.kind() == KIND).then(|| members(entry, room, budget)) {
                None => entries.push(entry.clone()),
                Some(Ok(members)) => entries.extend(members),
                Some(Err(problem)) => {
                    entries.push(Entry { payload: Err(problem), ..entry.clone() })
                }
            }
        }
        Self { entries }
    }
}

fn members(entry: &Entry, room: usize, budget: &Budget) -> Result<Vec<Entry>> {
    let damaged = |cause| Problem::damaged("concatenated entry", cause);
    let start = Field::EXTRA_OFFSET.get(&entry.header.read(0, ENTRY_HEADER_LEN)?);
    let head = entry.header.read(start, TABLE_HEADER_LEN)?;
    let (count, len) = (number(&head, 0, 4) as usize, number(&head, 4, 4) as usize);
    if count > room {
        return Err(Problem::Limit(format!("{MOST_ENTRIES} entries in one fatbin")));
    } else if count == 0 || len != TABLE_HEADER_LEN + count * ENTRY_HEADER_LEN {
        return Err(Problem::Unsupported("the concatenated entry has an unknown layout".into()));
    }
    let table = entry.header.read(start, len)?;
    if table.len() < len {
        return Err(damaged("its table is cut short"));
    }
    let packed = entry.payload.clone()?;
    budget.take_bytes(packed.size.unwrap_or(0))?;
    let frame = Blob::from(packed.load()?);
    let mut end = 0;
    let member = |header: &[u8]| {
        let start = Field::HEADER_LEN.get(header);
        let follows = start >= end;
        end = start.saturating_add(Field::PADDED_LEN.get(header));
        if !follows || end > frame.len() {
            return Err(damaged("its images overlap, or overrun their frame"));
        }
        let (body, mut header) = (frame.slice(start..end), header.to_vec());
        Field::HEADER_LEN.set(&mut header, ENTRY_HEADER_LEN as u64);
        let (label, payload) = (label(&header), payload(&header, &body));
        Ok(Entry { label, header: header.into(), body: Some(body), payload })
    };
    table[TABLE_HEADER_LEN..].chunks(ENTRY_HEADER_LEN).map(member).collect()
}
