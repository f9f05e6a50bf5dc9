//! Learns how many registers each term of a form reads and writes, from life ranges.
//!
//! The terms get registers far apart, so that each run of marked registers has one owner. Widths
//! depend on modifiers in the same way as text does, so the same kind of model learns them.

use std::collections::BTreeSet;

use fastrand::Rng;
use sass_common::ByteOffset;
use sass_isa::{
    Access, Control, Guard, Joint, Register, RegisterFile, Value, Word,
    encoding::{Bits, Field, FieldKind},
    semantics::{self, Semantics},
};

use super::{
    form::{Form, bag},
    layout::Layout,
    model::{Factor, Model, Outcome, Variable},
    refine::Observer,
    samples::{Kind, Samples},
    tokens::reserved_count,
};
use crate::{nvdisasm::Marks, oracle::Question};

/// The predicate that guards every word, so that the analysis also reaches the words after a branch
/// or an exit.
const GUARD: u8 = 6;
/// The distance between the registers given to two terms. Only a matrix is wider. The distance is
/// odd and a matrix's width is even, so a matrix never ends just where the next term starts.
const SPACING: u8 = 11;
/// An integer this narrow may be a mask of components, which changes a width.
const WIDEST_MASK: u32 = 4;
/// Where a listed or unprinted register goes, clear of those of the printed fields.
const OUT_OF_THE_WAY: u8 = 56;
/// The bits of the smallest field that can name a register other than a predicate.
const NARROWEST_REGISTER: u32 = 6;
const MOST_TESTS: usize = 8;

/// The registers that the words of one form touch.
pub(crate) struct Accesses<'a> {
    samples: &'a Samples<'a>,
    form: &'a Form,
    /// The plainest word of the form, with its registers far apart.
    pub base: Word,
    /// The register of each term in the base, then that of each unprinted field.
    owners: Vec<Option<Register>>,
    /// For each factor that prints, the reserved values in the text of each of its settings.
    reserved: Vec<(&'a Factor, Vec<usize>)>,
    /// The spare fields that turn out to name registers.
    pub unprinted: Vec<Field>,
    /// `None` where the disassembler shows no ranges for the form.
    pub model: Option<Model>,
}

impl<'a> Accesses<'a> {
    pub async fn learn(samples: &'a Samples<'a>, form: &'a Form) -> Self {
        let base = with_hidden_fields_open(form, plain_word(samples, form));
        let printed = samples.ask(&[base]).await.remove(0).map(|sample| sample.instruction().terms);
        let register = |term: &sass_isa::Term| term.register().filter(|it| !it.is_constant());
        let owners = printed.unwrap_or_default().iter().map(register).collect();
        let count = |word| samples.get(word).map_or(0, |sample| reserved_count(&sample.line.text));
        let counts =
            |it: &Factor| (0..it.size()).map(|at| count(it.set(form.model.base, at))).collect();
        let printing = form.model.factors.iter().filter(|factor| factor.prints());
        let reserved = printing.map(|factor| (factor, counts(factor))).collect();
        let mut accesses =
            Self { samples, form, base, owners, reserved, unprinted: Vec::new(), model: None };
        if !jumps_out(form) {
            accesses.find_unprinted().await;
            accesses.model = accesses.learn_model().await;
        }
        accesses
    }

    /// Each term's access, then each unprinted field's, in each of `words`.
    pub async fn of(&self, words: &[Word]) -> Vec<Option<Vec<Access>>> {
        let marks = self.marks(words).await;
        let is_call = has_kind(self.form, semantics::Kind::Call);
        let accesses = |mut marks: Marks| {
            // The life ranges of a call show as written all that its callee may overwrite. Those
            // are not results of its operands.
            marks.writes.retain(|_| !is_call);
            attribute(&marks, &self.owners)
        };
        marks.into_iter().map(|marks| marks.map(accesses)).collect()
    }

    /// Leaves out words that the form rejects, or that have more reserved values than they must.
    async fn marks(&self, words: &[Word]) -> Vec<Option<Marks>> {
        let least = self.reserved_values(self.base);
        let is_sound = |word| self.form.accepts(word) && self.reserved_values(word) <= least;
        let soundness: Vec<_> = words.iter().map(|&word| is_sound(word)).collect();
        let sound: Vec<_> =
            words.iter().zip(&soundness).filter(|it| *it.1).map(|it| *it.0).collect();
        let mut answers = self.samples.oracle.ask(Question::Registers, &sound).await.into_iter();
        let marks =
            |sound: bool| sound.then(|| answers.next()?.map(|line| Marks::parse(&line.text)))?;
        soundness.into_iter().map(marks).collect()
    }

    /// Grows with the reserved values in the text of `word`, which the factors' settings tell.
    fn reserved_values(&self, word: Word) -> usize {
        self.reserved.iter().map(|(factor, counts)| counts[factor.index(word)]).sum()
    }

    /// Finds a spare field that names a register, by the marks that setting its bits adds.
    async fn find_unprinted(&mut self) {
        const EVERY_THIRD_BIT: u128 = u128::MAX / 7;
        let factors = self.form.model.factors.iter();
        let free = factors.map(|it| (it, silent_bits(it, self.base)));
        let free =
            free.filter(|(it, bits)| it.is_inert() || bits.count_ones() >= NARROWEST_REGISTER);
        let spare = free.fold(0, |mask, (_, bits)| mask | bits) & !Control::MASK;
        let filled = Word(self.base.0 ^ spare & EVERY_THIRD_BIT);
        let [Some(plain), Some(filled)] = &self.marks(&[self.base, filled]).await[..] else {
            return;
        };
        let added = filled.reads.difference(&plain.reads);
        let Some(&Register { file, .. }) =
            added.chain(filled.writes.difference(&plain.writes)).next()
        else {
            return;
        };
        let flips: Vec<_> =
            Bits::positions_in(spare).map(|bit| Word(self.base.0 ^ 1 << bit)).collect();
        let mut flipped = Bits::positions_in(spare).zip(self.marks(&flips).await);
        // The lowest register numbers get no mark, so the field may start below the first bit that
        // shows. The number that this bit gives tells by how much.
        let lowest_bit = |(bit, marks): (u8, Option<Marks>)| {
            let number = marks?.reads.difference(&plain.reads).next()?.index;
            bit.checked_sub(number.checked_ilog2()? as u8)
        };
        let Some(first) = flipped.find_map(lowest_bit) else { return };
        let width = match file {
            RegisterFile::General => 8,
            RegisterFile::Uniform => self.samples.uniform_registers.count_ones() as u8,
            RegisterFile::Predicate | RegisterFile::UniformPredicate => return,
        };
        let bits = Bits::new(first..first + width).filter(|bits| bits.mask() & !spare == 0);
        let Some(bits) = bits else { return };
        self.base = bits.set(self.base, OUT_OF_THE_WAY.into());
        self.samples.ask(&[self.base]).await;
        self.owners.push(Some(Register::new(file, OUT_OF_THE_WAY)));
        self.unprinted.push(Field {
            kind: FieldKind::Register(file),
            bits,
            flip: 0,
            shift: 0,
            bias: 0,
        });
    }

    async fn learn_model(&self) -> Option<Model> {
        let base_hash = self.observe(&[self.base]).await[0]?;
        let mut model = Model { base: self.base, base_hash, factors: self.factors() };
        model.fill(self).await;
        let mut rng = Rng::with_seed(bag([self.base]));
        for _ in 0..MOST_TESTS {
            let count = match model.factors.iter().filter(|factor| factor.prints()).count() {
                _ if model.factors.len() < 2 => break,
                0 => 3,
                widths => 8 * widths,
            };
            let words: Vec<_> = (0..count).map(|_| model.random_word(&mut rng)).collect();
            if !model.refine(self, &words).await {
                break;
            }
        }
        Some(model)
    }

    /// The bits that choose among modifiers, grouped as for the text, and each narrow integer.
    fn factors(&self) -> Vec<Factor> {
        let mut factors = Vec::new();
        // Skip a form that always prints a reserved value: nobody knows what it does, and there are
        // very many.
        if self.samples.get(self.base).is_none_or(|sample| reserved_count(&sample.line.text) > 0) {
            return factors;
        }
        let unprinted = self.unprinted.iter().map(|field| field.bits.mask());
        let fixed = unprinted.fold(self.form.model.fixed_mask(), |mask, more| mask | more);
        for factor in self
            .form
            .model
            .factors
            .iter()
            .filter(|it| it.prints() && it.mask() & Control::MASK == 0)
        {
            let plain =
                factor.variables.iter().filter(|it| it.is_plain() && it.bits().mask() & fixed == 0);
            if !lists_registers(self.samples, self.form, factor) {
                factors.push(Factor::of(plain.cloned().collect()));
            }
        }
        for field in self.form.layout.fields.iter().flatten() {
            if field.kind == FieldKind::Integer && field.bits.width() <= WIDEST_MASK {
                factors.push(Factor::of(
                    Bits::positions_in(field.bits.mask()).map(Variable::bit).collect(),
                ));
            }
        }
        factors.retain(|factor| !factor.variables.is_empty());
        factors
    }
}

impl Observer for Accesses<'_> {
    async fn observe(&self, words: &[Word]) -> Vec<Outcome> {
        let tokens = |(owner, access): (usize, Access)| {
            let reads = std::iter::repeat_n((owner, false), access.reads.into());
            reads.chain(std::iter::repeat_n((owner, true), access.writes.into()))
        };
        let hash = |accesses: Vec<Access>| bag(accesses.into_iter().enumerate().flat_map(tokens));
        self.of(words).await.into_iter().map(|accesses| accesses.map(hash)).collect()
    }
}

/// Whether the form branches to a constant address. For a cubin with one the disassembler prints
/// no life ranges at all, and does not say which word is to blame.
pub(crate) fn jumps_out(form: &Form) -> bool {
    let Layout { shape, fields, .. } = &form.layout;
    let is_relative = fields.iter().flatten().any(|field| field.kind == FieldKind::Target);
    let is_absolute =
        shape.terms.iter().any(|&(joint, kind)| kind == Kind::Integer && joint != Joint::Space);
    has_kind(form, semantics::Kind::Branch) && is_absolute && !is_relative
}

fn has_kind(form: &Form, kind: semantics::Kind) -> bool {
    Semantics::of_mnemonic(form.layout.shape.mnemonic).is_some_and(|it| it.is(kind))
}

/// The registers in the text of `word` that no field holds.
fn listed_registers(samples: &Samples<'_>, form: &Form, word: Word) -> Vec<Register> {
    let terms = samples.get(word).map(|sample| sample.instruction().terms).unwrap_or_default();
    let listed = terms.iter().zip(&form.layout.fields).filter(|(_, field)| field.is_none());
    listed.filter_map(|(term, _)| term.register()).collect()
}

fn lists_registers(samples: &Samples<'_>, form: &Form, factor: &Factor) -> bool {
    let listed = |word| listed_registers(samples, form, word);
    let in_base = listed(form.model.base);
    !in_base.is_empty()
        && factor.legal().any(|it| listed(factor.set(form.model.base, it)) != in_base)
}

/// A word of the form with little in it, and with its registers far apart.
pub(super) fn plain_word(samples: &Samples<'_>, form: &Form) -> Word {
    spread_registers(form, plainest_word(samples, form))
}

/// The single bits of `factor` that print nothing when they are flipped in `word`.
fn silent_bits(factor: &Factor, word: Word) -> u128 {
    let entry = |word| factor.entries[factor.index(word)];
    let bits = factor.variables.iter().filter(|it| it.is_plain()).map(|it| it.bits().mask());
    bits.filter(|bit| entry(Word(word.0 ^ bit)) == entry(word)).fold(0, |mask, bit| mask | bit)
}

/// `word` in the modes, if the form has any, in which a register's worth of bits prints nothing.
/// In its other modes such a field must name the constant register, and so would go unnoticed.
fn with_hidden_fields_open(form: &Form, word: Word) -> Word {
    form.model.factors.iter().fold(word, |word, factor| {
        let settings =
            [word].into_iter().chain(factor.legal().map(|index| factor.set(word, index)));
        let is_open = |&word: &Word| silent_bits(factor, word).count_ones() >= NARROWEST_REGISTER;
        let is_candidate =
            factor.mask() & Control::MASK == 0 && factor.variables.iter().all(Variable::is_plain);
        settings.take_while(|_| is_candidate).find(is_open).unwrap_or(word)
    })
}

/// The word with the fewest reserved values and the shortest text, and with every spare bit clear.
fn plainest_word(samples: &Samples<'_>, form: &Form) -> Word {
    let base = form.model.base;
    let factors = form.model.factors.iter().filter(|factor| factor.mask() & Control::MASK == 0);
    factors.fold(base, |word, factor| {
        let oddness = |&index: &usize| {
            let word = factor.set(base, index);
            let special =
                factor.classes(index).filter(|(it, class)| !it.is_plain() && *class > 0).count();
            let text = samples.get(word).map(|sample| sample.line.text.clone()).unwrap_or_default();
            let listed = listed_registers(samples, form, word).into_iter();
            let distance = listed.map(|register| register.index.abs_diff(OUT_OF_THE_WAY)).min();
            (
                special,
                reserved_count(&text),
                distance,
                text.matches(['.', '-', '|', '!', '~']).count(),
            )
        };
        factor.legal().min_by_key(oddness).map_or(word, |index| factor.set(word, index))
    })
}

/// `word` under the guard, with its registers far apart and its targets at the next instruction.
fn spread_registers(form: &Form, mut word: Word) -> Word {
    let mut change = |bits: &Bits, number| {
        word =
            Some(bits.set(word, number)).filter(|&changed| form.accepts(changed)).unwrap_or(word);
    };
    if let Some(guard) = form.layout.guard.and(Bits::new(Bits::positions_in(Guard::MASK))) {
        change(&guard, GUARD.into());
    }
    let mut seen = Vec::new();
    for field in form.layout.fields.iter().flatten() {
        match field.kind {
            FieldKind::Register(file) => {
                let nth = seen.iter().filter(|&&earlier| earlier == file).count() as u64;
                seen.push(file);
                let number =
                    if file.is_predicate() { 1 + nth } else { 8 + nth * u64::from(SPACING) };
                change(&field.bits, number >> field.shift ^ field.flip);
            }
            FieldKind::Target if field.read(Word(0), ByteOffset(0)) == Value::Target(16) => {
                change(&field.bits, 0)
            }
            _ => {}
        }
    }
    word
}

/// Attributes the marked registers to `owners`, which are the first register of each term.
fn attribute(marks: &Marks, owners: &[Option<Register>]) -> Vec<Access> {
    let count = |marked: &BTreeSet<Register>, first: Register, buried: u8| {
        let is_marked = |index: &u8| marked.contains(&Register { index: *index, ..first });
        let above = (first.index..Register::CONSTANT).take_while(is_marked);
        let below = (0..first.index).rev().take_while(is_marked).count();
        let is_own = |&index: &u8| {
            index == first.index || !owners.contains(&Some(Register { index, ..first }))
        };
        match above.clone().count() {
            0 => 0,
            _ if first.file.is_predicate() => 1,
            length if below + length <= SPACING.into() => above.take_while(is_own).count() as u8,
            // The run is odd only where the next term starts within a matrix and ends beyond it.
            // Both are then sources, whose widths are powers of two.
            length if (below + length) % 2 == 1 => 1 << length.ilog2(),
            length if below == 0 => length as u8,
            _ => buried,
        }
    };
    // A term whose register lies inside a matrix is taken for a source of one register.
    let access = |first| Access {
        reads: count(&marks.reads, first, 1),
        writes: count(&marks.writes, first, 0),
    };
    owners.iter().map(|owner| owner.map(access).unwrap_or_default()).collect()
}
