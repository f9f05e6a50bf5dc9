//! Words that put an opcode's forms to the test once they agree with all that has been seen.

use fastrand::Rng;
use sass_isa::{
    Control, Opcode, Word,
    encoding::{Bits, FieldKind},
};

use super::{
    access::plain_word,
    form::Form,
    owners::{crowded_words, owners},
    samples::Samples,
};
use crate::random;

/// Draws one round of words.
pub(super) type Exam = fn(&Samples<'_>, &[Form], &mut Rng) -> Vec<Word>;

/// The exams, in the order in which they are taken.
pub(super) const EXAMS: [Exam; 5] = [broad, corners, schedules, islands, omissions];

pub(super) const BROAD_WORDS: usize = 160;
const WORDS_PER_FORM: usize = 16;
const LEAPS: usize = 384;
const SCHEDULES: usize = 16;
const ISLAND_BITS: std::ops::RangeInclusive<u32> = 7..=14;

/// Random words around every form, and words that show each token, however rare, beside many others.
fn broad(samples: &Samples<'_>, forms: &[Form], rng: &mut Rng) -> Vec<Word> {
    let near = |form: &Form| random::near(form.model.random_word(rng), rng);
    let count = BROAD_WORDS + WORDS_PER_FORM * forms.len();
    let mut words: Vec<_> = forms.iter().cycle().take(count).map(near).collect();
    words.extend(forms.iter().flat_map(|form| crowded_words(form, &owners(samples, form))));
    words
}

/// What random words seldom are: plain, with a byte mask in an integer, or across a gap of illegal
/// words, as lies between one pair of a conversion's types and the next.
fn corners(samples: &Samples<'_>, forms: &[Form], rng: &mut Rng) -> Vec<Word> {
    let (mut words, gaps) = (Vec::new(), gaps(samples, forms));
    for form in forms {
        let plain = plain_word(samples, form);
        words.push(plain);
        words.extend((0..WORDS_PER_FORM).map(|_| random::near(plain, rng)));
        let integers =
            form.layout.fields.iter().flatten().filter(|it| it.kind == FieldKind::Integer);
        words.extend(
            integers.flat_map(|field| [0xff, 0xffff].map(|mask| field.bits.set(plain, mask))),
        );
    }
    let leap = |form: &Form| Word(form.model.random_word(rng).0 ^ rng.u128(..) & gaps);
    let count = LEAPS.min((4 << gaps.count_ones().min(16)) - 4);
    words.extend(forms.iter().cycle().take(count).map(leap));
    words
}

/// Words with a reuse flag or a barrier, which an instruction may allow in some of its modes only.
fn schedules(_: &Samples<'_>, forms: &[Form], rng: &mut Rng) -> Vec<Word> {
    let calm = Control::default();
    let reuses = [1, 2, 4].map(|reuse| Control { reuse, ..calm });
    let barriers =
        [Control { write_barrier: Some(0), ..calm }, Control { read_barrier: Some(0), ..calm }];
    let mut words = Vec::new();
    for form in forms {
        for control in reuses.iter().chain(&barriers).filter_map(|control| control.bits()) {
            let scheduled = |word: Word| Word(word.0 & !Control::MASK | control);
            if !form.accepts(scheduled(form.model.base)) {
                let count = (SCHEDULES / forms.len()).max(2);
                words.extend((0..count).map(|_| scheduled(form.model.random_word(rng))));
            }
        }
    }
    words
}

/// Tries every setting of the bits that can make a word illegal, if they are too many for random
/// words to find all legal settings. With more than [`ISLAND_BITS`] allows, they are taken for
/// operands that must be left empty, and none is tried.
fn islands(samples: &Samples<'_>, forms: &[Form], rng: &mut Rng) -> Vec<Word> {
    let gaps = Bits::new(Bits::positions_in(gaps(samples, forms)));
    let Some(gaps) = gaps.filter(|gaps| ISLAND_BITS.contains(&gaps.width())) else {
        return Vec::new();
    };
    let settings = (0..=gaps.largest()).zip(forms.iter().cycle());
    settings.map(|(setting, form)| gaps.set(form.model.random_word(rng), setting)).collect()
}

/// Each modifier with each operand that the text can leave out, such as the `RZ` of an address. The
/// shorter text has a form of its own, which may not have met the rarer modifiers.
fn omissions(samples: &Samples<'_>, forms: &[Form], _: &mut Rng) -> Vec<Word> {
    let mut words = Vec::new();
    for form in forms {
        let crowded = crowded_words(form, &owners(samples, form));
        let fields = form.model.factors.iter().filter(|it| it.mask() & Control::MASK == 0);
        for field in fields.flat_map(|it| &it.variables).filter(|it| !it.is_plain()) {
            for class in 1..field.class_count() {
                let omitted = crowded.iter().map(|&word| field.set(word, class));
                words.extend(omitted.filter(|&word| !forms.iter().any(|it| it.accepts(word))));
            }
        }
    }
    words
}

/// The bits that, flipped alone, make some form's base illegal.
fn gaps(samples: &Samples<'_>, forms: &[Form]) -> u128 {
    let is_gap =
        |bit: &u8| forms.iter().any(|it| samples.get(Word(it.model.base.0 ^ 1 << bit)).is_none());
    let gaps = Bits::positions_in(!(Opcode::MASK | Control::MASK)).filter(is_gap);
    gaps.fold(0, |mask, bit| mask | 1 << bit)
}
