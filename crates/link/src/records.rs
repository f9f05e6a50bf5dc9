//! The file of JSON Lines that gets the sites, records and variables of all processes.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::{Mutex, OnceLock, PoisonError},
};

use sass_common::inert_json;
use serde::Serialize;
use serde_json::Value;

use crate::Site;

const VERSION: u32 = 1;

/// Where records go. By default they are only counted.
#[derive(Debug, Default)]
pub struct Records {
    file: Option<Mutex<File>>,
    failure: OnceLock<io::Error>,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Event<'a> {
    Start {
        version: u32,
    },
    Site {
        site: u32,
        #[serde(flatten)]
        place: &'a Site,
    },
    Record {
        values: &'a [Value],
    },
    Variable {
        name: &'a str,
        values: &'a [Value],
    },
    End {
        records: u64,
        /// None where the process did not say how many it sent.
        lost: Option<u64>,
    },
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    event: Event<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
}

impl Records {
    /// Writes them to `path`, which may be a pipe.
    pub fn create(path: &Path) -> io::Result<Self> {
        sass_common::ensure_replaceable(path)?;
        let this = Self { file: Some(File::create(path)?.into()), failure: OnceLock::new() };
        this.write(None, [Event::Start { version: VERSION }]);
        Ok(this)
    }

    pub(crate) fn are_kept(&self) -> bool {
        self.file.is_some()
    }

    /// Why the file lacks some of what it was given.
    pub(crate) fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }

    pub(crate) fn write_records(&self, pid: Option<u32>, records: &[Vec<Value>]) {
        self.write(pid, records.iter().map(|values| Event::Record { values }));
    }

    /// Writes all `events` at once, so that the lines of several processes do not mix.
    pub(crate) fn write<'a>(&self, pid: Option<u32>, events: impl IntoIterator<Item = Event<'a>>) {
        let Some(file) = self.file.as_ref().filter(|_| self.failure().is_none()) else { return };
        let mut text = String::new();
        for event in events {
            let line = serde_json::to_string(&Line { event, pid }).expect("its keys are names");
            text.extend([&*inert_json(&line), "\n"]);
        }
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(cause) = file.write_all(text.as_bytes()) {
            self.failure.get_or_init(|| cause);
        }
    }
}
