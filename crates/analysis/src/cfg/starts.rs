//! The instructions at which blocks start.

/// A set of indices that tells in constant time how many of its members lie below one.
pub(super) struct Starts {
    /// For each 64 indices, which are members, and how many members come before them.
    groups: Vec<(u64, usize)>,
}

impl Starts {
    /// The set of `members`, of which none is above `last`.
    pub fn new(last: usize, members: impl Iterator<Item = usize>) -> Self {
        let mut groups = vec![(0u64, 0); last / 64 + 1];
        members.for_each(|index| groups[index / 64].0 |= 1 << (index % 64));
        let mut total = 0;
        for (bits, before) in &mut groups {
            *before = total;
            total += bits.count_ones() as usize;
        }
        Self { groups }
    }

    pub fn count_below(&self, index: usize) -> usize {
        let (bits, before) = self.groups[index / 64];
        before + (bits & !(u64::MAX << (index % 64))).count_ones() as usize
    }

    /// The members, in order.
    pub fn to_vec(&self) -> Vec<usize> {
        let mut members = Vec::with_capacity(self.count_below(64 * self.groups.len() - 1) + 1);
        for (nth, &(mut bits, _)) in self.groups.iter().enumerate() {
            while bits != 0 {
                members.push(64 * nth + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
        members
    }
}
