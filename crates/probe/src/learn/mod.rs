//! Learns all that one opcode's words print, by covering them with forms.
//!
//! Every question about one form also turns up words of others. A legal word that no form explains
//! becomes the seed of a new one, and a word that some form gets wrong corrects it. This goes on
//! until fresh random words change nothing.

pub(crate) mod access;
mod exams;
pub(crate) mod form;
pub(crate) mod layout;
pub(crate) mod model;
pub(crate) mod owners;
mod prune;
mod refine;
pub(crate) mod samples;
pub(crate) mod tokens;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use fastrand::Rng;
use futures_util::future::join_all;
use sass_isa::{Control, Value, Word};

use self::{
    exams::{BROAD_WORDS, EXAMS},
    form::Form,
    samples::{Sample, Samples, Shape},
    tokens::reserved_count,
};
use crate::random;

/// Bounds on the work for an opcode whose text follows rules that we cannot express.
const MOST_ROUNDS: usize = 16;
const MOST_FORMS_OF_A_SHAPE: usize = 24;
const MOST_EXAMS: usize = 5;

/// The forms of the opcode that the `legal` words share, in the order in which they are to be tried.
pub(crate) async fn learn_forms(samples: &Samples<'_>, legal: &[Word]) -> Vec<Form> {
    let mut cover =
        Cover { samples, forms: Vec::new(), seeded: BTreeSet::new(), offered: BTreeSet::new() };
    let mut rng = Rng::with_seed(legal[0].opcode().index() as u64);
    let first: Vec<_> =
        (0..BROAD_WORDS / 4).map(|nth| random::near(legal[nth % legal.len()], &mut rng)).collect();
    samples.ask(&[legal, &first].concat()).await;
    cover.settle().await;
    for exam in EXAMS {
        for _ in 0..MOST_EXAMS {
            samples.ask(&exam(samples, &cover.forms, &mut rng)).await;
            if !cover.settle().await {
                break;
            }
        }
    }
    // Real code leaves most optional operands out, so those forms are tried first. Where two print
    // alike, as for a lone carry, compilers use the lower field, and so must the encoder.
    cover.forms.sort_by_cached_key(|form| {
        let shape = &form.layout.shape;
        let fields = form.layout.fields.iter().flatten().map(|field| field.bits.mask());
        (shape.mnemonic, shape.terms.len(), shape.clone(), Vec::from_iter(fields))
    });
    prune::prune(samples, cover.forms, &mut rng)
}

struct Cover<'a> {
    samples: &'a Samples<'a>,
    forms: Vec<Form>,
    /// The words that a form has been started from.
    seeded: BTreeSet<Word>,
    /// The words that a form, known by its base, has been corrected by.
    offered: BTreeSet<(Word, Word)>,
}

impl Cover<'_> {
    /// Makes the forms agree with every sample, as far as they can. Returns whether any changed.
    async fn settle(&mut self) -> bool {
        for round in 0..MOST_ROUNDS {
            if !(self.correct_forms().await || self.add_forms().await) {
                return round > 0;
            }
        }
        true
    }

    fn is_explained(&self, word: Word) -> bool {
        self.forms.iter().any(|form| form.accepts(word))
    }

    /// Shows each form the words that it wrongly accepts, and those of its layout that none does.
    async fn correct_forms(&mut self) -> bool {
        let mut lessons = vec![Vec::new(); self.forms.len()];
        for (word, sample) in self.samples.all() {
            let predictions: Vec<_> = self.forms.iter().map(|form| form.predict(word)).collect();
            let explained = predictions.iter().any(Option::is_some);
            for ((form, prediction), lesson) in self.forms.iter().zip(predictions).zip(&mut lessons)
            {
                if (prediction.is_some() || !explained)
                    && prediction != form.outcome(word, sample.as_ref())
                    && self.offered.insert((form.model.base, word))
                {
                    lesson.push(word);
                }
            }
        }
        let taught = self.forms.iter_mut().zip(&lessons).filter(|(_, words)| !words.is_empty());
        join_all(taught.map(|(form, words)| form.refine(self.samples, words))).await.contains(&true)
    }

    /// Starts a form for each shape that has unexplained words, and for the shapes that those reveal.
    async fn add_forms(&mut self) -> bool {
        let mut started: Vec<Form> = Vec::new();
        loop {
            let seeds = self.seeds(&started);
            if seeds.is_empty() {
                break;
            }
            self.seeded.extend(seeds.values());
            let start = |&seed| Form::start(self.samples, seed, |word| self.is_explained(word));
            started.extend(join_all(seeds.values().map(start)).await.into_iter().flatten());
        }
        join_all(started.iter_mut().map(|form| form.finish(self.samples))).await;
        let added = !started.is_empty();
        self.forms.extend(started);
        added
    }

    /// The most ordinary unexplained word of each shape.
    ///
    /// A shape mostly has one form, which has to be finished before it is clear what it explains.
    /// One that needs a second tends to need many, and those are `started` side by side.
    fn seeds(&self, started: &[Form]) -> BTreeMap<Rc<Shape>, Word> {
        let is_open = |word| {
            let is_taken = started.iter().any(|form| form.accepts(word));
            !(is_taken || self.seeded.contains(&word) || self.is_explained(word))
        };
        let mut by_shape: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (word, sample) in self.samples.all() {
            // Only a finished form knows which schedules it allows, so it may yet explain this word.
            let must_wait = |sample: &Sample| {
                Control::of(word) != Control::default()
                    && started.iter().any(|form| form.layout.shape == sample.shape)
            };
            if let Some(sample) = sample.filter(|it| is_open(word) && !must_wait(it)) {
                by_shape.entry(sample.shape.clone()).or_default().push((word, sample));
            }
        }
        by_shape.retain(|shape, _| {
            let count =
                |forms: &[Form]| forms.iter().filter(|it| it.layout.shape == *shape).count();
            let (finished, started) = (count(&self.forms), count(started));
            (finished > 0 || started == 0) && finished + started < MOST_FORMS_OF_A_SHAPE
        });
        let best = |(shape, words): (_, Vec<(Word, Sample)>)| {
            Some((shape, words.into_iter().min_by_key(|(word, sample)| oddness(*word, sample))?.0))
        };
        by_shape.into_iter().filter_map(best).collect()
    }
}

/// Ranks seeds. Near a special value, such as `RZ` or zero, a flipped bit changes the shape of the
/// text and so shows no field.
fn oddness(word: Word, sample: &Sample) -> (bool, usize, usize) {
    let is_special = |value: Value| match value {
        Value::Register(register) if register.file.is_predicate() => {
            (register.index & 7).count_ones() > 1
        }
        Value::Register(register) => !(1..5).contains(&(register.index & 63).count_ones()),
        Value::Integer(integer) => integer.count_ones() < 3,
        Value::Float(float) => !float.to_f64().is_normal(),
        _ => false,
    };
    let special = sample.instruction().terms.iter().filter(|term| is_special(term.value)).count();
    (Control::of(word) != Control::default(), special, reserved_count(&sample.line.text))
}
