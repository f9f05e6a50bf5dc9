//! Tells what a package holds and which GPUs run it, and what each of its functions needs.

mod gpus;
mod package;
mod report;
mod text;

use sass_common::{NameGlobs, Sm};
use sass_container::{FatbinId, Image, ImageKind, Location};
use sass_cubin::Toolkit;
use sass_diff::{Digest, Module};
pub use sass_inspect::{
    Count, Launch, LaunchBounds, Limit, Loop, Occupancy, Parameter, Profile, Resources, Spills,
};

use self::package::Package;
pub use self::{
    report::{
        Builder, Duplicate, Family, Function, Gpu, Inspection, Lacking, Modules, Runs, Summary,
        Target,
    },
    text::Text,
};
pub use crate::inputs::Skipped;
use crate::{
    Error, Inputs, Result, Session, Status,
    inputs::{self, Contents},
};

/// What is asked about.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Globs of the functions to list, with a profile of their code. With none, all are listed, and
    /// only those of a cubin that is a file of its own get a profile.
    pub functions: Vec<String>,
    /// The GPUs to judge the package for. Only the functions that one of them loads are listed.
    pub gpus: Vec<Sm>,
    /// The launch for which occupancy is given.
    pub launch: Launch,
}

/// What is kept of one image.
struct Surveyed {
    location: Location,
    fatbin: Option<FatbinId>,
    kind: ImageKind,
    sm: Option<Sm>,
    bytes: u64,
    toolkit: Option<Toolkit>,
    /// Whether it is a cubin with no function, as libraries have for each file of host code.
    is_empty: bool,
    functions: Vec<Entry>,
}

struct Entry {
    function: Function,
    identity: Digest,
    is_selected: bool,
}

/// Reads all of `inputs`. The figures of the package cover all its functions, whichever are listed.
pub fn inspect(session: &Session, inputs: &Inputs, options: &Options) -> Result<Inspection> {
    if let Some(gpu) = options.gpus.iter().find(|gpu| !gpu.is_known()) {
        return Err(Error::UnknownArchitecture(gpu.to_string()).at("--gpu"));
    }
    let globs = inputs::function_globs(&options.functions)?;
    let mut package = Package::new(options);
    let work = |image: &Image, contents: Contents| Ok(survey(image, contents, &globs, options));
    let (status, skipped) = inputs.map_images(session, work, |image| package.add(image))?;
    let inspection = package.finish(status, skipped);
    if inspection.functions.is_empty() && !options.functions.is_empty() && status != Status::Failed
    {
        return Err(inputs.no_function(&options.functions));
    }
    Ok(inspection)
}

fn survey(image: &Image, contents: Contents, globs: &NameGlobs, options: &Options) -> Surveyed {
    let size = || image.size().or_else(|| Some(image.load().ok()?.len() as u64));
    let mut surveyed = Surveyed {
        location: image.location.clone(),
        fatbin: image.fatbin,
        kind: image.kind,
        sm: image.sm,
        bytes: size().unwrap_or(0),
        toolkit: None,
        is_empty: false,
        functions: Vec::new(),
    };
    let Contents::Cubin(cubin, table) = contents else { return surveyed };
    let (module, path) = (Module::new(cubin, table), image.location.to_string());
    // To decode all of a library would take many times as long as to read it.
    let wants_profile = !options.functions.is_empty() || image.location.steps().is_empty();
    for function in cubin.functions() {
        let is_selected = globs.matches(function.name());
        let profile =
            table.filter(|_| is_selected && wants_profile).map(|it| Profile::of(function, it));
        let listed = Function {
            function: function.name().into(),
            kind: function.kind().as_str(),
            sm: cubin.sm(),
            path: path.clone(),
            resources: Resources::of(function, table),
            occupancy: None,
            profile,
        };
        surveyed.functions.push(Entry {
            function: listed,
            identity: module.identity(function),
            is_selected,
        });
    }
    Surveyed {
        sm: Some(cubin.sm()),
        toolkit: cubin.toolkit(),
        is_empty: surveyed.functions.is_empty(),
        ..surveyed
    }
}
