//! Prints the records of a scan.

mod json;
mod sarif;
mod text;
mod unanalysed;

use std::io::{self, Write};

use sass_signatures::Rules;

use crate::{Record, Summary};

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
}

/// The output of one scan.
#[derive(Debug)]
pub struct Report<'a, W> {
    format: Format,
    rules: &'a Rules,
    output: W,
    /// The records that cannot be written yet.
    held: Vec<Record>,
}

impl<'a, W: Write> Report<'a, W> {
    /// Starts the report of a scan with `rules`.
    pub fn new(format: Format, rules: &'a Rules, output: W) -> Self {
        Self { format, rules, output, held: Vec::new() }
    }

    /// Adds the next records, and flushes what can be written of them.
    pub fn add(&mut self, records: Vec<Record>) -> io::Result<()> {
        for record in records {
            match self.format {
                Format::Text => text::add(&mut self.output, &mut self.held, record)?,
                Format::JsonLines => json::write_record(&mut self.output, &record)?,
                Format::Json | Format::Sarif => self.held.push(record),
            }
        }
        self.output.flush()
    }

    /// Writes the rest.
    pub fn finish(mut self, summary: &Summary) -> io::Result<()> {
        let output = &mut self.output;
        match self.format {
            Format::Text => text::finish(output, &self.held, summary),
            Format::Json => json::write_document(output, &self.held, summary),
            Format::JsonLines => json::write_summary(output, summary),
            Format::Sarif => sarif::write(output, self.rules, &self.held, summary),
        }?;
        output.flush()
    }
}
