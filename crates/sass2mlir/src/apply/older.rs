//! Cubins for an older target, which a config leaves out and a GPU that it names would still load.

use sass_common::Sm;
use sass_container::{Found, ImageKind, Problem, Selection, Walk};
use sass_rewrite::{Pipeline, Selector};

use crate::{Inputs, Result, Session};

/// A warning for each applied pass that misses such a cubin of `inputs`.
pub fn warnings(
    inputs: &Inputs,
    walk: &Walk,
    pipeline: &Pipeline,
    session: &Session,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for Selector { name, targets, .. } in pipeline.applied() {
        // A pass may be listed once for each architecture.
        let is_covered =
            |sm| pipeline.applied().any(|it| it.name == name && it.targets.matches(sm));
        let gpus = targets.gpus();
        let loader_of = |sm: Sm| {
            let loads = |&&gpu: &&Sm| Selection::Gpu(gpu).admits_target(ImageKind::Cubin, sm);
            gpus.iter().find(loads).filter(|_| !is_covered(sm))
        };
        // This takes another walk, which most configs can do without.
        if Sm::known().all(|sm| loader_of(sm).is_none()) {
            continue;
        }
        let describe = |found: Found| {
            let image = found.ok().filter(|it| it.problem() == Some(&Problem::Unselected))?;
            let sm = image.sm.filter(|_| image.kind == ImageKind::Cubin)?;
            let (place, gpu) = (&image.location, loader_of(sm)?);
            Some(format!(
                "{place} is copied as it is, and an {gpu} GPU loads it; add {sm} to the `sm` of {name}"
            ))
        };
        let (mut walk, mut first) = (walk.clone(), None);
        walk.selection = Selection::Targets(targets.clone());
        inputs.run(&walk, gpus.to_vec(), session, describe, |warning| {
            first = first.take().or(warning);
            Ok(())
        })?;
        warnings.extend(first);
    }
    Ok(warnings)
}
