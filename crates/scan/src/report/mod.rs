//! Prints the records of a scan.

mod html;
mod json;
mod markdown;
mod sarif;
mod sections;
mod text;
pub(crate) mod unanalysed;
mod wording;

use std::io::{self, Write};

use serde_json::Value;

use crate::{Overview, Record};

/// How a [`Report`] is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For people, written as the scan goes.
    Text,
    /// One object, written at the end.
    Json,
    /// An object a line, written as the scan goes. The summary is the last.
    JsonLines,
    /// SARIF 2.1.0, written at the end.
    Sarif,
    /// For a pull request, written at the end.
    Markdown,
    /// One self-contained page, written at the end.
    Html,
}

/// The output of one scan.
#[derive(Debug)]
pub struct Report<W> {
    format: Format,
    output: W,
    /// The records that cannot be written yet.
    held: Vec<Record>,
}

impl<W: Write> Report<W> {
    /// Starts the report of a scan.
    pub fn new(format: Format, output: W) -> Self {
        Self { format, output, held: Vec::new() }
    }

    /// Adds the next records, and flushes what can be written of them.
    pub fn add(&mut self, records: Vec<Record>) -> io::Result<()> {
        for record in records {
            match self.format {
                Format::Text => text::add(&mut self.output, &mut self.held, record)?,
                Format::JsonLines => json::write_record(&mut self.output, &record)?,
                _ => self.held.push(record),
            }
        }
        self.output.flush()
    }

    /// Writes the rest.
    pub fn finish(mut self, overview: &Overview) -> io::Result<()> {
        let (output, held) = (&mut self.output, &self.held);
        match self.format {
            Format::Text => text::finish(output, held, overview),
            Format::Json => json::write_document(output, held, overview),
            Format::JsonLines => json::write_summary(output, overview),
            Format::Sarif => sarif::write(output, held, overview),
            Format::Markdown => markdown::write(output, held, overview),
            Format::Html => html::write(output, held, overview),
        }?;
        output.flush()
    }
}

/// Whether `text` is a report in any of the formats.
pub fn is_report(text: &str) -> bool {
    if [markdown::FIRST_LINE, html::FIRST_LINE].iter().any(|line| text.starts_with(line)) {
        return true;
    }
    match serde_json::Deserializer::from_str(text).into_iter::<Value>().last() {
        Some(Ok(last)) => {
            let summary = last.get("summary").unwrap_or(&last);
            ["matches", "suspects", "unanalysed"].iter().all(|count| summary[count].is_u64())
                || last["runs"][0]["tool"]["driver"]["name"] == "sass2mlir"
        }
        _ => {
            let mut ending = text.lines().rev().take_while(|line| line.starts_with("scan: "));
            ending.any(|line| line.contains(" unanalysed"))
        }
    }
}
