//! Picks the one kernel to run, among all that the cubins of a file hold.

use std::collections::BTreeSet;

use sass_common::{NameGlobs, Sm, closest, demangle, printable};
use sass_cubin::{Function, FunctionKind};

use super::Error;
use crate::inputs::OpenCubin;

/// The architecture on which the table of meaning has been compared with a real GPU.
const CONFIRMED_SM: u16 = 90;
/// How many constant banks an instruction can name.
const BANKS: u8 = 32;
/// How many names a message lists.
const MOST_LISTED: usize = 12;

pub struct Kernel {
    pub cubin: Vec<u8>,
    /// Its place among the cubin's functions.
    pub index: usize,
    sm: Sm,
    is_linked: bool,
    contents: blake3::Hash,
    location: String,
}

/// What one cubin offers.
pub struct Found {
    kernel: Option<Kernel>,
    matching: Vec<String>,
    others: Vec<String>,
}

pub fn find(open: OpenCubin<'_>, globs: &NameGlobs) -> Found {
    let kernels = open.cubin.functions().filter(|function| function.kind() == FunctionKind::Kernel);
    let (matching, others): (Vec<_>, Vec<_>) =
        kernels.partition(|kernel| globs.matches(kernel.name()));
    let kernel = matching.first().map(|kernel| Kernel {
        cubin: open.cubin.bytes().into(),
        index: kernel.index(),
        sm: open.cubin.sm(),
        is_linked: !open.cubin.header().relocatable,
        contents: contents(*kernel),
        location: open.image.location.to_string(),
    });
    let [matching, others] =
        [matching, others].map(|kernels| kernels.iter().map(|it| it.name().into()).collect());
    Found { kernel, matching, others }
}

/// A hash of all that the cubin gives `kernel` to work with: code, constants and variables.
fn contents(kernel: Function<'_>) -> blake3::Hash {
    let cubin = kernel.cubin();
    let callees = cubin.functions().filter(|it| it.kind() != FunctionKind::Kernel);
    let banks = (1..BANKS).filter_map(|bank| kernel.constant_bank(bank));
    let variables = cubin.sections().iter().filter(|it| it.is_global_memory());
    let mut hasher = blake3::Hasher::new();
    for section in callees.chain([kernel]).map(Function::section).chain(banks).chain(variables) {
        hasher.update(section.data);
    }
    hasher.finalize()
}

#[derive(Default)]
pub struct Candidates {
    best: Option<Kernel>,
    /// Where else a kernel for the same target is, with other contents.
    rival: Option<String>,
    matching: BTreeSet<String>,
    others: BTreeSet<String>,
}

impl Candidates {
    /// Prefers [`CONFIRMED_SM`], then the newest target, and then linked code: a program built with
    /// `-rdc` also keeps the code as it was before linking, which no GPU runs.
    pub fn add(&mut self, found: Found) {
        self.matching.extend(found.matching);
        self.others.extend(found.others);
        let Some(kernel) = found.kernel else { return };
        let rank =
            |kernel: &Kernel| (kernel.sm.number == CONFIRMED_SM, kernel.sm, kernel.is_linked);
        match &self.best {
            Some(best) if rank(best) > rank(&kernel) => {}
            Some(best) if rank(best) == rank(&kernel) && best.contents == kernel.contents => {}
            Some(best) if rank(best) == rank(&kernel) => self.rival = Some(kernel.location),
            _ => (self.best, self.rival) = (Some(kernel), None),
        }
    }

    pub fn choose(self, glob: Option<&str>) -> Result<Kernel, Error> {
        let Some(best) = self.best else {
            let Some(glob) = glob.filter(|_| !self.others.is_empty()) else {
                return Err(Error::NoKernel);
            };
            return Err(Error::NoMatch { glob: glob.into(), kernels: self.others });
        };
        if self.matching.len() > 1 {
            return Err(Error::SeveralMatches(self.matching));
        }
        if let Some(rival) = self.rival {
            return Err(Error::Namesakes(best.location, rival));
        }
        Ok(best)
    }
}

/// The end of the message that `glob` matches none of `kernels`: a near name, or else all.
pub fn hint(glob: &str, kernels: &BTreeSet<String>) -> String {
    match closest(glob, kernels.iter().map(String::as_str)) {
        Some(name) => format!("; did you mean {}?", printable(name)),
        None => format!(". It has:{}", list(kernels)),
    }
}

pub fn list(names: &BTreeSet<String>) -> String {
    let line = |name: &String| match demangle(name) {
        signature if signature == *name => format!("\n  {}", printable(name)),
        signature => format!("\n  {}  {}", printable(name), printable(&signature)),
    };
    let more =
        names.len().checked_sub(MOST_LISTED + 1).map(|more| format!("\n  and {} more", more + 1));
    names.iter().take(MOST_LISTED).map(line).chain(more).collect()
}
