//! The values that the code may throw away.
//!
//! A compiler computes both sides of a choice, and `expf` lets its argument overflow on the way to
//! zero. So where all that comes of a site passes a *join*, at which it may be replaced, the site counts
//! only in the threads whose value is not finite there either.

use std::collections::HashMap;

use sass_pass_sdk::{Float, Op, Operation, Role, Source, Term, Value};

use crate::{
    listing::{Listing, Point},
    sites::{Kind, Site},
};

/// How many joins in a row are kept for one value.
const MOST_JOINS: usize = 8;
/// How deep the search from one value goes before the value is taken to escape.
const MOST_STEPS: usize = 64;

/// A choice, a guarded instruction, an exponential, or the start of a block where paths meet.
pub struct Join {
    pub point: Point,
    pub floats: Vec<Float>,
}

/// The joins that all uses of a value pass, from the nearest on. It is `None` for a value that is only
/// compared, which is how the code tells whether to replace another.
type Fate = Option<Vec<usize>>;

const ESCAPES: Fate = Some(Vec::new());

/// Gives each of `sites` the last join that all its values pass, and returns all joins.
pub fn find(listing: &Listing, sites: &mut [Site]) -> Vec<Join> {
    let (fates, numbers, joins) = Default::default();
    let mut follower = Follower { listing, fates, numbers, joins, steps: 0 };
    // From the last on, so that each finds the fates of its users known.
    for site in sites.iter_mut().rev().filter(|site| site.kind == Kind::Scalar) {
        let value = listing.float_results(site.op).pop().map(|(value, _)| value);
        let Some(value) = value.or(listing.function.results(site.op).pop()) else { continue };
        let joins = follower.fate(value, &site.results).unwrap_or_default();
        let follows =
            |&it: &usize| listing.dominates(site.ready.block, follower.joins[it].point.block);
        site.join = joins.into_iter().rfind(follows);
    }
    follower.joins
}

fn both(one: Fate, other: Fate) -> Fate {
    let (Some(mut joins), Some(others)) = (one.clone(), &other) else { return one.or(other) };
    joins.retain(|it| others.contains(it));
    Some(joins)
}

struct Follower<'a> {
    listing: &'a Listing<'a>,
    fates: HashMap<Value, Fate>,
    numbers: HashMap<Value, usize>,
    joins: Vec<Join>,
    steps: usize,
}

impl Follower<'_> {
    /// `floats` tell the format of `value`.
    fn fate(&mut self, value: Value, floats: &[Float]) -> Fate {
        if let Some(known) = self.fates.get(&value) {
            return known.clone();
        }
        if self.steps == MOST_STEPS {
            return ESCAPES;
        }
        let (function, mut fate) = (self.listing.function, None);
        self.steps += 1;
        for next in function.outgoing(value) {
            let block =
                function.join_block(next).filter(|&it| function.loop_header(it) != Some(it));
            let point = block.map(|it| self.listing.start_of(it));
            fate = both(fate, point.map_or(ESCAPES, |it| self.join(next, floats, it)));
        }
        for user in function.users(value) {
            fate = both(fate, self.kept_by(user, value, floats));
            fate = both(fate, self.read_by(user, value, floats));
        }
        self.steps -= 1;
        self.fates.insert(value, fate.clone());
        fate
    }

    fn join(&mut self, value: Value, floats: &[Float], point: Point) -> Fate {
        let Some(register) = self.listing.function.register_holding(value) else { return ESCAPES };
        let number = *self.numbers.entry(value).or_insert_with(|| {
            let floats = floats.iter().map(|&it| Float { register, ..it }).collect();
            self.joins.push(Join { point, floats });
            self.joins.len() - 1
        });
        let later = self.fate(value, floats).into_iter().flatten();
        Some([number].into_iter().chain(later).take(MOST_JOINS).collect())
    }

    /// Where its guard is false, `op` leaves a value in place.
    fn kept_by(&mut self, op: Op, value: Value, floats: &[Float]) -> Fate {
        let function = self.listing.function;
        function.guard(op)?;
        let is_in_place =
            |&it: &Value| function.register_holding(it) == function.register_holding(value);
        let result = function.results(op).into_iter().find(is_in_place)?;
        self.join(result, floats, self.listing.after(op))
    }

    fn read_by(&mut self, op: Op, value: Value, floats: &[Float]) -> Fate {
        use Operation::*;
        let (listing, function) = (self.listing, self.listing.function);
        let is_guarded = function.guard(op).is_some();
        let mut inputs = function.inputs(op).into_iter().enumerate();
        if is_guarded
            && !inputs.any(|(nth, it)| it == value && function.role(op, nth) != Role::Implicit)
        {
            return None;
        }
        let (results, operation) = (function.results(op), listing.operation(op));
        let only_tests =
            !results.is_empty() && listing.writes(op).iter().all(|it| it.file.is_predicate());
        let next = match operation {
            _ if only_tests && !function.accesses_memory(op) => return None,
            Some(Exact | Rounds | Reciprocal | Exponential) => listing.float_results(op).pop(),
            Some(Selects) => results.first().map(|&it| (it, floats.to_vec())),
            None => results
                .first()
                .filter(|&&it| self.carries(it, value, floats))
                .map(|&it| (it, floats.to_vec())),
            _ => None,
        };
        let Some((next, floats)) = next else { return ESCAPES };
        match is_guarded || matches!(operation, Some(Selects | Exponential)) {
            true => self.join(next, &floats, listing.after(op)),
            false => self.fate(next, &floats),
        }
    }

    /// Whether `result` is a copy of `value`, or the same float with something added to its exponent.
    fn carries(&self, result: Value, value: Value, floats: &[Float]) -> bool {
        let own = Term { source: Source::Value(value), is_negated: false };
        let is_scaling = |it: &Term| *it == own || it.source == Source::Scaled;
        let fills_word = floats.iter().all(|it| it.magnitude == u32::MAX >> 1);
        self.listing.terms(result).is_some_and(|terms| {
            terms == [own] || (fills_word && terms.contains(&own) && terms.iter().all(is_scaling))
        })
    }
}
