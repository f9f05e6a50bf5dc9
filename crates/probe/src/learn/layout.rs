//! Finds the fields of a form's registers, immediates and targets by flipping one bit at a time.

use std::rc::Rc;

use sass_isa::{
    Float, FloatFormat, Guard, Instruction, Opcode, RegisterFile, Value, Word,
    encoding::{Bits, Field, FieldKind},
};

use super::samples::{Kind, Sample, Samples, Shape};
use crate::nvdisasm::with_quiet_nans;

/// A value on at most this many bits that is no sum of their weights is learnt as a list.
const WIDEST_LIST: u32 = 9;

/// Where a form keeps its values.
#[derive(Clone)]
pub(crate) struct Layout {
    pub shape: Rc<Shape>,
    pub guard: Option<RegisterFile>,
    /// The field of each term, unless its value is a name, a constant or otherwise a list.
    pub fields: Vec<Option<Field>>,
}

impl Layout {
    /// The parsed text of `word`, if it has this shape and shows the values of these fields.
    pub fn read(&self, word: Word, sample: &Sample) -> Option<Instruction> {
        if sample.shape != self.shape {
            return None;
        }
        let instruction = sample.instruction();
        let guard = self.guard.map_or(Guard::ALWAYS, |file| Guard::of(word, file));
        let shows = |(field, term): (&Option<Field>, &sass_isa::Term)| {
            field
                .as_ref()
                .is_none_or(|field| prints_as(field.read(word, sample.offset()), term.value))
        };
        let guarded_alike =
            guard == instruction.guard || guard.is_always() && instruction.guard.is_always();
        (guarded_alike && self.fields.iter().zip(&instruction.terms).all(shows))
            .then_some(instruction)
    }

    /// Learns the layout around `seed`, and returns it with a word that has it.
    ///
    /// Next to a value that is left out of the text, such as `PT` or a zero offset, a flip changes
    /// the shape and tells nothing. The seed therefore moves away from such values first, unless
    /// that takes it to where `is_known`.
    pub async fn learn(
        samples: &Samples<'_>,
        seed: Word,
        is_known: impl Fn(Word) -> bool,
    ) -> Option<(Self, Word)> {
        let mut flips = Flips::around(samples, seed).await?;
        for _ in 0..2 {
            let plainer = flips.plainer_word();
            if plainer == flips.base.word || is_known(plainer) {
                break;
            }
            let same_shape = |sample: &Sample| sample.shape == flips.shape;
            if !samples.ask(&[plainer]).await[0].as_ref().is_some_and(same_shape) {
                break;
            }
            flips = Flips::around(samples, plainer).await?;
        }
        Some((flips.layout(), flips.base.word))
    }
}

fn prints_as(value: Value, text: Value) -> bool {
    match (as_printed(value), text) {
        (value, text) if value == text => true,
        (Value::Float(float), Value::Float(_)) if float.to_f64().is_nan() => {
            with_quiet_nans(&float.to_string()) == text.to_string()
        }
        _ => false,
    }
}

fn as_printed(value: Value) -> Value {
    match value {
        Value::Target(target) => Value::Integer(target),
        Value::Float(float) => Value::Float(float.as_printed()),
        other => other,
    }
}

struct Printed {
    word: Word,
    /// The offset of the following instruction, from which a target counts.
    next: i128,
    instruction: Instruction,
}

impl Printed {
    fn new(word: Word, sample: &Sample) -> Self {
        Self { word, next: sample.offset().next().0.into(), instruction: sample.instruction() }
    }

    fn value(&self, term: usize) -> Value {
        self.instruction.terms[term].value
    }
}

/// A word, and those of its neighbours that keep its shape.
struct Flips {
    shape: Rc<Shape>,
    base: Printed,
    by_bit: Vec<(u8, Printed)>,
    uniform_registers: u8,
}

/// What flipping one bit does to an integer or a register's number.
#[derive(Clone, Copy)]
struct Weight {
    bit: u8,
    power: u32,
    negative: bool,
    is_mode: bool,
}

impl Flips {
    async fn around(samples: &Samples<'_>, word: Word) -> Option<Self> {
        let bits = Bits::positions_in(!Opcode::MASK);
        let flipped = bits.clone().map(|bit| Word(word.0 ^ 1 << bit));
        let words: Vec<_> = flipped.chain([word]).collect();
        let mut answers = samples.ask(&words).await;
        let base = answers.pop()??;
        let by_bit = bits.zip(words).zip(answers).filter_map(|((bit, word), sample)| {
            sample.filter(|it| it.shape == base.shape).map(|it| (bit, Printed::new(word, &it)))
        });
        Some(Self {
            by_bit: by_bit.collect(),
            base: Printed::new(word, &base),
            shape: base.shape,
            uniform_registers: samples.uniform_registers,
        })
    }

    fn layout(&self) -> Layout {
        let guards = self.by_bit.iter().map(|(_, flip)| flip).chain([&self.base]);
        let guard = guards.map(|it| it.instruction.guard).find(|guard| !guard.is_always());
        let terms = 0..self.shape.terms.len();
        let changing: Vec<_> = terms.clone().map(|term| self.changing(term)).collect();
        let mut taken = if guard.is_some() { Guard::MASK } else { 0 };
        let fields = terms.map(|term| {
            let field = self.field(term)?;
            let (mask, own) = (field.bits.mask(), changing[term]);
            let shared = changing.iter().filter(|&&other| other & mask != 0).count() > 1;
            // A lone bit outside a wide field that changes its value is taken for a mode with no
            // modifier.
            let irregular = (own & !mask).count_ones() > u32::from(field.bits.width() > 3);
            let listed = (shared || irregular) && own.count_ones() <= WIDEST_LIST;
            let usable = !listed && mask & taken == 0 && self.shows(&field, term, &self.base);
            taken |= if usable { mask } else { 0 };
            usable.then_some(field)
        });
        let fields = fields.collect();
        Layout { shape: self.shape.clone(), guard: guard.map(|it| it.predicate.file), fields }
    }

    fn shows(&self, field: &Field, term: usize, printed: &Printed) -> bool {
        let offset = sass_common::ByteOffset(printed.next as u32 - Word::BYTES as u32);
        as_printed(field.read(printed.word, offset)) == printed.value(term)
    }

    /// Whether the term's value follows the word's place more often than it stays the same.
    fn is_target(&self, term: usize) -> bool {
        let moves = self.by_bit.iter().filter_map(|(_, flip)| {
            match (flip.value(term), self.base.value(term)) {
                (Value::Integer(there), Value::Integer(here)) if flip.next != self.base.next => {
                    Some((i128::from(there) - i128::from(here), flip.next - self.base.next))
                }
                _ => None,
            }
        });
        moves.map(|(by, moved)| i32::from(by == moved) - i32::from(by == 0)).sum::<i32>() > 0
    }

    /// Gives the term's number in any of the words, if it has one.
    fn numbering(&self, term: usize) -> impl Fn(&Printed) -> Option<i128> {
        let is_target = self.is_target(term);
        move |printed| match printed.value(term) {
            Value::Register(register) if register.is_constant() => {
                Some(self.constant(register.file).into())
            }
            Value::Register(register) => Some(register.index.into()),
            Value::Integer(integer) => {
                Some(i128::from(integer) - if is_target { printed.next } else { 0 })
            }
            Value::Wide(bits) => Some(bits.into()),
            _ => None,
        }
    }

    /// The number that stands for the file's constant register.
    fn constant(&self, file: RegisterFile) -> u8 {
        match file {
            RegisterFile::General => 255,
            RegisterFile::Uniform => self.uniform_registers,
            RegisterFile::Predicate | RegisterFile::UniformPredicate => 7,
        }
    }

    /// Whether the flip changes a modifier. Such a bit is no part of a field, though it may change
    /// a value: it may make the field signed, or put another in its place.
    fn is_mode(&self, flip: &Printed) -> bool {
        flip.instruction.modifiers != self.base.instruction.modifiers
    }

    /// The bits that change the term's value and no modifier.
    fn changing(&self, term: usize) -> u128 {
        let number = self.numbering(term);
        let changes = |flip: &Printed| match number(&self.base) {
            None => flip.value(term) != self.base.value(term),
            base => number(flip) != base,
        };
        self.by_bit
            .iter()
            .filter(|(_, flip)| changes(flip) && !self.is_mode(flip))
            .fold(0, |mask, (bit, _)| mask | 1 << bit)
    }

    /// The bits that add or take a power of two, lowest power first and one for each.
    fn weights(&self, term: usize) -> Vec<Weight> {
        let number = self.numbering(term);
        let weigh = |(bit, flip): &(u8, Printed)| {
            let change = number(flip)? - number(&self.base)?;
            let negative = (change < 0) != (self.base.word.0 >> bit & 1 == 1);
            let is_mode = self.is_mode(flip);
            let weight = Weight { bit: *bit, power: change.trailing_zeros(), negative, is_mode };
            (change.unsigned_abs().is_power_of_two() && weight.power < 64).then_some(weight)
        };
        let mut weights: Vec<_> = self.by_bit.iter().filter_map(weigh).collect();
        weights.sort_by_key(|weight| (weight.power, weight.is_mode));
        weights.dedup_by_key(|weight| weight.power);
        weights
    }

    fn field(&self, term: usize) -> Option<Field> {
        let kind = match self.shape.terms[term].1 {
            Kind::Name => return None,
            Kind::Float => return self.float_field(term),
            Kind::Register(file) => FieldKind::Register(file),
            Kind::Integer if self.is_target(term) => FieldKind::Target,
            Kind::Integer => FieldKind::Integer,
        };
        let weights: Vec<_> = self.weights(term).into_iter().filter(|it| !it.is_mode).collect();
        let chain =
            weights.chunk_by(|a, b| a.power + 1 == b.power).max_by_key(|chain| chain.len())?;
        let bits = Bits::new(chain.iter().map(|weight| weight.bit))?;
        let flip =
            chain.iter().rev().fold(0, |flip, weight| flip << 1 | u64::from(weight.negative));
        let shift = chain[0].power as u8;
        let stored = i128::from(bits.gather(self.base.word) ^ flip) << shift;
        let bias = (self.numbering(term)(&self.base)? - stored) as i64;
        // A register field that cannot name the whole file has no number for the constant one.
        let is_whole = |file| bits.largest() == u64::from(self.constant(file)) && bias == 0;
        let usable = !matches!(kind, FieldKind::Register(file) if shift == 0 && !is_whole(file));
        usable.then_some(Field { kind, bits, flip, shift, bias })
    }

    /// The widest run of bits that, as the top of some format, explains every flip within it.
    fn float_field(&self, term: usize) -> Option<Field> {
        let changing = self.changing(term);
        let mut guesses = Vec::new();
        for format in FloatFormat::ALL {
            for first in Bits::positions_in(changing) {
                let width = (changing >> first).trailing_ones().min(format.width()) as u8;
                let (bits, shift) =
                    (Bits::new(first..first + width)?, format.width() as u8 - width);
                guesses.push(Field {
                    kind: FieldKind::Float(format),
                    bits,
                    flip: 0,
                    shift,
                    bias: 0,
                });
            }
        }
        guesses.sort_by_key(|field| (std::cmp::Reverse(field.bits.width()), field.shift));
        guesses.into_iter().find(|field| {
            let within = self.by_bit.iter().filter(|(bit, _)| field.bits.mask() >> bit & 1 == 1);
            within.map(|(_, flip)| flip).chain([&self.base]).all(|it| self.shows(field, term, it))
        })
    }

    /// The base with ordinary values in place of those that are next to a special one. Registers
    /// are made to differ too, or a bit that moves a term to another field would go unnoticed.
    fn plainer_word(&self) -> Word {
        let (mut word, mut taken) = (self.base.word, Vec::new());
        for (term, (_, kind)) in self.shape.terms.iter().enumerate() {
            let weights = self.weights(term);
            let set = |word: Word, pattern: u64| {
                weights.iter().fold(word, |word, weight| {
                    let bit = (pattern >> weight.power & 1 == 1) != weight.negative;
                    Word(word.0 & !(1 << weight.bit) | u128::from(bit) << weight.bit)
                })
            };
            let ones = weights.iter().filter(|weight| word.0 >> weight.bit & 1 == 1).count();
            match (kind, self.numbering(term)(&self.base)) {
                (Kind::Register(file), Some(number)) => {
                    let is_free = |number: &u8| !taken.contains(&(file.is_predicate(), *number));
                    let is_plain = |number: &u8| (number ^ self.constant(*file)).count_ones() > 1;
                    let others =
                        if file.is_predicate() { [1, 2, 4, 0, 0] } else { [10, 19, 28, 37, 50] };
                    let own = Some(number as u8).filter(|&own| own != 0 || file.is_predicate());
                    let chosen =
                        own.into_iter().chain(others).filter(is_plain).find(is_free).unwrap_or(0);
                    taken.push((file.is_predicate(), chosen));
                    word = set(word, chosen.into());
                }
                (Kind::Integer, _) if weights.len() > 4 => {
                    if ones <= 2 || ones + 2 >= weights.len() {
                        word = set(word, 0x6d6d_6d6d_6d6d_6d6d);
                    }
                    // Only with the top bit set does it show whether the number is signed.
                    word.0 |= weights.iter().rfind(|it| !it.is_mode).map_or(0, |top| 1 << top.bit);
                }
                (Kind::Integer, _) if ones == 0 => word = set(word, 0b0110),
                (Kind::Float, _) if !is_ordinary(self.base.value(term)) => {
                    let ordinary =
                        self.by_bit.iter().rev().find(|(_, flip)| is_ordinary(flip.value(term)));
                    word.0 ^= ordinary.map_or(0, |(bit, _)| 1 << bit);
                }
                _ => {}
            }
        }
        word
    }
}

/// Whether the value is a float of which every bit shows.
fn is_ordinary(value: Value) -> bool {
    matches!(value, Value::Float(float) if Float::to_f64(float).is_normal())
}
