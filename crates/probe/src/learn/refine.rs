//! Corrects a model by the words that it gets wrong.
//!
//! A wrong word is shrunk to the few factors that it needs in order to be wrong. Those are merged,
//! and all their settings are tried. Where instead one member of a class differs from the others,
//! the class is split.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use sass_isa::Word;

use super::model::{Factor, Model, Outcome, Variable};

/// The most settings that one factor may have. Beyond it a form is narrowed, and others cover the rest.
pub(super) const LARGEST_FACTOR: usize = 4096;
/// The most settings that are tried only to let a form take in more words.
const LARGEST_EXTENSION: usize = 1024;
/// A field that needs more classes than this depends on its value in some way that we cannot learn.
const MOST_CLASSES: usize = 20;
/// How many wrong words are shrunk at once. More would mostly find the same fault again.
const AT_ONCE: usize = 4;

/// Tells the outcome of words.
pub(crate) trait Observer {
    async fn observe(&self, words: &[Word]) -> Vec<Outcome>;
}

/// Why a model got a word wrong.
enum Fault {
    /// The factors with bits in `mask` depend on each other.
    Dependent { mask: u128, accepted: bool },
    /// In `context`, the number in the variable with these bits is unlike others of its class.
    Unlike { mask: u128, context: Word },
}

impl Model {
    /// Tries the settings of every factor that has no entries yet.
    pub async fn fill(&mut self, observer: &impl Observer) {
        let (base, base_hash) = (self.base, self.base_hash);
        let unfilled = self.factors.iter_mut().filter(|factor| factor.entries.is_empty());
        join_all(unfilled.map(async |factor| {
            let words: Vec<_> = (0..factor.size()).map(|index| factor.set(base, index)).collect();
            let outcomes = observer.observe(&words).await.into_iter();
            factor.entries =
                outcomes.map(|it| it.map(|hash| hash.wrapping_sub(base_hash))).collect();
        }))
        .await;
    }

    /// Corrects the model until it is right about `words`, or has tried for each. Returns whether
    /// it changed.
    pub async fn refine(&mut self, observer: &impl Observer, words: &[Word]) -> bool {
        let mut open: Vec<_> = words.iter().copied().zip(observer.observe(words).await).collect();
        let (mut changed, mut setbacks) = (false, 0);
        while setbacks < 2 {
            let wrong = |&(word, outcome): &(Word, Outcome)| self.predict(word) != outcome;
            open.retain(wrong);
            // Words that are wrongly accepted come first: only they make the table unsound.
            open.sort_by_key(|&(word, _)| self.predict(word).is_none());
            let chosen = &open[..open.len().min(AT_ONCE)];
            if chosen.is_empty() {
                break;
            }
            let faults =
                join_all(chosen.iter().map(|&(word, _)| self.diagnose(observer, word))).await;
            let (tried, mut mended) = (faults.len(), false);
            for fault in faults.into_iter().flatten() {
                mended |= self.mend(observer, fault).await;
            }
            self.fill(observer).await;
            changed |= mended;
            if !mended {
                open.drain(..tried);
                setbacks += 1;
            }
        }
        changed
    }

    /// Whether the model is wrong about each of `words`.
    async fn is_wrong(&self, observer: &impl Observer, words: &[Word]) -> Vec<bool> {
        let outcomes = observer.observe(words).await;
        words.iter().zip(outcomes).map(|(&word, outcome)| self.predict(word) != outcome).collect()
    }

    async fn diagnose(&self, observer: &impl Observer, wrong: Word) -> Option<Fault> {
        let mut suspects: Vec<_> = self.touching(wrong.0 ^ self.base.0).collect();
        suspects.sort_by_key(|factor| factor.is_inert());
        let mut masks: Vec<_> = suspects.into_iter().map(Factor::mask).collect();
        let with = |mask: u128| Word(self.base.0 & !mask | wrong.0 & mask);

        // Walk from the base towards the word, a factor at a time. The step that goes wrong is
        // needed; with it in place from the start, the next walk ends sooner.
        let mut needed = 0;
        loop {
            let steps =
                masks.iter().scan(needed, |sum, mask| Some(*sum | mask).inspect(|it| *sum = *it));
            let walk: Vec<_> = [needed].into_iter().chain(steps).map(with).collect();
            match self.is_wrong(observer, &walk).await.iter().position(|&is_wrong| is_wrong)? {
                0 => break,
                steps => {
                    needed |= masks[steps - 1];
                    masks.truncate(steps - 1);
                }
            }
        }

        let context = with(needed);
        let accepted = self.predict(context).is_some();
        // Do not widen the form to take this word: it may be of another form, and fit this layout
        // only because two fields happen to hold the same number.
        let has_field = |factor: &Factor| factor.variables.iter().any(|it| !it.is_plain());
        let spare = self.touching(needed).filter(|factor| factor.is_inert()).count();
        if !accepted && (spare > 1 || self.touching(needed).any(has_field)) {
            return None;
        }
        let variables = self.touching(needed).flat_map(|factor| &factor.variables);
        let typical =
            |it: &Variable| (it.bits().mask(), it.set(context, it.classifier.class(context)));
        let (masks, words): (Vec<_>, Vec<_>) =
            variables.map(typical).filter(|it| it.1 != context).unzip();
        Some(match self.is_wrong(observer, &words).await.iter().position(|&is_wrong| !is_wrong) {
            Some(at) => Fault::Unlike { mask: masks[at], context },
            None => Fault::Dependent { mask: needed, accepted },
        })
    }

    async fn mend(&mut self, observer: &impl Observer, fault: Fault) -> bool {
        match fault {
            Fault::Unlike { mask, context } => self.split(observer, mask, context).await,
            Fault::Dependent { mask, .. } if self.touching(mask).count() < 2 => false,
            Fault::Dependent { mask, accepted } => {
                let limit = if accepted { LARGEST_FACTOR } else { LARGEST_EXTENSION };
                let fits =
                    self.merged_size(mask) <= limit && self.touching(mask).all(|it| !it.pinned);
                if fits {
                    self.merge(mask);
                }
                fits || accepted && self.pin(mask)
            }
        }
    }

    /// Holds the smallest of the factors with bits in `mask` to the base's setting.
    fn pin(&mut self, mask: u128) -> bool {
        let free = |it: &&mut Factor| it.mask() & mask != 0 && it.legal().count() > 1;
        let Some(factor) = self.factors.iter_mut().filter(free).min_by_key(|it| it.size()) else {
            return false;
        };
        let kept = factor.index(self.base);
        factor.entries = (0..factor.size()).map(|index| (index == kept).then_some(0)).collect();
        factor.pinned = true;
        true
    }

    /// Sorts the numbers of the variable with the bits `mask` by their outcome in `context`.
    async fn split(&mut self, observer: &impl Observer, mask: u128, context: Word) -> bool {
        let Some(factor) = self.factors.iter_mut().find(|it| it.mask() & mask != 0 && !it.pinned)
        else {
            return false;
        };
        let room = (LARGEST_FACTOR / factor.size()).max(1);
        let Some(variable) = factor.variables.iter_mut().find(|it| it.bits().mask() == mask) else {
            return false;
        };
        let bits = variable.bits().clone();
        let mut numbers: Vec<_> = match bits.width() {
            ..=8 => (0..=bits.largest()).collect(),
            _ => [variable.classifier.classes.concat(), vec![bits.gather(context)]].concat(),
        };
        numbers.retain(|&number| number != variable.ordinary);
        numbers.sort_unstable();
        numbers.dedup();
        numbers.insert(0, variable.ordinary);
        let words: Vec<_> = numbers.iter().map(|&number| bits.set(context, number)).collect();

        let mut classes: Vec<Vec<u64>> = Vec::new();
        let mut found = BTreeMap::new();
        for ((word, number), outcome) in
            words.iter().zip(numbers).zip(observer.observe(&words).await)
        {
            let at =
                *found.entry((variable.classifier.class(*word), outcome)).or_insert(classes.len());
            classes.resize(classes.len().max(at + 1), Vec::new());
            classes[at].push(number);
        }
        let old = variable.class_count();
        if classes.len() == old || classes.len() > MOST_CLASSES.min(old * (room + 1)) {
            return false;
        }
        variable.classifier.classes = classes.split_off(1);
        factor.entries.clear();
        true
    }
}
