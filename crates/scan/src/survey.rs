//! Examines whatever a walk finds, each distinct image once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use sass_common::Sm;
use sass_container::{
    FatbinId, Image, ImageKind, Location, OpenFile, Problem, Stored, Trace, Traced, Unread,
};

use crate::{ImageReport, PtxCompiler, Scanner, Sha256, UnjudgedKind};

/// One scan of many images, shared by the threads of a walk.
pub struct Survey<'a> {
    scanner: &'a Scanner<'a>,
    gpus: &'a [Sm],
    compiler: Option<&'a PtxCompiler<'a>>,
    /// `None` where copies are not looked for.
    reports: Option<Mutex<HashMap<Identity, Arc<ImageReport>>>>,
}

/// What copies of an image have in common: the hash of its stored bytes, its kind and its target.
/// Hashing the unpacked bytes would take a third as long as unpacking them.
pub(crate) type Identity = (blake3::Hash, ImageKind, Option<Sm>);

/// What a [`Survey`] made of one thing, for a [`Recorder`](crate::Recorder).
#[derive(Debug)]
pub struct Examined {
    pub(crate) location: Location,
    pub(crate) subject: Subject,
}

#[derive(Debug)]
pub(crate) enum Subject {
    File(ExaminedFile),
    Code(ExaminedCode),
}

#[derive(Debug)]
pub(crate) struct ExaminedFile {
    /// Its size and digest, unless it lies in another file.
    pub on_disk: Option<(u64, Sha256)>,
    pub unjudged: Option<UnjudgedKind>,
}

/// An image, or a place that could not be searched.
#[derive(Debug)]
pub(crate) struct ExaminedCode {
    pub fatbin: Option<FatbinId>,
    /// `None` for a place.
    pub kind: Option<ImageKind>,
    pub sm: Option<Sm>,
    /// Only what is left unanalysed is hashed.
    pub sha256: Option<Sha256>,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Scanned(Option<Identity>, Arc<ImageReport>),
    /// LTO IR or Tile IR, which we can neither read nor compile.
    NotCompiled,
    Unread(Problem),
}

impl<'a> Survey<'a> {
    /// A survey that judges PTX for `gpus`, or with none for any. With a `compiler` it also scans
    /// the PTX that its text does not clear.
    pub fn new(
        scanner: &'a Scanner<'a>,
        gpus: &'a [Sm],
        compiler: Option<&'a PtxCompiler<'a>>,
    ) -> Self {
        Self { scanner, gpus, compiler, reports: Some(Mutex::default()) }
    }

    /// Does not look for copies. For one image, hashing it would be a tenth of the work.
    pub fn expect_no_copies(&mut self) {
        self.reports = None;
    }

    /// Unpacks and scans one thing. A copy of an image that another thread is still scanning is
    /// scanned too, since the work of a walk must not wait.
    pub fn examine(&self, traced: Traced) -> Examined {
        let (location, subject) = match traced {
            Traced::File(file) => {
                let failed = |problem| unread_place(problem, &Trace::default());
                let subject = examine_file(&file).map_or_else(failed, Subject::File);
                (file.location, subject)
            }
            Traced::Found(Err(Unread { location, problem }), trace) => {
                (location, unread_place(problem, &trace))
            }
            Traced::Found(Ok(image), trace) => {
                let outcome = self.outcome(&image, &trace);
                let (outcome, sha256) = outcome.unwrap_or_else(|problem| unread(problem, &trace));
                let Image { location, kind, sm, fatbin, .. } = image;
                let code = ExaminedCode { fatbin, kind: Some(kind), sm, sha256, outcome };
                (location, Subject::Code(code))
            }
        };
        Examined { location, subject }
    }

    fn outcome(&self, image: &Image, trace: &Trace) -> Result<(Outcome, Option<Sha256>), Problem> {
        let Self { scanner, gpus, compiler, .. } = *self;
        match (image.kind, image.sm) {
            (ImageKind::Cubin, _) => self.once(image, trace, |cubin| scanner.scan_cubin(cubin)),
            (ImageKind::Ptx, Some(sm)) => {
                self.once(image, trace, |ptx| scanner.judge_ptx(ptx, sm, gpus, compiler))
            }
            (ImageKind::Unknown(_), _) => Err(image.why_unread()),
            // Compilers routinely obfuscate IR, so `Unsupported` is expected here. Any other
            // problem is reported.
            _ => match image.problem() {
                None | Some(Problem::Unsupported(_)) => {
                    Ok((Outcome::NotCompiled, stored_digest(trace)))
                }
                Some(problem) => Err(problem.clone()),
            },
        }
    }

    fn once(
        &self,
        image: &Image,
        trace: &Trace,
        scan: impl Fn(&[u8]) -> ImageReport,
    ) -> Result<(Outcome, Option<Sha256>), Problem> {
        let judge = |image: &Image| -> Result<_, Problem> {
            let bytes = image.load()?;
            let report = scan(&bytes);
            let sha256 =
                report.unanalysed.as_ref().and_then(|_| loaded_digest(image, &bytes, trace));
            Ok((Arc::new(report), sha256))
        };
        let Some(reports) = &self.reports else {
            return judge(image).map(|(report, sha256)| (Outcome::Scanned(None, report), sha256));
        };
        let (hash, image) = image.hashed()?;
        let identity = (hash, image.kind, image.sm.filter(|_| image.kind != ImageKind::Cubin));
        let reports = || reports.lock().unwrap_or_else(PoisonError::into_inner);
        let known = reports().get(&identity).cloned();
        let (report, sha256) = match known {
            Some(report) if report.unanalysed.is_none() => (report, None),
            Some(report) => (report, loaded_digest(&image, &image.load()?, trace)),
            None => judge(&image)?,
        };
        reports().insert(identity, report.clone());
        Ok((Outcome::Scanned(Some(identity), report), sha256))
    }
}

fn examine_file(file: &OpenFile) -> Result<ExaminedFile, Problem> {
    let sha256 = file.is_outermost.then(|| file.sha256()).transpose()?;
    let on_disk = sha256.map(|sha256| (file.size(), Sha256(sha256)));
    Ok(ExaminedFile { on_disk, unjudged: UnjudgedKind::of(file)? })
}

fn unread_place(problem: Problem, trace: &Trace) -> Subject {
    let (outcome, sha256) = unread(problem, trace);
    Subject::Code(ExaminedCode { fatbin: None, kind: None, sm: None, sha256, outcome })
}

fn unread(problem: Problem, trace: &Trace) -> (Outcome, Option<Sha256>) {
    let sha256 = if matches!(problem, Problem::Io(_)) { None } else { stored_digest(trace) };
    (Outcome::Unread(problem), sha256)
}

/// The digest of an image that was unpacked, which is the same wherever it is packed. A cubin that
/// is cut short may go on in the bytes after it, so its whole file stands for it.
fn loaded_digest(image: &Image, bytes: &[u8], trace: &Trace) -> Option<Sha256> {
    let is_cut_short = image.kind == ImageKind::Cubin
        && matches!(sass_cubin::image_len(bytes), Err(sass_cubin::Error::Truncated { .. }));
    if is_cut_short { digest(trace.file.as_ref()) } else { Some(Sha256::of(bytes)) }
}

/// The digest of the fewest stored bytes that are sure to hold all of something.
fn stored_digest(trace: &Trace) -> Option<Sha256> {
    digest(trace.entry.as_ref().or(trace.file.as_ref()))
}

fn digest(stored: Option<&Stored>) -> Option<Sha256> {
    stored?.sha256().ok().map(Sha256)
}
