//! Finds addresses that go round a short cycle, by working out the first turns of their loop.
//!
//! A remainder, a wrapping counter and a clamp each compile in many ways, but all give few numbers.

use rustc_hash::FxHashMap;
use sass_isa::Instruction;

use crate::{
    Dataflow, LoopId,
    values::{Computation, Input, Operator, Role, ValueId, hash},
};

/// How many turns are worked out.
const TURNS: usize = 96;
/// A short cycle shows all its places in this many turns.
const EARLY_TURNS: usize = 16;
/// The most values that one trial works out, and the longest chain of them.
const MOST_VALUES: usize = 1 << 13;
const DEEPEST: usize = 128;

impl Dataflow<'_> {
    /// Whether `address` moves in the loop `id`, but among `most` places at most.
    ///
    /// Unknown inputs, such as parameters, are guessed twice, and the cycle must be short both times. Large
    /// guesses expose a cycle whose length is an input. Guesses of 1 expose an unknown stride or shift.
    pub(super) fn has_short_cycle(&self, address: ValueId, id: LoopId, most: usize) -> bool {
        let places = |guess| {
            let mut trial = Trial { dataflow: self, id, guess, known: <_>::default(), depth: 0 };
            let mut places = Vec::new();
            for turn in 0..TURNS {
                let place = trial.number(address, turn)?;
                if !places.contains(&place) {
                    (turn < EARLY_TURNS && places.len() < most).then(|| places.push(place))?;
                }
            }
            Some(places.len())
        };
        let large: fn(ValueId) -> u32 = |value| (hash(value) as u32 & 0xff_ffff) | 0xfff;
        places(large).is_some_and(|count| count > 1) && places(|_| 1).is_some()
    }
}

/// Evaluates a loop's values turn by turn, with guesses for its inputs. A value that depends on memory or
/// on an inner loop cannot be evaluated.
struct Trial<'a> {
    dataflow: &'a Dataflow<'a>,
    id: LoopId,
    guess: fn(ValueId) -> u32,
    known: FxHashMap<(ValueId, usize), Option<u32>>,
    depth: usize,
}

impl Trial<'_> {
    fn number(&mut self, value: ValueId, turn: usize) -> Option<u32> {
        let is_fixed = !self.dataflow.is_in(value, self.id);
        let turn = if is_fixed { 0 } else { turn };
        if let Some(&number) = self.known.get(&(value, turn)) {
            return number;
        }
        if self.depth == DEEPEST || self.known.len() >= MOST_VALUES {
            return None;
        }
        self.depth += 1;
        let computed = self.compute(value, turn);
        self.depth -= 1;
        let may_guess = is_fixed && !self.dataflow.values.get(value).is_predicate;
        let number = computed.or_else(|| may_guess.then(|| (self.guess)(value)));
        self.known.insert((value, turn), number);
        number
    }

    fn compute(&mut self, value: ValueId, turn: usize) -> Option<u32> {
        let values = &self.dataflow.values;
        let inputs = values.inputs(value);
        let mut terms = |role, start, join: fn(u32, u32) -> u32| {
            inputs.iter().filter(|it| it.role == role).try_fold(start, |so_far, it| {
                Some(join(so_far, self.number(it.value, turn)?.wrapping_mul(it.weight as u32)))
            })
        };
        match values.get(value).op {
            Operator::Sum(number) => terms(Role::Data, number.cast_unsigned(), u32::wrapping_add),
            Operator::Product => {
                let product = terms(Role::Factor, 1, u32::wrapping_mul)?;
                terms(Role::Data, product, u32::wrapping_add)
            }
            Operator::Mask(bits) => terms(Role::Data, bits, |a, b| a & b),
            Operator::Choice => {
                let chosen = if self.holds(inputs[0], turn)? { inputs[1] } else { inputs[2] };
                self.number(chosen.value, turn)
            }
            Operator::Phi => self.chosen_by_phi(value, turn),
            Operator::Pure(_) | Operator::Constant { .. } if inputs.is_empty() => {
                self.result(value, 0, turn).or(Some((self.guess)(value)))
            }
            Operator::Pure(_) => self.result(value, 0, turn),
            Operator::Part(nth) => self.result(inputs[0].value, nth.into(), turn),
            _ => None,
        }
    }

    fn holds(&mut self, guard: Input, turn: usize) -> Option<bool> {
        Some((self.number(guard.value, turn)? != 0) != (guard.weight < 0))
    }

    /// The result with this number of the instruction whose value is `whole`.
    fn result(&mut self, whole: ValueId, nth: usize, turn: usize) -> Option<u32> {
        let Dataflow { body, values, .. } = self.dataflow;
        let node = values.get(whole).node.filter(|_| values.get(whole).op != Operator::Effect)?;
        let mut scratch = Instruction::default();
        let computation =
            Computation::of(body.instruction(node, &mut scratch)?, body.link(node).is_some());
        computation.evaluate(nth, &mut |word| {
            self.number(values.inputs(whole).iter().find(|it| it.word == Some(word))?.value, turn)
        })
    }

    fn chosen_by_phi(&mut self, phi: ValueId, turn: usize) -> Option<u32> {
        let Dataflow { body, values, .. } = self.dataflow;
        let (block, loops, id) = (values.get(phi).block, body.loops(), self.id);
        if loops.innermost(block) != Some(id) {
            return None;
        }
        let inputs = values.inputs(phi).iter().filter(|it| it.role == Role::Data);
        let mut edges = body.graph().predecessors(block).iter().zip(inputs.map(|it| it.value));
        if block != loops.header(id) {
            let source = self.source(block, turn)?;
            return self.number(edges.find(|&(&from, _)| from == source)?.1, turn);
        }
        let mut taken = edges.filter(|&(&from, _)| loops.contains(id, from) == (turn > 0));
        let (_, first) = taken.next()?;
        taken
            .all(|(_, other)| other == first)
            .then(|| self.number(first, turn.saturating_sub(1)))?
    }

    /// The block from which this turn comes to `join`.
    fn source(&mut self, join: usize, turn: usize) -> Option<usize> {
        let Dataflow { body, values, control, .. } = self.dataflow;
        let mut block = control.dominators.immediate(join)?;
        for _ in 0..DEEPEST {
            let next = match *body.graph().successors(block) {
                [only] => only,
                [one, other] => {
                    let (ending, skipped) = (self.dataflow.ending(block)?, body.skipped(block)?);
                    let &[guard] = values.inputs(ending) else { return None };
                    let taken = if one == skipped { other } else { one };
                    if self.holds(guard, turn)? { taken } else { skipped }
                }
                _ => return None,
            };
            if next == join {
                return Some(block);
            }
            block = Some(next).filter(|&it| it > block)?;
        }
        None
    }
}
