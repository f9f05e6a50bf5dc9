//! Which images a user or a GPU wants.

use sass_common::{Sm, SmGlobs, Variant};
use sass_cubin::Cubin;

use crate::{Image, ImageKind};

/// Which images a walk hands over. The others are not unpacked.
#[derive(Clone, Debug, Default)]
pub enum Selection {
    /// Every image.
    #[default]
    All,
    /// Those for these targets, and those that name none.
    Targets(SmGlobs),
    /// Those that this GPU would load.
    Gpu(Sm),
}

/// What a fatbin says about one of its entries.
pub(crate) type Label = (ImageKind, Sm);

impl Selection {
    /// For each entry of a fatbin, whether it is selected.
    pub(crate) fn among(&self, labels: &[Label]) -> Vec<bool> {
        match self {
            Self::Gpu(gpu) => loaded_by(*gpu, labels),
            _ => labels.iter().map(|&label| self.admits(label)).collect(),
        }
    }

    /// Whether an image that is in no fatbin is selected.
    pub(crate) fn admits_lone(&self, image: &Image) -> bool {
        let Some(sm) = image.sm else { return true };
        let admits = |sm| self.admits((image.kind, sm));
        let letters = [Variant::Base, Variant::Family, Variant::Specific];
        if image.kind != ImageKind::Cubin
            || letters.iter().all(|&letter| admits(sm.with(letter)) == admits(sm))
        {
            return admits(sm);
        }
        // The letter decides, and only the whole cubin tells it. What is wrong with it shows later.
        let exact = image.load().ok().and_then(|bytes| Some(Cubin::parse(&bytes).ok()?.sm()));
        exact.is_none_or(admits)
    }

    fn admits(&self, label: Label) -> bool {
        match self {
            Self::All => true,
            Self::Targets(globs) => globs.matches(label.1),
            Self::Gpu(gpu) => can_run(*gpu, label),
        }
    }
}

fn can_run(gpu: Sm, (kind, sm): Label) -> bool {
    let same_family = sm.number / 10 == gpu.number / 10;
    match (kind, sm.variant) {
        (ImageKind::Unknown(_), _) => true,
        (_, Variant::Specific) => sm.number == gpu.number,
        (ImageKind::Cubin, _) | (_, Variant::Family) => same_family && sm.number <= gpu.number,
        (_, Variant::Base) => sm.number <= gpu.number,
    }
}

/// The driver takes the newest cubin that runs, and failing that compiles the newest IR. Where we
/// cannot tell which of several it takes, all count.
pub(crate) fn loaded_by(gpu: Sm, labels: &[Label]) -> Vec<bool> {
    let newest = |kind| {
        let running = labels.iter().filter(|label| label.0 == kind && can_run(gpu, **label));
        running.map(|(_, sm)| sm.number).max()
    };
    let kinds = [ImageKind::Cubin, ImageKind::Ptx, ImageKind::LtoIr, ImageKind::TileIr];
    let newest = kinds.map(|kind| (kind, newest(kind)));
    let candidates = if newest[0].1.is_some() { &newest[..1] } else { &newest[1..] };
    let is_loaded = |&(kind, sm): &Label| {
        matches!(kind, ImageKind::Unknown(_))
            || can_run(gpu, (kind, sm)) && candidates.contains(&(kind, Some(sm.number)))
    };
    labels.iter().map(is_loaded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_loads_its_newest_cubin_or_else_the_newest_ir() {
        let held = "c80 c86 c90 c90a c100f c120a p75 p90 p100a p100f";
        let labels: Vec<Label> = held
            .split(' ')
            .map(|name| {
                let kind = if name.starts_with('c') { ImageKind::Cubin } else { ImageKind::Ptx };
                (kind, name[1..].parse().unwrap())
            })
            .collect();
        for (gpu, expected) in [
            (70, ""),
            (75, "p75"),
            (80, "c80"),
            (89, "c86"),
            (90, "c90 c90a"),
            (103, "c100f"),
            (110, "p90"),
            (120, "c120a"),
            (121, "p90"),
        ] {
            let chosen = held.split(' ').zip(loaded_by(Sm::new(gpu), &labels));
            let names: Vec<_> = chosen.filter(|(_, loaded)| *loaded).map(|it| it.0).collect();
            assert_eq!(names.join(" "), expected, "sm_{gpu}");
        }
    }
}
