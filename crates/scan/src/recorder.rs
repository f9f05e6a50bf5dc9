//! Accounts for everything that was examined.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use sass_common::Sm;
use sass_container::{FatbinId, ImageKind, Label, Location, Problem, Selection};
use sass_signatures::Level;
use serde::Serialize;

use crate::{
    AllowList, Examined, Finding, ImageReport, Input, Overview, Setup, Sha256, Summary, Unjudged,
    UnjudgedKind,
    allow::Usage,
    survey::{ExaminedCode, ExaminedFile, Identity, Outcome, Subject},
};

/// One thing that a scan has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// A finding, allowed or not, in the image at a location.
    Finding(Location, Box<Finding>),
    /// Something that cannot be called clean, allowed or not.
    Unanalysed(Location, Unanalysed),
}

impl Record {
    /// Where it is.
    pub fn location(&self) -> &Location {
        let (Self::Finding(location, _) | Self::Unanalysed(location, _)) = self;
        location
    }
}

/// Code, or a place that may hold some, that was not analysed to its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unanalysed {
    /// One of [`KINDS`](Self::KINDS).
    pub kind: &'static str,
    /// Its target, where it names one.
    pub sm: Option<Sm>,
    /// Why.
    pub reason: String,
    /// Where in it, if only some functions are concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What an allow-list calls it, unless its bytes could not be read.
    pub sha256: Option<Sha256>,
    /// Why an allow-list accepts it, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_because: Option<String>,
    /// Whether the system failed us, so that another run may do better.
    #[serde(skip)]
    pub is_error: bool,
}

impl Unanalysed {
    /// What it may be.
    pub const KINDS: [&str; 5] = ["cubin", "ptx", "lto-ir", "tile-ir", "file"];

    fn kind_of(image: Option<ImageKind>) -> &'static str {
        let [cubin, ptx, lto_ir, tile_ir, file] = Self::KINDS;
        match image {
            Some(ImageKind::Cubin) => cubin,
            Some(ImageKind::Ptx) => ptx,
            Some(ImageKind::LtoIr) => lto_ir,
            Some(ImageKind::TileIr) => tile_ir,
            _ => file,
        }
    }
}

/// Turns what was examined into records and counts. It must get things in the order of the walk.
#[derive(Debug)]
pub struct Recorder<'a> {
    gpus: Vec<Sm>,
    strict: bool,
    usage: Usage<'a>,
    inputs: Vec<Input>,
    /// Where each file on disk is among the inputs.
    input_indices: HashMap<PathBuf, usize>,
    unjudged: BTreeMap<UnjudgedKind, Vec<String>>,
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

impl<'a> Recorder<'a> {
    /// A recorder that lists the IR beside a cubin where one of `gpus` would have to use it, and if
    /// `strict` wherever it is.
    pub fn new(gpus: Vec<Sm>, strict: bool, allowed: &'a AllowList) -> Self {
        Self {
            gpus,
            strict,
            usage: Usage::new(allowed),
            inputs: Vec::new(),
            input_indices: HashMap::new(),
            unjudged: BTreeMap::new(),
            seen: HashSet::new(),
            fatbin: OpenFatbin::default(),
        }
    }

    /// Takes in the next thing, and returns the records that are now certain.
    pub fn add(&mut self, Examined { location, subject }: Examined) -> Vec<Record> {
        let records = match subject {
            Subject::File(file) => self.add_file(location, file),
            Subject::Code(code) => self.add_code(location, code),
        };
        self.counted(records)
    }

    /// The last records, and the overview. `named` are the paths that the user gave.
    pub fn finish<'p>(
        mut self,
        setup: Setup,
        named: impl Iterator<Item = &'p Path>,
    ) -> (Vec<Record>, Overview) {
        let records = self.close_fatbin();
        let records = self.counted(records);
        for &index in named.filter_map(|path| self.input_indices.get(path)) {
            self.inputs[index].is_named = true;
        }
        let mut summary = Summary::default();
        self.inputs.iter().for_each(|input| summary += input.summary);
        let unjudged = self.unjudged.into_iter().map(|(kind, paths)| Unjudged { kind, paths });
        let (unjudged, unused_allow) = (unjudged.collect(), self.usage.unused());
        (records, Overview { setup, inputs: self.inputs, unjudged, unused_allow, summary })
    }

    fn add_file(&mut self, location: Location, file: ExaminedFile) -> Vec<Record> {
        let input = self.input(&location);
        if let Some((size, sha256)) = file.on_disk {
            (input.size, input.sha256) = (Some(size), Some(sha256));
        }
        if let Some(kind) = file.unjudged {
            input.summary.unjudged += 1;
            self.unjudged.entry(kind).or_default().push(location.to_string());
        }
        Vec::new()
    }

    fn add_code(&mut self, location: Location, code: ExaminedCode) -> Vec<Record> {
        let ExaminedCode { fatbin, kind, sm, sha256, outcome } = code;
        let mut records = Vec::new();
        if fatbin.is_none() || fatbin != self.fatbin.id {
            records = self.close_fatbin();
            self.fatbin.id = fatbin;
        }
        let unanalysed = |reason| Unanalysed {
            kind: Unanalysed::kind_of(kind),
            sm,
            reason,
            detail: None,
            sha256,
            allowed_because: None,
            is_error: false,
        };
        let label = kind.zip(sm).map(|(kind, sm)| Label { kind, sm, is_relocatable: false });
        match outcome {
            Outcome::Scanned(_, report) if report.is_cleared_ptx => {
                self.input(&location).summary.cleared_ptx += 1;
            }
            Outcome::Scanned(identity, report) => {
                if report.functions > 0 || report.unanalysed.is_none() {
                    self.count_image(&location, identity, &report);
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
        records
    }

    /// The input that holds `location`.
    fn input(&mut self, location: &Location) -> &mut Input {
        let path = location.file();
        if !self.input_indices.contains_key(path) {
            self.input_indices.insert(path.into(), self.inputs.len());
            self.inputs.push(Input { path: path.into(), ..Input::default() });
        }
        &mut self.inputs[self.input_indices[path]]
    }

    fn count_image(&mut self, at: &Location, identity: Option<Identity>, report: &ImageReport) {
        let is_copy = identity.is_some_and(|it| !self.seen.insert(it));
        let summary = &mut self.input(at).summary;
        summary.images += 1;
        summary.functions += report.functions;
        summary.duplicates += usize::from(is_copy);
    }

    fn close_fatbin(&mut self) -> Vec<Record> {
        let OpenFatbin { labels, mut not_compiled, .. } = std::mem::take(&mut self.fatbin);
        let has_cubin = labels.iter().any(|label| label.kind == ImageKind::Cubin);
        if has_cubin && !self.strict && !not_compiled.is_empty() {
            let loaded = Selection::Gpus(self.gpus.clone()).among(&labels);
            let is_unused = |index: Option<usize>| index.is_some_and(|index| !loaded[index]);
            for (_, unused) in not_compiled.extract_if(.., |(index, _)| is_unused(*index)) {
                self.input(unused.location()).summary.ir_beside_cubins += 1;
            }
        }
        not_compiled.into_iter().map(|(_, record)| record).collect()
    }

    fn counted(&mut self, mut records: Vec<Record>) -> Vec<Record> {
        for record in &mut records {
            self.usage.apply(record);
            let summary = &mut self.input(record.location()).summary;
            match record {
                Record::Finding(_, it) if it.allowed_because.is_some() => summary.allowed += 1,
                Record::Finding(_, it) if it.level == Level::Match => summary.matches += 1,
                Record::Finding(..) => summary.suspects += 1,
                Record::Unanalysed(_, gap) if gap.allowed_because.is_some() => {
                    summary.allowed_unanalysed += 1;
                }
                Record::Unanalysed(_, gap) => {
                    summary.unanalysed += 1;
                    summary.errors += usize::from(gap.is_error);
                }
            }
        }
        records
    }
}
