//! Reports that someone has looked at and accepted.

use std::{fmt, path::Path};

use sass_common::{ByteOffset, Diagnostic, NameGlobs, OneOrMany, Source, printable};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::findings::{KINDS, Origin};

const VERSION: u32 = 1;

/// The entries of some files of suppressions.
#[derive(Clone, Debug, Default)]
pub struct Suppressions(Vec<Suppression>);

/// One entry, which fits a report that meets all its conditions. It displays, and serializes, as its
/// own file, line and reason.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Suppression {
    file: String,
    line: usize,
    reason: String,
    #[serde(skip)]
    kinds: Vec<String>,
    #[serde(skip)]
    functions: Option<NameGlobs>,
    #[serde(skip)]
    place: Place,
}

/// The instructions that an entry is about, within its functions.
#[derive(Clone, Debug, Default, PartialEq)]
struct Place {
    /// The last components of the source's path.
    file: Option<String>,
    line: Option<u32>,
    offset: Option<ByteOffset>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    suppress: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    kind: Spanned<OneOrMany>,
    #[serde(rename = "fn")]
    functions: Option<Spanned<OneOrMany>>,
    file: Option<String>,
    line: Option<u32>,
    offset: Option<u32>,
    reason: Spanned<String>,
}

impl Suppressions {
    /// The entries of all of `sources`.
    pub fn parse(sources: &[Source]) -> Result<Self, Diagnostic> {
        let mut all = Vec::new();
        for source in sources {
            for entry in source.toml::<File>("suppressions", VERSION)?.suppress {
                all.push(Suppression::new(source, entry)?);
            }
        }
        Ok(Self(all))
    }

    pub(crate) fn entries(&self) -> &[Suppression] {
        &self.0
    }
}

impl Suppression {
    fn new(source: &Source, entry: Spanned<Entry>) -> Result<Self, Diagnostic> {
        let span = entry.span();
        let Entry { kind, functions, file, line, offset, reason } = entry.into_inner();
        let kinds = &kind.get_ref().0;
        if kinds.is_empty() || kinds.iter().any(|it| !KINDS.contains(&it.as_str())) {
            return Err(source.error(kind.span(), format!("a kind is one of {}", KINDS.join(", "))));
        }
        if reason.get_ref().trim().is_empty() {
            return Err(source.error(reason.span(), "say why these reports are suppressed"));
        }
        let file = file.filter(|it| !it.is_empty());
        if functions.is_none() && file.is_none() {
            return Err(source.error(span, "say which code is meant, by `fn` or `file`"));
        }
        let globs = |it: Spanned<OneOrMany>| {
            NameGlobs::new(&it.get_ref().0).map_err(|cause| source.error(it.span(), cause))
        };
        Ok(Self {
            file: source.name.clone(),
            line: source.text[..span.start].split('\n').count(),
            reason: reason.into_inner(),
            kinds: kind.into_inner().0,
            functions: functions.map(globs).transpose()?,
            place: Place { file, line, offset: offset.map(ByteOffset) },
        })
    }

    pub fn fits(&self, kind: &str, origin: &Origin) -> bool {
        let Place { file: tail, line: only_line, offset: only_offset } = &self.place;
        match origin {
            Origin::Host { call } => self.fits_kernel(kind, Some(call)),
            Origin::Device { kernel, offset, file, line, .. } => {
                let ends_with =
                    |tail| file.as_ref().is_some_and(|it| Path::new(it).ends_with(tail));
                self.names(kind, kernel)
                    && tail.as_ref().is_none_or(ends_with)
                    && only_line.is_none_or(|it| Some(it) == *line)
                    && only_offset.is_none_or(|it| it == *offset)
            }
        }
    }

    /// For a report that blames no one instruction.
    pub fn fits_kernel(&self, kind: &str, kernel: Option<&str>) -> bool {
        self.place == Place::default() && kernel.is_some_and(|it| self.names(kind, it))
    }

    fn names(&self, kind: &str, function: &str) -> bool {
        self.kinds.iter().any(|it| it == kind)
            && self.functions.as_ref().is_none_or(|globs| globs.matches(function))
    }
}

impl fmt::Display for Suppression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", printable(&self.file), self.line, printable(&self.reason))
    }
}
