//! Has the independent checker look at finished code.

use std::collections::HashMap;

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
/// The checker knows only what compilers were seen to emit, so it may also object to code that came
/// so from a compiler. That is not held against the patch, unless the patch makes it worse.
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
    let old = sass_verify::check(&sass_load::function(source, table), sm);
    let is_original_unreadable = old.iter().any(|it| it.cause == Cause::NotUnderstood);
    let follow = |it: Hazard| ((patch.follow(it.earlier), patch.follow(it.later)), it.cause);
    let inherited: HashMap<_, _> = old.into_iter().map(follow).collect();
    hazards.retain(|new| {
        let old = inherited.get(&(Some(new.earlier), Some(new.later)));
        old.is_none_or(|&old| is_worse(new.cause, old))
    });
    NewHazards { hazards, is_original_unreadable }
}

fn is_worse(new: Cause, old: Cause) -> bool {
    match (new, old) {
        (Cause::TooClose { cycles: new, .. }, Cause::TooClose { cycles: old, .. }) => new < old,
        (Cause::NoWait(_), old) => !matches!(old, Cause::NoWait(_)),
        (Cause::Overwritten(_) | Cause::NoLatencies(_), _) => true,
        _ => false,
    }
}
