//! What a form prints, as a sum of independent factors.
//!
//! Every bit outside the opcode belongs to one variable, and every variable to one factor. A factor
//! lists, for each setting of its variables, the tokens that come and go against a base word, or
//! that the word leaves the form. Factors are taken to be independent until a word shows otherwise.
//!
//! A bag of tokens is held as the sum of their hashes, so that predicting is adding.

use fastrand::Rng;
use sass_isa::{
    Word,
    encoding::{Bits, Classifier},
};

/// The hash of a word's tokens, or `None` where the word is not of the form.
pub(crate) type Outcome = Option<u64>;

/// A single bit, or a field whose numbers fall into a few classes that print alike.
#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub classifier: Classifier,
    /// A member of class 0.
    pub ordinary: u64,
}

impl Variable {
    pub fn bit(position: u8) -> Self {
        let bits = Bits::new([position]).expect("a position is within the word");
        Self { classifier: Classifier { bits, classes: vec![vec![1]] }, ordinary: 0 }
    }

    /// A field that holds an ordinary number in `base`, and whose `special` numbers may matter.
    pub fn field(bits: Bits, base: Word, mut special: Vec<Vec<u64>>) -> Self {
        let ordinary = bits.gather(base);
        let mut seen = vec![ordinary];
        for class in &mut special {
            class.retain(|number| *number <= bits.largest() && !seen.contains(number));
            seen.extend(&*class);
        }
        special.retain(|class| !class.is_empty());
        Self { classifier: Classifier { bits, classes: special }, ordinary }
    }

    pub fn bits(&self) -> &Bits {
        &self.classifier.bits
    }

    /// Whether it is a bit whose class is its value.
    pub fn is_plain(&self) -> bool {
        self.bits().width() == 1 && self.classifier.classes == [[1]]
    }

    pub fn class_count(&self) -> usize {
        self.classifier.classes.len() + 1
    }

    /// `word` with the first member of `class`.
    pub fn set(&self, word: Word, class: usize) -> Word {
        let number =
            class.checked_sub(1).map_or(self.ordinary, |at| self.classifier.classes[at][0]);
        self.bits().set(word, number)
    }

    fn set_any(&self, word: Word, class: usize, rng: &mut Rng) -> Word {
        match class.checked_sub(1).map(|at| &self.classifier.classes[at]) {
            Some(members) => self.bits().set(word, members[rng.usize(..members.len())]),
            None => Some(self.bits().set(word, rng.u64(..)))
                .filter(|&word| self.classifier.class(word) == 0)
                .unwrap_or_else(|| self.set(word, 0)),
        }
    }
}

/// Variables that must be looked at together. The first counts fastest in an entry's index.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    pub variables: Vec<Variable>,
    /// Each setting's outcome less the base's. Empty until the settings have been tried.
    pub entries: Vec<Outcome>,
    /// Whether it is held to the base's setting, because it could not be merged.
    pub pinned: bool,
    mask: u128,
}

impl Factor {
    pub fn of(variables: Vec<Variable>) -> Self {
        let mask = variables.iter().fold(0, |mask, variable| mask | variable.bits().mask());
        Self { variables, entries: Vec::new(), pinned: false, mask }
    }

    pub fn size(&self) -> usize {
        self.variables.iter().map(Variable::class_count).fold(1, usize::saturating_mul)
    }

    pub fn mask(&self) -> u128 {
        self.mask
    }

    pub fn index(&self, word: Word) -> usize {
        let variables = self.variables.iter().rev();
        variables.fold(0, |index, it| index * it.class_count() + it.classifier.class(word))
    }

    /// Each variable with its class in the setting `index`.
    pub fn classes(&self, mut index: usize) -> impl Iterator<Item = (&Variable, usize)> {
        self.variables.iter().map(move |variable| {
            let class = index % variable.class_count();
            index /= variable.class_count();
            (variable, class)
        })
    }

    pub fn set(&self, word: Word, index: usize) -> Word {
        self.classes(index).fold(word, |word, (variable, class)| variable.set(word, class))
    }

    /// As [`set`](Self::set), with any member of each class.
    pub fn set_any(&self, word: Word, index: usize, rng: &mut Rng) -> Word {
        self.classes(index).fold(word, |word, (variable, class)| variable.set_any(word, class, rng))
    }

    /// The settings that stay within the form.
    pub fn legal(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.entries.len()).filter(|&index| self.entries[index].is_some())
    }

    /// The settings that leave the form.
    pub fn illegal(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.entries.len()).filter(|&index| self.entries[index].is_none())
    }

    /// Whether no setting makes any difference.
    pub fn is_inert(&self) -> bool {
        self.entries.iter().all(|entry| *entry == Some(0))
    }

    /// Whether some setting changes the tokens.
    pub fn prints(&self) -> bool {
        self.entries.iter().flatten().any(|&change| change != 0)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub base: Word,
    pub base_hash: u64,
    pub factors: Vec<Factor>,
}

impl Model {
    pub fn predict(&self, word: Word) -> Outcome {
        let add = |sum: u64, it: &Factor| match it.entries[..] {
            [Some(0), Some(0)] => Some(sum),
            _ => Some(sum.wrapping_add(it.entries[it.index(word)]?)),
        };
        // Most factors are single bits that make no difference, or that are as in the base.
        let differs = |factor: &&Factor| (word.0 ^ self.base.0) & factor.mask != 0;
        self.factors.iter().filter(differs).try_fold(self.base_hash, add)
    }

    /// A word of the form, with a random setting of every factor.
    pub fn random_word(&self, rng: &mut Rng) -> Word {
        self.factors.iter().fold(self.base, |word, factor| {
            let legal = factor.legal().nth(rng.usize(..factor.legal().count().max(1)));
            legal.map_or(word, |index| factor.set_any(word, index, rng))
        })
    }

    /// The bits that are the same in every word of the form.
    pub fn fixed_mask(&self) -> u128 {
        let fixed = self.factors.iter().map(|factor| {
            let varying = factor
                .legal()
                .fold(0, |mask, it| mask | (factor.set(self.base, it).0 ^ self.base.0));
            let plain = factor.variables.iter().filter(|variable| variable.is_plain());
            plain.fold(0, |mask, variable| mask | variable.bits().mask()) & !varying
        });
        fixed.fold(0, |mask, more| mask | more)
    }

    /// The size of the factor that [`merge`](Self::merge) would make.
    pub fn merged_size(&self, mask: u128) -> usize {
        self.touching(mask).map(Factor::size).fold(1, usize::saturating_mul)
    }

    pub fn touching(&self, mask: u128) -> impl Iterator<Item = &Factor> {
        self.factors.iter().filter(move |factor| factor.mask() & mask != 0)
    }

    /// Joins the factors that hold any bit of `mask` into one, whose settings are yet to be tried.
    pub fn merge(&mut self, mask: u128) {
        if self.touching(mask).count() < 2 {
            return;
        }
        let merged = self.factors.extract_if(.., |factor| factor.mask() & mask != 0);
        let mut variables: Vec<_> = merged.flat_map(|factor| factor.variables).collect();
        variables.sort_by_key(|variable| variable.bits().mask());
        self.factors.push(Factor::of(variables));
        self.factors.sort_by_key(|factor| factor.mask().trailing_zeros());
    }
}
