//! Which images a user or a GPU wants.

use sass_common::{Sm, SmGlobs, Variant};

use crate::{Image, ImageKind, Problem};

/// Which images a walk hands over. The others are not unpacked.
///
/// An image of unknown kind or target is always selected, since nothing shows that it is unwanted.
/// An image is handed over with [`Problem::Unselected`] where nothing of its module is selected,
/// or where a GPU of the selected targets would load it.
#[derive(Clone, Debug, Default)]
pub enum Selection {
    /// Every image.
    #[default]
    All,
    /// Those for these targets.
    Targets(SmGlobs),
    /// Those that this GPU would load.
    Gpu(Sm),
    /// Those that one of these GPUs would load.
    Gpus(Vec<Sm>),
}

/// What a fatbin says about one of its entries.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// The form of its code.
    pub kind: ImageKind,
    /// Its target.
    pub sm: Sm,
    /// Whether it is PTX for a linker, which neither replaces another entry nor is replaced by one.
    pub is_relocatable: bool,
}

impl Label {
    /// Whether NVIDIA promises that `gpu` can use the entry. A [`Selection`] also takes what it might use.
    pub fn is_sure_on(&self, gpu: Sm) -> bool {
        runs(gpu, self.kind, self.sm) == Runs::Yes
    }
}

impl Selection {
    /// For each entry of a fatbin, whether it is selected.
    pub fn among(&self, labels: &[Label]) -> Vec<bool> {
        match self {
            Self::Gpu(gpu) => loaded_by(*gpu, labels),
            Self::Gpus(gpus) => {
                let loaded: Vec<_> = gpus.iter().map(|&gpu| loaded_by(gpu, labels)).collect();
                (0..labels.len()).map(|index| loaded.iter().any(|by_gpu| by_gpu[index])).collect()
            }
            _ => labels.iter().map(|label| self.admits_target(label.kind, label.sm)).collect(),
        }
    }

    /// The index of each entry of a fatbin that a walk hands over, and whether it is selected.
    pub(crate) fn apply_to_entries(&self, labels: &[Label]) -> Vec<(usize, bool)> {
        let selected = self.among(labels);
        let gpus = if let Self::Targets(globs) = self { globs.gpus() } else { &[] };
        let loaded: Vec<_> = gpus.iter().map(|&gpu| loaded_by(gpu, labels)).collect();
        let is_all_omitted = !selected.contains(&true);
        let is_handed_over = |&(index, is_selected): &(usize, bool)| {
            is_selected || is_all_omitted || loaded.iter().any(|by_gpu| by_gpu[index])
        };
        selected.into_iter().enumerate().filter(is_handed_over).collect()
    }

    /// An image that is in no fatbin, as a walk hands it over.
    pub(crate) fn apply_to_lone(&self, image: Image) -> Image {
        let Some(sm) = image.sm else { return image };
        let admits = |sm| self.admits_target(image.kind, sm);
        // To learn a cubin's letter takes unpacking it, so that is done only where it decides.
        let letter_decides = sm.variants().any(|other| admits(other) != admits(sm));
        let sm = letter_decides.then(|| image.target()).flatten().unwrap_or(sm);
        let payload = if admits(sm) { image.payload } else { Err(Problem::Unselected) };
        Image { sm: Some(sm), payload, ..image }
    }

    /// Whether an image of this kind and target is selected if its module has no other.
    pub fn admits_target(&self, kind: ImageKind, sm: Sm) -> bool {
        match self {
            Self::All => true,
            Self::Targets(globs) => is_unknown(kind, sm) || globs.matches(sm),
            Self::Gpu(gpu) => runs(*gpu, kind, sm) != Runs::No,
            Self::Gpus(gpus) => gpus.iter().any(|&gpu| runs(gpu, kind, sm) != Runs::No),
        }
    }

    /// Whether the selection is about `gpu`.
    pub fn names(&self, gpu: Sm) -> bool {
        match self {
            Self::All => true,
            Self::Targets(globs) => globs.names(gpu),
            Self::Gpu(own) => own.renamed().number == gpu.renamed().number,
            Self::Gpus(gpus) => gpus.iter().any(|&own| Self::Gpu(own).names(gpu)),
        }
    }
}

fn is_unknown(kind: ImageKind, sm: Sm) -> bool {
    matches!(kind, ImageKind::Unknown(_)) || !sm.is_known()
}

/// Whether a GPU can use an image.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Runs {
    No,
    Perhaps,
    Yes,
}

/// The rules of CUDA's programming guide.
fn runs(gpu: Sm, kind: ImageKind, target: Sm) -> Runs {
    let (own, other) = (gpu.renamed().number, target.renamed().number);
    let is_older_in_family = other < own && other / 10 == own / 10;
    match (kind, target.variant) {
        _ if own == other && !matches!(kind, ImageKind::Unknown(_)) => Runs::Yes,
        _ if is_unknown(kind, target) => Runs::Perhaps,
        (_, Variant::Specific) => Runs::No,
        (ImageKind::Cubin, _) if target.is_tegra() || !is_older_in_family => Runs::No,
        // The guide promises a Tegra no cubin but its own, and yet Orins are said to run sm_80's.
        (ImageKind::Cubin, _) if gpu.is_tegra() => Runs::Perhaps,
        _ if is_older_in_family => Runs::Yes,
        (_, Variant::Base) if other < own => Runs::Yes,
        // A driver that knows sm_110 by its former name takes it to be older than sm_103.
        (_, Variant::Base) if target.number < gpu.number => Runs::Perhaps,
        _ => Runs::No,
    }
}

/// The driver takes the newest cubin that runs, and failing that compiles the newest IR. Where we
/// cannot tell which of several it takes, all count.
pub(crate) fn loaded_by(gpu: Sm, labels: &[Label]) -> Vec<bool> {
    let newest = |kind| {
        let rivals = labels.iter().filter(|it| it.kind == kind && !it.is_relocatable);
        let certain = rivals.filter(|it| runs(gpu, kind, it.sm) == Runs::Yes);
        certain.map(|it| it.sm.renamed().number).max()
    };
    let kinds = [ImageKind::Cubin, ImageKind::Ptx, ImageKind::LtoIr, ImageKind::TileIr];
    let newest = kinds.map(|kind| (kind, newest(kind)));
    let has_cubin = newest[0].1.is_some();
    let is_loaded = |&Label { kind, sm, is_relocatable }: &Label| {
        let is_newest = newest.iter().any(|it| it.0 == kind && it.1 <= Some(sm.renamed().number));
        let is_chosen = is_newest && (kind == ImageKind::Cubin || !has_cubin);
        runs(gpu, kind, sm) != Runs::No && (is_chosen || is_relocatable || is_unknown(kind, sm))
    };
    labels.iter().map(is_loaded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each name is a target after `c` for a cubin, `p` for PTX, `r` for relocatable PTX or `u`.
    fn selected(selection: &Selection, held: &str) -> String {
        let label = |name: &str| Label {
            kind: match &name[..1] {
                "c" => ImageKind::Cubin,
                "u" => ImageKind::Unknown(0x200),
                _ => ImageKind::Ptx,
            },
            sm: name[1..].parse().unwrap(),
            is_relocatable: name.starts_with('r'),
        };
        let chosen = selection.among(&Vec::from_iter(held.split(' ').map(label)));
        let names = held.split(' ').zip(chosen).filter(|(_, is_chosen)| *is_chosen);
        Vec::from_iter(names.map(|(name, _)| name)).join(" ")
    }

    #[test]
    fn a_gpu_loads_its_newest_cubin_or_else_the_newest_ir() {
        let usual = "c80 c86 c90 c90a c100f c120a p75 p90 p100a p100f";
        for (held, gpu, expected) in [
            (usual, 70, ""),
            (usual, 75, "p75"),
            (usual, 80, "c80"),
            (usual, 89, "c86"),
            (usual, 90, "c90 c90a"),
            (usual, 103, "c100f"),
            (usual, 110, "p90"),
            (usual, 120, "c120a"),
            (usual, 121, "p90"),
            // Tegra, and the two names of Thor.
            (usual, 87, "c80 c86 p75"),
            (usual, 101, "p90"),
            ("c80 c87 p80", 87, "c87"),
            ("c86 c87", 89, "c86"),
            ("c87 p87", 89, "p87"),
            ("c100 c101", 103, "c100"),
            ("c101a p90", 110, "c101a"),
            ("c100 c110", 101, "c110"),
            ("p100 p101", 103, "p100 p101"),
            // What a driver may not pick hides nothing else.
            ("c80 c85 u86 p0", 86, "c80 c85 u86 p0"),
            ("p80 r90 r75 r100", 90, "p80 r90 r75"),
        ] {
            assert_eq!(selected(&Selection::Gpu(Sm::new(gpu)), held), expected, "sm_{gpu}");
        }
    }

    #[test]
    fn targets_take_in_their_letters_and_all_that_is_unknown() {
        let selection = Selection::Targets(SmGlobs::new(&["sm_90"]).unwrap());
        assert_eq!(selected(&selection, "c80 c90 p90a c0 p999 u80"), "c90 p90a c0 p999 u80");
    }
}
