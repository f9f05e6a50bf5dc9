//! What is kept of the old inputs, or of the new ones.

use std::{
    collections::{BTreeSet, HashSet},
    io,
};

use sass_common::{NameGlobs, Sm, printable};
use sass_container::{Found, Image, ImageKind};
use sass_cubin::{Cubin, FunctionKind};
use sass_diff::{Digest, Fingerprint, Module, Version};
use sass_inspect::{Occupancy, Resources};
use sass_isa::Table;

use super::{Figures, Options, Skipped};
use crate::{
    Error, Inputs, Result, Session, Status,
    inputs::{self, Contents},
    session::resolve,
    spool::Spool,
};

pub struct Side<'a> {
    inputs: &'a Inputs,
    /// The nested path of each cubin.
    cubins: Vec<String>,
    pub functions: Vec<Entry>,
    pub others: Vec<Other>,
    pub targets: BTreeSet<Option<Sm>>,
    pub status: Status,
    pub skipped: Vec<Skipped>,
    /// Cubins by their nested path.
    spool: Spool,
    /// Whether an input can be read only once, so that all cubins are in the spool from the start.
    is_stream: bool,
}

/// A function.
pub struct Entry {
    pub name: Box<str>,
    pub kind: FunctionKind,
    pub sm: Sm,
    /// The number of its cubin.
    pub cubin: usize,
    pub fingerprint: Fingerprint,
    pub is_selected: bool,
    /// Its index in that cubin.
    index: usize,
    /// Their `path` is left empty, and [`Side::figures`] fills it in.
    figures: Figures,
}

/// An image that is compared as a whole.
pub struct Other {
    pub path: String,
    pub kind: ImageKind,
    pub sm: Option<Sm>,
    pub digest: Digest,
}

enum Read {
    Cubin(String, Sm, Vec<Entry>),
    Other(Other),
}

impl<'a> Side<'a> {
    pub fn read(session: &Session, inputs: &'a Inputs, options: &Options) -> Result<Self> {
        let globs = inputs::function_globs(&options.functions)?;
        let is_stream = inputs
            .paths
            .iter()
            .any(|path| resolve(path).metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()));
        let spool = Spool::temporary()?;
        let work = |image: &Image, contents: Contents| {
            let path = image.location.to_string();
            let Contents::Cubin(cubin, table) = contents else {
                let digest = Digest::of_bytes(&image.load()?);
                return Ok(Read::Other(Other { path, kind: image.kind, sm: image.sm, digest }));
            };
            if is_stream {
                spool.insert(path.as_bytes(), cubin.bytes())?;
            }
            Ok(Read::Cubin(path, cubin.sm(), entries(cubin, table, &globs, options)))
        };
        let (mut cubins, mut functions, mut others, mut targets) =
            (vec![], vec![], vec![], BTreeSet::new());
        let (status, skipped) = inputs.map_images(session, work, |read| match read {
            Read::Cubin(path, sm, entries) => {
                targets.insert(Some(sm));
                functions.extend(
                    entries.into_iter().map(|entry| Entry { cubin: cubins.len(), ..entry }),
                );
                cubins.push(path);
            }
            Read::Other(other) => {
                targets.insert(other.sm);
                others.push(other);
            }
        })?;
        Ok(Self { inputs, cubins, functions, others, targets, status, skipped, spool, is_stream })
    }

    /// Reads the inputs again, and spools the cubins with these numbers for [`cubin`](Self::cubin).
    pub fn fetch(&self, session: &Session, numbers: impl Iterator<Item = usize>) -> Result<()> {
        let wanted: HashSet<_> = numbers.map(|number| &self.cubins[number]).collect();
        if wanted.is_empty() || self.is_stream {
            return Ok(());
        }
        // The first reading has told of all that cannot be read.
        let keep = |found: Found| -> Option<io::Result<()>> {
            let image = found.ok()?;
            let path = wanted.get(&image.location.to_string())?;
            Some(self.spool.insert(path.as_bytes(), &image.load().ok()?))
        };
        self.inputs.run(&self.inputs.walk()?, Vec::new(), session, keep, |kept| {
            Ok(kept.unwrap_or(Ok(()))?)
        })
    }

    /// The bytes of a cubin that has been fetched.
    pub fn cubin(&self, number: usize) -> Result<Vec<u8>> {
        let path = &self.cubins[number];
        let gone = || {
            Error::from(io::Error::other("it changed while it was compared")).at(printable(path))
        };
        self.spool.get(path.as_bytes())?.ok_or_else(gone)
    }

    pub fn figures(&self, entry: &Entry) -> Figures {
        Figures { path: self.cubins[entry.cubin].clone(), ..entry.figures.clone() }
    }
}

fn entries(
    cubin: &Cubin,
    table: Option<&Table>,
    globs: &NameGlobs,
    options: &Options,
) -> Vec<Entry> {
    let module = Module::new(cubin, table);
    let entry = |function: sass_cubin::Function| {
        let resources = Resources::of(function, table);
        let occupancy =
            resources.demand(options.launch).and_then(|it| Occupancy::new(cubin.sm(), it));
        let (stack, Resources { bytes, registers, shared, spills, .. }) =
            (resources.stack_or_frame(), resources);
        let (spills, occupancy) = (spills.map(|it| it.bytes()), occupancy.map(|it| it.percent));
        Entry {
            name: function.name().into(),
            kind: function.kind(),
            sm: cubin.sm(),
            cubin: 0,
            fingerprint: module.fingerprint(function),
            is_selected: globs.matches(function.name()),
            index: function.index(),
            figures: Figures {
                path: String::new(),
                bytes,
                registers,
                stack,
                shared,
                spills,
                occupancy,
            },
        }
    };
    cubin.functions().map(entry).collect()
}

impl Entry {
    /// Its code, if `module` is really its cubin. An archive may have two members of one name.
    pub fn version<'a>(&self, module: &Module<'a>) -> Option<Version<'a>> {
        let function = module.cubin().function(self.index)?;
        module
            .version(self.index)
            .filter(|_| module.identity(function) == self.fingerprint.identity)
    }
}
