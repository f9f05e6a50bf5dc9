//! The result of an inspection. Sizes are in bytes, and of code that is unpacked.

use sass_common::Sm;
use serde::Serialize;

use super::{Occupancy, Profile, Resources, Skipped};
use crate::Status;

/// What some inputs hold, taken together. It serializes as `inspect --format json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The version of this format.
    pub version: u32,
    /// The totals.
    pub summary: Summary,
    /// The images by kind and target.
    pub targets: Vec<Target>,
    /// The toolkits that built the cubins, oldest first.
    pub toolkits: Vec<Builder>,
    /// How each GPU that was asked about runs the code.
    pub gpus: Vec<Gpu>,
    /// The functions by family, largest first.
    pub families: Vec<Family>,
    /// The functions that are there several times for one target, most wasteful first.
    pub duplicates: Vec<Duplicate>,
    /// The functions that were asked for, in the order of the inputs.
    pub functions: Vec<Function>,
    /// What could not be read.
    pub skipped: Vec<Skipped>,
    /// Whether all was read.
    #[serde(skip)]
    pub status: Status,
}

/// The totals of an [`Inspection`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Cubins, PTX modules and other images.
    pub images: usize,
    /// Their size.
    pub bytes: u64,
    /// The kernels of all cubins, once for each target and copy.
    pub kernels: usize,
    /// Those and the device functions that have a section of their own.
    pub functions: usize,
    /// The size of their code.
    pub code_bytes: u64,
    /// The part of that which repeats another function.
    pub wasted_bytes: u64,
}

/// The images of one kind for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Target {
    /// `cubin`, `ptx`, `lto-ir`, `tile-ir` or `unknown`.
    pub kind: &'static str,
    /// The target, if they name one.
    pub sm: Option<Sm>,
    /// Their number.
    pub images: usize,
    /// Their kernels, if they are cubins.
    pub kernels: usize,
    /// Their size.
    pub bytes: u64,
}

/// A toolkit, and how much it built.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Builder {
    /// Its release, such as `12.8`, or `None` for the cubins that name none.
    pub release: Option<String>,
    /// Its cubins.
    pub cubins: usize,
}

/// How one GPU runs the code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gpu {
    /// The GPU.
    pub gpu: Sm,
    /// The verdict over all modules.
    pub runs: Runs,
    /// The fatbins and lone images, by how it runs each.
    pub modules: Modules,
    /// The targets of the cubins that it loads.
    pub cubins: Vec<Sm>,
    /// The targets of the code that its driver must compile.
    pub compiles: Vec<Sm>,
    /// The files with modules that it cannot run.
    pub lacking: Vec<Lacking>,
}

/// How a GPU runs some code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Runs {
    /// From cubins.
    Native,
    /// Its driver must compile some or all of it, from PTX or other IR.
    Ptx,
    /// For some modules NVIDIA promises nothing, as where a Tegra would have to load another GPU's cubin.
    Perhaps,
    /// Some modules have nothing for it. A library may keep those for other GPUs, and never use them here.
    Partly,
    /// Not at all.
    No,
}

/// How many modules a GPU runs in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Modules {
    /// From a cubin.
    pub native: usize,
    /// Once its driver has compiled them.
    pub ptx: usize,
    /// From an image that it may or may not take.
    pub perhaps: usize,
    /// Not at all.
    pub no: usize,
}

/// A file with modules that have nothing for some GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lacking {
    /// Its nested path.
    pub path: String,
    /// How many such modules it has.
    pub modules: usize,
    /// The targets that they do have.
    pub targets: Vec<Sm>,
}

/// The variants of one kernel or device function, for all targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Family {
    /// What their names have in common.
    pub family: String,
    /// Their number.
    pub functions: usize,
    /// The size of their code.
    pub bytes: u64,
}

/// Functions for one target that `diff` would call the same or renamed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Duplicate {
    /// Their target.
    pub sm: Sm,
    /// Their distinct names.
    pub functions: Vec<String>,
    /// Their number.
    pub copies: usize,
    /// The size of all but one.
    pub wasted_bytes: u64,
}

/// A kernel, or a device function that has a section of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its symbol.
    pub function: String,
    /// `kernel`, `device` or `helper`.
    pub kind: &'static str,
    /// Its target.
    pub sm: Sm,
    /// The nested path of its cubin.
    pub path: String,
    /// What it needs.
    #[serde(flatten)]
    pub resources: Resources,
    /// A kernel's occupancy, on the first GPU asked about that loads it, or else on its target.
    pub occupancy: Option<Occupancy>,
    /// What its code consists of, if that was asked for and can be decoded.
    pub profile: Option<Profile>,
}

impl Function {
    /// Whether the host can launch it.
    pub fn is_kernel(&self) -> bool {
        self.kind == sass_cubin::FunctionKind::Kernel.as_str()
    }
}
