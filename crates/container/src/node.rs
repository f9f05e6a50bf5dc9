//! The tree of containers, opened one level at a time.

use std::{ops::Range, sync::Arc};

use crate::{
    Fatbin, FatbinId, Image, Limits, Location, Selection, Unread,
    blob::Blob,
    coding::{Coding, Packed},
    folder::{DiskEntry, Opened},
    formats::{self, Content, Format, Part},
    limits::Budget,
    location::Step,
    problem::{Problem, Result},
    walk::Found,
};

/// Something that a walk has come across.
#[derive(Debug)]
pub(crate) enum Node {
    Disk(DiskEntry),
    File(Position, Packed),
    Fatbin(Position, Fatbin),
    Leaf(Found),
}

/// Where in a file something is, and what that file may still cost.
#[derive(Clone, Debug)]
pub(crate) struct Position {
    pub location: Location,
    depth: u32,
    budget: Arc<Budget>,
}

/// A file, unpacked and taken apart.
pub(crate) struct Listing {
    pub blob: Blob,
    pub format: Format,
    /// Whether no damage cut `blob` short.
    pub is_whole: bool,
    /// What it holds, each with the bytes of `blob` that it takes.
    pub children: Vec<(Node, Range<u64>)>,
}

impl Node {
    /// A file that is in no other.
    pub fn outermost(location: Location, blob: Blob, limits: Limits) -> Self {
        let budget = Arc::new(Budget::new(limits, blob.len()));
        Self::File(Position { location, depth: 0, budget }, Packed::plain(blob))
    }

    pub fn unread(location: Location, problem: Problem) -> Self {
        Self::Leaf(Err(Unread { location, problem }))
    }

    /// The selected things directly inside, in order, each with its stored size.
    pub fn expand(self, selection: &Selection, limits: Limits) -> Vec<(Self, u64)> {
        match self {
            Self::Disk(entry) => {
                let location = Location::of_file(&entry.path);
                match entry.open(limits) {
                    Ok(Opened::File(blob)) => vec![(Self::outermost(location, blob, limits), 1)],
                    Ok(Opened::Folder(entries)) => {
                        entries.into_iter().map(|(entry, size)| (Self::Disk(entry), size)).collect()
                    }
                    Ok(Opened::Nothing) => Vec::new(),
                    Err(problem) => vec![(Self::unread(location, problem), 1)],
                }
            }
            Self::File(place, packed) => match place.list(&packed, selection) {
                Ok(Listing { children, .. }) => {
                    children.into_iter().map(|(node, at)| (node, at.end - at.start)).collect()
                }
                Err(problem) => vec![(Self::unread(place.location, problem), 1)],
            },
            Self::Fatbin(place, fatbin) => {
                let images = place.entries(&place.unfold(&fatbin), selection).into_iter();
                images.map(|image| (Self::Leaf(Ok(image)), 1)).collect()
            }
            Self::Leaf(_) => vec![(self, 1)],
        }
    }
}

impl Position {
    /// Unpacks the file that is here, and lists what it holds.
    pub fn list(&self, packed: &Packed, selection: &Selection) -> Result<Listing> {
        self.budget.check_depth(self.depth)?;
        let (blob, damage) = packed.unpack(&self.budget)?;
        let (format, parts) = formats::open(&blob, &self.budget, self.depth)?;
        let children = parts.into_iter().map(|part| self.child(part, selection));
        let is_whole = damage.is_none();
        let damage = damage.map(|problem| (Node::unread(self.location.clone(), problem), 0..0));
        Ok(Listing { children: children.chain(damage).collect(), blob, format, is_whole })
    }

    fn child(&self, part: Part, selection: &Selection) -> (Node, Range<u64>) {
        let location = part.name.map_or(self.location.clone(), |step| self.location.join(step));
        let place =
            |location| Self { location, depth: self.depth + 1, budget: self.budget.clone() };
        let node = match part.content {
            Content::File(packed) => Node::File(place(location), packed),
            Content::Fatbin(fatbin) => Node::Fatbin(place(location), fatbin),
            Content::Unread(problem) => Node::unread(location, problem),
            Content::Image { kind, sm, payload } => {
                let payload = self.pay_for(payload);
                let image = Image { location, kind, sm, fatbin: None, payload };
                Node::Leaf(Ok(selection.apply_to_lone(image)))
            }
        };
        (node, part.range)
    }

    /// The fatbin that is here, with an entry for each image.
    pub fn unfold(&self, fatbin: &Fatbin) -> Fatbin {
        fatbin.unfolded(&self.budget)
    }

    /// The entries of the fatbin that is here, as far as `selection` hands them over.
    pub fn entries(&self, fatbin: &Fatbin, selection: &Selection) -> Vec<Image> {
        let id = FatbinId::fresh();
        let entries = selection.apply_to_entries(&fatbin.labels()).into_iter();
        entries
            .map(|(index, is_selected)| {
                let entry = &fatbin.entries[index];
                let (kind, sm) = (entry.kind(), entry.sm());
                let name = format!("{index}.{sm}.{}", kind.extension());
                let payload =
                    if is_selected { entry.payload.clone() } else { Err(Problem::Unselected) };
                Image {
                    location: self.location.join(Step::Place(name)),
                    kind,
                    sm: Some(sm),
                    fatbin: Some(id),
                    payload: self.pay_for(payload),
                }
            })
            .collect()
    }

    fn pay_for(&self, payload: Result<Packed>) -> Result<Packed> {
        let packed = payload?;
        let size = packed.size.unwrap_or(Limits::IMAGE);
        Limits::check_image(size)?;
        if packed.coding != Coding::Plain {
            self.budget.take_bytes(size)?;
        }
        Ok(packed)
    }
}
