//! A JSON Lines file that is only ever appended to.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Once,
    time::{SystemTime, UNIX_EPOCH},
};

use sass_common::{ensure_replaceable, inert_json, printable};
use serde::Serialize;

use crate::{Error, Say};

/// The version of the log and of the manifest. New fields and events leave it as it is.
pub const VERSION: u32 = 1;

pub struct Lines {
    file: File,
    path: PathBuf,
    complaint: Once,
    say: Say,
}

#[derive(Serialize)]
struct Line<T> {
    version: u32,
    /// Seconds since 1970.
    time: f64,
    #[serde(flatten)]
    content: T,
}

impl Lines {
    pub fn open(path: &Path, say: Say) -> Result<Self, Error> {
        ensure_replaceable(path).map_err(Error::at(path))?;
        let mut file =
            OpenOptions::new().create(true).append(true).open(path).map_err(Error::at(path))?;
        if ends_within_a_line(path) {
            file.write_all(b"\n").map_err(Error::at(path))?;
        }
        Ok(Self { file, path: path.to_owned(), complaint: Once::new(), say })
    }

    /// One write a line, so that the lines of several threads or runs do not mix. A failure is
    /// told once and does not stop the program.
    pub fn append(&self, content: impl Serialize) {
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let time = time.as_micros() as f64 / 1e6;
        let written = serde_json::to_string(&Line { version: VERSION, time, content })
            .map_err(Into::into)
            .and_then(|line| (&self.file).write_all((inert_json(&line) + "\n").as_bytes()));
        if let Err(cause) = written {
            let message = format!("{} is incomplete: {cause}", self.path.display());
            self.complaint.call_once(|| (self.say)(&printable(&message)));
        }
    }
}

/// Whether a full disk cut the last line short. The next must not be lost with it.
fn ends_within_a_line(path: &Path) -> bool {
    let size = path.metadata().ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
    let mut last = [b'\n'];
    size > 0
        && File::open(path).and_then(|file| file.read_exact_at(&mut last, size - 1)).is_ok()
        && last != *b"\n"
}
