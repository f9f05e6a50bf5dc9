//! Reads what the tools of one process leave.

use std::{
    ops::Deref,
    sync::{Arc, atomic::AtomicU32},
};

use sass_common::{counted, printable};
use serde_json::Value;

use crate::{
    Records, Result, Site, Variable,
    records::Event,
    ring::{self, Reader},
};

/// How many numbers of an array a line shows.
const MOST_SHOWN: usize = 16;

/// The variables, ring and sites of one process.
#[derive(Debug)]
pub struct Results {
    records: Arc<Records>,
    pid: Option<u32>,
    variables: Vec<(Variable, u64)>,
    reader: Option<Reader>,
    sites: u32,
}

/// What the tools of one process have left.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// For the user, and safe for a terminal.
    pub lines: Vec<String>,
    /// Whether any record or variable was lost.
    pub has_lost: bool,
}

impl Results {
    /// For a process that has no tool yet. The emulator has no `pid`.
    pub fn new(records: Arc<Records>, pid: Option<u32>) -> Self {
        Self { records, pid, variables: Vec::new(), reader: None, sites: 0 }
    }

    /// Whether any tool has been given a site.
    pub fn is_in_use(&self) -> bool {
        self.sites > 0
    }

    /// The address of `variable`, which `allocate` gives if it is new.
    pub fn place(
        &mut self,
        variable: &Variable,
        allocate: impl FnOnce() -> Result<u64>,
    ) -> Result<u64> {
        if let Some(index) = variable.find(self.variables.iter().map(|it| &it.0))? {
            return Ok(self.variables[index].1);
        }
        let address = allocate()?;
        self.variables.push((variable.clone(), address));
        Ok(address)
    }

    /// Starts to read `ring`, which is [`ring::WORDS`] zeros. A thread that finds it full waits for
    /// `patience` milliseconds in which nothing is read, and then gives the stream up.
    pub fn listen(
        &mut self,
        ring: impl Deref<Target = [AtomicU32]> + Send + 'static,
        patience: u32,
    ) -> Result<()> {
        self.reader = Some(Reader::start(ring, patience, self.pid, self.records.clone())?);
        Ok(())
    }

    /// Numbers `sites` in a row, and returns the number of the first.
    pub fn number(&mut self, sites: &[Site]) -> u32 {
        let first = self.sites;
        self.sites += sites.len() as u32;
        self.records
            .write(self.pid, (first..).zip(sites).map(|(site, place)| Event::Site { site, place }));
        first
    }

    /// Ends the stream, once no kernel runs. `read` gives so many bytes at an address, if it still can.
    pub fn finish(&mut self, read: impl Fn(u64, usize) -> Option<Vec<u8>>) -> Report {
        let records = self.reader.take().map(|mut it| it.finish());
        let (mut report, mut sent) = (Report::default(), None);
        for (variable, address) in std::mem::take(&mut self.variables) {
            let (name, bytes) = (&variable.name, read(address, variable.size as usize));
            match bytes {
                _ if name == ring::STREAM => {
                    sent = bytes.and_then(|it| Some(u64::from_le_bytes(*it.first_chunk()?)));
                }
                Some(bytes) => {
                    let values = variable.values(&bytes);
                    self.records.write(self.pid, [Event::Variable { name, values: &values }]);
                    report.lines.push(format!("{} = {}", printable(name), abridged(&values)));
                }
                None => report.lose(format!("{} could not be read", printable(name))),
            }
        }
        let lost = records.map_or(Some(0), |records| Some(sent?.saturating_sub(records)));
        self.records.write(self.pid, [Event::End { records: records.unwrap_or(0), lost }]);
        if let Some(records) = records {
            let hint = if self.records.are_kept() { "" } else { ", which --records FILE keeps" };
            report.lines.push(counted(records as usize, "record") + hint);
        }
        match lost {
            Some(0) => {}
            Some(lost) => report
                .lose(format!("{lost} more were lost: the ring overflowed, or a kernel faulted")),
            None => report.lose("more may have been lost".into()),
        }
        if let Some(cause) = self.records.failure() {
            report.lose(format!("the file of records is incomplete: {cause}"));
        }
        report
    }
}

impl Report {
    fn lose(&mut self, line: String) {
        self.lines.push(line);
        self.has_lost = true;
    }
}

fn abridged(values: &[Value]) -> String {
    let shown = Vec::from_iter(values.iter().take(MOST_SHOWN).map(Value::to_string)).join(", ");
    match values.len() {
        1 => shown,
        ..=MOST_SHOWN => format!("[{shown}]"),
        count => format!("[{shown}, and {} more]", count - MOST_SHOWN),
    }
}
