//! Starts or extends an allow-list, with entries for what a scan leaves unanalysed.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use sass_common::{AtomicFile, Source, is_stream, write_atomically};
use sass_scan::{Additions, AllowList, Record};

use crate::{Error, Result, Session, error::At, read_file};

/// An allow-list on disk that is about to get entries. What it holds already stays as it is.
#[derive(Debug)]
pub struct AllowFile {
    path: PathBuf,
    /// Its text, if it exists.
    old: Option<Source>,
    list: AllowList,
    unanalysed: Vec<Record>,
}

impl AllowFile {
    /// Fails, before a scan takes its time, if `path` cannot be written or holds something else.
    pub fn open(path: &Path) -> Result<Self> {
        let old = if path.is_file() && !is_stream(path) {
            File::options().append(true).open(path).at(path.display())?;
            Some(read_list(path)?)
        } else {
            AtomicFile::create(path).at(path.display())?;
            None
        };
        let list = AllowList::parse(old.as_slice())?;
        Ok(Self { path: path.into(), old, list, unanalysed: Vec::new() })
    }

    /// Takes in the next records of the scan.
    pub fn note(&mut self, records: &[Record]) {
        let unanalysed = records.iter().filter(|it| matches!(it, Record::Unanalysed(..)));
        self.unanalysed.extend(unanalysed.cloned());
    }

    /// Adds the entries, all or none.
    pub fn write(self, session: &Session) -> Result<Additions> {
        let (additions, name) = (self.list.additions(&self.unanalysed), self.path.display());
        let old = self.old.as_ref().map_or("", |old| &old.text);
        let start = if old.is_empty() { AllowList::empty_text() } else { String::new() };
        let new = start + &additions.text;
        // A list that has grown too long to be read must not be written.
        AllowList::parse(&[Source { name: name.to_string(), text: [old, &new].concat() }])?;
        match self.old {
            Some(_) => append(&self.path, &new),
            None => write_atomically(&self.path, new.as_bytes()),
        }
        .at(name)?;
        session.protect(&self.path);
        Ok(additions)
    }
}

fn read_list(path: &Path) -> Result<Source> {
    let bytes = read_file(path).at(path.display())?;
    let source = Source::decode(path.display().to_string(), &bytes)?;
    str::from_utf8(&bytes).or(Err(Error::NotUtf8)).at(path.display())?;
    Ok(source)
}

/// Appends all of `text` or nothing. The list may be an input of this scan, which no output may replace.
fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().append(true).open(path)?;
    let len = file.metadata()?.len();
    file.write_all(text.as_bytes()).or_else(|error| file.set_len(len).and(Err(error)))
}
