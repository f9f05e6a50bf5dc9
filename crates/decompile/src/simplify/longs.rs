//! Finds the 64-bit operations that the compiler split into operations on words.

use sass_meaning::{
    Primitive::{self, *},
    Width,
};
use smallvec::SmallVec;

use crate::value::{Field, Op, Value, Values};

/// How deep rules may recurse. Beyond that a value stays as it is.
const DEEPEST: u32 = 8;
/// How many steps the reading of a sum may take.
const MOST_STEPS: usize = 24;

/// A value that is added, or else subtracted.
type Term = (Value, bool);

#[derive(Default)]
pub(super) struct Sum {
    pub terms: SmallVec<[Term; 6]>,
    number: u64,
}

/// What [`Values::have_same_low_word`] takes a sum apart into.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Atom {
    One,
    Value(Value),
    Applied(Primitive, Value, Value),
}

impl Values {
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth <= DEEPEST { rule(self) } else { None };
        self.depth -= 1;
        result
    }

    pub fn zero_extend(&mut self, word: Value) -> Value {
        let zero = self.word(0);
        self.apply(Pair, &[word, zero])
    }

    pub fn halves(&mut self, long: Value) -> [Value; 2] {
        [Low, High].map(|half| self.apply(half, &[long]))
    }

    pub(super) fn lower_word(&mut self, long: Value) -> Option<Value> {
        if let Some([low, _]) = self.inputs_of(Pair, long) {
            return Some(low);
        }
        let [inner, by] = self.inputs_of(ShiftRight, long)?;
        let (word, _) = self.extended(inner).filter(|it| !it.1)?;
        Some(self.apply(ShiftRight, &[word, by]))
    }

    pub(super) fn upper_word(&mut self, long: Value) -> Option<Value> {
        if let Some([_, high]) = self.inputs_of(Pair, long) {
            return Some(high);
        }
        let (inner, by) = self.with_number(ShiftLeft, long).filter(|it| it.1 < 32)?;
        let [low, high] = self.inputs_of(Pair, inner)?;
        match self.extended(inner) {
            Some((_, true)) => Some(self.with(ShiftRightSigned, low, 32 - by)),
            Some((_, false)) => Some(self.with(ShiftRight, low, 32 - by)),
            None => (self.as_number(low) == Some(0)).then(|| self.with(ShiftLeft, high, by)),
        }
    }

    /// `word == 0 ? 0 : 1`, of a word that is one of those.
    pub(super) fn carry(&mut self, a: Value, b: Value, holds: Value) -> Option<Value> {
        let word = self.tested_for_carry(a, b, holds)?;
        (self.bounds(word).most == 1 && self.width(word) == self.width(a)).then_some(word)
    }

    fn tested_for_carry(&self, a: Value, b: Value, holds: Value) -> Option<Value> {
        let (word, zero) = self.with_number(Equal, holds)?;
        ((self.as_number(a), self.as_number(b), zero) == (Some(0), Some(1), 0)).then_some(word)
    }

    /// `(word != 0) + (word > 1)`, which is how a sum of three words carries.
    pub(super) fn two_carries(&mut self, first: Value, second: Value) -> Option<Value> {
        let [a, b, holds] = self.inputs_of(Select, first)?;
        let word = self.tested_for_carry(a, b, holds)?;
        let [one, zero, is_two] = self.inputs_of(Select, second)?;
        let fits = (one, zero) == (b, a) && self.inputs_of(Less, is_two) == Some([b, word]);
        (fits && self.bounds(word).most <= 2).then_some(word)
    }

    /// `a` and `b` compare lower and upper words, and `holds` says that the upper ones are equal.
    pub(super) fn long_order(&mut self, a: Value, b: Value, holds: Value) -> Option<Value> {
        if let (Some(a), Some(b)) = (self.inverted(a), self.inverted(b)) {
            let opposite = self.select(holds, a, b);
            return Some(self.not(opposite));
        }
        let order = if self[b].op == Op::Integer(Less) { Less } else { LessSigned };
        let (lows, highs) = (self.inputs_of::<2>(Less, a)?, self.inputs_of::<2>(order, b)?);
        let tested = self.inputs_of::<2>(Equal, holds)?;
        let is_tie_break = tested == highs || tested == [highs[1], highs[0]];
        (is_tie_break && self.are_words([lows[0], highs[0]])).then(|| {
            let longs = [0, 1].map(|side| self.apply(Pair, &[lows[side], highs[side]]));
            self.apply(order, &longs)
        })
    }

    /// Both the upper and the lower words are equal, or either are not.
    pub(super) fn long_equality(&mut self, how: Primitive, a: Value, b: Value) -> Option<Value> {
        let (highs, lows) = match how {
            And => (a, b),
            Or => (self.inverted(a)?, self.inverted(b)?),
            _ => return None,
        };
        let (highs, lows) = (self.inputs_of::<2>(Equal, highs)?, self.inputs_of::<2>(Equal, lows)?);
        self.are_words([lows[0], highs[0]]).then_some(())?;
        let longs = [self.whole(lows[0], highs[0])?, self.apply(Pair, &[lows[1], highs[1]])];
        let equal = self.apply(Equal, &longs);
        Some(if how == And { equal } else { self.not(equal) })
    }

    /// A comparison may be of longs already, and two of those are not the halves of one.
    fn are_words(&self, halves: [Value; 2]) -> bool {
        halves.iter().all(|&it| self.width(it) == Width::Word)
    }

    /// The long of these words, if they belong together.
    pub fn whole(&mut self, low: Value, high: Value) -> Option<Value> {
        let long = self.apply(Pair, &[low, high]);
        let is_extended = self.extended(long).is_some_and(|(_, is_signed)| is_signed);
        (self[long].op != Op::Integer(Pair) || is_extended).then_some(long)
    }

    pub(super) fn pair(&mut self, low: Value, high: Value) -> Value {
        if let Some([long]) = self.inputs_of(High, high)
            && (self.have_same_low_word(long, low)
                || self.is_approximate_double(long) && self.as_number(low) == Some(0))
        {
            return long;
        }
        if let Some(&known) = self.pairs.get(&(low, high)) {
            return known;
        }
        let rules = [
            Self::paired_fields,
            Self::paired_sign,
            Self::paired_choices,
            Self::paired_shifts,
            Self::paired_logic,
            Self::paired_sums,
        ];
        let found = self.nested(|values| rules.iter().find_map(|rule| rule(values, low, high)));
        let long = found.unwrap_or_else(|| self.node(Op::Integer(Pair), Width::Long, &[low, high]));
        self.pairs.insert((low, high), long);
        long
    }

    fn paired_fields(&mut self, low: Value, high: Value) -> Option<Value> {
        let Op::Parameter(field @ Field { bytes: 4, .. }) = self[low].op else { return None };
        let is_next = self[high].op == Op::Parameter(Field { offset: field.offset + 4, ..field });
        let whole = Op::Parameter(Field { bytes: 8, ..field });
        (is_next && field.offset.is_multiple_of(8)).then(|| self.node(whole, Width::Long, &[]))
    }

    /// The compiler takes the sign from one side of an `|`, where it knows that the other has none.
    fn paired_sign(&mut self, low: Value, high: Value) -> Option<Value> {
        let (signed, _) = self.with_number(ShiftRightSigned, high).filter(|it| it.1 == 31)?;
        let parts = self.inputs_of::<2>(Or, low)?;
        let other = parts[1 - parts.iter().position(|&it| it == signed)?];
        (self.bounds(other).bits >> 31 == 0).then(|| {
            let sign = self.with(ShiftRightSigned, low, 31);
            self.apply(Pair, &[low, sign])
        })
    }

    fn paired_choices(&mut self, low: Value, high: Value) -> Option<Value> {
        let (lows, highs) = (self.inputs_of::<3>(Select, low)?, self.inputs_of::<3>(Select, high)?);
        (lows[2] == highs[2]).then(|| {
            let [a, b] = [0, 1].map(|arm| self.apply(Pair, &[lows[arm], highs[arm]]));
            self.select(lows[2], a, b)
        })
    }

    fn paired_shifts(&mut self, low: Value, high: Value) -> Option<Value> {
        let Op::Integer(right @ (ShiftRight | ShiftRightSigned)) = self[high].op else {
            return None;
        };
        let [word, by] = self.inputs_of(right, high)?;
        if let Some([shifted]) = self.inputs_of(Low, low) {
            let [long, _] = self.inputs_of(right, shifted)?;
            let upper = self.apply(High, &[long]);
            return (self.apply(right, &[upper, self[shifted].inputs[1]]) == high)
                .then_some(shifted);
        }
        let left = 32 - self.as_number(by)?;
        (self.with(ShiftLeft, word, left) == low).then(|| {
            let upper = self.with(right, word, 32);
            let long = self.apply(Pair, &[word, upper]);
            self.with(ShiftLeft, long, left)
        })
    }

    fn paired_logic(&mut self, low: Value, high: Value) -> Option<Value> {
        let Op::Integer(how @ (And | Or | Xor)) = self[high].op else { return None };
        let [upper, other] = self.inputs_of(how, high)?;
        let neutral = self.word(if how == And { u32::MAX } else { 0 });
        let [a, b] = self.inputs_of(how, low).unwrap_or([low, neutral]);
        let (first, rest) = [(a, b), (b, a), (low, neutral)]
            .into_iter()
            .find_map(|(lower, rest)| Some((self.whole(lower, upper)?, rest)))?;
        let second = self.apply(Pair, &[rest, other]);
        Some(self.apply(how, &[first, second]))
    }

    fn paired_sums(&mut self, low: Value, high: Value) -> Option<Value> {
        let mut uppers = self.sum_of(high);
        let (nth, carrier) =
            uppers.terms.iter().enumerate().find_map(|(nth, &(term, is_added))| {
                let [long] = self.inputs_of(High, term).filter(|_| is_added)?;
                // What only changes the exponent of a double reads better on its upper word. And for sm_120,
                // ptxas 13.0 has been seen to compile such a sum of longs to a sum of doubles.
                matches!(self[long].op, Op::Integer(Add | Subtract | Multiply | ShiftLeft))
                    .then_some(())?;
                self.have_same_low_word(long, low).then_some((nth, long))
            })?;
        uppers.terms.remove(nth);
        Some(self.regroup(carrier, uppers))
    }

    /// If `word` adds the carry of a sum of words: that sum, and the long of both.
    pub fn carried_sum(&mut self, word: Value) -> Option<(Value, Value)> {
        self.inputs_of::<2>(Add, word)?;
        let mut uppers = self.sum_of(word);
        let (nth, carrier) =
            uppers.terms.iter().enumerate().find_map(|(nth, &(term, is_added))| {
                let [long] = self.inputs_of(High, term).filter(|_| is_added)?;
                (self.bounds(term).most <= 2).then_some((nth, long))
            })?;
        let lowers = self.sum_of(carrier);
        let mut low = self.number(lowers.number, Width::Word);
        for &(term, is_added) in &lowers.terms {
            let (word, _) = self.extended(term)?;
            let word = if is_added { word } else { self.with(Multiply, word, u64::MAX) };
            low = self.apply(Add, &[low, word]);
        }
        uppers.terms.remove(nth);
        Some((low, self.regroup(carrier, uppers)))
    }

    /// `carrier + (uppers << 32)`, with each upper word joined to the lower one that it belongs to.
    fn regroup(&mut self, carrier: Value, mut uppers: Sum) -> Value {
        let mut sum = self.sum_of(carrier);
        sum.number = sum.number.wrapping_add(uppers.number << 32);
        for rule in [Self::completed_product, Self::completed_word, Self::any_completed_word] {
            uppers.terms.retain(|&mut (upper, is_added)| {
                let mut alike = sum.terms.iter_mut().filter(|term| term.1 == is_added);
                !alike.any(|(term, _)| rule(self, *term, upper).map(|it| *term = it).is_some())
            });
        }
        let zero = self.word(0);
        for (upper, is_added) in uppers.terms {
            sum.terms.push((self.node(Op::Integer(Pair), Width::Long, &[zero, upper]), is_added));
        }
        let start = self.number(sum.number, Width::Long);
        sum.terms.iter().fold(start, |total, &(term, is_added)| {
            let term = if is_added { term } else { self.with(Multiply, term, u64::MAX) };
            self.apply(Add, &[total, term])
        })
    }

    fn completed_word(&mut self, long: Value, upper: Value) -> Option<Value> {
        let (lower, _) = self.extended(long).filter(|it| !it.1)?;
        self.whole(lower, upper)
    }

    fn any_completed_word(&mut self, long: Value, upper: Value) -> Option<Value> {
        let (lower, _) = self.extended(long).filter(|it| !it.1)?;
        Some(self.apply(Pair, &[lower, upper]))
    }

    /// `a * b + (low(a) * x << 32)` is `a * pair(b, x)`, where `b` is no more than a word.
    fn completed_product(&mut self, long: Value, upper: Value) -> Option<Value> {
        let (factors, cross) = (self.factors(long)?, self.factors(upper)?);
        for (kept, grown) in [(factors[0], factors[1]), (factors[1], factors[0])] {
            let low = self.apply(Low, &[kept]);
            if let Some(nth) = cross.iter().position(|&it| it == low)
                && self.bounds(grown).most <= u32::MAX.into()
            {
                let low = self.apply(Low, &[grown]);
                let grown = self.apply(Pair, &[low, cross[1 - nth]]);
                return Some(self.apply(Multiply, &[kept, grown]));
            }
        }
        None
    }

    fn factors(&mut self, value: Value) -> Option<[Value; 2]> {
        let multiple = self.as_multiple(value);
        let multiple = multiple.map(|(inner, by)| [inner, self.number(by, self.width(value))]);
        multiple.or_else(|| self.inputs_of(Multiply, value))
    }

    /// The terms of `value`. A complement is taken as a difference.
    pub(super) fn sum_of(&mut self, value: Value) -> Sum {
        let (mut sum, mut steps) = (Sum::default(), 0..MOST_STEPS);
        let mut pending: SmallVec<[Term; 6]> = [(value, true)].into_iter().collect();
        while let Some((term, is_added)) = pending.pop() {
            let word = self.extended(term).filter(|it| !it.1).map(|it| it.0);
            let mut number = 0;
            match (self[term].op, &self[term].inputs[..]) {
                (Op::Number(it), _) => number = it,
                _ if steps.next().is_none() => sum.terms.push((term, is_added)),
                (Op::Integer(how @ (Add | Subtract)), &[a, b]) => {
                    pending.extend([(b, is_added == (how == Add)), (a, is_added)]);
                }
                _ if let Some(inner) = self.inverted(term) => {
                    number = u64::MAX;
                    pending.push((inner, !is_added));
                }
                _ if let Some(inner) = word.and_then(|it| self.inverted(it)) => {
                    number = u32::MAX.into();
                    pending.push((self.zero_extend(inner), !is_added));
                }
                _ => sum.terms.push((term, is_added)),
            }
            sum.number =
                sum.number.wrapping_add(if is_added { number } else { number.wrapping_neg() });
        }
        sum
    }

    /// Whether `a` and `b` are provably equal modulo 2³². Their difference is expanded, latest value
    /// first, to see whether all its terms cancel.
    pub(super) fn have_same_low_word(&self, a: Value, b: Value) -> bool {
        type Terms = SmallVec<[(Atom, u32); 8]>;
        fn add(terms: &mut Terms, atom: Atom, times: u32) {
            let old = terms.iter().position(|it| it.0 == atom).map_or(0, |nth| terms.remove(nth).1);
            terms.extend(Some((atom, old.wrapping_add(times))).filter(|it| it.1 != 0));
        }
        let (mut open, mut closed) = (Terms::new(), Terms::new());
        add(&mut open, Atom::Value(a), 1);
        add(&mut open, Atom::Value(b), u32::MAX);
        let low = |it: Value| self.inputs_of::<2>(Pair, it).map_or(it, |[low, _]| low);
        let bare = |it: Value| self.inputs_of::<1>(Low, it).map_or(low(it), |[long]| long);
        for _ in 0..MOST_STEPS {
            let values = open.iter().filter_map(|&(atom, times)| match atom {
                Atom::Value(value) => Some((value, times)),
                _ => None,
            });
            let Some((value, times)) = values.max() else { return closed.is_empty() };
            add(&mut open, Atom::Value(value), times.wrapping_neg());
            let mut expand =
                |it, by: u64| add(&mut open, Atom::Value(it), times.wrapping_mul(by as u32));
            match (self[value].op, &self[value].inputs[..]) {
                (Op::Number(it), _) => add(&mut closed, Atom::One, times.wrapping_mul(it as u32)),
                (Op::Integer(Low | Pair), &[inner, ..]) => expand(inner, 1),
                (Op::Integer(how @ (Add | Subtract)), &[a, b]) => {
                    expand(a, 1);
                    expand(b, if how == Add { 1 } else { u64::MAX });
                }
                _ if let Some((inner, by)) = self.as_multiple(value) => expand(inner, by),
                _ if let Some(inner) = self.inverted(value) => {
                    expand(inner, u64::MAX);
                    add(&mut closed, Atom::One, times.wrapping_neg());
                }
                (Op::Integer(Multiply), &[a, b]) => {
                    let (a, b) = (bare(a), bare(b));
                    add(&mut closed, Atom::Applied(Multiply, a.min(b), a.max(b)), times);
                }
                (Op::Integer(ShiftLeft), &[a, by]) => {
                    let by = match self[by].op {
                        Op::Extreme { is_least: true, is_signed: false }
                            if self.as_number(self[by].inputs[1]) >= Some(32) =>
                        {
                            self[by].inputs[0]
                        }
                        _ => by,
                    };
                    add(&mut closed, Atom::Applied(ShiftLeft, bare(a), by), times);
                }
                _ => add(&mut closed, Atom::Value(value), times),
            }
        }
        false
    }
}
