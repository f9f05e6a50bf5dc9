//! Decides which of the images that a selection left out must be reported.

use std::mem;

use sass_common::Sm;
use sass_container::{Found, ImageKind, Location, Problem, Selection};

/// What [`Omissions`] needs to know of the image that a result is about.
#[derive(Clone)]
pub struct Origin {
    location: Location,
    kind: ImageKind,
    sm: Option<Sm>,
    is_selected: bool,
}

impl Origin {
    pub fn of(found: &Found) -> Option<Self> {
        let image = found.as_ref().ok()?;
        let is_selected = image.problem() != Some(&Problem::Unselected);
        Some(Self { location: image.location.clone(), kind: image.kind, sm: image.sm, is_selected })
    }

    fn runs_on(&self, gpu: Sm) -> bool {
        self.sm.is_some_and(|sm| Selection::Gpu(gpu).admits_target(self.kind, sm))
    }
}

/// Filters the results of a walk. Libraries have modules for other GPUs as a matter of course, so
/// the result for an unselected image passes only if nothing in its file on disk is selected, or if
/// one of `gpus` could run it.
pub struct Omissions<R> {
    gpus: Vec<Sm>,
    /// A place in the file whose results are arriving.
    current: Option<Location>,
    has_selected_code: bool,
    /// The results for that file, while nothing of it is selected.
    held: Vec<R>,
}

impl<R> Omissions<R> {
    pub fn new(gpus: Vec<Sm>) -> Self {
        Self { gpus, current: None, has_selected_code: false, held: Vec::new() }
    }

    /// Takes the next result, and returns those that pass now.
    pub fn add(&mut self, origin: Option<Origin>, result: R) -> Vec<R> {
        let Some(origin) = origin else { return vec![result] };
        let mut passed = Vec::new();
        if self.current.as_ref().is_none_or(|it| it.file() != origin.location.file()) {
            passed = mem::take(&mut self.held);
            (self.current, self.has_selected_code) = (Some(origin.location.clone()), false);
        }
        if origin.is_selected {
            self.has_selected_code = true;
            self.held.clear();
        }
        if origin.is_selected || self.gpus.iter().any(|&gpu| origin.runs_on(gpu)) {
            passed.push(result);
        } else if !self.has_selected_code {
            self.held.push(result);
        }
        passed
    }

    /// The last results that pass.
    pub fn finish(self) -> Vec<R> {
        self.held
    }
}
