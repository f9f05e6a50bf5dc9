//! Accounts for everything that was examined.

use std::collections::HashSet;

use sass_common::Sm;
use sass_container::{FatbinId, ImageKind, Label, Location, Problem, Selection};
use sass_signatures::Level;
use serde::Serialize;

use crate::{
    Examined, Finding, ImageReport,
    survey::{Identity, Outcome},
};

/// One thing that a scan has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// A finding, allowed or not, in the image at a location.
    Finding(Location, Box<Finding>),
    /// Something that cannot be called clean.
    Unanalysed(Location, Unanalysed),
}

/// Code, or a place that may hold some, that was not analysed to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unanalysed {
    /// `cubin`, `ptx`, `lto-ir`, `tile-ir` or `file`.
    pub kind: &'static str,
    /// Its target, where it names one.
    pub sm: Option<Sm>,
    /// Why.
    pub reason: String,
    /// Where in it, if only some functions are concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Whether the system failed us, so that another run may do better.
    #[serde(skip)]
    pub is_error: bool,
}

/// The counts of a scan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Images that were scanned, each copy counted.
    pub images: usize,
    /// Their kernels and device functions.
    pub functions: usize,
    /// How many of those images were copies of an earlier one.
    pub duplicates: usize,
    /// Findings of level MATCH that stand.
    pub matches: usize,
    /// Findings of level SUSPECT that stand.
    pub suspects: usize,
    /// Findings that the allow-list accepts.
    pub allowed: usize,
    /// Things that were not analysed.
    pub unanalysed: usize,
    /// How many of those the system could not read.
    pub errors: usize,
    /// PTX modules whose text rules out every finding. They are not among the images.
    pub cleared_ptx: usize,
    /// LTO IR and Tile IR that is not listed, since no supported GPU would have to use it.
    pub ir_beside_cubins: usize,
}

/// Turns what was examined into records and counts. It must get things in the order of the walk.
#[derive(Debug, Default)]
pub struct Ledger {
    gpus: Vec<Sm>,
    strict: bool,
    summary: Summary,
    seen: HashSet<Identity>,
    fatbin: OpenFatbin,
}

/// The fatbin whose entries are arriving.
#[derive(Debug, Default)]
struct OpenFatbin {
    id: Option<FatbinId>,
    /// The cubins that were scanned, and the IR.
    labels: Vec<Label>,
    /// The record of each IR, after the index of its label if it names a target.
    not_compiled: Vec<(Option<usize>, Record)>,
}

impl Ledger {
    /// A ledger that lists the IR beside a cubin where one of `gpus` would have to use it, and if
    /// `strict` wherever it is.
    pub fn new(gpus: Vec<Sm>, strict: bool) -> Self {
        Self { gpus, strict, ..Self::default() }
    }

    /// Takes in the next thing, and returns the records that are now certain.
    pub fn add(&mut self, examined: Examined) -> Vec<Record> {
        let Examined { location, fatbin, kind, sm, outcome } = examined;
        let mut records = Vec::new();
        if fatbin.is_none() || fatbin != self.fatbin.id {
            records = self.close_fatbin();
            self.fatbin.id = fatbin;
        }
        let unanalysed = |reason| Unanalysed {
            kind: kind_name(kind),
            sm,
            reason,
            detail: None,
            is_error: false,
        };
        let label = kind.zip(sm).map(|(kind, sm)| Label { kind, sm, is_relocatable: false });
        match outcome {
            Outcome::Scanned(_, report) if report.is_cleared_ptx => self.summary.cleared_ptx += 1,
            Outcome::Scanned(identity, report) => {
                if report.functions > 0 || report.unanalysed.is_none() {
                    self.count_image(identity, &report);
                    self.fatbin.labels.extend(label.filter(|it| it.kind == ImageKind::Cubin));
                }
                let findings = report.findings.iter().chain(&report.allowed).cloned();
                records.extend(findings.map(|it| Record::Finding(location.clone(), it.into())));
                if let Some(reason) = report.unanalysed.clone() {
                    let (sm, detail) = (report.sm.or(sm), report.detail.clone());
                    let gap = Unanalysed { sm, detail, ..unanalysed(reason) };
                    records.push(Record::Unanalysed(location, gap));
                }
            }
            Outcome::NotCompiled => {
                let gap = unanalysed("it is not compiled to machine code yet".into());
                let index = label.map(|_| self.fatbin.labels.len());
                self.fatbin.labels.extend(label);
                self.fatbin.not_compiled.push((index, Record::Unanalysed(location, gap)));
            }
            Outcome::Unread(problem) => {
                let is_error = matches!(problem, Problem::Io(_));
                let gap = Unanalysed { is_error, ..unanalysed(problem.to_string()) };
                records.push(Record::Unanalysed(location, gap));
            }
        }
        self.counted(records)
    }

    /// The last records, and the counts.
    pub fn finish(mut self) -> (Vec<Record>, Summary) {
        let records = self.close_fatbin();
        (self.counted(records), self.summary)
    }

    fn count_image(&mut self, identity: Option<Identity>, report: &ImageReport) {
        self.summary.images += 1;
        self.summary.functions += report.functions;
        self.summary.duplicates += usize::from(identity.is_some_and(|it| !self.seen.insert(it)));
    }

    fn close_fatbin(&mut self) -> Vec<Record> {
        let OpenFatbin { labels, mut not_compiled, .. } = std::mem::take(&mut self.fatbin);
        let has_cubin = labels.iter().any(|label| label.kind == ImageKind::Cubin);
        if has_cubin && !self.strict && !not_compiled.is_empty() {
            let loaded = self.gpus.iter().map(|&gpu| Selection::Gpu(gpu).among(&labels));
            let loaded: Vec<_> = loaded.collect();
            let is_unused = |index: usize| loaded.iter().all(|by_gpu| !by_gpu[index]);
            let unused = not_compiled.extract_if(.., |(index, _)| index.is_some_and(is_unused));
            self.summary.ir_beside_cubins += unused.count();
        }
        not_compiled.into_iter().map(|(_, record)| record).collect()
    }

    fn counted(&mut self, records: Vec<Record>) -> Vec<Record> {
        let summary = &mut self.summary;
        for record in &records {
            match record {
                Record::Finding(_, it) if it.allowed_because.is_some() => summary.allowed += 1,
                Record::Finding(_, it) if it.level == Level::Match => summary.matches += 1,
                Record::Finding(..) => summary.suspects += 1,
                Record::Unanalysed(_, gap) => {
                    summary.unanalysed += 1;
                    summary.errors += usize::from(gap.is_error);
                }
            }
        }
        records
    }
}

fn kind_name(kind: Option<ImageKind>) -> &'static str {
    match kind {
        Some(ImageKind::Cubin) => "cubin",
        Some(ImageKind::Ptx) => "ptx",
        Some(ImageKind::LtoIr) => "lto-ir",
        Some(ImageKind::TileIr) => "tile-ir",
        _ => "file",
    }
}
