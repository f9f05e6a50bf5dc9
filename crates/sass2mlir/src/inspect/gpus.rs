//! Tallies how one GPU runs each module of a package.

use std::collections::{BTreeMap, BTreeSet};

use sass_common::Sm;
use sass_container::{ImageKind, Label, Selection};

use super::{Gpu, Lacking, Modules, Runs, Surveyed};

pub struct Tally {
    pub gpu: Sm,
    modules: Modules,
    cubins: BTreeSet<Sm>,
    compiles: BTreeSet<Sm>,
    lacking: BTreeMap<String, (usize, BTreeSet<Sm>)>,
}

impl Tally {
    pub fn new(gpu: Sm) -> Self {
        let (modules, cubins, compiles, lacking) = Default::default();
        Self { gpu: Sm::new(gpu.number), modules, cubins, compiles, lacking }
    }

    /// Counts the images of one fatbin, or one lone image. Gives for each whether the GPU may load it.
    pub fn add(&mut self, module: &[Surveyed]) -> Vec<bool> {
        let label = |it: &Surveyed| Label {
            kind: it.kind,
            sm: it.sm.unwrap_or(Sm::new(0)),
            is_relocatable: false,
        };
        let labels: Vec<_> = module.iter().map(label).collect();
        let is_loaded = Selection::Gpu(self.gpu).among(&labels);
        let mut cubins = module.iter().filter(|it| it.kind == ImageKind::Cubin).peekable();
        // Any PTX beside cubins with no function has none either.
        if cubins.peek().is_some() && cubins.all(|it| it.is_empty) {
            return is_loaded;
        }
        let loaded = labels
            .iter()
            .zip(&is_loaded)
            .filter(|&(it, &is_loaded)| is_loaded && it.is_sure_on(self.gpu));
        let (cubins, others): (Vec<&Label>, Vec<_>) =
            loaded.map(|it| it.0).partition(|it| it.kind == ImageKind::Cubin);
        if !cubins.is_empty() {
            self.modules.native += 1;
            self.cubins.extend(cubins.iter().map(|it| it.sm));
        } else if !others.is_empty() {
            self.modules.ptx += 1;
            self.compiles.extend(others.iter().map(|it| it.sm));
        } else if is_loaded.contains(&true) {
            self.modules.perhaps += 1;
        } else {
            self.modules.no += 1;
            let (count, targets) =
                self.lacking.entry(module[0].location.holder().to_string()).or_default();
            *count += 1;
            targets.extend(module.iter().filter_map(|it| it.sm));
        }
        is_loaded
    }

    pub fn finish(self) -> Gpu {
        let runs = match self.modules {
            Modules { no: 0, perhaps: 0, ptx: 0, .. } => Runs::Native,
            Modules { no: 0, perhaps: 0, .. } => Runs::Ptx,
            Modules { no: 0, .. } => Runs::Perhaps,
            Modules { native: 0, ptx: 0, perhaps: 0, .. } => Runs::No,
            _ => Runs::Partly,
        };
        let lacking = self.lacking.into_iter();
        let lacking = lacking.map(|(path, (modules, targets))| Lacking {
            path,
            modules,
            targets: Vec::from_iter(targets),
        });
        Gpu {
            gpu: self.gpu,
            runs,
            modules: self.modules,
            cubins: Vec::from_iter(self.cubins),
            compiles: Vec::from_iter(self.compiles),
            lacking: lacking.collect(),
        }
    }
}
