//! Examines whatever a walk finds, each distinct image once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use sass_common::Sm;
use sass_container::{FatbinId, Found, Image, ImageKind, Location, Problem, Unread};

use crate::{ImageReport, PtxCompiler, Scanner};

/// One scan of many images, shared by the threads of a walk.
pub struct Survey<'a> {
    scanner: &'a Scanner<'a>,
    gpu: Option<Sm>,
    compiler: Option<&'a PtxCompiler<'a>>,
    /// `None` where copies are not looked for.
    reports: Option<Mutex<HashMap<Identity, Arc<ImageReport>>>>,
}

/// The bytes of an image, and what they are taken for.
pub(crate) type Identity = (blake3::Hash, ImageKind, Option<Sm>);

/// What a [`Survey`] made of one thing, for a [`Ledger`](crate::Ledger).
#[derive(Debug)]
pub struct Examined {
    pub(crate) location: Location,
    pub(crate) fatbin: Option<FatbinId>,
    /// `None` for a place that could not be searched.
    pub(crate) kind: Option<ImageKind>,
    pub(crate) sm: Option<Sm>,
    pub(crate) outcome: Outcome,
}

#[derive(Debug)]
pub(crate) enum Outcome {
    Scanned(Option<Identity>, Arc<ImageReport>),
    /// LTO IR or Tile IR, which we can neither read nor compile.
    NotCompiled,
    Unread(Problem),
}

impl<'a> Survey<'a> {
    /// A survey that judges PTX for `gpu`, or else for any. With a `compiler` it also scans the PTX
    /// that its text does not clear.
    pub fn new(
        scanner: &'a Scanner<'a>,
        gpu: Option<Sm>,
        compiler: Option<&'a PtxCompiler<'a>>,
    ) -> Self {
        Self { scanner, gpu, compiler, reports: Some(Mutex::default()) }
    }

    /// Does not look for copies. For one image, hashing it would be a tenth of the work.
    pub fn expect_no_copies(&mut self) {
        self.reports = None;
    }

    /// Unpacks and scans one thing. A copy of an image that another thread is still scanning is
    /// scanned too, since the work of a walk must not wait.
    pub fn examine(&self, found: Found) -> Examined {
        match found {
            Ok(image) => {
                let outcome = self.outcome(&image).unwrap_or_else(Outcome::Unread);
                let Image { location, kind, sm, fatbin, .. } = image;
                Examined { location, fatbin, kind: Some(kind), sm, outcome }
            }
            Err(Unread { location, problem }) => {
                let outcome = Outcome::Unread(problem);
                Examined { location, fatbin: None, kind: None, sm: None, outcome }
            }
        }
    }

    fn outcome(&self, image: &Image) -> Result<Outcome, Problem> {
        match (image.kind, image.sm) {
            (ImageKind::Cubin, _) => self.once(image, |cubin| self.scanner.scan_cubin(cubin)),
            (ImageKind::Ptx, Some(sm)) => {
                self.once(image, |ptx| self.scanner.judge_ptx(ptx, sm, self.gpu, self.compiler))
            }
            (ImageKind::Unknown(_), _) => Err(image.why_unread()),
            // Compilers obfuscate IR as a matter of course, but they do not damage it.
            _ => match image.problem() {
                None | Some(Problem::Unsupported(_)) => Ok(Outcome::NotCompiled),
                Some(problem) => Err(problem.clone()),
            },
        }
    }

    fn once(&self, image: &Image, scan: impl Fn(&[u8]) -> ImageReport) -> Result<Outcome, Problem> {
        let bytes = image.load()?;
        let Some(reports) = &self.reports else {
            return Ok(Outcome::Scanned(None, scan(&bytes).into()));
        };
        let target = image.sm.filter(|_| image.kind != ImageKind::Cubin);
        let identity = (blake3::hash(&bytes), image.kind, target);
        let reports = || reports.lock().unwrap_or_else(PoisonError::into_inner);
        let known = reports().get(&identity).cloned();
        let report = known.unwrap_or_else(|| scan(&bytes).into());
        reports().insert(identity, report.clone());
        Ok(Outcome::Scanned(Some(identity), report))
    }
}
