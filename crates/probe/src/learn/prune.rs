//! Drops the forms that others have made redundant.
//!
//! A form is started for a word that none explains yet, but an earlier form may later be corrected
//! to take in all of its words.

use std::cmp::Reverse;

use fastrand::Rng;
use sass_isa::{Control, Word};

use super::{form::Form, samples::Samples};

/// How many times [`finds_own_word`] is tried before a form is dropped.
const STARTS: usize = 48;

/// Keeps only the forms that accept some word which no other does, in their order. Forms with the
/// fewest bits in fields are considered for removal first, and among equals the later one.
pub(super) fn prune(samples: &Samples<'_>, forms: Vec<Form>, rng: &mut Rng) -> Vec<Form> {
    let field_bits = |form: &Form| -> u32 {
        form.layout.fields.iter().flatten().map(|field| field.bits.width()).sum()
    };
    let mut order = Vec::from_iter(0..forms.len());
    order.sort_by_key(|&at| (field_bits(&forms[at]), Reverse(at)));
    let seen: Vec<_> = samples.all().into_iter().map(|(word, _)| word).collect();

    let mut forms: Vec<_> = forms.into_iter().map(Some).collect();
    for at in order {
        let form = forms[at].take().expect("each form is judged once");
        // A later form can take over these words only if it has the same spare bits. Otherwise
        // their unprinted fields would change, and stored IR would be misread.
        let later = forms[at..].iter().flatten().filter(|it| spare_bits(it) == spare_bits(&form));
        let others = forms[..at].iter().flatten().chain(later);
        let others: Vec<_> = others.filter(|it| it.layout.shape == form.layout.shape).collect();
        let is_own = |&word: &Word| form.accepts(word) && !others.iter().any(|it| it.accepts(word));
        if seen.iter().any(is_own) || (0..STARTS).any(|_| finds_own_word(&form, &others, rng)) {
            forms[at] = Some(form);
        }
    }
    forms.into_iter().flatten().collect()
}

fn spare_bits(form: &Form) -> u128 {
    let inert = form.model.factors.iter().filter(|factor| factor.is_inert());
    let bits = inert.flat_map(|factor| &factor.variables).filter(|it| it.is_plain());
    bits.fold(0, |mask, bit| mask | bit.bits().mask()) & !Control::MASK
}

/// Searches for a word that `form` accepts and none of `others` does. It starts from a random word
/// of `form`, and changes one factor at a time to leave whichever other form accepts it.
fn finds_own_word(form: &Form, others: &[&Form], rng: &mut Rng) -> bool {
    let mut word = form.model.random_word(rng);
    for _ in 0..=others.len() {
        let Some(other) = others.iter().find(|other| other.accepts(word)) else { return true };
        let mut exits = Vec::new();
        for factor in &other.model.factors {
            exits.extend(factor.illegal().map(|index| factor.set_any(word, index, rng)));
        }
        exits.retain(|&exit| form.accepts(exit));
        let Some(exit) = rng.choice(exits) else { break };
        word = exit;
    }
    false
}
