//! What a run has to say.

use std::fmt;

use sass_common::{ByteOffset, printable};
use serde::{Deserialize, Serialize};

/// The result of a pipeline on one cubin.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The new cubin, if any function has changed.
    pub cubin: Option<Vec<u8>>,
    /// How many functions the cubin has, selected or not.
    pub functions: usize,
    /// What happened, by pass and then in the order of the functions.
    pub events: Vec<Event>,
    /// The counters that the new code updates.
    pub counters: Vec<Counter>,
    /// The places at which the new code can record a fault.
    pub sites: Vec<Site>,
}

/// Something that happened to a function. It displays as one line, safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The name of the pass.
    pub pass: String,
    /// Whether the pass is in apply mode.
    pub is_applying: bool,
    /// The function's symbol.
    pub function: String,
    /// What sort of thing it was.
    pub kind: EventKind,
    /// The rest.
    pub message: String,
}

/// What an [`Event`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// The pass reported something.
    Finding,
    /// The pass edited the function, and the edit could be encoded.
    Changed,
    /// The new code is in the cubin.
    Patched,
    /// The function is left as it was.
    Refused,
    /// The signatures could not be applied to all of the function.
    Incomplete,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [pass, function, message] =
            [&self.pass, &self.function, &self.message].map(|it| printable(it));
        match self.kind {
            EventKind::Finding => write!(f, "{pass}: {message}"),
            EventKind::Changed => write!(f, "{pass}: {function} — {message}"),
            EventKind::Patched => write!(f, "patch: {message}"),
            EventKind::Refused => write!(f, "{pass}: {function} — left as it was: {message}"),
            EventKind::Incomplete => {
                write!(f, "{pass}: {function} — not fully analysed: {message}")
            }
        }
    }
}

/// An instruction at which a fault can be recorded in the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// The position of its function in the cubin. It is not stored: sites are kept by function.
    #[serde(skip)]
    pub function: usize,
    /// Where it was before the pass.
    pub offset: ByteOffset,
    /// The device address by which faults name it.
    pub address: u64,
    /// Its file and line, if the cubin tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<(String, u32)>,
    /// What the pass has to say of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// 64-bit numbers in device memory, whose sum is how often threads have entered a block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The function's symbol.
    pub function: String,
    /// Where the block started before the pass.
    pub offset: ByteOffset,
    /// Where the first number is.
    pub address: u64,
    /// How many there are.
    pub stripes: u32,
    /// The bytes from one to the next.
    pub stride: u32,
    /// The mnemonics of the block's own instructions, each with how often it stands there.
    pub opcodes: Vec<(String, u32)>,
}

impl Counter {
    /// Where each of its numbers is.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        (0..u64::from(self.stripes))
            .map(|nth| self.address.wrapping_add(nth * u64::from(self.stride)))
    }
}
