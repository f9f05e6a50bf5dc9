//! Has the independent checker look at finished code.

use std::collections::HashSet;

use sass_cubin::{Cubin, Function};
use sass_hazards::Hazard;
use sass_ir::Patch;
use sass_isa::Table;

/// The first hazard that `patch` has brought into `source`, as it now stands in `patched`.
///
/// The checker knows only what compilers were seen to emit, so it may also object to code that came
/// so from a compiler. That is not held against the patch.
pub fn new_hazard(
    table: &Table,
    source: Function,
    patch: &Patch,
    patched: &Cubin,
) -> Option<Hazard> {
    let check = |function| sass_hazards::check(&sass_load::function(function, table), patched.sm());
    let found = check(patched.function(source.index())?);
    if found.is_empty() {
        return None;
    }
    let follow = |old: Hazard| (patch.follow(old.earlier), patch.follow(old.later));
    let inherited: HashSet<_> = check(source).into_iter().map(follow).collect();
    found.into_iter().find(|it| !inherited.contains(&(Some(it.earlier), Some(it.later))))
}
