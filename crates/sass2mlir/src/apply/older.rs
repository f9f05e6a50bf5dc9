//! Cubins for an older target, which a config leaves out and a GPU that it names would still load.

use std::iter;

use sass_container::{FatbinId, Found, ImageKind, Label, Location, Selection};
use sass_rewrite::{Pipeline, Selector};

/// What tells which GPUs load a cubin of the input.
pub struct Candidate {
    location: Location,
    fatbin: Option<FatbinId>,
    label: Label,
}

impl Candidate {
    pub fn of(found: &Found) -> Option<Self> {
        let image = found.as_ref().ok().filter(|it| it.kind == ImageKind::Cubin)?;
        let sm = image.target().filter(|sm| sm.is_known())?;
        let label = Label { kind: image.kind, sm, is_relocatable: false };
        Some(Self { location: image.location.clone(), fatbin: image.fatbin, label })
    }
}

/// A warning for each applied pass that misses such a cubin. `cubins` are in the order of the input.
pub fn warnings(cubins: &[Candidate], pipeline: &Pipeline) -> Vec<String> {
    let warning = |Selector { name, targets, .. }| {
        // A pass may be listed once for each architecture.
        let is_covered =
            |sm| pipeline.applied().any(|it| it.name == name && it.targets.matches(sm));
        let mut modules = cubins.chunk_by(|a, b| a.fatbin.is_some() && a.fatbin == b.fatbin);
        modules.find_map(|module| {
            let labels = Vec::from_iter(module.iter().map(|it| it.label));
            targets.gpus().iter().find_map(|&gpu| {
                let mut loaded = iter::zip(module, Selection::Gpu(gpu).among(&labels));
                let (missed, _) = loaded.find(|&(it, is_loaded)| is_loaded && !is_covered(it.label.sm))?;
                let (place, sm) = (&missed.location, missed.label.sm);
                Some(format!(
                    "{place} is copied as it is, and an {gpu} GPU loads it; add {sm} to the `sm` of {name}"
                ))
            })
        })
    };
    pipeline.applied().filter_map(warning).collect()
}
