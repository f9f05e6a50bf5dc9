//! What a report says beside its findings: what was scanned, with which rules and options, and the
//! counts.

use std::{
    collections::BTreeSet,
    ops::AddAssign,
    path::{Path, PathBuf},
};

use sass_common::Sm;
use sass_signatures::Rules;
use serde::{Serialize, Serializer};

use crate::{Scanner, Sha256, UnjudgedKind, UnusedEntry};

/// All that a scan has to say beside its records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// What scanned, and how.
    #[serde(flatten)]
    pub setup: Setup,
    /// Each file on disk, in the order of the scan.
    pub inputs: Vec<Input>,
    /// The GPU code that a scan of SASS cannot judge.
    pub unjudged: Vec<Unjudged>,
    /// The entries of the allow-lists that the scan had no use for.
    pub unused_allow: Vec<UnusedEntry>,
    /// The counts of all inputs together. Each format has its own place for them.
    #[serde(skip)]
    pub summary: Summary,
}

/// One file that was named, or that a named folder holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Input {
    /// Its path.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The digest of its bytes, unless they could not be read.
    pub sha256: Option<Sha256>,
    /// How many bytes it has, unless it could not be opened.
    pub size: Option<u64>,
    /// The counts of all that it holds.
    pub summary: Summary,
    /// Whether the user named it, and not only its folder.
    #[serde(skip)]
    pub is_named: bool,
}

/// A path need not be UTF-8.
fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// The files of one kind that hold GPU code and no SASS.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unjudged {
    /// What they are.
    pub kind: UnjudgedKind,
    /// Their nested paths.
    pub paths: Vec<String>,
}

/// The counts of a scan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Images that were scanned, each copy counted.
    pub images: usize,
    /// Their kernels and device functions.
    pub functions: usize,
    /// How many of those images were stored byte for byte like an earlier one.
    pub duplicates: usize,
    /// Findings of level MATCH that stand.
    pub matches: usize,
    /// Findings of level SUSPECT that stand.
    pub suspects: usize,
    /// Findings that the allow-list accepts.
    pub allowed: usize,
    /// Things that were not analysed, and that the allow-list does not accept.
    pub unanalysed: usize,
    /// How many of those the system could not read.
    pub errors: usize,
    /// PTX modules whose text rules out every finding. They are not among the images.
    pub cleared_ptx: usize,
    /// LTO IR and Tile IR that is not listed, since no supported GPU would have to use it.
    pub ir_beside_cubins: usize,
    /// Things that were not analysed, and that the allow-list accepts.
    pub allowed_unanalysed: usize,
    /// Files with GPU code that a scan of SASS cannot judge.
    pub unjudged: usize,
}

/// What a scan comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No match, and all was analysed or is allowed.
    Pass,
    /// No match, but something is unanalysed.
    Incomplete,
    /// No match, but the system could not read something.
    Error,
    /// A match.
    Match,
}

impl Summary {
    /// The gravest verdict that applies.
    pub fn verdict(&self) -> Verdict {
        match self {
            Self { matches: 1.., .. } => Verdict::Match,
            Self { errors: 1.., .. } => Verdict::Error,
            Self { unanalysed: 1.., .. } => Verdict::Incomplete,
            _ => Verdict::Pass,
        }
    }
}

impl AddAssign for Summary {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            images: self.images + other.images,
            functions: self.functions + other.functions,
            duplicates: self.duplicates + other.duplicates,
            matches: self.matches + other.matches,
            suspects: self.suspects + other.suspects,
            allowed: self.allowed + other.allowed,
            unanalysed: self.unanalysed + other.unanalysed,
            errors: self.errors + other.errors,
            cleared_ptx: self.cleared_ptx + other.cleared_ptx,
            ir_beside_cubins: self.ir_beside_cubins + other.ir_beside_cubins,
            allowed_unanalysed: self.allowed_unanalysed + other.allowed_unanalysed,
            unjudged: self.unjudged + other.unjudged,
        };
    }
}

/// All that a verdict depends on, beside the inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Setup {
    /// Our name and version.
    pub tool: Tool,
    /// The rules that were applied.
    pub rules: Vec<AppliedRule>,
    /// A hash that changes whenever the text of a rule does.
    pub rules_hash: String,
    /// The options.
    pub options: Options,
}

/// The program that scanned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the fields' names say it")]
pub struct Tool {
    pub name: &'static str,
    pub version: &'static str,
}

/// A rule, as a report names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of a rule")]
pub struct AppliedRule {
    pub id: String,
    pub description: String,
    pub reference: String,
}

/// The options that can change a verdict. Each field is named after its flag.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the flags are documented")]
pub struct Options {
    pub sm: Vec<String>,
    pub gpu: Vec<Sm>,
    pub strict: bool,
    pub ptxas: Option<String>,
    pub max_unpacked: Option<u64>,
    pub rules: Vec<String>,
    pub ruleset: Vec<String>,
    pub allow: Vec<String>,
    /// A hash of the tables that took the place of built-in ones.
    pub tables: Option<String>,
}

impl Options {
    /// As they would be written on a command line, with no quotes.
    pub(crate) fn to_flags(&self) -> Vec<String> {
        fn flags(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
            values.into_iter().map(|value| format!("--{name} {}", value.to_string())).collect()
        }
        let Self { sm, gpu, strict, ptxas, max_unpacked, rules, ruleset, allow, tables } = self;
        [
            flags("sm", sm),
            flags("gpu", gpu),
            Vec::from_iter(strict.then(|| "--strict".into())),
            flags("ptxas", ptxas),
            flags("max-unpacked", max_unpacked),
            flags("rules", rules),
            flags("ruleset", ruleset),
            flags("allow", allow),
            flags("tables", tables.iter().map(|hash| format!("(hash {hash})"))),
        ]
        .concat()
    }
}

impl Setup {
    /// The setup of `scanner`. The rules, allow-lists and tables are taken from it, and not from
    /// `options`.
    pub fn new(scanner: &Scanner, options: Options) -> Self {
        let (rules, builtin) = (scanner.rules().rules(), Rules::builtin_sources());
        let files = rules.iter().map(|rule| &rule.source);
        let files = files.filter(|name| builtin.iter().all(|source| source.name != **name));
        let sets = rules.iter().map(|rule| &rule.ruleset).filter(|set| *set != "default");
        let tables = scanner.catalog().fingerprint();
        let options = Options {
            rules: BTreeSet::from_iter(files).into_iter().cloned().collect(),
            ruleset: BTreeSet::from_iter(sets).into_iter().cloned().collect(),
            allow: scanner.allowed().files().into(),
            tables: (tables != sass_isa::Catalog::builtin().fingerprint())
                .then(|| hex::encode(tables)),
            ..options
        };
        let rules = rules.iter().map(|rule| AppliedRule {
            id: rule.id.clone(),
            description: rule.description.clone(),
            reference: rule.reference.clone(),
        });
        Self {
            tool: Tool { name: "sass2mlir", version: env!("CARGO_PKG_VERSION") },
            rules: rules.collect(),
            rules_hash: hex::encode(scanner.rules().fingerprint()),
            options,
        }
    }
}
