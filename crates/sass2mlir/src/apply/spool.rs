//! Where new cubins wait for the output to be written, since a library's may not fit in memory.

use std::{
    collections::HashMap,
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::about;

/// New cubins by the old ones that they replace, in a file that has no name.
pub struct Spool {
    file: File,
    output: PathBuf,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    /// The start and the length of each new cubin.
    places: HashMap<blake3::Hash, (u64, usize)>,
    end: u64,
}

impl Spool {
    pub fn beside(output: &Path) -> io::Result<Self> {
        let file = sass_common::scratch_for(output)?;
        Ok(Self { file, output: output.into(), index: Mutex::default() })
    }

    pub fn insert(&self, old: &[u8], new: &[u8]) -> io::Result<()> {
        let (key, mut index) = (blake3::hash(old), self.index());
        let start = index.end;
        index.end += new.len() as u64;
        index.places.insert(key, (start, new.len()));
        drop(index);
        self.file.write_all_at(new, start).map_err(|error| about(&self.output, &error))
    }

    pub fn get(&self, old: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let key = blake3::hash(old);
        let Some(&(start, len)) = self.index().places.get(&key) else { return Ok(None) };
        let mut new = vec![0; len];
        self.file.read_exact_at(&mut new, start)?;
        Ok(Some(new))
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
