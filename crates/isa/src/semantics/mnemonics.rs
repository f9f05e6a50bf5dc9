//! Mnemonics as small numbers, and sets of them.

use std::num::NonZeroU16;

use super::{Semantics, TABLE};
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
    const CAPACITY: usize = 512;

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
        (0..TABLE.entries.len()).map(MnemonicId::at).filter(move |&id| self.contains(id))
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

impl FromIterator<MnemonicId> for Mnemonics {
    fn from_iter<I: IntoIterator<Item = MnemonicId>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|member| set.insert(member));
        set
    }
}
