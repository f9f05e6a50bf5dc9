//! Puts containers together again around changed cubins.

use std::ops::Range;

use super::{
    PatchError, Patched, Removed,
    changes::{Changes, Fate, Serial},
    fit::{self, SizeLimit},
    linked::Linked,
    refuse,
    splice::{Splice, splice},
    wheel,
};
use crate::{
    Fatbin, Image, ImageKind, Problem, Selection, Unread,
    blob::Blob,
    coding::Packed,
    formats::{Format, tar},
    node::{Listing, Node, Position},
    problem::Result,
};

/// New bytes for something, as its container stores them, or `None` where the old ones stay.
type Outcome = Result<Option<Blob>, PatchError>;

pub(super) struct Rebuilder<'a> {
    changes: &'a Changes,
    patched: &'a mut Patched,
    next: Serial,
}

impl<'a> Rebuilder<'a> {
    pub fn new(changes: &'a Changes, patched: &'a mut Patched) -> Self {
        Self { changes, patched, next: 1 }
    }

    pub fn outermost(&mut self, node: Node) -> Outcome {
        self.node(node, SizeLimit::Any)
    }

    fn node(&mut self, node: Node, room: SizeLimit) -> Outcome {
        match node {
            Node::File(place, packed) => {
                let Some(plain) = self.file(&place, &packed, room)? else { return Ok(None) };
                let stored = fit::stream(&plain, packed.coding, room);
                stored.map(Some).map_err(|problem| refuse(&place.location, problem))
            }
            Node::Fatbin(place, fatbin) => self.fatbin(&place, &fatbin, room),
            Node::Leaf(Ok(image)) => self.lone_image(image, room),
            Node::Leaf(Err(_)) | Node::Disk(_) => Ok(None),
        }
    }

    /// The new contents of a file, unpacked.
    fn file(&mut self, place: &Position, packed: &Packed, room: SizeLimit) -> Outcome {
        let location = &place.location;
        let listing = match place.list(packed, &Selection::All) {
            Ok(listing) => listing,
            // The first pass could not open it either, and said so.
            Err(_) if self.patched.unread.iter().any(|it| it.location == *location) => {
                return Ok(None);
            }
            Err(problem) => return Err(refuse(location, problem)),
        };
        // A coding that cannot be written fails anyway. Without a size limit, that is the error the user sees.
        let room = if packed.coding.is_read_only() { SizeLimit::Any } else { room };
        let (mut draft, mut damage) = (Draft::new(&listing, room), None);
        for (child, range) in listing.children {
            let room = draft.room_for(&child, &range);
            let new = match child {
                Node::Leaf(Err(unread)) if unread.location == *location => {
                    damage = Some(unread.problem);
                    None
                }
                // A wheel lists the hashes of its members' contents, so they are packed later.
                Node::File(place, packed) if draft.format == Format::Zip => {
                    self.file(&place, &packed, room)?
                }
                child => self.node(child, room)?,
            };
            draft.parts.extend(new.map(|new| (range, new)));
        }
        if draft.parts.is_empty() {
            return Ok(None);
        }
        damage.map_or_else(|| draft.finish(), Err).map(Some).map_err(|it| refuse(location, it))
    }

    fn judge(&mut self, module: &[Image]) -> Vec<Fate> {
        let fates = self.changes.judge(self.next, module);
        self.next += module.len();
        for (image, fate) in module.iter().zip(&fates) {
            // A cubin that cannot be unpacked is on the list already.
            if matches!(fate, Fate::Unknown) && image.kind != ImageKind::Cubin {
                let problem = Problem::Unsupported(format!("this {} cannot be read", image.kind));
                self.patched.unread.push(Unread { location: image.location.clone(), problem });
            }
        }
        fates
    }

    fn lone_image(&mut self, image: Image, room: SizeLimit) -> Outcome {
        match self.judge(std::slice::from_ref(&image)).pop() {
            Some(Fate::Replaced(cubin)) => {
                let stored = image.payload.and_then(|old| fit::cubin(cubin, &old, room));
                stored.map(Some).map_err(|problem| refuse(&image.location, problem))
            }
            Some(Fate::Stale(function)) => Err(still_holds(&image, &function)),
            _ => Ok(None),
        }
    }

    fn fatbin(&mut self, place: &Position, fatbin: &Fatbin, room: SizeLimit) -> Outcome {
        let fatbin = &place.unfold(fatbin);
        let images = place.entries(fatbin, &Selection::All);
        let fates = self.judge(&images);
        if fates.iter().all(|fate| matches!(fate, Fate::Kept | Fate::Unknown)) {
            return Ok(None);
        }
        let (mut entries, mut refusal) = (Vec::new(), None);
        for ((entry, image), fate) in fatbin.entries.iter().zip(images).zip(fates) {
            match fate {
                Fate::Kept | Fate::Unknown => entries.push((entry, None)),
                Fate::Replaced(cubin) => entries.push((entry, Some(cubin))),
                Fate::Stale(function) => {
                    refusal.get_or_insert_with(|| still_holds(&image, &function));
                    self.patched.replaced.retain(|it| *it != image.location);
                    self.patched.unread.retain(|it| it.location != image.location);
                    self.patched.removed.push(Removed { location: image.location, function });
                }
            }
        }
        if let Some(refusal) = refusal.filter(|_| entries.is_empty()) {
            return Err(refusal);
        }
        let bytes = fit::fatbin(&entries, room).map_err(|it| refuse(&place.location, it))?;
        Ok(Some(bytes.into()))
    }
}

fn still_holds(image: &Image, function: &str) -> PatchError {
    let target = image.sm.map_or(String::new(), |sm| format!(" for {sm}"));
    let cause = format!(
        "this {}{target} still holds {function} unchanged, and no module would be left without it",
        image.kind
    );
    refuse(&image.location, cause)
}

/// A file that is being put together again.
struct Draft {
    old: Blob,
    format: Format,
    room: SizeLimit,
    linked: Option<Linked>,
    /// Where each thing that it holds starts.
    starts: Vec<u64>,
    parts: Vec<Splice>,
}

impl Draft {
    fn new(listing: &Listing, room: SizeLimit) -> Self {
        let has_fatbins = listing.children.iter().any(|(node, _)| matches!(node, Node::Fatbin(..)));
        let may_move = has_fatbins && room == SizeLimit::Any;
        Self {
            old: listing.blob.clone(),
            format: listing.format,
            room,
            linked: may_move.then(|| Linked::read(&listing.blob)).flatten(),
            starts: listing.children.iter().map(|(_, range)| range.start).collect(),
            parts: Vec::new(),
        }
    }

    fn room_for(&self, child: &Node, range: &Range<u64>) -> SizeLimit {
        let len = range.end - range.start;
        let can_move = self.linked.as_ref().is_some_and(|linked| linked.can_move(range));
        if self.format != Format::Fixed || len == self.old.len() && self.room == SizeLimit::Any {
            SizeLimit::Any
        } else if can_move && matches!(child, Node::Fatbin(..)) {
            SizeLimit::AtLeast(len)
        } else {
            SizeLimit::Exactly(len)
        }
    }

    fn finish(self) -> Result<Blob> {
        let unsupported = |cause: &str| Err(Problem::Unsupported(cause.into()));
        let (old, parts) = (&self.old, &self.parts);
        let has_grown = parts.iter().any(|(range, new)| new.len() > range.end - range.start);
        let new = match (self.format, &self.linked) {
            (Format::Zip, _) => wheel::rebuild(old, parts),
            (Format::Tar, _) if tar::is_container_image(old)? => {
                unsupported("a container image names its layers by digest; patch what goes into it")
            }
            (Format::Tar, _) => tar::rebuild(old, parts),
            (Format::Fixed, Some(linked)) if has_grown => linked.rebuild(old, parts, &self.starts),
            (Format::Fixed, _) => splice(old, parts),
        }?;
        if self.room != SizeLimit::Any && new.len() != old.len() {
            return unsupported("its size would change, and what holds it cannot follow");
        }
        Ok(new)
    }
}
