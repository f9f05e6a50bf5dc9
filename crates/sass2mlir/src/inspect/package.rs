//! Sums up the images of a package as they arrive.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::Arc,
};

use rayon::prelude::*;
use sass_common::{Sm, family};
use sass_container::ImageKind;
use sass_cubin::Toolkit;
use sass_diff::Digest;

use super::{
    Builder, Duplicate, Entry, Family, Function, Inspection, Launch, Occupancy, Options, Skipped,
    Summary, Surveyed, Target, gpus::Tally,
};
use crate::Status;

const VERSION: u32 = 1;

/// For each distinct function, its size and the name of each copy.
type Copies = HashMap<(Sm, Digest), (u64, Vec<Arc<str>>)>;

#[derive(Default)]
pub struct Package {
    launch: Launch,
    gpus: Vec<Tally>,
    /// The images of the fatbin that is arriving.
    module: Vec<Surveyed>,
    targets: BTreeMap<(ImageKind, Option<Sm>), Target>,
    toolkits: BTreeMap<Option<Toolkit>, usize>,
    /// The number of functions of each name, and their size.
    names: HashMap<Arc<str>, (usize, u64)>,
    copies: Copies,
    functions: Vec<Function>,
}

impl Package {
    pub fn new(options: &Options) -> Self {
        let gpus = options.gpus.iter().copied().map(Tally::new).collect();
        Self { launch: options.launch, gpus, ..Self::default() }
    }

    pub fn add(&mut self, image: Surveyed) {
        if self
            .module
            .last()
            .is_some_and(|last| last.fatbin.is_none() || last.fatbin != image.fatbin)
        {
            self.close_module();
        }
        let Surveyed { kind, sm, .. } = image;
        let blank = Target { kind: kind.name(), sm, images: 0, kernels: 0, bytes: 0 };
        let target = self.targets.entry((kind, sm)).or_insert(blank);
        target.images += 1;
        target.kernels += image.functions.iter().filter(|it| it.function.is_kernel()).count();
        target.bytes += image.bytes;
        if kind == ImageKind::Cubin {
            *self.toolkits.entry(image.toolkit).or_default() += 1;
        }
        image.functions.iter().for_each(|entry| self.count(entry));
        self.module.push(image);
    }

    fn count(&mut self, Entry { function, identity, .. }: &Entry) {
        let known = self.names.get_key_value(&*function.function).map(|(name, _)| name.clone());
        let (name, size) =
            (known.unwrap_or_else(|| function.function.as_str().into()), function.resources.bytes);
        let (count, bytes) = self.names.entry(name.clone()).or_default();
        (*count, *bytes) = (*count + 1, *bytes + size);
        self.copies.entry((function.sm, *identity)).or_insert((size, Vec::new())).1.push(name);
    }

    /// Only the whole of a fatbin shows which of its images a GPU takes.
    fn close_module(&mut self) {
        let module = mem::take(&mut self.module);
        let loads: Vec<_> = self.gpus.iter_mut().map(|it| (it.gpu, it.add(&module))).collect();
        for (index, image) in module.into_iter().enumerate() {
            let asked = loads.iter().find(|(_, is_loaded)| is_loaded[index]).map(|&(gpu, _)| gpu);
            let Some(gpu) = asked.or(image.sm.filter(|_| loads.is_empty())) else { continue };
            for Entry { function, .. } in image.functions.into_iter().filter(|it| it.is_selected) {
                let occupancy =
                    function.resources.demand(self.launch).and_then(|it| Occupancy::new(gpu, it));
                self.functions.push(Function { occupancy, ..function });
            }
        }
    }

    pub fn finish(mut self, status: Status, skipped: Vec<Skipped>) -> Inspection {
        self.close_module();
        let (targets, duplicates) =
            (Vec::from_iter(self.targets.into_values()), duplicates(self.copies));
        let families = families(self.names);
        let summary = Summary {
            images: targets.iter().map(|it| it.images).sum(),
            bytes: targets.iter().map(|it| it.bytes).sum(),
            kernels: targets.iter().map(|it| it.kernels).sum(),
            functions: families.iter().map(|it| it.functions).sum(),
            code_bytes: families.iter().map(|it| it.bytes).sum(),
            wasted_bytes: duplicates.iter().map(|it| it.wasted_bytes).sum(),
        };
        let builder = |(toolkit, cubins): (Option<Toolkit>, _)| Builder {
            release: toolkit.map(|it| it.to_string()),
            cubins,
        };
        Inspection {
            version: VERSION,
            summary,
            targets,
            toolkits: self.toolkits.into_iter().map(builder).collect(),
            gpus: self.gpus.into_iter().map(Tally::finish).collect(),
            families,
            duplicates,
            functions: self.functions,
            skipped,
            status,
        }
    }
}

fn families(names: HashMap<Arc<str>, (usize, u64)>) -> Vec<Family> {
    let named: Vec<_> =
        names.into_par_iter().map(|(name, figures)| (family(&name), figures)).collect();
    let mut sums = BTreeMap::<_, (usize, u64)>::new();
    for (family, (count, bytes)) in named {
        let sum = sums.entry(family).or_default();
        *sum = (sum.0 + count, sum.1 + bytes);
    }
    let mut families: Vec<_> = sums
        .into_iter()
        .map(|(family, (functions, bytes))| Family { family, functions, bytes })
        .collect();
    families.sort_by_key(|it| Reverse(it.bytes));
    families
}

fn duplicates(copies: Copies) -> Vec<Duplicate> {
    let repeated = copies.into_iter().filter(|(_, (_, names))| names.len() > 1);
    let mut duplicates = Vec::from_iter(repeated.map(|((sm, _), (bytes, names))| Duplicate {
        sm,
        copies: names.len(),
        wasted_bytes: bytes * (names.len() as u64 - 1),
        functions: BTreeSet::from_iter(names).iter().map(|name| name.to_string()).collect(),
    }));
    duplicates.sort_by(|a, b| {
        (b.wasted_bytes, a.sm, &a.functions, a.copies).cmp(&(
            a.wasted_bytes,
            b.sm,
            &b.functions,
            b.copies,
        ))
    });
    duplicates
}
