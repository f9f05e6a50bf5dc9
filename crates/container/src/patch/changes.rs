//! Which functions were changed, and which images still hold them as they were.

use std::{
    collections::{HashMap, HashSet},
    io::{self, Write},
    ops::Range,
};

use sass_cubin::{Cubin, Function};

use super::{PatchError, refuse};
use crate::{
    Bytes, Image, ImageKind, Unread,
    blob::{Blob, Spool},
    formats::ptx,
};

/// The position of an image in a walk of the whole file, from one.
pub(super) type Serial = usize;

pub(super) fn load_cubin(image: Image) -> Result<Option<(Image, Bytes)>, Unread> {
    if image.kind != ImageKind::Cubin {
        return Ok(None);
    }
    match image.load() {
        Ok(bytes) => Ok(Some((image, bytes))),
        Err(problem) => Err(Unread { location: image.location, problem }),
    }
}

/// A function as it was before an edit.
#[derive(PartialEq, Eq, Hash)]
struct Version {
    sm_number: u16,
    is_relocatable: bool,
    code: blake3::Hash,
}

impl Version {
    fn of(function: Function) -> Self {
        let (cubin, code) = (function.cubin(), blake3::hash(function.code()));
        Self { sm_number: cubin.sm().number, is_relocatable: cubin.header().relocatable, code }
    }

    /// Whether this is certainly another function than the `changed` ones of its name.
    ///
    /// Only code for one architecture can be compared. A linker rewrites code, so a linked function
    /// may be the twin of any relocatable one, whatever their bytes.
    fn is_namesake_of(&self, changed: &HashSet<Self>) -> bool {
        let mut comparable = changed.iter().filter(|it| it.sm_number == self.sm_number).peekable();
        comparable.peek().is_some()
            && comparable.all(|it| it.is_relocatable == self.is_relocatable && it.code != self.code)
    }
}

struct Edit {
    /// Where the new cubin is among all new cubins.
    range: Range<u64>,
    functions: HashSet<String>,
}

/// Collects edits. The new cubins of a large library do not fit in memory together.
#[derive(Default)]
pub(super) struct Edits {
    cubins: Spool,
    edits: HashMap<Serial, Edit>,
    versions: HashMap<String, HashSet<Version>>,
}

impl Edits {
    pub fn record(
        &mut self,
        serial: Serial,
        image: &Image,
        old: &[u8],
        new: &[u8],
    ) -> Result<(), PatchError> {
        let parse = |bytes| Cubin::parse(bytes).map_err(|error| refuse(&image.location, error));
        let (before, after) = (parse(old)?, parse(new)?);
        let kept: HashSet<_> = after.functions().map(|it| (it.name(), it.code())).collect();
        let mut functions = HashSet::new();
        for function in before.functions().filter(|it| !kept.contains(&(it.name(), it.code()))) {
            let name = function.name().to_owned();
            self.versions.entry(name.clone()).or_default().insert(Version::of(function));
            functions.insert(name);
        }
        let start = self.cubins.len();
        self.cubins.write_all(new).map_err(|error| refuse(&image.location, error))?;
        self.edits.insert(serial, Edit { range: start..self.cubins.len(), functions });
        Ok(())
    }

    pub fn finish(self) -> io::Result<Changes> {
        Ok(Changes { cubins: self.cubins.finish()?, edits: self.edits, versions: self.versions })
    }
}

/// All edits of one file.
pub(super) struct Changes {
    cubins: Blob,
    edits: HashMap<Serial, Edit>,
    versions: HashMap<String, HashSet<Version>>,
}

/// What becomes of an image.
pub(super) enum Fate {
    Kept,
    /// It is kept, but no image of its module can be read, so it may hold anything.
    Unknown,
    Replaced(Blob),
    /// It holds the old version of this changed function, or may, and so must go.
    Stale(String),
}

/// What the cubins of one module show about the changed functions, by name.
#[derive(Default)]
struct Evidence<'a> {
    /// Those that were changed in it.
    changed: HashSet<&'a str>,
    /// Those that one of its cubins shows to be other code under the same name.
    namesakes: HashSet<&'a str>,
}

impl Changes {
    /// The fates of the images of one module: a fatbin's entries, or an image by itself.
    pub fn judge(&self, first: Serial, module: &[Image]) -> Vec<Fate> {
        let edits = || (first..).zip(module).map(|(serial, it)| (self.edits.get(&serial), it));
        let mut evidence = Evidence::default();
        let held: Vec<_> =
            edits().map(|(edit, it)| self.held_unchanged(it, edit, &mut evidence)).collect();
        let counts =
            |name: &&&str| evidence.changed.contains(*name) || !evidence.namesakes.contains(*name);
        let stale = held.iter().flatten().flatten().filter(counts);
        let in_module = evidence.changed.iter().chain(stale).min();
        let is_known = held.iter().any(Option::is_some);
        let fate = |((edit, image), held): ((Option<&Edit>, &Image), &Option<Vec<&str>>)| {
            // IR inlines and renames, so it goes even where it does not show the name.
            let is_opaque = held.is_none() || image.kind != ImageKind::Cubin;
            let own = held.iter().flatten().find(counts);
            match (own.or(in_module.filter(|_| is_opaque)), edit) {
                (Some(name), _) => Fate::Stale((*name).to_owned()),
                (None, Some(edit)) => Fate::Replaced(self.cubins.slice(edit.range.clone())),
                (None, None) if is_known => Fate::Kept,
                (None, None) => Fate::Unknown,
            }
        };
        edits().zip(&held).map(fate).collect()
    }

    /// The names of the changed functions that `image` holds unchanged, where it can be read.
    fn held_unchanged<'a>(
        &'a self,
        image: &Image,
        edit: Option<&'a Edit>,
        evidence: &mut Evidence<'a>,
    ) -> Option<Vec<&'a str>> {
        evidence.changed.extend(edit.iter().flat_map(|edit| &edit.functions).map(String::as_str));
        let changed = |name: &str| self.versions.get_key_value(name);
        match image.kind {
            ImageKind::Ptx => {
                let text = image.load().ok()?;
                let names: HashSet<_> =
                    ptx::names(&text).filter_map(changed).map(|it| &**it.0).collect();
                let mut names = Vec::from_iter(names);
                names.sort_unstable();
                Some(names)
            }
            ImageKind::Cubin => {
                let bytes = image.load().ok()?;
                let mut names = Vec::new();
                for function in Cubin::parse(&bytes).ok()?.functions() {
                    let is_edited = edit.is_some_and(|it| it.functions.contains(function.name()));
                    if let Some((name, versions)) = changed(function.name()).filter(|_| !is_edited)
                    {
                        if Version::of(function).is_namesake_of(versions) {
                            evidence.namesakes.insert(name);
                        }
                        names.push(name.as_str());
                    }
                }
                Some(names)
            }
            _ => None,
        }
    }
}
