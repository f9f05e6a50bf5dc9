//! Findings as people and programs get them: with names and lines, and free of their cubin.

use std::fmt;

use sass_common::{ByteOffset, Sm, demangle, printable};
use sass_cubin::Cubin;
use sass_signatures::{CodeHash, Level, Place};
use serde::{Deserialize, Serialize};

/// A rule that holds for a kernel with all that it calls, or for a function that no kernel reaches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's id.
    pub rule: String,
    /// How sure it is.
    pub level: Level,
    /// The function's symbol.
    pub function: String,
    /// Its C++ signature, or the symbol again where that is not mangled.
    pub demangled: String,
    /// The target of its cubin.
    pub sm: Sm,
    /// The offset of the instruction that the rule holds for, which is the first evidence.
    pub offset: ByteOffset,
    /// That instruction's line, where the cubin tells it.
    pub source: Option<SourceLine>,
    /// What was found, in one line.
    pub message: String,
    /// What an allow-list calls the code.
    pub code_hash: CodeHash,
    /// The instructions that the finding rests on.
    pub evidence: Vec<Evidence>,
    /// Why an allow-list accepts it, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_because: Option<String>,
}

/// An instruction that a finding rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// The function whose section holds it, which may be a callee.
    pub function: String,
    /// Its offset in that section.
    pub offset: ByteOffset,
    /// Its text.
    pub text: String,
    /// The part that it plays.
    pub role: String,
    /// Its line, where the cubin tells it.
    pub source: Option<SourceLine>,
}

/// A line of source. It displays as `file:line`, safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file's path on the machine that compiled it.
    pub file: String,
    /// The line, from one.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.line)
    }
}

impl Finding {
    pub(crate) fn new(found: sass_signatures::Finding, cubin: &Cubin) -> Self {
        let evidence = found.evidence.into_iter().map(|it| Evidence {
            function: function_name(cubin, it.place).to_owned(),
            offset: it.place.offset,
            text: it.text,
            role: it.role,
            source: source_line(cubin, it.place),
        });
        Self {
            rule: found.rule,
            level: found.level,
            demangled: demangle(&found.name).into_owned(),
            function: found.name,
            sm: cubin.sm(),
            offset: found.place.offset,
            source: source_line(cubin, found.place),
            message: found.message,
            code_hash: found.code_hash,
            evidence: evidence.collect(),
            allowed_because: None,
        }
    }
}

pub(crate) fn function_name<'a>(cubin: &'a Cubin, place: Place) -> &'a str {
    cubin.function(place.function).map_or("", |function| function.name())
}

fn source_line(cubin: &Cubin, place: Place) -> Option<SourceLine> {
    let location = cubin.function(place.function)?.source_location(place.offset)?;
    Some(SourceLine { file: location.file.to_owned(), line: location.line })
}
