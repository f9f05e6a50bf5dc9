//! What a scan says about a program.

use std::fmt;

use sass_analysis::{Obstacle, Place};
use serde::{Deserialize, Serialize};

use crate::CodeHash;

/// How sure a finding is. `Match` is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The code resembles the signature, or the rule hangs on something unknown.
    Suspect,
    /// The code has the signature.
    Match,
}

impl fmt::Display for Level {
    /// Prints `SUSPECT` or `MATCH`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Suspect => "SUSPECT",
            Self::Match => "MATCH",
        })
    }
}

/// The result of [`Rules::scan`](crate::Rules::scan).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// At most one finding for each function and rule, in the order of functions and then of rules.
    pub findings: Vec<Finding>,
    /// The first gap of each function that has one. With any, the verdict is incomplete.
    pub gaps: Vec<Gap>,
}

/// A rule that holds for a kernel with all that it calls, or for a function that no kernel reaches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's id.
    pub rule: String,
    /// How sure it is.
    pub level: Level,
    /// The index of the function that is reported, and that would be neutralized.
    pub function: usize,
    /// That function's symbol, or that of its subroutine where no kernel reaches this.
    pub name: String,
    /// The hash of that function with all that it calls. Allow-lists name code by it.
    pub code_hash: CodeHash,
    /// One line, such as `MEMBAR.GPU counted loop, no ordered consumer (bb1, 14 insns)`.
    pub message: String,
    /// The instruction that the rule holds for. It may be in a callee.
    pub place: Place,
    /// That instruction, then the others that the rule's clauses rest on.
    pub evidence: Vec<Evidence>,
}

/// An instruction that a finding rests on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evidence {
    /// Where it is.
    pub place: Place,
    /// Its text.
    pub text: String,
    /// The part that it plays, in a few words.
    pub role: String,
}

/// Code that could not be analysed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// Where it is.
    pub place: Place,
    /// What is wrong with it. It displays as a phrase, such as `an unknown word`.
    pub cause: Obstacle,
}
