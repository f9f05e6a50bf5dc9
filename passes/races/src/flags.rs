//! Finds the loads that are strong though the machine code does not say so.
//!
//! A volatile, relaxed or acquiring load of shared memory is a plain `LDS`. But the compiler would lift
//! a weak load out of a loop that only waits for it to change. And the first guess of a
//! compare-and-swap loop is harmless in any memory: the compiler's own atomics have one.

use std::collections::{HashMap, HashSet};

use sass_pass_sdk::{Access, Block, Direction, Function, Op, Space, Value};
use sass_trace::Strength;

use crate::accesses::operand_after_address;

/// How many definitions or uses a value is followed through.
const DEPTH: u32 = 6;

#[derive(Default)]
pub struct Flags {
    /// Loads and atomics that a loop repeats at one address, until it likes the result.
    polls: HashSet<Op>,
    strengths: HashMap<Op, Strength>,
}

/// The values in an address's registers, and its offset.
type Place = ([Option<Value>; 2], i32);

impl Flags {
    pub fn find(function: &Function, ops: &[Op]) -> Self {
        let only_access = |op| match function.accesses(op)?[..] {
            [access] if !matches!(access.space, Space::Local | Space::Constant) => {
                Some((op, access))
            }
            _ => None,
        };
        let accesses = Vec::from_iter(ops.iter().copied().filter_map(only_access));
        let is_shared =
            |access: &Access, how| (access.space, access.direction) == (Space::Shared, how);
        let stores = accesses.iter().filter(|it| is_shared(&it.1, Direction::Write)).map(|it| it.0);
        let working = stores.chain(function.find("BAR")).filter_map(|op| loop_of(function, op));
        let working_loops = HashSet::<_>::from_iter(working);

        let (mut flags, mut polled) = (Self::default(), HashSet::new());
        for &(op, access) in &accesses {
            if let Some(header) = loop_of(function, op).filter(|it| !working_loops.contains(it))
                && let place @ (values, _) = place_of(function, op, &access)
                && values.into_iter().flatten().all(|it| is_invariant(function, it, header, DEPTH))
                && function.results(op).into_iter().any(|it| decides(function, it, DEPTH / 2))
            {
                flags.polls.insert(op);
                polled.insert(place);
            }
            if ["CAS", "CAST"].iter().any(|it| function.has_modifier(op, it)) {
                let guess =
                    operand_after_address(function, op).and_then(|it| function.input_in(op, it));
                guess.into_iter().for_each(|it| flags.add_guesses(function, it, DEPTH));
            }
        }
        // Some turns of a loop may be laid out apart from it.
        for (op, access) in accesses.iter().filter(|it| is_shared(&it.1, Direction::Read)) {
            if !polled.is_empty() && polled.contains(&place_of(function, *op, access)) {
                flags.strengths.insert(*op, Strength::Presumed);
            }
        }
        flags
    }

    pub fn is_polled(&self, op: Op) -> bool {
        self.polls.contains(&op)
    }

    /// The strength of an access whose instruction has no modifier for one.
    pub fn strength(&self, op: Op) -> Strength {
        self.strengths.get(&op).copied().unwrap_or(Strength::Weak)
    }

    /// Marks as strong the loads that `value` is computed from.
    fn add_guesses(&mut self, function: &Function, value: Value, depth: u32) {
        let sources = match function.definition(value) {
            Some(op) if function.accesses_memory(op) => {
                self.strengths.insert(op, Strength::Gpu);
                return;
            }
            _ if depth == 0 => return,
            Some(op) => function.inputs(op),
            None => function.incoming(value),
        };
        let is_word =
            |&it: &Value| function.register_holding(it).is_some_and(|it| !it.file.is_predicate());
        sources
            .into_iter()
            .filter(is_word)
            .for_each(|it| self.add_guesses(function, it, depth - 1));
    }
}

fn loop_of(function: &Function, op: Op) -> Option<Block> {
    function.loop_header(function.block_of(op))
}

fn place_of(function: &Function, op: Op, Access { address, .. }: &Access) -> Place {
    ([address.base, address.uniform].map(|it| function.input_in(op, it)), address.offset)
}

/// Whether `value` is the same in each turn of the loop. One that feeds on itself runs out of depth.
fn is_invariant(function: &Function, value: Value, header: Block, depth: u32) -> bool {
    let sources = match function.definition(value) {
        Some(op) if loop_of(function, op) != Some(header) => return true,
        Some(op) if function.accesses_memory(op) => return false,
        Some(op) => function.inputs(op),
        None => function.incoming(value),
    };
    sources.into_iter().all(|it| depth > 0 && is_invariant(function, it, header, depth - 1))
}

/// Whether a truth value is made from `value`.
fn decides(function: &Function, value: Value, depth: u32) -> bool {
    let mut made = function.users(value).into_iter().flat_map(|op| function.results(op));
    let is_truth = |it| function.register_holding(it).is_some_and(|it| it.file.is_predicate());
    depth > 0
        && (made.any(|it| is_truth(it) || decides(function, it, depth - 1))
            || function.outgoing(value).into_iter().any(|it| decides(function, it, depth - 1)))
}
