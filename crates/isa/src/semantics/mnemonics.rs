//! Mnemonics as small numbers, and sets of them.

use std::num::NonZeroU16;

use super::{Kind, Semantics, Set, TABLE};
use crate::Symbol;

/// A mnemonic that is understood. It is small enough to keep for every instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MnemonicId(NonZeroU16);

impl MnemonicId {
    /// The mnemonic called `name`, if it is understood.
    #[inline]
    pub fn of(name: Symbol) -> Option<Self> {
        TABLE.ids.get(&name).copied()
    }

    /// Its name.
    pub fn name(self) -> Symbol {
        TABLE.entries[self.index()].name
    }

    /// What any of its forms does, as [`Semantics::of_mnemonic`] gives it.
    #[inline]
    pub fn any_form(self) -> &'static Semantics {
        &TABLE.entries[self.index()].any_form
    }

    pub(super) fn at(index: usize) -> Self {
        assert!(index < Mnemonics::CAPACITY, "a set has room for every mnemonic");
        Self(NonZeroU16::MIN.saturating_add(index as u16))
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        usize::from(self.0.get() - 1) % Mnemonics::CAPACITY
    }
}

/// A set of mnemonics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mnemonics([u64; Self::CAPACITY / 64]);

impl Mnemonics {
    pub(super) const CAPACITY: usize = 512;

    /// The set that contains any mnemonic.
    pub const ALL: Self = Self([u64::MAX; _]);

    /// The mnemonics whose [`any_form`](MnemonicId::any_form) passes `test`.
    pub fn all_where(test: impl Fn(&Semantics) -> bool) -> Self {
        Semantics::all().filter(|(_, it)| test(it)).map(|(_, it)| it.id).collect()
    }

    /// Adds a member.
    #[inline]
    pub fn insert(&mut self, id: MnemonicId) {
        self.0[id.index() / 64] |= 1 << (id.index() % 64);
    }

    /// Whether `id` is a member.
    #[inline]
    pub fn contains(&self, id: MnemonicId) -> bool {
        self.0[id.index() / 64] >> (id.index() % 64) & 1 == 1
    }

    /// The members.
    pub fn iter(self) -> impl Iterator<Item = MnemonicId> {
        let known = TABLE.entries.len();
        let words = self.0.into_iter().enumerate();
        let indices = words.flat_map(|(nth, bits)| ones(bits).map(move |place| 64 * nth + place));
        indices.take_while(move |&index| index < known).map(MnemonicId::at)
    }

    /// The kinds that some member has in all its forms.
    pub fn plain_kinds(&self) -> Set<Kind> {
        let (entries, mut kinds) = (&TABLE.entries, Set::default());
        for (bits, entries) in self.0.into_iter().zip(entries.chunks(64)) {
            let members = ones(bits).filter_map(|place| entries.get(place));
            kinds = members.fold(kinds, |kinds, it| kinds.union(it.plain.kinds));
        }
        kinds
    }

    /// All mnemonics of `code`, and the indices of those that are members or are not understood.
    ///
    /// It does not branch on whether one is a member, since that could not be predicted.
    pub fn find_in(&self, code: &[Option<MnemonicId>]) -> (Self, Vec<usize>) {
        // Slot 0 is for `None`, and slot `index + 1` for the mnemonic with that index.
        const SLOTS: usize = 2 * Mnemonics::CAPACITY;
        let (mut is_wanted, mut is_seen) = ([false; SLOTS], [false; SLOTS]);
        self.iter().for_each(|member| is_wanted[member.index() + 1] = true);
        is_wanted[0] = true;
        let mut found = Vec::with_capacity(code.len() / 4);
        for (nth, chunk) in code.chunks(64).enumerate() {
            let mut wanted = 0;
            for mnemonic in chunk.iter().rev() {
                let slot = mnemonic.map_or(0, |it| usize::from(it.0.get())) % SLOTS;
                wanted = 2 * wanted + u64::from(is_wanted[slot]);
                is_seen[slot] = true;
            }
            found.extend(ones(wanted).map(|place| 64 * nth + place));
        }
        let mut present = Self::default();
        for (bits, seen) in present.0.iter_mut().zip(is_seen[1..=TABLE.entries.len()].chunks(64)) {
            *bits = seen.iter().rev().fold(0, |bits, &is_seen| 2 * bits + u64::from(is_seen));
        }
        (present, found)
    }

    /// Whether the two sets share a member.
    pub fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    /// The members of either set.
    pub fn union(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    /// The members of both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

/// The positions of the bits that are set, from the lowest.
fn ones(bits: u64) -> impl Iterator<Item = usize> {
    let mut rest = bits;
    (0..bits.count_ones()).map(move |_| {
        let place = rest.trailing_zeros();
        rest &= rest - 1;
        place as usize
    })
}

impl FromIterator<MnemonicId> for Mnemonics {
    fn from_iter<I: IntoIterator<Item = MnemonicId>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|member| set.insert(member));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_as_a_plain_loop_finds_them() {
        let mut rng = fastrand::Rng::with_seed(0);
        let all: Vec<_> = Mnemonics::ALL.iter().collect();
        assert_eq!(all.len(), Semantics::all().count());
        for length in [0, 1, 255, 256, 257, 1000] {
            let any = |_| Some(all[rng.usize(..all.len())]).filter(|_| rng.u8(..) > 8);
            let code: Vec<_> = (0..length).map(any).collect();
            for set in [Mnemonics::ALL, all.iter().copied().filter(|_| rng.bool()).collect()] {
                let found = (0..length).filter(|&at| code[at].is_none_or(|it| set.contains(it)));
                let present = code.iter().flatten().copied().collect();
                assert_eq!(set.find_in(&code), (present, found.collect()));
            }
        }
    }
}
