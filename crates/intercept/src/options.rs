//! How a program is watched.

use std::{path::PathBuf, sync::Arc};

use sass_common::{GlobError, NameGlobs};
use serde::Serialize;

use crate::tool::Tool;

/// What happens to an image with a match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// It is reported, and loaded as it is.
    #[default]
    Audit,
    /// Its load fails.
    Refuse,
    /// It is loaded with each matching kernel replaced by EXIT.
    Neutralize,
    /// As `Neutralize`, and launches of those kernels fail.
    Block,
}

impl Policy {
    pub(crate) fn enforces(self) -> bool {
        self != Self::Audit
    }

    pub(crate) fn neutralizes(self) -> bool {
        matches!(self, Self::Neutralize | Self::Block)
    }
}

/// When the passes run. The rules and the policy apply at load either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    /// On all the kernels of an image.
    AtLoad,
    /// On each kernel when it is first used, where that gives the same behaviour.
    AtLaunch,
}

/// The kernels that the passes are for.
#[derive(Clone)]
pub(crate) struct KernelFilter(Option<NameGlobs>);

impl KernelFilter {
    pub fn new(patterns: &[String]) -> Result<Self, GlobError> {
        (!patterns.is_empty()).then(|| NameGlobs::new(patterns)).transpose().map(Self)
    }

    pub fn takes_all(&self) -> bool {
        self.0.is_none()
    }

    pub fn takes(&self, kernel: &str) -> bool {
        self.0.as_ref().is_none_or(|globs| globs.matches(kernel))
    }
}

/// How a program is watched.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What happens to an image with a match.
    pub policy: Policy,
    /// Whether an enforcing policy lets through what could not be analysed, or was not seen.
    pub allow_incomplete: bool,
    /// The folder that gets a copy of each image.
    pub capture: Option<PathBuf>,
    /// The file that events are appended to.
    pub log: Option<PathBuf>,
    /// The file that gets what the tools of the `call` pass send.
    pub records: Option<PathBuf>,
    /// The folder for verdicts, in place of the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Whether each image is judged afresh, and no verdict stored.
    pub skip_cache: bool,
    /// When the passes run. Without it, they wait for a launch if they only instrument.
    pub rewrite: Option<Rewrite>,
    /// Globs for the kernels that the passes are for, or none for all.
    pub kernels: Vec<String>,
    /// The tool whose passes the engine runs. The policy must be `Audit`.
    pub tool: Option<Arc<dyn Tool>>,
}

/// Shows the user one line at once. Text from the program is already made printable.
pub type Say = fn(&str);
