//! Which form a word belongs to, without the rest of what the forms say.
//!
//! A scan asks this of every word and decodes few. So the `fixed` and `allow` lines are parsed apart
//! from the others, and turned into masks wherever they can be.

use std::sync::Arc;

use super::form::Lookup;
use crate::{Opcode, Word, encoding::Selector};

/// The bits that nearly every form restricts: stall and yield, and the reuse flags.
const SCHEDULE_MASK: u128 = 0x1f << 105 | 0xf << 122;
/// A lookup that rejects more settings than this is quicker as a lookup.
const MOST_EXCLUDED: usize = 3;

/// The words that have these bits under this mask.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pattern {
    pub mask: u128,
    pub bits: u128,
}

impl Pattern {
    #[inline]
    pub fn matches(&self, word: Word) -> bool {
        word.0 & self.mask == self.bits
    }

    /// The words of both, which must have no [conflicts](Self::conflicts).
    pub fn and(self, other: Self) -> Self {
        Self { mask: self.mask | other.mask, bits: self.bits | other.bits }
    }

    /// The bits that it sets one way and `other` the other way.
    pub fn conflicts(self, other: Self) -> u128 {
        self.mask & other.mask & (self.bits ^ other.bits)
    }

    /// This pattern, made disjoint from `gap` by fixing one bit in which `word` differs from `gap`.
    /// It is `None` if `word` is in `gap`.
    pub fn avoiding(self, gap: Self, word: Word) -> Option<Self> {
        let mask = 1 << ((word.0 ^ gap.bits) & gap.mask).checked_ilog2()?;
        Some(self.and(Self { mask, bits: word.0 & mask }))
    }

    pub fn contains(self, other: Self) -> bool {
        self.mask & !other.mask == 0 && self.conflicts(other) == 0
    }
}

/// For each setting of the reuse flags, one bit for each setting of stall and yield.
pub(super) type Schedules = [u32; 16];

#[inline(always)]
pub(super) fn allows(schedules: &Schedules, word: Word) -> bool {
    let (stall_and_yield, reuse) = ((word.0 >> 105) as u32 & 0x1f, (word.0 >> 122) as usize & 0xf);
    schedules[reuse] >> stall_and_yield & 1 == 1
}

/// One item of a `fixed` or an `allow` line. A table repeats a few dozen of them throughout.
#[derive(Debug)]
pub(super) enum Test {
    Fixed(Pattern),
    Scheduled(Schedules),
    Excluding(Vec<Pattern>),
    Other(Arc<Lookup<bool>>),
}

impl From<Lookup<bool>> for Test {
    fn from(lookup: Lookup<bool>) -> Self {
        if lookup.mask() & !SCHEDULE_MASK != 0 {
            return excluded(&lookup).map_or_else(|| Self::Other(lookup.into()), Self::Excluding);
        }
        Self::Scheduled(std::array::from_fn(|reuse| {
            let word =
                |stall_and_yield: u128| Word(stall_and_yield << 105 | (reuse as u128) << 122);
            (0..32).filter(|&it| *lookup.get(word(it))).fold(0, |set, it| set | 1 << it)
        }))
    }
}

/// The words that `lookup` rejects, where a few patterns describe them.
fn excluded(lookup: &Lookup<bool>) -> Option<Vec<Pattern>> {
    let Lookup::Selected(list) = lookup else { return None };
    let (selector, entries) = &**list;
    let pattern = |index| match pattern_of(selector, index) {
        (pattern, true) => Some(pattern),
        _ => None,
    };
    let rejected = || (0..entries.len()).filter(|&index| !entries[index]);
    (rejected().count() <= MOST_EXCLUDED).then(|| rejected().map(pattern).collect())?
}

/// A pattern that matches each word for which `selector` gives `index`, and whether it matches no other.
pub(super) fn pattern_of(selector: &Selector, index: usize) -> (Pattern, bool) {
    let (plain, mut rest) = (&selector.bits, index >> selector.bits.width());
    let mut pattern = Pattern { mask: plain.mask(), bits: plain.scatter(index as u64) };
    for classifier in &selector.classifiers {
        let (bits, [class]) = (&classifier.bits, &classifier.classes[..]) else {
            return (pattern, false);
        };
        let &[number] = &class[..] else { return (pattern, false) };
        if rest % 2 == 0 || number > bits.largest() || bits.mask() & pattern.mask != 0 {
            return (pattern, false);
        }
        pattern = pattern.and(Pattern { mask: bits.mask(), bits: bits.scatter(number) });
        rest /= 2;
    }
    (pattern, true)
}

/// What the words of one form have in common.
#[derive(Clone, Debug)]
pub(super) struct Filter {
    pub fixed: Pattern,
    pub excluded: Vec<Pattern>,
    pub schedules: Schedules,
    pub others: Vec<Arc<Lookup<bool>>>,
}

impl Filter {
    /// The filter that every word with `opcode` passes.
    pub fn open(opcode: Opcode) -> Self {
        let fixed = Pattern { mask: Opcode::MASK, bits: opcode.word().0 };
        Self { fixed, excluded: Vec::new(), schedules: [u32::MAX; _], others: Vec::new() }
    }

    pub fn add(&mut self, test: &Test) {
        match test {
            Test::Fixed(pattern) => self.fixed = self.fixed.and(*pattern),
            Test::Scheduled(allowed) => {
                self.schedules.iter_mut().zip(allowed).for_each(|(own, allowed)| *own &= allowed);
            }
            Test::Excluding(patterns) => self.excluded.extend(patterns),
            Test::Other(lookup) => self.others.push(lookup.clone()),
        }
    }

    #[inline(always)]
    pub fn admits(&self, word: Word) -> bool {
        self.fixed.matches(word)
            && !self.excluded.iter().any(|pattern| pattern.matches(word))
            && allows(&self.schedules, word)
            && (self.others.is_empty() || self.others_admit(word))
    }

    #[inline(never)]
    fn others_admit(&self, word: Word) -> bool {
        self.others.iter().all(|lookup| *lookup.get(word))
    }
}
