//! Which parts of a process's lent memory are taken.

use std::{collections::BTreeMap, ops::Range};

pub struct Allocator {
    all: Range<u64>,
    /// The end of each part, by its start.
    taken: BTreeMap<u64, u64>,
}

impl Allocator {
    pub fn new(all: Range<u64>) -> Self {
        Self { all, taken: BTreeMap::new() }
    }

    /// Where the last part ends.
    pub fn end(&self) -> u64 {
        self.taken.last_key_value().map_or(self.all.start, |(_, &end)| end)
    }

    /// The start of a page that `number` picks.
    pub fn place_for(&self, number: u64) -> u64 {
        const PAGE: u64 = 4096;
        let pages = self.all.end.saturating_sub(self.all.start) / PAGE;
        self.all.start + number.checked_rem(pages).unwrap_or(0) * PAGE
    }

    /// Takes the first `size` free bytes from `hint` on, or else from the start.
    pub fn take(&mut self, hint: u64, size: u64) -> Option<Range<u64>> {
        let part = [hint, self.all.start].into_iter().find_map(|mut start| {
            loop {
                let part = start..start.checked_add(size).filter(|&end| end <= self.all.end)?;
                match self.obstacle(&part) {
                    Some(end) => start = end,
                    None => return Some(part),
                }
            }
        })?;
        self.taken.insert(part.start, part.end);
        Some(part)
    }

    /// Takes all of `parts`, or if any is not free, none.
    pub fn take_exactly(&mut self, parts: &[Range<u64>]) -> bool {
        let is_inside = |it: &Range<u64>| self.all.start <= it.start && it.end <= self.all.end;
        let are_free = parts.iter().all(|part| is_inside(part) && self.obstacle(part).is_none());
        self.taken.extend(parts.iter().filter(|_| are_free).map(|part| (part.start, part.end)));
        are_free
    }

    /// The end of the last taken part that overlaps `part`.
    fn obstacle(&self, part: &Range<u64>) -> Option<u64> {
        let (_, &end) = self.taken.range(..part.end).next_back()?;
        (end > part.start).then_some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_is_given_out_twice() {
        let mut allocator = Allocator::new(100..200);
        assert_eq!(allocator.take(150, 20), Some(150..170));
        assert_eq!(allocator.take(140, 20), Some(170..190));
        assert_eq!(allocator.take(180, 20), Some(100..120));
        assert_eq!(allocator.take(100, 31), None);
        assert!(
            !allocator.take_exactly(&[120..130, 149..151])
                && !allocator.take_exactly(&[120..130, 195..201])
        );
        assert!(allocator.take_exactly(&[120..130, 190..200]));
        assert_eq!((allocator.take(100, 20), allocator.end()), (Some(130..150), 200));
    }
}
