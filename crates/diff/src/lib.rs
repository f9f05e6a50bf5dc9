//! Tells whether two functions are the same, only rescheduled, or changed.
//!
//! A [`Module`] gives each function of a cubin a [`Fingerprint`], which covers its code and all that
//! the code refers to. Fingerprints settle most pairs. For the rest, [`compare`] tries to prove that the
//! two compute the same, and says why not if it fails. [`align`] pairs their lines for people to read.
#![forbid(unsafe_code)]

mod alignment;
mod digest;
mod equivalence;
mod fingerprint;
mod module;

use std::fmt;

use sass_analysis::Function;
use sass_common::{ByteOffset, Sm};
use serde::Serialize;

pub use self::{
    alignment::{Line, Mark, Row, align},
    digest::Digest,
    fingerprint::{Fingerprint, Verdict},
    module::Module,
};

/// One of the two functions that are compared.
#[derive(Debug)]
pub struct Version<'a> {
    /// Its code.
    pub function: Function<'a>,
    /// The registers that each thread is given, if it says.
    pub registers: Option<u32>,
    /// What its instructions refer to outside the code, in order of offset.
    pub references: Vec<(ByteOffset, Digest)>,
}

/// Why two functions are not known to compute the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The instructions differ, in more than we can see through.
    Code,
    /// The instructions are the same, but a constant, a variable or a callee of theirs is not.
    References,
    /// The parameters, launch bounds, barriers, stack or shared memory differ.
    Interface,
    /// One of the two may use a result before it is ready.
    Hazard,
    /// The code differs, and holds something that we do not understand.
    NotUnderstood,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Code => "other code",
            Self::References => "the same code, with other constants, variables or callees",
            Self::Interface => "other parameters, launch bounds, barriers, stack or shared memory",
            Self::Hazard => "the same operations, but a result may be used before it is ready",
            Self::NotUnderstood => "other code, which we cannot analyse",
        })
    }
}

/// Succeeds if `old` and `new` differ at most in their registers, order and control bits.
pub fn compare(old: &Version<'_>, new: &Version<'_>, sm: Sm) -> Result<(), Cause> {
    if fingerprint::stretches(&*old.function.code).ne(fingerprint::stretches(&*new.function.code)) {
        return Err(Cause::Code);
    }
    equivalence::prove([old, new])?;
    // The proof takes each result to be ready when it is used, which only the control bits ensure.
    let mut hazards = [old, new].into_iter().flat_map(|it| sass_verify::check(&it.function, sm));
    match hazards.next().map(|hazard| hazard.cause) {
        None => Ok(()),
        Some(sass_verify::Cause::NotUnderstood | sass_verify::Cause::NoLatencies(_)) => {
            Err(Cause::NotUnderstood)
        }
        Some(_) => Err(Cause::Hazard),
    }
}
