//! Decides which old function or image each new one is a version of.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

use sass_common::stable_name;

use super::{
    Change, Image,
    side::{Entry, Other},
};

/// Pairs functions for one target by name, and then by code. A library may have one name in many cubins.
pub fn functions<'a>(
    old: &'a [Entry],
    new: &'a [Entry],
) -> Vec<(Option<&'a Entry>, Option<&'a Entry>)> {
    let mut pairing = Pairing::new(old, new);
    pairing.by(|it| (it.sm, &it.name, it.fingerprint.identity));
    pairing.by(|it| (it.sm, &it.name));
    pairing.by(|it| (it.sm, stable_name(&it.name), it.fingerprint.identity));
    pairing.by(|it| (it.sm, stable_name(&it.name)));
    pairing.by(|it| (it.sm, it.fingerprint.identity));
    pairing.finish()
}

/// Pairs images by their bytes, and then in order.
pub fn images(old: &[Other], new: &[Other]) -> Vec<Image> {
    let mut pairing = Pairing::new(old, new);
    pairing.by(|it| (it.kind, it.sm, it.digest));
    pairing.by(|it| (it.kind, it.sm));
    let image = |(old, new): (Option<&Other>, Option<&Other>)| {
        let change = match (old, new) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            (Some(old), Some(new)) if old.digest == new.digest => Change::Same,
            _ => Change::Changed,
        };
        new.or(old).map(|it| Image {
            path: it.path.clone(),
            kind: it.kind.name(),
            sm: it.sm,
            change,
        })
    };
    pairing.finish().into_iter().filter_map(image).collect()
}

struct Pairing<'a, T> {
    /// The old things that have no partner yet.
    unpaired: Vec<Option<&'a T>>,
    /// Each new thing, after its partner.
    pairs: Vec<(Option<&'a T>, &'a T)>,
}

impl<'a, T> Pairing<'a, T> {
    fn new(old: &'a [T], new: &'a [T]) -> Self {
        Self {
            unpaired: old.iter().map(Some).collect(),
            pairs: new.iter().map(|it| (None, it)).collect(),
        }
    }

    /// Pairs, in order, what is still unpaired and has the same key.
    fn by<K: Eq + Hash>(&mut self, key: impl Fn(&'a T) -> K) {
        let mut waiting = HashMap::<K, VecDeque<usize>>::new();
        for (index, old) in self.unpaired.iter().enumerate() {
            old.iter().for_each(|&old| waiting.entry(key(old)).or_default().push_back(index));
        }
        for (old, new) in self.pairs.iter_mut().filter(|(old, _)| old.is_none()) {
            let index = waiting.get_mut(&key(new)).and_then(VecDeque::pop_front);
            *old = index.and_then(|index| self.unpaired[index].take());
        }
    }

    /// The new things in order, and then the old ones that are gone.
    fn finish(self) -> Vec<(Option<&'a T>, Option<&'a T>)> {
        let gone = self.unpaired.into_iter().flatten().map(|old| (Some(old), None));
        self.pairs.into_iter().map(|(old, new)| (old, Some(new))).chain(gone).collect()
    }
}
