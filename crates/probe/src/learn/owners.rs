//! Tells which factor of a form prints which tokens.

use std::collections::{BTreeMap, BTreeSet};

use sass_isa::{Symbol, Word};

use super::{
    form::Form,
    model::Factor,
    samples::Samples,
    tokens::{Cell, reserved_count, tokens},
};

pub(crate) type Token = (Cell, Symbol);

/// The tokens that each setting of a factor is responsible for.
pub(crate) struct Owner {
    pub factor: Factor,
    pub own: Vec<Option<Vec<Token>>>,
}

pub(crate) fn tokens_of(samples: &Samples<'_>, form: &Form, word: Word) -> Option<Vec<Token>> {
    Some(tokens(&form.layout, &form.layout.read(word, &samples.get(word)?)?))
}

/// `tokens` less one occurrence for each of `unwanted`, and the occurrences that went.
fn take(mut tokens: Vec<Token>, unwanted: &[Token]) -> (Vec<Token>, Vec<Token>) {
    let mut taken = Vec::new();
    for token in unwanted {
        taken.extend(tokens.iter().position(|it| it == token).map(|at| tokens.remove(at)));
    }
    (tokens, taken)
}

/// Each factor owns what is not in all its settings. A last owner, with no variables, has the rest.
pub(crate) fn owners(samples: &Samples<'_>, form: &Form) -> Vec<Owner> {
    let base = form.model.base;
    let lively = form.model.factors.iter().filter(|factor| !factor.is_inert());
    let texts: Vec<(_, Vec<_>)> = lively
        .map(|factor| {
            let text = |at: usize| {
                factor.entries[at].and_then(|_| tokens_of(samples, form, factor.set(base, at)))
            };
            (factor, (0..factor.size()).map(text).collect())
        })
        .collect();
    let unowned = |owners: &[Owner]| {
        let owned = owners.iter().filter_map(|it| it.own[it.factor.index(base)].as_deref());
        owned
            .fold(tokens_of(samples, form, base).unwrap_or_default(), |rest, own| take(rest, own).0)
    };
    let first: Vec<_> =
        texts.iter().map(|(factor, texts)| Owner::new(factor, texts, &[])).collect();

    // A token that is always there may still move, as between `.F64.F32` and `.F32.F64`.
    let mut constant = unowned(&first);
    let mut owners = Vec::new();
    for (factor, texts) in &texts {
        let moving: Vec<_> = constant.extract_if(.., |token| moves(*token, texts)).collect();
        owners.push(Owner::new(factor, texts, &moving));
    }
    owners.retain(|owner| owner.own.iter().flatten().any(|own| !own.is_empty()));
    let own = vec![Some(unowned(&owners))];
    owners.push(Owner { factor: Factor::of(Vec::new()), own });
    owners
}

impl Owner {
    /// The owner of what differs among the `texts` of the factor's settings, and of `claimed`.
    fn new(factor: &Factor, texts: &[Option<Vec<Token>>], claimed: &[Token]) -> Self {
        let shared = texts.iter().flatten().cloned().reduce(|shared, text| take(text, &shared).1);
        let shared = take(shared.unwrap_or_default(), claimed).0;
        let own = texts.iter().map(|text| text.clone().map(|text| take(text, &shared).0));
        Self { factor: factor.clone(), own: own.collect() }
    }
}

/// Whether `token` comes before some other one more often in one of the texts than in another.
fn moves(token: Token, texts: &[Option<Vec<Token>>]) -> bool {
    let count = |text: &[Token], wanted: Token| text.iter().filter(|&&it| it == wanted).count();
    let mut seen_before = BTreeMap::new();
    texts.iter().flatten().any(|text| {
        let is_landmark = |other: Token| {
            other.0 == token.0
                && other != token
                && count(text, other) == 1
                && reserved_count(&other.1) == 0
        };
        (0..text.len()).filter(|&at| is_landmark(text[at])).any(|at| {
            let before = count(&text[..at], token);
            *seen_before.entry(text[at]).or_insert(before) != before
        })
    })
}

/// Words that show each token amid as many of the other factors' as there can be.
pub(crate) fn crowded_words(form: &Form, owners: &[Owner]) -> Vec<Word> {
    let by_length = |owner: &Owner| {
        let mut legal: Vec<_> =
            owner.own.iter().enumerate().filter_map(|(at, it)| Some((at, it.clone()?))).collect();
        // Reserved values recur in several columns, and so show no order.
        let named =
            |own: &[Token]| own.iter().filter(|(_, text)| reserved_count(text) == 0).count();
        legal.sort_by_key(|(_, own)| std::cmp::Reverse((named(own), own.len())));
        legal
    };
    let longest = |word, owner: &Owner| {
        by_length(owner).first().map_or(word, |(at, _)| owner.factor.set(word, *at))
    };
    let crowded = owners.iter().fold(form.model.base, longest);
    let mut words = Vec::new();
    for owner in owners {
        let mut shown = BTreeSet::new();
        for (index, own) in by_length(owner) {
            let ordered = own.into_iter().filter(|(cell, _)| !matches!(cell, Cell::Value(_)));
            if ordered.filter(|&token| shown.insert(token)).count() > 0 {
                words.push(owner.factor.set(crowded, index));
            }
        }
    }
    words
}
