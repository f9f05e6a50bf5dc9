//! Where cubins wait until they are needed, since a library's may not fit in memory.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::about;

/// Cubins by keys of any length, in a file that has no name.
pub struct Spool {
    file: File,
    /// What an error is about.
    output: PathBuf,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// The start and the length of each cubin.
    places: HashMap<blake3::Hash, (u64, usize)>,
    end: u64,
}

impl Spool {
    pub fn beside(output: &Path) -> io::Result<Self> {
        let file = sass_common::scratch_for(output)?;
        Ok(Self { file, output: output.into(), index: Mutex::default() })
    }

    pub fn temporary() -> io::Result<Self> {
        let output = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(|error| about(&output, &error))?;
        Ok(Self { file, output, index: Mutex::default() })
    }

    pub fn insert(&self, key: &[u8], cubin: &[u8]) -> io::Result<()> {
        let (key, mut index) = (blake3::hash(key), self.index());
        let start = index.end;
        index.end += cubin.len() as u64;
        index.places.insert(key, (start, cubin.len()));
        drop(index);
        self.file.write_all_at(cubin, start).map_err(|error| about(&self.output, &error))
    }

    pub fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let key = blake3::hash(key);
        let Some(&(start, len)) = self.index().places.get(&key) else { return Ok(None) };
        let mut cubin = vec![0; len];
        self.file.read_exact_at(&mut cubin, start)?;
        Ok(Some(cubin))
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
