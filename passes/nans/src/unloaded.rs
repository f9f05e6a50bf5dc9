//! The threads that compute on a register that nothing has written.
//!
//! In Triton's reductions a few threads load a value, and all threads add theirs up. The others add
//! what an earlier kernel left in that register, which may overflow, and throw the sum away.

use std::collections::{HashMap, HashSet};

use sass_pass_sdk::{Op, Operation, Predicate, Value};

use crate::{checkpoints::MOST_PREDICATES, listing::Listing, sites::Site};

/// Makes each of `sites` that works on such a value count only in the threads that loaded it.
pub fn exclude(listing: &Listing, sites: &mut [Site]) {
    let mut guards = HashMap::new();
    for ops in &listing.blocks {
        for (index, &op) in ops.iter().enumerate() {
            if let Some((guard, values)) = partial_load(listing, op) {
                let users = users(listing, &ops[index + 1..], guard, values);
                guards.extend(users.into_iter().map(|user| (user, guard)));
            }
        }
    }
    for site in sites.iter_mut().filter(|it| it.conditions.len() < MOST_PREDICATES) {
        site.conditions.extend(guards.get(&site.op));
    }
}

/// The guard of a load, and those of its results that are undefined where that is false.
fn partial_load(listing: &Listing, op: Op) -> Option<(Predicate, HashSet<Value>)> {
    let function = listing.function;
    let guard = function.guard(op).filter(|_| function.accesses_memory(op))?;
    let keeps_first_value = |&result: &Value| {
        let kept = function.register_holding(result).and_then(|it| function.input_in(op, it));
        kept.is_some_and(|it| {
            function.definition(it).is_none() && function.join_block(it).is_none()
        })
    };
    let values: HashSet<_> = function.results(op).into_iter().filter(keeps_first_value).collect();
    // A kernel starts with nothing in its registers, but a callee has its caller's values.
    let is_in_kernel = || function.is_kernel() && listing.dominates(0, listing.before(op).block);
    (!values.is_empty() && is_in_kernel()).then_some((guard, values))
}

/// Those of `ops` that compute from `values` in the same thread, while `guard` is unchanged. A shuffle
/// or a choice may give a thread a real value, so neither is followed.
fn users(listing: &Listing, ops: &[Op], guard: Predicate, mut values: HashSet<Value>) -> Vec<Op> {
    use Operation::*;
    let (function, mut users) = (listing.function, Vec::new());
    for &op in ops.iter().take_while(|&&op| !listing.writes(op).contains(&guard.register)) {
        let Some(arithmetic) = listing.arithmetic(op) else { continue };
        let mut inputs =
            arithmetic.inputs.iter().filter_map(|it| function.input_in(op, it.register));
        if matches!(arithmetic.operation, Exact | Rounds | Reciprocal | Exponential)
            && inputs.any(|it| values.contains(&it))
        {
            users.push(op);
            if function.guard(op).is_none() {
                values.extend(function.results(op));
            }
        }
    }
    users
}
