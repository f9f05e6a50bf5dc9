//! JSON and JSON Lines.

use std::io::{self, Write};

use sass_common::inert_json;
use sass_container::Location;
use serde::Serialize;

use crate::{Finding, Overview, Record, Summary, Unanalysed};

/// Fields may be added within a version. None is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Located<'a, T> {
    #[serde(flatten)]
    what: &'a T,
    path: String,
    /// The outermost file, since a name may hold the mark that joins the steps of `path`.
    file: String,
}

fn located<'a, T>(location: &Location, what: &'a T) -> Located<'a, T> {
    Located { what, path: location.to_string(), file: location.file().display().to_string() }
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    findings: Vec<Located<'a, Finding>>,
    allowed: Vec<Located<'a, Finding>>,
    unanalysed: Vec<Located<'a, Unanalysed>>,
    allowed_unanalysed: Vec<Located<'a, Unanalysed>>,
    #[serde(flatten)]
    overview: &'a Overview,
    summary: &'a Summary,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line<'a> {
    Finding(Located<'a, Finding>),
    Allowed(Located<'a, Finding>),
    Unanalysed(Located<'a, Unanalysed>),
    AllowedUnanalysed(Located<'a, Unanalysed>),
    Summary {
        version: u32,
        #[serde(flatten)]
        summary: &'a Summary,
        /// Nested, since some of its fields have the names of counts.
        overview: &'a Overview,
    },
}

impl<'a> From<&'a Record> for Line<'a> {
    fn from(record: &'a Record) -> Self {
        match record {
            Record::Finding(at, it) if it.allowed_because.is_some() => {
                Self::Allowed(located(at, it))
            }
            Record::Finding(at, it) => Self::Finding(located(at, it)),
            Record::Unanalysed(at, it) if it.allowed_because.is_some() => {
                Self::AllowedUnanalysed(located(at, it))
            }
            Record::Unanalysed(at, it) => Self::Unanalysed(located(at, it)),
        }
    }
}

pub(super) fn write_record(output: &mut impl Write, record: &Record) -> io::Result<()> {
    write_inert(output, &serde_json::to_string(&Line::from(record))?)
}

pub(super) fn write_summary(output: &mut impl Write, overview: &Overview) -> io::Result<()> {
    let line = Line::Summary { version: VERSION, summary: &overview.summary, overview };
    write_inert(output, &serde_json::to_string(&line)?)
}

pub(super) fn write_document(
    output: &mut impl Write,
    records: &[Record],
    overview: &Overview,
) -> io::Result<()> {
    let mut document = Document {
        version: VERSION,
        findings: Vec::new(),
        allowed: Vec::new(),
        unanalysed: Vec::new(),
        allowed_unanalysed: Vec::new(),
        overview,
        summary: &overview.summary,
    };
    for record in records {
        match Line::from(record) {
            Line::Finding(it) => document.findings.push(it),
            Line::Allowed(it) => document.allowed.push(it),
            Line::Unanalysed(it) => document.unanalysed.push(it),
            Line::AllowedUnanalysed(it) => document.allowed_unanalysed.push(it),
            Line::Summary { .. } => {}
        }
    }
    write_inert(output, &serde_json::to_string_pretty(&document)?)
}

pub(super) fn write_inert(output: &mut impl Write, json: &str) -> io::Result<()> {
    writeln!(output, "{}", inert_json(json))
}
