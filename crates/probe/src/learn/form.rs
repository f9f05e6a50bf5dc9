//! Learns which words belong to one form, and what each of them prints.

use std::{cell::RefCell, hash::BuildHasher};

use fastrand::Rng;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sass_isa::{
    Control, Guard, Opcode, Word,
    encoding::{Bits, Field, FieldKind},
};

use super::{
    layout::Layout,
    model::{Factor, Model, Outcome, Variable},
    refine::{LARGEST_FACTOR, Observer},
    samples::{Sample, Samples},
    tokens::{Cell, tokens},
};

/// The bits of the stall count. Whether a word is legal depends on whether its stall is zero, short
/// or long.
const STALL: std::ops::Range<u8> = 105..109;
const YIELD_AND_REUSE: u128 = 1 << 109 | 0b111 << 122;
/// Bits of one modifier are neighbours, so pairs this close are tried before random words are.
const NEIGHBOURHOOD: u32 = 3;
const RANDOM_WORDS: usize = 40;
const MOST_TESTS: usize = 12;

pub(crate) struct Form {
    pub layout: Layout,
    pub model: Model,
    /// The bits that no word of the form differs in, for rejecting most words quickly.
    fixed_mask: u128,
    /// Every round of learning asks for the outcome of every word again, and each takes a parse.
    outcomes: RefCell<FxHashMap<Word, Outcome>>,
}

/// Sees a word's tokens, where the word has the layout.
struct Text<'a> {
    samples: &'a Samples<'a>,
    layout: &'a Layout,
}

impl Observer for Text<'_> {
    async fn observe(&self, words: &[Word]) -> Vec<Outcome> {
        let samples = self.samples.ask(words).await;
        words
            .iter()
            .zip(samples)
            .map(|(&word, sample)| outcome(self.layout, word, &sample?))
            .collect()
    }
}

fn outcome(layout: &Layout, word: Word, sample: &Sample) -> Outcome {
    Some(bag(tokens(layout, &layout.read(word, sample)?)))
}

/// The sum of well-mixed hashes, so that no two bags of the few that occur are likely to collide.
pub(super) fn bag<T: std::hash::Hash>(tokens: impl IntoIterator<Item = T>) -> u64 {
    let hash = |token| Rng::with_seed(FxBuildHasher.hash_one(token)).u64(..);
    tokens.into_iter().map(hash).fold(0, u64::wrapping_add)
}

impl Form {
    /// Finds the layout around `seed` and tries each variable alone, which shows the shapes next
    /// to this one.
    pub async fn start(
        samples: &Samples<'_>,
        seed: Word,
        is_known: impl Fn(Word) -> bool,
    ) -> Option<Self> {
        let (layout, base) = Layout::learn(samples, seed, is_known).await?;
        let base_hash = outcome(&layout, base, &samples.get(base)?)?;
        let factors = variables(&layout, base).into_iter().map(|it| Factor::of(vec![it])).collect();
        let mut model = Model { base, base_hash, factors };
        model.fill(&Text { samples, layout: &layout }).await;
        Some(Self { fixed_mask: model.fixed_mask(), layout, model, outcomes: RefCell::default() })
    }

    /// Finds the variables that depend on each other, and tests until random words hold no surprise.
    pub async fn finish(&mut self, samples: &Samples<'_>) {
        let likely = self.likely_dependencies(samples).await;
        for mask in likely {
            if self.model.merged_size(mask) <= LARGEST_FACTOR {
                self.model.merge(mask);
            }
        }
        self.model.fill(&Text { samples, layout: &self.layout }).await;
        let mut rng = Rng::with_seed(bag([self.model.base]));
        for _ in 0..MOST_TESTS {
            let words = self.test_words(&mut rng);
            if !self.refine(samples, &words).await {
                break;
            }
        }
    }

    /// Corrects the form by `words`. Returns whether it changed.
    pub async fn refine(&mut self, samples: &Samples<'_>, words: &[Word]) -> bool {
        let changed = self.model.refine(&Text { samples, layout: &self.layout }, words).await;
        self.fixed_mask = self.model.fixed_mask();
        changed
    }

    pub fn accepts(&self, word: Word) -> bool {
        self.predict(word).is_some()
    }

    pub fn predict(&self, word: Word) -> Outcome {
        ((word.0 ^ self.model.base.0) & self.fixed_mask == 0).then(|| self.model.predict(word))?
    }

    /// What the model should predict for a word with this text.
    pub fn outcome(&self, word: Word, sample: Option<&Sample>) -> Outcome {
        let sample = sample.filter(|it| it.shape == self.layout.shape)?;
        *self
            .outcomes
            .borrow_mut()
            .entry(word)
            .or_insert_with(|| outcome(&self.layout, word, sample))
    }

    /// Sets of bits to merge at once: the control, each listed value, and neighbours that interact.
    async fn likely_dependencies(&self, samples: &Samples<'_>) -> Vec<u128> {
        let (model, layout) = (&self.model, &self.layout);
        let lively = || model.factors.iter().filter(|factor| !factor.is_inert());
        let other = |factor: &Factor| Word(model.base.0 ^ factor.mask());
        let plain: Vec<_> = lively().filter(|it| it.variables[0].is_plain()).collect();

        let reuse =
            lively().map(Factor::mask).filter(|mask| mask >> 122 != 0 && mask & Control::MASK != 0);
        let mut masks = vec![reuse.fold(stall().mask() | YIELD_AND_REUSE, |all, mask| all | mask)];
        for term in (0..layout.fields.len()).filter(|&term| layout.fields[term].is_none()) {
            let value = |word| {
                let instruction = layout.read(word, &samples.get(word)?)?;
                tokens(layout, &instruction)
                    .into_iter()
                    .find(|(cell, _)| *cell == Cell::Value(term))
            };
            let changes =
                |it: &&&Factor| value(other(it)).is_some_and(|it| Some(it) != value(model.base));
            masks.push(plain.iter().filter(changes).fold(0, |mask, factor| mask | factor.mask()));
        }

        let mut pairs = Vec::new();
        for (index, first) in
            plain.iter().enumerate().filter(|(_, it)| it.mask() & Control::MASK == 0)
        {
            let close = |it: &&&Factor| it.mask() <= first.mask() << NEIGHBOURHOOD;
            let worthwhile = |it: &&&Factor| first.prints() || it.prints();
            let seconds = plain[index + 1..].iter().filter(close).filter(worthwhile);
            pairs.extend(seconds.map(|second| first.mask() | second.mask()));
        }
        let words: Vec<_> = pairs.iter().map(|pair| Word(model.base.0 ^ pair)).collect();
        let outcomes = Text { samples, layout }.observe(&words).await;
        let surprises =
            words.iter().zip(outcomes).map(|(&word, outcome)| model.predict(word) != outcome);
        masks.extend(pairs.iter().zip(surprises).filter(|(_, wrong)| *wrong).map(|(pair, _)| pair));
        masks
    }

    /// Words within the form, words just outside it, and every member of each large class that matters.
    fn test_words(&self, rng: &mut Rng) -> Vec<Word> {
        let model = &self.model;
        let mut words: Vec<_> = (0..RANDOM_WORDS).map(|_| model.random_word(rng)).collect();
        for factor in model.factors.iter().filter(|it| !it.pinned && it.mask() & Control::MASK == 0)
        {
            for index in rng.choose_multiple(factor.illegal(), 3) {
                words.push(factor.set_any(model.random_word(rng), index, rng));
            }
        }
        for factor in model.factors.iter().filter(|factor| !factor.pinned) {
            words.extend(
                factor.variables.iter().flat_map(|it| members_that_matter(model, factor, it)),
            );
        }
        words
    }
}

/// For each class of `variable` that is too large for random words to cover, all its members in
/// some setting where the class makes a difference.
fn members_that_matter(model: &Model, factor: &Factor, variable: &Variable) -> Vec<Word> {
    let mut words = Vec::new();
    for (members, class) in variable.classifier.classes.iter().zip(1..).filter(|it| it.0.len() > 4)
    {
        let settings =
            (0..factor.size()).map(|index| variable.set(factor.set(model.base, index), class));
        let mut settings =
            settings.filter(|&it| model.predict(it) != model.predict(variable.set(it, 0)));
        if let Some(word) = settings.next() {
            words.extend(members.iter().map(|&member| variable.bits().set(word, member)));
        }
    }
    words
}

fn stall() -> Bits {
    Bits::new(STALL).expect("the range is within the word")
}

/// The guard, the stall and each field, then every other bit outside the opcode on its own.
fn variables(layout: &Layout, base: Word) -> Vec<Variable> {
    let mut variables =
        vec![Variable::field(stall(), base, vec![vec![0], (12..16).collect(), (1..12).collect()])];
    // The base's own stall is class 0, which makes the listed class that held it redundant.
    let stalls = &mut variables[0];
    let home = |class: &Vec<u64>| {
        (class[0] >= 12) == (stalls.ordinary >= 12) && (class[0] == 0) == (stalls.ordinary == 0)
    };
    stalls.classifier.classes =
        stalls.classifier.classes.iter().filter(|it| !home(it)).cloned().collect();

    let guard = layout.guard.and_then(|_| Bits::new(Bits::positions_in(Guard::MASK)));
    variables.extend(guard.map(|bits| Variable::field(bits, base, Vec::new())));
    let fields = layout.fields.iter().flatten();
    variables.extend(fields.map(|it| Variable::field(it.bits.clone(), base, special_numbers(it))));
    let taken = variables.iter().fold(Opcode::MASK, |mask, it| mask | it.bits().mask());
    variables.extend(Bits::positions_in(!taken).map(Variable::bit));
    variables.sort_by_key(|variable| variable.bits().mask().trailing_zeros());
    variables
}

/// The numbers for which a field's term may be left out, or the instruction renamed.
fn special_numbers(field: &Field) -> Vec<Vec<u64>> {
    let largest = field.bits.largest();
    match field.kind {
        FieldKind::Register(_) => vec![vec![largest ^ field.flip]],
        FieldKind::Integer => {
            let powers = (1..field.bits.width()).map(|power| 1 << power).collect();
            vec![vec![0], vec![largest], vec![1], powers]
        }
        FieldKind::Target | FieldKind::Float(_) => vec![vec![0]],
    }
}
