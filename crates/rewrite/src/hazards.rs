//! Has the independent checker look at finished code.

use std::{collections::HashMap, mem::discriminant};

use sass_cubin::{Cubin, Function};
use sass_ir::Patch;
use sass_isa::Table;
use sass_verify::{Cause, Hazard};

/// The hazards of a patched function that its original did not have.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct NewHazards {
    /// Lost values first, and each kind in the order of the later instructions.
    pub hazards: Vec<Hazard>,
    /// Whether the original could not be checked, so that it may have had any of them.
    pub is_original_unreadable: bool,
}

/// The hazards that `patch` has brought into `source`, as it now stands in `patched`.
///
/// The compiler knows more than the checker's tables, so the checker may object to its code too.
/// That is not held against the patch, unless the patch makes it worse.
pub fn new_hazards(table: &Table, source: Function, patch: &Patch, patched: &Cubin) -> NewHazards {
    let (sm, is_scratch) = (patched.sm(), |offset, origin| patch.is_scratch(offset, origin));
    let is_stated = |offset| patch.is_stated(offset);
    let check = |it| {
        sass_verify::check_rewritten(&sass_load::function(it, table), sm, is_scratch, is_stated)
    };
    let mut hazards = patched.function(source.index()).map(check).unwrap_or_default();
    if hazards.is_empty() {
        return NewHazards::default();
    }
    let old = sass_verify::check_as_stated(&sass_load::function(source, table), sm);
    let is_original_unreadable = old.iter().any(|it| it.cause == Cause::NotUnderstood);
    let follow = |Hazard { earlier, later, cause, .. }| {
        Some(((patch.follow(earlier)?, patch.follow(later)?, discriminant(&cause)), cause))
    };
    let inherited: HashMap<_, _> = old.into_iter().filter_map(follow).collect();
    hazards.retain(|new| {
        let old = inherited.get(&(new.earlier, new.later, discriminant(&new.cause)));
        old.is_none_or(|&old| is_worse(new, old, patch))
    });
    NewHazards { hazards, is_original_unreadable }
}

/// `old` is the cause of the same kind that the two instructions of `new` had in the original.
fn is_worse(new: &Hazard, old: Cause, patch: &Patch) -> bool {
    match (new.cause, old) {
        // The compiler's distance says nothing of other operands than its own.
        (Cause::TooClose { cycles, .. }, Cause::TooClose { cycles: before, .. }) => {
            cycles < before || !patch.is_same(new.earlier) || !patch.is_same(new.later)
        }
        (cause, _) => matches!(cause, Cause::Overwritten(_) | Cause::NoLatencies(_)),
    }
}
