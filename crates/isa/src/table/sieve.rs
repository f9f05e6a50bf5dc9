//! One quick test that recognizes most words of a row, whatever their form.
//!
//! The forms of a row split its words by how they print: with or without `.X`, an offset or a
//! predicate. Asking for the form would take a branch that no processor can predict, and a scan
//! needs only the row. So neighbouring filters are joined again.

use super::{
    filter::{Filter, Pattern, Schedules, allows},
    reserved::Reserved,
};
use crate::{Word, semantics::MnemonicId};

/// Each join compares every pair of filters, so these bound its cost for any table. Words that they
/// keep out of a sieve are only found more slowly.
const MOST_FILTERS: usize = 48;
const MOST_GAPS: usize = 8;
const MOST_JOINS: usize = 128;

/// The first of the five bits that hold the width of an access, among other modifiers.
const WIDTH_AT: u32 = 72;
const WIDTH_MASK: u128 = 0x1f << WIDTH_AT;

/// A test with no loop that passes some of the words of a row, and no others.
#[derive(Debug, Default)]
pub(super) struct Sieve {
    words: Pattern,
    /// One bit for each setting of [`WIDTH_MASK`]. One width is reserved, and a pattern that left it
    /// out would also leave out half of the common ones.
    widths: u32,
    schedules: Schedules,
    pub mnemonic: Option<MnemonicId>,
}

impl Sieve {
    /// A sieve that passes only what one of the [`joined`](join) filters admits, and as many words
    /// like `word` as it can.
    pub fn around(word: Word, joined: &[Filter], mnemonic: Option<MnemonicId>) -> Self {
        let sieves = joined.iter().filter(|it| it.fixed.matches(word)).filter_map(|filter| {
            let (words, schedules) = (filter.fixed, filter.schedules);
            let all = Self { words, widths: u32::MAX, schedules, mnemonic };
            filter.excluded.iter().try_fold(all, |sieve, &gap| sieve.avoiding(gap, word))
        });
        sieves.min_by_key(|sieve| sieve.words.mask.count_ones()).unwrap_or_default()
    }

    /// This sieve, narrowed around `word` so that it passes no reserved value of any of the `forms`.
    pub fn without_reserved<'a>(
        mut self,
        word: Word,
        forms: impl Iterator<Item = (&'a Filter, &'a Reserved)>,
    ) -> Option<Self> {
        for (filter, reserved) in forms {
            for &gap in reserved.0.iter().flat_map(|fields| &fields.patterns) {
                if self.words.conflicts(gap) | self.words.conflicts(filter.fixed) == 0 {
                    self =
                        self.avoiding(if gap.matches(word) { filter.fixed } else { gap }, word)?;
                }
            }
        }
        Some(self)
    }

    /// This sieve, narrowed so that it passes no word of `gap`. It is `None` if `word` is one.
    fn avoiding(self, gap: Pattern, word: Word) -> Option<Self> {
        if (word.0 ^ gap.bits) & gap.mask & WIDTH_MASK == 0 {
            return Some(Self { words: self.words.avoiding(gap, word)?, ..self });
        }
        let [mask, bits] = [gap.mask, gap.bits].map(|it| width_of(Word(it)));
        let in_gap = (0..32).filter(|width| width & mask == bits).fold(0, |set, it| set | 1 << it);
        Some(Self { widths: self.widths & !in_gap, ..self })
    }

    #[inline(always)]
    pub fn passes(&self, word: Word) -> bool {
        self.words.matches(word)
            && self.widths >> width_of(word) & 1 == 1
            && allows(&self.schedules, word)
    }
}

#[inline(always)]
fn width_of(word: Word) -> u32 {
    ((word.0 & WIDTH_MASK) >> WIDTH_AT) as u32
}

/// Fewer and wider filters, which admit nothing that `filters` do not.
pub(super) fn join(filters: &[Filter]) -> Vec<Filter> {
    let is_simple =
        |filter: &&Filter| filter.others.is_empty() && filter.excluded.len() <= MOST_GAPS;
    let mut filters: Vec<_> =
        filters.iter().filter(is_simple).take(MOST_FILTERS).cloned().collect();
    for _ in 0..MOST_JOINS {
        let Some(wider) = next_join(&filters) else { break };
        filters.retain(|filter| !wider.holds_all(filter.fixed, filter.excluded.iter()));
        filters.insert(0, wider);
    }
    filters
}

fn next_join(filters: &[Filter]) -> Option<Filter> {
    filters.iter().find_map(|filter| filters.iter().find_map(|other| filter.widened_into(other)))
}

impl Filter {
    /// This filter with one condition dropped, if `other` admits every word that this lets in.
    fn widened_into(&self, other: &Self) -> Option<Self> {
        let (fixed, excluded) = (self.fixed, &self.excluded[..]);
        let mut wider;
        match fixed.conflicts(other.fixed) {
            0 => {
                let is_covered = |&(nth, gap): &(usize, &Pattern)| {
                    let rest = excluded[..nth].iter().chain(&excluded[nth + 1..]);
                    fixed.conflicts(*gap) != 0 || other.holds_all(fixed.and(*gap), rest)
                };
                let (nth, _) = excluded.iter().enumerate().find(is_covered)?;
                wider = self.clone();
                wider.excluded.remove(nth);
            }
            bit if bit.is_power_of_two()
                && other
                    .holds_all(Pattern { bits: fixed.bits ^ bit, ..fixed }, excluded.iter()) =>
            {
                wider = self.clone();
                wider.fixed = Pattern { mask: fixed.mask & !bit, bits: fixed.bits & !bit };
            }
            _ => return None,
        }
        wider.schedules.iter_mut().zip(other.schedules).for_each(|(own, other)| *own &= other);
        Some(wider)
    }

    /// Whether it admits every word of `words` that is in none of `gaps`, schedules aside.
    fn holds_all<'a>(
        &self,
        words: Pattern,
        gaps: impl Iterator<Item = &'a Pattern> + Clone,
    ) -> bool {
        let is_avoided = |&own: &Pattern| {
            words.conflicts(own) != 0 || gaps.clone().any(|gap| gap.contains(words.and(own)))
        };
        self.fixed.contains(words) && self.excluded.iter().all(is_avoided)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Opcode;

    /// Filters here test only these bits. The first is one of the stall, and the last two are reuse flags.
    const BITS: [u8; 8] = [105, 20, 21, 22, 72, 73, 122, 123];

    fn spread(number: u8) -> u128 {
        (0..).zip(BITS).map(|(nth, bit)| u128::from(number >> nth & 1) << bit).sum()
    }

    fn pattern(mask: u8, bits: u8) -> Pattern {
        Pattern { mask: spread(mask), bits: spread(bits & mask) }
    }

    fn filter(fixed: Pattern, excluded: &[Pattern]) -> Filter {
        Filter { fixed, excluded: excluded.into(), ..Filter::open(Opcode::default()) }
    }

    fn words() -> impl Iterator<Item = Word> + Clone {
        (0..=u8::MAX).map(|number| Word(spread(number)))
    }

    #[test]
    fn forms_that_split_a_row_are_joined_again() {
        let (extended, no_offset) = (pattern(0b10_0000, 0b10_0000), pattern(0b1110, 0));
        let plain = pattern(0b10_0000, 0);
        let filters =
            [filter(plain.and(no_offset), &[]), filter(plain, &[no_offset]), filter(extended, &[])];
        let sieve = Sieve::around(Word(0), &join(&filters), None);
        assert!(words().all(|word| sieve.passes(word)));
    }

    #[test]
    fn a_reserved_width_costs_no_other_width() {
        let reserved = pattern(0b11_0000, 0b11_0000);
        let sieve = Sieve::around(Word(0), &[filter(Pattern::default(), &[reserved])], None);
        assert!(words().all(|word| sieve.passes(word) != reserved.matches(word)));
    }

    #[test]
    fn a_sieve_passes_no_word_that_the_filters_refuse() {
        let (mut rng, mut widened) = (fastrand::Rng::with_seed(0), 0);
        for _ in 0..3000 {
            let random_filter = |rng: &mut fastrand::Rng| {
                let mut some = || pattern(rng.u8(..64) & rng.u8(..), rng.u8(..));
                let (fixed, gaps) = (some(), [some(), some()]);
                let mut filter = filter(fixed, &gaps[..rng.usize(..=2)]);
                filter.schedules[..4].fill_with(|| [0b11, 0b11, 0b01, 0b10, 0][rng.usize(..5)]);
                filter
            };
            let filters: Vec<_> = (0..rng.usize(1..7)).map(|_| random_filter(&mut rng)).collect();
            let sieve = Sieve::around(Word(spread(rng.u8(..))), &join(&filters), None);
            let passed = words().filter(|&word| sieve.passes(word));
            assert!(
                passed.clone().all(|word| filters.iter().any(|it| it.admits(word))),
                "{filters:?}"
            );
            widened +=
                usize::from(filters.iter().all(|it| !passed.clone().all(|word| it.admits(word))));
        }
        assert!(widened > 100, "only {widened} sieves span several filters");
    }
}
