//! Finds the words of a form that print just as some other word does.
//!
//! For those the decoder must encode what it has read and name the bits that came out otherwise.
//! That is slow, so the table says as narrowly as it can when it is needed.

use std::collections::BTreeSet;

use sass_common::ByteOffset;
use sass_isa::{Table, Word};

use super::listing::{Listing, NamedLists};
use crate::learn::{
    form::Form,
    owners::{Owner, Token},
};

/// The form's `ambiguous` line, if it needs one. `table` has none yet, and `words` are the form's.
pub(super) fn ambiguity_line(
    table: &Table,
    form: &Form,
    owners: &[Owner],
    words: &[Word],
    lists: &mut NamedLists,
) -> Option<String> {
    let encoded = |word| table.encode(&table.decode(word, ByteOffset(0))?, ByteOffset(0)).ok();
    let lost: Vec<_> = words.iter().copied().filter(|&word| encoded(word) != Some(word)).collect();
    let mut listings: Vec<_> = owners.iter().map(|owner| borrowable(owner, owners)).collect();

    // Usually only a few settings of one factor are ambiguous. To find them, try each setting on a
    // word that itself survives decoding and encoding.
    if let Some(base) = encoded(form.model.base).filter(|&base| form.accepts(base)) {
        for factor in &form.model.factors {
            listings.push(Listing::new(&factor.variables, |index| {
                let word = factor.set(base, index);
                factor.entries[index].map(|_| encoded(word) != Some(word))
            }));
        }
    }
    listings.retain(|listing| !listing.is_always(&false));
    if !lost.iter().all(|&word| listings.iter().any(|listing| listing.get(word) == Some(&true))) {
        listings = vec![Listing::new(&[], |_| Some(true))];
    }
    let lookups: Vec<_> = listings.iter().map(|listing| listing.spell_flags(lists)).collect();
    (!lookups.is_empty()).then(|| format!("  ambiguous {}", lookups.join(" ")))
}

/// The settings of a factor that print a token which another factor could have printed instead.
fn borrowable(owner: &Owner, owners: &[Owner]) -> Listing<bool> {
    let others = owners.iter().filter(|other| other.factor.mask() != owner.factor.mask());
    let theirs: BTreeSet<&Token> =
        others.flat_map(|other| other.own.iter().flatten().flatten()).collect();
    Listing::new(&owner.factor.variables, |index| {
        Some(owner.own[index].as_ref()?.iter().any(|token| theirs.contains(token)))
    })
}
