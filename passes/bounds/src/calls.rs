//! What the pass needs to know of calls.

use sass_pass_sdk::{Function, Op, Place};

pub fn is_call(function: &Function, op: Op) -> bool {
    function.mnemonic(op) == "CALL"
}

/// Whether `call` goes to another function, and so keeps to the calling convention.
pub fn leaves_section(function: &Function, call: Op) -> bool {
    function.has_modifier(call, "ABS")
}

/// The place that control reaches from `op` and in no other way.
pub fn place_after(function: &Function, op: Op) -> Option<Place> {
    if !is_call(function, op) {
        return Some(Place::After(op));
    }
    let [next] = function.successors(function.block_of(op))[..] else { return None };
    let ways = function.blocks().into_iter().filter(|&it| function.successors(it).contains(&next));
    let is_only_way = ways.count() == 1 && function.guard(op).is_none();
    function.ops(next).first().copied().filter(|_| is_only_way).map(Place::Before)
}
